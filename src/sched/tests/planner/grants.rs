//! QOSes that an account or a user's entry grants or withholds.

use crate::*;

fn grants(is_granted: bool) -> hpcq_types::Grants {
    vec![("long".into(), is_granted)]
}

/// Whether a job of user-a, and one of user-b, would start with the QOS.
fn may_use(site: &Site) -> [bool; 2] {
    ["user-a", "user-b"].map(|user| {
        let (id, plan) = site.trial(job().user(user).account("general").qos("long"));
        plan.started_jobs() == [id]
    })
}

#[test]
fn the_nearest_grant_of_a_qos_decides_and_without_one_its_own_lists_do() {
    let mut site = Site::with_nodes(1);
    site.qos("long").access.accounts = Some(Vec::new());
    site.account("general").parent = Some("top".into());
    site.account("top");
    assert_eq!(may_use(&site), [false, false]);

    site.account("top").qoses = grants(true);
    assert_eq!(may_use(&site), [true, true]);

    site.qos("long").access.accounts = None;
    site.account("general").qoses = grants(false);
    assert_eq!(may_use(&site), [false, false]);

    site.account("general").members.entry("user-a".into()).or_default().qoses = grants(true);
    assert_eq!(may_use(&site), [true, false]);

    // Terms for the partition take the place of the user's entry.
    let here = PartitionTerms { partition: "main".into(), ..PartitionTerms::default() };
    site.account("general").members.entry("user-a".into()).or_default().partitions.push(here);
    assert_eq!(may_use(&site), [false, false]);
}

#[test]
fn the_checker_finds_a_start_with_a_qos_that_is_withheld() {
    let mut site = Site::with_nodes(1);
    site.qos("long");
    site.submit(job().qos("long"));
    let plan = site.plan();

    site.account("general").qoses = grants(false);

    assert!(format!("{:?}", hpcq_sched::check(&site.snapshot, &plan)).contains("may not use QOS long"));
}
