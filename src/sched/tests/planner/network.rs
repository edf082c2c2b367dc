//! Placement across nodes: racks and switches, architectures, volumes and drained nodes.

use crate::*;

/// Racks `a` to `d` of four nodes, two racks to a switch, with the named nodes busy for so many hours.
fn racks(busy: &[&str], limit: u64) -> Site {
    let mut site = Site::with_nodes(0);
    site.settings().topology_labels = names(&["switch", "rack"]);
    for (rack, switch) in [("a", "east"), ("b", "east"), ("c", "west"), ("d", "west")] {
        site.add_nodes(rack, 4, node().label("rack", rack).label("switch", switch));
    }
    busy.iter().for_each(|name| _ = site.run(job().on(&[name]).hours(limit)));
    site
}

const ONE_IN_EACH: [&str; 4] = ["a1", "b1", "c1", "d1"];

#[track_caller]
fn nodes(site: &Site, asked: JobBuilder) -> String {
    let (id, plan) = site.trial(asked);
    plan.nodes(id).join(" ")
}

fn two_architectures() -> Site {
    let mut site = Site::with(2, node().label(ARCHITECTURE_LABEL, "amd64"));
    site.add_nodes("p", 3, node().label(ARCHITECTURE_LABEL, "ppc64le"));
    site
}

#[test]
fn a_job_takes_the_smallest_rack_that_holds_it() {
    let site = racks(&["a1", "a2", "a3", "c1", "d1", "d2"], 1);

    assert_eq!([2, 3, 4].map(|count| nodes(&site, job().nodes(count))), ["d3 d4", "c2 c3 c4", "b1 b2 b3 b4"]);
    assert_eq!(nodes(&site, job().tasks(3)), "c2 c3 c4");
}

#[test]
fn a_job_that_needs_two_racks_takes_them_under_one_switch() {
    assert_eq!(nodes(&racks(&["a1", "a2", "a3", "c1", "d1"], 1), job().nodes(6)), "c2 c3 c4 d2 d3 d4");
}

#[test]
fn a_job_gathers_round_a_node_that_it_names() {
    assert_eq!(nodes(&racks(&[], 1), job().nodes(3).on(&["c4"])), "c1 c2 c4");
}

#[test]
fn a_job_waits_for_one_rack_if_it_requires_that_or_prefers_it_and_one_is_due_soon() {
    let (soon, late) = (racks(&ONE_IN_EACH, 1), racks(&ONE_IN_EACH, 9));
    let four = job().nodes(4);

    assert_eq!(soon.fate(four.clone()), "starts");
    assert_eq!(soon.fate(four.clone().near(Strictness::Preferred)), "waits: Locality");
    assert_eq!(late.fate(four.clone().near(Strictness::Preferred)), "starts");
    let (id, plan) = late.trial(four.near(Strictness::Required));
    assert_eq!(plan.reserved_start(id), Some(hours(9)));
    assert!(plan.bookings[0].shares.iter().all(|share| share.node.starts_with('a')));
}

#[test]
fn a_job_may_name_the_level_and_the_number_of_domains() {
    let site = racks(&ONE_IN_EACH, 9);
    let within = |count: u32, level: &str, domains| {
        let locality =
            Locality { network: Some(Strictness::Required), level: Some(level.into()), domains, ..Locality::default() };
        job().nodes(count).asking(|request| request.locality = locality)
    };

    assert_eq!(nodes(&site, within(6, "switch", None)), "a2 a3 a4 b2 b3 b4");
    assert_eq!(site.fate(within(7, "switch", None)), "waits: Resources");
    assert_eq!(site.fate(within(7, "rack", Some(3))), "starts");
    let (id, plan) = site.trial(within(5, "rack", Some(1)));
    assert!(plan.message(id).contains("it does not fit within 1 of rack in partition main"), "{}", plan.message(id));
    let (id, plan) = site.trial(within(2, "row", None));
    assert!(plan.message(id).contains("the network has no level row (it has switch, rack)"));
}

#[test]
fn a_partitions_default_locality_holds_until_the_job_says_otherwise() {
    let mut site = racks(&ONE_IN_EACH, 9);
    site.partition("main").defaults.locality.network = Some(Strictness::Required);

    assert_eq!(site.fate(job().nodes(4)), "waits: Resources");
    assert_eq!(site.fate(job().nodes(4).near(Strictness::Preferred)), "starts");
}

#[test]
fn a_job_lands_only_on_the_architecture_that_it_asks_for() {
    let site = two_architectures();
    let on = |name: &str| job().asking(|request| request.architecture = Some(name.into()));

    assert_eq!(nodes(&site, on("ppc64le")), "p1");
    let (id, plan) = site.trial(on("arm64"));
    assert!(plan.message(id).contains("no node of partition main has the architecture arm64"));
}

#[test]
fn a_job_without_an_image_lands_only_where_the_default_image_runs() {
    let mut site = two_architectures();
    let defaults = &mut site.partition("main").defaults;
    (defaults.image, defaults.architectures) = (Some("base".into()), names(&["ppc64le"]));
    let bare = job().asking(|request| request.has_image = false);

    assert_eq!([bare.clone(), job()].map(|asked| nodes(&site, asked)), ["p1", "n1"]);
    let (id, plan) = site.trial(bare.asking(|request| request.architecture = Some("amd64".into())));
    assert!(plan.message(id).contains("can run its default image, which is for ppc64le; name an image of your own"));
}

#[test]
fn one_job_stays_on_one_architecture() {
    let mut site = two_architectures();
    assert_eq!(nodes(&site, job().nodes(3)), "p1 p2 p3");
    assert_eq!(nodes(&site, job().node_range(1, 9)), "p1 p2 p3");
    let (id, plan) = site.trial(job().nodes(4));
    assert!(plan.message(id).contains("partition main has too little of any one architecture"));

    site.run(job().on(&["p1"]).minutes(10));
    let (id, plan) = site.trial(job().nodes(3));
    assert_eq!(plan.reserved_start(id), Some(minutes(10)));
}

#[test]
fn a_job_runs_only_where_all_its_volumes_can_be_reached() {
    let site = racks(&[], 1);
    let is = |key: &str, value: &str| Selector(vec![Requirement::In(key.into(), vec![value.into()])]);
    let with = |filters| job().asking(|request| request.node_filters = filters);

    assert_eq!(nodes(&site, with(vec![vec![is("rack", "a"), is("rack", "d")], vec![is("switch", "west")]])), "d1");
    let (id, plan) = site.trial(with(vec![vec![is("rack", "a")], vec![is("switch", "west")]]));
    assert!(plan.message(id).contains("no node of partition main can reach all of its volumes"));
}

#[test]
fn a_drained_node_takes_no_job_and_its_reason_is_quoted() {
    let mut site = Site::with_nodes(2);
    site.node("n1").drain = Some("fan 3 has failed".into());

    assert_eq!(nodes(&site, job()), "n2");
    let (id, plan) = site.trial(job().nodes(2));
    assert_eq!(plan.waits_for(id), Some("ReqNodeNotAvail"));
    assert!(plan.message(id).contains("node n1 is drained (fan 3 has failed)"));
}
