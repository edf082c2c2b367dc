//! What the history knows of a job: its waits, its attempts and how they ended.

use std::collections::BTreeMap;

use hpcq_protocol::history::{Change, Entry, Request};
use hpcq_slurm::query::{HistorySource, JobName, NoAnswer, past};
use hpcq_types::array::parse_indexes;
use hpcq_types::text::optional;
use hpcq_types::time;
use itertools::Itertools;
use jiff::Timestamp;

use crate::cluster::JobArgument;
use crate::queue::client::Queue;

/// The most failed tasks of an array that are listed.
const MOST_FAILURES: usize = 5;

#[derive(serde::Serialize)]
pub struct Past {
    /// At least one, in order of task and attempt.
    entries: Vec<Entry>,
    changes: Vec<Change>,
    /// Several tasks were asked for, although only one may have ended so far.
    #[serde(skip)]
    is_whole_array: bool,
}

impl Past {
    /// `id` is the job's, if that is known.
    pub async fn find(queue: &Queue, job: &JobArgument, id: Option<u64>) -> Result<Option<Self>, NoAnswer> {
        let (name, index) = (job.job.split('_').next().unwrap_or_default(), job.index());
        let found = match id {
            Some(id) => past::by_id(queue, &JobName { id, indexes: index.map(|it| [it].into()) }, None).await,
            None => past::by_name(queue, name, index, job.namespace(&queue.client)).await,
        };
        let entries = match found {
            Err(NoAnswer::NotInstalled) => return Ok(None),
            found => found?,
        };
        let Some(first) = entries.first() else { return Ok(None) };
        let changes =
            match queue.history::<Request>(&format!("requests/{}/{}", first.job.id, first.job.object_uid)).await {
                // It is another user's.
                Err(NoAnswer::NotFound) => Vec::new(),
                request => request?.changes,
            };
        let tasks = first.job.array.as_deref().and_then(|text| parse_indexes(text).ok()).unwrap_or_default();
        let is_whole_array = tasks.len() > 1 && index.is_none() && id.is_none_or(|id| id == first.job.id);
        Ok(Some(Self { entries, changes, is_whole_array }))
    }

    pub fn is_imported(&self) -> bool {
        self.entries.iter().any(|entry| entry.imported)
    }

    fn is_one_task(&self) -> bool {
        !self.is_whole_array
            && self.entries.iter().map(past::tasks_of).all_equal_value().is_ok_and(|tasks| tasks.len() == 1)
    }

    /// For a job that has left the queue.
    pub fn heading(&self) -> Vec<String> {
        let Some(Entry { job, part, .. }) = self.entries.last() else { return Vec::new() };
        let (user, is_one) = (&job.user.namespace, self.is_one_task());
        let name = if job.object_name.is_empty() { &job.name } else { &job.object_name };
        let task = optional("_", part.indexes.as_ref().filter(|_| is_one), "");
        let state = if is_one { format!("is {:?}", part.state) } else { "has ended".into() };
        let limit = part.time_limit_seconds.map(time::format);
        let terms =
            [("partition", &part.partition), ("QOS", &part.qos), ("account", &part.account), ("time limit", &limit)];
        let terms = terms.iter().filter_map(|(name, value)| Some(format!("{name} {}", value.as_ref()?))).join(", ");
        let mut lines = vec![format!("Job {}{task} ({user}/{name}) {state}.", job.id)];
        lines.extend((!terms.is_empty()).then(|| row("Terms", &terms)));
        lines
    }

    pub fn rows(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.entries.first().map(|first| row("Submitted", &date(first.job.submitted))));
        lines.extend(if self.is_one_task() { self.attempts() } else { self.tasks() });
        let charge = self.entries.iter().map(|entry| entry.charge as f64).sum::<f64>() / 3_600_000.0;
        lines.push(row("Charged", &format!("{charge:.2} core-hours")));
        for Change { at, by, fields, .. } in &self.changes {
            let by = optional(" by ", by.as_ref().map(|actor| &actor.username), "");
            let fields = fields.iter().map(|(name, value)| edit(name, value)).join(", ");
            lines.push(row("Changed", &format!("{}{by}: {fields}", date(*at))));
        }
        lines
    }

    fn attempts(&self) -> Vec<String> {
        let (mut lines, mut queued) = (Vec::new(), None);
        for entry in &self.entries {
            let part = &entry.part;
            if let Some(seconds) = waited(entry, queued) {
                let waits =
                    entry.waits.iter().map(|wait| format!("{} for {}", time::format(wait.seconds), wait.reason));
                let waits = Some(waits.format(", ").to_string()).filter(|waits| !waits.is_empty());
                lines.push(row("Waited", &(time::format(seconds) + &optional(" (", waits, ")"))));
            }
            if let Some(start) = part.start {
                let (nodes, length) =
                    (optional(" on ", part.node_list.as_ref(), ""), time::format(entry.run_seconds()));
                lines
                    .push(row(&format!("Attempt {}", entry.attempt), &format!("{}, for {length}{nodes}", date(start))));
            }
            lines.push(row("Ended", &ending(entry)));
            queued = part.end;
        }
        lines
    }

    fn tasks(&self) -> Vec<String> {
        let mut last = past::latest(self.entries.clone());
        last.retain(|entry| !entry.requeued);
        let mut states = BTreeMap::new();
        last.iter().for_each(|entry| *states.entry(entry.part.state).or_insert(0) += past::tasks_of(entry).len());
        let counts = states.iter().map(|(state, count)| format!("{count} {state:?}")).join(", ");
        let mut lines = Vec::from_iter((!last.is_empty()).then(|| row("Ended", &counts)));
        let firsts = self.entries.iter().filter(|entry| entry.attempt <= 1);
        if let Some((least, most)) = firsts.filter_map(|entry| waited(entry, None)).minmax().into_option() {
            let range = [least, most].into_iter().dedup().map(time::format).join(" to ");
            lines.push(row("Waited", &format!("{range} for each task")));
        }
        let failed = last.iter().filter(|entry| entry.part.state != hpcq_protocol::records::State::Completed);
        for entry in failed.take(MOST_FAILURES) {
            lines.push(row(&format!("Task {}", entry.part.indexes.as_deref().unwrap_or_default()), &ending(entry)));
        }
        lines
    }
}

/// From its submission, or from when it was `queued` again.
fn waited(Entry { job, part, .. }: &Entry, queued: Option<Timestamp>) -> Option<u64> {
    let until = part.start.or(part.end.filter(|_| part.never_ran))?;
    Some((until.as_second() - queued.unwrap_or(job.submitted).as_second()).max(0).unsigned_abs())
}

fn ending(entry: &Entry) -> String {
    let parts = [
        format!("{:?}", entry.part.state),
        optional(" by ", entry.cancelled_by.as_ref().map(|actor| &actor.username), ""),
        optional(" for job ", entry.preempted_by, ""),
        optional(" before it ", entry.part.never_ran.then_some("ran"), ""),
        optional(" with exit code ", entry.part.exit_code.filter(|code| *code != 0), ""),
        optional(", and ", entry.requeued.then_some("requeued"), ""),
        optional(": ", entry.message.as_ref().filter(|message| !message.is_empty()), ""),
    ];
    parts.concat()
}

/// Actions go by their types, since commands make up their names.
fn edit(field: &str, value: &serde_json::Value) -> String {
    let actions = value.as_object().filter(|_| field == "actions").into_iter().flat_map(|actions| actions.values());
    let types = actions.filter_map(|action| action["type"].as_str()).join(", ");
    if types.is_empty() { format!("{field}={value}") } else { types }
}

fn date(moment: Timestamp) -> String {
    moment.strftime("%F %T UTC").to_string()
}

/// Further lines are a job's last output, and are set off from hpcq's own words.
pub fn row(name: &str, value: &str) -> String {
    format!("  {name:<9} {}", value.replace('\n', "\n            | "))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn text(entries: Value, changes: Value) -> String {
        let (entries, changes) = (from_value(entries).unwrap(), from_value(changes).unwrap());
        let past = Past { entries, changes, is_whole_array: false };
        past.heading().into_iter().chain(past.rows()).join("\n")
    }

    fn job() -> Value {
        json!({"id": 41, "objectName": "md", "user": {"namespace": "ann"}, "submitted": "2027-03-02T10:00:00Z"})
    }

    #[test]
    fn a_job_that_was_preempted_and_then_cancelled_shows_each_wait_and_each_end() {
        let entries = json!([
            {"job": job(), "attempt": 1, "requeued": true, "preemptedBy": 50, "charge": 5_400_000,
             "waits": [{"reason": "Priority", "seconds": 500}, {"reason": "Resources", "seconds": 100}],
             "part": {"state": "PREEMPTED", "nodeList": "n1", "start": "2027-03-02T10:10:00Z", "end": "2027-03-02T11:00:00Z"}},
            {"job": job(), "attempt": 2, "cancelledBy": {"username": "root"}, "message": "no longer needed\nstep 9",
             "part": {"state": "CANCELLED", "partition": "low", "neverRan": true, "end": "2027-03-02T11:00:30Z"}},
        ]);
        let changes = json!([{"at": "2027-03-02T10:05:00Z", "by": {"username": "ann"}, "fields": {"actions": {"x": {"type": "Requeue"}}, "nice": 7}}]);
        let expected = "\
Job 41 (ann/md) is Cancelled.
  Terms     partition low
  Submitted 2027-03-02 10:00:00 UTC
  Waited    10:00 (8:20 for Priority, 1:40 for Resources)
  Attempt 1 2027-03-02 10:10:00 UTC, for 50:00 on n1
  Ended     Preempted for job 50, and requeued
  Waited    0:30
  Ended     Cancelled by root before it ran: no longer needed
            | step 9
  Charged   1.50 core-hours
  Changed   2027-03-02 10:05:00 UTC by ann: Requeue, nice=7";
        assert_eq!(text(entries, changes), expected);
    }

    #[test]
    fn an_array_counts_each_task_by_its_last_attempt() {
        let task = |indexes, attempt, state| json!({"job": job(), "attempt": attempt, "part": {"indexes": indexes, "state": state}});
        let shown =
            text(json!([task("1", 1, "NODE_FAIL"), task("1", 2, "COMPLETED"), task("2-4", 1, "CANCELLED")]), json!([]));
        assert!(shown.contains("Ended     1 Completed, 3 Cancelled\n  Task 2-4  Cancelled\n"), "{shown}");
    }

    #[test]
    fn an_array_has_not_ended_with_its_first_task_nor_a_task_with_an_attempt_that_was_requeued() {
        let rows = |requeued: bool| {
            let task = json!([{"job": job(), "requeued": requeued, "part": {"indexes": "1", "state": "NODE_FAIL"}}]);
            Past { entries: from_value(task).unwrap(), changes: Vec::new(), is_whole_array: true }.rows().join("\n")
        };
        assert!(rows(false).contains("Ended     1 NodeFail\n  Task 1 "), "{}", rows(false));
        assert!(!rows(true).contains("Ended"), "{}", rows(true));
    }
}
