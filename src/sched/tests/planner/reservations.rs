//! Nodes that an administrator sets aside.

use crate::*;

#[test]
fn only_jobs_that_end_before_maintenance_start_ahead_of_it() {
    let mut site = Site::with_nodes(2);
    site.settings().kill_grace = Seconds(30);
    site.reserve("upgrade", hours(1), hours(2));
    let [long, short] = [60, 59].map(|limit| site.submit(job().minutes(limit)));

    let plan = site.plan();

    assert_eq!(plan.started_jobs(), [short]);
    assert_eq!((plan.waits_for(long), plan.reserved_start(long)), (Some("ReqNodeNotAvail"), Some(hours(3))));
    assert!(plan.message(long).contains("upgrade holds its nodes from 2027-03-02 15:00 UTC to 2027-03-02 17:00 UTC"));
    assert_eq!(plan.review_at, Some(site.now() + hours(1)));
    site.advance(hours(1));
    assert_eq!(site.plan().review_at, Some(site.now() + hours(2)));
}

fn course() -> Site {
    let mut site = Site::with_nodes(2);
    site.account("class").users = names(&["student"]);
    let reservation = site.reserve("course", hours(1), hours(2));
    (reservation.nodes, reservation.accounts, reservation.users) =
        (Some(names(&["n2"])), names(&["class"]), names(&["user-b"]));
    site
}

#[test]
fn a_reservation_is_for_the_accounts_and_users_that_it_lists() {
    let mut site = course();
    site.advance(hours(1));

    for user in ["student", "user-b"] {
        let (id, plan) = site.trial(job().user(user).reservation("course"));
        assert_eq!((plan.nodes(id), plan.start(id).terms.reservation.as_deref()), (vec!["n2"], Some("course")));
    }
    assert_eq!(site.fate(job().reservation("course")), "refused: AccountNotAllowed");
    assert_eq!(site.fate(job().user("student").nodes(2)), "waits: ReqNodeNotAvail");
    assert_eq!(site.fate(job().reservation("absent")), "waits: Reservation");
}

#[test]
fn a_job_is_booked_for_the_start_of_its_reservation_and_must_end_inside_it() {
    let mut site = course();
    let jobs = [(); 3].map(|()| site.submit(job().user("student").reservation("course").hours(1)));

    let plan = site.plan();

    assert_eq!(jobs.map(|id| plan.reserved_start(id)), [Some(hours(1)), Some(hours(2)), None]);
    assert!(plan.message(jobs[0]).contains("course to begin at 2027-03-02 15:00 UTC"));
    assert!(plan.message(jobs[2]).contains("cannot finish inside reservation course"));
    site.advance(hours(3));
    assert_eq!(site.plan().waits_for(jobs[0]), Some("Reservation"));
}

#[test]
fn a_selector_chooses_a_reservations_nodes() {
    let mut site = Site::with(1, node().label("pool", "old"));
    site.add_nodes("z", 1, node());
    site.reserve("repair", Seconds(0), hours(1)).selector = pool("old");

    let (id, plan) = site.trial(job());

    assert_eq!(plan.nodes(id), ["z1"]);
}

#[test]
fn nothing_is_preempted_for_a_job_that_would_run_into_a_reservation() {
    let mut site = tiered(1, node());
    site.run(job().hours(5));
    site.reserve("upgrade", hours(1), hours(1));

    assert_eq!(site.trial(job().partition("high").hours(2)).1.victims(), []);
    assert_eq!(site.trial(job().partition("high").minutes(30)).1.victims().len(), 1);
}
