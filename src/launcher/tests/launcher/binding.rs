//! Confinement, and the CPUs and GPUs that tasks really get.

use std::fs;

use hpcq_protocol::launch::*;

use crate::environment::{SAVE, assert_has, saved};
use crate::pod::*;

const SHOW_CPUS: &str = "echo $SLURM_PROCID on $(grep Cpus_allowed_list /proc/self/status | cut -f2)";

fn confined(nodes: u32, timeout_seconds: u64) -> Launch {
    let plan = Confinement { cpus: "4-5,6".into(), mems: "8".into(), timeout_seconds: Some(timeout_seconds) };
    Launch { node: OnNode { confinement: Some(plan), ..node() }, profile: "echo profile".into(), ..launch(nodes) }
}

fn bound(cpu_bind: &str, tasks: usize) -> Launch {
    let binding = Binding { cpu_bind: Some(cpu_bind.into()), ..Binding::default() };
    Launch { command: shell(SHOW_CPUS), tasks_per_node: tasks.to_string(), binding, ..launch(1) }
}

fn run_on(cpus: &str, launch: &Launch) -> (Report, String) {
    let [mut pod] = pods(launch, "");
    pod.confine(cpus, "0");
    pod.start();
    (pod.finish(), pod.log())
}

#[test]
fn nothing_runs_until_cpus_and_memory_nodes_are_as_planned() {
    let [mut pod] = pods(&confined(1, 3600), "cat ../proc/self/status");
    pod.confine("4-6", "0,8");
    pod.start();
    std::thread::sleep(std::time::Duration::from_millis(300));
    pod.confine("4-6", "8");
    assert_eq!(pod.finish(), Report::default());
    assert_eq!(pod.log(), "profile\nCpus_allowed_list:\t4-6\nMems_allowed_list:\t8\n");
}

#[test]
fn one_unconfined_node_keeps_the_job_from_running_anywhere() {
    let mut pods: [Pod; 2] = pods(&confined(2, 1), "echo ran");
    pods[0].confine("4-6", "8");
    pods[1].confine("0-127", "8");
    pods[1].control(Control::default());
    pods.iter_mut().for_each(Pod::start);

    let report = finish(&mut pods);
    let failure = report.first_failure.unwrap();
    assert_eq!((report.ending, report.exit_code, failure.node.as_str()), (Ending::Unconfined, 1, "n2"));
    assert!(failure.last_lines.contains("it has CPUs 0-127"), "{failure:?}");
    assert_eq!(pods[0].log(), "");
}

#[test]
fn where_the_kernel_names_no_cpus_nothing_is_bound() {
    let launch = Launch { command: shell("echo $SLURM_CPU_BIND"), ..launch(1) };
    let [mut pod] = pods(&launch, "");
    pod.confine("", "");
    pod.start();
    assert_eq!((pod.finish(), pod.log()), (Report::default(), "quiet,none\n".into()));
}

#[test]
fn a_step_is_bound_among_the_cpus_that_the_job_started_with() {
    let cpu = real_cpus().remove(0);
    let [mut pod] = pods(&launch(1), &format!("rm ../proc/self/status; srun sh -c '{SHOW_CPUS}'"));
    pod.confine(&cpu, "0");
    pod.start();
    assert_eq!((pod.finish(), pod.log()), (Report::default(), format!("0 on {cpu}\n")));
}

#[test]
fn each_task_starts_on_its_own_cpu_and_can_say_so() {
    let cpus = real_cpus();
    let (report, log) = run_on(&cpus.join(","), &bound("verbose", cpus.len()));
    assert_eq!(report, Report::default());
    for (rank, cpu) in cpus.iter().enumerate() {
        assert!(log.contains(&format!("{rank} on {cpu}\n")), "{log}");
        assert!(log.contains(&format!("cpu-bind=MASK - n1, task  {rank}  {rank} [")), "{log}");
    }
}

#[test]
fn the_jobs_binding_beats_the_sites() {
    let cpus = real_cpus();
    for (of_job, expected) in [("quiet", cpus.first()), (&format!("map_cpu:{}", cpus[cpus.len() - 1]), cpus.last())] {
        let mut launch = bound(of_job, 1);
        launch.binding.default_cpu_bind = Some("thread".into());
        assert_eq!(run_on(&cpus.join(","), &launch).1, format!("0 on {}\n", expected.unwrap()));
    }
}

#[test]
fn cpus_that_all_jobs_share_are_not_bound() {
    let (report, log) = run_on("900-963", &bound("cores", 1));
    assert!(report.exit_code == 0 && log.contains("tasks on n1 are not bound"), "{log}");
}

#[test]
fn a_binding_outside_the_container_runs_nothing() {
    let (report, log) = run_on("2-3", &bound("map_cpu:7", 1));
    assert_eq!(report.exit_code, 1);
    assert_eq!(log, "hpcq: error: cannot bind the tasks: the binding names CPU 7, but here the job has only 2-3\n");
}

#[test]
fn a_task_is_put_on_the_numa_node_of_its_gpu() {
    let cpus = real_cpus();
    let device = |index, numa_node| GpuDevice { index, numa_node: Some(numa_node) };
    let launch = Launch {
        command: shell(&format!("{SAVE}; {SHOW_CPUS}")),
        node: OnNode { gpu_devices: vec![device(1, 0), device(3, 8)], ..with_gpus(2) },
        gpu_resource: "amd.com/gpu".into(),
        binding: Binding { gpu_bind: Some("map_gpu:1".into()), ..bound("cores", 1).binding },
        ..launch(1)
    };
    let [mut pod] = pods(&launch, "");
    let last = &cpus[cpus.len() - 1];
    pod.confine(&cpus.join(","), "0,8");
    fs::create_dir_all(pod.path("/sys/devices/system/node/node8")).unwrap();
    pod.write("/sys/devices/system/node/online", "0,8,252-255\n");
    pod.write("/sys/devices/system/node/node8/cpulist", &format!("{last}\n"));
    pod.start();
    pod.finish();
    assert_eq!(pod.log(), format!("0 on {last}\n"));
    assert_has(&saved(&pod, 0), "ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES SLURM_JOB_GPUS=1,3");
}

#[test]
fn a_share_of_a_gpu_limits_its_threads() {
    let launch = Launch { node: OnNode { gpu_share_percent: Some(50), ..with_gpus(1) }, ..launch(1) };
    assert_eq!(run(&launch, "echo $CUDA_VISIBLE_DEVICES $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").1, "0 50\n");
}
