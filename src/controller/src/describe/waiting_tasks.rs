//! Sets apart the waiting tasks of an array that are held, or have a time limit of their own.

use hpcq_api::TaskChanges;
use hpcq_protocol::records::Part;
use hpcq_sched::Reason;
use hpcq_types::array::format_indexes;
use hpcq_types::{IndexSet, Seconds};

/// `part` is for all of `tasks`. `usual_limit` is that of the tasks which have none of their own.
pub(super) fn split(part: &Part, tasks: &IndexSet, changes: &TaskChanges, usual_limit: Option<u64>) -> Vec<Part> {
    let by_administrator = tasks & &changes.held_by_administrator;
    let by_owner = (tasks & &changes.held) - &by_administrator;
    let free = tasks - &by_owner - &by_administrator;
    let holds = [(None, free), (Some(Reason::Held), by_owner), (Some(Reason::HeldByAdministrator), by_administrator)];
    let mut parts = Vec::new();
    for (hold, tasks) in holds {
        for (limit, group) in changes.by_time(&tasks) {
            let mut own = Part { indexes: part.indexes.as_ref().map(|_| format_indexes(&group)), ..part.clone() };
            own.time_limit_seconds =
                limit.map_or(usual_limit, |limit| Some(limit.0).filter(|_| limit < Seconds::LONGEST));
            if let Some(hold) = &hold {
                (own.reason, own.priority, own.start) = (Some(hold.code().into()), None, None);
            }
            parts.push(own);
        }
    }
    parts
}
