//! How a job's counts of tasks and nodes bear on one another, and what else it has for each task.

use hpcq_protocol::mistake::{INVALID_LICENSE, NO_SUCH_NODES};
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::licenses;

use super::spec::{Command, JobSpec};
use crate::options::gres::{INVALID, parse_gres};
use crate::options::{Error, Nodes, Origin, Settings, Warning};

const NODE_SHAPE: [&str; 3] = ["socketsPerNode", "coresPerSocket", "threadsPerCore"];

/// `named` is how many nodes the job names.
pub(super) fn apply(
    settings: &Settings,
    part: &mut JobSpec,
    named: u64,
    command: Command,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    fit_nodes_to_tasks(settings, part, named, warnings)?;
    apply_hint(settings, part, warnings);
    if let Some(((setting, tasks), threads)) = settings.with_number("tasksPerCore").zip(part.number("threadsPerCore"))
        && tasks > threads
    {
        let headline =
            format!("error: --ntasks-per-core ({tasks}) can not be bigger than --threads-per-core ({threads})");
        return Err(setting.error(headline, "allow fewer tasks on a core, or use more of its threads"));
    }
    if command == Command::Srun {
        return Ok(());
    }
    // As in Slurm, a job that counts its nodes and their parts, but not its tasks, has a task for each thread.
    let nodes =
        if part.size.nodes.is_some() { part.size.exact_nodes() } else { Some(named).filter(|named| *named > 0) };
    let threads = NODE_SHAPE.iter().filter_map(|field| part.number(field)).fold(1, u64::saturating_mul);
    let source = NODE_SHAPE.iter().find_map(|field| part.sources.get(field)).cloned();
    if let Some((nodes, source)) = nodes.zip(source).filter(|_| threads > 1 && part.size.least_tasks().is_none())
        && !settings.has("ntasks-per-gpu")
    {
        part.set("tasks", nodes.saturating_mul(threads), &source);
    }
    check_plane(settings, part, named)
}

fn fit_nodes_to_tasks(
    settings: &Settings,
    part: &mut JobSpec,
    named: u64,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let Some((source, tasks)) = settings.with_number("tasks") else { return Ok(()) };
    let least = part.size.nodes.map_or(named, |nodes| nodes.least);
    if tasks < least {
        let text = format!("can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}");
        warnings.push(Warning::new(&Origin::CommandLine, text));
        part.set_node_count(tasks, source);
    }
    match (part.size.tasks_per_node, part.size.nodes) {
        (Some(each), Some(Nodes { most, .. })) if tasks > each * most => {
            let advice =
                format!("{tasks} tasks do not fit on {most} nodes at {each} a node; leave out one of the three");
            Err(Error::submission(NO_SUCH_NODES, advice).at(&source.origin))
        }
        _ => Ok(()),
    }
}

fn apply_hint(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) {
    let Some(hint) = settings.get("hint") else { return };
    let rival = ["tasksPerCore"].iter().chain(&NODE_SHAPE).find_map(|field| part.sources.get(field)).cloned();
    match rival {
        // An option beats a variable.
        Some(rival) if matches!(rival.origin, Origin::Variable(_)) && !matches!(hint.origin, Origin::Variable(_)) => {
            part.shared.remove(rival.option.key);
        }
        Some(rival) => {
            part.shared.remove("hint");
            warnings.push(hint.warning(format!("is ignored: --{} says how cores are used", rival.option.long)));
        }
        // Slurm does not hold a job that counts its tasks to one on a socket.
        None if hint.text() == "memory_bound" && part.size.least_tasks() > Some(part.size.least_nodes()) => {
            part.set("hint", "nomultithread", hint);
        }
        None => {}
    }
}

fn check_plane(settings: &Settings, part: &JobSpec, named: u64) -> Result<(), Error> {
    let Some(setting) = settings.get("distribution") else { return Ok(()) };
    let Ok(Distribution { nodes: Some(OverNodes::Plane(size)), .. }) = setting.text().parse() else { return Ok(()) };
    let nodes = part.size.nodes.map_or(named.max(1), |nodes| nodes.least);
    let tasks = part.size.tasks.unwrap_or(nodes.saturating_mul(part.size.tasks_per_node.unwrap_or(1)));
    if (nodes - 1).saturating_mul(size.into()) < tasks {
        return Ok(());
    }
    let advice = format!("{tasks} tasks in turns of {size} leave one of {nodes} nodes empty; ask for fewer nodes");
    Err(setting.error("error: Too few processes for the requested {plane,node} distribution", advice))
}

/// `--resources`, and the licences and generic resources of `--tres-per-task`. The job's tasks must be settled.
pub(super) fn apply_resources(settings: &Settings, part: &mut JobSpec) -> Result<(), Error> {
    let mut more = Vec::from_iter(settings.get("resources").map(|setting| (setting, setting.text().to_owned())));
    for (setting, item) in
        settings.get("tres-per-task").iter().flat_map(|it| it.text().split(',').map(move |item| (*it, item)))
    {
        let Some((kind, resource)) = item.split_once('/') else { continue };
        let Some(&entry) = parse_gres(resource).unwrap_or_default().first() else { continue };
        let name = entry.model.map_or(entry.name.to_owned(), |model| format!("{}:{model}", entry.name));
        let unknown =
            |what: &str| setting.error(INVALID, format!("{name} for each task needs a fixed number of {what}"));
        if kind == "license" {
            let on_each = || Some(part.size.least_tasks().unwrap_or(part.size.least_nodes()));
            let is_fixed = part.size.nodes.is_none() || part.size.exact_nodes().is_some();
            let tasks = part.size.tasks.or_else(|| on_each().filter(|_| is_fixed));
            let tasks = tasks.ok_or_else(|| unknown("tasks; add --ntasks"))?;
            more.push((setting, format!("{name}:{}", entry.count.saturating_mul(tasks))));
        } else {
            let tasks = part.size.exact_tasks_per_node().or(part.size.tasks_per_node);
            let tasks = tasks.ok_or_else(|| unknown("tasks on a node; add --ntasks-per-node"))?;
            let own = format!("{name}:{}", entry.count.saturating_mul(tasks));
            part.set("gres", part.size.gres.as_ref().map_or(own.clone(), |others| format!("{others},{own}")), setting);
        }
    }
    for (setting, list) in more {
        let all = part.text("licenses").map_or(list.clone(), |own| format!("{own},{list}"));
        let all = licenses::parse(&all)
            .map_err(|error| Error::submission(INVALID_LICENSE, error.to_string()).at(&setting.origin))?;
        part.set("licenses", licenses::format(&all), setting);
    }
    Ok(())
}
