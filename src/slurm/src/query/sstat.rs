//! `sstat`

use std::rc::Rc;
use std::sync::LazyLock;

use hpcq_protocol::history::{Entry, StepId};
use hpcq_types::hostlist;
use itertools::Itertools;

use super::columns::text;
use super::filter::indexes;
use super::given::{self, VERBOSE, valued};
use super::merged::{add_steps, as_entries};
use super::row::Row;
use super::sacct::fields::FIELDS as SACCT_FIELDS;
use super::sacct::line::Line;
use super::sacct::names::Names;
use super::sacct::units::Units;
use super::sacct::usage::Figure::{Average, Most};
use super::sacct::usage::Kind::{Read, Written};
use super::sacct::usage::one;
use super::steps::{Process, Task};
use super::table::{self, Field, Table, field};
use super::{Caller, Given, HistorySource, Source};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax};

const USAGE: &str = "TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,\
    TRESUsageInMinNode,TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutAve,TRESUsageOutMax,TRESUsageOutMaxNode,\
    TRESUsageOutMaxTask,TRESUsageOutMin,TRESUsageOutMinNode,TRESUsageOutMinTask,TRESUsageOutTot";
/// Each of these two lists goes on with [`USAGE`].
const DEFAULT: &str = "JobID,AllocTRES,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,MaxRSSTask,\
    AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AveCPUFreq,\
    ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ConsumedEnergy,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,\
    MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite";
const ALL: &str = "AllocTRES,AveCPU,AveCPUFreq,AveDiskRead,AveDiskWrite,AvePages,AveRSS,AveVMSize,ConsumedEnergy,\
    ConsumedEnergyRaw,JobID,MaxDiskRead,MaxDiskReadNode,MaxDiskReadTask,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,\
    MaxPages,MaxPagesNode,MaxPagesTask,MaxRSS,MaxRSSNode,MaxRSSTask,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,MinCPU,\
    MinCPUNode,MinCPUTask,Nodelist,NTasks,Pids,ReqCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,SLUID";

/// Most are sacct's.
static FIELDS: LazyLock<Vec<Field<Line>>> = LazyLock::new(|| {
    let of_sacct = |name: &'static str, width| {
        Some(SACCT_FIELDS.iter().find(|field| field.name.eq_ignore_ascii_case(name))?.renamed(name, width))
    };
    let named = |name| match name {
        "AveDiskRead" => Some(field(name, 12, |line, _| one(line, Read, Average))),
        "AveDiskWrite" => Some(field(name, 12, |line, _| one(line, Written, Average))),
        "MaxDiskRead" => Some(field(name, 12, |line, _| one(line, Read, Most))),
        "MaxDiskWrite" => Some(field(name, 12, |line, _| one(line, Written, Most))),
        "Pids" => Some(field(name, 20, |line: &Line, _| text(line.pids.iter().join(",")))),
        "Nodelist" => of_sacct(name, Some(20)),
        _ => of_sacct(name, None),
    };
    ALL.split(',').chain(USAGE.split(',')).filter_map(named).collect()
});

pub const SYNTAX: Syntax = Syntax { command: "sstat", prefix: "SSTAT_", tables: &[OPTIONS, table::OPTIONS] };

const OPTIONS: &[Definition] = &[
    option("allsteps", "Every running step of a job, and not only the first of srun's").short('a'),
    option("fields", "The same as --format").takes_text().key("format"),
    valued("jobs", 'j', "IDS", "These jobs or steps, such as 41,42_3.batch,43.0"),
    option("noconvert", "Amounts in bytes"),
    option("help", "Print this").short('h'),
    given::USAGE,
    option("version", "Print the version").short('V'),
    VERBOSE,
    option("pidformat", "The processes of each step on each node, with the ids that they have in its pod").short('i'),
];

pub fn fields() -> String {
    table::list_fields(&FIELDS)
}

/// As in Slurm, a job or a step that does not run is only complained of. `processes` lists those of a step on a node.
pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
    processes: impl AsyncFn(&Task, StepId, &str) -> Result<Vec<Process>, Queue::Error>,
) -> Result<String, Queue::Error> {
    let list = format!("{},{}", given.joined("jobs"), given.operands.join(","));
    let (names, units) = (Names::parse(&list)?, Units::new(given)?);
    if names.is_empty() {
        return Err(Error::new("error: You didn't give me any jobs to stat.", "name them, such as -j 41").into());
    }
    let default = if given.has("pidformat") { "JobID,Nodelist,Pids".into() } else { format!("{DEFAULT},{USAGE}") };
    let table = Table::new(&FIELDS, given, &default)?;
    let named = |names: &Names, entry: &Entry| names.of(entry, entry.task_id, &indexes(&entry.part.indexes));
    let records = queue.records(&names.jobs(), false).await?;
    let entries = records.clone().into_iter().flat_map(as_entries);
    let mut running = Vec::from_iter(entries.filter(|it| it.part.attempt.is_some() && !named(&names, it).is_empty()));
    add_steps(queue, running.iter_mut()).await.map_err(Error::from)?;
    let attempts = Vec::from_iter(running.into_iter().map(|entry| {
        let (job, part, tasks) = (entry.job.clone().into(), entry.part.clone().into(), indexes(&entry.part.indexes));
        Line::new(Row::new(entry.task_id, job, part, tasks), Rc::new(entry), true, units)
    }));

    let mut lines = Vec::new();
    for item in super::JobName::split_list(&list) {
        let (name, before) = (Names::parse(item)?, lines.len());
        for attempt in &attempts {
            let Some((wanted, _)) = named(&name, &attempt.entry).pop() else { continue };
            let id = |line: &Line| line.step.as_ref().map(|step| step.id);
            let mut steps = attempt.steps();
            steps.retain(|line| !line.row.part.state.is_finished() && wanted.is_none_or(|it| id(line) == Some(it)));
            if wanted.is_none() && !given.has("allsteps") {
                // Slurm would show nothing of a script that has no srun.
                let first = steps.iter().position(|line| matches!(id(line), Some(StepId::Number(_))));
                steps = steps.into_iter().skip(first.unwrap_or(0)).take(1).collect();
            }
            lines.extend(steps);
        }
        if lines.len() == before {
            let is_known = name.jobs().iter().any(|job| !Task::named(job, &records).is_empty());
            let headline = match item.contains('.') {
                true => format!("error: StepId={item} not found running."),
                false if is_known => format!("error: No steps running for JobId={item}"),
                false => format!("error: couldn't get steps for JobId={item}"),
            };
            queue.complain(Error::new(headline, "sacct shows the steps that have ended"));
        }
    }
    if table.has("Pids") {
        for line in std::mem::take(&mut lines) {
            let (task, step) = (Task::of(&line.row), line.step.as_ref().map(|step| step.id).unwrap_or_default());
            let mut on_nodes = Vec::new();
            for node in hostlist::expand(line.row.part.node_list.as_deref().unwrap_or_default()).unwrap_or_default() {
                let mut copy = Line {
                    pids: processes(&task, step, &node).await?.iter().map(|it| it.pid).collect(),
                    ..line.clone()
                };
                Rc::make_mut(&mut copy.row.part).node_list = Some(node);
                on_nodes.push(copy);
            }
            match given.has("pidformat") {
                true => lines.extend(on_nodes),
                false => lines.push(Line { pids: on_nodes.into_iter().flat_map(|it| it.pids).collect(), ..line }),
            }
        }
    }
    Ok(table.print(&lines, caller))
}
