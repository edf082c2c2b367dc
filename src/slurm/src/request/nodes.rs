//! The options that name a job's nodes, or say which it takes and whom it shares them with.

use std::collections::BTreeSet;

use hpcq_types::constraint::Constraint;
use hpcq_types::hostlist;
use itertools::Itertools;

use super::spec::JobSpec;
use crate::options::commands::SBATCH;
use crate::options::{Context, Error, Origin, Setting, Settings, Value, Warning};
use crate::pasted;

/// The names in a host list, or in the file that holds one. As in Slurm, a list with a slash in it is a file's name.
pub fn hosts(list: &str, is_file: bool, read: &dyn Fn(&str) -> Result<String, String>) -> Result<Vec<String>, String> {
    let mut list = list.to_owned();
    if is_file || list.contains('/') {
        let text = read(&list).map_err(|cause| format!("cannot read {list}: {cause}"))?;
        list = pasted::mend_line_ends(&text).lines().filter_map(|line| line.split('#').next()).join(",");
    }
    hostlist::expand(&list).map_err(|error| error.to_string())
}

fn invalid_name(advice: String, origin: &Origin) -> Error {
    Error::submission("Invalid node name specified", advice).at(origin)
}

/// Sets the lists of nodes, and returns how many different nodes the job names.
pub(super) fn apply_lists(settings: &Settings, context: &Context, part: &mut JobSpec) -> Result<u64, Error> {
    let read = |field| {
        let Some(setting) = settings.get(field) else { return Ok(Vec::new()) };
        let is_file = setting.option.long == "nodefile";
        hosts(setting.text(), is_file, context.read).map_err(|advice| match is_file {
            true => setting.error("error: Invalid --nodefile node file", advice).usage(),
            false => invalid_name(advice, &setting.origin),
        })
    };
    let (mut named, excluded) = (read("nodeList")?, read("excludeNodes")?);
    let mut source = settings.get("nodeList").cloned();
    let mut arbitrary = settings.get("distribution").filter(|it| it.text().starts_with("arbitrary")).cloned();
    if let Some(file) = context.variables.get("SLURM_HOSTFILE").filter(|file| source.is_none() && !file.is_empty()) {
        let origin = Origin::Variable("SLURM_HOSTFILE".into());
        named = hosts(file, true, context.read).map_err(|advice| invalid_name(advice, &origin))?;
        named.truncate(part.size.tasks.map_or(usize::MAX, |tasks| tasks as usize));
        let of_file =
            |long| SBATCH.named(long).map(|option| Setting { option, value: Value::Unset, origin: origin.clone() });
        (source, arbitrary) = (of_file("nodelist"), arbitrary.or(of_file("distribution")));
    }
    let distinct = BTreeSet::from_iter(named.iter().cloned());
    match &arbitrary {
        Some(setting) => lay_out_by_list(part, setting, named.len() as u64, distinct.len() as u64)?,
        None => named = named.into_iter().unique().collect(),
    }
    if let Some(setting) = settings.get("excludeNodes").filter(|_| !excluded.is_empty()) {
        part.set("excludeNodes", hostlist::compress(&excluded.iter().unique().collect_vec()), setting);
    }
    if let Some(setting) = source.filter(|_| !named.is_empty()) {
        let chooses = arbitrary.is_none() && part.size.nodes.is_some_and(|nodes| nodes.most < distinct.len() as u64);
        if let Some(name) = excluded.iter().find(|name| distinct.contains(*name) && !chooses) {
            let advice = format!("{name} is both asked for and excluded; take it off one list");
            return Err(invalid_name(advice, &setting.origin));
        }
        part.set("nodeList", hostlist::compress(&named), &setting);
    }
    Ok(distinct.len() as u64)
}

/// An arbitrary distribution: the list has each task's node.
fn lay_out_by_list(part: &mut JobSpec, setting: &Setting, tasks: u64, nodes: u64) -> Result<(), Error> {
    if tasks == 0 {
        let headline =
            "error: With Arbitrary distribution you need to specify a nodelist or hostfile with the -w option";
        return Err(setting.error(headline, "list each task's node, such as -w n1,n2,n1"));
    } else if !part.allows_nodes(nodes) {
        let headline = "error: --nodes is incompatible with --distribution=arbitrary";
        return Err(setting.error(headline, "the list says which nodes; leave out --nodes"));
    } else if part.size.tasks.is_some_and(|asked| asked != tasks) {
        let advice = format!("the list has a node for each of {tasks} tasks; leave out --ntasks");
        return Err(Error::submission("Task count specification invalid", advice).at(&setting.origin));
    }
    if !part.text("distribution").is_some_and(|order| order.starts_with("arbitrary")) {
        part.set("distribution", "arbitrary", setting);
    }
    part.set("tasks", tasks, setting);
    Ok(())
}

pub(super) fn apply_choice(
    settings: &Settings,
    context: &Context,
    part: &mut JobSpec,
    warnings: &mut Vec<Warning>,
) -> Result<(), Error> {
    let mut exclusive = settings.get("exclusive");
    // Slurm 26.05 refuses the two together. In 22.05 the later won, and scripts for it have them.
    if let Some((whole, shared)) =
        exclusive.filter(|it| it.text() != "oversubscribe").zip(settings.get("oversubscribe"))
    {
        let shares =
            settings.last_of(&["exclusive", "oversubscribe"]).is_some_and(|last| last.option.key == "oversubscribe");
        let (earlier, later) = if shares { (whole, shared) } else { (shared, whole) };
        warnings.push(earlier.warning(format!("is ignored: --{} comes after it", later.option.long)));
        part.shared.remove(earlier.option.key);
        exclusive.take_if(|_| shares);
    }
    if let Some(setting) = exclusive {
        let kinds = [("user", "exclusiveUser"), ("mcs", "exclusiveMcs"), ("oversubscribe", "oversubscribe")];
        if let Some((_, field)) = kinds.into_iter().find(|(kind, _)| *kind == setting.text()) {
            part.shared.remove("exclusive");
            part.set(field, true, setting);
        }
    }
    if let Some(setting) = settings.get("threadSpec").filter(|_| settings.has("coreSpec")) {
        return Err(
            setting.error("fatal: -S/--core-spec and --thread-spec options are mutually exclusive", "keep one of them")
        );
    }
    if let Some(setting) = settings.get("batchConstraint") {
        let features = |text: Option<&str>| {
            let constraint = text.and_then(|text| text.parse::<Constraint>().ok());
            constraint.iter().flat_map(Constraint::features).map(str::to_owned).collect::<BTreeSet<_>>()
        };
        if !features(Some(setting.text())).is_subset(&features(settings.text("constraint"))) {
            let cause = "Job --batch option is invalid or not a subset of --constraint";
            return Err(Error::submission(cause, "name its features in --constraint too").at(&setting.origin));
        }
    }
    apply_locality(settings, context, part)
}

fn apply_locality(settings: &Settings, context: &Context, part: &mut JobSpec) -> Result<(), Error> {
    let node = settings.text("gres-flags").map(str::to_owned);
    if let Some(setting @ Setting { value: Value::Switches { count, wait }, .. }) = settings.get("switches") {
        let names = ["SBATCH_WAIT4SWITCH", "SALLOC_WAIT4SWITCH", "SLURM_WAIT4SWITCH"];
        let mut variables = names.iter().filter_map(|name| context.variables.get_key_value(*name));
        let mut wait = *wait;
        if let Some((name, text)) = variables.find(|(_, text)| wait.is_none() && !text.is_empty())
            && let Value::Switches { wait: given, .. } =
                Setting::read(setting.option, &format!("{count}@{text}"), &Origin::Variable(name.clone()))?.value
        {
            wait = given;
        }
        let (domains, wait) = (Some(*count), wait.map(|seconds| format!("{seconds}s")));
        part.set("locality", Value::Locality { node, network: Some("Preferred"), domains, wait }, setting);
    } else if let Some(setting) = settings.get("gres-flags") {
        part.set("locality", Value::Locality { node, network: None, domains: None, wait: None }, setting);
    }
    Ok(())
}

pub(super) fn check_segments(part: &JobSpec) -> Result<(), Error> {
    match (part.number("segment").zip(part.sources.get("segment")), part.size.exact_nodes()) {
        (Some((size, setting)), Some(nodes)) if nodes > size && !nodes.is_multiple_of(size) => Err(setting.error(
            format!(
                "fatal: --segment={size} does not fit the job size ({nodes}): node count must be evenly divisible by \
                 segment size"
            ),
            "ask for a multiple of the segment",
        )),
        _ => Ok(()),
    }
}
