//! The ways in which hpcq differs from Slurm on purpose, each with a test for the cases that show it.

use crate::{Answer, Node};

/// Why the two answers differ, if that is known.
pub fn kind(options: &str, slurms: &Answer, ours: &Answer) -> Option<&'static str> {
    let value = |option: &str| options.split(' ').find_map(|word| word.strip_prefix(option));
    let has = |option| value(option).is_some();
    let number = |option| value(option).and_then(|text| text.parse::<u32>().ok());
    let (theirs, own) = (slurms.as_deref().unwrap_or_default(), ours.as_deref().unwrap_or_default());
    let is_refused_there = slurms.is_err() && ours.is_ok();
    let totals = |nodes: &[Node]| nodes.iter().fold((0, 0), |(tasks, gpus), it| (tasks + it.tasks, gpus + it.gpus));
    let ((their_tasks, their_gpus), (tasks, gpus)) = (totals(theirs), totals(own));
    let is_too_wide = number("-N").is_some_and(|nodes| theirs.len() > nodes as usize);
    let is_out_of_step = |each| theirs.iter().any(|node| node.tasks != node.gpus * each);
    let unfilled = |limit| has(limit) && (number(limit) > number("-n") || number("-N").is_some_and(|nodes| nodes > 1));

    let kinds = [
        (
            "Slurm 26.05 refuses --gres=gpu beside --gpus-per-node, which 22.05 ran",
            is_refused_there && has("--gres=") && has("--gpus-per-node="),
        ),
        ("Slurm leaves out the last count of a range with a step", has("-N1-3:2")),
        (
            "Slurm gives a number of nodes that the list lacks, or ignores --use-min-nodes with it",
            has("-N2,4") && (![0, 2, 4].contains(&theirs.len()) || has("--use-min-nodes")),
        ),
        (
            "Slurm accepts the job and never starts it, though it fits",
            is_refused_there && slurms.as_ref().is_err_and(|complaint| complaint.contains("nodes are busy")),
        ),
        (
            "with --spread-job Slurm gives more nodes or GPUs than the job asks for or has tasks for",
            has("--spread-job")
                && (is_too_wide
                    || theirs.iter().any(|node| node.tasks == 0)
                    || theirs.len() > own.len() && !own.is_empty() && (!has("-n") || their_gpus > gpus)),
        ),
        ("Slurm refuses a job whose preferred features could never hold it", is_refused_there && has("--prefer=")),
        (
            "Slurm counts --gpus-per-socket by the sockets that tasks happen to get, and may give fewer than --gpus",
            has("--gpus-per-socket="),
        ),
        (
            "Slurm puts several tasks on the threads of one core, and hpcq only if the job or its partition says so",
            theirs.iter().any(|node| node.name.starts_with('g') && node.tasks > node.cpus / 4),
        ),
        (
            "Slurm refuses --mincpus beyond what the tasks of a node or socket need",
            is_refused_there
                && has("--mincpus=")
                && ["--ntasks-per-node=", "--ntasks-per-socket=", "--gpus-per-task="].map(has).contains(&true),
        ),
        (
            "Slurm wants room for the most tasks that a node or socket may have, even if the job has fewer",
            is_refused_there && (has("-n") && unfilled("--ntasks-per-node=") || has("--ntasks-per-socket=")),
        ),
        (
            "Slurm gives a node other than --ntasks-per-gpu tasks for each GPU, or refuses to use more nodes for them",
            number("--ntasks-per-gpu=").is_some_and(|each| is_out_of_step(each) || is_refused_there && has("-n")),
        ),
        (
            "Slurm refuses more tasks than --cpus-per-gpu gives CPUs, in some cases",
            is_refused_there
                && has("--cpus-per-gpu=")
                && number("--cpus-per-gpu=").is_some_and(|each| tasks > each * gpus),
        ),
        (
            "the same tasks and GPUs lie on other nodes, or are divided otherwise among nodes of several sizes",
            slurms.is_ok() && ours.is_ok() && their_tasks == tasks && (their_gpus == gpus || has("--exclusive")),
        ),
    ];
    kinds.into_iter().find_map(|(kind, is_of_it)| is_of_it.then_some(kind))
}
