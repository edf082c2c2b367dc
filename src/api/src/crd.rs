//! The CustomResourceDefinitions, as they are installed.

use itertools::Itertools;
use kube::CustomResourceExt;
use schemars::Schema;
use serde_json::{Value, json};

use crate::node_report::NodeReport;
use crate::{Account, Adjustment, HpcJob, Partition, Qos, Reservation, SubmissionRule, job};

/// Where a definition keeps its object's schema.
pub(crate) const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

/// A column of `kubectl get`: its heading, type, path and priority.
struct Column(&'static str, &'static str, &'static str, u8);

const ALWAYS: u8 = 0;
/// The priority of a column that only `-o wide` shows.
const WIDE: u8 = 1;

const AGE: Column = Column("Age", "date", ".metadata.creationTimestamp", ALWAYS);
const WARNING: Column = Column("Warning", "string", ".status.warnings[0]", ALWAYS);
const SLURM_NAME: Column = Column("Slurm-Name", "string", ".spec.slurmName", WIDE);

const JOB_COLUMNS: &[Column] = &[
    Column("Id", "integer", ".status.jobId", ALWAYS),
    Column("Partition", "string", ".status.partition", ALWAYS),
    Column("State", "string", ".status.state", ALWAYS),
    Column("Reason", "string", ".status.reason", ALWAYS),
    Column("Nodes", "string", ".status.nodeList", ALWAYS),
    AGE,
    Column("Account", "string", ".status.account", WIDE),
    Column("QOS", "string", ".status.qos", WIDE),
    Column("Limit", "string", ".status.timeLimit", WIDE),
    Column("Estimated-Start", "string", ".status.estimatedStart", WIDE),
    Column("Array", "string", ".status.array.summary", WIDE),
    Column("Exit", "integer", ".status.exitCode", WIDE),
    Column("Charged", "number", ".status.chargedCoreHours", WIDE),
    Column("Message", "string", ".status.message", WIDE),
];

const PARTITION_COLUMNS: &[Column] = &[
    Column("Default", "boolean", ".spec.default", ALWAYS),
    Column("State", "string", ".spec.state", ALWAYS),
    Column("Tier", "integer", ".spec.priorityTier", ALWAYS),
    Column("Max-Time", "string", ".spec.maxTime", ALWAYS),
    Column("Nodes", "integer", ".status.nodes", ALWAYS),
    Column("Ready", "integer", ".status.readyNodes", ALWAYS),
    Column("Cores", "integer", ".status.cores", ALWAYS),
    Column("GPUs", "integer", ".status.gpus", ALWAYS),
    AGE,
    WARNING,
    Column("Preempt", "string", ".spec.preemptMode", WIDE),
    Column("Billing", "string", ".spec.billing.mode", WIDE),
    SLURM_NAME,
];

const QOS_COLUMNS: &[Column] = &[
    Column("Priority", "integer", ".spec.priority", ALWAYS),
    Column("Max-Time", "string", ".spec.maxTime", ALWAYS),
    Column("Per-Job", "string", ".spec.perJob", ALWAYS),
    Column("Per-User", "string", ".spec.perUser", ALWAYS),
    AGE,
    WARNING,
    Column("Per-Account", "string", ".spec.perAccount", WIDE),
    Column("Total", "string", ".spec.total", WIDE),
    Column("Usage-Factor", "number", ".spec.usageFactor", WIDE),
    SLURM_NAME,
];

const ACCOUNT_COLUMNS: &[Column] = &[
    Column("Budget", "number", ".spec.budget.coreHours", ALWAYS),
    Column("Consumed", "number", ".status.consumedCoreHours", ALWAYS),
    Column("Committed", "number", ".status.committedCoreHours", ALWAYS),
    Column("Remaining", "number", ".status.remainingCoreHours", ALWAYS),
    Column("End", "string", ".spec.budget.end", ALWAYS),
    AGE,
    WARNING,
    Column("GPU-Consumed", "number", ".status.consumedGpuHours", WIDE),
    Column("GPU-Remaining", "number", ".status.remainingGpuHours", WIDE),
    Column("Renew", "string", ".spec.budget.renew", WIDE),
    Column("Month-Quota", "number", ".status.monthQuotaCoreHours", WIDE),
    Column("Month-Consumed", "number", ".status.monthConsumedCoreHours", WIDE),
    Column("Parent", "string", ".spec.parent", WIDE),
    Column("Shares", "integer", ".spec.shares", WIDE),
    SLURM_NAME,
];

const ADJUSTMENT_COLUMNS: &[Column] = &[
    Column("Account", "string", ".spec.account", ALWAYS),
    Column("User", "string", ".spec.user", ALWAYS),
    Column("Core-Hours", "number", ".spec.coreHours", ALWAYS),
    Column("GPU-Hours", "number", ".spec.gpuHours", ALWAYS),
    Column("Applied", "boolean", ".status.applied", ALWAYS),
    Column("Author", "string", ".spec.author", ALWAYS),
    AGE,
    Column("Reason", "string", ".spec.reason", ALWAYS),
    Column("Time", "string", ".spec.time", WIDE),
    Column("Message", "string", ".status.message", WIDE),
];

const RESERVATION_COLUMNS: &[Column] = &[
    Column("Start", "string", ".spec.start", ALWAYS),
    Column("End", "string", ".spec.end", ALWAYS),
    Column("Duration", "string", ".spec.duration", ALWAYS),
    Column("Repeat", "string", ".spec.repeat", ALWAYS),
    Column("Nodes", "string", ".spec.nodeList", ALWAYS),
    Column("Count", "integer", ".spec.nodeCount", ALWAYS),
    Column("Accounts", "string", ".spec.accounts", ALWAYS),
    AGE,
    WARNING,
    Column("Users", "string", ".spec.users", WIDE),
    Column("Selector", "string", ".spec.nodeSelector", WIDE),
    SLURM_NAME,
];

const SUBMISSION_RULE_COLUMNS: &[Column] = &[
    Column("Partitions", "string", ".spec.partitions", ALWAYS),
    Column("When", "string", ".spec.when", ALWAYS),
    AGE,
    WARNING,
    Column("Users", "string", ".spec.users", WIDE),
];

const NODE_REPORT_COLUMNS: &[Column] = &[
    Column("Arch", "string", ".spec.architecture", ALWAYS),
    Column("Sockets", "integer", ".spec.counts.sockets", ALWAYS),
    Column("Cores", "integer", ".spec.counts.cores", ALWAYS),
    Column("CPUs", "integer", ".spec.counts.cpus", ALWAYS),
    Column("GPUs", "integer", ".spec.counts.gpus", ALWAYS),
    Column("Healthy-GPUs", "integer", ".spec.counts.healthyGpus", ALWAYS),
    Column("Pinning", "string", ".spec.pinning", ALWAYS),
    AGE,
    Column("Unhealthy", "string", ".spec.unhealthy", ALWAYS),
    Column("Warning", "string", ".spec.warnings[0]", ALWAYS),
    Column("CPU-Policy", "string", ".spec.kubelet.cpuPolicy", WIDE),
    Column("Topology-Policy", "string", ".spec.kubelet.topologyPolicy", WIDE),
    Column("Reserved", "string", ".spec.kubelet.reservedCpus", WIDE),
];

/// Every kind's definition, as JSON. Install these, and not `crd()`, which lacks the columns and some rules.
pub fn all() -> Vec<Value> {
    let mut jobs = definition::<HpcJob>(JOB_COLUMNS, job::changes::rules);
    jobs["spec"]["versions"][0]["selectableFields"] =
        json!([{ "jsonPath": ".status.state" }, { "jsonPath": ".status.jobId" }]);
    vec![
        jobs,
        definition::<Partition>(PARTITION_COLUMNS, partition_defaults),
        definition::<Qos>(QOS_COLUMNS, |_| {}),
        definition::<Account>(ACCOUNT_COLUMNS, |_| {}),
        definition::<Adjustment>(ADJUSTMENT_COLUMNS, |_| {}),
        definition::<Reservation>(RESERVATION_COLUMNS, |_| {}),
        definition::<SubmissionRule>(SUBMISSION_RULE_COLUMNS, |_| {}),
        definition::<NodeReport>(NODE_REPORT_COLUMNS, |_| {}),
    ]
}

/// Without these defaults, two columns would be blank for most partitions.
fn partition_defaults(schema: &mut Schema) {
    if let Some(fields) = schema.pointer_mut("/properties/spec/properties") {
        fields["state"]["default"] = "Up".into();
        fields["priorityTier"]["default"] = 1.into();
    }
}

fn definition<Kind: CustomResourceExt>(columns: &[Column], amend: fn(&mut Schema)) -> Value {
    let mut definition = json!(Kind::crd());
    let columns = columns.iter().map(
        |Column(name, kind, path, wide)| json!({ "name": name, "type": kind, "jsonPath": path, "priority": wide }),
    );
    definition["spec"]["versions"][0]["additionalPrinterColumns"] = columns.collect();
    if let Some(Ok(schema)) = definition.pointer_mut(SCHEMA).map(<&mut Schema>::try_from) {
        tidy(schema);
        amend(schema);
    }
    definition
}

/// Takes out what schemars adds and the API server should not see.
fn tidy(schema: &mut Schema) {
    // A default in a job's schema would hide its Partition's.
    schema.remove("default");
    // The API server refuses null even where an enum lists it. Where it is not allowed, it is dropped as if left out.
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
        schema.remove("nullable");
    }
    // The API server warns about formats that it does not know.
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        schema.insert("format".into(), "int64".into());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().join(" ");
    }
    schemars::transform::transform_subschemas(&mut tidy, schema);
}
