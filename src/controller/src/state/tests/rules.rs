//! Submission rules over a job's life: its arrival, edits, and changes of leader.

use hpcq_api::SubmissionRule;
use hpcq_api::status::{HpcJobStatus, JobState};
use serde_json::{Value, json};

use super::world::World;
use crate::observe::{Change, Observation};
use crate::state::State;
use crate::submission::Rule;

fn rule(spec: Value) -> Observation {
    let object = SubmissionRule::new("site", serde_json::from_value(spec).unwrap());
    Observation::SubmissionRule(Change::Seen(Box::new(Rule::of(object))))
}

pub(super) fn capped() -> Value {
    json!({"set": {"time": "job.minutes == 0 || job.minutes > 120 ? 120 : job.minutes"},
        "refuse": [{"if": "spec.?comment.orValue('') == 'mining'", "message": "not here"}]})
}

pub(super) fn elect(world: &mut World, spec: Value) -> State {
    let mut state = world.start_leader();
    // The rule is listed after the jobs, and before the last kind is.
    world.news.insert(world.news.len() - 1, rule(spec));
    world.settle(&mut state);
    state
}

pub(super) fn edit(world: &mut World, name: &str, fields: Value) {
    let job = world.jobs.get_mut(name).unwrap();
    let mut spec = json!(job.spec);
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    (job.spec, job.metadata.generation) =
        (serde_json::from_value(spec).unwrap(), job.metadata.generation.map(|it| it + 1));
    world.news.push(Observation::Job(Change::Seen(Box::new(job.clone().into()))));
}

pub(super) fn status(world: &World, job: &str) -> HpcJobStatus {
    world.jobs[job].status.clone().unwrap()
}

#[test]
fn a_new_job_is_filled_in_or_rejected_and_keeps_that_under_other_rules_and_leaders() {
    let mut world = World::new();
    let mut state = elect(&mut world, capped());
    world.submit("long", json!({"script": "true", "time": "10:00:00", "hold": true}));
    world.submit("miner", json!({"script": "true", "comment": "mining"}));
    world.settle(&mut state);
    let miner = status(&world, "miner");
    assert_eq!((miner.state, miner.message.as_deref()), (Some(JobState::Rejected), Some("not here (rule site)")));

    edit(&mut world, "long", json!({"hold": false}));
    elect(&mut world, json!({"refuse": [{"if": "true", "message": "closed"}]}));

    let long = status(&world, "long");
    assert_eq!((long.state, long.time_limit.as_deref()), (Some(JobState::Running), Some("2:00:00")));
}

#[test]
fn undoing_a_refused_edit_releases_a_job_that_stricter_rules_would_not_accept() {
    let mut world = World::new();
    let mut state = elect(&mut world, capped());
    world.submit("job", json!({"script": "true", "time": "10:00", "hold": true, "comment": "first"}));
    world.settle(&mut state);
    let mut state = elect(&mut world, json!({"refuse": [{"if": "true", "message": "closed"}]}));
    edit(&mut world, "job", json!({"hold": false, "comment": "second"}));
    world.settle(&mut state);
    assert_eq!(status(&world, "job").reason.as_deref(), Some("SubmissionRule"));

    edit(&mut world, "job", json!({"comment": "first"}));
    world.settle(&mut state);

    assert_eq!(status(&world, "job").state, Some(JobState::Running));
}

#[test]
fn an_edit_for_which_the_rules_would_move_a_started_job_is_refused() {
    let mut world = World::new();
    let mut state =
        elect(&mut world, json!({"when": "spec.?comment.orValue('') == 'move'", "set": {"qos": "'other'"}}));
    world.submit("job", json!({"script": "true", "comment": "stay"}));
    world.settle(&mut state);

    edit(&mut world, "job", json!({"comment": "move"}));
    world.settle(&mut state);

    let job = status(&world, "job");
    assert_eq!(job.state, Some(JobState::Running));
    assert!(job.rules.unwrap().refusal.unwrap().contains("it has started"));
}

#[test]
fn a_refused_edit_keeps_the_job_waiting_until_it_is_undone_even_if_no_leader_saw_it() {
    for has_leader in [true, false] {
        let mut world = World::new();
        let mut state = elect(&mut world, capped());
        world.submit("job", json!({"script": "true", "time": "10:00", "hold": true}));
        world.settle(&mut state);

        edit(&mut world, "job", json!({"hold": false, "comment": "mining", "time": "10:00:00"}));
        if has_leader {
            world.settle(&mut state);
            assert_eq!(status(&world, "job").reason.as_deref(), Some("SubmissionRule"));
        }
        let mut state = elect(&mut world, capped());
        assert!(world.pods.is_empty() && status(&world, "job").message.unwrap().contains("not here"));

        edit(&mut world, "job", json!({"comment": "science"}));
        world.settle(&mut state);
        let job = status(&world, "job");
        assert_eq!((job.state, job.time_limit.as_deref()), (Some(JobState::Running), Some("2:00:00")));
    }
}

#[test]
fn a_job_whose_edit_met_a_broken_rule_goes_on_once_that_is_deleted() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    world.submit("job", json!({"script": "true", "hold": true}));
    world.settle(&mut state);
    assert_eq!(status(&world, "job").rules, None);
    world.news.push(rule(json!({"set": {"nice": "("}})));
    edit(&mut world, "job", json!({"hold": false, "nice": 5}));
    world.settle(&mut state);
    assert!(world.pods.is_empty() && status(&world, "job").message.unwrap().contains("cannot be applied"));

    world.news.push(Observation::SubmissionRule(Change::Gone("site".into())));
    world.settle(&mut state);

    assert_eq!(status(&world, "job").state, Some(JobState::Running));
}
