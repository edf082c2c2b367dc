//! From settings to the spec of an HpcJob.
//!
//! Most options are one field each, which the table names. The code here is for those that bear on one another.

mod gpus;
mod spec;

use std::collections::{BTreeMap, BTreeSet};

use hpcq_protocol::mistake::NO_SUCH_NODES;
use hpcq_types::{hostlist, memory};
use itertools::Itertools;

pub use self::spec::JobSpec;
use crate::options::{Context, Effect, Error, Nodes, Origin, Setting, Settings, Value, Warning, begin, gres};
use crate::pasted;

/// The most components of a heterogeneous job, counting the first.
const MAX_COMPONENTS: usize = 16;
/// A container with less cannot start.
const LEAST_MEGABYTES: u64 = 16;

/// The fields that any component may set for the whole job, with no effect on the size of the others.
const COMMON_FIELDS: [&str; 11] = [
    "deadline",
    "killOnInvalidDependency",
    "wckey",
    "time",
    "account",
    "qos",
    "image",
    "begin",
    "hold",
    "requeue",
    "dependency",
];
/// The fields that only describe the job. The first component's are kept, and others that differ draw a warning.
const LABEL_FIELDS: [&str; 6] = ["jobName", "comment", "output", "error", "mailType", "mailUser"];

pub(crate) fn check_component_count(count: usize) -> Result<(), Error> {
    if count > MAX_COMPONENTS {
        let advice = format!("a job may have {MAX_COMPONENTS} components; merge those of one shape");
        return Err(Error::submission("Too many components", advice));
    }
    Ok(())
}

/// The spec of a job, from the settings of each of its components. There is at least one.
pub(crate) fn build(parts: &[Settings], context: &Context, warnings: &mut Vec<Warning>) -> Result<JobSpec, Error> {
    let built: Vec<_> = parts.iter().map(|settings| build_component(settings, context, warnings)).try_collect()?;
    let mut built = built.into_iter();
    let mut job = JobSpec { env: repeated_in_variables(parts), ..built.next().unwrap_or_default() };
    job.submitter.directory = context.directory.to_owned();
    if let [first, others @ ..] = parts
        && let Some(array) = others.iter().find_map(|part| part.get("array")).or(first.get("array"))
        && !others.is_empty()
    {
        let advice = "a heterogeneous job cannot be an array; submit it once for each index";
        return Err(Error::submission("Invalid job array specification", advice).at(&array.origin));
    }
    for JobSpec { mut size, shared, sources, .. } in built {
        for (field, value) in shared {
            merge_into_job(&mut job, field, value, &sources[field], warnings)?;
        }
        // A component's memory cannot be a number.
        if size.memory == Some(Value::Number(0)) {
            size.memory = Some("all".into());
        }
        job.components.push(size);
    }
    Ok(job)
}

/// The variables in which Slurm repeats options as they were typed. Those without `_HET_GROUP_` are the first part's.
///
/// They go in the job's `env`, since its other fields cannot tell: `--gres=gpu:2` and `--gpus-per-node=2` are the same
/// job, but only the second sets a variable.
fn repeated_in_variables(parts: &[Settings]) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (index, settings) in parts.iter().enumerate() {
        for (setting, name) in settings.iter().filter_map(|setting| Some((setting, setting.option.repeated_in?))) {
            let text = setting.value.as_u64().map_or_else(|| setting.text().to_owned(), |count| count.to_string());
            variables.extend((parts.len() > 1).then(|| (format!("{name}_HET_GROUP_{index}"), text.clone())));
            variables.extend((index == 0).then_some((name.to_owned(), text)));
        }
    }
    variables
}

/// Merges a field of a later component that can only hold for the whole job.
fn merge_into_job(
    job: &mut JobSpec,
    field: &'static str,
    value: Value,
    source: &Setting,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let in_script = |setting: &Setting| matches!(setting.origin, Origin::Line(..));
    match job.sources.get(field) {
        // The job holds the licences of all its components, and the counts of a repeated name add up.
        _ if let ("licenses", Value::Text(more)) = (field, &value) => {
            let all =
                if let Some(Value::Text(own)) = job.shared.get(field) { format!("{own},{more}") } else { more.clone() };
            job.set(field, all, source);
        }
        Some(first) if job.shared.get(field) == Some(&value) || in_script(source) && !in_script(first) => {}
        None if COMMON_FIELDS.contains(&field) || LABEL_FIELDS.contains(&field) => job.set(field, value, source),
        Some(_) if LABEL_FIELDS.contains(&field) => {
            warnings.push(source.warning("is ignored: the first component's stands for the whole job"));
        }
        _ => return Err(source.unsupported("all components share it; give it once, before the first separator")),
    }
    Ok(())
}

fn build_component(settings: &Settings, context: &Context, warnings: &mut Vec<Warning>) -> Result<JobSpec, Error> {
    let mut part = JobSpec::default();
    for setting in settings.iter() {
        setting.check_effect(warnings)?;
        if setting.option.effect == Effect::Field {
            part.set(setting.option.key, setting.value.clone(), setting);
        }
    }
    if let Some(setting) = settings.get("workingDir") {
        part.set("workingDir", absolute(context.directory, setting.text()), setting);
    }
    for field in ["begin", "deadline"] {
        if let Some(setting) = settings.get(field) {
            let bad = || setting.invalid(begin::FORMS).usage();
            part.set(field, begin::parse(setting.text(), &context.now).ok_or_else(bad)?, setting);
        }
    }
    if let Some(setting @ Setting { value: Value::List(counts), .. }) = settings.get("extra-node-info") {
        for (field, count) in ["socketsPerNode", "coresPerSocket", "threadsPerCore"].into_iter().zip(counts) {
            count.as_u64().into_iter().for_each(|count| part.set_default(field, count, setting));
        }
    }
    apply_memory(settings, &mut part, warnings)?;
    fit_nodes_to_tasks(settings, &mut part, warnings)?;
    apply_node_lists(settings, context, &mut part)?;
    gpus::apply(settings, &mut part, warnings)?;
    if let Some(setting) = part.sources.get("memoryPerGpu")
        && !(part.size.gpus.is_some() || part.shared.contains_key("exclusive"))
    {
        return Err(setting.error(gres::INVALID, "--mem-per-gpu needs GPUs to count; ask for some, or use --mem"));
    }
    apply_locality(settings, &mut part, warnings);
    if let Some((setting, least)) = settings.with_number("mincpus") {
        let each = least.div_ceil(part.size.least_tasks_per_node());
        if each > part.size.cpus_per_task.unwrap_or(1) {
            part.set("cpusPerTask", each, setting);
        }
    }
    Ok(part)
}

fn absolute(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let steps: Vec<_> = start.split('/').chain(path.split('/')).filter(|step| !["", "."].contains(step)).collect();
    format!("/{}", steps.join("/"))
}

fn apply_memory(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    let forms = [("mem", "memory"), ("mem-per-cpu", "memoryPerCpu"), ("mem-per-gpu", "memoryPerGpu")];
    let mut given =
        forms.into_iter().filter_map(|(key, field)| Some((field, settings.get(key)?, settings.number(key)?)));
    let Some((field, setting, megabytes)) = given.next() else { return Ok(()) };
    if let Some((_, other, _)) = given.next() {
        let headline = "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.";
        let advice = format!("keep either --{} or --{}", setting.option.long, other.option.long);
        return Err(if other.origin == Origin::CommandLine { setting } else { other }.error(headline, advice));
    }
    match megabytes {
        0 => part.set("memory", megabytes, setting),
        _ => part.set(field, memory::quantity(megabytes.max(LEAST_MEGABYTES)), setting),
    }
    if (1..LEAST_MEGABYTES).contains(&megabytes) {
        let text = format!("was raised from {megabytes}M to {LEAST_MEGABYTES}M, the least that a container starts in");
        warnings.push(setting.warning(text));
    }
    Ok(())
}

fn fit_nodes_to_tasks(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    let Some((Nodes { least, most }, (source, tasks))) = part.size.nodes.zip(settings.with_number("tasks")) else {
        return Ok(());
    };
    if tasks < least {
        let text = format!("can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}");
        warnings.push(Warning::new(&Origin::CommandLine, text));
        part.set_node_count(tasks, source);
    }
    match part.size.tasks_per_node {
        Some(each) if tasks > each * most => {
            let advice =
                format!("{tasks} tasks do not fit on {most} nodes at {each} a node; leave out one of the three");
            Err(Error::submission(NO_SUCH_NODES, advice).at(&source.origin))
        }
        _ => Ok(()),
    }
}

/// The names in a host list, or in the file that holds one. As in Slurm, a list with a slash in it is a file's name.
pub fn hosts(list: &str, is_file: bool, read: &dyn Fn(&str) -> Result<String, String>) -> Result<Vec<String>, String> {
    let mut list = list.to_owned();
    if is_file || list.contains('/') {
        let text = read(&list).map_err(|cause| format!("cannot read {list}: {cause}"))?;
        list = pasted::mend_line_ends(&text).lines().filter_map(|line| line.split('#').next()).join(",");
    }
    hostlist::expand(&list).map_err(|error| error.to_string())
}

fn apply_node_lists(settings: &Settings, context: &Context, part: &mut JobSpec) -> Result<(), Error> {
    let invalid =
        |advice, setting: &Setting| Error::submission("Invalid node name specified", advice).at(&setting.origin);
    let mut read = |field| {
        let Some(setting) = settings.get(field) else { return Ok(BTreeSet::new()) };
        let names = hosts(setting.text(), setting.option.long == "nodefile", context.read);
        let names = names.map_err(|advice| invalid(advice, setting))?.into_iter().unique().collect_vec();
        if !names.is_empty() {
            part.set(field, hostlist::compress(&names), setting);
        }
        Ok::<_, Error>(BTreeSet::from_iter(names))
    };
    let (required, excluded) = (read("nodeList")?, read("excludeNodes")?);
    let Some(setting) = settings.get("nodeList") else { return Ok(()) };
    if let Some(name) = required.intersection(&excluded).next() {
        return Err(invalid(format!("{name} is both asked for and excluded; take it off one list"), setting));
    }
    match part.size.nodes {
        Some(Nodes { most, .. }) if required.len() as u64 > most => Err(setting.error(
            format!("error: invalid number of nodes (-N {}-{most})", required.len()),
            "the job gets every node that it names; name fewer, or --exclude the others",
        )),
        _ => Ok(()),
    }
}

fn apply_locality(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) {
    let node = settings.text("gres-flags").map(str::to_owned);
    if let Some(setting @ Setting { value: Value::Switches { count, waits }, .. }) = settings.get("switches") {
        part.set("locality", Value::Locality { node, network: Some("Preferred"), domains: Some(*count) }, setting);
        warnings.extend(waits.then(|| setting.warning("is a preference, and the job does not wait for it")));
    } else if let Some(setting) = settings.get("gres-flags") {
        part.set("locality", Value::Locality { node, network: None, domains: None }, setting);
    }
}
