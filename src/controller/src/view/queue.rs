//! Jobs, balances and fair shares as hpcq's own commands show them.

use std::collections::BTreeSet;

use hpcq_api::queue::{
    AccountBalance, AccountList, Holding, JobList, PriorityParts, QueuedJob, Share, ShareList, Wait,
};
use hpcq_sched::Waiting;
use hpcq_types::{AttemptId, Instant, Job, JobId, Name, Phase, TaskId};

use super::View;
use crate::clock;
use crate::job::core_hours;
use crate::owners::account_status;

pub fn jobs(view: &View) -> JobList {
    let waits = view.plan.waiting.iter().enumerate().map(|(place, waiting)| (waiting.job, Some((place, waiting))));
    let waiting: BTreeSet<_> = view.plan.waiting.iter().map(|waiting| waiting.job).collect();
    let others = view.unfinished_jobs().filter(|id| !waiting.contains(id));
    let all = waits.chain(others.map(|id| (id, None)));
    JobList { jobs: all.filter_map(|(id, waiting)| queued_job(view, view.snapshot.jobs.get(&id)?, waiting)).collect() }
}

/// `id` may be that of an array's task.
pub fn job(view: &View, id: JobId) -> Option<QueuedJob> {
    let job = view.job_with_id(id)?;
    let Some(explanation) = hpcq_sched::explain(&view.snapshot, job.id) else { return queued_job(view, job, None) };
    let place = view.plan.waiting.iter().position(|waiting| waiting.job == job.id).unwrap_or(view.plan.waiting.len());
    let mut described = queued_job(view, job, Some((place, &explanation.waiting)))?;
    described.waiting.as_mut()?.advice = explanation.advice;
    Some(described)
}

fn queued_job(view: &View, job: &Job, waiting: Option<(usize, &Waiting)>) -> Option<QueuedJob> {
    let first = AttemptId { task: TaskId { job: job.id, index: 0 }, number: 0 };
    let own = view.snapshot.attempts.range(first..).take_while(|(id, _)| id.task.job == job.id);
    let attempts: Vec<_> = own.map(|(_, attempt)| attempt).filter(|attempt| attempt.phase != Phase::Ended).collect();
    let shares = || attempts.iter().flat_map(|attempt| &attempt.shares);
    let (partition, qos, account, time_limit) = match (waiting, attempts.first().map(|attempt| &attempt.terms)) {
        (Some((_, it)), _) => (it.partition.as_ref(), it.qos.as_ref(), it.account.as_ref(), it.time_limit),
        (None, Some(terms)) => {
            (Some(&terms.partition), terms.qos.as_ref(), Some(&terms.account), Some(terms.time_limit))
        }
        (None, None) => (None, None, None, None),
    };
    let own_reason = view.jobs.get(&job.id).and_then(|copy| copy.own_reason);
    Some(QueuedJob {
        id: job.id.0,
        user: job.user.to_string(),
        name: job.name.to_string(),
        job_name: job.job_name.to_string(),
        state: view.state(job.id)?,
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

pub fn accounts(view: &View) -> AccountList {
    let budget = |name: &Name| view.snapshot.accounts.get(name).and_then(|it| it.budget).unwrap_or_default();
    let members = |name: &Name| view.snapshot.accounts.get(name).into_iter().flat_map(|account| &account.users);
    let day = |moment: Instant| clock::timestamp(moment).to_zoned(jiff::tz::TimeZone::UTC).date();
    let describe = |(name, balance): (Name, hpcq_sched::Balance)| AccountBalance {
        slurm_name: Some(view.account_name(&name)),
        users: members(&name).map(|user| view.user(user)).collect(),
        first_day: budget(&name).start.map(day),
        last_day: budget(&name).end.map(|midnight| day(Instant(midnight.0.saturating_sub(1)))),
        budget_core_hours: balance.total.map(core_hours),
        balance: account_status(&balance, view.snapshot.usage.get(&name)),
        name: name.to_string(),
    };
    AccountList { accounts: hpcq_sched::balances(&view.snapshot).into_iter().map(describe).collect() }
}

pub fn shares(view: &View) -> ShareList {
    let describe = |row: hpcq_sched::FairShare| Share {
        account: row.account.to_string(),
        slurm_name: Some(view.account_name(&row.account)),
        user: row.user.as_deref().map(String::from),
        identity: row.user.as_deref().map(|user| view.user(user)),
        depth: row.depth,
        shares: row.shares,
        normalized_shares: row.normalized_shares,
        usage_core_hours: core_hours(row.usage),
        effective_usage: row.effective_usage,
        factor: row.factor,
    };
    ShareList { shares: hpcq_sched::fair_tree(&view.snapshot).into_iter().map(describe).collect() }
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
