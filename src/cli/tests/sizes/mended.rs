//! Each kind of disagreement that the recordings showed, with one of Slurm's answers.

use crate::{ask, layout};

/// Each node's tasks and GPUs, in rising order.
#[track_caller]
fn gets(options: &str, nodes: &[(u32, u32)]) {
    let answer = ask(options);
    assert_eq!(layout(&answer).as_deref(), Some(nodes), "{answer:?}");
}

#[track_caller]
fn is_refused(options: &str, words: &str) {
    let answer = ask(options);
    assert!(answer.as_ref().is_err_and(|why| why.contains(words)), "{answer:?}");
}

#[test]
fn tasks_with_a_limit_for_each_node_are_dealt_evenly() {
    gets("-n20 --ntasks-per-node=8", &[(6, 0), (7, 0), (7, 0)]);
}

#[test]
fn the_nodes_of_the_lowest_weight_are_filled_first() {
    gets("-n20 --exclude=c[01-04]", &[(8, 0), (12, 0)]);
}

#[test]
fn a_total_of_gpus_fills_nodes_in_turn() {
    gets("--gpus=6 --partition=gpu", &[(1, 2), (1, 4)]);
}

#[test]
fn a_total_of_gpus_does_not_multiply_the_tasks_for_each_node() {
    gets("--ntasks-per-node=8 --gpus=4", &[(8, 4)]);
}

#[test]
fn tasks_lie_beside_their_gpus() {
    gets("--ntasks-per-gpu=2 --gpus=8", &[(4, 2), (4, 2), (8, 4)]);
    gets("--gpus=6 --gpus-per-task=2", &[(1, 2), (2, 4)]);
}

#[test]
fn cpus_for_each_gpu_are_counted_node_by_node() {
    let nodes = ask("--gpus=6 --cpus-per-gpu=4").unwrap();
    assert_eq!(nodes.iter().map(|node| (node.cpus, node.gpus)).collect::<Vec<_>>(), [(16, 4), (8, 2)]);
}

#[test]
fn the_fewest_cpus_are_those_of_a_node_and_not_of_each_task() {
    gets("-n16 --mincpus=2", &[(16, 0)]);
}

#[test]
fn a_job_for_one_socket_gets_the_gpus_of_one() {
    gets("--gpus-per-socket=2 --mem-per-gpu=100G --sockets-per-node=1", &[(1, 2)]);
}

#[test]
fn a_job_chooses_among_more_named_nodes_than_it_takes() {
    gets("-N1 -n4 --nodelist=g[01-02]", &[(4, 0)]);
    gets("-n2 --nodelist=c[01-04]", &[(1, 0), (1, 0)]);
}

#[test]
fn the_shape_of_a_counted_node_implies_its_tasks() {
    gets("-N2 -c4 --cores-per-socket=4", &[(4, 0), (4, 0)]);
}

#[test]
fn a_hint_neither_limits_counted_tasks_nor_beats_an_option() {
    gets("--ntasks-per-node=4 --hint=memory_bound", &[(4, 0)]);
    gets("-n2 --cores-per-socket=4 --hint=memory_bound", &[(2, 0)]);
}

#[test]
fn gpus_for_each_task_need_a_count_of_tasks() {
    gets("-N2 --gpus-per-task=1", &[(1, 1), (1, 1)]);
    is_refused("-N2 -c2 --gpus-per-task=1", "used without either --gpus or -n/--ntasks");
    is_refused("--ntasks-per-node=2 --gpus-per-task=1", "used without either --gpus or -n/--ntasks");
}

#[test]
fn counts_of_gpus_must_agree() {
    is_refused("-N2 --gpus=3 --gpus-per-node=2", "--gpus is not multiple of");
    is_refused("--gpus=3 --gpus-per-task=2", "--gpus not multiple of --gpus-per-task");
    is_refused("-n4 --gpus=2 --gpus-per-task=1", "number of requested tasks differ");
    is_refused("--gpus-per-socket=1 --gres=gpu:4 --sockets-per-node=2", "required number of sockets");
    is_refused("--gpus=4 --gres=gpu:1080ti:2", "with and without type");
    is_refused("--gpus=2 --nodelist=c[01-04]", "--gpus < -N");
    is_refused("-n5 --ntasks-per-gpu=4", "has to be a multiple of --ntasks-per-gpu");
}

#[test]
fn options_that_exclude_one_another_are_refused() {
    is_refused("--gpus=1 --ntasks-per-node=1 --ntasks-per-gpu=1", "mutually exclusive");
    is_refused("--gpus=1 -c2 --cpus-per-gpu=1", "mutually exclusive");
}

#[test]
fn amounts_for_each_gpu_need_gpus() {
    is_refused("--cpus-per-gpu=1", "did not request any GPU");
    is_refused("--mem-per-gpu=4G --exclusive", "did not request any GPU");
}

#[test]
fn a_plane_that_leaves_a_node_without_tasks_is_refused() {
    is_refused("-N2 --distribution=plane=2", "Too few processes");
}

#[test]
fn an_arbitrary_distribution_takes_its_tasks_from_the_list() {
    gets("-m arbitrary -w c04,c03,c04", &[(1, 0), (2, 0)]);
    is_refused("-m arbitrary -w c01,c01 -n3", "Task count specification invalid");
}
