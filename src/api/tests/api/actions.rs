use hpcq_api::{Action, ActionType, Actions, HpcJob, SignalTarget, Validate};
use hpcq_types::IndexSet;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn job(spec: &str, status: &str) -> HpcJob {
    serde_yaml::from_str(&format!("{{metadata: {{name: a}}, spec: {{script: 'true', {spec}}}, status: {{{status}}}}}"))
        .unwrap()
}

/// Tasks 0 to 2 run, 2 for the second time; 3 has failed, 4 is cancelled and the rest wait.
fn array(actions: &str) -> HpcJob {
    let status = "array: {states: {Running: 0-2, Failed: '3', Cancelled: '4', Pending: 5-9999},
        attempts: [{tasks: '0-1,3-4', attempt: 1, restartCount: 0}, {tasks: '2', attempt: 2, restartCount: 1}]}";
    job(&format!("array: 0-9999, actions: {{{actions}}}"), status)
}

#[test]
fn actions_add_up_and_a_faulty_one_spoils_neither_the_others_nor_the_job() {
    let job = array(
        "a: {type: Cancel, tasks: 5-6}, b: {type: Cancel, tasks: '9'}, c: {type: Cancel, tasks: 8-7},
         d: {type: Requeue, attempt: 2}, e: {type: Signal, signal: sigusr1, target: All, attempt: 1, tasks: '1'},
         f: {type: Requeue}, 'g h': {type: Cancel}",
    );

    let actions = Actions::of(&job.spec);

    assert_eq!(actions.cancelled, IndexSet::from([5, 6, 9]));
    assert!(actions.requeues(2, 2) && !actions.requeues(2, 1) && !actions.requeues(2, 3));
    assert_eq!((actions.signals[0].signal, actions.signals[0].target), (10, SignalTarget::All));
    let blamed: Vec<_> = actions.faults.iter().map(|fault| fault.field.as_str()).collect();
    assert_eq!(blamed, ["spec.actions.c.tasks", "spec.actions.f.attempt", "spec.actions.g h"]);
    assert!(job.validate().is_ok());
}

#[test]
fn a_requeue_names_each_tasks_own_attempt() {
    let job = array("");
    let open = job.open_to(ActionType::Requeue);

    let asked: Vec<Value> =
        job.ask(&Action::new(ActionType::Requeue), &open, NOW, 1).into_values().map(|action| json!(action)).collect();

    let requeue = |tasks, attempt| json!({"type": "Requeue", "tasks": tasks, "attempt": attempt});
    assert_eq!(asked, [requeue("0-1,3", 1), requeue("2", 2)]);
}

#[test]
fn a_job_that_waits_or_was_cancelled_cannot_be_requeued() {
    let is_open =
        |spec, state| !job(spec, &format!("state: {state}, attempt: 1")).open_to(ActionType::Requeue).is_empty();

    assert!(is_open("", "Running") && is_open("", "Timeout") && is_open("", "Completed"));
    assert!(!is_open("", "Pending") && !is_open("", "Rejected") && !is_open("cancel: true", "Completing"));
}

#[test]
fn scattered_tasks_are_split_into_actions_that_the_api_server_takes() {
    let (mut job, tasks) = (array(""), (3..100_u32).map(|root| root * root).collect::<IndexSet>());

    let asked = job.ask(&Action::new(ActionType::Cancel), &tasks, NOW, 1);

    assert!(asked.len() > 1);
    job.spec.actions = Some(asked.into_iter().map(|(name, action)| (name, action.unwrap())).collect());
    assert_eq!(Actions::of(&job.spec), Actions { cancelled: tasks, ..Actions::default() });
}

#[test]
fn only_actions_that_have_done_their_work_are_removed() {
    let sent = format!("{}-1-0", NOW.as_microsecond());
    let job = array(&format!(
        "{sent}: {{type: Signal, signal: USR1, attempt: 1, tasks: '0'}}, own: {{type: Signal, signal: HUP, attempt: 2}},
         ended: {{type: Signal, signal: USR1, attempt: 1, tasks: '3'}}, done: {{type: Cancel, tasks: '4'}},
         due: {{type: Cancel, tasks: 4-5}}, past: {{type: Requeue, attempt: 1, tasks: '2'}},
         deferred: {{type: Requeue, attempt: 1, tasks: '3'}}, future: {{type: Requeue, attempt: 1, tasks: '7'}}"
    ));
    let removed = |now| Vec::from_iter(job.ask(&Action::new(ActionType::Cancel), &IndexSet::new(), now, 1).into_keys());

    assert_eq!(removed(NOW), ["done", "ended", "past"]);
    assert_eq!(removed(NOW + SignedDuration::from_mins(11)), [&sent, "done", "ended", "past"]);
}

#[test]
fn the_throttle_of_an_array_can_be_replaced() {
    let throttle = |spec| job(spec, "").validate().map(|meaning| meaning.job.array.unwrap().throttle);

    assert_eq!(throttle("array: 0-9%2, arrayThrottle: 5"), Ok(Some(5)));
    assert_eq!(throttle("array: 0-9%2, arrayThrottle: 0"), Ok(None));
    assert_eq!(throttle("arrayThrottle: 5").unwrap_err().field, "spec.arrayThrottle");
}
