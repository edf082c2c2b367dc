use hpcq_protocol::launch::Launch;
use hpcq_types::IndexSet;

use super::queue::Queue;
use super::request::*;
use super::resources::*;
use crate::job::Job;
use crate::paths::Paths;

/// Nodes of 4 cores with 2 threads each, half of them and one of two GPUs on each NUMA node.
fn resources(tasks_per_node: &str) -> Queue<()> {
    let launch = Launch {
        node_list: "n[1-3]".into(),
        tasks_per_node: tasks_per_node.into(),
        cpus_per_node: "8(x3)".into(),
        token: "secret".into(),
        ..Launch::default()
    };
    let capacity = Capacity {
        cpus: vec![0, 0, 0, 0, 8, 8, 8, 8],
        threads_per_core: 2,
        gpus: vec![Some(0), Some(8)],
        mebibytes: 800,
    };
    Queue::new(Resources::new(&Job::new(launch, Paths::inherited()).unwrap(), vec![capacity; 3]), 0)
}

fn request(tasks: impl Into<Option<u32>>) -> StepRequest {
    StepRequest {
        candidates: vec![0, 1, 2],
        nodes: (1, 3),
        tasks: tasks.into().map_or(TaskCount::Planned, TaskCount::Total),
        cpus_per_task: 1,
        ..StepRequest::default()
    }
}

fn on_first(tasks: u32) -> StepRequest {
    StepRequest { required: vec![0], nodes: (1, 1), exact: true, ..request(tasks) }
}

fn take(resources: &mut Queue<()>, request: StepRequest) -> Option<Vec<NodeGrant>> {
    let (step, grant) = resources.submit(vec![request], ()).unwrap();
    resources.withdraw(step);
    Some(grant?.parts.concat())
}

fn tasks(resources: &mut Queue<()>, request: StepRequest) -> Vec<(usize, u32)> {
    take(resources, request).unwrap().iter().map(|grant| (grant.node, grant.tasks)).collect()
}

fn cpus(resources: &mut Queue<()>, request: StepRequest) -> Option<String> {
    let cpus = take(resources, request)?.remove(0).cpus;
    assert!(cpus.is_sorted_by(|cpu, next| cpu < next), "{cpus:?}");
    Some(IndexSet::from_iter(cpus).kernel_list())
}

#[test]
fn options_choose_nodes_and_tasks() {
    for (request, expected) in [
        (request(None), vec![(0, 4), (1, 3), (2, 1)]),
        (request(8), vec![(0, 4), (1, 3), (2, 1)]),
        (request(2), vec![(0, 1), (1, 1)]),
        (request(5), vec![(0, 2), (1, 2), (2, 1)]),
        (StepRequest { pack: true, ..request(10) }, vec![(0, 8), (1, 2)]),
        (StepRequest { nodes: (1, 1), ..request(None) }, vec![(0, 4)]),
        (StepRequest { nodes: (2, 2), ..request(2) }, vec![(0, 1), (1, 1)]),
        (StepRequest { nodes: (2, 2), required: vec![2], ..request(2) }, vec![(0, 1), (2, 1)]),
        (StepRequest { tasks: TaskCount::Filling, cpus_per_task: 4, ..request(None) }, vec![(0, 2), (1, 2), (2, 2)]),
        (StepRequest { cpus_per_task: 4, ..request(None) }, vec![(0, 2), (1, 2), (2, 1)]),
        (StepRequest { arbitrary: true, required: vec![2, 0, 2], ..request(3) }, vec![(0, 1), (2, 2)]),
        (StepRequest { nodes: (2, 2), plane: Some(2), ..request(6) }, vec![(0, 4), (1, 2)]),
        (StepRequest { required: vec![2], ..request(3) }, vec![(2, 3)]),
        (StepRequest { overcommit: true, ..on_first(20) }, vec![(0, 20)]),
        (StepRequest { gpus: Gpus::Total(1), ..request(2) }, vec![(0, 2)]),
    ] {
        assert_eq!(tasks(&mut resources("4,3,1"), request.clone()), expected, "{request:?}");
    }
}

#[test]
fn a_step_that_could_never_fit_is_refused() {
    for request in [
        request(25),
        StepRequest { overcommit: true, ..request(u32::MAX) },
        StepRequest { nodes: (4, 4), ..request(None) },
        StepRequest { candidates: Vec::new(), ..request(1) },
        StepRequest { required: vec![0, 1], ..request(1) },
        StepRequest { cpus_per_task: u32::MAX, threads_per_core: Some(1), ..request(1) },
        StepRequest { threads_per_core: Some(1), ..on_first(5) },
        StepRequest { memory: Memory::PerNode(801), ..request(1) },
        StepRequest { memory: Memory::PerCpu(500), ..on_first(2) },
        StepRequest { tasks_per_core: Some(1), ..on_first(5) },
        StepRequest { overcommit: true, cpus_per_task: 9, ..request(1) },
        StepRequest { gpus: Gpus::PerTask(1), ..request(7) },
        StepRequest { gpus: Gpus::Total(7), ..request(3) },
    ] {
        assert!(resources("4,3,1").submit(vec![request.clone()], ()).is_err(), "{request:?}");
    }
}

#[test]
fn concurrent_steps_get_cores_of_their_own_and_wait_when_there_are_none() {
    let mut resources = resources("4(x3)");
    assert_eq!(cpus(&mut resources, on_first(1)).unwrap(), "0-1");
    assert_eq!(cpus(&mut resources, StepRequest { exact: false, ..on_first(1) }).unwrap(), "2-7");
    assert_eq!(cpus(&mut resources, on_first(2)).unwrap(), "4-7");
    assert_eq!(cpus(&mut resources, on_first(1)), None);
    assert_eq!(cpus(&mut resources, StepRequest { nodes: (3, 3), ..request(None) }), None);
    assert_eq!(cpus(&mut resources, StepRequest { overlap: true, ..request(None) }).unwrap(), "0-7");
    assert_eq!(tasks(&mut resources, request(3)), [(1, 2), (2, 1)]);
    resources.end(1);
    assert_eq!(cpus(&mut resources, on_first(1)).unwrap(), "2-3");
}

#[test]
fn steps_share_cores_when_the_jobs_tasks_do() {
    let mut resources = resources("8(x3)");
    assert_eq!([(); 2].map(|()| cpus(&mut resources, on_first(1)).unwrap()), ["0", "1"]);
}

#[test]
fn a_step_gets_a_gpu_of_its_own_and_cpus_beside_it() {
    let mut resources = resources("2(x3)");
    let request = StepRequest { gpus: Gpus::PerTask(1), ..on_first(1) };
    for (gpu, cpus) in [(0, [0, 1]), (1, [4, 5])] {
        let expected = NodeGrant { node: 0, tasks: 1, cpus: cpus.into(), gpus: Some(vec![gpu]), mebibytes: None };
        assert_eq!(take(&mut resources, request.clone()).unwrap(), [expected]);
    }
    assert_eq!(take(&mut resources, request), None);
}

#[test]
fn steps_that_ask_for_memory_hold_it_and_wait_for_it() {
    let mut steps = resources("4(x3)");
    let request = |memory| StepRequest { memory, ..on_first(1) };
    assert_eq!(take(&mut steps, request(Memory::PerNode(500))).unwrap()[0].mebibytes, Some(500));
    assert_eq!(take(&mut steps, request(Memory::PerNode(301))), None);
    assert_eq!(take(&mut steps, request(Memory::Shared)).unwrap()[0].mebibytes, None);
    // It may run on both threads of its core.
    assert_eq!(take(&mut steps, request(Memory::PerCpu(100))).unwrap()[0].mebibytes, Some(200));
}

#[test]
fn waiting_steps_start_oldest_first_and_a_smaller_one_may_pass() {
    let mut steps = resources("8(x3)");
    for tasks in [4, 4, 8, 2, 4, 2, 2] {
        steps.submit(vec![on_first(tasks)], ()).unwrap();
    }
    let mut end = |step| Vec::from_iter(steps.end(step).iter().map(|(_, grant)| grant.step));
    assert_eq!([0, 6, 1, 3, 5, 4, 2].map(&mut end), [&[3, 5][..], &[], &[4], &[], &[], &[2], &[]]);
    assert!(steps.is_empty());
}
