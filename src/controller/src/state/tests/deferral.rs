//! Which statuses wait while the API server is busy, and what a new leader makes of their absence.

use std::time::Duration;

use hpcq_api::status::{HpcJobStatus, JobState};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::World;
use crate::state::State;
use crate::writes::Write;

fn busy() -> (World, State) {
    let mut world = World::new();
    world.is_busy = true;
    let state = world.elect_leader();
    (world, state)
}

fn plain() -> Value {
    json!({"time": "2:00:00", "command": ["true"]})
}

fn status(world: &World, job: &str) -> HpcJobStatus {
    world.jobs[job].status.clone().unwrap_or_default()
}

/// The jobs that have a status once these are submitted.
fn stored_at_once(jobs: &[(&str, Value)]) -> Vec<String> {
    let (mut world, mut state) = busy();
    jobs.iter().for_each(|(name, spec)| world.submit(name, spec.clone()));
    world.settle(&mut state);
    world.jobs.values().filter(|job| job.status.is_some()).map(ResourceExt::name_any).collect()
}

#[test]
fn the_status_of_a_waiting_job_is_deferred_unless_a_command_or_a_dependency_needs_its_id() {
    let jobs = [
        ("applied", json!({"hold": true, "script": "true"})),
        ("by-sbatch", json!({"hold": true, "script": "true", "submitter": {"host": "login"}})),
        ("target", json!({"hold": true, "script": "true"})),
        ("waits-for-target", json!({"dependency": "afterok:target", "script": "true"})),
    ];

    assert_eq!(stored_at_once(&jobs), ["by-sbatch", "target", "waits-for-target"]);
}

#[test]
fn a_deferred_status_is_written_once_with_all_that_has_happened() {
    let (mut world, mut state) = busy();
    world.submit("held", json!({"hold": true, "script": "true"}));
    world.settle(&mut state);
    assert_eq!(world.jobs["held"].status, None);

    assert!(state.take_deferred_status(Duration::from_secs(3600)).is_none());
    world.is_busy = false;
    world.settle(&mut state);

    assert_eq!(status(&world, "held").reason.as_deref(), Some("JobHeldUser"));
    assert!(state.take_any_write().is_none());
}

#[test]
fn a_status_that_would_hold_the_only_copy_of_an_id_goes_before_that_of_a_job_with_a_pod() {
    let (mut world, mut state) = busy();
    world.is_pulling = true;
    for (name, spec) in [("ahead", plain()), ("held", json!({"hold": true, "script": "true"}))] {
        world.submit(name, spec);
        world.settle(&mut state);
    }

    let writes = std::iter::from_fn(|| state.take_deferred_status(Duration::ZERO));
    let states = writes.map(|pending| match pending.write {
        Write::JobStatus { status, .. } => status.state,
        _ => None,
    });

    assert_eq!(states.collect::<Vec<_>>(), [Some(JobState::Pending), Some(JobState::Starting)]);
}

#[test]
fn a_job_whose_status_was_lost_keeps_its_id_and_runs_and_is_charged_once() {
    for ends_before_the_election in [false, true] {
        let (mut world, mut state) = busy();
        world.submit("ahead", plain());
        world.settle(&mut state);
        let id = world.pods["ahead"].labels()["hpcq.io/job-id"].parse().ok();
        (world.jobs.get_mut("ahead").unwrap().status, world.is_busy) = (None, false);

        if ends_before_the_election {
            world.pass_hour();
        }
        let mut state = world.elect_leader();
        if !ends_before_the_election {
            assert_eq!(status(&world, "ahead").state, Some(JobState::Running));
            world.pass_hour();
        }
        world.settle(&mut state);

        let status = status(&world, "ahead");
        assert_eq!((status.job_id, status.attempt, status.state), (id, Some(1), Some(JobState::Completed)));
        assert_eq!(world.account_status["consumedCoreHours"].as_f64(), Some(1.0));
    }
}
