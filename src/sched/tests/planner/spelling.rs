//! References that have underscores where the name has hyphens.

use crate::*;

#[test]
fn underscores_find_every_kind_in_jobs_and_in_lists() {
    let mut site = Site::with_nodes(1);
    site.account("all-chem").users.clear();
    site.account("chem-a").parent = Some("all_chem".into());
    site.qos("m100-qos-dbg").access.accounts = Some(names(&["chem_a"]));
    site.partition("usr-prod").allowed_qoses = Some(names(&["m100_qos_dbg"]));
    site.partition("usr-prod").access.accounts = Some(names(&["all_chem"]));
    site.reserve("a-course", Seconds(0), hours(2)).accounts = names(&["chem_a"]);

    let (id, plan) =
        site.trial(job().partition("usr_prod").qos("m100_qos_dbg").account("chem_a").reservation("a_course"));

    let terms = &plan.start(id).terms;
    assert_eq!((&*terms.partition, &*terms.account), ("usr-prod", "chem-a"));
    assert_eq!((terms.qos.as_deref(), terms.reservation.as_deref()), (Some("m100-qos-dbg"), Some("a-course")));
    assert_eq!(lint(&site.snapshot), []);
}

#[test]
fn underscores_find_the_qos_to_preempt() {
    let mut site = Site::with_nodes(1);
    site.qos("low-cost").preemption = Some(Preemptibility { mode: PreemptMode::Cancel, ..Preemptibility::default() });
    site.qos("urgent").preempts = names(&["low_cost"]);
    let victim = site.run(job().qos("low-cost"));

    assert_eq!(site.trial(job().qos("urgent")).1.victims(), [victim]);
}

#[test]
fn an_exact_slurm_name_wins_for_the_planner_and_the_checker() {
    let mut site = Site::with_nodes(1);
    site.qos("a-b");
    site.qos("other").slurm_name = Some("a_b".into());
    site.partition("strict").allowed_qoses = Some(names(&["a_b"]));
    assert_eq!(site.fate(job().partition("strict").qos("a-b")), "refused: QOSNotAllowed");

    site.submit(job().qos("a_b"));
    let mut plan = plan(&site.snapshot);
    assert_eq!(plan.starts[0].terms.qos.replace("a-b".into()).as_deref(), Some("other"));

    assert_eq!(check(&site.snapshot, &plan).len(), 1);
}

#[test]
fn letter_case_is_ignored_for_accounts_and_qoses_but_not_for_partitions() {
    let mut site = Site::with_nodes(1);
    site.account("iscrc-xyz");
    site.qos("debug").slurm_name = Some("qos_dbg".into());
    site.partition("main").access.accounts = Some(names(&["ISCRC_XYZ"]));

    assert_eq!(site.fate(job().account("IscrC_Xyz").qos("QOS_DBG")), "starts");
    assert_eq!(site.fate(job().partition("MAIN")), "waits: InvalidPartition");
}
