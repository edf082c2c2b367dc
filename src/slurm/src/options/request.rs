//! From options to the fields of an HpcJob.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{hostlist, memory};
use serde_json::{Map, Value, json};

use super::{Context, Effect, Error, Origin, Setting, Settings, Warning, begin, echo, gpus};
use crate::pasted;

/// The job itself and its further components.
pub const MOST_PARTS: usize = 16;
/// A container with less cannot start.
const LEAST_MEGABYTES: u64 = 16;

/// The fields that each part of a heterogeneous job has of its own.
const OWN_FIELDS: [&str; 9] =
    ["nodes", "tasks", "tasksPerNode", "cpusPerTask", "memory", "memoryPerCpu", "gpus", "gres", "constraint"];
/// The fields that any part may set for the whole job, with no effect on the size of the others.
const COMMON_FIELDS: [&str; 8] = ["time", "account", "qos", "image", "begin", "hold", "requeue", "dependency"];
/// The first part's stand for all, and nothing is lost if another's differ.
const LABEL_FIELDS: [&str; 6] = ["jobName", "comment", "output", "error", "mailType", "mailUser"];

/// An HpcJob's spec, holding only what was asked for.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub fields: Map<String, Value>,
    /// The option that each field comes from.
    pub sources: BTreeMap<String, Setting>,
}

impl Part {
    pub(crate) fn set(&mut self, field: &str, value: impl Into<Value>, source: &Setting) {
        self.fields.insert(field.to_owned(), value.into());
        self.sources.insert(field.to_owned(), source.clone());
    }

    pub(super) fn set_default(&mut self, field: &str, value: impl Into<Value>, source: &Setting) {
        if !self.fields.contains_key(field) {
            self.set(field, value, source);
        }
    }

    pub(super) fn number(&self, field: &str) -> Option<u64> {
        self.fields.get(field)?.as_u64()
    }

    /// The least and the most.
    pub(super) fn nodes(&self) -> Option<(u64, u64)> {
        self.number("nodes").map(|count| (count, count)).or_else(|| {
            let (least, most) = self.fields.get("nodes")?.as_str()?.split_once('-')?;
            least.parse().ok().zip(most.parse().ok())
        })
    }

    pub(super) fn least_nodes(&self) -> u64 {
        self.nodes().map_or(1, |(least, _)| least)
    }

    pub(super) fn tasks(&self) -> Option<u64> {
        self.number("tasks").or_else(|| Some(self.number("tasksPerNode")?.saturating_mul(self.least_nodes())))
    }

    pub(super) fn least_tasks_per_node(&self) -> u64 {
        let most_nodes = self.nodes().map_or(1, |(_, most)| most);
        self.number("tasksPerNode").or_else(|| Some(self.number("tasks")? / most_nodes)).unwrap_or(1).max(1)
    }
}

/// The spec of a job with these parts, of which there is at least one.
pub fn build(parts: &[Settings], context: &Context, warnings: &mut Vec<Warning>) -> Result<Part, Error> {
    let repeated = echo::variables(parts);
    let mut parts =
        parts.iter().map(|settings| build_part(settings, context, warnings)).collect::<Result<Vec<_>, _>>()?;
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
    for Part { fields, sources } in others {
        let (own, shared): (Map<_, _>, Map<_, _>) =
            fields.into_iter().partition(|(field, _)| OWN_FIELDS.contains(&&**field));
        for (field, value) in shared {
            if let Some(source) = sources.get(&field) {
                share(&mut job, &field, value, source, warnings)?;
            }
        }
        components.push(own);
    }
    job.fields.insert("components".to_owned(), components.into());
    Ok(job)
}

/// Takes in what a later part says of the whole job.
fn share(
    job: &mut Part,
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

fn build_part(settings: &Settings, context: &Context, warnings: &mut Vec<Warning>) -> Result<Part, Error> {
    let mut part = Part::default();
    for setting in settings.iter() {
        match setting.option.effect {
            Effect::Field => part.set(setting.option.key, setting.value.clone(), setting),
            Effect::Indirect => {}
            Effect::Ignored => warnings.push(setting.warning(format!("is ignored: {}", setting.option.help))),
            Effect::Refused => return Err(setting.unsupported(setting.option.help)),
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
    if let Some((setting, least)) = settings.get("mincpus").zip(settings.number("mincpus")) {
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

fn apply_memory(settings: &Settings, part: &mut Part, warnings: &mut Vec<Warning>) -> Result<(), Error> {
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

fn fit_nodes_to_tasks(part: &mut Part, warnings: &mut Vec<Warning>) -> Result<(), Error> {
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

fn apply_node_lists(settings: &Settings, context: &Context, part: &mut Part) -> Result<(), Error> {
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

fn apply_locality(settings: &Settings, part: &mut Part, warnings: &mut Vec<Warning>) {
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
