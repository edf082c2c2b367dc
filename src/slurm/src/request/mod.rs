//! From settings to the fields of an HpcJob.
//!
//! Most options are one field each, which the table names. The code here is for those that bear on one another.

mod echo;
mod gpus;
mod spec;

use std::collections::BTreeSet;

use hpcq_types::{hostlist, memory};
use serde_json::{Map, Value, json};

pub use self::spec::JobSpec;
use crate::options::{Context, Effect, Error, Origin, Setting, Settings, Warning, begin};
use crate::pasted;

/// The most components of a heterogeneous job, counting the first.
const MAX_COMPONENTS: usize = 16;
/// A container with less cannot start.
const LEAST_MEGABYTES: u64 = 16;

/// The fields that each component of a heterogeneous job has of its own.
const OWN_FIELDS: [&str; 9] =
    ["nodes", "tasks", "tasksPerNode", "cpusPerTask", "memory", "memoryPerCpu", "gpus", "gres", "constraint"];
/// The fields that any component may set for the whole job, with no effect on the size of the others.
const COMMON_FIELDS: [&str; 8] = ["time", "account", "qos", "image", "begin", "hold", "requeue", "dependency"];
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
    let repeated = echo::variables(parts);
    let mut parts =
        parts.iter().map(|settings| build_component(settings, context, warnings)).collect::<Result<Vec<_>, _>>()?;
    let others = parts.split_off(parts.len().min(1));
    let mut job = parts.pop().unwrap_or_default();
    if !repeated.is_empty() {
        job.fields.insert("env".to_owned(), json!(repeated));
    }
    if others.is_empty() {
        return Ok(job);
    }
    if let Some(array) = others.iter().chain([&job]).find_map(|part| part.sources.get("array")) {
        let advice = "a heterogeneous job cannot be an array; submit it once for each index";
        return Err(Error::submission("Invalid job array specification", advice).at(&array.origin));
    }
    let mut components = Vec::new();
    for JobSpec { fields, sources } in others {
        let (own, shared): (Map<_, _>, Map<_, _>) =
            fields.into_iter().partition(|(field, _)| OWN_FIELDS.contains(&&**field));
        for (field, value) in shared {
            if let Some(source) = sources.get(&field) {
                merge_into_job(&mut job, &field, value, source, warnings)?;
            }
        }
        components.push(own);
    }
    job.fields.insert("components".to_owned(), components.into());
    Ok(job)
}

/// Merges a field of a later component that can only hold for the whole job.
fn merge_into_job(
    job: &mut JobSpec,
    field: &str,
    value: Value,
    source: &Setting,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let in_script = |setting: &Setting| matches!(setting.origin, Origin::Line(..));
    match job.sources.get(field) {
        Some(first) if job.fields.get(field) == Some(&value) || in_script(source) && !in_script(first) => {}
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
    if let Some(setting) = settings.get("begin") {
        let bad = || setting.error("error: Invalid --begin specification", begin::FORMS).usage();
        part.set("begin", begin::parse(setting.text(), &context.now).ok_or_else(bad)?, setting);
    }
    if let Some(setting) = settings.get("extra-node-info") {
        let counts = setting.value.as_array().into_iter().flatten().map(Value::as_u64);
        for (field, count) in ["socketsPerNode", "coresPerSocket", "threadsPerCore"].into_iter().zip(counts) {
            count.into_iter().for_each(|count| part.set_default(field, count, setting));
        }
    }
    apply_memory(settings, &mut part, warnings)?;
    fit_nodes_to_tasks(&mut part, warnings)?;
    apply_node_lists(settings, context, &mut part)?;
    gpus::apply(settings, &mut part, warnings)?;
    if let Some(setting) = part.sources.get("memoryPerGpu")
        && !["gpus", "exclusive"].iter().any(|field| part.fields.contains_key(*field))
    {
        let headline = "error: Invalid generic resource (gres) specification";
        return Err(setting.error(headline, "--mem-per-gpu needs GPUs to count; ask for some, or use --mem"));
    }
    apply_locality(settings, &mut part, warnings);
    if let Some((setting, least)) = settings.with_number("mincpus") {
        let each = least.div_ceil(part.least_tasks_per_node());
        if each > part.number("cpusPerTask").unwrap_or(1) {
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
        0 => part.set("memory", 0, setting),
        _ => part.set(field, memory::quantity(megabytes.max(LEAST_MEGABYTES)), setting),
    }
    if (1..LEAST_MEGABYTES).contains(&megabytes) {
        let text = format!("was raised from {megabytes}M to {LEAST_MEGABYTES}M, the least that a container starts in");
        warnings.push(setting.warning(text));
    }
    Ok(())
}

fn fit_nodes_to_tasks(part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    let (Some((least, most)), Some(tasks)) = (part.nodes(), part.number("tasks")) else { return Ok(()) };
    let Some(source) = part.sources.get("tasks").cloned() else { return Ok(()) };
    if tasks < least {
        let text = format!("can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}");
        warnings.push(Warning::new(&Origin::CommandLine, text));
        part.set("nodes", tasks, &source);
    }
    match part.number("tasksPerNode") {
        Some(each) if tasks > each * most => {
            let advice =
                format!("{tasks} tasks do not fit on {most} nodes at {each} a node; leave out one of the three");
            Err(Error::submission("Requested node configuration is not available", advice).at(&source.origin))
        }
        _ => Ok(()),
    }
}

/// As in Slurm, a list with a slash in it is the name of a file.
fn read_nodes(setting: &Setting, context: &Context) -> Result<Vec<String>, Error> {
    let invalid = |advice: String| Error::submission("Invalid node name specified", advice).at(&setting.origin);
    let mut list = setting.text().to_owned();
    if setting.option.long == "nodefile" || list.contains('/') {
        let text = (context.read)(&list).map_err(|cause| invalid(format!("cannot read {list}: {cause}")))?;
        let text = pasted::mend_line_ends(&text);
        list = text.lines().filter_map(|line| line.split('#').next()).collect::<Vec<_>>().join(",");
    }
    let mut names = hostlist::expand(&list).map_err(|error| invalid(error.to_string()))?;
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

fn apply_node_lists(settings: &Settings, context: &Context, part: &mut JobSpec) -> Result<(), Error> {
    let mut read = |field| {
        let Some(setting) = settings.get(field) else { return Ok(BTreeSet::new()) };
        let names = read_nodes(setting, context)?;
        if !names.is_empty() {
            part.set(field, hostlist::compress(&names), setting);
        }
        Ok::<_, Error>(BTreeSet::from_iter(names))
    };
    let (required, excluded) = (read("nodeList")?, read("excludeNodes")?);
    let Some(setting) = settings.get("nodeList") else { return Ok(()) };
    if let Some(name) = required.intersection(&excluded).next() {
        let advice = format!("{name} is both asked for and excluded; take it off one list");
        return Err(Error::submission("Invalid node name specified", advice).at(&setting.origin));
    }
    match part.nodes() {
        Some((_, most)) if required.len() as u64 > most => Err(setting.error(
            format!("error: invalid number of nodes (-N {}-{most})", required.len()),
            "the job gets every node that it names; name fewer, or --exclude the others",
        )),
        _ => Ok(()),
    }
}

fn apply_locality(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) {
    let mut locality = json!({});
    if let Some(setting) = settings.get("gres-flags") {
        locality["node"] = setting.value.clone();
        part.set("locality", locality.clone(), setting);
    }
    if let Some(setting) = settings.get("switches") {
        locality["network"] = "Preferred".into();
        locality["domains"] = setting.value["count"].clone();
        part.set("locality", locality, setting);
        if setting.value["waits"] == true {
            warnings.push(setting.warning("is a preference, and the job does not wait for it"));
        }
    }
}
