//! Which fields of a job's spec can be changed, and when.

use std::collections::BTreeMap;
use std::fmt::Display;

use schemars::Schema;
use schemars::transform::Transform;
use serde_json::{Value, json};

use super::spec::HpcJobSpec;
use crate::validation::Rule;

const AT_ANY_TIME: [&str; 16] = [
    "hold",
    "heldTasks",
    "taskTimes",
    "nice",
    "top",
    "admin",
    "cancel",
    "actions",
    "jobName",
    "comment",
    "wckey",
    "extra",
    "cron",
    "mailType",
    "mailUser",
    "arrayThrottle",
];
const WHILE_WAITING: [&str; 9] =
    ["time", "timeMin", "begin", "deadline", "dependency", "requeue", "partition", "qos", "account"];

/// Defines the names of some fields, and a method that gives those of them that are set.
macro_rules! field_group {
    ($(#[$about:meta])* $names:ident, $method:ident, $($field:ident: $name:literal),+ $(,)?) => {
        impl HpcJobSpec {
            $(#[$about])*
            pub const $names: &[&str] = &[$($name),+];

            pub fn $method(&self) -> BTreeMap<&'static str, Value> {
                let fields = [$(self.$field.as_ref().map(|value| ($name, json!(value)))),+];
                fields.into_iter().flatten().collect()
            }
        }
    };
}

field_group! {
    /// Its size and its choice of nodes. They can be changed while it waits, and it is then judged as a new job.
    RESOURCES, resources,
    reservation: "reservation",
    nodes: "nodes",
    node_counts: "nodeCounts",
    tasks: "tasks",
    tasks_per_node: "tasksPerNode",
    cpus_per_task: "cpusPerTask",
    min_cpus: "minCpus",
    memory: "memory",
    memory_per_cpu: "memoryPerCpu",
    memory_per_gpu: "memoryPerGpu",
    gpus: "gpus",
    gpu_types: "gpuTypes",
    cpus_per_gpu: "cpusPerGpu",
    tasks_per_gpu: "tasksPerGpu",
    tmp: "tmp",
    gres: "gres",
    licenses: "licenses",
    exclusive: "exclusive",
    oversubscribe: "oversubscribe",
    mcs_label: "mcsLabel",
    core_spec: "coreSpec",
    thread_spec: "threadSpec",
    constraint: "constraint",
    prefer: "prefer",
    contiguous: "contiguous",
    node_list: "nodeList",
    exclude_nodes: "excludeNodes",
    sockets_per_node: "socketsPerNode",
    cores_per_socket: "coresPerSocket",
    threads_per_core: "threadsPerCore",
}

field_group! {
    /// Its directory and streams. They can be changed while it waits, and it keeps its place.
    FILES, files,
    working_dir: "workingDir",
    output: "output",
    error: "error",
    input: "input",
}

/// What may change in the spec. These rules are on the whole object, since only there can they see the state.
pub(crate) fn rules(schema: &mut Schema) {
    let fields = schema.pointer("/properties/spec/properties").and_then(|fields| fields.as_object());
    let of_attempts = || HpcJobSpec::RESOURCES.iter().chain(HpcJobSpec::FILES);
    let is_fixed =
        |field: &&String| !AT_ANY_TIME.iter().chain(&WHILE_WAITING).chain(of_attempts()).any(|free| free == field);
    let fixed = fields.into_iter().flat_map(|fields| fields.keys()).filter(is_fixed);
    let complaint = "cannot be changed; delete the job and apply it again, or give it a new name";
    unchanged(NEW_STATE, fixed, complaint).at("spec").transform(schema);

    let unless = format!("oldSelf.?status.?state.orValue('Pending') == 'Pending' || {NEW_STATE}");
    let complaint = "can be changed only while the job is Pending; cancel the job and submit a new one";
    unchanged(&unless, WHILE_WAITING, complaint).transform(schema);

    // A job with no status may have a pod already. Once it has one, its pods wait until that says Starting.
    let unless = format!("oldSelf.?status.?state.orValue('') == 'Pending' || {NEW_STATE}");
    let complaint =
        "can be changed only while the job is Pending, as status.state shows; or cancel it and submit a new one";
    unchanged(&unless, of_attempts(), complaint).transform(schema);
}

/// CEL for "the state has changed". Such a write is to the status, so the costly comparison of specs is skipped.
const NEW_STATE: &str = "has(self.status) && has(self.status.state) \
    && (!has(oldSelf.status) || !has(oldSelf.status.state) || self.status.state != oldSelf.status.state)";

/// One rule for all these fields of the spec, whose message names the first that has changed.
fn unchanged(unless: &str, fields: impl IntoIterator<Item: Display>, complaint: &str) -> Rule {
    let (mut tests, mut blame) = (Vec::new(), String::new());
    for field in fields {
        let (new, old) = (format!("self.spec.{field}"), format!("oldSelf.spec.{field}"));
        let test = format!("(has({new}) ? has({old}) && {new} == {old} : !has({old}))");
        blame += &format!("!{test} ? '.{field}' : ");
        tests.push(test);
    }
    Rule::with_worked_out_message(
        format!("{unless} || self.spec == oldSelf.spec || {}", tests.join(" && ")),
        format!("'spec' + ({blame}'') + ': {complaint}'"),
    )
}
