//! Reservations that give a number of nodes or cores.

use crate::*;

/// For `user-b`, from an hour on.
fn reserve<'s>(site: &'s mut Site, name: &str, nodes: u32, cores: u32) -> &'s mut Reservation {
    let reservation = site.reserve(name, hours(1), hours(2));
    reservation.users = names(&["user-b"]);
    reservation.count = Some(ReservedCount { nodes, cores, replaces: true, ..ReservedCount::default() });
    reservation
}

/// It also shows that choosing again changes nothing.
#[track_caller]
fn chosen(site: &mut Site, name: &str) -> String {
    choose_reserved_nodes(&mut site.snapshot);
    assert!(!choose_reserved_nodes(&mut site.snapshot));
    site.snapshot.reservations[name].count.as_ref().unwrap().chosen.join(",")
}

fn warnings(site: &Site) -> String {
    lint(&site.snapshot).into_iter().filter(|it| it.kind == "Reservation").map(|it| it.message).collect()
}

#[test]
fn it_takes_nodes_that_are_free_in_time_and_keeps_them() {
    let mut site = Site::with_nodes(4);
    let busy = site.run(job().on(&["n1"]).hours(2));
    site.run(job().on(&["n2"]).minutes(30));
    site.node("n3").state = NodeState::Down;
    reserve(&mut site, "course", 2, 0);
    assert_eq!(chosen(&mut site, "course"), "n2,n4");

    site.finish(busy);
    site.node("n3").state = NodeState::Ready;

    assert_eq!(chosen(&mut site, "course"), "n2,n4");
    assert_eq!(site.fate(job().nodes(3).hours(2)), "waits: ReqNodeNotAvail");
    site.advance(hours(1));
    let (id, plan) = site.trial(job().user("user-b").reservation("course"));
    assert_eq!(plan.nodes(id), ["n4"]);
}

#[test]
fn a_node_that_fails_is_replaced_if_there_is_another_and_otherwise_awaited() {
    let mut site = Site::with_nodes(3);
    reserve(&mut site, "course", 2, 0);
    assert_eq!(chosen(&mut site, "course"), "n1,n2");

    site.node("n1").drain = Some("fan".into());
    assert_eq!((chosen(&mut site, "course"), warnings(&site)), ("n2,n3".into(), String::new()));
    site.node("n2").state = NodeState::Down;
    assert_eq!(chosen(&mut site, "course"), "n2,n3");
    assert!(warnings(&site).starts_with("only 1 of its 2 nodes can take jobs"));
    site.node("n1").drain = None;
    assert_eq!(chosen(&mut site, "course"), "n1,n3");
}

#[test]
fn without_replacement_it_keeps_a_node_that_is_down_or_deleted() {
    let mut site = Site::with_nodes(3);
    reserve(&mut site, "course", 2, 0).count.as_mut().unwrap().replaces = false;
    assert_eq!(chosen(&mut site, "course"), "n1,n2");

    site.node("n1").state = NodeState::Down;
    site.snapshot.nodes.remove("n2");

    assert_eq!(chosen(&mut site, "course"), "n1,n2");
}

#[test]
fn cores_are_made_up_of_whole_nodes_with_none_to_spare() {
    let mut site = Site::with(2, node().cores(4));
    site.add_nodes("z", 2, node().cores(16));
    reserve(&mut site, "course", 0, 20);

    assert_eq!(chosen(&mut site, "course"), "n1,z1");
}

#[test]
fn reservations_share_a_node_only_if_they_never_meet() {
    let mut site = Site::with_nodes(3);
    reserve(&mut site, "daily", 1, 0).repeat = repeat(RepeatDays::Daily);
    for (name, after) in [("meets", days(30) + hours(2)), ("misses", days(30) + hours(9))] {
        let start = site.now() + after;
        let later = reserve(&mut site, name, 1, 0);
        (later.start, later.end) = (start, start + hours(1));
    }

    assert_eq!(["daily", "meets", "misses"].map(|name| chosen(&mut site, name)), ["n1", "n2", "n1"]);
}

#[test]
fn it_chooses_in_its_partition_or_else_in_the_default_one_first_and_never_outside_all() {
    let mut site = Site::with_nodes(1);
    site.add_nodes("p", 1, node().label("pool", "gpu"));
    site.add_nodes("q", 1, node().label("pool", "cpu"));
    (site.partition("main").selector, site.partition("gpu").selector) = (pool("cpu"), pool("gpu"));

    reserve(&mut site, "course", 1, 0);
    assert_eq!(chosen(&mut site, "course"), "q1");
    reserve(&mut site, "course", 3, 0);
    assert_eq!(chosen(&mut site, "course"), "p1,q1");
    reserve(&mut site, "course", 1, 0).count.as_mut().unwrap().partition = Some("gpu".into());
    assert_eq!(chosen(&mut site, "course"), "p1");
}
