//! The queue API's answers. They are worked out from an immutable view, so that readers never hold up the scheduler.
//!
//! A view shows the model as the last cycle left it. It is made only when a reader asks, since a cycle that nobody
//! looks at must not pay for a copy of 50,000 jobs.

pub mod cluster;
pub mod policy;
pub mod queue;
pub mod records;
#[cfg(test)]
mod tests;
pub mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_api::{Identity, Settings};
use hpcq_protocol::history::{Site, Viewer};
use hpcq_protocol::records::{Config, User, Weights};
use hpcq_sched::{Plan, Snapshot};
use hpcq_types::{Job, JobId, Name, Order};

use crate::describe::{JobCopy, names, site};
use crate::job::JobRecord;
use crate::submission::Rules;
use crate::tenancy::Tenancy;

pub struct View {
    snapshot: Snapshot,
    plan: Arc<Plan>,
    jobs: BTreeMap<JobId, JobCopy>,
    cancellers: BTreeMap<JobId, u32>,
    users: BTreeMap<Name, User>,
    /// The submission rules and, if there are any, the users as those see them.
    rules: (Rules, BTreeMap<Name, Identity>),
    pub config: Config,
    pub site: Site,
    viewer: Viewer,
}

impl View {
    pub fn new<'a>(
        snapshot: &Snapshot,
        plan: Arc<Plan>,
        jobs: impl Iterator<Item = &'a JobRecord>,
        tenancy: &Tenancy,
        settings: &Settings,
    ) -> Self {
        let judged = tenancy.users.iter().filter(|_| !tenancy.submission_rules.is_empty());
        let identities = judged.filter_map(|(name, user)| Some((name.clone(), user.clone().ok()?))).collect();
        let canceller = |job: &JobRecord| site::actor(tenancy, job.user(), job.past.cancelled_by.as_deref()?).uid;
        let mut cancellers = BTreeMap::new();
        let jobs = jobs.inspect(|job| cancellers.extend(canceller(job).map(|uid| (job.id(), uid))));
        Self {
            rules: (tenancy.submission_rules.clone(), identities),
            snapshot: snapshot.clone(),
            plan,
            jobs: jobs.map(|job| (job.id(), JobCopy::of(job))).collect(),
            cancellers,
            users: tenancy.users.keys().map(|name| (name.clone(), names::user(tenancy, name))).collect(),
            config: config(settings),
            site: site::of(snapshot, tenancy, settings),
            viewer: Viewer::administrator(),
        }
    }

    /// Drops the jobs that a caller may not see. Usage is left out where it is listed.
    pub fn seen_by(mut self, viewer: Viewer) -> Self {
        let snapshot = &self.snapshot;
        self.jobs.retain(|id, copy| {
            let account = copy.status.account.as_deref().map(|name| names::account(snapshot, name));
            snapshot.jobs.get(id).is_some_and(|job| viewer.sees_job(&job.user, account.as_deref()))
        });
        Self { viewer, ..self }
    }

    fn unfinished_jobs(&self) -> impl Iterator<Item = JobId> {
        self.jobs.iter().filter(|(_, job)| !job.progress.overall().is_finished()).map(|(id, _)| *id)
    }

    /// The job that has this id, or the array of which a task has it.
    fn job_with_id(&self, id: JobId) -> Option<&Job> {
        let (first, job) = self.snapshot.jobs.range(..=id).next_back()?;
        (id.0 - first.0 < job.tasks.all.len()).then_some(job)
    }

    fn user(&self, namespace: &str) -> User {
        self.users.get(namespace).cloned().unwrap_or_else(|| names::unknown_user(namespace))
    }

    fn partition_name(&self, name: &str) -> String {
        names::partition(&self.snapshot, name)
    }

    fn qos_name(&self, name: &str) -> String {
        names::qos(&self.snapshot, name)
    }

    fn account_name(&self, name: &str) -> String {
        names::account(&self.snapshot, name)
    }
}

fn config(settings: &Settings) -> Config {
    let planner = &settings.planner;
    let hpcq_types::Weights { age, size, partition, qos, fair_share, quota, brevity } = planner.weights;
    let brevity = if planner.order == Order::ShortFirst { brevity } else { 0 };
    Config {
        cluster: settings.cluster_name.clone(),
        kill_grace_seconds: planner.kill_grace.0,
        node_lost_after_seconds: settings.node_lost_after.0,
        keep_finished_seconds: settings.keep_finished_for.0,
        backfill_depth: planner.backfill_depth,
        by_arrival: planner.order == Order::Arrival,
        half_life_seconds: planner.half_life.0,
        max_age_seconds: planner.max_age.0,
        weights: Weights { age, size, partition, qos, fair_share, quota, brevity },
        start_deadline_seconds: settings.start_deadline.0,
        private_jobs: settings.private_data.jobs,
        private_usage: settings.private_data.usage,
    }
}
