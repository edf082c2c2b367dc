//! Rules for a job's nodes together.

use crate::*;

/// Two nodes of each feature, named after it.
fn with_features(features: &[&str]) -> Site {
    let mut site = Site::with_nodes(0);
    features.iter().for_each(|feature| site.add_nodes(feature, 2, node().feature(feature)));
    site
}

fn features_of(plan: &Planned, job: JobId) -> String {
    plan.nodes(job).iter().map(|name| &name[..1]).collect()
}

/// Racks `a` to `d` of these sizes, two under each switch.
fn racks(sizes: [u32; 4]) -> Site {
    let mut site = Site::with_nodes(0);
    site.settings().topology_labels = vec!["switch".into(), "rack".into()];
    for ((rack, switch), size) in ["a", "b", "c", "d"].into_iter().zip(["x", "x", "y", "y"]).zip(sizes) {
        site.add_nodes(rack, size, node().label("switch", switch).label("rack", rack));
    }
    site
}

fn in_segments(nodes: u32, size: u32, spread: bool, consolidate: bool) -> JobBuilder {
    job().nodes(nodes).asking(|it| it.rules.segments = Some(Segments { size: Some(size), spread, consolidate }))
}

fn contiguous(nodes: u32) -> JobBuilder {
    job().nodes(nodes).asking(|it| it.rules.contiguous = true)
}

fn preferring(feature: &str) -> JobBuilder {
    job().asking(|it| it.rules.prefer = Some(feature.parse().unwrap()))
}

#[test]
fn alternatives_in_brackets_hold_for_all_nodes_alike() {
    let mut site = with_features(&["a", "b"]);
    site.run(job().constraint("a"));
    let (id, plan) = site.trial(job().nodes(2).constraint("[a|b]"));
    assert_eq!(features_of(&plan, id), "bb");
    told(&site, job().nodes(3).constraint("[a|b]"), "meet the constraint [a|b]");
}

#[test]
fn counts_give_so_many_nodes_of_each_feature_and_no_node_counts_twice() {
    let mut site = with_features(&["b", "c"]);
    site.add_nodes("a", 1, node().feature("b").feature("rare"));
    let (id, plan) = site.trial(job().constraint("[b*2&rare*1&c*1]"));
    assert_eq!(features_of(&plan, id), "abbc");
    told(&site, job().constraint("[b*3&rare*1]"), "meet the constraint [b*3&rare*1]");
}

#[test]
fn a_job_with_counts_is_booked_for_when_those_nodes_are_free() {
    let mut site = with_features(&["a", "b"]);
    site.settings().kill_grace = Seconds(0);
    site.run(job().constraint("b").minutes(10));
    let (id, plan) = site.trial(job().nodes(3).constraint("b*2"));
    assert_eq!(plan.reserved_start(id), Some(minutes(10)));
}

#[test]
fn preferred_features_replace_the_constraint_but_are_not_waited_for() {
    let mut site = with_features(&["a", "b", "c"]);
    let wishful = || preferring("c").constraint("b");
    let (id, plan) = site.trial(wishful());
    assert_eq!(features_of(&plan, id), "c");
    site.run(job().nodes(2).constraint("c"));
    let (id, plan) = site.trial(wishful());
    assert_eq!(features_of(&plan, id), "b");
    let (id, plan) = site.trial(preferring("absent"));
    assert!(plan.starts(id));
}

#[test]
fn the_script_runs_on_a_node_with_the_batch_feature() {
    let site = with_features(&["a", "b"]);
    let (id, plan) = site.trial(job().nodes(4).asking(|it| it.rules.batch = Some("b".parse().unwrap())));
    assert_eq!(features_of(&plan, id), "baab");
}

#[test]
fn contiguous_nodes_follow_one_another_by_number() {
    let mut site = Site::with_nodes(0);
    for name in ["n8", "n9", "n10", "n11", "n12"] {
        site.snapshot.nodes.insert(name.into(), node().named(name));
    }
    site.run(job().on(&["n11"]));
    let (id, plan) = site.trial(contiguous(3));
    assert_eq!(plan.nodes(id), ["n10", "n8", "n9"]);
    let (id, plan) = site.trial(contiguous(4));
    assert!(plan.reserved_start(id).is_some());
    told(&site, contiguous(3).not_on(&["n10"]), "are contiguous");
}

#[test]
fn a_contiguous_job_preempts_only_the_job_in_its_gap() {
    let mut site = tiered(5, node());
    let names: Vec<_> = site.snapshot.nodes.keys().cloned().collect();
    let [gap, _] = [1, 3].map(|at| {
        site.advance(minutes(1));
        site.run(job().on(&[&names[at]]).hours(9))
    });
    let (_, plan) = site.trial(contiguous(3).on(&[&names[0]]).partition("high"));
    assert_eq!(plan.victims(), [gap]);
}

#[test]
fn a_list_of_counts_takes_the_largest_that_is_free_or_the_least_if_asked() {
    let site = Site::with_nodes(7);
    let listed = || job().node_range(2, 8).asking(|it| it.rules.counts = [2, 4, 8].into());
    let (id, plan) = site.trial(listed());
    assert_eq!(plan.nodes(id).len(), 4);
    let (id, plan) = site.trial(listed().asking(|it| it.rules.use_min_nodes = true));
    assert_eq!(plan.nodes(id).len(), 2);
    let (id, plan) = site.trial(listed().tasks(3).asking(|it| it.rules.use_min_nodes = true));
    assert_eq!(plan.waits_for(id).or(plan.refuses(id)), Some("BadConstraints"));
}

#[test]
fn each_segment_lies_within_one_rack() {
    let site = racks([1, 3, 4, 1]);
    for (job, racks) in [
        (in_segments(6, 2, false, false), "bbcccc"),
        (in_segments(4, 2, true, false), "bbcc"),
        (in_segments(4, 2, false, true), "cccc"),
        (in_segments(4, 8, false, false), "cccc"),
    ] {
        let (id, plan) = site.trial(job);
        assert_eq!(features_of(&plan, id), racks);
    }
    told(&site, in_segments(8, 2, false, false), "form segments of 2");
    told(&site, in_segments(4, 2, true, true), "each in a rack of its own, all under one switch");
}

#[test]
fn a_job_that_names_more_nodes_than_it_takes_chooses_among_them() {
    let mut site = Site::with_nodes(4);
    let names: Vec<_> = site.snapshot.nodes.keys().cloned().collect();
    site.run(job().on(&[&names[2]]));
    let (id, plan) = site.trial(job().nodes(1).on(&[&names[2], &names[3]]));
    assert_eq!(plan.nodes(id), [&*names[3]]);
    told(&site, job().nodes(1).on(&[&names[3], "absent"]), "node absent is not in");
}

#[test]
fn a_job_waits_for_one_rack_no_longer_than_it_says() {
    let mut site = racks([2, 2, 0, 0]);
    site.settings().locality_wait = minutes(60);
    ["a", "b"].into_iter().for_each(|rack| {
        let name = site.snapshot.nodes.keys().find(|name| name.starts_with(rack)).unwrap().clone();
        site.run(job().on(&[&name]).minutes(10));
    });
    let near = |wait| job().nodes(2).near(Strictness::Preferred).asking(|it| it.locality.wait = Some(minutes(wait)));
    let (id, plan) = site.trial(near(30));
    assert_eq!(plan.waits_for(id), Some("Locality"));
    let (id, plan) = site.trial(near(5));
    assert!(plan.starts(id));
}
