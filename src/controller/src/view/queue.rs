//! Jobs, balances and fair shares as hpcq's own commands show them.

use std::collections::BTreeSet;

use hpcq_api::queue::{AccountBalance, Holding, PriorityParts, QueuedJob, Wait};
use hpcq_protocol::records::Share;
use hpcq_sched::Statement;
use hpcq_sched::Waiting;
use hpcq_types::{AttemptId, Instant, Job, JobId, Name, Phase, TaskId};
use itertools::Itertools;

use super::View;
use crate::clock;
use crate::describe::parts::weighted_parts;
use crate::job::core_hours;
use crate::owners::account_status;

pub fn jobs(view: &View) -> impl Iterator<Item = QueuedJob> {
    let waits = view.plan.waiting.iter().enumerate().map(|(place, waiting)| (waiting.job, Some((place, waiting))));
    let waiting: BTreeSet<_> = view.plan.waiting.iter().map(|waiting| waiting.job).collect();
    let others = view.unfinished_jobs().filter(move |id| !waiting.contains(id)).map(|id| (id, None));
    waits.chain(others).filter_map(|(id, waiting)| queued_job(view, view.snapshot.jobs.get(&id)?, waiting))
}

/// `id` may be that of an array's task.
pub fn job(view: &View, id: JobId) -> Option<QueuedJob> {
    let job = view.job_with_id(id).filter(|job| view.jobs.contains_key(&job.id))?;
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
        (Some((_, Waiting { resolved: it, .. })), _) => {
            (it.partition.as_ref(), it.qos.as_ref(), it.account.as_ref(), it.time_limit)
        }
        (None, Some(it)) => (Some(&it.partition), it.qos.as_ref(), Some(&it.account), Some(it.time_limit)),
        (None, None) => (None, None, None, None),
    };
    let copy = view.jobs.get(&job.id)?;
    Some(QueuedJob {
        id: job.id.0,
        user: job.user.to_string(),
        name: job.name.to_string(),
        job_name: job.job_name.to_string(),
        state: copy.progress.overall(),
        submitted: clock::timestamp(job.submitted),
        partition: partition.map(ToString::to_string),
        qos: qos.map(ToString::to_string),
        account: account.map(ToString::to_string),
        time_limit_seconds: time_limit.map(|limit| limit.0),
        pending_tasks: job.tasks.pending.len(),
        holds: Holding {
            nodes: shares().map(|share| &share.node).unique().count() as u64,
            cores: shares().map(|share| u64::from(share.cores)).sum(),
            memory_bytes: shares().map(|share| share.memory_bytes).fold(0, u64::saturating_add),
            gpus: shares().map(|share| u64::from(share.gpus)).sum(),
        },
        waiting: waiting.map(|(place, waiting)| wait(place, waiting, copy.own_reason)),
    })
}

pub fn accounts(view: &View) -> impl Iterator<Item = AccountBalance> {
    let members = |name: &Name| view.snapshot.accounts.get(name).into_iter().flat_map(|account| &account.users);
    let day = |moment: Instant| clock::timestamp(moment).to_zoned(jiff::tz::TimeZone::UTC).date();
    let status = |name: &Name, statement: &Statement| {
        let account = view.account_name(name);
        account_status(statement, &view.snapshot, name, |user| view.viewer.sees_usage(user, Some(&account)))
    };
    let statements = hpcq_sched::statements(&view.snapshot).into_iter();
    statements.filter(|(name, _)| sees_account(view, name)).map(move |(name, statement)| AccountBalance {
        slurm_name: view.account_name(&name),
        users: members(&name).map(|user| view.user(user)).collect(),
        first_day: statement.present.period.start.map(day),
        last_day: statement.present.period.end.map(|midnight| day(Instant(midnight.0.saturating_sub(1)))),
        budget_core_hours: statement.present.total.cores.map(core_hours),
        budget_gpu_hours: statement.present.total.gpus.map(core_hours),
        balance: status(&name, &statement),
        name: name.to_string(),
    })
}

/// Where usage is private, an account's totals are for its users and managers.
fn sees_account(view: &View, name: &Name) -> bool {
    let account = view.account_name(name);
    let mut members = view.snapshot.accounts.get(name).into_iter().flat_map(|account| &account.users);
    view.viewer.sees_account(&account) || members.any(|user| view.viewer.sees_private(user))
}

pub fn shares(view: &View) -> impl Iterator<Item = Share> {
    let mut rows = hpcq_sched::fair_tree(&view.snapshot);
    // From the end, so that the accounts above a row that is shown are shown too.
    let mut depth_shown = 0;
    rows.reverse();
    rows.retain(|row| {
        let is_shown = match &row.user {
            Some(user) => view.viewer.sees_usage(user, Some(&view.account_name(&row.account))),
            None => row.depth < depth_shown || sees_account(view, &row.account),
        };
        depth_shown = if is_shown { row.depth } else { depth_shown };
        is_shown
    });
    rows.into_iter().rev().map(|row| Share {
        account: row.account.to_string(),
        slurm_name: view.account_name(&row.account),
        user: row.user.as_deref().map(String::from),
        identity: row.user.as_deref().map(|user| view.user(user)),
        depth: row.depth,
        shares: row.shares,
        normalized_shares: row.normalized_shares,
        usage_core_hours: core_hours(row.usage),
        effective_usage: row.effective_usage,
        factor: row.factor,
    })
}

fn wait(place: usize, waiting: &Waiting, own_reason: Option<&str>) -> Wait {
    let hpcq_sched::Priority { tier, over_quota, starving, over_share, nice, .. } = waiting.priority;
    let (total, parts) = (waiting.priority.total(), weighted_parts(waiting.priority));
    let own_reason = own_reason.filter(|_| waiting.reason == hpcq_sched::Reason::Held);
    Wait {
        reason: own_reason.unwrap_or(waiting.reason.code()).into(),
        message: own_reason.map_or_else(|| waiting.reason.to_string(), |_| Wait::PRIVATE_MESSAGE.into()),
        position: place + 1,
        estimated_start: waiting.estimated_start.map(clock::timestamp),
        priority: PriorityParts { tier, over_quota, starving, over_share, total, parts, nice },
        advice: Vec::new(),
    }
}
