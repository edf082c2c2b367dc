//! What a site's manifests do to a replay, beyond the policy that the planner reads.

use std::error::Error;
use std::sync::Arc;

use hpcq_api::{Adjustment, HpcJob, Invalid, Validate};
use hpcq_types::{self as types, GpuCount, Job, Memory, Name, Request};
use serde_json::{Value, json};

use super::manifests::{for_each_object, parse};
use super::rules::RuleTrial;
use crate::submission::lay_over;

#[derive(Default)]
pub struct ReplayPolicy {
    /// Each with its account, and whether its manifest dates it.
    pub adjustments: Vec<(Name, types::Adjustment, bool)>,
    rules: RuleTrial,
}

impl ReplayPolicy {
    pub(super) fn add(&mut self, text: &str) -> Result<(), Box<dyn Error>> {
        self.rules.add(text)?;
        for_each_object(text, |object| {
            if object["kind"] == "Adjustment" {
                let adjustment: Adjustment = parse(object)?;
                let is_dated = adjustment.spec.time.is_some() || adjustment.metadata.creation_timestamp.is_some();
                self.adjustments.push((adjustment.spec.account.as_str().into(), adjustment.validate()?, is_dated));
            }
            Ok(())
        })
    }

    /// The job as the submission rules leave it, or their refusal.
    pub fn judge(&self, job: Job) -> Result<Job, String> {
        if !self.rules.has_rules() {
            return Ok(job);
        }
        let text = |invalid: Invalid| invalid.to_string();
        let mut object: HpcJob = parse(&manifest(&job)).map_err(text)?;
        let ruling = self.rules.ruling(&object).map_err(text)?;
        if let Some(refusal) = ruling.refusal {
            return Err(refusal);
        }
        if ruling.set.is_empty() {
            return Ok(job);
        }
        lay_over(&mut object.spec, &ruling.set).map_err(text)?;
        let ruled = object.validate().map_err(text)?.job;
        let request = Arc::new(Request { has_image: true, ..(*ruled.request).clone() });
        Ok(Job { request, nice: ruled.nice, begin: ruled.begin, ..job })
    }
}

/// With the fields that a trace or the history can give a job.
fn manifest(Job { user, submitted, request, .. }: &Job) -> Value {
    let mut spec = json!({
        "script": "true",
        "partition": request.partitions.first(),
        "qos": request.qos,
        "account": request.account,
        "time": request.time.map(|limit| types::time::format(limit.0)),
        "nodes": request.nodes.map(|nodes| format!("{}-{}", nodes.min, nodes.max)),
        "tasks": request.tasks,
        "tasksPerNode": request.tasks_per_node,
        "cpusPerTask": request.cpus_per_task,
        "exclusive": request.exclusive.then_some(true),
        "licenses": (!request.licenses.is_empty()).then(|| types::licenses::format(&request.licenses)),
        "requeue": request.requeue,
    });
    // An imported job may have had less than any job here may ask for.
    let amount = |bytes: u64| json!(format!("{}Mi", bytes.div_ceil(1 << 20).max(16)));
    match request.memory {
        Some(Memory::PerNode(bytes)) => spec["memory"] = amount(bytes),
        Some(Memory::PerCpu(bytes)) => spec["memoryPerCpu"] = amount(bytes),
        Some(Memory::PerGpu(bytes)) => spec["memoryPerGpu"] = amount(bytes),
        Some(Memory::WholeNode) => spec["memory"] = "all".into(),
        None => {}
    }
    if let Some(gpus) = &request.gpus {
        let (field, count) = match gpus.count {
            GpuCount::Total(count) => ("total", count),
            GpuCount::PerNode(count) => ("perNode", count),
            GpuCount::PerSocket(count) => ("perSocket", count),
            GpuCount::PerTask(count) => ("perTask", count),
        };
        spec["gpus"] = json!({field: count, "type": gpus.model});
    }
    let created = crate::clock::timestamp(*submitted);
    json!({"metadata": {"name": "job", "namespace": user, "creationTimestamp": created}, "spec": spec})
}
