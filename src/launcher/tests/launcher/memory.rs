//! A process that the kernel kills for lack of memory. A file stands where the container's count of such kills is.

use hpcq_protocol::launch::*;

use crate::pod::*;

const COUNTER: &str = "/sys/fs/cgroup/memory.events";

#[test]
fn a_job_goes_on_after_a_memory_kill_and_then_ends_with_slurms_code() {
    for (file, others) in [("memory.events", "oom 9\n"), ("memory/memory.oom_control", "oom_kill_disable 0\n")] {
        let file = format!("/sys/fs/cgroup/{file}");
        let mut pods: [Pod; 2] = pods(&Launch { command: shell(&format!("{IDLE}; echo done")), ..launch(2) }, "");
        pods[1].write(&file, &format!("{others}oom_kill 0\n"));
        pods[1].control(Control::default());
        pods.iter_mut().for_each(Pod::start);
        pods[1].await_log("up");

        pods[1].write(&file, &format!("{others}oom_kill 1\n"));
        pods[1].await_log("Detected 1 oom_kill event in job 7: it went over its 1024 MiB of memory on node n2");
        pods.iter().for_each(Pod::release);

        let Report { ending, exit_code, first_failure, .. } = finish(&mut pods);
        assert_eq!((ending, exit_code, first_failure.unwrap().node.as_str()), (Ending::OutOfMemory, 253, "n2"));
        assert!(pods.iter().all(|pod| pod.log().ends_with("done\n")));
    }
}

#[test]
fn only_a_memory_kill_during_the_job_counts_even_at_its_last_instant() {
    for (count, expected) in [(2, (Ending::Exited, 0)), (3, (Ending::OutOfMemory, 253))] {
        let [mut pod] = pods(&launch(1), &format!("echo oom_kill {count} > ..{COUNTER}"));
        pod.write(COUNTER, "oom_kill 2\n");
        pod.start();
        let report = pod.finish();
        assert_eq!((report.ending, report.exit_code), expected);
    }
}

#[test]
fn srun_names_the_victim_and_exits_with_1() {
    let [mut pod] = pods(&launch(1), &format!("srun sh -c 'echo oom_kill 1 > ..{COUNTER}; kill -9 $$'; echo code $?"));
    pod.write(COUNTER, "oom_kill 0\n");
    pod.start();
    assert_eq!(pod.finish().ending, Ending::OutOfMemory);
    assert!(pod.log().contains("srun: error: n1: task 0: Out Of Memory\n") && pod.log().contains("code 1\n"));
}

#[test]
fn a_script_and_its_steps_are_likelier_victims_than_the_launcher() {
    let own: i32 = std::fs::read_to_string("/proc/self/oom_score_adj").unwrap().trim().parse().unwrap();
    let (_, log) = run(&launch(1), "cat /proc/self/oom_score_adj; srun cat /proc/self/oom_score_adj");
    // 64 of its 1,024 MiB.
    assert_eq!(log, format!("{}\n", (own + 62).min(1000)).repeat(2));
}
