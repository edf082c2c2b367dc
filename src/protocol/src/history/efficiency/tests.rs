use jiff::Timestamp;

use crate::history::efficiency::Efficiency;
use crate::history::entry::Entry;
use crate::history::measured::{Measure, Step, Used};
use crate::records::{Per, Size, State};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// It asked for one task of 8 CPUs, 16 GB and a day.
fn completed(seconds: i64, busy_cpus: f64, peak_megabytes: u64) -> Entry {
    let user_milliseconds = (seconds as f64 * busy_cpus * 1000.0) as u64;
    let used = Used { user_milliseconds, peak_bytes: peak_megabytes << 20, ..Used::default() };
    let mut entry = Entry { used: Some(used), ..Entry::default() };
    (entry.job.tasks, entry.job.cpus_per_task, entry.job.memory_megabytes) = (1, 8, Some((16_384, Per::Node)));
    (entry.part.state, entry.part.start, entry.part.end) = (State::Completed, Some(at(0)), Some(at(seconds)));
    entry.part.allocated = Some(Size { nodes: 1, cpus: 8, gpus: 0, memory_megabytes: Some(16_384) });
    entry.part.time_limit_seconds = Some(86_400);
    entry
}

fn options(entry: &Entry) -> String {
    let advice = Efficiency::of(entry).unwrap().advice();
    advice.lines().filter_map(|line| line.strip_prefix("#SBATCH ")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_job_that_asked_for_too_much_gets_seffs_figures_smaller_requests_and_their_saving() {
    let expected = "\
CPU Utilized: 01:00:00
CPU Efficiency: 12.50% of 08:00:00 core-walltime
Job Wall-clock time: 01:00:00
Memory Utilized: 1.56 GB
Memory Efficiency: 9.77% of 16.00 GB (16.00 GB/node)

For a run like this one, ask for these:
#SBATCH --cpus-per-task=1
#SBATCH --mem=2000M
#SBATCH --time=02:00:00
That would have saved up to 7.00 core-hours and 14.05 GB-hours of memory.
";
    assert_eq!(Efficiency::of(&completed(3600, 1.0, 1600)).unwrap().to_string(), expected);
}

#[test]
fn memory_for_each_cpu_rises_when_the_cpus_are_cut() {
    let mut entry = completed(3600, 1.5, 8000);
    entry.job.memory_megabytes = Some((2048, Per::Cpu));
    assert_eq!(options(&entry), "--cpus-per-task=2 --mem-per-cpu=5G --time=02:00:00");
}

#[test]
fn a_limit_that_was_hit_is_doubled_and_nothing_is_cut() {
    let mut entry = completed(5, 0.1, 10);
    entry.part.state = State::OutOfMemory;
    assert_eq!(options(&entry), "--mem=32G");
    entry.part.state = State::Timeout;
    assert_eq!(options(&entry), "--time=2-00:00:00");
}

#[test]
fn a_job_that_was_brief_or_failed_or_still_runs_or_fitted_gets_no_options() {
    assert_eq!(options(&completed(59, 1.0, 10)), "");
    assert_eq!(options(&completed(60_000, 7.5, 13_000)), "");
    for state in [State::Failed, State::Cancelled, State::Preempted, State::Running] {
        let mut entry = completed(3600, 1.0, 10);
        entry.part.state = state;
        assert_eq!(options(&entry), "", "{state:?}");
    }
}

#[test]
fn a_job_that_nearly_hit_its_limits_is_advised_more() {
    assert_eq!(options(&completed(84_000, 8.0, 16_000)), "--mem=20G --time=1-11:00:00");
}

#[test]
fn an_exclusive_job_is_advised_only_on_time_and_never_below_its_least() {
    let mut entry = completed(600, 1.0, 100);
    (entry.job.exclusive, entry.job.time_min_seconds) = (true, Some(7200));
    assert_eq!(options(&entry), "--time=02:00:00");
}

#[test]
fn the_advice_for_an_array_fits_its_most_demanding_tasks() {
    let tasks = [completed(3600, 1.0, 100), completed(600, 3.0, 1600)];
    let whole = tasks.iter().filter_map(Efficiency::of).reduce(Efficiency::and).unwrap();
    assert!(whole.advice().contains("task=4\n#SBATCH --mem=2000M\n#SBATCH --time=02:00:00\n"), "{whole}");
    assert!(whole.figures().contains("16.07% of 09:20:00"), "{whole}");
}

#[test]
fn steps_stand_in_for_missing_totals_and_those_that_overlap_add_up() {
    let step = |start, end| Step {
        start: at(start),
        end: Some(at(end)),
        tasks: 1,
        user_milliseconds: 9_000_000,
        resident_bytes: Some(Measure::of_task(800 << 20, 0, "n1")),
        ..Step::default()
    };
    let mut entry = Entry { used: None, ..completed(3600, 0.0, 0) };
    assert!(Efficiency::of(&entry).is_none());

    entry.steps = vec![step(0, 2000), step(1000, 2000), step(2000, 3600)];
    assert_eq!(options(&entry), "--mem=2000M --time=01:30:00");
}

#[test]
fn forged_figures_overflow_nothing() {
    let most = u64::MAX;
    let used = Used { user_milliseconds: most, system_milliseconds: most, peak_bytes: most, ..Used::default() };
    let text = Efficiency::of(&Entry { used: Some(used), ..completed(3600, 0.0, 0) }).unwrap().to_string();
    assert!(text.contains("Memory Utilized: 16.00 EB\n"), "{text}");
}
