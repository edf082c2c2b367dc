//! Who may use a partition, a QOS or an account, and jobs that list several partitions.

use crate::*;

#[test]
fn a_partition_refuses_users_accounts_and_qoses_that_it_does_not_list() {
    let mut site = Site::with_nodes(1);
    site.qos("normal");
    site.qos("other");
    site.partition("users").access.users = Some(names(&["user-b"]));
    site.partition("accounts").access.accounts = Some(names(&["chem"]));
    site.partition("qoses").allowed_qoses = Some(names(&["other"]));

    assert_eq!(site.fate(job().partition("users")), "refused: UserNotAllowed");
    assert_eq!(site.fate(job().partition("users").user("user-b")), "starts");
    assert_eq!(site.fate(job().partition("accounts")), "refused: AccountNotAllowed");
    assert_eq!(site.fate(job().partition("qoses").qos("normal")), "refused: QOSNotAllowed");
    assert_eq!(site.fate(job().partition("qoses")), "refused: QOSNotAllowed");
    assert_eq!(site.fate(job().partition("qoses").qos("other")), "starts");
}

#[test]
fn a_grant_to_an_account_covers_those_below_it() {
    let mut site = Site::with_nodes(1);
    site.account("physics");
    site.account("theory").parent = Some("physics".into());
    site.qos("special").access.accounts = Some(names(&["physics"]));

    assert_eq!(site.fate(job().qos("special").account("theory")), "starts");
    assert_eq!(site.fate(job().qos("special").account("general")), "refused: InvalidQOS");
}

#[test]
fn nobody_may_charge_an_account_that_does_not_list_them() {
    let mut site = Site::with_nodes(1);
    site.account("chem").users = names(&["user-b"]);

    assert_eq!(site.fate(job().account("chem")), "refused: InvalidAccount");
}

#[test]
fn an_accepted_job_waits_when_its_access_is_taken_away() {
    let mut site = Site::with_nodes(1);
    let id = site.submit(job().held());
    site.step();
    site.job(id).held = false;
    site.partition("main").access.users = Some(Vec::new());

    assert_eq!(site.plan().waits_for(id), Some("UserNotAllowed"));
}

#[test]
fn a_partition_that_is_down_accepts_jobs_and_one_that_drains_runs_only_those_that_it_has() {
    let mut site = Site::with_nodes(2);
    site.partition("main").state = PartitionState::Down;
    let earlier = site.submit(job());
    assert_eq!(site.step().waits_for(earlier), Some("PartitionDown"));

    site.partition("main").state = PartitionState::Draining;
    let (later, plan) = site.trial(job());
    assert_eq!(plan.started_jobs(), [earlier]);
    assert_eq!(plan.refuses(later), Some("PartitionInactive"));
}

#[test]
fn a_job_is_refused_only_if_every_partition_that_it_lists_refuses_it() {
    let mut site = Site::with_nodes(1);
    site.partition("short").job_limits.max_time = Some(minutes(30));
    site.partition("closed").access.users = Some(Vec::new());

    assert_eq!(site.fate(job().partition("short,main").minutes(31)), "starts");
    assert_eq!(site.fate(job().partition("short,absent").minutes(31)), "waits: PartitionTimeLimit");
    assert_eq!(site.fate(job().partition("short,closed").minutes(31)), "refused: PartitionTimeLimit");
}

fn two_pools() -> Site {
    let mut site = Site::with(1, node().label("pool", "low"));
    site.add_nodes("u", 1, node().label("pool", "upper"));
    site.partition("main").selector = pool("low");
    site.partition("upper").selector = pool("upper");
    site.partition("upper").priority_tier = 1;
    site
}

#[test]
fn a_job_runs_in_the_highest_tier_that_can_start_it() {
    let mut site = two_pools();
    let [first, second] = [(); 2].map(|()| site.submit(job().partition("main,upper")));

    let plan = site.plan();

    assert_eq!((plan.nodes(first), plan.nodes(second)), (vec!["u1"], vec!["n1"]));
    assert!(plan.bookings.is_empty());
}

#[test]
fn a_job_is_booked_once_in_the_partition_that_frees_up_first() {
    let mut site = two_pools();
    site.run(job().partition("upper").hours(2));
    site.run(job().hours(1));

    let (id, plan) = site.trial(job().partition("upper,main"));

    assert_eq!((plan.bookings.len(), plan.reserved_start(id)), (1, Some(hours(1))));
    assert_eq!(plan.waiting(id).resolved.partition.as_deref(), Some("main"));
    assert_eq!(plan.waiting(id).estimated_start, Some(site.now() + hours(1)));
}

#[test]
fn listing_a_higher_tier_does_not_jump_the_queue_of_a_lower_one() {
    let mut site = two_pools();
    site.run(job().partition("upper"));
    let earlier = site.submit(job());
    site.submit(job().partition("upper,main"));

    assert_eq!(site.plan().started_jobs(), [earlier]);
}

#[test]
fn a_job_does_not_hold_others_up_with_a_booking_and_then_take_their_room_through_a_lower_tier() {
    let mut site = Site::with(1, node().cores(2));
    site.partition("upper").priority_tier = 1;
    site.partition("whole").priority_tier = 1;
    site.partition("whole").exclusive = true;
    site.run(job().minutes(10));
    let either = site.submit(job().partition("whole,main"));
    let upper = site.submit(job().partition("upper"));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [upper]);
    assert_eq!(plan.reserved_start(either), Some(minutes(10)));
}
