//! Reads the fields of an HpcJob that are about its nodes as a set, and about its neighbours on them.

use hpcq_types::constraint::Constraint;
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{
    GpuCount, GpuTypes, HostList, IndexSet, Isolation, NodeRange, NodeRules, Request, Segments, Specialized, array,
};
use itertools::Itertools;

use super::spec::HpcJobSpec;
use crate::Invalid;
use crate::invalid::require;
use crate::validation::number::COUNT;
use crate::validation::text;

pub(super) fn read(spec: &HpcJobSpec) -> Result<NodeRules, Invalid> {
    let is_set = |flag: Option<bool>| flag == Some(true);
    let distribution = text::DISTRIBUTION.read("distribution", &spec.distribution, str::parse::<Distribution>)?;
    let mut task_nodes = HostList::default();
    if distribution.is_some_and(|distribution| distribution.nodes == Some(OverNodes::Arbitrary)) {
        task_nodes = text::HOST_LIST.read("nodeList", &spec.node_list, HostList::parse)?.unwrap_or_default();
        require(!task_nodes.is_empty(), "distribution", "arbitrary needs each task's node, such as nodeList: a,b,a")?;
    }
    let size = COUNT.read("segment", spec.segment)?;
    let (spread, consolidate) = (is_set(spec.spread_segments), is_set(spec.consolidate_segments));
    let batch: Option<Constraint> = text::CONSTRAINT.read("batchConstraint", &spec.batch_constraint, str::parse)?;
    let is_plain = batch.as_ref().is_none_or(|batch| batch.joint_part().is_none());
    require(
        is_plain,
        "batchConstraint",
        "is about one node, so it has no brackets or counts; write one such as intel",
    )?;
    Ok(NodeRules {
        prefer: text::CONSTRAINT.read("prefer", &spec.prefer, str::parse)?,
        batch,
        contiguous: is_set(spec.contiguous),
        spread_job: is_set(spec.spread_job),
        use_min_nodes: is_set(spec.use_min_nodes),
        counts: text::NODE_COUNTS.read("nodeCounts", &spec.node_counts, node_counts)?.unwrap_or_default(),
        task_nodes,
        segments: (size.is_some() || spread || consolidate).then_some(Segments { size, spread, consolidate }),
    })
}

fn node_counts(text: &str) -> Result<IndexSet, String> {
    let counts = array::parse(text).map(|list| list.indexes);
    counts.map_err(|_| format!("{text} must count upwards, with at most 100000 counts; write one such as 1-15:4"))
}

/// The job's range of nodes, narrowed to the counts that it lists.
pub(super) fn bounded(range: Option<NodeRange>, rules: &NodeRules) -> Result<Option<NodeRange>, Invalid> {
    if rules.counts.is_empty() {
        return Ok(range);
    }
    let within = rules.counts.iter().filter(|count| range.is_none_or(|range| (range.min..=range.max).contains(count)));
    let (min, max) = within.minmax().into_option().ok_or_else(|| {
        Invalid::new("nodeCounts", "has no count that nodes allows; leave out nodes, as in nodeCounts: '2,4'")
    })?;
    Ok(Some(NodeRange { min, max }))
}

pub(super) fn specialized(spec: &HpcJobSpec) -> Result<Option<Specialized>, Invalid> {
    let cores = COUNT.read("coreSpec", spec.core_spec)?.map(Specialized::Cores);
    let threads = COUNT.read("threadSpec", spec.thread_spec)?.map(Specialized::Threads);
    require(
        cores.is_none() || threads.is_none(),
        "threadSpec",
        "set only one of it and coreSpec, such as coreSpec: 2",
    )?;
    Ok(cores.or(threads))
}

pub(super) fn isolation(spec: &HpcJobSpec) -> Result<Option<Isolation>, Invalid> {
    let (by_user, by_label) = (spec.exclusive_user == Some(true), spec.exclusive_mcs == Some(true));
    require(
        !(by_user && by_label),
        "exclusiveMcs",
        "set only one of it and exclusiveUser, such as exclusiveUser: true",
    )?;
    let whom = if by_label && spec.mcs_label.is_some() { Isolation::Label } else { Isolation::User };
    Ok((by_user || by_label).then_some(whom))
}

/// Reads `TYPE:COUNT,...`.
pub(super) fn gpu_types(text: &str) -> Result<GpuTypes, String> {
    let read = |item: &str| item.split_once(':').and_then(|(model, count)| Some((model.into(), count.parse().ok()?)));
    let types: Option<GpuTypes> = text.split(',').map(read).collect();
    let types = types.filter(|types| types.iter().map(|(model, _)| model.to_ascii_lowercase()).all_unique());
    types.ok_or_else(|| format!("{text} must name each type once, such as a100:1,v100:2"))
}

/// The rules across these fields and the job's size.
pub(super) fn check(request: &Request) -> Result<(), Invalid> {
    let Request { rules, gpu_types, nodes, .. } = request;
    let is_alone = request.exclusive || request.isolation.is_some();
    require(!(request.oversubscribe && is_alone), "oversubscribe", "an exclusive job shares nothing; set only one")?;
    if let Some(NodeRange { min, max }) = *nodes
        && let Some(size) = rules.segments.and_then(|segments| segments.size)
    {
        let fits = min <= size || max / size * size >= min;
        require(fits, "segment", "must divide the number of nodes, such as nodes: 8 with segment: 4")?;
    }
    if !rules.task_nodes.is_empty() {
        let fits = request.tasks.is_none_or(|tasks| tasks as usize == rules.task_nodes.len());
        require(fits, "tasks", "must be the length of nodeList if the distribution is arbitrary; leave it out")?;
    }
    let has_gpus = request.gpu_count().is_some();
    require(has_gpus || request.cpus_per_gpu.is_none(), "cpusPerGpu", "needs GPUs to count, such as gpus: {total: 2}")?;
    if let Some(each) = request.tasks_per_gpu {
        let gpus = request.tasks.filter(|tasks| tasks % each == 0).map(|tasks| GpuCount::Total(tasks / each));
        let advice = "times gpus.total must be tasks, such as 2 with gpus: {total: 3} and tasks: 6";
        require(has_gpus && gpus == request.gpu_count(), "tasksPerGpu", advice)?;
        let is_free = request.tasks_per_node.is_none() && rules.task_nodes.is_empty();
        require(
            is_free,
            "tasksPerGpu",
            "decides the tasks on each node; leave out tasksPerNode and an arbitrary order",
        )?;
    }
    if !gpu_types.is_empty() {
        let sum: u32 = gpu_types.iter().map(|(_, count)| count).sum();
        let adds_up = request.gpus.as_ref().is_some_and(|gpus| {
            let (GpuCount::Total(all) | GpuCount::PerNode(all) | GpuCount::PerSocket(all) | GpuCount::PerTask(all)) =
                gpus.count;
            all == sum && gpus.model.is_none()
        });
        let advice =
            "must add up to the count in gpus, which has no type, such as a100:1,v100:2 with gpus: {perNode: 3}";
        require(adds_up, "gpuTypes", advice)?;
        let nodes = nodes.map_or(1, |range| range.min);
        let is_even = gpu_types.iter().all(|(_, count)| count % nodes == 0);
        let is_total = matches!(request.gpu_count(), Some(GpuCount::Total(_)));
        require(is_even || !is_total, "gpuTypes", "must be the same on each node; count them with gpus: {perNode: 3}")?;
    }
    Ok(())
}
