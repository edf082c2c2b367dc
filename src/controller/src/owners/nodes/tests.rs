//! Drains, when their writes fail or are answered late, and nodes that fall silent.

use hpcq_types::{JobId, Seconds};

use super::*;
use crate::attempt::{Presence, Slot};
use crate::observe::Trouble;
use crate::owners::testing::*;
use crate::pod::{Cause, Stop};

struct Leader {
    nodes: Nodes,
    context: Context,
}

impl Leader {
    /// With the nodes `n1` and `n2`, each of which is drained after two failed starts.
    fn new() -> Self {
        let mut leader = Self { nodes: Nodes::default(), context: context() };
        leader.context.settings.drain_after_failures = 2;
        ["n1", "n2"].into_iter().for_each(|name| leader.nodes.see(ready_node(name), &mut leader.context));
        leader
    }

    /// The node's kubelet turns pods away, for a reason that no job has a part in.
    fn fail_starts(&mut self, node: &str, count: usize) {
        let job = JobRecord::new(JobId(7), object(json!({"metadata": {}, "spec": {"script": "true"}})), NOW);
        for _ in 0..count {
            let mut slot = Slot { presence: Presence::Seen, finished: true, ..Slot::default() };
            slot.share.node = node.into();
            slot.progress.refusal = Some(Trouble { reason: "SysctlForbidden".into(), message: String::new() });
            let (pods, stop) = ([(0, slot.into())].into(), Some(Stop::at_once(Cause::RolledBack, "no".into(), NOW)));
            let mut attempt = Attempt { record: attempt_record(7), pods, stop, ..Attempt::default() };
            self.nodes.note_stop(&mut attempt, &job, &mut self.context);
        }
    }

    fn post(&mut self) -> &mut Context {
        self.nodes.post_drains(&mut self.context);
        &mut self.context
    }

    fn is_drained(&self, node: &str) -> bool {
        self.context.snapshot().nodes[node].drain.is_some()
    }
}

#[test]
fn a_drain_holds_at_once_and_is_written_until_it_is_stored() {
    let mut leader = Leader::new();
    leader.fail_starts("n1", 1);
    assert!(!leader.is_drained("n1"));
    leader.fail_starts("n1", 1);

    for _failure in 0..2 {
        assert_eq!(only_write(leader.post()).target, Target::Node("n1".into()));
        leader.nodes.see(ready_node("n1"), &mut leader.context);
        assert!(leader.is_drained("n1"));
    }
    leader.nodes.drain_stored(&"n1".into());
    leader.nodes.refresh_all(&mut leader.context);

    assert!(leader.is_drained("n1"));
    assert_no_write(leader.post());
}

#[test]
fn a_node_that_an_administrator_resumes_starts_with_no_failures() {
    let mut leader = Leader::new();
    leader.fail_starts("n1", 3);
    only_write(leader.post());
    leader.nodes.drain_stored(&"n1".into());

    leader.nodes.see(ready_node("n1"), &mut leader.context);
    leader.fail_starts("n1", 1);

    assert!(!leader.is_drained("n1"));
}

#[test]
fn a_late_answer_does_not_drain_a_node_that_was_replaced_meanwhile() {
    let mut leader = Leader::new();
    leader.fail_starts("n1", 2);
    only_write(leader.post());
    leader.nodes.forget("n1", &mut leader.context.planner);
    leader.nodes.see(ready_node("n1"), &mut leader.context);

    leader.nodes.drain_stored(&"n1".into());
    leader.nodes.refresh_all(&mut leader.context);

    assert!(!leader.is_drained("n1"));
    assert_no_write(leader.post());
}

#[test]
fn failed_starts_drain_at_most_half_of_the_nodes() {
    let mut leader = Leader::new();

    leader.fail_starts("n1", 2);
    leader.fail_starts("n2", 2);

    assert_eq!(["n1", "n2"].map(|node| leader.is_drained(node)), [true, false]);
}

#[test]
fn a_second_sight_of_a_node_neither_calls_for_a_plan_nor_puts_off_its_loss() {
    let Leader { mut nodes, mut context } = Leader::new();
    assert!(context.planner.take_due(NOW));

    for since in [NOW, NOW + Seconds(40)] {
        nodes.see(NodeView { not_ready_since: Some(since), ..ready_node("n1") }, &mut context);
    }

    assert!(!context.planner.take_due(NOW));
    assert_eq!(nodes.lost_at(&"n1".into(), &context, NOW), Some(NOW + context.settings.node_lost_after));
}
