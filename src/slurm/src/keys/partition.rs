//! The keys that only a partition has.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::form::{self, Done, Field};
use super::notes::{Effect, Notes};
use super::objects::{Kind, ROOT};
use super::record::{Record, spells};
use super::spec::{clear, set, texts};

/// The most nodes that a node selector can name.
pub(crate) const MAX_NAMED_NODES: usize = 1000;
pub(crate) const HOST_NAME: &str = "kubernetes.io/hostname";
/// The first of these that is given counts.
pub(crate) const DEFAULT_MEMORY: &str = "DefMemPerCPU|DefMemPerNode|DefMemPerGPU";
pub(crate) const ONE_TASK: &str = "CR_ONE_TASK_PER_CORE";

/// What a partition's nodes have if it does not name them.
pub(crate) fn label(partition: &str) -> String {
    format!("partition.hpcq.io/{partition}")
}

pub(crate) fn select_by_label(partition: &str) -> Value {
    json!({"matchLabels": {label(partition): "true"}})
}

pub(crate) fn select_by_name(hosts: impl serde::Serialize) -> Value {
    json!({"matchExpressions": [{"key": HOST_NAME, "operator": "In", "values": hosts}]})
}

pub(super) fn state(field: &mut Field) -> Done {
    if field.pair.is(&["inactive"]) {
        field.pair.note(field.notes, "becomes Down, which starts no job but lets new ones wait");
    }
    let states = [("up", ""), ("down", "Down"), ("drain", "Draining"), ("inactive", "Down")];
    field.choice(&states, "write UP, DOWN, DRAIN or INACTIVE")
}

/// The old key for both the tier and the factor.
pub(super) fn priority(field: &mut Field) -> Done {
    set(field.spec, "priorityTier", field.pair.number()?);
    form::count(field)
}

pub(super) fn cpu_bind(field: &mut Field) -> Done {
    field.set(field.pair.cpu_bind()?)
}

/// A partition has one default for memory, so this takes the place of the other forms.
pub(super) fn default_memory(field: &mut Field) -> Done {
    let megabytes = field.pair.memory()?.filter(|amount| *amount > 0);
    if megabytes.is_some() {
        ["defaults.memory", "defaults.memoryPerCpu", "defaults.memoryPerGpu"]
            .into_iter()
            .for_each(|other| clear(field.spec, other));
    }
    field.set(megabytes.map(hpcq_types::memory::quantity))
}

/// hpcq limits a job's memory on all its nodes together, which is the same only for jobs of one node.
pub(super) fn memory_per_node(field: &mut Field) -> Done {
    let megabytes = field.pair.memory()?.filter(|most| *most > 0);
    if field.spec["perJob"]["nodes"] == 1 {
        return field.set(megabytes.map(hpcq_types::memory::quantity));
    } else if megabytes.is_some() {
        field.pair.add(field.notes, Effect::Loosens, "that needs MaxNodes=1; a SubmissionRule can refuse such jobs");
    }
    Ok(())
}

pub(super) fn allocation_unit(field: &mut Field) -> Done {
    for item in field.pair.items().filter(|_| !field.pair.is_unset()) {
        let lower = item.to_ascii_lowercase();
        let unit = match lower.trim_end_matches("_memory") {
            "cr_cpu" => "Thread",
            "cr_core" => "Core",
            "cr_socket" => "Socket",
            "cr_board" => "Board",
            "cr" => "Memory",
            _ if item.eq_ignore_ascii_case(ONE_TASK) => continue,
            _ => {
                field.pair.skip(field.notes, item);
                continue;
            }
        };
        field.spec["allocationUnit"] = unit.into();
        field.spec["allocateMemory"] = lower.ends_with("_memory").into();
    }
    Ok(())
}

pub(super) fn oversubscribe(field: &mut Field) -> Done {
    const ADVICE: &str = "write NO, EXCLUSIVE, or YES or FORCE with a count of jobs, such as FORCE:2";
    let (pair, text) = (field.pair, field.pair.value.to_ascii_lowercase());
    let (mode, jobs) = text.split_once(':').unwrap_or((&text, "4"));
    let jobs: u32 = jobs.parse().map_err(|_| pair.error(ADVICE))?;
    // Where a cluster has only whole nodes, NO leaves that as it is.
    if mode == "exclusive" || field.objects.are_live {
        set(field.spec, "exclusive", (mode == "exclusive").then_some(true));
    }
    let unit = field.spec["allocationUnit"].as_str().unwrap_or("Core");
    let shares_cores = field.spec["exclusive"] != true && ["Core", "Thread"].contains(&unit);
    let is_on_request = mode == "yes" && jobs > 1 && shares_cores;
    if is_on_request || field.spec["oversubscribeOnRequest"] == true {
        set(field.spec, "oversubscribeOnRequest", is_on_request.then_some(true));
    }
    match mode {
        "force" | "yes" if jobs > 1 && shares_cores => return field.set(Some(jobs)),
        "force" | "yes" if jobs > 1 => pair.add(field.notes, Effect::Dropped, "only cores and threads can be shared"),
        "no" | "exclusive" | "force" | "yes" => {}
        _ => return Err(pair.error(ADVICE)),
    }
    field.set(None::<Value>)
}

/// A restriction that hpcq lacks closes the partition, rather than opening it to all.
pub(super) fn closed(field: &mut Field) -> Done {
    if field.pair.is_yes()? {
        close(field);
    }
    Ok(())
}

fn close(field: &mut Field) {
    field.spec["allowUsers"] = json!([]);
    field.pair.add(field.notes, Effect::Dropped, "the partition is open to nobody until allowUsers lists its users");
}

/// hpcq has only lists of what is allowed, so this becomes a list of all the others.
pub(super) fn denied(field: &mut Field, kind: Kind) -> Done {
    let (pair, objects) = (field.pair, field.objects);
    // Slurm, too, passes over it beside a list of what is allowed.
    if pair.is_unset() || !objects.are_live && !field.spec[field.path].is_null() {
        return Ok(());
    } else if objects.of_kind(kind).next().is_none() {
        close(field);
        return Ok(());
    }
    let names = pair.items().map(|name| field.reference(kind, name)).collect::<Result<Vec<_>, _>>()?;
    let denied: BTreeSet<_> = names.iter().filter_map(|name| objects.find(kind, name)).collect();
    let lineage = |name: &str| if kind == Kind::Account { objects.lineage(name) } else { vec![name.to_owned()] };
    // An allowed account brings those below it, so one above a denied account must be left out too.
    let above: BTreeSet<_> = denied.iter().flat_map(|name| lineage(name)).collect();
    let allowed = &field.spec[field.path];
    let was_open = |name: &String| {
        let mut listed = texts(allowed).filter_map(|own| objects.find(kind, own));
        allowed.is_null() || listed.any(|own| lineage(name).contains(&own))
    };
    let is_open = |name: &String| {
        name != ROOT && !above.contains(name) && !lineage(name).iter().any(|it| denied.contains(it)) && was_open(name)
    };
    let open = objects.names(kind).into_iter().filter(is_open);
    let open: Vec<_> = open.map(|name| objects.slurm_name(kind, &name).to_owned()).collect();
    pair.note(field.notes, &format!("becomes {}, a list of the others that there are now", field.path));
    field.set(Some(open))
}

/// Notes the forms of the default memory that another on the same line takes the place of.
pub(crate) fn note_unused_memory(record: &Record, notes: &mut Notes) {
    let given = |key| record.pairs.iter().rfind(|pair| spells(key, &pair.key) && !pair.is_unset() && !pair.is(&["0"]));
    for pair in DEFAULT_MEMORY.split('|').filter_map(given).skip(1) {
        pair.add(notes, Effect::Dropped, "a partition has one default for memory");
    }
}
