//! GPUs. Slurm takes several counts of them at once, and an HpcJob takes one: the others become nodes and tasks.

use hpcq_protocol::mistake::NO_SUCH_NODES;
use hpcq_types::constraint::Constraint;
use itertools::Itertools;

use super::gpu_counts::{Asked, BAD_SPEC, Counts, invalid, ratio};
use super::spec::{Command, GpuCount, Gpus, JobSpec};
use crate::options::{Error, Setting, Settings, Warning};

/// `named` is how many nodes the job names.
pub(super) fn apply(
    settings: &Settings,
    part: &mut JobSpec,
    named: u64,
    command: Command,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    check_exclusions(settings)?;
    let mut counts = Counts::read(settings, part, warnings)?;
    let tasks_per_gpu = settings.with_number("ntasks-per-gpu");
    if let Some((setting, each)) = tasks_per_gpu.filter(|_| counts.given().next().is_none()) {
        count_from_tasks(&mut counts, part, setting, each)?;
    }
    let for_tasks = part.size.tasks.zip(part.size.tasks_per_node).map(|(tasks, each)| tasks.div_ceil(each));
    let needed = named.max(for_tasks.unwrap_or(1)).max(counted_nodes(part));
    counts.check(part, part.size.nodes.map_or(needed, |nodes| nodes.least))?;
    // Slurm takes a task for each node only if the job says nothing else about its tasks.
    let one_on_each = part.size.exact_nodes().filter(|_| part.size.cpus_per_task.is_none());
    let tasks = part.size.exact_tasks().or(one_on_each);
    if let Some((setting, nodes)) = ratio(&counts.total, &counts.per_node) {
        let is_allowed =
            part.allows_nodes(nodes) && (part.size.nodes.is_some() || for_tasks.is_none_or(|it| it == nodes));
        if !is_allowed {
            let cause = format!(
                "{BAD_SPEC}. Based on --gpu and --gres=gpu/--gpus-per-node required nodes ({nodes}) doesn't fall between \
                 the job's least and most"
            );
            return Err(invalid(
                setting,
                cause,
                "--gpus must be the nodes times the GPUs on each; keep one count of GPUs",
            ));
        } else if part.size.tasks.is_some_and(|tasks| tasks < nodes) {
            let advice = format!("the GPUs need {nodes} nodes, and each needs a task; ask for more tasks");
            return Err(Error::submission("Task count specification invalid", advice).at(&setting.origin));
        }
        part.set_node_count(nodes, setting);
    }
    tasks_from_gpus(&counts, part, tasks, command)?;
    let Some(count) = keep_one(&counts, part, warnings) else { return refuse_needs_without_gpus(settings) };
    // As in Slurm, a total of GPUs does not multiply the tasks that are given for each node.
    if let (GpuCount::Total(_), None, None) = (count, part.size.nodes, part.size.tasks)
        && let Some(setting) = settings.get("tasksPerNode")
    {
        part.set_node_count(needed, setting);
    }
    if let Some((setting, each)) = tasks_per_gpu {
        apply_tasks_per_gpu(part, count, setting, each, warnings)?;
    }
    if let Some((setting, each)) = settings.with_number("cpus-per-gpu") {
        apply_cpus_per_gpu(part, count, setting, each);
    }
    Ok(())
}

/// How many nodes the counts in its constraint come to.
fn counted_nodes(part: &JobSpec) -> u64 {
    let constraint = part.size.constraint.as_ref().and_then(|text| text.parse::<Constraint>().ok());
    match constraint.as_ref().and_then(Constraint::joint_part) {
        Some(Constraint::Counts(counts)) => counts.iter().map(|(_, count)| u64::from(*count)).sum(),
        _ => 0,
    }
}

fn check_exclusions(settings: &Settings) -> Result<(), Error> {
    let with_tasks_per_gpu =
        |long| format!("--{long} is mutually exclusive with --ntasks-per-gpu and SLURM_NTASKS_PER_GPU");
    let of_cpus = "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive";
    for (one, other, cause) in [
        ("cpus-per-gpu", "cpusPerTask", of_cpus.to_owned()),
        ("ntasks-per-gpu", "gpus-per-task", with_tasks_per_gpu("gpus-per-task")),
        ("ntasks-per-gpu", "gpus-per-socket", with_tasks_per_gpu("gpus-per-socket")),
        ("ntasks-per-gpu", "tasksPerNode", with_tasks_per_gpu("ntasks-per-node")),
    ] {
        if let Some(setting) = settings.get(one).filter(|_| settings.has(other)) {
            return Err(setting.error(format!("fatal: {cause}"), "keep one of them"));
        }
    }
    Ok(())
}

fn refuse_needs_without_gpus(settings: &Settings) -> Result<(), Error> {
    for (key, name, other) in [("cpus-per-gpu", "cpus", "--cpus-per-task"), ("mem-per-gpu", "mem", "--mem")] {
        if let Some((setting, each @ 1..)) = settings.with_number(key) {
            let cause = format!("Requested {name}_per_tres=gres/gpu:{each} but did not request any GPU.");
            return Err(invalid(setting, cause, format!("--{key} needs GPUs to count; ask for some, or use {other}")));
        }
    }
    Ok(())
}

/// `--ntasks-per-gpu` alone asks for as many GPUs as the tasks need, or for one on each node.
fn count_from_tasks<'a>(counts: &mut Counts<'a>, part: &JobSpec, setting: &'a Setting, each: u64) -> Result<(), Error> {
    let asked = |count| Some(Asked { count, types: Vec::new(), setting });
    match (part.size.tasks, part.size.exact_nodes()) {
        (Some(tasks), _) if tasks.is_multiple_of(each) => counts.total = asked(tasks / each),
        (Some(_), _) => {
            let cause = format!("{BAD_SPEC}, -n/--ntasks has to be a multiple of --ntasks-per-gpu.");
            return Err(invalid(setting, cause, "change one of them"));
        }
        (None, Some(_)) => counts.per_node = asked(1),
        (None, None) => {
            let cause = "gres_job_state_validate: --ntasks-per-tres needs either a GRES GPU specification or a \
                node/ntask specification";
            return Err(invalid(setting, cause, "add --gpus or --ntasks"));
        }
    }
    Ok(())
}

/// With GPUs for each task, each other count of GPUs is a count of tasks. `tasks` is what the job says itself.
fn tasks_from_gpus(counts: &Counts, part: &mut JobSpec, tasks: Option<u64>, command: Command) -> Result<(), Error> {
    let Counts { total, per_node, per_socket, per_task } = counts;
    let Some(Asked { setting, .. }) = per_task else { return Ok(()) };
    let is_counted = tasks.is_some() || total.is_some();
    if !(is_counted || command == Command::Srun && part.size.tasks_per_node.is_some()) {
        let cause = "--gpus-per-task or --tres-per-task used without either --gpus or -n/--ntasks is not allowed.";
        return Err(invalid(setting, format!("{BAD_SPEC}. {cause}"), "add --ntasks"));
    }
    let in_all = "--gpus and --gpus-per-task number of requested tasks differ from -n/--ntasks.";
    let on_a_node = "--gres=gpu/--gpus-per-node and --gpus-per-task requested number of tasks per node differ from --ntasks-per-node.";
    let on_a_socket =
        "--gpus-per-socket and --gpus-per-task requested number of tasks per socket differ from --ntasks-per-socket.";
    for (wide, field, given, cause) in [
        (total, "tasks", tasks, in_all),
        (per_node, "tasksPerNode", part.size.tasks_per_node, on_a_node),
        (per_socket, "tasksPerSocket", part.number("tasksPerSocket"), on_a_socket),
    ] {
        let Some((setting, tasks)) = ratio(wide, per_task) else { continue };
        if given.is_some_and(|given| given != tasks) {
            let advice = format!("the counts of GPUs make that {tasks}; keep one count of GPUs");
            return Err(invalid(setting, format!("{BAD_SPEC}. Based on {cause}"), advice));
        }
        if part.size.tasks.is_some_and(|all| all < tasks) {
            let advice = format!("that many GPUs are for {tasks} tasks, and the job has fewer; keep one count of GPUs");
            return Err(Error::submission(NO_SUCH_NODES, advice).at(&setting.origin));
        }
        part.set(field, tasks, setting);
    }
    Ok(())
}

/// Sets the job's one count of GPUs, if it has any.
fn keep_one(counts: &Counts, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Option<GpuCount> {
    let Counts { total, per_node, per_socket, per_task } = counts;
    // An HpcJob's count for a socket is for every socket that the node has.
    let by_socket = if part.number("socketsPerNode") == Some(1) { GpuCount::PerNode } else { GpuCount::PerSocket };
    let forms = [GpuCount::PerNode, GpuCount::PerTask, GpuCount::Total, by_socket];
    let mut given = [per_node, per_task, total, per_socket].into_iter().zip(forms);
    let (kept, count) = given.find_map(|(asked, form)| asked.as_ref().map(|it| (it, form(it.count))))?;
    let model = kept.types.iter().exactly_one().ok().map(|(model, _)| (*model).to_owned());
    if kept.types.len() > 1 {
        part.set(
            "gpuTypes",
            kept.types.iter().map(|(model, count)| format!("{model}:{count}")).join(","),
            kept.setting,
        );
    }
    part.size.gpus = Some(Gpus { count, model });
    part.sources.insert("gpus", kept.setting.clone());
    match (count, per_task, per_socket) {
        (GpuCount::PerNode(_), Some(each), _) => {
            part.set_default("gpuBind", format!("per_task:{}", each.count), each.setting)
        }
        (GpuCount::Total(_), _, Some(other)) => {
            warnings.push(other.setting.warning("is ignored: --gpus counts the GPUs"))
        }
        _ => {}
    }
    Some(count)
}

/// As in Slurm the GPUs decide the tasks, which may be more than `--ntasks` says.
fn apply_tasks_per_gpu(
    part: &mut JobSpec,
    count: GpuCount,
    setting: &Setting,
    each: u64,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let asked = part.size.tasks;
    match count {
        GpuCount::Total(gpus) => {
            part.set("tasks", gpus.saturating_mul(each), setting);
            if gpus > 1 && part.size.exact_nodes() != Some(1) {
                part.set("tasksPerGpu", each, setting);
            }
        }
        GpuCount::PerNode(gpus) | GpuCount::PerSocket(gpus) | GpuCount::PerTask(gpus) => {
            let on_a_node = gpus.saturating_mul(each);
            part.set("tasksPerNode", on_a_node, setting);
            if let Some(tasks) = part.size.tasks.take().filter(|_| part.size.nodes.is_none()) {
                part.set_node_count(tasks.div_ceil(on_a_node), setting);
            }
        }
    }
    if let Some((asked, tasks)) = asked.zip(part.size.least_tasks()).filter(|(asked, tasks)| asked != tasks) {
        let nodes = part.size.nodes.map_or(1, |nodes| nodes.most);
        if asked > part.size.tasks_per_node.map_or(tasks, |each| each.saturating_mul(nodes)) {
            let advice = format!("its GPUs serve fewer than {asked} tasks; leave out --ntasks, or ask for more GPUs");
            return Err(Error::submission(NO_SUCH_NODES, advice).at(&setting.origin));
        }
        warnings.push(setting.warning(format!("makes {tasks} tasks, in place of the {asked} of --ntasks")));
    }
    part.set_default("gpuBind", format!("single:{each}"), setting);
    Ok(())
}

/// Where every task has the same part of the CPUs, they become its own, so that it is bound to them.
fn apply_cpus_per_gpu(part: &mut JobSpec, count: GpuCount, setting: &Setting, each: u64) {
    let is_one_node = |gpus| gpus == 1 || part.size.exact_nodes() == Some(1) || part.size.tasks == Some(1);
    let (gpus, tasks) = match count {
        GpuCount::PerTask(gpus) => (gpus, Some(1)),
        GpuCount::PerNode(gpus) => (gpus, part.size.exact_tasks_per_node()),
        GpuCount::Total(gpus) if is_one_node(gpus) => (gpus, Some(part.size.least_tasks().unwrap_or(1))),
        GpuCount::Total(_) => (1, part.number("tasksPerGpu")),
        GpuCount::PerSocket(_) => (1, None),
    };
    let cpus = gpus.saturating_mul(each);
    match tasks.filter(|tasks| cpus.is_multiple_of(*tasks) && !part.shared.contains_key("overcommit")) {
        Some(tasks) => part.set("cpusPerTask", cpus / tasks, setting),
        None => part.set("cpusPerGpu", each, setting),
    }
}

/// A later component of a heterogeneous job has no fields for the fewest CPUs on a node, so its tasks get them.
pub(super) fn fold_into_component(part: &mut JobSpec) {
    let nodes = part.size.least_nodes();
    let tasks = (part.size.least_tasks().unwrap_or(nodes) / nodes).max(1);
    let gpus = part.size.gpus.as_ref().map_or(0, |gpus| match gpus.count {
        GpuCount::Total(gpus) => gpus.div_ceil(nodes),
        GpuCount::PerNode(gpus) => gpus,
        GpuCount::PerSocket(gpus) => gpus.saturating_mul(part.number("socketsPerNode").unwrap_or(1)),
        GpuCount::PerTask(gpus) => gpus.saturating_mul(tasks),
    });
    for (field, times) in [("minCpus", 1), ("cpusPerGpu", gpus)] {
        let least = part.shared.remove(field).and_then(|each| each.as_u64()).map(|each| each.saturating_mul(times));
        part.size.cpus_per_task = part.size.cpus_per_task.max(least.map(|least| least.div_ceil(tasks)));
    }
}
