//! The study of placement, on a small machine.

use hpcq_sched::check;
use hpcq_sched::testing::{Site, ac922, names, node};
use hpcq_sim::placement::{Comparison, Placer, Study, Unsuitable};
use hpcq_types::Seconds;

const STUDY: Study = Study { load_percent: 90, span: Seconds(2 * 86_400), seed: 1 };

fn comparison(mut site: Site) -> Result<Comparison, Unsuitable> {
    let partition = site.partition("main").clone();
    Comparison::new(site.snapshot, &partition, STUDY)
}

#[test]
fn at_high_load_nearly_all_gpu_jobs_are_aligned_and_span_fewer_racks_than_by_first_fit() {
    let mut site = Site::with_nodes(0);
    site.settings().topology_labels = names(&["rack"]);
    ["a", "b", "c"].into_iter().for_each(|rack| site.add_nodes(rack, 10, ac922().label("rack", rack)));
    let comparison = comparison(site).unwrap();

    let [first_fit, planner] = [Placer::FirstFit, Placer::Planner]
        .map(|placer| comparison.run(placer, |it| assert_eq!(check(it.snapshot, it.plan), [])));

    assert!(planner.aligned.all > 50 && planner.aligned.ratio() >= Some(0.99), "{planner:?}");
    assert!(first_fit.aligned.ratio() < Some(0.9), "{first_fit:?}");
    assert!(planner.racks.ratio() < first_fit.racks.ratio(), "{planner:?} {first_fit:?}");
}

#[test]
fn a_site_without_pinned_gpu_nodes_is_refused() {
    assert_eq!(comparison(Site::with(2, node().gpus(4))).err(), Some(Unsuitable::NoGpus("main".into())));
}
