//! One HpcJob as the leader knows it.
//!
//! The leader is the only writer of status, so it reads the stored one once and from then on trusts its own copy.

mod control;
#[cfg(test)]
mod control_tests;
mod copy_on_write;
mod detour;
mod launch_failure;
mod life;
mod progress;
mod shared;
mod status;
pub mod tenancy;

use std::sync::Arc;

pub use copy_on_write::CopyOnWrite;
use hpcq_api::status::{ArrayStatus, DEPENDENCY_SET, HpcJobStatus, JobState};
use hpcq_api::{Actions, HpcJob, HpcJobSpec, JobMeaning, Meaning};
use hpcq_sched::Reason;
use hpcq_types::signal::Warning;
use hpcq_types::{AttemptId, IndexSet, Instant, Job, JobId, Outcome, Seconds};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
pub use progress::{History, Progress};
pub use shared::Shared;
pub use status::{Storing, core_hours};

use crate::clock;
use crate::job::tenancy::{Restraint, Route};
use crate::observe::JobView;

pub struct JobRecord {
    pub uid: String,
    pub spec: HpcJobSpec,
    /// The room that it takes in etcd.
    pub bytes: u64,
    /// What the limits on the queue count it as.
    pub counted: crate::state::Stored,
    pub warning: Option<Warning>,
    pub actions: Actions,
    pub progress: CopyOnWrite<Progress>,
    pub status: CopyOnWrite<HpcJobStatus>,
    pub extended_time: Option<Seconds>,
    pub first_seen: Instant,
    /// Counts changes to `status` and `progress`.
    pub revision: u64,
    /// The newest revision that the API server has.
    pub stored_revision: u64,
    pub storing: Storing,
    /// Why the spec, or the stored status, has no meaning.
    pub invalid: Option<String>,
    /// The partitions and accounts that plans have taken it to, and what its mounts there call for.
    pub routes: Vec<Route>,
    pub restraint: Restraint,
    pub detour: detour::Detour,
    /// The last attempt that this leader started.
    newest: Option<AttemptId>,
    /// While no task of an array has run: the one that is slow to start and why, and the one that failed to.
    stuck_task: Option<(AttemptId, String)>,
    failed_task: Option<AttemptId>,
    /// The spec in the planner's terms. Its `tasks` are as on arrival.
    meaning: Job,
    /// The extension that the stored status last had, which may be one that has lapsed here.
    stored_extension: Option<String>,
    version: String,
    generation: Option<i64>,
    setback: Option<Setback>,
    shown: Option<Shown>,
}

/// Starts that have failed in a row.
struct Setback {
    count: u32,
    retry_at: Instant,
    message: String,
}

/// The planner's reason, as last put in status.
struct Shown {
    reason: Reason,
    at: Instant,
}

/// How many ids a job takes.
pub fn ids_needed(object: &HpcJob) -> u64 {
    object.meaning().map_or(1, |meaning| meaning.job.tasks.all.len())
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
        let mut record = Self {
            uid: object.uid().unwrap_or_default(),
            spec: object.spec.clone(),
            bytes: 0,
            counted: Default::default(),
            warning: None,
            actions: Actions::default(),
            progress: CopyOnWrite::default(),
            status: HpcJobStatus { job_id: Some(id.0), ..HpcJobStatus::default() }.into(),
            extended_time: None,
            first_seen: now,
            revision: 0,
            stored_revision: 0,
            storing: Storing { begun: stored.is_some(), ..Storing::default() },
            invalid: None,
            routes: Vec::new(),
            restraint: Restraint::default(),
            detour: detour::Detour::default(),
            newest: None,
            stuck_task: None,
            failed_task: None,
            meaning: unread,
            stored_extension: None,
            version: object.metadata.resource_version.take().unwrap_or_default(),
            generation: None,
            setback: None,
            shown: None,
        };
        record.read_spec(&object);
        let tasks = Some(record.meaning.tasks.all.clone()).filter(|tasks| !tasks.is_empty());
        *record.progress = Progress::pending(tasks.unwrap_or_else(|| IndexSet::from([0])));
        match stored {
            Some(status) => record.resume(status, now),
            None => {
                record.status.array = record.meaning.array.map(|_| ArrayStatus::default());
                record.status.dependency_set = object.annotations().get(DEPENDENCY_SET).cloned();
            }
        }
        record.read_extension(&object);
        record.notice_move(now);
        record.lift_launch_failure_if_edited();
        record
    }

    pub fn of(id: JobId, JobView { object, bytes }: JobView, now: Instant) -> Self {
        Self { bytes, ..Self::new(id, object, now) }
    }

    fn resume(&mut self, mut status: HpcJobStatus, now: Instant) {
        self.meaning.accepted = !status.admission.get_or_insert_with(|| control::admission_of(&self.spec)).due;
        self.meaning.outcomes = status::read_outcomes(self.meaning.dependency.as_ref(), &status.dependencies);
        self.meaning.eligibility = status::read_eligibility(&status);
        let progress = Progress::read(&status);
        *self.status = status;
        match progress {
            Some(progress) => *self.progress = progress,
            // Running tasks a second time would be worse than giving up on them.
            None => self.end_pending(JobState::Failed, "InvalidStatus", "its stored status could not be read", now),
        }
    }

    /// Takes in a newer version of the object. Returns whether the planner's view of it may have changed.
    pub fn update(&mut self, object: &HpcJob, now: Instant) -> bool {
        if !self.adopt_version(object.resource_version().unwrap_or_default()) {
            return false;
        }
        self.read_extension(object);
        let edited = object.metadata.generation != self.generation;
        if edited {
            let dependency = self.meaning.dependency.clone();
            self.spec = object.spec.clone();
            self.read_spec(object);
            self.notice_move(now);
            self.lift_launch_failure_if_edited();
            self.storing.owes_reason = true;
            if dependency != self.meaning.dependency {
                self.learn(status::read_outcomes(self.meaning.dependency.as_ref(), &self.status.dependencies));
            }
        }
        edited
    }

    /// Forgets what is known of each term, if its owner has set the dependency anew. Returns whether it did.
    ///
    /// The outcome of a job that has gone since cannot be found again, and so stays.
    pub fn reset_dependency(&mut self, mark: Option<&String>, exists: impl Fn(JobId) -> bool) -> bool {
        if mark.is_none() || mark == self.status.dependency_set.as_ref() {
            return false;
        }
        self.status.dependency_set = mark.cloned();
        let afresh =
            |known: &Outcome| if known.target.is_none_or(&exists) { Outcome::default() } else { known.clone() };
        self.learn(self.meaning.outcomes.iter().map(afresh).collect());
        self.storing.owes_reason = true;
        true
    }

    pub fn adopt_version(&mut self, version: String) -> bool {
        let newer = version_number(&version) >= version_number(&self.version);
        if newer {
            self.version = version;
        }
        newer
    }

    fn read_spec(&mut self, object: &HpcJob) {
        self.generation = object.metadata.generation;
        self.shown = None;
        self.actions = Actions::of(&object.spec);
        match object.meaning() {
            Ok(JobMeaning { job, warning }) => {
                let Job { id, accepted, eligibility, outcomes, .. } = std::mem::take(&mut self.meaning);
                self.meaning = Job { id, accepted, eligibility, outcomes, ..job };
                (self.warning, self.invalid) = (warning, None);
            }
            Err(invalid) => self.invalid = Some(invalid.to_string()),
        }
    }

    /// The one field of status that somebody else writes.
    fn read_extension(&mut self, object: &HpcJob) {
        let stored = object.status.as_ref().and_then(|status| status.extended_time.clone());
        if std::mem::replace(&mut self.stored_extension, stored.clone()) == stored {
            return;
        }
        self.status.extended_time = stored;
        let limit = self.status.extended_time.as_deref().and_then(|text| hpcq_types::time::parse(text).ok());
        self.extended_time = limit.map(|limit| match limit {
            hpcq_types::time::Limit::Seconds(seconds) => Seconds(seconds).min(Seconds::LONGEST),
            hpcq_types::time::Limit::Unlimited => Seconds::LONGEST,
        });
    }

    pub fn meaning(&self) -> &Job {
        &self.meaning
    }

    pub fn id(&self) -> JobId {
        self.meaning.id
    }

    /// The id of one task: the job's own, plus the task's place in the array.
    pub fn task_id(&self, index: u32) -> u64 {
        self.id().0.saturating_add(self.meaning.tasks.all.count_below(index))
    }

    pub fn is_cancelled(&self) -> bool {
        self.spec.cancel == Some(true)
    }

    pub fn for_planner(&self) -> Job {
        let last_start = self.status.start_time.as_ref().or(self.status.end_time.as_ref());
        let mut request = self.meaning.request.clone();
        if self.restraint != Restraint::default() || !self.detour.nodes.is_empty() {
            let request = Arc::make_mut(&mut request);
            self.restraint.apply(request);
            let required = &request.required_nodes;
            let is_required = |node: &str| required.contains(node) || required.contains(hpcq_types::short_name(node));
            let avoided = self.detour.nodes.iter().filter(|node| !is_required(node));
            request.excluded_nodes = request.excluded_nodes.with(avoided);
        }
        Job {
            request,
            submitted: self.status.queued_time.as_ref().map_or(self.meaning.submitted, clock::instant),
            tasks: self.progress.tasks(last_start.map(clock::instant)),
            held: self.meaning.held
                || self.invalid.is_some()
                || self.status.launch_failure.is_some()
                || self.stuck_task.is_some(),
            blocked: self.restraint.blocked.is_some(),
            retry_at: self.setback.as_ref().map(|setback| setback.retry_at),
            ..self.meaning.clone()
        }
    }

    /// Enough to address this very object at the version last seen.
    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.meaning.user.to_string()),
            name: Some(self.meaning.name.to_string()),
            uid: Some(self.uid.clone()),
            resource_version: Some(self.version.clone()),
            ..ObjectMeta::default()
        }
    }

    pub fn reference(&self) -> ObjectReference {
        let ObjectMeta { namespace, name, uid, .. } = self.metadata();
        let (api_version, kind) = (Some(HpcJob::api_version(&()).into()), Some(HpcJob::kind(&()).into()));
        ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
    }
}
