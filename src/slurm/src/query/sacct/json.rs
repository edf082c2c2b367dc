//! `--json` and `--yaml`, in the schema of Slurm's data parser v0.0.45. What hpcq lacks is there, empty or unset.

use hpcq_protocol::history::Step;
use hpcq_protocol::records::{Per, Size};
use hpcq_types::{IndexSet, hostlist};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::line::Line;
use super::streams;
use super::usage::{Figure, IN, Kind, OUT};
use crate::query::document::{Document, yaml};
use crate::query::json::values::{exit_code, joined, optional, resource};
use crate::query::{Caller, job_values};

/// Slurm's start time of a job that ended without one.
const NEVER: i64 = u32::MAX as i64 - 1;
/// A document that is written a job at a time.
pub struct Jobs {
    pub document: Document,
    pub has_jobs: bool,
}

impl Jobs {
    pub fn add(&mut self, job: &Value) -> String {
        let is_first = !std::mem::replace(&mut self.has_jobs, true);
        match (self.document.is_yaml, is_first) {
            (true, true) => format!("jobs:\n  -{}", yaml(job, 2)),
            (true, false) => format!("  -{}", yaml(job, 2)),
            (false, true) => format!("{{\"jobs\": [{}", self.document.json(job)),
            (false, false) => format!(", {}", self.document.json(job)),
        }
    }

    pub fn end(&self, cluster: &str, caller: &Caller) -> String {
        let meta = self.document.meta(cluster, caller);
        if self.document.is_yaml {
            let start = if self.has_jobs { "" } else { "jobs: []\n" };
            return format!("{start}meta:{}errors: []\nwarnings: []\n", yaml(&meta, 1));
        }
        let start = if self.has_jobs { "" } else { "{\"jobs\": [" };
        format!("{start}], \"meta\": {}, \"errors\": [], \"warnings\": []}}\n", self.document.json(&meta))
    }
}

pub fn job(line: &Line, steps: &[Line], caller: &Caller) -> Value {
    let (row, job, part) = (&line.row, &line.row.job, &line.row.part);
    let own = job.private.clone().unwrap_or_default();
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    let filled = |name: &Option<String>| streams::fill(&text(name), line);
    let memory = |per| optional(job.memory_megabytes.filter(|(_, own)| *own == per).map(|(amount, _)| amount));
    let component = line.imported(|slurm| slurm.component);
    let canceller = line.entry.cancelled_by.as_ref().map(|actor| match actor.uid {
        Some(uid) if uid == job.user.uid => job.user.login.clone(),
        _ => actor.username.clone(),
    });
    let state = if line.state() == "REQUEUED" { vec!["PENDING", "REQUEUED"] } else { vec![line.state()] };
    let array = json!({
        "job_id": if job.array.is_some() { job.id } else { 0 },
        "limits": {"max": {"running": {"tasks": job.throttle.filter(|_| row.is_group).unwrap_or(0)}}},
        "task_id": optional(row.tasks.first().filter(|_| job.array.is_some() && !row.is_group)),
        "task": if job.array.is_some() && row.is_group { mask(&row.tasks) } else { String::new() },
    });
    let times = json!({
        "submission": job.submitted.as_second(),
        "eligible": line.eligible.map_or(0, Timestamp::as_second),
        "start": row.started().map_or(if part.never_ran { NEVER } else { 0 }, Timestamp::as_second),
        "end": part.end.filter(|_| row.has_times()).map_or(0, Timestamp::as_second),
        "planned": optional(row.waited(line.eligible, caller)),
    });
    let allocated = line.allocated().filter(|size| size.nodes > 0).map(|size| resources(size, part.billing));
    joined([
        json!({
            "job_id": row.id, "name": job.name, "cluster": job.cluster, "user": job.user.login, "group": job.user.group(),
            "account": text(&part.account), "partition": text(&part.partition), "qos": text(&part.qos), "array": array,
            "het": {"job_id": if component.is_some() { job.id } else { 0 }, "job_offset": optional(component)},
            "association": {"account": text(&part.account), "cluster": job.cluster, "partition": "", "user": job.user.login, "id": 0},
        }),
        json!({
            "state": {"current": state, "reason": line.reason()}, "hold": job.held, "restart_cnt": part.restarts,
            "exit_code": exit_code(line.ending), "derived_exit_code": exit_code(Some(line.derived_ending())),
            "failed_node": text(&line.failed_node()), "kill_request_user": text(&canceller),
            "priority": optional(part.priority.map(|priority| priority.total)),
            "time": joined([times, durations(line, caller)]),
            "steps": Vec::from_iter(steps.iter().filter_map(|it| Some(step(it, it.step.as_deref()?, caller)))),
        }),
        json!({
            "nodes": part.node_list.as_deref().unwrap_or("None assigned"),
            "allocation_nodes": line.allocated().map_or(0, |size| size.nodes), "constraints": text(&job.features),
            "exclusive": job_values::exclusive(job), "oversubscribe": job_values::oversubscribe(job),
            "required": {"CPUs": job.requested.cpus, "memory_per_cpu": memory(Per::Cpu), "memory_per_node": memory(Per::Node)},
            "reservation": {"id": 0, "name": text(&job.reservation), "requested": text(&job.reservation)},
            "tres": {"allocated": allocated.unwrap_or_default(), "requested": resources(job.requested, part.billing.or(job.requested_billing))},
        }),
        json!({
            "comment": {"administrator": "", "job": text(&own.comment), "system": ""},
            "submit_line": text(&own.submit_line), "working_directory": text(&own.directory),
            "stdin": text(&own.input), "stdout": text(&own.output), "stderr": text(&own.error),
            "stdin_expanded": filled(&own.input), "stdout_expanded": filled(&own.output), "stderr_expanded": filled(&own.error),
        }),
        json!({
            "block": "", "container": "", "extra": text(&own.extra), "flags": [], "licenses": text(&job.licenses), "mcs": {"label": text(&job.mcs_label)}, "qosreq": "",
            "original_sluid": "", "sluid": "", "script": "", "segment_size": job.segment_size.unwrap_or(0), "used_gres": "",
            "wckey": {"wckey": text(&job.wckey), "flags": []},
        }),
    ])
}

fn step(line: &Line, step: &Step, caller: &Caller) -> Value {
    let (row, unset) = (&line.row, optional(None::<u64>));
    let nodes = row.part.node_list.as_deref().unwrap_or_default();
    let moment = |moment: Option<Timestamp>| optional(moment.map(Timestamp::as_second));
    let times = json!({"start": moment(row.started()), "end": moment(row.part.end)});
    let allocated = line.allocated().map(|size| resources(size, None)).unwrap_or_default();
    joined([
        json!({
            "state": [line.state()], "exit_code": exit_code(line.ending), "time": joined([times, durations(line, caller)]),
            "nodes": {"count": line.nodes().unwrap_or(0), "range": nodes, "list": hostlist::expand(nodes).unwrap_or_default()},
            "tasks": {"count": step.tasks}, "submit_line": step.submit_line.as_deref().unwrap_or_default(),
            "tres": {"requested": usage(step, IN), "consumed": usage(step, OUT), "allocated": allocated},
        }),
        json!({
            "step": {
                "id": line.name(true), "name": step.name, "stdin": "", "stdout": "", "stderr": "",
                "stdin_expanded": "", "stdout_expanded": "", "stderr_expanded": "",
            },
            "CPU": {"requested_frequency": {"min": unset, "max": unset}, "governor": "Unknown"},
            "statistics": {"CPU": {"actual_frequency": 0}, "energy": {"consumed": unset}},
            "kill_request_user": "", "task": {"distribution": "Unknown"},
        }),
    ])
}

fn durations(line: &Line, caller: &Caller) -> Value {
    let cpu = |milliseconds: u64| json!({"seconds": milliseconds / 1000, "microseconds": milliseconds % 1000 * 1000});
    let (user, system) = line.cpu_milliseconds();
    let minutes = line.row.part.time_limit_seconds.map(|seconds| seconds.div_ceil(60));
    let mut limit = optional(minutes);
    limit["infinite"] = (minutes.is_none() && line.row.started().is_some()).into();
    json!({
        "elapsed": line.elapsed(caller).unwrap_or(0), "suspended": line.suspended(caller), "limit": limit,
        "user": cpu(user), "system": cpu(system), "total": cpu(user.saturating_add(system)),
    })
}

fn resources(size: Size, billing: Option<f64>) -> Vec<Value> {
    let amounts = [
        (("cpu", 1), Some(size.cpus)),
        (("mem", 2), size.memory_megabytes),
        (("node", 4), Some(size.nodes)),
        (("billing", 5), billing.map(|billing| billing as u64)),
        (("gres/gpu", 1001), Some(size.gpus).filter(|gpus| *gpus > 0)),
    ];
    amounts.into_iter().filter_map(|(name, count)| Some(resource(name, count?))).collect()
}

fn usage(step: &Step, kinds: &[Kind]) -> Value {
    let list = |figure: Figure| {
        let item = |kind: &Kind| {
            let measure = kind.of(step)?;
            let place = figure.task(measure).map(|it| json!({"task": it.task, "node": it.node}));
            Some(joined([resource(kind.resource(), figure.amount(measure, step)), place.unwrap_or_default()]))
        };
        Vec::from_iter(kinds.iter().sorted_by_key(|kind| kind.resource().1).filter_map(item))
    };
    json!({"max": list(Figure::Most), "min": list(Figure::Least), "average": list(Figure::Average), "total": list(Figure::Total)})
}

/// A hexadecimal number with a bit for each task.
fn mask(tasks: &IndexSet) -> String {
    let mut digits = vec![0_u8; tasks.last().unwrap_or(0) as usize / 4 + 1];
    tasks.iter().for_each(|index| digits[index as usize / 4] |= 1 << (index % 4));
    format!("0x{:X}", digits.iter().rev().format(""))
}
