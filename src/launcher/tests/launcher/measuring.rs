//! Steps and what they use. Figures are held to those that the measured program itself reads from the kernel.

use std::process::Command;

use hpcq_protocol::history::{Measure, Step, StepId, Used};
use hpcq_protocol::launch::*;
use hpcq_protocol::records::{Size, State};
use rustix::process::Signal;

use crate::pod::*;
use crate::receiver::{Answer, Receiver};

/// Runs a script that can call `./use`. Returns what the pod used, and the peak and CPU time that each call printed.
fn measure(script: &str) -> (Receiver, Used, Vec<[u64; 2]>) {
    let receiver = Receiver::new(Answer::Accept);
    let [mut pod] = receiver.pods(launch(1), script);
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/use.c");
    assert!(
        Command::new("cc").args(["-fno-builtin", source, "-o"]).arg(pod.path("/home/use")).status().unwrap().success()
    );
    pod.start();
    let (used, log) = (pod.finish_measured().used.unwrap(), pod.log());
    let figures = log.lines().filter_map(|line| line.strip_prefix("used ")?.split_once(' '));
    (receiver, used, figures.map(|(peak, cpu)| [peak, cpu].map(|text| text.parse().unwrap())).collect())
}

#[track_caller]
fn assert_near(measured: u64, known: u64) {
    assert!(measured.abs_diff(known) * 20 <= known, "{measured} is not within 5% of {known}");
}

fn most(measure: &Option<Measure>) -> u64 {
    measure.as_ref().unwrap().most.value
}

fn cpu(step: &Step) -> u64 {
    step.user_milliseconds + step.system_milliseconds
}

#[test]
fn a_known_peak_and_cpu_time_are_measured_for_the_script_and_for_its_step_apart() {
    // The sizes leave room for the shell and `srun`, which count too.
    let (receiver, used, known) = measure("./use 1 200 1500 0; srun ./use 1 600 1000 0");
    let steps = [StepId::Batch, StepId::Number(0)].map(|id| receiver.ended_step(id));

    for (step, [peak, milliseconds]) in steps.iter().zip(&known) {
        assert_near(most(&step.resident_bytes), *peak);
        assert_near(cpu(step), *milliseconds);
        assert_near(most(&step.cpu_milliseconds), *milliseconds);
    }
    assert_near(used.peak_bytes, known[1][0]);
    assert_near(used.user_milliseconds + used.system_milliseconds, known[0][1] + known[1][1]);
    let series = receiver.record().reports.iter().rev().find_map(|(_, report)| report.series.clone()).unwrap();
    assert_near(series.points.iter().map(|point| point.busy_milliseconds).sum(), known[0][1] + known[1][1]);
}

#[test]
fn a_peak_of_one_second_is_seen_though_it_is_the_sum_of_several_processes() {
    let (receiver, used, known) = measure("srun ./use 3 100 0 1000");

    let step = receiver.ended_step(StepId::Number(0));
    assert_near(most(&step.resident_bytes), known[0][0]);
    assert!(most(&step.virtual_bytes) > most(&step.resident_bytes));
    assert!(used.peak_bytes >= most(&step.resident_bytes));
}

#[test]
fn an_orphans_cpu_time_counts_for_its_step() {
    let (receiver, _, known) = measure("(./use 1 1 1500 0 &) | cat; srun sh -c '(./use 1 1 1000 0 &) | cat'");

    assert_near(cpu(&receiver.ended_step(StepId::Batch)), known[0][1]);
    assert_near(cpu(&receiver.ended_step(StepId::Number(0))), known[1][1]);
}

#[test]
fn each_task_has_its_own_bytes_read_and_written() {
    let (receiver, used, _) =
        measure("srun -n2 sh -c 'dd if=/dev/zero of=/dev/null bs=1M count=$((100 << SLURM_PROCID))'");

    let step = receiver.ended_step(StepId::Number(0));
    for Measure { total, least, most } in [step.read_bytes.unwrap(), step.written_bytes.unwrap()] {
        assert_eq!((least.task, most.task, most.node.as_str()), (0, 1, "n1"));
        assert_near(least.value, 100 << 20);
        assert_near(total, 300 << 20);
    }
    assert_near(used.written_bytes, 300 << 20);
}

#[test]
fn a_running_step_has_figures_on_every_node_and_is_cancelled_with_its_job() {
    let receiver = Receiver::new(Answer::Accept);
    let task = format!("dd if=/dev/zero of=/dev/null bs=1M count=50; {IDLE}");
    let mut pods: [Pod; 2] = receiver.pods(launch(2), "srun -t5 -n2 -c2 --export=ALL,KEY=secret /bin/sh task");
    pods[0].write("/home/task", &task);
    pods.iter_mut().for_each(Pod::start);

    let has_read = |step: &Step| step.read_bytes.as_ref().is_some_and(|read| read.least.value >= 50 << 20);
    let step = receiver.await_step(StepId::Number(0), |step| step.tasks == 2 && has_read(step));
    assert_eq!((step.state, step.end, step.exit_code), (State::Running, None, None));
    assert_eq!((step.name.as_str(), step.node_list.as_str(), step.time_limit_seconds), ("sh", "n[1-2]", Some(300)));
    assert_eq!(step.submit_line.unwrap(), "srun -t5 -n2 -c2 --export=ALL,KEY=... /bin/sh task");
    assert_eq!(step.allocated, Size { nodes: 2, cpus: 4, gpus: 0, memory_megabytes: Some(2048) });

    pods[0].signal(Signal::TERM);
    finish(&mut pods);
    assert_eq!(receiver.ended_step(StepId::Number(0)).state, State::Cancelled);
    let batch = receiver.ended_step(StepId::Batch);
    assert_eq!((batch.name.as_str(), batch.node_list.as_str()), ("batch", "n1"));
    assert_eq!((batch.state, batch.exit_code, batch.tasks), (State::Cancelled, Some(143), 1));
}

#[test]
fn each_step_ends_in_slurms_state() {
    let receiver = Receiver::new(Answer::Accept);
    let script = "srun -J mine true; srun -n2 sh -c 'exit $((SLURM_PROCID * 3))'; srun sh -c 'kill $$'; srun nothing
        srun sh -c 'echo oom_kill 1 > ../sys/fs/cgroup/memory.events; kill -9 $$'
        srun sh -c 'touch up; exec sleep 1000' & until [ -e up ]; do sleep 0.05; done";
    let [mut pod] = receiver.pods(launch(1), script);
    pod.write("/sys/fs/cgroup/memory.events", "oom_kill 0\n");
    pod.start();
    pod.finish();

    let ids = (0..6).map(StepId::Number).chain([StepId::Batch]);
    let steps = Vec::from_iter(ids.map(|id| receiver.ended_step(id)));
    let expected = [
        ("mine", State::Completed, 0),
        ("sh", State::Failed, 3),
        ("sh", State::Cancelled, 143),
        ("nothing", State::Failed, 2),
        ("sh", State::OutOfMemory, 253),
        ("sh", State::Cancelled, 137),
        ("batch", State::Completed, 0),
    ];
    assert_eq!(Vec::from_iter(steps.iter().map(|it| (it.name.as_str(), it.state, it.exit_code.unwrap()))), expected);
}

#[test]
fn a_script_that_exits_by_itself_on_term_has_completed() {
    let receiver = Receiver::new(Answer::Accept);
    let [mut pod] = receiver.pods(launch(1), &format!("trap 'exit 0' TERM; {IDLE}"));
    pod.start();
    pod.await_log("up");
    pod.signal(Signal::TERM);

    assert_eq!(pod.finish().ending, Ending::Terminated);
    assert_eq!(receiver.ended_step(StepId::Batch).state, State::Completed);
}

#[test]
fn a_step_that_reaches_its_own_limit_has_timed_out() {
    let (receiver, ..) = measure("srun --time=0:01 sleep 1000");

    assert_eq!(receiver.ended_step(StepId::Number(0)).state, State::Timeout);
}

#[test]
fn a_command_is_step_0_and_a_memory_kill_is_its_end() {
    let receiver = Receiver::new(Answer::Accept);
    let command = shell("[ $SLURM_PROCID = 0 ] || echo oom_kill 1 > ../sys/fs/cgroup/memory.events");
    let mut pods: [Pod; 2] = receiver.pods(Launch { command, ..launch(2) }, "");
    pods[1].write("/sys/fs/cgroup/memory.events", "oom_kill 0\n");
    pods.iter_mut().for_each(Pod::start);
    finish(&mut pods);

    let step = receiver.await_step(StepId::Number(0), |step| step.end.is_some() && step.tasks == 2);
    assert_eq!((step.name.as_str(), step.state), ("sh", State::OutOfMemory));
    assert!(receiver.record().reports.iter().flat_map(|(_, report)| &report.steps).all(|it| it.id == step.id));
}

#[test]
fn without_a_server_each_node_still_reports_its_own_cgroup_less_the_cached_files() {
    let mut pods: [Pod; 2] = pods(&launch(2), "true");
    let files = [
        (0, "memory.max", "max"),
        (0, "memory.stat", "anon_thp 7\nanon 3000000000\nfile 9000000000\nshmem 1000000000\nfile_mapped 5000000000\n"),
        (0, "cpu.stat", "usage_usec 60000000\n"),
        (1, "memory/memory.stat", "total_cache 9000000000\ntotal_rss_huge 7\ntotal_rss 2000000000\ntotal_shmem 500\n"),
        (1, "cpuacct/cpuacct.usage", "70000000000\n"),
    ];
    std::fs::create_dir(pods[1].path("/sys/fs/cgroup/cpuacct")).unwrap();
    files.iter().for_each(|(rank, name, text)| pods[*rank].write(&format!("/sys/fs/cgroup/{name}"), text));
    pods[1].control(Control::default());
    pods.iter_mut().for_each(Pod::start);

    let used = pods.each_mut().map(|pod| pod.finish_measured().used.unwrap());
    let figures = used.map(|used| (used.peak_bytes, used.user_milliseconds + used.system_milliseconds));
    assert_eq!(figures, [(4_000_000_000, 60_000), (2_000_000_500, 70_000)]);
}
