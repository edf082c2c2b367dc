//! Node weights.

use crate::*;

fn site() -> Site {
    let mut site = Site::with(1, node().cores(8).label(WEIGHT_LABEL, "10"));
    site.add_nodes("x", 1, node().cores(4));
    site.add_nodes("y", 1, node().cores(4).gpus(1).label(WEIGHT_LABEL, "0"));
    site
}

#[test]
fn a_job_takes_the_lightest_nodes_that_have_room_whatever_else_it_would_prefer() {
    let mut site = site();
    site.run(job().on(&["n1"]));
    let nodes = |site: &Site, job| {
        let (id, plan) = site.trial(job);
        plan.nodes(id).join(",")
    };

    assert_eq!(nodes(&site, job()), "y1");
    assert_eq!(nodes(&site, job().nodes(2)), "x1,y1");
    assert_eq!(nodes(&site, job().tasks(6)), "x1,y1");
    assert_eq!(nodes(&site, job().cpus(6)), "n1");
}

#[test]
fn a_job_that_a_limit_keeps_to_one_node_takes_a_heavy_one_that_is_large_enough() {
    let mut site = site();
    site.account("general").total.amounts.nodes = Some(1);

    let (id, plan) = site.trial(job().tasks(6));

    assert_eq!(plan.nodes(id), ["n1"]);
}

#[test]
fn a_weight_that_is_no_number_is_1_and_is_warned_of() {
    let mut site = site();
    site.node("y1").labels.insert(WEIGHT_LABEL.into(), "heavy".into());

    assert_eq!(site.node("y1").weight(), 1);
    assert!(lint(&site.snapshot).iter().any(|it| it.message.contains("hpcq.io/weight of node y1")));
}
