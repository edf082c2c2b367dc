//! Which tasks of a job a command that changes it is for.

use hpcq_protocol::records::{Job, Part, Record};
use hpcq_types::IndexSet;
use hpcq_types::array::format_indexes;

use super::filter::{Filter, JobName, indexes};
use crate::options::Error;

/// The tasks of one job that a command is for. A job that is no array is the one task 0.
#[derive(Debug)]
pub struct Choice {
    pub job: Job,
    pub tasks: IndexSet,
    /// No unfinished task is left out.
    pub is_whole: bool,
}

impl Choice {
    /// Such as `41`, `41_3` or `41_[3-5]`.
    pub fn name(&self) -> String {
        match (self.is_whole, self.tasks.len()) {
            (true, _) => self.job.id.to_string(),
            (_, 1) => format!("{}_{}", self.job.id, format_indexes(&self.tasks)),
            _ => format!("{}_[{}]", self.job.id, format_indexes(&self.tasks)),
        }
    }
}

fn tasks_of(filter: &Filter, record: Record) -> IndexSet {
    filter.rows(vec![record], false).iter().flat_map(|row| row.tasks.ranges()).collect()
}

/// The job's unfinished tasks that the filter takes, or `None` if there are none.
pub(super) fn choose(filter: &Filter, mut record: Record) -> Option<Choice> {
    record.parts.retain(|part| !part.state.is_finished());
    let (job, parts, tasks) = (record.job.clone(), record.parts.clone(), tasks_of(filter, record));
    let is_taken = |part: &Part| indexes(&part.indexes).is_subset(&tasks);
    let is_whole = parts.iter().all(is_taken);
    (!tasks.is_empty()).then_some(Choice { job, tasks, is_whole })
}

/// The record that `name` means, and a filter for the tasks that it names.
pub(super) fn find<'a>(name: &JobName, records: &'a [Record]) -> Result<(&'a Record, Filter), Error> {
    let filter = Filter::only(vec![name.clone()]);
    let record = records.iter().rfind(|record| record.job.id <= name.id);
    let record = record.filter(|&record| !filter.rows(vec![record.clone()], false).is_empty());
    let unknown = || Error::new(format!("Invalid job id specified for job {}", name.id), "it may have expired");
    Ok((record.ok_or_else(unknown)?, filter))
}

/// The job that `name` means, and the tasks that it names, finished or not.
pub fn tasks_named(name: &JobName, records: &[Record]) -> Result<(Job, IndexSet), Error> {
    let (record, filter) = find(name, records)?;
    Ok((record.job.clone(), tasks_of(&filter, record.clone())))
}

/// The nodes that the unfinished tasks which `name` means have now.
pub fn nodes_named(name: &JobName, records: &[Record]) -> Vec<String> {
    let rows = Filter::only(vec![name.clone()]).rows(records.to_vec(), false);
    let lists = rows.iter().filter(|row| !row.part.state.is_finished()).filter_map(|row| row.part.node_list.as_deref());
    lists.flat_map(|list| hpcq_types::hostlist::expand(list).unwrap_or_default()).collect()
}
