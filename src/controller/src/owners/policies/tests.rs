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
