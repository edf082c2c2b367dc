//! The HpcJob that means what Slurm made of a submission. It is built from the recording alone.

use hpcq_types::{IndexSet, array, hostlist};
use serde_json::{Value, json};

/// `shown` is `scontrol show job`, and its `options` are those that `sbatch -v` listed.
pub fn spec(shown: &Value) -> Value {
    let mut spec = json!({});
    for (option, value) in shown["options"].as_object().unwrap() {
        let text = value.as_str().unwrap();
        let minutes = |key: &str| shown[key].as_u64().map_or(json!("UNLIMITED"), |minutes| json!(minutes * 60));
        let gpus = |field: &str, key: &str| {
            // Of two counts for a node, Slurm allocates the last.
            let parts: Vec<_> = shown[key].as_str().unwrap().rsplit(',').next().unwrap().split(':').skip(2).collect();
            let mut gpus = json!({field: parts.last().map_or(1, |count| count.parse().unwrap())});
            if let [model, _] = *parts {
                gpus["type"] = model.into();
            }
            vec![("gpus", gpus)]
        };
        let copied = |field, key: &str| vec![(field, shown[key].clone())];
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
            "ntasks-per-gpu" => [copied("tasks", "tasks"), vec![("gpuBind", json!(format!("single:{text}")))]].concat(),
            "cpus-per-task" => copied("cpusPerTask", "cpus_per_task"),
            "cpus-per-gpu" => {
                let count = |option: &str| shown["options"][option].as_str().unwrap().parse::<u64>().unwrap();
                vec![("cpusPerTask", json!(count("cpus-per-gpu") * count("gpus")))]
            }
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
            "dependency" => {
                vec![("dependency", json!(shown["dependency"].as_str().unwrap().replace("(unfulfilled)", "")))]
            }
            "exclusive" if shown["exclusive"] == false => vec![],
            "exclusive" => copied("exclusive", "exclusive"),
            "no-requeue" => copied("requeue", "requeue"),
            "nodelist" => copied("nodeList", "nodelist"),
            "exclude" => copied("excludeNodes", "exclude"),
            "chdir" => copied("workingDir", "workdir"),
            "nice" => copied("nice", "nice"),
            "mail-user" => copied("mailUser", "mail_user"),
            "mail-type" => vec![("mailType", json!(text))],
            "output" => vec![("output", json!(text))],
            "error" => vec![("error", json!(text))],
            "signal" => vec![("signal", json!(text))],
            "partition" => vec![("partition", json!(text))],
            "account" => vec![("account", json!(text))],
            "qos" => vec![("qos", json!(text))],
            "constraint" => vec![("constraint", json!(text))],
            "hint" => vec![("hint", json!(text))],
            "job-name" | "wrap" | "export" | "parsable" | "ignore-pbs" | "get-user-env" | "oversubscribe" => vec![],
            other => panic!("the recording has the option {other}"),
        };
        fields.into_iter().for_each(|(field, value)| spec[field] = value);
    }
    spec
}

/// A spec in the units of [`spec`], less what the recording has no option for.
pub fn comparable(spec: &Value, directory: &str) -> Value {
    let directory = spec["workingDir"].as_str().unwrap_or(directory);
    let unlisted = ["script", "arguments", "jobName", "submitter", "payload", "env", "hold", "components"];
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
        "output" | "error" => json!(format!("{directory}/{text}")),
        "mailType" => json!(text.parse::<hpcq_api::mail::MailTypes>().unwrap().to_string()),
        // sbatch -v leaves out the seconds.
        "signal" => json!(text.split('@').next()),
        _ => json!(text),
    };
    fields
        .map(|(field, value)| (field.clone(), value.as_str().map_or(value.clone(), |text| convert(field, text))))
        .collect()
}
