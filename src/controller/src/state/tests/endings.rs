//! Deadlines, dependencies that cancel, and jobs that run at a crontab's times.

use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_types::Seconds;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::World;
use crate::state::State;

fn submit(world: &mut World, state: &mut State, name: &str, mut spec: Value) {
    spec["script"] = "true".into();
    world.submit(name, spec);
    world.settle(state);
}

fn pass(world: &mut World, state: &mut State, seconds: u64) {
    world.now = world.now + Seconds(seconds);
    world.settle(state);
}

fn status(world: &World, name: &str) -> HpcJobStatus {
    world.jobs[name].status.clone().unwrap()
}

#[test]
fn a_waiting_job_leaves_the_queue_when_its_limit_no_longer_fits_before_its_deadline() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    submit(&mut world, &mut state, "late", json!({"hold": true, "time": "10m", "deadline": "now+1h"}));
    pass(&mut world, &mut state, 2990);
    assert_eq!(status(&world, "late").state, Some(JobState::Pending));

    let mut state = world.elect_leader();
    pass(&mut world, &mut state, 11);

    let HpcJobStatus { state, reason, .. } = status(&world, "late");
    assert_eq!((state, reason.as_deref()), (Some(JobState::Deadline), Some("DeadLine")));
}

#[test]
fn a_job_starts_only_with_a_limit_that_ends_by_its_deadline() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    submit(&mut world, &mut state, "rigid", json!({"time": "2h", "deadline": "now+1h"}));
    world.now = world.now + Seconds(2);
    submit(&mut world, &mut state, "flexible", json!({"time": "2h", "timeMin": "10m", "deadline": "now+1h"}));

    assert_eq!(status(&world, "rigid").state, Some(JobState::Deadline));
    assert_eq!(Vec::from_iter(world.pods.keys()), ["flexible"]);
    assert_eq!(status(&world, "flexible").time_limit.as_deref(), Some("1:00:00"));
}

#[test]
fn a_failed_dependency_cancels_only_the_job_that_asked_for_that() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    submit(&mut world, &mut state, "first", json!({"time": "2h"}));
    submit(&mut world, &mut state, "kept", json!({"dependency": "afternotok:first"}));
    submit(
        &mut world,
        &mut state,
        "killed",
        json!({"dependency": "afternotok:first", "killOnInvalidDependency": true}),
    );
    assert_eq!(status(&world, "killed").state, Some(JobState::Pending));

    world.pass_hour();
    world.settle(&mut state);

    for (name, expected) in [("kept", JobState::Pending), ("killed", JobState::Cancelled)] {
        let HpcJobStatus { state, reason, .. } = status(&world, name);
        assert_eq!((state, reason.as_deref()), (Some(expected), Some("DependencyNeverSatisfied")), "{name}");
    }
}

#[test]
fn a_cron_job_runs_at_each_of_its_times_that_finds_it_idle_under_any_leader() {
    // The world's clock begins at a whole hour, and each run lasts one.
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    submit(&mut world, &mut state, "tick", json!({"cron": "*/30 * * * *", "time": "2h"}));
    for run in 1..=2 {
        let version = world.jobs["tick"].resource_version();
        pass(&mut world, &mut state, 1700);
        assert_eq!(status(&world, "tick").reason.as_deref(), Some("BeginTime"));
        assert!(world.pods.is_empty() && world.jobs["tick"].resource_version() == version, "it was written while idle");

        state = world.elect_leader();
        pass(&mut world, &mut state, 100 - 4 * u64::from(run - 1));
        assert_eq!(
            (status(&world, "tick").state, status(&world, "tick").attempt),
            (Some(JobState::Running), Some(run))
        );

        world.pass_hour();
        world.settle(&mut state);
        pass(&mut world, &mut state, 2);
        pass(&mut world, &mut state, 2);
        world.pods.clear();
        assert_eq!((status(&world, "tick").state, status(&world, "tick").job_id), (Some(JobState::Pending), Some(1)));
    }
    let states = Vec::from_iter(world.entries().iter().map(|entry| entry.part.state));
    assert_eq!(states, [hpcq_protocol::records::State::Completed; 2]);
}

#[test]
fn a_cancelled_cron_job_runs_no_more_and_a_bad_one_is_rejected() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    submit(&mut world, &mut state, "stopped", json!({"cron": "* * * * *", "cancel": true}));
    submit(&mut world, &mut state, "bad", json!({"cron": "0 0 30 2 *"}));
    pass(&mut world, &mut state, 120);

    assert_eq!(status(&world, "stopped").state, Some(JobState::Cancelled));
    assert_eq!(status(&world, "bad").state, Some(JobState::Rejected));
    assert!(world.pods.is_empty());
}
