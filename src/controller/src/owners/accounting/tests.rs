//! Each attempt is charged once, whatever becomes of the writes.

use hpcq_types::Seconds;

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
