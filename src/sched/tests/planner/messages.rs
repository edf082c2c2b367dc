//! Messages name the real cause, and advise only what could help.

use crate::*;

#[test]
fn a_job_that_names_no_account_is_told_that_none_of_its_accounts_will_do() {
    let mut site = Site::with_nodes(1);
    site.account("bio");
    site.account("chem").users.clear();
    site.partition("closed").access.accounts = Some(names(&["chem"]));
    site.partition("bio-only").access.accounts = Some(names(&["bio"]));
    site.qos("special").access.accounts = Some(names(&["chem"]));
    site.qos("common").access.accounts = Some(names(&["general"]));
    site.reserve("course", hours(1), hours(1)).accounts = names(&["chem"]);
    let none = "none of the accounts of namespace user-a may use";

    for (job, what, code) in [
        (job().partition("closed"), "partition closed", "AccountNotAllowed"),
        (job().qos("special"), "QOS special", "InvalidQOS"),
        (job().reservation("course"), "reservation course", "AccountNotAllowed"),
        (job().partition("bio-only").qos("common"), "partition bio-only with QOS common", "AccountNotAllowed"),
    ] {
        told(&site, job.clone(), &format!("{none} {what};"));
        assert_eq!(site.fate(job), format!("refused: {code}"));
    }
    told(&site, job().partition("closed").account("bio"), "is not open to account bio");
}

#[test]
fn nobody_can_run_in_a_maintenance_reservation() {
    let mut site = Site::with_nodes(1);
    site.reserve("upgrade", hours(1), hours(1));

    told(&site, job().reservation("upgrade"), "is for maintenance, and nobody can run in it");
    assert_eq!(site.fate(job().reservation("upgrade")), "refused: AccountNotAllowed");
}

#[test]
fn the_reservation_that_blocks_a_job_now_is_named_first() {
    let mut site = Site::with_nodes(2);
    site.reserve("early", Seconds(0), hours(1)).nodes = Some(names(&["n1"]));
    site.reserve("late", minutes(10), hours(1)).nodes = Some(names(&["n2"]));
    let expected = "reservation early holds its nodes from 2027-03-02 14:00 UTC to 2027-03-02 15:00 UTC, \
                    and reservation late holds some until 2027-03-02 15:10 UTC; wait, or use other nodes";

    for _ in 0..3 {
        assert_eq!(told(&site, job().nodes(2).minutes(2), ""), expected);
        site.advance(minutes(9));
    }
}

#[test]
fn a_shorter_limit_is_advised_only_before_a_reservation_and_its_name_only_to_its_guests() {
    let mut site = Site::with_nodes(1);
    site.account("class").users = names(&["user-b"]);
    let course = site.reserve("course", minutes(10), hours(2));
    (course.accounts, course.users) = (names(&["class"]), names(&["user-c"]));

    assert!(!told(&site, job(), "a shorter time limit").contains("spec.reservation"));
    site.advance(minutes(10));
    for user in ["user-b", "user-c"] {
        assert!(!told(&site, job().user(user), "name it in spec.reservation").contains("shorter"));
    }
}

#[test]
fn waiting_for_unused_time_is_advised_only_if_that_could_be_enough() {
    let mut site = Site::with_nodes(2);
    site.account("general").budget = budget(10);
    site.run(job().hours(6));

    told(&site, job().hours(10), "or wait for running jobs to return unused time");
    told(&site, job().hours(11), "or ask an administrator for more hours");
}

#[test]
fn a_lowered_limit_on_running_jobs_promises_no_start_after_one_end() {
    let mut site = Site::with_nodes(3);
    site.run(job());
    site.run(job());

    site.account("general").total.running_jobs = Some(1);
    told(&site, job(), "allows 1 running job in all; it can start when fewer than that are running");
    site.account("general").total.running_jobs = Some(0);
    told(&site, job(), "wait for an administrator to raise that");
}

#[test]
fn an_array_is_told_that_it_waits_for_its_own_task() {
    let message = told(&Site::with_nodes(1), job().array("0-3"), "another task of this array (job 1) frees the last");

    assert!(!message.contains("smaller"));
}

#[test]
fn aftercorr_speaks_of_the_corresponding_task_and_names_the_first_that_is_stuck() {
    let mut site = Site::with_nodes(4);
    let first = site.run(job().array("0-2"));
    let second = site.submit(job().array("0-2").dependency("aftercorr:1"));
    let waits = "waits for the corresponding task of job 1 to succeed";
    assert_eq!(site.step().message(second), waits);

    site.fail_task(first, 1);
    let expected = format!("{waits}; its task 1 is the first whose dependency can no longer be met");
    assert_eq!(site.step().message(second), expected);

    site.finish(first);
    assert!(site.step().message(second).starts_with(&format!("its task 1 {waits}, which can no longer happen")));
    told(&site, job().dependency("aftercorr:1"), "waits for job 1 to succeed");
}

#[test]
fn other_alternatives_of_a_dependency_are_mentioned_while_they_could_happen() {
    let mut site = Site::with_nodes(2);
    let [first, second] = [(); 2].map(|()| site.run(job()));

    told(&site, job().dependency("afterok:1?afterany:2"), "job 1 to succeed, or for 1 other alternative");
    site.fail(first);
    assert_eq!(told(&site, job().dependency("afterok:1?afterany:2"), ""), "waits for job 2 to end");
    site.fail(second);
    told(&site, job().dependency("afterok:1?afterok:2"), "none of which can still happen");
}

#[test]
fn an_exclusive_job_is_told_why_it_needs_what_it_did_not_ask_for() {
    let mut site = Site::with(1, node().cores(8).gpus(4).memory(24_316_644 << 10));
    site.qos("few").job_limits.maximum.gpus = Some(1);
    site.qos("lean").per_user.amounts.memory_bytes = Some(8 * GIB);
    site.partition("whole").exclusive = true;

    told(&site, job().exclusive().qos("few"), "needs 4 GPUs (exclusive use takes all of a node's), but");
    told(&site, job().exclusive().qos("lean"), "needs about 23.2 GiB of memory (exclusive use takes all");
    told(&site, job().partition("whole").qos("few"), "use a partition that shares nodes");
    told(&site, job().exclusive().qos("few").gpus(4), "needs 4 GPUs, but");
}

#[test]
fn an_amount_and_its_limit_never_look_equal() {
    let mut site = Site::with_nodes(1);
    site.qos("lean").job_limits.maximum.memory_bytes = Some(GIB + 1);

    told(&site, job().qos("lean").memory(GIB + 2), "needs 1073741826 bytes of memory, but QOS lean allows 1073741825");
}
