//! Limits on one type of GPU.

use crate::*;

/// The nodes `a1` and `v1` have four GPUs each, and a user may hold `most` of the first one's.
fn two_types(most: u64) -> Site {
    let mut site = Site::with_nodes(0);
    site.add_nodes("a", 1, node().cores(8).gpus_of(4, "NVIDIA-A100-SXM4"));
    site.add_nodes("v", 1, node().cores(8).gpus_of(4, "v100"));
    site.account("general").per_user.amounts.gpus_by_type = [("a100".into(), most)].into();
    site
}

#[test]
fn a_type_is_limited_however_a_job_comes_by_it() {
    let mut site = two_types(2);
    for too_many in [job().gpus_of(3, "A100"), job().gpus_of(3, "sxm4"), job().gpus(3).not_on(&["v1"])] {
        assert_eq!(site.fate(too_many), "refused: AssocGrpGRES");
    }
    assert_eq!(site.fate(job().exclusive().not_on(&["v1"])), "refused: AssocGrpGRES");
    site.run(job().gpus(2).on(&["a1"]));

    told(&site, job().gpus_of(1, "a100"), "needs 1 GPU of type a100, and account general allows 2 GPUs of type a100");
    assert_eq!(site.fate(job().gpus(1).on(&["a1"])), "waits: AssocGrpGRES");
    assert_eq!(site.fate(job().gpus_of(2, "a100").user("user-b")), "starts");
}

#[test]
fn a_job_that_names_no_type_takes_another_or_is_booked_on_one() {
    let mut site = two_types(0);
    let first = site.submit(job().gpus(4).minutes(10));
    let second = site.submit(job().gpus(1));

    let plan = site.plan();

    assert_eq!(plan.nodes(first), ["v1"]);
    assert_eq!(plan.reserved_start(second), Some(minutes(10)));
}

#[test]
fn on_a_node_of_two_types_a_job_gets_the_ones_that_it_may_have() {
    let mut site = Site::with(1, node().cores(8).agent_pins().exact_gpus(&["a100", "a100", "v100", "v100"]));
    site.partition("main").job_limits.maximum.gpus_by_type = [("a100".into(), 0)].into();

    let (id, plan) = site.trial(job().gpus(2));

    assert_eq!(plan.ids(id)[2], "2-3");
    assert_eq!(site.fate(job().gpus_of(1, "a100")), "refused: PartitionConfig");
}

#[test]
fn where_a_vendors_plugin_picks_among_types_every_gpu_counts_that_could_be_of_the_limited_one() {
    let mut site = Site::with(1, node().cores(8).agent_pins().vendor_gpus(&["v100", "v100", "a100", "a100"]));
    site.qos("q").total.amounts.gpus_by_type = [("a100".into(), 1)].into();
    site.run(job().qos("q").gpus(1));

    assert_eq!(site.fate(job().qos("q").gpus(1)), "waits: QOSGrpGRES");
}

#[test]
fn a_mig_profile_is_a_type() {
    let mut site = Site::with(1, node().cores(8).devices("nvidia.com/mig-1g.5gb", 7, "a100"));
    site.qos("q").job_limits.maximum.gpus_by_type = [("1g.5gb".into(), 2)].into();

    assert_eq!(site.fate(job().qos("q").gpus_of(2, "1g.5gb")), "starts");
    assert_eq!(site.fate(job().qos("q").gpus_of(3, "1g.5gb")), "refused: QOSMaxGRESPerJob");
}

#[test]
fn the_checker_finds_an_untyped_job_past_a_limit_on_its_type() {
    let mut site = two_types(4);
    site.submit(job().gpus(2).on(&["a1"]));
    let lower = |site: &mut Site| site.account("general").per_user.amounts.gpus_by_type = [("a100".into(), 1)].into();

    assert_eq!(faults_after(site, lower), [check::Rule::Limit]);
}
