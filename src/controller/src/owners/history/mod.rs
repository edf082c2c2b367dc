//! What the history server is told. The controller never talks to it, so nothing waits for it.
//!
//! An attempt's pods are released only once its entry is in the API server, so a new leader can always make that again.

mod backlog;
mod site;

use std::collections::{BTreeMap, HashMap};

use hpcq_protocol::history::{Change, Entry, Item, Wait};
use hpcq_types::{AttemptId, Instant, JobId, TaskId};

use self::backlog::{Backlog, Ticket};
use self::site::SiteWatch;
use super::{Attempts, Context, Jobs, Ledgers};
use crate::attempt::{Attempt, Verdict};
use crate::clock;
use crate::describe::entry::{self, Entries};
use crate::describe::site::actor;
use crate::job::{Event, JobRecord};
use crate::tenancy::Tenancy;

#[derive(Default)]
pub struct History {
    /// Without a server, nothing is sent.
    is_on: bool,
    pub backlog: Backlog,
    pub site: SiteWatch,
    attempts: HashMap<AttemptId, Stage>,
    /// Deleted jobs whose attempts are still to be described.
    deleted: BTreeMap<JobId, JobRecord>,
}

enum Stage {
    /// With what it waited for.
    Running(Vec<Wait>),
    /// Its entry waits for the ledger, from which it takes the charge.
    Ended(Box<Entry>),
    Sent(Ticket),
}

fn entries<'a>(tenancy: &'a Tenancy, context: &'a Context) -> Entries<'a> {
    Entries { snapshot: context.snapshot(), tenancy, cluster: &context.settings.cluster_name }
}

impl History {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, ..Self::default() }
    }

    pub fn attempt_placed(&mut self, id: AttemptId, waits: Vec<Wait>) {
        if !waits.is_empty() {
            self.attempts.insert(id, Stage::Running(waits));
        }
    }

    /// `job` is `None` if it was deleted. It must not have taken in the verdict yet.
    pub fn attempt_ended(
        &mut self,
        attempt: &Attempt,
        job: Option<&mut JobRecord>,
        verdict: &Verdict,
        tenancy: &Tenancy,
        context: &Context,
    ) -> Entry {
        let id = attempt.record.id;
        let mut job = job.or(self.deleted.get_mut(&id.task.job)).filter(|job| job.uid == attempt.record.job_uid);
        let mut entry = entries(tenancy, context).of_attempt(attempt, job.as_deref(), verdict);
        if let Some(Stage::Running(waits)) = self.attempts.remove(&id) {
            entry.waits = waits;
        }
        if self.is_on {
            job.iter_mut().for_each(|job| submit(job, &mut self.backlog, context.now()));
            self.attempts.insert(id, Stage::Ended(Box::new(entry.clone())));
        }
        entry
    }

    /// A new leader has found a status that tells of an attempt, and none of its pods.
    pub fn attempt_lost(
        &mut self,
        job: &JobRecord,
        id: AttemptId,
        verdict: &Verdict,
        tenancy: &Tenancy,
        context: &Context,
    ) {
        if self.is_on {
            self.backlog.add(&Item::Entry(Box::new(entries(tenancy, context).of_lost_attempt(job, id, verdict))));
        }
    }

    /// Whether an ended attempt's pods may go.
    pub fn has_recorded(&self, id: AttemptId) -> bool {
        !self.is_on || matches!(self.attempts.get(&id), Some(Stage::Sent(ticket)) if self.backlog.is_settled(*ticket))
    }

    pub fn forget_attempt(&mut self, id: AttemptId) {
        self.attempts.remove(&id);
    }

    /// Call before attempts are advanced, so that those of a deleted job find it here.
    pub fn take_deleted(&mut self, jobs: &mut Jobs, attempts: &Attempts, tenancy: &Tenancy, context: &Context) {
        jobs.news.deleted.retain(|_| self.is_on);
        for mut job in std::mem::take(&mut jobs.news.deleted) {
            self.tell_events(&mut job, tenancy, context);
            if let Some(mut tasks) = job.past.finished_earlier.take() {
                attempts_of(attempts, job.id()).for_each(|id| _ = tasks.remove(id.task.index));
                self.tell_entries(entries(tenancy, context).of_status(&job, &tasks), &mut job, context.now());
            }
            self.deleted.insert(job.id(), job);
        }
        self.deleted.retain(|id, _| attempts_of(attempts, *id).next().is_some());
    }

    pub fn post(
        &mut self,
        jobs: &mut Jobs,
        attempts: &Attempts,
        ledgers: &Ledgers,
        tenancy: &Tenancy,
        context: &mut Context,
    ) {
        for id in std::mem::take(&mut jobs.news.eventful) {
            match jobs.get_mut(id) {
                Some(job) if !self.is_on => job.past.events.clear(),
                // Until a status holds its id, the next leader could give it another.
                Some(job) if job.status.admission.is_none() || job.is_unstored() => drop(jobs.news.eventful.insert(id)),
                Some(job) => self.tell_events(job, tenancy, context),
                None => {}
            }
        }
        for (id, stage) in &mut self.attempts {
            if let Stage::Ended(entry) = stage
                && let Some(charge) = attempts.all().get(id).and_then(|attempt| ledgers.charge(attempt))
            {
                entry.charge = charge.0;
                *stage = Stage::Sent(self.backlog.add(&Item::Entry(std::mem::take(entry))));
            }
        }
        self.backlog.post(context);
    }

    pub fn each_second(&mut self, tenancy: &Tenancy, context: &Context, now: Instant) {
        if self.is_on {
            self.site.look(&mut self.backlog, tenancy, context);
            self.backlog.each_second(context, now);
        }
    }

    fn tell_events(&mut self, job: &mut JobRecord, tenancy: &Tenancy, context: &Context) {
        for event in std::mem::take(&mut job.past.events) {
            match event {
                Event::EndedWaiting { tasks, state, at } => {
                    self.tell_entries(entries(tenancy, context).of_waiting_tasks(job, &tasks, state, at), job, at);
                }
                Event::Edited { generation, at, by, fields } => {
                    let (job_uid, namespace, at) = (job.uid.clone(), job.user().to_string(), clock::timestamp(at));
                    let by = by.map(|username| actor(tenancy, &namespace, &username));
                    let change = Change { job_id: job.id().0, job_uid, namespace, generation, at, by, fields };
                    self.backlog.add(&Item::Change(change));
                }
            }
        }
    }

    fn tell_entries(&mut self, entries: Vec<Entry>, job: &mut JobRecord, now: Instant) {
        for entry in entries {
            submit(job, &mut self.backlog, now);
            self.backlog.add(&Item::Entry(Box::new(entry)));
        }
    }
}

/// A job's request and script go with its first entry, so that a start costs no write for the history.
fn submit(job: &mut JobRecord, backlog: &mut Backlog, now: Instant) {
    if !std::mem::replace(&mut job.past.is_submitted, true) {
        let submission = entry::submission(job);
        submission.script_pieces.iter().for_each(|name| backlog.copy_script((job.user().clone(), name.clone()), now));
        backlog.add(&Item::Submission(Box::new(submission)));
    }
}

fn attempts_of(attempts: &Attempts, job: JobId) -> impl Iterator<Item = AttemptId> {
    let first = AttemptId { task: TaskId { job, index: 0 }, number: 0 };
    attempts.all().range(first..).map(|(id, _)| *id).take_while(move |id| id.task.job == job)
}
