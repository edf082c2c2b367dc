//! What the history is told of attempts that have ended, and of tasks that ended with none.

use hpcq_api::HpcJobSpec;
use hpcq_api::status::JobState;
use hpcq_protocol::history::{Departure, Entry, Submission, Used};
use hpcq_protocol::records::{self, Part, Size, State};
use hpcq_sched::Snapshot;
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::{AttemptId, Charge, IndexSet, Instant};
use itertools::Itertools;

use super::job::{JobCopy, job};
use super::{names, parts, site, sizes};
use crate::attempt::{Attempt, Next, Verdict, departure};
use crate::clock;
use crate::job::{JobRecord, without_variables};
use crate::pod::{Cause, node_list};
use crate::tenancy::Tenancy;

/// Makes entries, with the names that hold now.
pub struct Entries<'a> {
    pub snapshot: &'a Snapshot,
    pub tenancy: &'a Tenancy,
    pub cluster: &'a str,
}

impl Entries<'_> {
    /// Its job must not have taken in the verdict yet, since a requeue changes its time of submission.
    pub fn of_attempt(&self, attempt: &Attempt, job: Option<&JobRecord>, verdict: &Verdict) -> Entry {
        let (id, terms, snapshot) = (attempt.record.id, &attempt.record.terms, self.snapshot);
        let mut entry = job.map_or_else(|| self.of_unknown_job(attempt), |job| self.of_task(job, id.task.index));
        // A magnetic reservation may take some of a job's attempts and not others.
        entry.job.reservation = terms.reservation.as_deref().map(|name| names::reservation(snapshot, name));
        let held = || attempt.slots().map(|slot| sizes::held(&slot.share));
        let part = Part {
            partition: Some(names::partition(snapshot, &terms.partition)),
            qos: terms.qos.as_deref().map(|name| names::qos(snapshot, name)),
            account: Some(names::account(snapshot, &terms.account)),
            time_limit_seconds: Some(attempt.time_limit.0),
            node_list: Some(node_list(&attempt.shares())),
            allocated: held().reduce(Size::and),
            on_first_node: held().next(),
            billing: Some(terms.rate.cores()),
            suspended_seconds: attempt
                .ended
                .map(|ended| attempt.suspension.length(ended).0)
                .filter(|seconds| *seconds > 0),
            ..entry.part.clone()
        };
        let reports = attempt.slots().filter_map(|slot| slot.progress.report.as_ref()?.used);
        let preempted_by = match attempt.cause() {
            Some(Cause::Preempted { by, .. }) if verdict.state == JobState::Preempted => Some(by.job.0),
            _ => None,
        };
        let (ledger, used) = (Some(terms.account.to_string()), reports.reduce(Used::and));
        let above = Some(terms.above.iter().map(|name| name.to_string()).collect());
        let gpu_charge = Some(attempt.cost().gpus.0).filter(|charge| *charge > 0);
        let entry = Entry { departures: departures(attempt), ..entry };
        self.with_verdict(Entry { part, ledger, above, gpu_charge, used, preempted_by, ..entry }, id, verdict)
    }

    /// An attempt that only its job's status tells of, since its pods are gone.
    pub fn of_lost_attempt(&self, job: &JobRecord, id: AttemptId, verdict: &Verdict) -> Entry {
        self.with_verdict(Entry { summary: true, ..self.of_task(job, id.task.index) }, id, verdict)
    }

    fn with_verdict(&self, entry: Entry, id: AttemptId, verdict: &Verdict) -> Entry {
        let (state, _) = parts::in_slurm(verdict.state, verdict.exit_code);
        let end = verdict.ended.max(verdict.started).unwrap_or(self.snapshot.now);
        let requeued = verdict.next != Next::Nothing;
        let part = Part {
            state,
            reason: (state != State::Completed).then(|| verdict.reason.clone()),
            start: verdict.started.map(clock::timestamp),
            end: Some(clock::timestamp(end)),
            never_ran: verdict.started.is_none(),
            exit_code: verdict.exit_code,
            ..entry.part
        };
        Entry {
            attempt: id.number,
            requeued,
            charge: verdict.charge.0,
            message: (state != State::Completed).then(|| verdict.message.clone()),
            cancelled_by: entry.cancelled_by.filter(|_| state == State::Cancelled && !requeued),
            eligible: entry.eligible.map(|eligible| part.start.map_or(eligible, |start| start.min(eligible))),
            part,
            ..entry
        }
    }

    /// Tasks that ended at `end` while they waited.
    pub fn of_waiting_tasks(&self, job: &JobRecord, tasks: &IndexSet, state: JobState, end: Instant) -> Vec<Entry> {
        let (mut entry, is_over) = (self.of_job(job), job.progress.overall().is_finished());
        entry.part = Part { state: parts::in_slurm(state, None).0, end: Some(clock::timestamp(end)), ..entry.part };
        entry.part.reason = job.status.reason.clone().filter(|_| is_over);
        entry.part.never_ran = true;
        entry.message = job.status.message.clone().filter(|_| is_over);
        entry.cancelled_by = entry.cancelled_by.filter(|_| state == JobState::Cancelled);
        entry.eligible = entry.eligible.filter(|eligible| Some(*eligible) <= entry.part.end && !entry.job.held);
        entry.waits = job.past.waits.until(end);
        summaries(job, &entry, tasks, 1)
    }

    /// Finished tasks as the job's status shows them. That is all there is of those from before there was a history.
    pub fn of_status(&self, job: &JobRecord, tasks: &IndexSet) -> Vec<Entry> {
        let (whole, status) = (self.of_job(job), &job.status);
        let parts = parts::of(self.snapshot, &job.for_planner(), &JobCopy::of(job), None);
        let charge =
            status.charged_milli_core_seconds.or(status.charged_core_hours.map(|it| Charge::from_core_hours(it).0));
        let of_part = |part: Part| {
            let own = part.indexes.as_deref().map_or(Ok([0].into()), parse_indexes).unwrap_or_default();
            let part = Part { end: part.end.or(Some(clock::timestamp(self.snapshot.now))), ..part };
            let charge = charge.filter(|_| status.array.is_none()).unwrap_or(0);
            summaries(
                job,
                &Entry { part, charge, message: status.message.clone(), ..whole.clone() },
                &(&own & tasks),
                0,
            )
        };
        parts.into_iter().filter(|part| part.state.is_finished()).flat_map(of_part).collect()
    }

    fn of_task(&self, job: &JobRecord, index: u32) -> Entry {
        let entry = self.of_job(job);
        let (indexes, restarts) =
            (job.status.array.as_ref().map(|_| index.to_string()), job.progress.history(index).restarts);
        Entry { task_id: job.task_id(index), part: Part { indexes, restarts, ..entry.part }, ..entry }
    }

    /// What all of a job's entries share.
    fn of_job(&self, record: &JobRecord) -> Entry {
        let (planned, copy) = (record.for_planner(), JobCopy::of(record));
        let mut job = job(self.snapshot, &planned, &copy, names::user(self.tenancy, record.user()), self.cluster);
        job.private = Some(hpcq_api::queue::private(&record.spec));
        job.dependency = record.spec.dependency.clone();
        let Part { partition, qos, account, time_limit_seconds, .. } = parts::stored(self.snapshot, &copy);
        let canceller = record.past.cancelled_by.as_deref();
        let freed = [job.begin, job.released, record.past.requeued.map(clock::timestamp)].into_iter().flatten();
        Entry {
            task_id: job.id,
            part: Part { partition, qos, account, time_limit_seconds, ..Part::default() },
            ledger: record.status.account.clone(),
            eligible: freed.chain([job.submitted]).max().filter(|_| record.status.ineligible != Some(true)),
            cancelled_by: canceller.map(|username| site::actor(self.tenancy, record.user(), username)),
            job,
            ..Entry::default()
        }
    }

    /// Its job was deleted before this leader saw it, so only its pods tell of it.
    fn of_unknown_job(&self, attempt: &Attempt) -> Entry {
        let (task, pod) = (attempt.record.id.task, attempt.slots().next().map_or("", |slot| &slot.name));
        let (_rank, _attempt, task_id, name) = pod.rsplitn(4, '-').collect_tuple().unwrap_or_default();
        let task_id = task_id.parse().unwrap_or(task.job.0);
        let indexes = (task.index > 0).then(|| task.index.to_string());
        let job = records::Job {
            id: task.job.0,
            name: name.into(),
            cluster: self.cluster.into(),
            user: names::user(self.tenancy, &attempt.user),
            object_name: name.into(),
            object_uid: attempt.record.job_uid.clone(),
            submitted: clock::timestamp(attempt.decided),
            array: indexes.clone(),
            tasks: attempt.slots().map(|slot| u64::from(slot.share.tasks)).sum(),
            cpus_per_task: 1,
            requested: attempt.slots().map(|slot| sizes::held(&slot.share)).reduce(Size::and).unwrap_or_default(),
            ..records::Job::default()
        };
        Entry {
            task_id,
            eligible: Some(job.submitted),
            job,
            part: Part { indexes, ..Part::default() },
            ..Entry::default()
        }
    }
}

fn departures(attempt: &Attempt) -> Vec<Departure> {
    let left = departure::early(attempt).map(|(stay, share)| (stay.0, sizes::held(share)));
    let by_time = left.into_grouping_map().reduce(|all, _, own| all.and(own));
    let departures = by_time.into_iter().map(|(after_seconds, size)| Departure { size, after_seconds });
    departures.sorted_by_key(|departure| departure.after_seconds).collect()
}

/// A copy of `entry` for each group of `tasks` that had the same attempts. It is numbered `further` past their last.
fn summaries(job: &JobRecord, entry: &Entry, tasks: &IndexSet, further: u32) -> Vec<Entry> {
    let of_group = |(history, tasks): (crate::job::History, IndexSet)| {
        let only = tasks.first().filter(|_| tasks.len() == 1);
        let indexes = job.status.array.as_ref().map(|_| format_indexes(&tasks));
        Entry {
            part: Part { indexes, restarts: history.restarts, ..entry.part.clone() },
            task_id: only.map_or(job.id().0, |index| job.task_id(index)),
            attempt: history.attempts.saturating_add(further).max(1),
            summary: true,
            ..entry.clone()
        }
    };
    job.progress.by_history(tasks).into_iter().map(of_group).collect()
}

pub fn submission(job: &JobRecord) -> Submission {
    let mut spec = HpcJobSpec { actions: None, ..without_variables(&job.spec) };
    let script_pieces = spec.payload.take().and_then(|payload| payload.script).unwrap_or_default();
    Submission {
        job_id: job.id().0,
        job_uid: job.uid.clone(),
        namespace: job.user().to_string(),
        spec: serde_json::json!(spec),
        script_pieces,
    }
}
