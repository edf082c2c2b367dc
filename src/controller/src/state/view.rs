//! The queue API's answers. They are worked out from a copy of the model, so that readers never hold up the scheduler.

mod cluster;
mod policy;
mod records;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hpcq_api::queue::{
    AccountBalance, AccountList, Holding, JobList, PriorityParts, QueuedJob, Share, ShareList, Wait,
};
use hpcq_api::status::JobState;
use hpcq_protocol::records::{Config, User};
use hpcq_sched::{Plan, Snapshot, Waiting};
use hpcq_types::{AttemptId, Instant, Job, JobId, Name, Phase, TaskId};

use super::State;
use super::mirrors::account_status;
use crate::clock;
use crate::job::core_hours;

pub struct View {
    snapshot: Snapshot,
    plan: Arc<Plan>,
    states: BTreeMap<JobId, JobState>,
    sources: BTreeMap<JobId, records::Source>,
    users: BTreeMap<Name, User>,
    config: Config,
    user_namespaces: std::collections::HashSet<Name>,
}

impl State {
    pub fn view(&self) -> Option<View> {
        let states = || self.jobs.iter().map(|(id, job)| (*id, job.progress.overall())).collect();
        let identities = self.tenancy.users.iter().filter_map(|(name, identity)| Some((name, identity.as_ref().ok()?)));
        let users = identities.map(|(name, it)| {
            let group = it.groups.iter().find(|group| group.id == it.gid).and_then(|group| group.name.clone());
            (
                name.clone(),
                User { namespace: name.to_string(), login: it.login.clone(), uid: it.uid, gid: it.gid, group },
            )
        });
        self.is_synchronized().then(|| View {
            snapshot: self.snapshot.clone(),
            plan: self.plan.clone(),
            states: states(),
            sources: self.jobs.iter().map(|(id, job)| (*id, records::Source::of(job))).collect(),
            users: users.collect(),
            config: policy::config(&self.settings),
            user_namespaces: self.user_namespaces(),
        })
    }
}

impl View {
    pub fn is_user(&self, namespace: &str) -> bool {
        self.user_namespaces.contains(namespace)
    }

    fn user(&self, namespace: &str) -> User {
        let unknown = || User { namespace: namespace.into(), login: namespace.into(), ..User::default() };
        self.users.get(namespace).cloned().unwrap_or_else(unknown)
    }

    fn partition_name(&self, name: &str) -> String {
        self.snapshot.partitions.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
    }

    fn qos_name(&self, name: &str) -> String {
        self.snapshot.qoses.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
    }

    fn account_name(&self, name: &str) -> String {
        self.snapshot.accounts.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
    }

    pub fn jobs(&self) -> JobList {
        let waits = self.plan.waiting.iter().enumerate().map(|(place, waiting)| (waiting.job, Some((place, waiting))));
        let waiting: BTreeSet<_> = self.plan.waiting.iter().map(|waiting| waiting.job).collect();
        let others = self.states.iter().filter(|(id, state)| !state.is_finished() && !waiting.contains(id));
        let all = waits.chain(others.map(|(id, _)| (*id, None)));
        JobList { jobs: all.filter_map(|(id, waiting)| self.describe(self.snapshot.jobs.get(&id)?, waiting)).collect() }
    }

    /// `id` may be that of an array's task.
    pub fn job(&self, id: JobId) -> Option<QueuedJob> {
        let (_, job) =
            self.snapshot.jobs.range(..=id).next_back().filter(|(first, job)| id.0 - first.0 < job.tasks.all.len())?;
        let Some(explanation) = hpcq_sched::explain(&self.snapshot, job.id) else { return self.describe(job, None) };
        let place =
            self.plan.waiting.iter().position(|waiting| waiting.job == job.id).unwrap_or(self.plan.waiting.len());
        let mut described = self.describe(job, Some((place, &explanation.waiting)))?;
        described.waiting.as_mut()?.advice = explanation.advice;
        Some(described)
    }

    fn describe(&self, job: &Job, waiting: Option<(usize, &Waiting)>) -> Option<QueuedJob> {
        let first = AttemptId { task: TaskId { job: job.id, index: 0 }, number: 0 };
        let own = self.snapshot.attempts.range(first..).take_while(|(id, _)| id.task.job == job.id);
        let attempts: Vec<_> =
            own.map(|(_, attempt)| attempt).filter(|attempt| attempt.phase != Phase::Ended).collect();
        let shares = || attempts.iter().flat_map(|attempt| &attempt.shares);
        let (partition, qos, account, time_limit) = match (waiting, attempts.first().map(|attempt| &attempt.terms)) {
            (Some((_, it)), _) => (it.partition.as_ref(), it.qos.as_ref(), it.account.as_ref(), it.time_limit),
            (None, Some(terms)) => {
                (Some(&terms.partition), terms.qos.as_ref(), Some(&terms.account), Some(terms.time_limit))
            }
            (None, None) => (None, None, None, None),
        };
        let own_reason = self.sources.get(&job.id).and_then(|source| source.own_reason);
        Some(QueuedJob {
            id: job.id.0,
            user: job.user.to_string(),
            name: job.name.to_string(),
            job_name: job.job_name.to_string(),
            state: *self.states.get(&job.id)?,
            submitted: clock::timestamp(job.submitted),
            partition: partition.map(ToString::to_string),
            qos: qos.map(ToString::to_string),
            account: account.map(ToString::to_string),
            time_limit_seconds: time_limit.map(|limit| limit.0),
            pending_tasks: job.tasks.pending.len(),
            holds: Holding {
                nodes: shares().map(|share| &share.node).collect::<BTreeSet<_>>().len() as u64,
                cores: shares().map(|share| u64::from(share.cores)).sum(),
                memory_bytes: shares().map(|share| share.memory_bytes).fold(0, u64::saturating_add),
                gpus: shares().map(|share| u64::from(share.gpus)).sum(),
            },
            waiting: waiting.map(|(place, waiting)| wait(place, waiting, own_reason)),
        })
    }

    pub fn accounts(&self) -> AccountList {
        let budget = |name: &Name| self.snapshot.accounts.get(name).and_then(|it| it.budget).unwrap_or_default();
        let members = |name: &Name| self.snapshot.accounts.get(name).into_iter().flat_map(|account| &account.users);
        let day = |moment: Instant| clock::timestamp(moment).to_zoned(jiff::tz::TimeZone::UTC).date();
        let describe = |(name, balance): (Name, hpcq_sched::Balance)| AccountBalance {
            slurm_name: Some(self.account_name(&name)),
            users: members(&name).map(|user| self.user(user)).collect(),
            first_day: budget(&name).start.map(day),
            last_day: budget(&name).end.map(|midnight| day(Instant(midnight.0.saturating_sub(1)))),
            budget_core_hours: balance.total.map(core_hours),
            balance: account_status(&balance, self.snapshot.usage.get(&name)),
            name: name.to_string(),
        };
        AccountList { accounts: hpcq_sched::balances(&self.snapshot).into_iter().map(describe).collect() }
    }

    pub fn shares(&self) -> ShareList {
        let describe = |row: hpcq_sched::FairShare| Share {
            account: row.account.to_string(),
            slurm_name: Some(self.account_name(&row.account)),
            user: row.user.as_deref().map(String::from),
            identity: row.user.as_deref().map(|user| self.user(user)),
            depth: row.depth,
            shares: row.shares,
            normalized_shares: row.normalized_shares,
            usage_core_hours: core_hours(row.usage),
            effective_usage: row.effective_usage,
            factor: row.factor,
        };
        ShareList { shares: hpcq_sched::fair_tree(&self.snapshot).into_iter().map(describe).collect() }
    }
}

fn wait(place: usize, waiting: &Waiting, own_reason: Option<&str>) -> Wait {
    let hpcq_sched::Priority {
        tier,
        over_quota,
        starving,
        age,
        size,
        partition,
        qos,
        fair_share,
        quota,
        brevity,
        nice,
    } = waiting.priority;
    let total = waiting.priority.total();
    let own_reason = own_reason.filter(|_| waiting.reason == hpcq_sched::Reason::Held);
    Wait {
        reason: own_reason.unwrap_or(waiting.reason.code()).into(),
        message: own_reason.map_or_else(|| waiting.reason.to_string(), |_| Wait::PRIVATE_MESSAGE.into()),
        position: place + 1,
        estimated_start: waiting.estimated_start.map(clock::timestamp),
        priority: PriorityParts {
            tier,
            over_quota,
            starving,
            total,
            age,
            size,
            partition,
            qos,
            fair_share,
            quota,
            brevity,
            nice,
        },
        advice: Vec::new(),
    }
}
