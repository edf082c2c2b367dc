//! A running step, for `squeue --steps` and `scontrol show step`.

use hpcq_protocol::history::StepId;
use serde_json::{Value, json};

use super::values::{each, joined, minutes, moment, set, text, unset};
use crate::query::Caller;
use crate::query::steps::Running;

/// The index of a job that is no task of an array.
const NO_TASK: u32 = u32::MAX - 1;

pub fn steps(steps: &[Running], caller: &Caller) -> Value {
    let steps = Vec::from_iter(steps.iter().map(|it| step(it, caller)));
    json!({"steps": steps, "last_update": moment(Some(caller.now.timestamp()))})
}

fn step(running: &Running, caller: &Caller) -> Value {
    let Running { task, step, .. } = running;
    let index = running.index();
    let frequency = each("min max governor", if step.id == StepId::Batch { set(0) } else { unset() });
    joined([
        json!({
            "id": format!("{}.{}", task.id, running.id()), "name": step.name, "cluster": task.job.cluster,
            "array": {"job_id": index.map_or(0, |_| task.job.id), "task_id": index.unwrap_or(NO_TASK)},
            "user": task.job.user.login, "partition": text(&task.part.partition), "state": [running.state()],
            "nodes": step.node_list, "number_cpus": running.cpus(), "number_tasks": step.tasks,
        }),
        json!({
            "time": {"running": set(running.elapsed(caller)), "start": moment(Some(step.start)), "limit": minutes(step.time_limit_seconds)},
            "tres": {
                "per": each("cpu memory step node socket task", ""), "allocation": text(&running.resources()),
                "binding": "", "frequency": "",
            },
            "submit_line": text(&step.submit_line), "cpu": {"frequency": frequency}, "srun": {"host": "", "pid": 0},
            "task": {"distribution": "Unknown"},
        }),
        each("container container_id container_type network reserved_ports sluid", ""),
        each("stdin stdout stderr stdin_expanded stdout_expanded stderr_expanded", ""),
    ])
}
