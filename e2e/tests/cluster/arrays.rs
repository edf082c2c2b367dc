//! Arrays and dependencies.

use hpcq_e2e::{Job, Tenant};

#[test]
fn a_throttled_array_and_its_dependent_run_in_order() {
    let user = Tenant::new("array");
    let array = user.submit(
        "sweep",
        "{array: '1-4%2', script: 'echo \"$SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID $SLURM_JOB_ID\"; sleep 2'}",
    );
    let id = array.id();
    let after = user.submit("gather", &format!("{{dependency: 'afterok:{id}', script: 'true'}}"));
    let never = user.submit("clean-up", "{dependency: 'afternotok:sweep', script: 'true'}");

    after.reaches("Completed");

    assert_eq!(array.status()["array"]["states"], serde_json::json!({"Completed": "1-4"}));
    let log = array.log();
    for index in 1..=4 {
        assert!(log.contains(&format!("{id} {index} {}\n", id + index - 1)), "{log}");
    }
    let spans = array.spans();
    for (started, _) in &spans {
        assert!(spans.iter().filter(|(from, to)| from <= started && started < to).count() <= 2, "{spans:?}");
    }
    assert!(spans.iter().all(|(_, ended)| *ended <= after.spans()[0].0));
    assert!(after.id() >= id + 4);
    never.waits_for("DependencyNeverSatisfied");
}

#[test]
fn an_array_with_one_failed_task_fails_and_names_it() {
    let user = Tenant::new("array-failure");
    let array = user.submit(
        "sweep",
        "{array: '0-1', script: 'echo \"case $SLURM_ARRAY_TASK_ID\"; exit $((SLURM_ARRAY_TASK_ID * 7))'}",
    );

    let status = array.reaches("Failed");

    assert_eq!(status["array"]["states"], serde_json::json!({"Completed": "0", "Failed": "1"}));
    assert_eq!((&status["array"]["failures"][0]["index"], &status["exitCode"]), (&1.into(), &7.into()));
    assert!(status["message"].as_str().unwrap().ends_with("case 1"), "{status}");
}

#[test]
fn an_array_of_a_hundred_thousand_tasks_is_one_small_object() {
    let user = Tenant::new("array-large");
    let array = user.submit("large", &format!("array: 0-99999%2\n{}", Job::GATED));

    let status = array.shows("two tasks running", |status| status["array"]["states"]["Running"] == "0-1");

    assert_eq!(
        (&status["array"]["states"]["Pending"], &status["reason"]),
        (&"2-99999".into(), &"JobArrayTaskLimit".into())
    );
    assert!(status.to_string().len() < 1000, "{status}");
    array.edit("cancel: true");
    assert_eq!(array.reaches("Cancelled")["array"]["summary"], "100000 Cancelled");
    assert_eq!(array.pods().len(), 2);
}

#[test]
fn a_dependency_cycle_is_refused() {
    let user = Tenant::new("cycle");
    user.submit("hen", "{dependency: 'afterok:egg', script: 'true'}").waits_for("Dependency");

    let status = user.submit("egg", "{dependency: 'afterok:hen', script: 'true'}").reaches("Rejected");

    assert!(status["reason"].as_str().unwrap().starts_with("Dependency"), "{status}");
}
