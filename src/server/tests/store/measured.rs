//! Steps, series and the use of GPUs.

use hpcq_protocol::history::{Entry, GpuReport, GpuUse, MOST_STEPS, Point, Query, Series, Step, StepId};
use hpcq_protocol::records::State;
use hpcq_server::{Database, Error, store};

use crate::fixtures::*;

crate::on_both!(
    the_nodes_steps_are_merged_and_one_without_an_end_is_cancelled,
    an_attempt_with_thousands_of_steps_has_them_all,
    what_a_job_reports_is_bounded_and_only_about_itself,
    an_attempts_steps_have_bounded_room_in_which_the_script_and_running_steps_still_end,
    an_answer_has_the_first_steps_that_fit_and_each_of_them_whole,
    the_use_of_gpus_is_a_mean_over_time_in_which_a_repeat_does_not_count,
);

pub fn step(number: u32, end: Option<i64>) -> Step {
    let state = if end.is_some() { State::Completed } else { State::Running };
    let submit_line = Some("srun solve".into());
    Step { id: StepId::Number(number), start: at(1), end: end.map(at), state, tasks: 1, submit_line, ..Step::default() }
}

pub fn with_steps() -> Query {
    Query { steps: true, ..Query::default() }
}

async fn the_nodes_steps_are_merged_and_one_without_an_end_is_cancelled(database: Database) {
    let report = async |rank, steps| {
        store::store_steps(&database, &pod(1, "ann", rank), steps, Some(Series::new(at(rank)))).await
    };
    report(0, vec![step(0, None), step(1, Some(4))]).await.unwrap();
    report(0, vec![step(0, Some(2))]).await.unwrap();
    report(1, vec![step(0, Some(3)), step(1, None)]).await.unwrap();
    let outline = |steps: &[Step]| Vec::from_iter(steps.iter().map(|step| (step.tasks, step.end, step.state)));

    let running = store::measured(&database, &user("bob", false), &key(1)).await.unwrap();
    assert_eq!(outline(&running.steps), [(2, Some(at(3)), State::Completed), (2, None, State::Running)]);
    assert_eq!((&running.steps[0].submit_line, running.series[1].start), (&None, at(1)));
    assert!(matches!(store::measured(&database, &user("bob", true), &key(1)).await, Err(Error::Missing(_))));

    add(&database, [job(1, "ann", 0, 10)]).await;
    let ended = find(&database, with_steps()).await.remove(0).steps;
    assert_eq!(outline(&ended), [(2, Some(at(3)), State::Completed), (2, Some(at(10)), State::Cancelled)]);
    assert!(ended[0].submit_line.is_some());
    assert!(find_as(&database, user("meg", true), with_steps()).await[0].steps[0].submit_line.is_none());
    assert!(find(&database, Query::default()).await[0].steps.is_empty());
}

async fn an_attempt_with_thousands_of_steps_has_them_all(database: Database) {
    store::store_steps(&database, &pod(1, "ann", 0), (0..4100).map(|it| step(it, Some(2))).collect(), None)
        .await
        .unwrap();
    let gpu_use = Some(GpuUse { busy_percent: 40, peak_bytes: 7 });
    add(
        &database,
        [
            job(1, "ann", 0, 10),
            Entry { imported: true, steps: vec![step(0, Some(2))], gpu_use, ..job(2, "ann", 0, 10) },
        ],
    )
    .await;

    let found = find(&database, with_steps()).await;

    assert_eq!(
        Vec::from_iter(found.iter().map(|entry| (entry.steps.len(), entry.gpu_use))),
        [(4100, None), (1, gpu_use)]
    );
}

async fn what_a_job_reports_is_bounded_and_only_about_itself(database: Database) {
    let long = Step {
        name: "é".repeat(9000),
        submit_line: Some("x".repeat(9000)),
        node_list: "n".repeat(9000),
        ..step(0, None)
    };
    let series = Series { points: vec![Point::default(); Series::MOST_POINTS + 1], ..Series::default() };
    let (own, other) = (pod(1, "ann", 0), pod(1, "bob", 0));

    store::store_steps(&database, &own, vec![long, step(MOST_STEPS, None)], None).await.unwrap();
    assert!(matches!(store::store_steps(&database, &own, vec![], Some(series)).await, Err(Error::Invalid(_))));
    assert!(matches!(store::store_steps(&database, &other, vec![step(1, None)], None).await, Err(Error::NotOwner)));

    let [kept] = &store::measured(&database, &user("ann", true), &key(1)).await.unwrap().steps[..] else { panic!() };
    assert_eq!((kept.name.len(), kept.submit_line.as_ref().unwrap().len(), kept.node_list.len()), (256, 4096, 0));
}

async fn an_attempts_steps_have_bounded_room_in_which_the_script_and_running_steps_still_end(database: Database) {
    // Each step takes over 6 KB however it is compressed, so six nodes report more than 32 MiB.
    let text = String::from_iter(noise(8192).into_iter().map(|byte| char::from(b'#' + byte % 92)));
    let large =
        |number| Step { submit_line: Some(text[..4096].into()), node_list: text[4096..].into(), ..step(number, None) };
    for rank in 0..6 {
        store::store_steps(&database, &pod(1, "ann", rank), (1..1000).map(large).collect(), None).await.unwrap();
    }
    let ended = Step { end: Some(at(2)), exit_code: Some(3), ..large(1) };
    let script = Step { id: StepId::Batch, ..large(0) };
    store::store_steps(&database, &pod(1, "ann", 0), vec![script, ended], None).await.unwrap();
    store::store_steps(&database, &pod(2, "ann", 0), vec![large(1)], None).await.unwrap();

    let steps = store::measured(&database, &user("ann", true), &key(1)).await.unwrap().steps;
    assert_eq!((steps[0].id, steps[1].exit_code), (StepId::Batch, Some(3)));
    assert_eq!((steps[1].tasks, steps[999].tasks), (5, 4));
    assert_eq!(store::measured(&database, &user("ann", true), &key(2)).await.unwrap().steps.len(), 1);
}

async fn an_answer_has_the_first_steps_that_fit_and_each_of_them_whole(database: Database) {
    // JSON takes six bytes for each of these.
    let text = "\u{1}".repeat(4096);
    let large = |number| Step { submit_line: Some(text.clone()), node_list: text.clone(), ..step(number, Some(2)) };
    store::store_steps(&database, &pod(1, "ann", 0), (0..400).map(large).collect(), None).await.unwrap();
    store::store_steps(&database, &pod(1, "ann", 1), vec![step(0, Some(2)), step(399, Some(2))], None).await.unwrap();
    add(&database, [job(1, "ann", 0, 10)]).await;

    let steps = find(&database, with_steps()).await.remove(0).steps;

    assert!((300..=(16 << 20) / (2 * 6 * 4096)).contains(&steps.len()), "{}", steps.len());
    assert!(steps.iter().zip(0..).all(|(step, number)| step.id == StepId::Number(number)));
    assert_eq!(steps[0].tasks, 2);
}

async fn the_use_of_gpus_is_a_mean_over_time_in_which_a_repeat_does_not_count(database: Database) {
    let report = |time, seconds, busy_percent, peak_bytes| {
        (
            pod(1, "ann", 0),
            GpuReport { at: at(time), seconds, gpu_use: GpuUse { busy_percent, peak_bytes }, ..GpuReport::default() },
        )
    };
    store::store_gpus(&database, &[report(10, 10, 100, 9), report(40, 30, 20, 5)]).await.unwrap();
    store::store_gpus(&database, &[report(40, 30, 20, 5)]).await.unwrap();
    store::store_steps(&database, &pod(1, "ann", 0), vec![], Some(Series::new(at(0)))).await.unwrap();
    add(&database, [job(1, "ann", 0, 40)]).await;

    assert_eq!(find(&database, with_steps()).await[0].gpu_use, Some(GpuUse { busy_percent: 40, peak_bytes: 9 }));
    let series = store::measured(&database, &user("ann", true), &key(1)).await.unwrap().gpu_series.remove(0);
    assert_eq!(series.points.iter().map(|point| point.busy_milliseconds).sum::<u64>(), 16_000);
}
