//! The statuses of policy objects, when writes fail, and when news comes twice.

use serde_json::{Value, json};

use super::*;
use crate::owners::testing::*;
use crate::owners::{Context, Nodes};
use crate::writes::Write;

struct Leader {
    policies: Policies,
    users: Users,
    context: Context,
}

impl Leader {
    fn with_partition() -> Self {
        let mut leader =
            Self { policies: Policies::default(), users: Users::new(Default::default(), false), context: context() };
        leader.see_partition(Value::Null);
        leader
    }

    fn see_partition(&mut self, status: Value) {
        let spec = json!({"default": true, "defaults": {"image": "any"}});
        let partition = object(json!({"metadata": {"name": "batch"}, "spec": spec, "status": status}));
        self.policies.change_partition(seen(partition), &mut self.users, &mut self.context.planner);
    }

    fn post(&mut self) -> &mut Context {
        self.policies.statuses.post(&mut self.context);
        &mut self.context
    }

    fn write_status(&mut self, succeeds: bool) -> Value {
        let Write::PolicyStatus(_, status) = only_write(self.post()).write else { panic!("not a status") };
        self.policies.statuses.written(&("Partition".into(), "batch".into()), succeeds);
        status
    }
}

#[test]
fn a_status_is_written_until_it_is_stored() {
    let mut leader = Leader::with_partition();

    assert_eq!(leader.write_status(false), leader.write_status(true));

    assert_no_write(leader.post());
}

#[test]
fn the_watch_showing_our_own_status_causes_neither_a_write_nor_a_plan() {
    let mut leader = Leader::with_partition();
    let mut status = leader.write_status(true);
    status.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    assert!(leader.context.planner.take_due(NOW));

    leader.see_partition(status.clone());
    leader.see_partition(status);

    assert_no_write(leader.post());
    assert!(!leader.context.planner.take_due(NOW));
}

#[test]
fn a_node_that_comes_while_a_status_is_on_its_way_is_in_the_next() {
    let mut leader = Leader::with_partition();
    let slow = unanswered_write(leader.post());
    Nodes::default().see(ready_node("n1"), &mut leader.context);
    assert_no_write(leader.post());

    leader.context.outbox.succeeded(&slow.target);

    assert_eq!(leader.write_status(true)["nodes"], 1);
}

impl Leader {
    /// On the nodes `n1` to `n3`, with a reservation for one of them whose status is this.
    fn with_reservation(status: Value) -> Self {
        let mut leader = Self::with_partition();
        leader.context.planner.set_time(NOW);
        ["n1", "n2", "n3"].into_iter().for_each(|name| Nodes::default().see(ready_node(name), &mut leader.context));
        leader.write_status(true);
        leader.see_reservation(status);
        leader
    }

    fn see_reservation(&mut self, status: Value) {
        let spec = json!({"start": "2100-01-01T00:00:00Z", "duration": "1h", "nodeCount": 1});
        let reservation = object(json!({"metadata": {"name": "course"}, "spec": spec, "status": status}));
        self.policies.change_reservation(seen(reservation), &mut self.context.planner);
        self.context.planner.choose_reserved_nodes();
    }

    fn reserved_nodes(&self) -> &[Name] {
        &self.context.planner.snapshot().reservations["course"].count.as_ref().unwrap().chosen
    }
}

#[test]
fn a_new_leader_keeps_the_nodes_that_a_reservations_status_lists_and_writes_nothing() {
    let mut leader = Leader::with_reservation(json!({"nodes": ["n3"]}));

    assert_eq!(leader.reserved_nodes(), ["n3".into()]);
    assert_no_write(leader.post());
}

#[test]
fn a_choice_of_nodes_is_stored_and_an_older_status_does_not_undo_it() {
    let mut leader = Leader::with_reservation(json!({"nodes": ["gone"]}));
    assert_eq!(leader.write_status(true)["nodes"], json!(["n1"]));

    leader.see_reservation(json!({"nodes": ["n2"]}));

    assert_eq!(leader.reserved_nodes(), ["n1".into()]);
}

#[test]
fn the_planner_knows_of_an_invalid_account_until_it_is_mended_or_deleted() {
    let mut leader = Leader::with_partition();
    let mut invalid_after = |change| {
        leader.policies.change_account(change, &mut leader.users, &Ledgers::default(), &mut leader.context.planner);
        leader.context.planner.snapshot().invalid_accounts.len()
    };
    let account = |spec: Value| seen(object(json!({"metadata": {"name": "science"}, "spec": spec})));
    let invalid = || account(json!({"users": [{"namespace": "unlisted"}]}));

    let counts = [invalid(), account(json!({})), invalid(), Change::Gone("science".into())].map(&mut invalid_after);

    assert_eq!(counts, [1, 0, 1, 0]);
}
