use hpcq_protocol::launch::Launch;

use super::ledger::*;
use crate::ids::ranges;
use crate::job::Job;

/// Nodes of 4 cores with 2 threads each, half of them and one of two GPUs on each NUMA node.
fn ledger(tasks_per_node: &str) -> Ledger {
    let launch = Launch {
        node_list: "n[1-3]".into(),
        tasks_per_node: tasks_per_node.into(),
        cpus_per_node: "8(x3)".into(),
        token: "secret".into(),
        ..Launch::default()
    };
    let capacity = Capacity { cpus: vec![0, 0, 0, 0, 8, 8, 8, 8], threads_per_core: 2, gpus: vec![Some(0), Some(8)] };
    Ledger::new(&Job::new(launch).unwrap(), vec![capacity; 3])
}

fn want(tasks: impl Into<Option<u32>>) -> Want {
    Want { candidates: vec![0, 1, 2], tasks: tasks.into(), cpus_per_task: 1, ..Want::default() }
}

fn on_first(tasks: u32) -> Want {
    Want { required: vec![0], exact: true, ..want(tasks) }
}

fn take(ledger: &mut Ledger, want: Want) -> Option<Vec<NodeGrant>> {
    Some(ledger.take(&[want]).unwrap()?.parts.concat())
}

fn tasks(ledger: &mut Ledger, want: Want) -> Vec<(usize, u32)> {
    take(ledger, want).unwrap().iter().map(|grant| (grant.node, grant.tasks)).collect()
}

fn cpus(ledger: &mut Ledger, want: Want) -> Option<String> {
    Some(ranges(&take(ledger, want)?[0].cpus))
}

#[test]
fn options_choose_nodes_and_tasks() {
    for (want, expected) in [
        (want(None), vec![(0, 4), (1, 3), (2, 1)]),
        (want(8), vec![(0, 4), (1, 3), (2, 1)]),
        (want(2), vec![(0, 1), (1, 1)]),
        (want(5), vec![(0, 2), (1, 2), (2, 1)]),
        (Want { pack: true, ..want(10) }, vec![(0, 8), (1, 2)]),
        (Want { nodes: Some((1, 1)), ..want(None) }, vec![(0, 4)]),
        (Want { nodes: Some((3, 3)), ..want(2) }, vec![(0, 1), (1, 1)]),
        (Want { nodes: Some((2, 2)), required: vec![2], ..want(2) }, vec![(0, 1), (2, 1)]),
        (Want { tasks_per_node: Some(2), ..want(None) }, vec![(0, 2), (1, 2), (2, 2)]),
        (Want { cpus_per_task: 4, ..want(None) }, vec![(0, 2), (1, 2), (2, 1)]),
        (Want { arbitrary: true, required: vec![2, 0, 2], ..want(3) }, vec![(0, 1), (2, 2)]),
        (Want { overcommit: true, ..on_first(20) }, vec![(0, 20)]),
        (Want { gpus: Gpus::Total(1), ..want(2) }, vec![(0, 2)]),
    ] {
        assert_eq!(tasks(&mut ledger("4,3,1"), want.clone()), expected, "{want:?}");
    }
}

#[test]
fn a_step_that_could_never_fit_is_refused() {
    for want in [
        want(25),
        Want { overcommit: true, ..want(u32::MAX) },
        Want { nodes: Some((4, 4)), ..want(None) },
        Want { candidates: Vec::new(), ..want(1) },
        Want { required: vec![0, 1], ..want(1) },
        Want { cpus_per_task: u32::MAX, threads_per_core: Some(1), ..want(1) },
        Want { threads_per_core: Some(1), ..on_first(5) },
        Want { tasks_per_node: Some(9), ..want(None) },
        Want { gpus: Gpus::PerTask(1), ..want(7) },
        Want { gpus: Gpus::Total(7), ..want(3) },
    ] {
        assert!(ledger("4,3,1").take(std::slice::from_ref(&want)).is_err(), "{want:?}");
    }
}

#[test]
fn concurrent_steps_get_cores_of_their_own_and_wait_when_there_are_none() {
    let mut ledger = ledger("4(x3)");
    assert_eq!(cpus(&mut ledger, on_first(1)).unwrap(), "0-1");
    assert_eq!(cpus(&mut ledger, Want { exact: false, ..on_first(1) }).unwrap(), "2-7");
    assert_eq!(cpus(&mut ledger, on_first(2)).unwrap(), "4-7");
    assert_eq!(cpus(&mut ledger, on_first(1)), None);
    assert_eq!(cpus(&mut ledger, want(None)), None);
    assert_eq!(cpus(&mut ledger, Want { overlap: true, ..want(None) }).unwrap(), "0-7");
    assert_eq!(tasks(&mut ledger, want(3)), [(1, 2), (2, 1)]);
    ledger.release(1);
    assert_eq!(cpus(&mut ledger, on_first(1)).unwrap(), "2-3");
}

#[test]
fn steps_share_cores_when_the_jobs_tasks_do() {
    let mut ledger = ledger("8(x3)");
    assert_eq!([(); 2].map(|()| cpus(&mut ledger, on_first(1)).unwrap()), ["0", "1"]);
}

#[test]
fn a_step_gets_a_gpu_of_its_own_and_cpus_beside_it() {
    let mut ledger = ledger("2(x3)");
    let want = Want { gpus: Gpus::PerTask(1), ..on_first(1) };
    for (gpu, cpus) in [(0, [0, 1]), (1, [4, 5])] {
        let expected = NodeGrant { node: 0, tasks: 1, cpus: cpus.into(), gpus: Some(vec![gpu]) };
        assert_eq!(take(&mut ledger, want.clone()).unwrap(), [expected]);
    }
    assert_eq!(take(&mut ledger, want), None);
}
