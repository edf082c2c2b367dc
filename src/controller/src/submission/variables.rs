//! What a rule can read of a job: `spec`, as its author wrote it, and `job`, which has the same in one form.

use std::mem::discriminant;
use std::slice;

use hpcq_api::invalid::deserialize;
use hpcq_api::{HpcJob, HpcJobSpec, Identity, Invalid};
use hpcq_sched::{Snapshot, find};
use hpcq_types::{GpuCount, Job, Memory, Name, Request, Seconds};
use serde::Serialize;
use serde_json::{Value, json};

/// A job's secrets, and what only steers a job that exists. A change to these is never judged.
const HIDDEN: [&str; 10] =
    ["script", "env", "submitter", "payload", "hold", "heldTasks", "cancel", "actions", "top", "admin"];

/// The variable `job`. Every field is always there, so that a test of one cannot fail.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    namespace: String,
    user: String,
    uid: u32,
    groups: Vec<String>,
    name: String,
    pub partitions: Vec<Name>,
    account: String,
    qos: String,
    minutes: u64,
    nodes: u64,
    tasks: u64,
    cpus: u64,
    gpus: u64,
    gpu_type: String,
    memory_mebibytes: u64,
    array_tasks: u64,
    interactive: bool,
    exclusive: bool,
}

pub fn spec(object: &HpcJob) -> Value {
    let mut spec = json!(object.spec);
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|name, _| !HIDDEN.contains(&name.as_str()));
    }
    spec
}

/// Whether `spec` or `job` can have this field. Any other variable is a loop's, and may have anything.
pub fn has_field(path: &[String]) -> bool {
    match path {
        [variable, fields @ ..] if variable == "spec" => {
            let is_unknown = read_as_spec(fields, Value::Null).is_ok_and(|unknown| !unknown.is_empty());
            !is_unknown && fields.first().is_none_or(|field| !HIDDEN.contains(&field.as_str()))
        }
        [variable, fields @ ..] if variable == "job" => summary_field(fields).is_some(),
        _ => true,
    }
}

/// Whether a field's type allows this value.
pub fn can_be(path: &[String], value: &Value) -> bool {
    match path {
        // A deeper one might fail to be read for want of its siblings.
        [variable, field] if variable == "spec" => read_as_spec(slice::from_ref(field), value.clone()).is_ok(),
        [variable, fields @ ..] if variable == "job" => {
            summary_field(fields).is_some_and(|own| discriminant(&own) == discriminant(value))
        }
        _ => true,
    }
}

/// Reads a spec that has only this value, and lists its unknown fields.
fn read_as_spec(fields: &[String], value: Value) -> Result<Vec<String>, Invalid> {
    let spec = fields.iter().rfold(value, |inner, field| json!({field: inner}));
    Ok(deserialize::<HpcJobSpec>(&spec)?.1)
}

fn summary_field(fields: &[String]) -> Option<Value> {
    fields.iter().try_fold(json!(Summary::default()), |mut outer, field| outer.get_mut(field).map(Value::take))
}

impl Summary {
    /// Policy objects have their own names here, whichever spelling the job uses.
    pub fn of(job: &Job, identity: &Identity, snapshot: &Snapshot) -> Self {
        let request = &job.request;
        let account = request.account.as_ref().map(|name| find(&snapshot.accounts, name).map_or(name, |it| &it.name));
        let qos = request.qos.as_ref().map(|name| find(&snapshot.qoses, name).map_or(name, |it| &it.name));
        let group = |group: &hpcq_api::identity::Group| group.name.clone().unwrap_or_else(|| group.id.to_string());
        let mut summary = Self {
            namespace: job.user.to_string(),
            user: identity.login.clone(),
            uid: identity.uid,
            groups: identity.groups.iter().map(group).collect(),
            name: job.job_name.to_string(),
            partitions: partitions(request, snapshot),
            account: account.map(Name::to_string).unwrap_or_default(),
            qos: qos.map(Name::to_string).unwrap_or_default(),
            minutes: request.time.map_or(0, |time| time.min(Seconds::LONGEST).0.div_ceil(60)),
            gpu_type: request.gpus.as_ref().and_then(|gpus| gpus.model.as_deref()).unwrap_or_default().to_lowercase(),
            array_tasks: if job.array.is_some() { job.tasks.all.len() } else { 0 },
            interactive: request.interactive,
            exclusive: request.exclusive,
            ..Self::default()
        };
        [&**request].into_iter().chain(&request.components).for_each(|part| summary.add(part));
        summary
    }

    /// A range of nodes counts as its top, so that it cannot slip under a rule.
    fn add(&mut self, part: &Request) {
        let for_tasks = part.tasks.zip(part.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
        let nodes = u64::from(part.nodes.map_or(for_tasks, |range| range.max)).max(part.required_nodes.len() as u64);
        let tasks = part.tasks.map_or(nodes * u64::from(part.tasks_per_node.unwrap_or(1)), u64::from);
        let cpus = tasks.saturating_mul(part.cpus_per_task.unwrap_or(1).into());
        let gpus = part.gpu_count().map_or(0, |count| match count {
            GpuCount::Total(count) => count.into(),
            GpuCount::PerNode(count) | GpuCount::PerSocket(count) => nodes.saturating_mul(count.into()),
            GpuCount::PerTask(count) => tasks.saturating_mul(count.into()),
        });
        let mebibytes = match part.memory {
            Some(Memory::PerNode(bytes)) => (bytes >> 20).saturating_mul(nodes),
            Some(Memory::PerCpu(bytes)) => (bytes >> 20).saturating_mul(cpus),
            Some(Memory::PerGpu(bytes)) => (bytes >> 20).saturating_mul(gpus),
            Some(Memory::WholeNode) | None => 0,
        };
        let totals = [&mut self.nodes, &mut self.tasks, &mut self.cpus, &mut self.gpus, &mut self.memory_mebibytes];
        totals
            .into_iter()
            .zip([nodes, tasks, cpus, gpus, mebibytes])
            .for_each(|(total, own)| *total = total.saturating_add(own));
    }
}

/// Where the job would go: those that it names or else the default, each replaced by its twin for an interactive job.
fn partitions(request: &Request, snapshot: &Snapshot) -> Vec<Name> {
    let default = snapshot.partitions.values().find(|partition| request.partitions.is_empty() && partition.default);
    let destination = |name: &Name| {
        let found = find(&snapshot.partitions, name).ok();
        let twin = found.and_then(|found| found.interactive_twin.as_ref()).filter(|_| request.interactive);
        partition_name(twin.unwrap_or(name), snapshot)
    };
    request.partitions.iter().chain(default.map(|partition| &partition.name)).map(destination).collect()
}

/// One that does not exist yet gets the name that it would have.
pub fn partition_name(name: &Name, snapshot: &Snapshot) -> Name {
    find(&snapshot.partitions, name).map_or_else(|_| name.replace('_', "-").into(), |found| found.name.clone())
}
