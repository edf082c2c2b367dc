//! From settings to the spec of an HpcJob.
//!
//! Most options are one field each, which the table names. The code here is for those that bear on one another.

mod gpu_counts;
mod gpus;
mod nodes;
mod spec;
mod tasks;

use std::collections::BTreeMap;

use hpcq_types::memory;
use itertools::Itertools;

pub use self::nodes::hosts;
use self::spec::Command;
pub use self::spec::JobSpec;
use crate::options::{Context, Effect, Error, Origin, Setting, Settings, Value, Warning, begin};

/// The most components of a heterogeneous job, counting the first.
const MAX_COMPONENTS: usize = 16;
/// A container with less cannot start.
pub(crate) const LEAST_MEGABYTES: u64 = 16;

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
    build_for(Command::Allocating, parts, context, warnings)
}

/// The same for `srun`, which counts a job's tasks a little differently.
pub fn build_for_srun(parts: &[Settings], context: &Context, warnings: &mut Vec<Warning>) -> Result<JobSpec, Error> {
    build_for(Command::Srun, parts, context, warnings)
}

fn build_for(
    command: Command,
    parts: &[Settings],
    context: &Context,
    warnings: &mut Vec<Warning>,
) -> Result<JobSpec, Error> {
    let built: Vec<_> =
        parts.iter().map(|settings| build_component(command, settings, context, warnings)).try_collect()?;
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
    for mut part in built {
        gpus::fold_into_component(&mut part);
        let JobSpec { mut size, shared, sources, container, .. } = part;
        if !container.is_default() && container != job.container {
            let advice = "all components share one container; give srun in the job another for each part of a step";
            return Err(Error::submission("Invalid container specification", advice));
        }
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

fn build_component(
    command: Command,
    settings: &Settings,
    context: &Context,
    warnings: &mut Vec<Warning>,
) -> Result<JobSpec, Error> {
    let mut part = JobSpec::default();
    for setting in settings.iter() {
        setting.check_effect(warnings)?;
        if setting.option.effect == Effect::Field {
            part.set(setting.option.key, setting.value.clone(), setting);
        }
    }
    part.container = settings.container(context.directory);
    // An image in a file runs inside the partition's default image.
    if part.container.image_file.is_some() {
        part.shared.remove("image");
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
    let named = nodes::apply_lists(settings, context, &mut part)?;
    nodes::apply_choice(settings, context, &mut part, warnings)?;
    tasks::apply(settings, &mut part, named, command, warnings)?;
    gpus::apply(settings, &mut part, named, command, warnings)?;
    tasks::apply_resources(settings, &mut part)?;
    nodes::check_segments(&part)?;
    Ok(part)
}

fn absolute(directory: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { directory };
    let steps: Vec<_> = start.split('/').chain(path.split('/')).filter(|step| !["", "."].contains(step)).collect();
    format!("/{}", steps.join("/"))
}

fn apply_memory(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    if let Some((setting, megabytes @ 1..)) = settings.with_number("tmp") {
        part.set("tmp", memory::quantity(megabytes.max(LEAST_MEGABYTES)), setting);
    }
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
