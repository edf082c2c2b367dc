//! Administrators' likely mistakes.

use crate::*;

/// Each concern begins as expected, in this order.
#[track_caller]
fn assert_concerns(site: &Site, expected: &[&str]) {
    let found: Vec<_> =
        lint(&site.snapshot).iter().map(|it| format!("{} {}: {}", it.kind, it.name, it.message)).collect();
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(found, it)| found.starts_with(it));
    assert!(agree, "{found:#?}");
}

#[test]
fn every_reference_to_nothing_is_found() {
    let mut site = Site::with_nodes(1);
    assert_concerns(&site, &[]);
    let main = site.partition("main");
    (main.defaults.qos, main.interactive_twin) = (Some("a".into()), Some("b".into()));
    (main.allowed_qoses, main.access.accounts) = (Some(names(&["c", "c", "high"])), Some(names(&["d", "general"])));
    let high = site.qos("high");
    (high.access.accounts, high.preempts) = (Some(names(&["e"])), names(&["f"]));
    site.account("general").parent = Some("g".into());
    site.reserve("course", hours(1), hours(1)).accounts = names(&["h"]);

    assert_concerns(
        &site,
        &[
            "Partition main: QOS a, its default, does not exist, so jobs that name no QOS wait",
            "Partition main: partition b,",
            "Partition main: QOS c,",
            "Partition main: account d,",
            "QOS high: account e,",
            "QOS high: QOS f,",
            "Account general: account g,",
            "Reservation course: account h,",
        ],
    );
}

#[test]
fn only_the_accounts_in_a_cycle_of_parents_are_blamed() {
    let mut site = Site::with_nodes(1);
    for (child, parent) in [("a", "b"), ("b", "a"), ("c", "a")] {
        site.account(child).parent = Some(parent.into());
    }

    assert_concerns(&site, &["Account a: its parents lead back", "Account b: its parents lead back"]);
}

#[test]
fn a_slurm_name_that_finds_another_object_is_reported_with_the_winner() {
    let mut site = Site::with_nodes(1);
    for (name, slurm_name) in [("a", "X"), ("b", "X"), ("c", "a"), ("d", "d")] {
        site.qos(name).slurm_name = Some(slurm_name.into());
    }

    assert_concerns(&site, &["QOS b: slurmName X also names QOS a,", "QOS c: slurmName a also names QOS a,"]);
}

#[test]
fn a_default_that_has_no_effect_is_reported_with_what_happens() {
    let mut site = Site::with_nodes(1);
    site.partition("second").default = true;
    let main = site.partition("main");
    (main.defaults.time, main.job_limits.max_time) = (Some(hours(2)), Some(hours(1)));

    assert_concerns(
        &site,
        &[
            "Partition main: its default time, 2:00:00, is above its maximum, so jobs that give none get 1:00:00",
            "Partition second: partition main is a default too",
        ],
    );
    let (id, plan) = site.trial(job());
    assert_eq!((&*plan.start(id).terms.partition, plan.start(id).terms.time_limit), ("main", hours(1)));
}

#[test]
fn partitions_and_reservations_without_nodes_are_reported() {
    let mut site = Site::with(1, node().label("pool", "owned"));
    site.add_nodes("z", 1, node());
    site.node("n1").taints.push(Taint { key: "owner".into(), value: String::new(), effect: "NoSchedule".into() });
    site.partition("empty").selector = pool("none");
    site.partition("owned").selector = pool("owned");
    site.reserve("empty", hours(1), hours(1)).selector = pool("none");
    site.reserve("typo", hours(1), hours(1)).nodes = Some(names(&["n1", "n9"]));

    assert_concerns(
        &site,
        &[
            "Partition empty: it selects no node",
            "Partition owned: each of its nodes has a taint that it does not tolerate, such as owner:NoSchedule on n1",
            "Reservation empty: it covers no node",
            "Reservation typo: no node is named n9,",
        ],
    );
}

#[test]
fn hardware_that_no_node_of_a_partition_has_is_found() {
    let mut site = Site::with_nodes(1);
    let main = site.partition("main");
    (main.gpu_resource, main.pod_resources) = ("nvidia.com/gpus".into(), [("rdma/hca".into(), 1)].into());
    (main.defaults.architectures, main.defaults.locality.level) = (names(&["s390x"]), Some("rack".into()));

    assert_concerns(
        &site,
        &[
            "Partition main: its default locality.level, rack,",
            "Partition main: none of its nodes is of defaults.architectures",
            "Partition main: none of its nodes offers nvidia.com/gpus",
            "Partition main: none of its nodes offers rdma/hca",
        ],
    );
}
