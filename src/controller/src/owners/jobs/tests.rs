//! Ids and statuses, when writes fail or lose, and when news comes late or twice.

use std::time::Duration;

use hpcq_api::HpcJob;
use serde_json::json;

use super::*;
use crate::outbox::{PendingWrite, Target};
use crate::owners::testing::*;
use crate::writes::{Failure, Operation, Reply, Write};

impl Jobs {
    /// Of the records, the uids, the finished jobs, the arrivals and the statuses that are due.
    pub fn sizes(&self) -> [usize; 5] {
        [self.records.len(), self.by_uid.len(), self.finished.len(), self.arrivals.len(), self.unstored.due.len()]
    }
}

struct Leader {
    jobs: Jobs,
    context: Context,
    ends_reported: usize,
}

fn job(name: &str, version: u64, cancel: bool) -> Box<JobView> {
    let metadata = json!({"name": name, "uid": name, "namespace": "user-a", "generation": version,
        "resourceVersion": version.to_string(), "creationTimestamp": clock::time(NOW)});
    Box::new(object::<HpcJob>(json!({"metadata": metadata, "spec": {"script": "true", "cancel": cancel}})).into())
}

impl Leader {
    fn elect(server: &ConfigMaps) -> Self {
        Self { jobs: Jobs::new(JobIds::open(&server.all()).unwrap()), context: context(), ends_reported: 0 }
    }

    /// With the one job `a`, whose id is 1.
    fn with_job() -> Self {
        let mut server = ConfigMaps::default();
        let mut leader = Self::elect(&server);
        leader.see(job("a", 1, false));
        leader.reserve_ids(&mut server);
        assert_eq!(leader.ids(), [1]);
        leader
    }

    fn see(&mut self, job: Box<JobView>) {
        self.jobs.see(job, &mut self.context, NOW);
    }

    fn cycle(&mut self) -> &mut Context {
        self.jobs.number_arrivals(&mut self.context, NOW);
        self.jobs.refresh(&mut self.context, NOW, |_, _| self.ends_reported += 1);
        self.jobs.post_statuses(&mut self.context.outbox);
        &mut self.context
    }

    fn reserve_ids(&mut self, server: &mut ConfigMaps) {
        let write = only_write(self.cycle()).write;
        self.jobs.ids.stored(server.write(write).as_ref());
    }

    fn ids(&mut self) -> Vec<u64> {
        self.cycle();
        self.jobs.all().keys().map(|id| id.0).collect()
    }

    fn deferred_status(&mut self) -> Option<PendingWrite> {
        self.cycle();
        self.jobs.take_deferred_status(Duration::ZERO, |_| false, &mut self.context.outbox)
    }

    fn answer(&mut self, pending: PendingWrite, answer: Result<u64, Failure>) -> bool {
        self.context.outbox.succeeded(&pending.target);
        self.jobs.written(JobId(1), pending.effect, answer.map(|version| Reply::Version(version.to_string())))
    }
}

/// The state that it stores, and the version on which it is conditional.
fn content(pending: &PendingWrite) -> (JobState, &str) {
    let Write::JobStatus { job, status } = &pending.write else { panic!("not a status") };
    (status.state.unwrap(), job.resource_version.as_deref().unwrap())
}

#[test]
fn a_job_gets_no_id_until_the_counter_is_stored() {
    let mut server = ConfigMaps::default();
    let mut leader = Leader::elect(&server);
    leader.see(job("a", 1, false));

    assert_eq!(only_write(leader.cycle()).target, Target::Counter);
    assert!(leader.jobs.all().is_empty());
    leader.reserve_ids(&mut server);

    assert_eq!(leader.ids(), [1]);
}

#[test]
fn a_leader_whose_counter_write_loses_gives_none_of_the_winners_ids() {
    let mut server = ConfigMaps::default();
    let (mut former, mut leader) = (Leader::elect(&server), Leader::elect(&server));
    former.see(job("a", 1, false));
    former.see(job("b", 2, false));
    former.reserve_ids(&mut server);
    leader.see(job("c", 3, false));

    leader.reserve_ids(&mut server);
    leader.reserve_ids(&mut server);

    assert_eq!((former.ids(), leader.ids()), (vec![1, 2], vec![103]));
}

#[test]
fn a_status_that_fails_or_conflicts_is_written_again_at_the_newest_version() {
    for failure in [timeout(), Failure::Conflict] {
        let mut leader = Leader::with_job();
        leader.see(job("a", 2, true));
        let first = unanswered_write(leader.cycle());
        assert!(!leader.answer(first, Err(failure)));
        leader.see(job("a", 3, true));

        let second = unanswered_write(leader.cycle());

        assert_eq!(content(&second), (JobState::Cancelled, "3"));
        assert!(leader.answer(second, Ok(4)));
        assert_no_write(leader.cycle());
    }
}

#[test]
fn a_change_while_a_status_is_on_its_way_is_stored_after_its_late_answer() {
    let mut leader = Leader::with_job();
    leader.jobs.change(JobId(1), JobRecord::accept);
    let slow = leader.deferred_status().unwrap();
    leader.see(job("a", 3, true));
    assert_no_write(leader.cycle());

    leader.answer(slow, Ok(2));

    assert_eq!(content(&only_write(leader.cycle())), (JobState::Cancelled, "3"));
}

#[test]
fn a_deferred_status_that_fails_is_deferred_again() {
    let mut leader = Leader::with_job();
    leader.jobs.change(JobId(1), JobRecord::accept);
    let first = leader.deferred_status().unwrap();
    leader.answer(first, Err(timeout()));

    let second = leader.deferred_status().unwrap();

    assert_eq!(content(&second), (JobState::Pending, "1"));
    leader.answer(second, Ok(2));
    assert!(leader.deferred_status().is_none());
}

#[test]
fn news_that_comes_twice_or_late_neither_adds_a_job_nor_undoes_an_edit() {
    let mut leader = Leader::with_job();

    for (version, cancel) in [(1, false), (2, true), (2, true), (1, false)] {
        leader.see(job("a", version, cancel));
        leader.cycle();
    }

    assert_eq!((leader.ids(), leader.ends_reported), (vec![1], 1));
    assert!(leader.jobs.get(JobId(1)).unwrap().is_cancelled());
}

#[test]
fn the_answer_for_a_job_that_was_deleted_meanwhile_leaves_nothing_behind() {
    let mut leader = Leader::with_job();
    leader.see(job("a", 2, true));
    let slow = unanswered_write(leader.cycle());
    leader.jobs.see_deletion("a", &mut leader.context, NOW);

    assert!(leader.answer(slow, Err(Failure::NotFound)));

    assert_no_write(leader.cycle());
    assert_eq!((leader.jobs.sizes(), leader.context.snapshot().jobs.len()), ([0; 5], 0));
}

#[test]
fn a_finished_job_expires_only_once_its_end_is_stored() {
    let mut leader = Leader::with_job();
    let later = NOW + leader.context.settings.keep_finished_for;
    leader.see(job("a", 2, true));
    let first = unanswered_write(leader.cycle());
    leader.answer(first, Err(timeout()));
    leader.jobs.expire(&mut leader.context, later);
    assert_no_write(&mut leader.context);

    let second = unanswered_write(leader.cycle());
    leader.answer(second, Ok(3));
    leader.cycle();
    leader.jobs.expire(&mut leader.context, later);

    assert!(matches!(only_write(&mut leader.context).write, Write::Delete(Operation::DeleteJob, ..)));
}
