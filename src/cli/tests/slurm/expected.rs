//! The HpcJob that means what Slurm made of a submission. It is built from the recording alone.

use hpcq_api::mail::MailTypes;
use hpcq_types::signal::Warning;
use hpcq_types::{IndexSet, array, hostlist};
use serde_json::{Value, json};

/// Options that steer sbatch, give the job variables, or change nothing on the recorded cluster.
const NO_FIELD: &str = "job-name wrap export export-file parsable ignore-pbs get-user-env clusters cluster \
    cluster-constraint acctg-freq profile delay-boot stepmgr cpu-freq gpu-freq mem-update network propagate \
    priority wait-all-nodes mem-bind oom-kill-step container-id container-type (null)";

/// `shown` is `scontrol show job`, and its `options` are those that `sbatch -v` listed.
pub fn spec(shown: &Value) -> Value {
    let mut spec = json!({});
    for (option, value) in shown["options"].as_object().unwrap() {
        let text = value.as_str().unwrap();
        let minutes = |key: &str| shown[key].as_u64().map_or(json!("UNLIMITED"), |minutes| json!(minutes * 60));
        let gpus = |field: &str, key: &str| {
            // Such as gres/gpu:v100:2 or gres/gpu=1.
            let parts: Vec<_> =
                shown[key].as_str().unwrap().rsplit(',').next().unwrap().split([':', '=']).skip(1).collect();
            let mut gpus = json!({field: parts.last().and_then(|count| count.parse().ok()).unwrap_or(1)});
            if let Some(model) = parts.first().filter(|first| first.parse::<u64>().is_err()).copied() {
                gpus["type"] = model.into();
            }
            vec![("gpus", gpus)]
        };
        let copied = |field, key: &str| vec![(field, shown[key].clone())];
        let said = |field| vec![(field, json!(text))];
        let set = |field| vec![(field, json!(true))];
        let counted = |field| vec![(field, json!(text.parse::<u64>().unwrap()))];
        let fields = match option.as_str() {
            "time" => vec![("time", minutes("time_limit_min"))],
            "time-min" => vec![("timeMin", minutes("time_min_min"))],
            "mem" => copied("memory", "mem_per_node_mb"),
            "mem-per-cpu" => copied("memoryPerCpu", "mem_per_cpu_mb"),
            "mem-per-gpu" => copied("memoryPerGpu", "mem_per_gpu_mb"),
            "nodes" => vec![("nodes", text.parse::<u64>().map_or(json!(text), Value::from))],
            "ntasks" => copied("tasks", "tasks"),
            "ntasks-per-node" => copied("tasksPerNode", "tasks_per_node"),
            "ntasks-per-core" => copied("tasksPerCore", "tasks_per_core"),
            "ntasks-per-gpu" | "ntasks-per-tres" => {
                // One GPU leaves no choice of how its tasks are spread.
                let spread = if shown["options"]["gpus"] == "1" { vec![] } else { counted("tasksPerGpu") };
                [copied("tasks", "tasks"), spread, vec![("gpuBind", json!(format!("single:{text}")))]].concat()
            }
            "cpus-per-task" => copied("cpusPerTask", "cpus_per_task"),
            // With one GPU and one task, the spec says it in the plainer way.
            "cpus-per-gpu" if shown["options"]["gpus"] == "1" => counted("cpusPerTask"),
            "cpus-per-gpu" => counted("cpusPerGpu"),
            "sockets-per-node" => copied("socketsPerNode", "sockets_per_node"),
            "extra-node-info" => [
                copied("socketsPerNode", "sockets_per_node"),
                copied("coresPerSocket", "cores_per_socket"),
                copied("threadsPerCore", "threads_per_core"),
            ]
            .concat(),
            "gres" if text == "none" => vec![],
            "gres" | "gpus-per-node" => gpus("perNode", "gres_per_node"),
            "gpus" => gpus("total", "gres_per_job"),
            "gpus-per-socket" => gpus("perSocket", "gres_per_socket"),
            "gpus-per-task" => gpus("perTask", "gres_per_task"),
            "array" => vec![("array", json!([shown["array_task_ids"], shown["array_throttle"]]))],
            "dependency" if text.is_empty() => vec![],
            // With no burst buffers, a job's end is all there is to wait for.
            "dependency" => {
                let terms = shown["dependency"].as_str().unwrap().replace("(unfulfilled)", "");
                vec![("dependency", json!(terms.replace("afterburstbuffer", "afterany")))]
            }
            "exclusive" if text == "user" => set("exclusiveUser"),
            "exclusive" if text == "mcs" => set("exclusiveMcs"),
            "exclusive" | "oversubscribe" | "overcommit" | "contiguous" => set(option.as_str()),
            "no-kill" if text == "unset" => vec![],
            "no-kill" => set("noKill"),
            "spread-job" => set("spreadJob"),
            "use-min-nodes" => set("useMinNodes"),
            "spread-segments" => set("spreadSegments"),
            "consolidate-segments" => set("consolidateSegments"),
            "segment" => counted("segment"),
            "mincpus" => counted("minCpus"),
            "prefer" => said("prefer"),
            "batch" => said("batchConstraint"),
            "mcs-label" => said("mcsLabel"),
            "tmp" if text == "0?" => vec![],
            "tres-bind" => vec![("gpuBind", json!(text.trim_start_matches("gres/gpu:")))],
            "tres-per-task" if text.starts_with("cpu") => copied("cpusPerTask", "cpus_per_task"),
            "tres-per-task" => gpus("perTask", "gres_per_task"),
            "gres-flags" if text == "disable-binding" => vec![("locality", json!({"node": "Preferred"}))],
            "switches" => {
                let domains = text.split('@').next().unwrap().parse::<u64>().unwrap();
                let mut locality = json!({"network": "Preferred", "domains": domains});
                if let Some((_, wait)) = text.split_once('@') {
                    locality["wait"] = hpcq_types::time::parse_span(wait).unwrap().into();
                }
                vec![("locality", locality)]
            }
            "requeue" | "no-requeue" => copied("requeue", "requeue"),
            "nodefile" | "nodelist" => copied("nodeList", "nodelist"),
            "exclude" => copied("excludeNodes", "exclude"),
            "chdir" => copied("workingDir", "workdir"),
            "nice" => vec![("nice", json!(shown["nice"].as_u64().unwrap_or(0)))],
            "mail-type" if text == "NONE" => vec![],
            "mail-type" => vec![("mailType", json!(text.parse::<MailTypes>().unwrap().to_string()))],
            "signal" => vec![("signal", json!(text.parse::<Warning>().unwrap()))],
            "open-mode" => vec![("openMode", json!(if text == "a" { "append" } else { "truncate" }))],
            "kill-on-invalid-dep" => vec![("killOnInvalidDependency", json!(text == "yes"))],
            "begin" | "deadline" => vec![(option.as_str(), json!(text))],
            "output" | "error" | "input" | "partition" | "account" | "qos" | "comment" | "extra" | "wckey" | "hint" => {
                said(option.as_str())
            }
            "constraint" => copied("constraint", "constraint"),
            "mail-user" => said("mailUser"),
            "gpu-bind" => said("gpuBind"),
            "distribution" => said("distribution"),
            "container" => said("image"),
            "cores-per-socket" => copied("coresPerSocket", "cores_per_socket"),
            "threads-per-core" => copied("threadsPerCore", "threads_per_core"),
            "ntasks-per-socket" => copied("tasksPerSocket", "tasks_per_socket"),
            other if NO_FIELD.split_whitespace().any(|name| name == other) => vec![],
            // hpcq's spec cannot have this, so the case differs.
            other => said(other),
        };
        fields.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(field, value)| spec[field] = value);
    }
    spec
}

/// A spec in the units of [`spec`], less what the recording has no option for.
pub fn comparable(spec: &Value, directory: &str) -> Value {
    let directory = spec["workingDir"].as_str().unwrap_or(directory);
    let unlisted =
        ["script", "arguments", "jobName", "submitter", "payload", "env", "hold", "components", "admin", "nodeCounts"];
    let fields = spec.as_object().unwrap().iter().filter(|(field, _)| !unlisted.contains(&field.as_str()));
    let convert = |field: &str, text: &str| match field {
        "time" | "timeMin" => hpcq_types::time::parse_span(text).map_or(json!(text), Value::from),
        "memory" | "memoryPerCpu" | "memoryPerGpu" => {
            json!(hpcq_types::memory::parse(text.trim_end_matches('i')).unwrap())
        }
        "array" => {
            let array::Array { indexes, throttle } = array::parse(text).unwrap();
            json!([IndexSet::iter(&indexes).collect::<Vec<_>>(), throttle])
        }
        "nodeList" | "excludeNodes" => json!(hostlist::compress(&hostlist::expand(text).unwrap())),
        "output" | "error" | "input" if text == "none" => json!("/dev/null"),
        "output" | "error" | "input" => json!(std::path::Path::new(directory).join(text)),
        "begin" | "deadline" => json!(lasting(text.trim_end_matches('Z'))),
        "mailType" => json!(text.parse::<MailTypes>().unwrap().to_string()),
        "signal" => json!(text.parse::<Warning>().unwrap()),
        "distribution" => json!(text.to_lowercase()),
        _ => json!(text),
    };
    let converted = |field: &str, value: &Value| value.as_str().map_or(value.clone(), |text| convert(field, text));
    let mut spec: Value = fields.map(|(field, value)| (field.clone(), converted(field, value))).collect();
    if let Some(wait) = spec.pointer_mut("/locality/wait") {
        *wait = converted("time", wait);
    }
    spec
}

/// A time that depends on the day of the recording is only said to be near.
fn lasting(time: &str) -> &str {
    if time.starts_with("2020") || time.starts_with("2035") { time } else { "{soon}" }
}

/// A table of `sbatch -v`, less the values that hpcq keeps out of logs.
pub fn table(mut options: Value) -> Value {
    for (name, value) in options.as_object_mut().unwrap() {
        let text = value.as_str().unwrap();
        *value = match name.as_str() {
            "wrap" => json!(null),
            "export" => text.split(',').map(|item| item.split('=').next()).collect(),
            "begin" | "deadline" => json!(lasting(text)),
            _ => continue,
        };
    }
    options
}
