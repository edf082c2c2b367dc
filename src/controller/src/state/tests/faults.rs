//! One job's whole life, with something going wrong at each of its writes in turn.

use hpcq_api::status::JobState;
use hpcq_protocol::history::Key;
use hpcq_protocol::records;
use hpcq_types::{Charge, Seconds};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;

use super::world::World;
use crate::clock;
use crate::observe::{Change, Observation};
use crate::outbox::PendingWrite;
use crate::state::State;
use crate::store::{self, Ledger};
use crate::writes::{Failure, Reply, Write};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    WriteIsLost,
    AnswerIsLost,
    /// Just after the write, and before any that were to follow it.
    LeaderDies,
}

struct Life {
    world: World,
    state: State,
    fault: Fault,
    /// Counts down to the write that the fault strikes.
    writes_left: Option<usize>,
}

impl Life {
    /// Runs cycles until one writes nothing.
    fn settle(&mut self) {
        let (now, mut has_written) = (self.world.now, true);
        while std::mem::take(&mut has_written) {
            self.world.news.drain(..).for_each(|observation| self.state.observe(observation, now));
            self.state.outbox().end_pauses();
            self.state.cycle(now);
            while let Some(PendingWrite { target, effect, write }) = self.state.take_any_write() {
                has_written = true;
                let fault = (self.writes_left == Some(0)).then_some(self.fault);
                self.writes_left = self.writes_left.and_then(|left| left.checked_sub(1));
                let answer = (fault != Some(Fault::WriteIsLost)).then(|| self.carry_out(write));
                if fault == Some(Fault::LeaderDies) {
                    self.state = self.world.elect_leader();
                    break;
                }
                let answer = answer.filter(|_| fault.is_none()).unwrap_or(Err(Failure::Unknown("no answer".into())));
                self.state.written(target, effect, answer, now);
            }
        }
    }

    /// Holds each write to its condition, and lets the watch show the job.
    fn carry_out(&mut self, write: Write) -> Result<Reply, Failure> {
        let world = &mut self.world;
        let name = if let Write::JobStatus { job, .. } = &write { job.name.clone().unwrap() } else { "md".into() };
        match &write {
            Write::JobStatus { job, .. } if job.resource_version != world.jobs[&name].resource_version() => {
                return Err(Failure::Conflict);
            }
            Write::Store(object) => {
                let stored = world.stored.get(&object.name_any());
                if stored.and_then(ResourceExt::resource_version) != object.resource_version() {
                    return Ok(Reply::Stored(stored.cloned().map(Box::new)));
                }
            }
            _ => {}
        }
        let reply = world.carry_out(write);
        world.news.push(Observation::Job(Change::Seen(Box::new(world.jobs[&name].clone().into()))));
        Ok(reply)
    }
}

/// Returns whether the job's life had so many writes. The world itself asserts that no job runs twice.
fn runs_and_is_charged_once(fault: Fault, writes_before: usize) -> bool {
    let mut world = World::with_history();
    let state = world.elect_leader();
    world.submit("md", json!({"time": "2:00:00", "script": "true"}));
    let mut life = Life { world, state, fault, writes_left: Some(writes_before) };
    life.settle();
    // A start that was rolled back is tried again after a pause.
    life.world.now = life.world.now + Seconds(5);
    life.settle();

    life.world.now = clock::instant(&life.world.pods["md"].creation_timestamp().unwrap());
    life.world.pass_hour();
    life.settle();

    let (world, hour) = (&life.world, Charge::from_core_hours(1.0));
    let status = world.jobs["md"].status.as_ref().unwrap();
    let ledger: Ledger = store::read(&world.stored[&store::ledger_name("chem")]).unwrap();
    assert_eq!(
        (status.state, status.charged_milli_core_seconds, ledger.usage.consumed, ledger.charged.len()),
        (Some(JobState::Completed), Some(hour.0), hour, 0),
        "{fault:?} after {writes_before} writes"
    );
    assert!(world.pods["md"].finalizers().is_empty(), "{fault:?} after {writes_before} writes");
    let ran = world.entries().into_iter().filter(|entry| !entry.part.never_ran);
    let ran: Vec<_> = ran.map(|entry| (entry.key(), entry.part.state, entry.elapsed(), entry.charge)).dedup().collect();
    let key = Key { job_id: status.job_id.unwrap(), job_uid: "md".into(), index: 0, attempt: status.attempt.unwrap() };
    assert_eq!(ran, [(key, records::State::Completed, 3600, hour.0)], "{fault:?} after {writes_before} writes");
    life.writes_left.is_none()
}

#[test]
fn a_job_runs_and_is_charged_and_recorded_once_whichever_write_goes_wrong() {
    for fault in [Fault::WriteIsLost, Fault::AnswerIsLost, Fault::LeaderDies] {
        let writes = (0..).take_while(|writes_before| runs_and_is_charged_once(fault, *writes_before)).count();

        assert!(writes >= 7, "{fault:?} struck only {writes} writes");
    }
}

/// The first status that a leader sends for the job, which is kept from the API server. Other writes go through.
fn withhold_status(life: &mut Life) -> PendingWrite {
    loop {
        let now = life.world.now;
        life.world.news.drain(..).for_each(|observation| life.state.observe(observation, now));
        life.state.cycle(now);
        let pending = life.state.take_any_write().expect("a status");
        if matches!(pending.write, Write::JobStatus { .. }) {
            return pending;
        }
        let answer = life.carry_out(pending.write);
        life.state.written(pending.target, pending.effect, answer, now);
    }
}

#[test]
fn a_status_that_the_last_leader_stores_after_the_takeover_keeps_its_id_and_the_job_runs_once() {
    let late_states = [(true, JobState::Pending), (false, JobState::Starting)];
    for (is_held, late_state) in late_states {
        let mut world = World::new();
        world.submit("md", json!({"time": "2:00:00", "script": "true", "hold": is_held}));
        let state = world.start_leader();
        let mut life = Life { world, state, fault: Fault::WriteIsLost, writes_left: None };
        let late = withhold_status(&mut life);
        life.state = life.world.start_leader();
        let own = withhold_status(&mut life);
        assert!(life.state.take_any_write().is_none_or(|next| !matches!(next.write, Write::CreatePod { .. })));
        assert!(life.world.pods.is_empty(), "a pod went ahead under an id that is not final");

        life.carry_out(late.write).unwrap();
        let stored = life.world.jobs["md"].status.clone().unwrap();
        let conflict = life.carry_out(own.write);
        life.state.written(own.target, own.effect, conflict, life.world.now);
        life.settle();
        life.world.now = life.world.now + Seconds(5);
        life.settle();

        let status = life.world.jobs["md"].status.as_ref().unwrap();
        let state = if is_held { JobState::Pending } else { JobState::Running };
        assert_eq!((stored.state, status.job_id, status.state), (Some(late_state), stored.job_id, Some(state)));
        let pod_ids = life.world.pods.values().map(|pod| pod.labels()["hpcq.io/job-id"].parse().ok());
        assert_eq!(Vec::from_iter(pod_ids), Vec::from_iter((!is_held).then_some(stored.job_id)));
    }
}

#[test]
fn a_dependency_follows_its_target_to_the_id_that_the_last_leader_stores_late() {
    let mut world = World::new();
    world.submit("md", json!({"script": "true", "hold": true}));
    let state = world.start_leader();
    let mut life = Life { world, state, fault: Fault::WriteIsLost, writes_left: None };
    let late = withhold_status(&mut life);
    life.world.submit("next", json!({"script": "true", "dependency": "afterok:md"}));
    life.state = life.world.start_leader();
    let own = withhold_status(&mut life);

    life.carry_out(late.write).unwrap();
    let conflict = life.carry_out(own.write);
    life.state.written(own.target, own.effect, conflict, life.world.now);
    life.settle();

    let [target, next] = ["md", "next"].map(|name| life.world.jobs[name].status.clone().unwrap());
    assert_eq!((next.dependencies[0].job_id, next.reason.as_deref()), (target.job_id, Some("Dependency")));
}
