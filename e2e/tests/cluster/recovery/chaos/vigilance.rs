//! A recount that finds nothing means something only if it would find each kind of fault.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::history::{History, amounts};
use super::recount::{Cost, Order, Recount};
use super::watch::Change;

/// One job of 2 cores, on a node that has 3.
struct Story(History);

impl Story {
    fn new() -> Self {
        let mut history = History::default();
        history.allocatable.insert("node".into(), amounts(&json!({"cpu": "3"})));
        Self(history)
    }

    /// A finished one has run for 5 s.
    fn pod(mut self, uid: &str, attempt: &str, phase: &str) -> Self {
        let ending = json!({"startedAt": "2027-01-01T00:00:01Z", "finishedAt": "2027-01-01T00:00:06Z", "exitCode": 0});
        let state = if phase == "Succeeded" { json!({"terminated": ending}) } else { Value::Null };
        let labels = json!({"hpcq.io/job": "job", "hpcq.io/attempt": attempt});
        let pod = json!({
            "metadata": {"uid": uid, "name": uid, "labels": labels, "creationTimestamp": "2027-01-01T00:00:00Z"},
            "spec": {"nodeName": "node", "containers": [{"resources": {"requests": {"cpu": "2"}}}]},
            "status": {"phase": phase, "containerStatuses": [{"state": state}]},
        });
        self.0.change_pods(Change::Seen(pod), 0);
        self
    }

    fn ledger(mut self, core_seconds: i64, keys: &[&str]) -> Self {
        let ledger = json!({"usage": {"consumed": core_seconds * 1000}, "charged": keys});
        self.0.change_ledger(Change::Seen(json!({"data": {"data.json": ledger.to_string()}})));
        self
    }

    fn findings(mut self, state: &str) -> String {
        let status = json!({"jobId": 1, "state": state, "chargedCoreHours": 10.0 / 3600.0});
        self.0.change_jobs(Change::Seen(json!({"metadata": {"name": "job", "uid": "u"}, "status": status})));
        let orders = BTreeMap::from([("job".into(), Order { nodes: 1, cores: 2, gpus: 0, tasks: 1 })]);
        Recount::of(&orders, &self.0).findings.join("\n")
    }
}

#[test]
fn the_recount_passes_a_sound_history_and_finds_each_kind_of_fault() {
    let ran = || Story::new().pod("a", "1", "Succeeded");
    let charged = || ran().ledger(10, &["u/0/1"]).ledger(10, &[]);
    let overlapping = || Story::new().pod("a", "1", "Running").pod("b", "2", "Running");
    assert_eq!(charged().findings("Completed"), "");

    for (story, state, expected) in [
        (charged(), "Pending", "lost: job did not complete"),
        (Story::new(), "Completed", "lost: the last attempt"),
        (charged().pod("b", "1", "Succeeded"), "Completed", "run twice: attempt 1"),
        (charged().pod("b", "2", "Succeeded"), "Completed", "started again after attempt 1 had succeeded"),
        (overlapping(), "Completed", "run twice: b was created before a had ended"),
        (overlapping(), "Completed", "given out twice: with b, 4 of the 3 cpu"),
        (charged().ledger(20, &["u/0/1"]), "Completed", "charged twice"),
        (charged().ledger(20, &[]), "Completed", "charged 10 core-seconds for []"),
        (ran().ledger(11, &["u/0/1"]), "Completed", "charged 11 core-seconds"),
        (ran(), "Completed", "never named {\"u/0/1\""),
    ] {
        let findings = story.findings(state);
        assert!(findings.contains(expected), "{expected:?} is not among:\n{findings}");
    }
}

#[test]
fn the_recount_finds_an_attempt_that_the_history_lacks_repeats_or_misprices() {
    let findings = |charges: &[i64]| {
        let mut recount =
            Recount { costs: [("uid/0/1".into(), Cost { least: 9, most: 10 })].into(), findings: Vec::new() };
        let entry = |charge| json!({"job": {"objectUid": "uid"}, "attempt": 1, "charge": charge});
        recount.judge_stored(&Vec::from_iter(charges.iter().map(entry)), 10_000);
        recount.findings.join("; ")
    };

    assert_eq!(findings(&[10_000]), "");
    assert!(findings(&[]).starts_with("not in the history"));
    assert!(findings(&[10_000, 0]).starts_with("in the history twice"));
    assert!(findings(&[11_000]).starts_with("the history charges 11000"));
    assert!(findings(&[9_000]).starts_with("the history's charges add up to 9000"));
}
