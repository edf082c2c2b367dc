//! The codes and sentences of reasons.

use crate::*;

#[test]
fn the_manual_lists_every_code_and_no_other() {
    let source = include_str!("../../src/reason/code.rs");
    let mut codes: Vec<_> = source.split('"').skip(1).step_by(2).collect();
    codes.extend(hpcq_types::policy_limits::LIMITS.iter().map(|(_, _, code, _)| *code));
    let rows = include_str!("../../../../docs/reference/reasons.md").lines().filter(|line| line.starts_with("| `"));
    let first_cells = rows.filter_map(|row| row.split('|').nth(1));
    let mut listed: Vec<_> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();

    for list in [&mut codes, &mut listed] {
        list.sort_unstable();
        list.dedup();
    }

    assert!(codes.contains(&"Resources"));
    assert_eq!(listed, codes);
}

#[test]
fn a_booked_job_is_told_who_frees_its_room_and_when() {
    let mut site = Site::with_nodes(2);
    site.run(job().minutes(10));
    site.run(job().minutes(20));

    let (id, plan) = site.trial(job().nodes(2).exclusive());

    assert_eq!(
        plan.message(id),
        "needs 2 whole nodes; job 2 frees the last of that at 2027-03-02 14:20 UTC; \
         hpcq why checks whether a change would start it now"
    );
}

#[test]
fn a_limit_is_named_with_its_owner_and_both_amounts() {
    let mut site = Site::with_nodes(1);
    site.qos("qos-dbg").slurm_name = Some("qos_dbg".into());
    site.qos("qos-dbg").job_limits.maximum.memory_bytes = Some(7600 * MIB);

    let (id, plan) = site.trial(job().qos("qos-dbg").memory(8 * GIB));

    assert_eq!(
        plan.message(id),
        "needs 8 GiB of memory, but QOS qos_dbg allows 7600 MiB of memory for a job; ask for less, or use another QOS"
    );
}

#[test]
fn reasons_do_not_change_as_time_passes() {
    let mut site = Site::with_nodes(3);
    site.settings().stuck_after = hours(1);
    let [starting, overdue, _running] = ["n1", "n2", "n3"].map(|name| site.run(job().on(&[name])));
    site.attempt(starting).started = None;
    site.attempt(overdue).phase = Phase::Stopping { gone_by: site.now(), preemptor: None };
    for name in ["n1", "n2", "n3", "n1", "n2", "n3"] {
        site.submit(job().on(&[name]));
    }
    let reasons = |plan: Planned| plan.waiting.iter().map(|waiting| waiting.reason.clone()).collect::<Vec<_>>();

    let before = reasons(site.step());
    site.advance(minutes(7));

    assert_eq!(reasons(site.step()), before);
}

#[test]
fn a_starting_jobs_end_is_quoted_once_it_runs() {
    let mut site = Site::with_nodes(1);
    let [_, second] = [(); 2].map(|()| site.submit(job()));

    assert!(site.step().message(second).contains("job 1 frees the last of that when it ends"));
    assert!(site.step().message(second).contains("job 1 frees the last of that at 2027-03-02 15:00 UTC"));
}

#[test]
fn an_idle_cluster_has_an_empty_plan() {
    assert_eq!(*Site::with_nodes(2).plan(), Plan::default());
}
