//! The keys of `scontrol update` for a waiting job's size, its choice of nodes and its files.

use hpcq_protocol::records::{Flag, Job};
use hpcq_types::text::number;
use hpcq_types::{hostlist, memory};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::given::{abbreviates, hosts, unsupported};
use super::invalid;
use crate::options::commands::SBATCH;
use crate::options::gres::parse_gres;
use crate::options::{self, Error, Origin, Setting};
use crate::request::LEAST_MEGABYTES;

type Fields = Map<String, Value>;

/// How a key's value is read.
#[derive(Clone, Copy)]
enum Grammar {
    /// As this option of sbatch's. An empty value removes the field.
    Option(&'static str),
    Nodes,
    Hosts,
    YesOrNo,
    Megabytes,
    Directory,
    /// With the field of `gpus` that holds the count.
    Gpus(&'static str),
}

/// Slurm's key, the fewest letters of it that will do, its field, and its grammar.
const KEYS: [(&str, usize, &str, Grammar); 33] = [
    ("numnodes", 4, "nodes", Grammar::Nodes),
    ("reqnodes", 8, "nodes", Grammar::Nodes),
    ("numtasks", 4, "tasks", Grammar::Option("ntasks")),
    ("reqprocs", 4, "tasks", Grammar::Option("ntasks")),
    ("taskspernode", 2, "tasksPerNode", Grammar::Option("ntasks-per-node")),
    ("cpuspertask", 6, "cpusPerTask", Grammar::Option("cpus-per-task")),
    ("mincpusnode", 4, "minCpus", Grammar::Option("mincpus")),
    ("reqsockets", 4, "socketsPerNode", Grammar::Option("sockets-per-node")),
    ("reqcores", 4, "coresPerSocket", Grammar::Option("cores-per-socket")),
    ("reqthreads", 4, "threadsPerCore", Grammar::Option("threads-per-core")),
    ("corespec", 4, "coreSpec", Grammar::Option("core-spec")),
    ("threadspec", 4, "threadSpec", Grammar::Option("thread-spec")),
    ("minmemorynode", 10, "memory", Grammar::Megabytes),
    ("minmemorycpu", 10, "memoryPerCpu", Grammar::Megabytes),
    ("mintmpdisknode", 5, "tmp", Grammar::Megabytes),
    ("gres", 2, "gpus", Grammar::Gpus("perNode")),
    ("trespernode", 8, "gpus", Grammar::Gpus("perNode")),
    ("tresperjob", 8, "gpus", Grammar::Gpus("total")),
    ("trespertask", 8, "gpus", Grammar::Gpus("perTask")),
    ("features", 1, "constraint", Grammar::Option("constraint")),
    ("prefer", 3, "prefer", Grammar::Option("prefer")),
    ("reqnodelist", 8, "nodeList", Grammar::Hosts),
    ("nodelist", 5, "nodeList", Grammar::Hosts),
    ("excnodelist", 3, "excludeNodes", Grammar::Hosts),
    ("contiguous", 3, "contiguous", Grammar::YesOrNo),
    ("oversubscribe", 2, "oversubscribe", Grammar::YesOrNo),
    ("mcslabel", 3, "mcsLabel", Grammar::Option("mcs-label")),
    ("licenses", 1, "licenses", Grammar::Option("licenses")),
    ("reservationname", 3, "reservation", Grammar::Option("reservation")),
    ("workdir", 2, "workingDir", Grammar::Directory),
    ("stdout", 4, "output", Grammar::Option("output")),
    ("stderr", 4, "error", Grammar::Option("error")),
    ("stdin", 4, "input", Grammar::Option("input")),
];
const MEMORY: [&str; 3] = ["memory", "memoryPerCpu", "memoryPerGpu"];

pub(super) fn sets(field: &str) -> bool {
    KEYS.iter().any(|(_, _, own, _)| *own == field)
}

/// Returns false if the key is none of these. A null removes a field that the new value replaces.
pub(super) fn set(fields: &mut Fields, key: &str, text: &str) -> Result<bool, Error> {
    let Some(&(.., field, grammar)) = KEYS.iter().find(|(full, least, ..)| abbreviates(key, full, *least)) else {
        return Ok(false);
    };
    let bad = |advice: &str| invalid(&format!("{key} value"), text, advice);
    let read = |long| {
        let setting = SBATCH.named(long).map(|option| Setting::read(option, text, &Origin::CommandLine));
        setting
            .transpose()
            .map(|setting| setting.map_or(options::Value::Unset, |it| it.value))
            .map_err(|it| bad(&it.advice))
    };
    let mut put = |field: &str, value: Value| drop(fields.insert(field.into(), value));
    match grammar {
        Grammar::Option(_) | Grammar::Hosts if text.is_empty() => put(field, Value::Null),
        Grammar::Option(long) => put(field, json!(read(long)?)),
        Grammar::Hosts => {
            put(field, hostlist::compress(&hosts("node name", text)?.iter().unique().collect_vec()).into())
        }
        Grammar::Nodes => {
            let is_list = text.contains([',', ':']);
            put(if is_list { "nodes" } else { "nodeCounts" }, Value::Null);
            put(if is_list { "nodeCounts" } else { "nodes" }, json!(read("nodes")?));
        }
        Grammar::YesOrNo if abbreviates(text, "no", 1) || text == "0" => put(field, Value::Null),
        Grammar::YesOrNo if abbreviates(text, "yes", 1) || text == "1" => {
            put(field, true.into());
            if field == "oversubscribe" {
                put("exclusive", Value::Null);
            }
        }
        Grammar::YesOrNo => return Err(bad("write YES or NO")),
        Grammar::Megabytes => {
            MEMORY.iter().filter(|_| field != "tmp").for_each(|other| put(other, Value::Null));
            match read("mem")?.as_u64().unwrap_or(0) {
                0 if field == "tmp" => put(field, Value::Null),
                0 => put("memory", 0.into()),
                megabytes => put(field, memory::quantity(megabytes.max(LEAST_MEGABYTES)).into()),
            }
        }
        Grammar::Directory if text.starts_with('/') => put(field, text.into()),
        Grammar::Directory => return Err(bad("write an absolute path")),
        Grammar::Gpus(count) => set_gres(fields, count, text)?,
    }
    Ok(true)
}

/// A job has one count of GPUs, so the new one replaces any other.
fn set_gres(fields: &mut Fields, form: &str, text: &str) -> Result<(), Error> {
    let bad = |advice: &str| Error::new("Invalid generic resource (gres) specification", advice);
    let list = text.replace('=', ":");
    let entries = parse_gres(&list).map_err(|_| bad("write NAME[:TYPE][:COUNT], such as gpu:2 or gpu:v100:2"))?;
    let (gpus, others): (Vec<_>, Vec<_>) = entries.into_iter().filter(|it| it.count > 0).partition(|it| it.is_gpu());
    let some = |text: String| json!((!text.is_empty()).then_some(text));
    if form == "perNode" {
        fields.insert("gres".into(), some(others.iter().map(|entry| entry.text).join(",")));
    } else if !others.is_empty() {
        return Err(bad("only GPUs are counted in this way; give other resources for each node, with Gres"));
    }
    let types: Vec<_> = gpus.iter().filter_map(|entry| Some(format!("{}:{}", entry.model?, entry.count))).collect();
    if gpus.len() > 1 && types.len() < gpus.len() {
        return Err(bad("name the type in every count of GPUs, or give one count"));
    }
    let model = gpus.iter().exactly_one().ok().and_then(|entry| entry.model);
    let mut counts = json!({"total": null, "perNode": null, "perSocket": null, "perTask": null, "type": model});
    counts[form] = gpus.iter().map(|entry| entry.count).sum::<u64>().into();
    fields.insert("gpus".into(), if gpus.is_empty() { Value::Null } else { counts });
    fields.insert("gpuTypes".into(), some(types.iter().filter(|_| gpus.len() > 1).join(",")));
    fields.insert("tasksPerGpu".into(), Value::Null);
    if gpus.is_empty() {
        fields.extend(["cpusPerGpu", "memoryPerGpu"].map(|field| (field.into(), Value::Null)));
    }
    Ok(())
}

/// The least of `NumCPUs=LEAST[-MOST]`. A job is never given more than it needs.
pub(super) fn least_cpus(text: &str) -> Result<u64, Error> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let least = number(least).filter(|least| *least > 0 && Some(*least) <= number(most));
    least.ok_or_else(|| invalid("NumCPUs value", text, "write a count, such as 8"))
}

/// A spec has no total of CPUs, so that becomes a count for each node or each task. `fields` has the other changes.
pub(super) fn set_cpus(fields: &mut Fields, job: &Job, cpus: u64) -> Result<(), Error> {
    let count = |field: &str, old: Option<u64>| fields.get(field).map_or(old, Value::as_u64);
    let has_tasks = fields.get("tasks").map_or(job.flags.contains(&Flag::Tasks), Value::is_u64);
    let tasks = count("tasks", Some(job.tasks)).filter(|_| has_tasks);
    let on_a_node = count("tasksPerNode", job.tasks_per_node.map(u64::from));
    let nodes = match job.max_nodes.map(u64::from) {
        _ if fields.contains_key("nodes") => count("nodes", None),
        Some(most) => Some(most).filter(|most| *most == job.requested.nodes),
        None => tasks.is_none_or(|tasks| tasks == 1).then_some(job.requested.nodes),
    };
    let tasks = tasks.or(nodes.map(|nodes| nodes.saturating_mul(on_a_node.unwrap_or(1))));
    let each = count("cpusPerTask", Some(job.cpus_per_task.into())).unwrap_or(1);
    let refuse = |advice: &str| unsupported(&format!("NumCPUs={cpus}"), advice);
    let tasks = tasks.ok_or_else(|| refuse("the job has a range of nodes; give one count in NumNodes too"))?.max(1);
    let needed = tasks.saturating_mul(each);
    let (field, value) = match nodes {
        _ if cpus < needed => {
            return Err(refuse(&format!("its tasks need {needed}; lower NumTasks or CPUsPerTask too")));
        }
        _ if cpus == needed => ("minCpus", None),
        Some(nodes) => ("minCpus", Some(cpus.div_ceil(nodes.max(1)))),
        None if cpus.is_multiple_of(tasks) && !fields.contains_key("cpusPerTask") => {
            ("cpusPerTask", Some(cpus / tasks))
        }
        None => return Err(refuse(&format!("{tasks} tasks cannot share them evenly; give NumNodes too"))),
    };
    let value = value.max(count(field, None));
    fields.insert(field.into(), json!(value));
    Ok(())
}
