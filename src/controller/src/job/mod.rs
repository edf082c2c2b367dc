//! One HpcJob as the leader knows it.
//!
//! The leader is the only writer of status, so it reads the stored one once and from then on trusts its own copy.

mod control;
#[cfg(test)]
mod control_tests;
mod copy_on_write;
mod interner;
mod launches;
mod life;
mod past;
mod progress;
mod status;
mod tasks;

use std::sync::Arc;

pub use copy_on_write::CopyOnWrite;
use hpcq_api::cron::Schedule;
use hpcq_api::status::{ArrayStatus, DEPENDENCY_SET, HpcJobStatus, JobState};
use hpcq_api::submission_rule::Ruling;
use hpcq_api::{Actions, HpcJob, HpcJobSpec, TaskChanges, ValidJob, Validate};
use hpcq_sched::Reason;
use hpcq_types::signal::Warning;
use hpcq_types::time::{self, Limit};
use hpcq_types::{AttemptId, IndexSet, Instant, Job, JobId, Name, Outcome, Seconds};
pub use interner::Interner;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use launches::Launches;
pub use past::{Event, Past, without_variables};
pub use progress::{History, Progress};
pub use status::{Storing, core_hours};

use crate::clock;
use crate::observe::JobView;
use crate::tenancy::{Restrictions, Route};

#[derive(Default)]
pub struct JobRecord {
    pub uid: String,
    pub first_seen: Instant,

    // These change together, when the owner edits the spec.
    pub spec: HpcJobSpec,
    generation: Option<i64>,
    pub warning: Option<Warning>,
    pub deadline: Option<Instant>,
    /// Boxed, since few jobs have one.
    schedule: Option<Box<Schedule>>,
    pub actions: Actions,
    /// Shared with the view. Few jobs have any.
    pub task_changes: Option<Arc<TaskChanges>>,
    /// Why the spec cannot be read.
    pub invalid: Option<String>,

    /// The spec in the planner's terms, with what plans have decided about it. Its `tasks` are as on arrival.
    parsed: Job,
    pub progress: CopyOnWrite<Progress>,
    pub status: CopyOnWrite<HpcJobStatus>,
    /// Counts changes to `status` and `progress`.
    pub revision: u64,
    pub storing: Storing,
    /// The planner's reason that was last put in the status, and when.
    shown: Option<(Reason, Instant)>,
    /// The `extendedTime` that the stored status last had. A requeue may have ended it here since.
    stored_extension: Option<String>,
    /// The partitions and accounts that plans have taken it to, and what its mounts there call for.
    pub routes: Vec<Route>,
    pub restrictions: Restrictions,
    pub launches: Launches,
    pub past: Past,
}

/// How many ids a job takes.
pub fn ids_needed(object: &HpcJob) -> u64 {
    object.validate().map_or(1, |valid| valid.job.tasks.all.len())
}

/// Resource versions of one kind only ever count up.
pub fn version_number(version: &str) -> u128 {
    version.parse().unwrap_or(u128::MAX)
}

impl JobRecord {
    /// A job with a stored id resumes from its status; any other arrives as `id`.
    pub fn new(id: JobId, mut object: HpcJob, now: Instant) -> Self {
        let stored = object.status.clone().filter(|status| status.job_id == Some(id.0));
        let unread = Job {
            id,
            user: object.namespace().unwrap_or_default().into(),
            name: object.name_any().into(),
            job_name: object.name_any().into(),
            submitted: object.creation_timestamp().as_ref().map_or(now, clock::instant),
            ..Job::default()
        };
        let version = object.metadata.resource_version.take().unwrap_or_default();
        let mut record = Self {
            uid: object.uid().unwrap_or_default(),
            first_seen: now,
            spec: object.spec.clone(),
            parsed: unread,
            status: HpcJobStatus { job_id: Some(id.0), ..HpcJobStatus::default() }.into(),
            past: Past::new(&object),
            storing: Storing { version, begun: stored.is_some(), ..Storing::default() },
            ..Self::default()
        };
        record.read_spec(&object);
        let tasks = Some(record.parsed.tasks.all.clone()).filter(|tasks| !tasks.is_empty());
        *record.progress = Progress::pending(tasks.unwrap_or_else(|| IndexSet::from([0])));
        match stored {
            Some(status) => record.resume(status, now),
            None => {
                record.status.array = record.parsed.array.map(|_| ArrayStatus::default());
                record.status.rules = object.status.as_ref().and_then(|status| status.rules.clone());
                record.status.dependency_set = object.annotations().get(DEPENDENCY_SET).cloned();
            }
        }
        record.read_extension(&object);
        record.notice_move(now);
        record.lift_launch_failure_if_edited();
        // It may have been set while nobody led. The other jobs are not all known yet, so none is taken to have gone.
        record.reset_dependency(&object, |_| true);
        record
    }

    pub fn of(id: JobId, JobView { object, bytes }: JobView, now: Instant) -> Self {
        let mut record = Self::new(id, object, now);
        record.storing.bytes = bytes;
        record
    }

    fn resume(&mut self, mut status: HpcJobStatus, now: Instant) {
        let admission = status.admission.get_or_insert_with(|| status::admission_of(&self.spec));
        // A status from before jobs could be resized has none.
        admission.resources = admission.resources.take().or_else(|| status::admission_of(&self.spec).resources);
        self.parsed.accepted = !admission.due;
        self.parsed.outcomes = status::read_outcomes(self.parsed.dependency.as_ref(), &status.dependencies);
        self.parsed.eligibility = status::read_eligibility(&status);
        let progress = Progress::read(&status);
        *self.status = status;
        match progress {
            Some(progress) => *self.progress = progress,
            // Running tasks a second time would be worse than giving up on them.
            None => self.end_pending(JobState::Failed, "InvalidStatus", "its stored status could not be read", now),
        }
        let finished = self.progress.tasks_where(JobState::is_finished);
        self.past.finished_earlier = (!finished.is_empty()).then(|| Box::new(finished));
    }

    /// Takes in a newer version of the object. Returns whether the planner's view of it may have changed.
    pub fn update(&mut self, object: &HpcJob, now: Instant) -> bool {
        if !self.adopt_version(object.resource_version().unwrap_or_default()) {
            return false;
        }
        let edited = object.metadata.generation != self.generation;
        let author = self.past.take_author(object);
        if let Some(author) = author.clone().filter(|_| !edited) {
            self.past.signed_ahead = Some((author, now));
        }
        let before = self.extended_time();
        self.read_extension(object);
        if let Some(limit) = self.extended_time().filter(|limit| Some(*limit) > before) {
            self.past.note_extension(limit, now);
        }
        if edited {
            let dependency = self.parsed.dependency.clone();
            let cancelled = (self.is_cancelled(), self.actions.cancelled.clone());
            self.past.note_edit(&self.spec, object, author.clone(), now);
            self.replace_spec(object);
            if self.is_cancelled() != cancelled.0 || !self.actions.cancelled.is_subset(&cancelled.1) {
                self.past.cancelled_by = author;
            }
            self.notice_move(now);
            self.lift_launch_failure_if_edited();
            self.storing.owes_reason = true;
            if dependency != self.parsed.dependency {
                self.set_outcomes(status::read_outcomes(self.parsed.dependency.as_ref(), &self.status.dependencies));
            }
        }
        edited
    }

    pub fn is_of_generation(&self, generation: Option<i64>) -> bool {
        self.generation == generation
    }

    /// Takes in what the site's rules make of an edit. `object` has the fields that they set.
    pub fn take_ruling(&mut self, object: &HpcJob, ruling: Ruling, now: Instant) {
        self.replace_spec(object);
        self.notice_move(now);
        self.storing.owes_reason = true;
        let is_news = self.status.rules.replace(Box::new(ruling)) != self.status.rules;
        // To the next leader any stored status means accepted, so a new job's is not written until it is.
        self.revision += u64::from(is_news && self.status.admission.is_some());
    }

    /// Forgets what is known of each term, if its owner has set the dependency anew. Returns whether it did.
    ///
    /// The outcome of a job that has gone since cannot be found again, and so stays.
    pub fn reset_dependency(&mut self, object: &HpcJob, exists: impl Fn(JobId) -> bool) -> bool {
        let mark = object.annotations().get(DEPENDENCY_SET);
        if mark.is_none() || mark == self.status.dependency_set.as_ref() {
            return false;
        }
        self.status.dependency_set = mark.cloned();
        self.forget_outcomes(|target| target.is_none_or(&exists));
        true
    }

    /// Has the planner work out again the terms of its dependency whose target is `outdated`.
    pub fn forget_outcomes(&mut self, outdated: impl Fn(Option<JobId>) -> bool) {
        let afresh = |known: &Outcome| if outdated(known.target) { Outcome::default() } else { known.clone() };
        self.set_outcomes(self.parsed.outcomes.iter().map(afresh).collect());
        self.storing.owes_reason = true;
    }

    pub fn adopt_version(&mut self, version: String) -> bool {
        let newer = version_number(&version) >= version_number(&self.storing.version);
        if newer {
            self.storing.version = version;
        }
        newer
    }

    /// The API server allows an edit until a start is stored, so one may come for a task that was just given nodes.
    fn replace_spec(&mut self, object: &HpcJob) {
        let has_other_files = self.spec.files() != object.spec.files();
        let starts: Vec<_> = self.launches.unstored(self.storing.revision).map(|it| (it, self.time_of(it))).collect();
        self.spec = object.spec.clone();
        self.read_spec(object);
        for (index, time) in starts {
            if has_other_files || time != self.time_of(index) {
                self.launches.outdated.insert(index);
            }
        }
    }

    /// The time limit that a task asks for.
    fn time_of(&self, index: u32) -> Option<Seconds> {
        self.task_changes.as_ref().and_then(|changes| changes.time_of(index)).or(self.parsed.request.time)
    }

    fn read_spec(&mut self, object: &HpcJob) {
        self.generation = object.metadata.generation;
        self.shown = None;
        self.actions = Actions::of(&object.spec);
        match object.validate() {
            Ok(ValidJob { job, warning, deadline, schedule, task_changes }) => {
                self.task_changes = (task_changes != TaskChanges::default()).then(|| Arc::new(task_changes));
                (self.deadline, self.schedule) = (deadline, schedule.map(Box::new));
                let Job { id, accepted, eligibility, outcomes, .. } = std::mem::take(&mut self.parsed);
                self.parsed = Job { id, accepted, eligibility, outcomes, ..job };
                (self.warning, self.invalid) = (warning, None);
            }
            Err(invalid) => self.invalid = Some(invalid.to_string()),
        }
    }

    /// Reads `extendedTime`, the one field of status that somebody else writes.
    fn read_extension(&mut self, object: &HpcJob) {
        let stored = object.status.as_ref().and_then(|status| status.extended_time.clone());
        if std::mem::replace(&mut self.stored_extension, stored.clone()) != stored {
            self.status.extended_time = stored;
        }
    }

    /// A longer time limit, which an administrator has granted.
    pub fn extended_time(&self) -> Option<Seconds> {
        match time::parse(self.status.extended_time.as_deref()?).ok()? {
            Limit::Seconds(seconds) => Some(Seconds(seconds).min(Seconds::LONGEST)),
            Limit::Unlimited => Some(Seconds::LONGEST),
        }
    }

    pub fn user(&self) -> &Name {
        &self.parsed.user
    }

    pub fn parsed(&self) -> &Job {
        &self.parsed
    }

    pub fn id(&self) -> JobId {
        self.parsed.id
    }

    /// The id of one task: the job's own, plus the task's place in the array.
    pub fn task_id(&self, index: u32) -> u64 {
        self.id().0.saturating_add(self.parsed.tasks.all.count_below(index))
    }

    pub fn is_cancelled(&self) -> bool {
        self.spec.cancel == Some(true)
    }

    pub fn for_planner(&self) -> Job {
        let last_start = self.status.start_time.as_ref().or(self.status.end_time.as_ref());
        let mut request = self.parsed.request.clone();
        if self.restrictions != Restrictions::default() || !self.launches.avoided.nodes.is_empty() {
            let request = Arc::make_mut(&mut request);
            self.restrictions.apply(request);
            let required = &request.required_nodes;
            let is_required = |node: &str| required.contains(node) || required.contains(hpcq_types::short_name(node));
            let avoided = self.launches.avoided.nodes.iter().filter(|node| !is_required(node));
            request.excluded_nodes = request.excluded_nodes.with(avoided);
        }
        let submitted = self.status.queued_time.as_ref().map_or(self.parsed.submitted, clock::instant);
        // It follows from what is stored anyway, so waiting for the next run takes no write, and any leader finds it.
        let next_run = |schedule: &Schedule| schedule.next_after(submitted.max(self.parsed.begin.unwrap_or(submitted)));
        let mut job = Job {
            request,
            submitted,
            begin: self.schedule.as_deref().map_or(self.parsed.begin, next_run),
            tasks: self.progress.tasks(last_start.map(clock::instant)),
            held: self.parsed.held
                || self.invalid.is_some()
                || self.status.launch_failure.is_some()
                || self.launches.stuck_task.is_some(),
            blocked: self.restrictions.blocked.is_some(),
            retry_at: self.launches.backoff.as_ref().map(|backoff| backoff.retry_at),
            ..self.parsed.clone()
        };
        if let Some(changes) = &self.task_changes {
            tasks::apply(changes, &mut job);
        }
        job
    }

    /// Whether an attempt's pods need not wait for the status, because the next leader could do without it.
    ///
    /// One pod is then all that there is to know. And while no status holds the job's id, another leader would give it
    /// another, so that their pods cannot be taken for each other.
    pub fn may_start_ahead(&self, pods: usize) -> bool {
        let is_plain = self.status.array.is_none() && self.parsed.dependency.is_none() && self.status.rules.is_none();
        pods == 1 && is_plain && !self.storing.begun && self.progress.is_untried()
    }

    /// Whether its status may be deferred: neither a pod, a dependency nor a command waits for it.
    pub fn status_can_wait(&self) -> bool {
        let id_is_awaited = self.storing.revision == 0 && (self.spec.submitter.is_some() || self.storing.depended_on);
        let only_informs = match self.progress.overall() {
            JobState::Pending => self.progress.is_untried(),
            // Commands inside a job look it up by its id.
            JobState::Starting => {
                self.storing.started_ahead && self.progress.history(0).attempts == 1 && !self.spec.has_slurm_commands()
            }
            _ => false,
        };
        only_informs && !id_is_awaited && self.parsed.dependency.is_none()
    }

    /// The status has changed since it was last stored.
    pub fn is_unstored(&self) -> bool {
        self.storing.revision < self.revision
    }

    pub fn status_to_store(&self) -> HpcJobStatus {
        status::to_store(&self.status, &self.progress)
    }

    /// Enough to address this very object at the version last seen.
    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.parsed.user.to_string()),
            name: Some(self.parsed.name.to_string()),
            uid: Some(self.uid.clone()),
            resource_version: Some(self.storing.version.clone()),
            ..ObjectMeta::default()
        }
    }

    /// Names one of its attempts, as in `job 7_2, attempt 1`.
    pub fn describe(&self, id: AttemptId) -> String {
        let task = self.status.array.as_ref().map(|_| format!("_{}", id.task.index)).unwrap_or_default();
        format!("job {}{task}, attempt {}", id.task.job, id.number)
    }

    pub fn reference(&self) -> ObjectReference {
        let ObjectMeta { namespace, name, uid, .. } = self.metadata();
        let (api_version, kind) = (Some(HpcJob::api_version(&()).into()), Some(HpcJob::kind(&()).into()));
        ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
    }
}
