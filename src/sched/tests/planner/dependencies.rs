//! Dependencies between jobs.

use crate::*;

const RUNS: &str = "starts";
const WAITS: &str = "waits: Dependency";
const REFUSED: &str = "refused: DependencyUnknown";
const NEVER: &str = "waits: DependencyNeverSatisfied";

fn after(site: &Site, dependency: &str) -> String {
    site.fate(job().dependency(dependency))
}

#[test]
fn each_condition_on_each_kind_of_parent_turns_out_as_in_slurm() {
    let mut site = Site::with_nodes(8);
    let [completed, failed, running] = [(); 3].map(|()| site.run(job()));
    let [cancelled, held] = [(); 2].map(|()| site.submit(job().held()));
    let array = site.run(job().array("0-1"));
    site.finish(completed);
    site.fail(failed);
    site.cancel(cancelled);
    site.fail_task(array, 0);
    site.finish_task(array, 1);

    for (parent, expected) in [
        (completed, [RUNS, RUNS, RUNS, NEVER]),
        (failed, [RUNS, RUNS, NEVER, RUNS]),
        (cancelled, [RUNS, RUNS, NEVER, RUNS]),
        (running, [RUNS, WAITS, WAITS, WAITS]),
        (held, [WAITS; 4]),
        (array, [RUNS, RUNS, NEVER, RUNS]),
        (JobId(9999), [RUNS, RUNS, REFUSED, REFUSED]),
    ] {
        let fates =
            ["after", "afterany", "afterok", "afternotok"].map(|kind| after(&site, &format!("{kind}:{parent}")));
        assert_eq!(fates, expected, "for parent {parent}");
    }
}

#[test]
fn the_result_of_a_task_that_an_array_lacks_is_refused_even_as_one_of_several_choices() {
    let mut site = Site::with_nodes(4);
    let array = site.run(job().array("0-1"));

    assert_eq!(after(&site, &format!("afterok:{array}_9")), REFUSED);
    assert_eq!(after(&site, &format!("after:{array}?afterok:9999")), REFUSED);
    assert_eq!(after(&site, "aftercorr:9999"), RUNS);
}

#[test]
fn a_comma_needs_every_term_and_a_question_mark_any() {
    let mut site = Site::with_nodes(4);
    let [good, bad, _running] = [(); 3].map(|()| site.run(job()));
    site.finish(good);
    site.fail(bad);

    assert_eq!(after(&site, "afterok:1:3"), WAITS);
    assert_eq!(after(&site, "afterok:3,afterok:2"), NEVER);
    assert_eq!(after(&site, "afterok:2?afterok:1"), RUNS);
    assert_eq!(after(&site, "afterok:2?afterok:3"), WAITS);
    assert_eq!(after(&site, "afterok:2?afternotok:1"), NEVER);
}

#[test]
fn one_task_of_an_array_is_named_by_its_index_or_by_its_own_id() {
    let mut site = Site::with_nodes(4);
    let array = site.run(job().array("10,20,21,30%3"));
    site.job(array).held = true;
    site.fail_task(array, 10);
    site.finish_task(array, 21);

    assert_eq!(["afterok:1_10", "afterok:1_20", "afterok:1_21"].map(|it| after(&site, it)), [NEVER, WAITS, RUNS]);
    assert_eq!(["afterok:2", "afterok:3", "after:2", "after:4"].map(|it| after(&site, it)), [WAITS, RUNS, RUNS, WAITS]);
}

#[test]
fn aftercorr_blocks_only_the_task_whose_counterpart_failed() {
    let mut site = Site::with_nodes(6);
    let first = site.run(job().array("0-2"));
    let second = site.submit(job().array("0-2").dependency(format!("aftercorr:{first}")));
    site.fail_task(first, 0);
    site.finish_task(first, 1);

    let plan = site.step();
    assert_eq!((plan.started_tasks(second), plan.waits_for(second)), (vec![1], Some("Dependency")));

    site.finish_task(first, 2);
    let plan = site.step();
    assert_eq!((plan.started_tasks(second), plan.waits_for(second)), (vec![2], Some("DependencyNeverSatisfied")));
}

#[test]
fn a_delay_counts_from_the_targets_start_and_survives_its_expiry() {
    let mut site = Site::with_nodes(2);
    let target = site.run(job());
    let due = site.now() + minutes(10);
    site.advance(minutes(4));
    let delayed = site.submit(job().dependency("after:1+10"));

    let plan = site.step();
    assert_eq!((plan.waits_for(delayed), plan.review_at), (Some("Dependency"), Some(due)));

    site.finish(target);
    site.forget(target);
    site.snapshot.now = due;
    assert!(site.step().starts(delayed));
}

#[test]
fn a_verdict_outlives_its_target_and_is_reported_only_once() {
    let mut site = Site::with_nodes(2);
    let [good, bad] = [(); 2].map(|()| site.run(job()));
    let [on_good, on_bad] = [good, bad].map(|id| site.submit(job().held().dependency(format!("afterok:{id}"))));
    site.finish(good);
    site.fail(bad);
    assert_eq!(site.step().outcomes.len(), 2);

    for (target, dependent) in [(good, on_good), (bad, on_bad)] {
        site.forget(target);
        site.job(dependent).held = false;
    }
    let plan = site.step();

    assert!(plan.starts(on_good) && plan.outcomes.is_empty());
    assert_eq!(plan.waits_for(on_bad), Some("DependencyNeverSatisfied"));
}

#[test]
fn a_target_that_is_deleted_before_it_ends_counts_as_cancelled() {
    let mut site = Site::with_nodes(2);
    let target = site.submit(job().held());
    let [on_success, on_end] = ["afterok:1", "afterany:1"].map(|it| site.submit(job().dependency(it)));
    site.step();
    site.forget(target);

    let plan = site.plan();

    assert_eq!((plan.waits_for(on_success), plan.started_jobs()), (Some("DependencyNeverSatisfied"), vec![on_end]));
}

#[test]
fn a_name_waits_for_a_job_of_the_same_user_to_appear() {
    let mut site = Site::with_nodes(3);
    let dependent = site.submit(job().dependency("afterok:prepare"));
    let foreign = site.run(job().name("prepare").user("user-b"));
    site.finish(foreign);
    assert!(site.step().message(dependent).contains("a job named prepare"));

    let own = site.run(job().name("prepare"));
    assert_eq!(site.step().message(dependent), format!("waits for job {own} to succeed"));
    site.finish(own);
    assert!(site.step().starts(dependent));
}

#[test]
fn singletons_of_one_user_and_name_run_one_after_another() {
    let mut site = Site::with_nodes(4);
    let singleton = || job().job_name("md").dependency("singleton");
    let jobs = [singleton(), singleton(), singleton().user("user-b"), singleton().job_name("other")];
    let [first, second, other_user, other_name] = jobs.map(|job| site.submit(job));

    assert_eq!(site.step().started_jobs(), [first, other_user, other_name]);
    site.fail(first);
    assert_eq!(site.step().started_jobs(), [second]);
}

#[test]
fn the_job_that_closes_a_cycle_is_refused_however_often_it_is_seen() {
    let mut site = Site::with_nodes(1);
    assert_eq!(site.fate(job().name("a").dependency("afterok:a")), "refused: DependencyCycle");

    let first = site.submit(job().name("a").dependency("afterok:b"));
    let second = site.submit(job().name("b").dependency("afterok:a"));
    assert_eq!(site.plan().accepted, [first]);
    site.job(first).accepted = true;
    assert_eq!(site.step().refuses(second), Some("DependencyCycle"));
    assert_eq!(site.step().waits_for(first), Some("DependencyNeverSatisfied"));
}

#[test]
fn a_cycle_of_twenty_thousand_jobs_is_found() {
    let mut site = Site::with_nodes(1);
    site.submit(job().dependency("afterok:job-20000"));
    for previous in 1..20_000 {
        site.submit(job().dependency(format!("afterok:{previous}")));
    }

    let plan = site.plan();

    assert_eq!((plan.rejected.len(), plan.refuses(JobId(20_000))), (1, Some("DependencyCycle")));
}
