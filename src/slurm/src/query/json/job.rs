//! A job in the queue, for squeue and `scontrol show job`.

use std::collections::HashMap;

use hpcq_protocol::records::{Cluster, Flag, Node, Per, Placement, State};
use hpcq_types::{IndexSet, hostlist};
use serde_json::{Value, json};

use super::values::{each, exit_code, flags, fraction, joined, limit, minutes, moment, optional, set, text, unset};
use crate::query::row::Row;
use crate::query::{Caller, files, job_values};

/// What Slurm prints for a job that leaves no threads to the system.
const NO_THREAD_SPEC: u32 = 32766;

pub fn jobs(rows: &[Row], cluster: &Cluster, caller: &Caller) -> Value {
    let nodes = HashMap::from_iter(cluster.nodes.iter().map(|node| (node.name.as_str(), node)));
    let jobs = rows
        .iter()
        .map(|row| joined([identity(row, caller), times(row, caller), size(row, &nodes), own(row), absent()]));
    joined([
        json!({"jobs": Vec::from_iter(jobs)}),
        each("last_backfill last_update", moment(Some(caller.now.timestamp()))),
    ])
}

/// For `squeue --only-job-state`.
pub fn states(rows: &[Row]) -> Value {
    json!({"jobs": Vec::from_iter(rows.iter().map(|row| json!({"job_id": row.name(), "state": state(row)})))})
}

/// To Slurm these two are flags on another state.
fn state(row: &Row) -> Vec<&'static str> {
    let name = |state: State| state.names()[0];
    match row.part.state {
        State::Configuring => vec![name(State::Running), name(State::Configuring)],
        State::Completing => vec![name(row.ended_as.unwrap_or(State::Running)), name(State::Completing)],
        state => vec![name(state)],
    }
}

fn identity(row: &Row, caller: &Caller) -> Value {
    let (job, part, is_array) = (&*row.job, &*row.part, row.job.array.is_some());
    let flags = flags([
        (job.has(Flag::KillOnInvalidDependency), "KILL_INVALID_DEPENDENCY"),
        (job.has(Flag::KeepOnInvalidDependency), "NO_KILL_INVALID_DEPENDENCY"),
        (job.has(Flag::SpreadJob), "SPREAD_JOB"),
        (job.has(Flag::UseMinNodes), "PREFER_MINIMUM_NODE_COUNT"),
        (job.has(Flag::Tasks), "EXACT_TASK_COUNT_REQUESTED"),
        (job.has(Flag::Cpus), "EXACT_CPU_COUNT_REQUESTED"),
        (row.started().is_some(), "JOB_WAS_RUNNING"),
        (job.cron.is_some(), "CRON_JOB"),
        (job.has(Flag::Memory), "EXACT_MEMORY_REQUESTED"),
        (!job.has(Flag::Account), "USING_DEFAULT_ACCOUNT"),
        (!job.has(Flag::Partition), "USING_DEFAULT_PARTITION"),
        (!job.has(Flag::Qos), "USING_DEFAULT_QOS"),
        (job.wckey.is_none(), "USING_DEFAULT_WCKEY"),
        (job.dependency.is_some() || job.held, "DEPENDENT"),
    ]);
    let tasks = job_values::task_text(row, caller).filter(|_| row.is_group);
    joined([
        json!({
            "job_id": row.id, "name": job.name, "cluster": job.cluster, "account": text(&part.account), "qos": text(&part.qos),
            "partition": text(&part.partition), "user_id": job.user.uid, "user_name": job.user.login,
            "group_id": job.user.gid, "group_name": job.user.group(), "wckey": text(&job.wckey),
            "step_id": {"sluid": "", "job_id": set(row.id), "step_het_component": unset(), "step_id": "entire"},
        }),
        json!({
            "array_job_id": set(if is_array { job.id } else { 0 }), "array_max_tasks": set(job.throttle.unwrap_or(0)),
            "array_task_id": optional(row.tasks.first().filter(|_| is_array && !row.is_group)),
            "array_task_string": text(&tasks), "mcs_label": text(&job.mcs_label), "cron": text(&job.cron),
            "batch_flag": job.batch, "flags": flags, "requeue": job.requeue, "restart_cnt": part.restarts,
        }),
        json!({
            "job_state": state(row), "state_reason": row.reason(), "hold": job.held, "dependency": text(&job.dependency),
            "state_description": Some(job_values::reason(row)).filter(|it| it != row.reason()).unwrap_or_default(),
            "exit_code": exit_code(row.ending()), "derived_exit_code": exit_code(Some(row.derived_ending)),
            "priority": set(job_values::priority(row)), "nice": job.nice, "resv_name": text(&job.reservation),
        }),
    ])
}

fn times(row: &Row, caller: &Caller) -> Value {
    let (job, part) = (&*row.job, &*row.part);
    json!({
        "submit_time": moment(Some(job.submitted)), "eligible_time": moment(row.eligible()),
        "accrue_time": moment(job_values::accrues_since(row, caller)), "start_time": moment(row.start()),
        "end_time": moment(row.end()), "deadline": moment(job.deadline),
        "last_sched_evaluation": moment(job_values::last_planned(row, caller)),
        "suspend_time": moment(part.suspended_since), "pre_sus_time": set(job_values::seconds_before_suspension(row, caller)),
        "preempt_time": moment(job_values::preempted(row)), "time_limit": minutes(part.time_limit_seconds),
        "time_minimum": set(job.time_min_seconds.unwrap_or(0).div_ceil(60)),
    })
}

fn size(row: &Row, nodes: &HashMap<&str, &Node>) -> Value {
    let (job, part, size) = (&*row.job, &*row.part, row.size());
    let memory = |per| optional(job.memory_megabytes.filter(|(_, own)| *own == per).map(|(amount, _)| amount));
    let [per_job, per_node, per_socket, per_task] = job_values::tres_per(job).map(Option::unwrap_or_default);
    let gres = placed(row).filter_map(|(_, placement)| placement.gres.as_ref());
    let counts = job.node_counts.as_deref().and_then(|text| hpcq_types::array::parse_indexes(text).ok());
    joined([
        json!({
            "cpus": set(size.cpus), "node_count": set(size.nodes), "tasks": set(job.tasks), "cpus_per_task": set(job.cpus_per_task),
            "max_nodes": set(job_values::max_nodes(row).unwrap_or(0)), "tasks_per_node": set(job.tasks_per_node.unwrap_or(0)),
            "tasks_per_core": limit(job.tasks_per_core), "tasks_per_socket": limit(job.tasks_per_socket),
            "sockets_per_node": optional(job.shape[0]), "cores_per_socket": optional(job.shape[1]),
            "threads_per_core": optional(job.shape[2]),
        }),
        json!({
            "memory_per_cpu": memory(Per::Cpu), "memory_per_node": memory(Per::Node),
            "memory_per_tres": text(&job_values::memory_per_gpu(job)), "minimum_cpus_per_node": set(job_values::least_cpus(row)),
            "minimum_tmp_disk_per_node": set(job.tmp_megabytes.unwrap_or(0)), "core_spec": job.core_spec.unwrap_or(0),
            "thread_spec": job.thread_spec.unwrap_or(NO_THREAD_SPEC), "segment_size": job.segment_size.unwrap_or(0),
            "job_size_str": Vec::from_iter(counts.iter().flat_map(IndexSet::iter).map(|count| count.to_string())),
        }),
        json!({
            "features": text(&job.features), "prefer": text(&job.prefer), "batch_features": text(&job.batch_features),
            "contiguous": job.has(Flag::Contiguous), "required_nodes": text(&job.required_nodes),
            "excluded_nodes": text(&job.excluded_nodes), "nodes": text(&part.node_list), "batch_host": text(&row.first_host()),
            "scheduled_nodes": text(&part.scheduled_nodes), "job_resources": resources(row, nodes),
        }),
        json!({
            "tres_per_job": per_job, "tres_per_node": per_node, "tres_per_socket": per_socket, "tres_per_task": per_task,
            "tres_req_str": row.requested_resources(), "tres_alloc_str": text(&row.allocated_resources()),
            "billable_tres": fraction(part.billing.filter(|_| part.node_list.is_some())), "gres_detail": Vec::from_iter(gres),
            "licenses": text(&job.licenses), "licenses_allocated": text(&job_values::licenses_held(row)),
        }),
    ])
}

/// Each of its nodes, with what it has there.
fn placed(row: &Row) -> impl Iterator<Item = (String, &Placement)> {
    row.part.placement.iter().flat_map(|placement| {
        hostlist::expand(&placement.nodes).unwrap_or_default().into_iter().map(move |name| (name, placement))
    })
}

fn resources(row: &Row, nodes: &HashMap<&str, &Node>) -> Value {
    if row.part.placement.is_empty() {
        return Value::Null;
    }
    let of_node = |(index, (name, placement)): (usize, (String, &Placement))| {
        let sockets = nodes.get(name.as_str()).map(|node| sockets(node, placement)).unwrap_or_default();
        json!({
            "index": index, "name": name, "cpus": {"count": placement.cpus, "used": 0},
            "memory": {"used": 0, "allocated": placement.memory_megabytes}, "sockets": sockets,
        })
    };
    let allocation = Vec::from_iter(placed(row).enumerate().map(of_node));
    json!({
        "select_type": ["CR_CORE_MEMORY"], "cpus": row.size().cpus, "threads_per_core": optional(row.job.shape[2]),
        "nodes": {
            "count": allocation.len(), "select_type": [if row.job.exclusive { "RESERVED" } else { "ONE_ROW" }],
            "list": text(&row.part.node_list), "whole": row.job.exclusive, "allocation": allocation,
        },
    })
}

/// Empty where nothing pins the job to its cores.
fn sockets(node: &Node, placement: &Placement) -> Vec<Value> {
    let Some(held) = placement.cpu_ids.as_deref().and_then(IndexSet::from_kernel_list) else { return Vec::new() };
    let core = |(index, cpu): (usize, u32)| json!({"index": index, "status": [if held.contains(cpu) { "ALLOCATED" } else { "UNALLOCATED" }]});
    let socket = |(index, cpus): (usize, &String)| {
        let cpus = IndexSet::from_kernel_list(cpus).unwrap_or_default();
        json!({"index": index, "cores": Vec::from_iter(cpus.iter().enumerate().map(core))})
    };
    node.first_cpus.iter().enumerate().map(socket).collect()
}

/// What only the job's owner may know. It is empty for others.
fn own(row: &Row) -> Value {
    let own = row.job.private.clone().unwrap_or_default();
    let ([input, output, error], [full_input, full_output, full_error]) = (files::patterns(row), files::paths(row));
    let mail_user = row.job.private.as_ref().map(|own| own.mail_user.clone().unwrap_or(row.job.user.login.clone()));
    json!({
        "command": text(&own.command), "submit_line": text(&own.submit_line), "current_working_directory": text(&own.directory),
        "comment": text(&own.comment), "extra": text(&own.extra), "allocating_node": text(&own.host),
        "mail_type": job_values::mail_types(&own), "mail_user": text(&mail_user), "tres_bind": text(&job_values::tres_bind(row)),
        "standard_input": text(&input), "standard_output": text(&output), "standard_error": text(&error),
        "stdin_expanded": text(&full_input), "stdout_expanded": text(&full_output), "stderr_expanded": text(&full_error),
    })
}

fn absent() -> Value {
    let texts = "admin_comment burst_buffer burst_buffer_state cluster_features container container_id container_type \
        cpus_per_tres failed_node federation_origin federation_siblings_active federation_siblings_viable het_job_id_set \
        network selinux_context system_comment tres_freq";
    let counts = "association_id maximum_switch_wait_time memory_update_delay memory_update_margin required_switches \
        sockets_per_board";
    let numbers =
        "delay_boot het_job_id het_job_offset max_cpus preemptable_time resize_time tasks_per_board tasks_per_tres";
    joined([
        each(texts, ""),
        each(counts, 0),
        each(numbers, set(0)),
        each("cpu_frequency_minimum cpu_frequency_maximum cpu_frequency_governor", unset()),
        json!({"priority_by_partition": [], "shared": [], "profile": ["NOT_SET"], "reboot": false}),
    ])
}
