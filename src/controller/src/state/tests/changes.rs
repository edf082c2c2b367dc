//! Changes to a waiting job's size and files, and to some tasks of an array.

use hpcq_api::status::JobState;
use hpcq_protocol::records::State as Shown;
use hpcq_types::Seconds;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::rules::{capped, edit, elect, status};
use super::world::World;
use crate::clock;
use crate::describe::{JobCopy, parts};
use crate::state::State;

fn memory(world: &World, job: &str) -> Option<u64> {
    status(world, job).allocated.map(|it| it.memory_mebibytes)
}

/// The time limit that each pod was started with, in seconds.
fn limits(world: &World, state: &State) -> Vec<(u32, u64)> {
    let attempts = state.attempts.all();
    assert_eq!(attempts.len(), world.pods.len());
    attempts.iter().map(|(id, attempt)| (id.task.index, attempt.time_limit.0)).collect()
}

#[test]
fn a_resized_job_arrives_anew_whether_or_not_a_leader_saw_it_and_other_files_cost_nothing() {
    for has_leader in [true, false] {
        let mut world = World::new();
        let mut state = world.elect_leader();
        for name in ["resized", "redirected"] {
            world.submit(name, json!({"script": "true", "memory": "1Gi", "hold": true}));
        }
        world.settle(&mut state);
        world.now = world.now + Seconds(600);

        edit(&mut world, "resized", json!({"memory": "2Gi", "hold": false}));
        edit(&mut world, "redirected", json!({"output": "/dev/null", "hold": false}));
        if has_leader {
            world.settle(&mut state);
        }
        world.elect_leader();

        let [resized, redirected] = ["resized", "redirected"].map(|name| status(&world, name));
        assert_eq!((resized.state, resized.attempt), (Some(JobState::Running), Some(1)));
        assert_eq!(memory(&world, "resized"), Some(2048));
        assert_eq!((resized.queued_time, redirected.queued_time), (Some(clock::time(world.now)), None));
    }
}

#[test]
fn a_running_job_whose_status_has_no_digest_runs_on() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    world.submit("old", json!({"script": "true", "memory": "1Gi"}));
    world.settle(&mut state);
    world.jobs.get_mut("old").unwrap().status.as_mut().unwrap().admission.as_mut().unwrap().resources = None;

    world.elect_leader();

    let job = status(&world, "old");
    assert_eq!((job.state, job.queued_time), (Some(JobState::Running), None));
}

#[test]
fn an_edit_that_is_stored_before_a_start_undoes_that_start_before_it_has_a_pod() {
    for fields in [json!({"memory": "2Gi"}), json!({"workingDir": "/tmp"}), json!({"time": "20:00"})] {
        let mut world = World::new();
        let mut state = world.elect_leader();
        world.submit("job", json!({"script": "true", "memory": "1Gi", "time": "10:00", "hold": true}));
        world.settle(&mut state);
        edit(&mut world, "job", json!({"hold": false}));
        world.news.drain(..).for_each(|observation| state.observe(observation, world.now));
        state.cycle(world.now);
        assert_eq!((state.attempts.all().len(), status(&world, "job").state), (1, Some(JobState::Pending)));

        edit(&mut world, "job", fields.clone());
        world.settle(&mut state);

        // There is only ever one pod, or the world would have objected.
        assert_eq!(world.pods["job"].labels()["hpcq.io/attempt"], "2", "{fields}");
        let job = status(&world, "job");
        assert_eq!((job.state, job.restart_count), (Some(JobState::Running), None), "{fields}");
        assert_eq!(memory(&world, "job"), Some(if fields["memory"].is_null() { 1024 } else { 2048 }));
    }
}

#[test]
fn the_sites_rules_judge_a_new_size_and_never_resize_a_job_that_runs() {
    let rule = json!({"when": "spec.?comment.hasValue()", "set": {"memory": "'3Gi'"},
        "refuse": [{"if": "job.nodes > 1", "message": "too wide"}]});
    let mut world = World::new();
    let mut state = elect(&mut world, rule);
    world.submit("waiting", json!({"script": "true", "comment": "a", "hold": true}));
    world.submit("running", json!({"script": "true", "memory": "1Gi"}));
    world.settle(&mut state);

    edit(&mut world, "waiting", json!({"nodes": 2, "hold": false}));
    edit(&mut world, "running", json!({"comment": "a"}));
    world.settle(&mut state);

    assert!(status(&world, "waiting").message.unwrap().contains("too wide"));
    assert_eq!((status(&world, "running").state, memory(&world, "running")), (Some(JobState::Running), Some(1024)));
}

#[test]
fn tasks_start_with_their_own_limits_and_held_ones_are_shown_apart_until_they_are_released() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    let times = json!([{"tasks": "2,5", "time": "20:00"}]);
    let spec = json!({"script": "true", "array": "1-6", "time": "10:00", "taskTimes": times, "heldTasks": "4-5",
        "admin": {"heldTasks": "6"}});
    world.submit("array", spec);
    world.settle(&mut state);
    let mut state = world.elect_leader();
    assert_eq!(limits(&world, &state), [(1, 600), (2, 1200), (3, 600)]);

    let job = state.jobs.all().values().next().unwrap();
    let parts = parts::of(state.context.snapshot(), &job.for_planner(), &JobCopy::of(job), None);
    let waiting = parts.iter().filter(|part| part.state == Shown::Pending);
    let shown: Value = waiting.map(|part| json!([part.indexes, part.reason, part.time_limit_seconds])).collect();
    assert_eq!(shown, json!([["5", "JobHeldUser", 1200], ["4", "JobHeldUser", 600], ["6", "JobHeldAdmin", 600]]));

    edit(&mut world, "array", json!({"heldTasks": null, "taskTimes": [{"tasks": "1-4", "time": "5:00"}]}));
    world.settle(&mut state);

    assert_eq!(limits(&world, &state), [(1, 600), (2, 1200), (3, 600), (4, 300), (5, 600)]);
    assert_eq!(status(&world, "array").reason.as_deref(), Some("JobHeldAdmin"));
}

#[test]
fn a_tasks_own_limit_gets_round_no_rule() {
    let mut world = World::new();
    let mut state = elect(&mut world, capped());
    world.submit("array", json!({"script": "true", "array": "1-2", "time": "10:00", "hold": true}));
    world.settle(&mut state);

    edit(&mut world, "array", json!({"hold": false, "taskTimes": [{"tasks": "2", "time": "10:00:00"}]}));
    world.settle(&mut state);
    assert!(world.pods.is_empty() && status(&world, "array").message.unwrap().contains("tasks 2"));

    edit(&mut world, "array", json!({"taskTimes": [{"tasks": "2", "time": "1:00:00"}]}));
    world.settle(&mut state);
    assert_eq!(limits(&world, &state), [(1, 600), (2, 3600)]);
}
