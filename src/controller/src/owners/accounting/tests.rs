//! Each attempt is charged once, whatever becomes of the writes.

use hpcq_types::Seconds;
use serde_json::{Value, json};

use super::*;
use crate::owners::testing::*;

struct Leader {
    ledgers: Ledgers,
    context: Context,
}

impl Leader {
    fn elect(server: &ConfigMaps) -> Self {
        let mut context = context();
        Self { ledgers: Ledgers::open(&server.all(), &mut context.planner), context }
    }

    fn post(&mut self, attempts: &[Attempt]) -> &mut Context {
        self.ledgers.post_charges(attempts.iter(), &mut self.context);
        &mut self.context
    }

    fn hear(&mut self, stored: Option<ConfigMap>) {
        self.ledgers.stored(&"chem".into(), stored.as_ref(), &mut self.context.planner);
    }

    /// One write, and its answer.
    fn charge(&mut self, attempts: &[Attempt], server: &mut ConfigMaps) {
        let write = only_write(self.post(attempts)).write;
        self.hear(server.write(write));
    }
}

/// It ran on one core for an hour.
fn ended(job: u64) -> Attempt {
    let (record, hour) = (attempt_record(job), Seconds(3600));
    Attempt { record, time_limit: hour, started: Some(NOW), ended: Some(NOW + hour), ..Attempt::default() }
}

fn ledger(server: &ConfigMaps) -> Ledger {
    store::read(&server.by_name[&ledger_name("chem")]).unwrap()
}

fn hours(server: &ConfigMaps) -> f64 {
    ledger(server).usage.consumed.core_hours()
}

#[test]
fn a_charge_whose_write_failed_is_written_again() {
    let (mut server, attempts) = (ConfigMaps::default(), [ended(1)]);
    let mut leader = Leader::elect(&server);
    only_write(leader.post(&attempts));
    assert!(!leader.ledgers.has_charged(&attempts[0]));

    leader.charge(&attempts, &mut server);

    assert!(leader.ledgers.has_charged(&attempts[0]));
    assert_eq!(hours(&server), 1.0);
    assert_no_write(leader.post(&attempts));
}

#[test]
fn a_charge_whose_answer_was_lost_is_not_made_twice() {
    let (mut server, attempts) = (ConfigMaps::default(), [ended(1)]);
    let mut leader = Leader::elect(&server);
    server.write(only_write(leader.post(&attempts)).write);

    leader.charge(&attempts, &mut server);

    assert!(leader.ledgers.has_charged(&attempts[0]));
    assert_eq!(hours(&server), 1.0);
    assert_no_write(leader.post(&attempts));
}

#[test]
fn a_former_leaders_late_write_neither_repeats_nor_loses_a_charge() {
    for comes_first in [true, false] {
        let (mut server, attempts) = (ConfigMaps::default(), [ended(1), ended(2)]);
        let late = only_write(Leader::elect(&server).post(&attempts[..1])).write;
        let mut leader = Leader::elect(&server);

        if comes_first {
            server.write(late);
            leader.charge(&attempts, &mut server);
            assert!(!leader.ledgers.has_charged(&attempts[1]), "its write lost");
            leader.charge(&attempts, &mut server);
        } else {
            leader.charge(&attempts, &mut server);
            server.write(late);
        }

        assert_eq!(hours(&server), 2.0);
        assert_no_write(leader.post(&attempts));
    }
}

#[test]
fn an_attempt_that_ends_while_a_write_is_on_its_way_is_in_the_next() {
    let (mut server, attempts) = (ConfigMaps::default(), [ended(1), ended(2)]);
    let mut leader = Leader::elect(&server);
    let slow = unanswered_write(leader.post(&attempts[..1]));
    assert_no_write(leader.post(&attempts));

    leader.context.outbox.succeeded(&slow.target);
    leader.hear(server.write(slow.write));
    leader.charge(&attempts, &mut server);

    assert_eq!(hours(&server), 2.0);
}

#[test]
fn a_key_stays_under_a_new_leader_until_its_attempt_is_released() {
    let mut server = ConfigMaps::default();
    Leader::elect(&server).charge(&[ended(1)], &mut server);
    let mut leader = Leader::elect(&server);

    assert_no_write(leader.post(&[Attempt { ended: None, ..ended(1) }]));
    assert_no_write(leader.post(&[ended(1)]));
    leader.charge(&[], &mut server);

    assert_eq!((hours(&server), ledger(&server).charged.len()), (1.0, 0));
}

#[test]
fn a_ledger_that_somebody_deleted_comes_back_whole() {
    let mut server = ConfigMaps::default();
    let mut leader = Leader::elect(&server);
    leader.charge(&[ended(1)], &mut server);
    server.by_name.clear();

    leader.charge(&[ended(2)], &mut server);
    assert!(server.by_name.is_empty(), "the write named a version that is gone");
    leader.charge(&[ended(2)], &mut server);

    assert_eq!(hours(&server), 2.0);
}

#[test]
fn a_ledger_that_cannot_be_read_is_never_overwritten() {
    let mut server = ConfigMaps::default();
    Leader::elect(&server).charge(&[ended(1)], &mut server);
    server.by_name.values_mut().for_each(|object| object.data = None);

    let mut leader = Leader::elect(&server);

    assert_no_write(leader.post(&[ended(2)]));
    assert!(leader.ledgers.damage("chem").is_some() && !leader.ledgers.has_charged(&ended(2)));
}

#[test]
fn a_refunded_attempt_stays_refunded_under_a_leader_that_did_not_see_its_node_fail() {
    let (mut server, refunded) = (ConfigMaps::default(), [Attempt { is_refunded: true, ..ended(1) }]);
    let mut leader = Leader::elect(&server);
    assert!(!leader.ledgers.has_charged(&refunded[0]));
    leader.charge(&refunded, &mut server);

    let mut next = Leader::elect(&server);

    assert_no_write(next.post(&[ended(1)]));
    assert_eq!((next.ledgers.charge(&ended(1)), hours(&server)), (Some(Charge(0)), 0.0));
}

impl Leader {
    fn see_adjustment(&mut self, name: &str, account: &str, core_hours: f64) {
        let spec = json!({"account": account, "coreHours": core_hours, "reason": "a bad night", "author": "user-b"});
        self.ledgers.adjustments.change(seen(object(json!({"metadata": {"name": name}, "spec": spec}))));
    }

    /// Carries out a second's writes, and returns the statuses among them.
    fn pass_second(&mut self, server: &mut ConfigMaps) -> Vec<Value> {
        self.ledgers.each_second(&mut self.context);
        let mut statuses = Vec::new();
        while let Some(pending) = self.post(&[]).outbox.take() {
            self.context.outbox.succeeded(&pending.target);
            match pending.write {
                Write::PolicyStatus(_, status) => statuses.push(status),
                write => self.hear(server.write(write)),
            }
        }
        statuses
    }
}

fn net_hours(server: &ConfigMaps) -> f64 {
    ledger(server).usage.places[0].spending.within(Default::default()).cost().cores.core_hours()
}

#[test]
fn an_adjustment_is_applied_once_though_its_answer_is_lost_or_it_is_created_again() {
    let mut server = ConfigMaps::default();
    let mut leader = Leader::elect(&server);
    leader.charge(&[ended(1)], &mut server);
    leader.see_adjustment("night", "chem", -0.25);
    leader.ledgers.each_second(&mut leader.context);
    server.write(only_write(leader.post(&[])).write);

    assert_eq!(leader.pass_second(&mut server), [Value::Null; 0], "its write lost");
    assert_eq!(leader.pass_second(&mut server), [json!({"applied": true, "message": null})]);
    let mut next = Leader::elect(&server);
    next.see_adjustment("night", "chem", -0.25);
    assert_eq!(next.pass_second(&mut server)[0]["applied"], true);

    next.see_adjustment("night", "chem", -0.5);
    next.see_adjustment("typo", "chme", -0.5);
    let statuses = next.pass_second(&mut server);
    assert!(statuses[0]["message"].as_str().unwrap().contains("use a new name"), "{statuses:?}");
    assert!(statuses[1]["message"].as_str().unwrap().contains("Account chme"), "{statuses:?}");
    assert_eq!((net_hours(&server), hours(&server), server.by_name.len()), (0.75, 1.0, 1));
}

#[test]
fn a_full_ledger_takes_another_adjustment_once_an_applied_one_is_deleted() {
    let mut server = ConfigMaps::default();
    let mut leader = Leader::elect(&server);
    leader.charge(&[ended(1)], &mut server);
    (0..=Ledger::MOST_ADJUSTMENTS).for_each(|number| leader.see_adjustment(&format!("old-{number:04}"), "chem", 1.0));

    leader.pass_second(&mut server);
    assert_eq!(net_hours(&server), 1.0 + Ledger::MOST_ADJUSTMENTS as f64);
    leader.ledgers.adjustments.change(crate::observe::Change::Gone("old-0007".into()));
    leader.pass_second(&mut server);

    assert_eq!(net_hours(&server), 2.0 + Ledger::MOST_ADJUSTMENTS as f64);
    assert_eq!(ledger(&server).adjustments.len(), Ledger::MOST_ADJUSTMENTS);
}

#[test]
fn an_adjustment_waits_for_the_parent_that_it_will_count_for() {
    let mut server = ConfigMaps::default();
    let mut leader = Leader::elect(&server);
    let declare = |leader: &mut Leader, name: &str, parent: Option<&str>| {
        let account = Account { name: name.into(), parent: parent.map(Name::from), ..Account::default() };
        leader.context.planner.set_in_site(|snapshot| &mut snapshot.accounts, name.into(), Some(account));
    };
    declare(&mut leader, "chem", Some("science"));
    leader.see_adjustment("imported", "chem", 5.0);
    assert!(leader.pass_second(&mut server)[0]["message"].as_str().unwrap().contains("Account science"));

    declare(&mut leader, "science", None);
    leader.pass_second(&mut server);

    assert_eq!(hpcq_sched::balances(leader.context.snapshot())["science"].consumed.core_hours(), 5.0);
}
