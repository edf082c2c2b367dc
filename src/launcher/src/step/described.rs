//! What the history says of a step on this node before any of it has run.

use std::ffi::OsStr;
use std::path::Path;

use hpcq_protocol::history::{Step, StepId};
use hpcq_protocol::records::Size;
use hpcq_types::bytes;

use super::layout::NodeLayout;
use crate::job::Job;

const MOST_NAME_BYTES: usize = 256;

pub fn script(job: &Job) -> Step {
    let (name, node_list) = ("batch".into(), job.own_node.clone());
    Step { id: StepId::Batch, name, node_list, allocated: allocated(job, None, None), ..Step::default() }
}

/// As in Slurm, a step that was given no name has its program's.
pub fn tasks(job: &Job, layout: &NodeLayout, name: Option<&str>, program: Option<&OsStr>) -> Step {
    let of_program = || bytes::os_to_text(program.and_then(|path| Path::new(path).file_name()).unwrap_or_default());
    let mut name = name.map_or_else(of_program, str::to_owned);
    name.truncate(name.floor_char_boundary(MOST_NAME_BYTES));
    let allocated = allocated(job, layout.cpus.as_deref(), layout.gpus.as_deref());
    Step { id: StepId::Number(layout.step), name, node_list: layout.node_list.clone(), allocated, ..Step::default() }
}

/// No list means all that the job has here.
fn allocated(job: &Job, cpus: Option<&[u32]>, gpus: Option<&[u32]>) -> Size {
    let count = |list: Option<&[u32]>, all: u32| list.map_or(all.into(), |list| list.len() as u64);
    let node = &job.launch.node;
    let of_cpus =
        cpus.zip(job.own_part().asked.mebibytes_per_cpu).map(|(cpus, each)| each.saturating_mul(cpus.len() as u64));
    Size {
        nodes: 1,
        cpus: count(cpus, job.own_cpus()),
        gpus: count(gpus, node.gpus),
        memory_megabytes: Some(of_cpus.unwrap_or(u64::MAX).min(node.memory_mebibytes)),
    }
}
