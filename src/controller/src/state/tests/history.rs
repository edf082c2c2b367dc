//! What the history is told.

use hpcq_api::history::CHANGED_BY;
use hpcq_protocol::history::{Item, NodeStanding, Wait};
use hpcq_protocol::records::State::{Cancelled, Completed};
use hpcq_types::{Charge, Seconds};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::{NODES, World};
use crate::observe::{Change, Observation, SecretView};
use crate::writes::Failure;

fn edit(world: &mut World, name: &str, field: &str, value: Value, by: Option<&str>) {
    let job = world.jobs.get_mut(name).unwrap();
    let mut spec = json!(job.spec);
    spec[field] = value;
    (job.spec, job.metadata.generation) =
        (serde_json::from_value(spec).unwrap(), job.metadata.generation.map(|it| it + 1));
    job.annotations_mut().extend(by.map(|by| (CHANGED_BY.into(), format!("{field} {by}"))));
    world.news.push(Observation::Job(Change::Seen(Box::new(job.clone().into()))));
}

fn delete(world: &mut World, name: &str) {
    world.jobs.remove(name);
    world.news.push(Observation::Job(Change::Gone(name.into())));
}

#[test]
fn an_entry_says_what_its_job_waited_for_and_no_item_holds_a_variable() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    let variables = json!({"KEY": "marker"});
    world.submit("md", json!({"script": "true", "hold": true, "env": variables, "submitter": {"env": variables}}));
    world.settle(&mut state);
    let edited = json!({"KEY": "another marker"});
    edit(&mut world, "md", "env", edited.clone(), None);
    edit(&mut world, "md", "submitter", json!({"env": edited, "directory": "/home"}), None);
    world.settle(&mut state);
    world.now = world.now + Seconds(100);
    edit(&mut world, "md", "hold", json!(false), None);
    world.settle(&mut state);
    world.pass_hour();
    world.settle(&mut state);

    let [entry] = world.entries()[..] else { panic!("{:?}", world.entries()) };
    assert_eq!(entry.waits, [Wait { reason: "JobHeldUser".into(), seconds: 100 }]);
    assert_eq!((entry.part.state, entry.eligible), (Completed, entry.part.start));
    let all = json!(world.history).to_string();
    assert!(all.contains(r#""script":"true""#) && !all.contains("marker"), "{all}");
}

#[test]
fn a_cancellation_names_its_author_only_if_it_came_with_a_new_signature() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    for name in ["signed", "unsigned"] {
        world.submit(name, json!({"script": "true", "hold": true, "array": "0-99999"}));
        world.settle(&mut state);
        edit(&mut world, name, "nice", json!(5), Some("system:serviceaccount:user-a:default"));
        world.settle(&mut state);
        edit(&mut world, name, "cancel", json!(true), (name == "signed").then_some("staff"));
        world.settle(&mut state);
    }

    let [signed, unsigned] = world.entries()[..] else { panic!("{:?}", world.entries()) };
    assert_eq!((signed.part.state, signed.part.indexes.as_deref(), signed.attempt), (Cancelled, Some("0-99999"), 1));
    assert_eq!(json!([signed.cancelled_by, unsigned.cancelled_by]), json!([{"username": "staff", "uid": 0}, null]));
    let changes = world.history.iter().flatten().filter_map(|item| match item {
        Item::Change(change) if change.job_uid == "signed" => {
            Some(json!([change.fields, change.by.as_ref()?.uid == Some(0)]))
        }
        _ => None,
    });
    assert_eq!(json!(Vec::from_iter(changes)), json!([[{"nice": 5}, false], [{"cancel": true}, true]]));
}

#[test]
fn a_job_that_is_deleted_while_it_waits_is_remembered() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    world.submit("md", json!({"script": "true", "hold": true, "jobName": "solvate"}));
    world.settle(&mut state);
    delete(&mut world, "md");
    world.settle(&mut state);

    let [entry] = world.entries()[..] else { panic!("{:?}", world.entries()) };
    assert_eq!((&*entry.job.name, entry.part.state, entry.part.never_ran), ("solvate", Cancelled, true));
}

#[test]
fn a_job_that_ended_and_was_deleted_while_nobody_led_is_remembered_from_its_pod() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    world.submit("md-run", json!({"script": "true"}));
    world.settle(&mut state);
    world.pass_hour();
    delete(&mut world, "md-run");
    world.elect_leader();

    let [entry] = world.entries()[..] else { panic!("{:?}", world.entries()) };
    let expected = ("md-run", Completed, Charge::from_core_hours(1.0).0);
    assert_eq!((&*entry.job.name, entry.part.state, entry.charge), expected);
}

#[test]
fn a_job_that_ended_before_there_was_a_history_enters_it_when_it_leaves_the_queue() {
    let mut world = World::new();
    let mut state = world.elect_leader();
    world.submit("md", json!({"script": "true"}));
    world.settle(&mut state);
    world.pass_hour();
    world.settle(&mut state);
    world.history = Some(Vec::new());
    let mut state = world.elect_leader();
    delete(&mut world, "md");
    world.settle(&mut state);

    let [entry] = world.entries()[..] else { panic!("{:?}", world.entries()) };
    assert_eq!((entry.summary, entry.elapsed(), entry.charge), (true, 3600, Charge::from_core_hours(1.0).0));
}

#[test]
fn a_full_backlog_holds_up_no_pod_and_nodes_are_told_again_once_there_is_room() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    let full = SecretView { uid: "batch".into(), history_bytes: Some(128 << 20), ..SecretView::default() };
    world.news.push(Observation::Secret(Change::Seen(Box::new(full))));
    world.submit("md", json!({"script": "true"}));
    world.settle(&mut state);
    world.pass_hour();
    world.settle(&mut state);
    assert!(world.pods["md"].finalizers().is_empty() && world.entries().is_empty());

    world.history = Some(Vec::new());
    world.news.push(Observation::Secret(Change::Gone("batch".into())));
    world.now = world.now + Seconds(5);
    world.settle(&mut state);

    let is_up = |item: &&Item| matches!(item, Item::Node(event) if event.standing == NodeStanding::Up);
    assert_eq!(world.history.iter().flatten().filter(is_up).count(), NODES);
}

#[test]
fn batches_that_stay_refused_are_given_up_until_one_is_taken() {
    let mut world = World::with_history();
    let mut state = world.elect_leader();
    let refused = || Some(Failure::Refused("exceeded quota".into()));
    let (backlog, context) = (&mut state.history.backlog, &mut state.context);

    assert!(!backlog.batch_written(refused(), context));
    let later = context.now() + Seconds(600);
    context.planner.set_time(later);
    assert!(backlog.batch_written(refused(), context) && backlog.batch_written(refused(), context));
    assert!(backlog.batch_written(None, context) && !backlog.batch_written(refused(), context));
}
