//! The queue API's answers. They are worked out from an immutable view, so that readers never hold up the scheduler.
//!
//! A view shows the model as the last cycle left it. It is made only when a reader asks, since a cycle that nobody
//! looks at must not pay for a copy of 50,000 jobs.

pub mod cluster;
mod parts;
pub mod policy;
pub mod queue;
pub mod records;
mod sizes;
#[cfg(test)]
mod tests;
pub mod trial;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hpcq_api::Settings;
use hpcq_api::status::HpcJobStatus;
use hpcq_protocol::records::{Config, User, Weights};
use hpcq_sched::{Plan, Snapshot};
use hpcq_types::{Job, JobId, Name, Order};

use crate::job::{CopyOnWrite, JobRecord, Progress};
use crate::tenancy::Tenancy;

pub struct View {
    snapshot: Snapshot,
    plan: Arc<Plan>,
    jobs: BTreeMap<JobId, JobCopy>,
    users: BTreeMap<Name, User>,
    pub config: Config,
    /// Those that may read the queue.
    pub user_namespaces: HashSet<Name>,
}

/// What a view keeps of a job besides its entry in the snapshot. It shares what is large with the job.
struct JobCopy {
    uid: String,
    progress: CopyOnWrite<Progress>,
    status: CopyOnWrite<HpcJobStatus>,
    /// Only until the status names one.
    asked_partition: Option<String>,
    batch: bool,
    held: bool,
    /// The code to show in place of the planner's hold.
    own_reason: Option<&'static str>,
}

impl View {
    pub fn new<'a>(
        snapshot: &Snapshot,
        plan: Arc<Plan>,
        jobs: impl Iterator<Item = &'a JobRecord>,
        tenancy: &Tenancy,
        settings: &Settings,
    ) -> Self {
        let user = |name: &Name| {
            let it = tenancy.identity(name)?;
            let group = it.groups.iter().find(|group| group.id == it.gid).and_then(|group| group.name.clone());
            let user = User { namespace: name.to_string(), login: it.login.clone(), uid: it.uid, gid: it.gid, group };
            Some((name.clone(), user))
        };
        let copy = |job: &JobRecord| JobCopy {
            uid: job.uid.clone(),
            progress: job.progress.clone(),
            status: job.status.clone(),
            asked_partition: job.spec.partition.as_ref().filter(|_| job.status.partition.is_none()).cloned(),
            batch: job.spec.is_batch(),
            held: job.spec.hold == Some(true),
            own_reason: job.own_reason(&hpcq_sched::Reason::Held).map(|(code, _)| code),
        };
        Self {
            snapshot: snapshot.clone(),
            plan,
            jobs: jobs.map(|job| (job.id(), copy(job))).collect(),
            users: tenancy.users.keys().filter_map(user).collect(),
            config: config(settings),
            user_namespaces: tenancy.user_namespaces(snapshot),
        }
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
        let unknown = || User { namespace: namespace.into(), login: namespace.into(), ..User::default() };
        self.users.get(namespace).cloned().unwrap_or_else(unknown)
    }

    /// The name by which Slurm's commands know it, as for the next two.
    fn partition_name(&self, name: &str) -> String {
        self.snapshot.partitions.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
    }

    fn qos_name(&self, name: &str) -> String {
        self.snapshot.qoses.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
    }

    fn account_name(&self, name: &str) -> String {
        self.snapshot.accounts.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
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
    }
}

fn weighted_parts(priority: hpcq_sched::Priority) -> Weights {
    let hpcq_sched::Priority { age, size, partition, qos, fair_share, quota, brevity, .. } = priority;
    Weights { age, size, partition, qos, fair_share, quota, brevity }
}
