//! Why one job waits, and what would start it sooner. Every piece of advice is first tried on the planner.

use std::sync::Arc;

use hpcq_types::text::optional;
use hpcq_types::{Job, JobId, NodeRange, PartitionState, Request, Seconds, time};

use crate::catalog::Named;
use crate::catalog::find;
use crate::model::{Plan, Snapshot, Start, Waiting};
use crate::reason::{Fault, Reason, count};
use crate::{plan, statements};

/// A job further down the queue than this gets no estimate.
const DEEPEST_ESTIMATE: u32 = 1000;
const MOST_PARTITIONS_TRIED: usize = 16;
const MINUTE: Seconds = Seconds(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub waiting: Waiting,
    /// Whole sentences.
    pub advice: Vec<String>,
}

/// `None` unless the job is accepted and has a task that waits.
pub fn explain(snapshot: &Snapshot, id: JobId) -> Option<Explanation> {
    let job = snapshot.jobs.get(&id)?;
    let planned = plan(snapshot);
    let position = planned.waiting.iter().position(|waiting| waiting.job == id)?;
    let mut waiting = planned.waiting[position].clone();
    let mut trial = Trial { snapshot: snapshot.clone(), job };

    let queued = waits_for_nodes(&waiting.reason)
        || matches!(waiting.reason, Reason::ReservationAhead { .. } | Reason::Licenses { .. });
    if queued && waiting.estimated_start.is_none() {
        waiting = trial.estimate(position).unwrap_or(waiting);
    }
    let mut advice = Vec::from_iter(affordable(snapshot, &waiting));
    // For an array that is starting tasks already, a start would prove nothing.
    if planned.starts.iter().all(|start| start.task.job != id) && depends_on_request(&waiting.reason) {
        advice.extend(trial.shorter(&waiting));
        advice.extend(trial.narrower());
        advice.extend(trial.elsewhere(snapshot, &waiting));
    }
    Some(Explanation { waiting, advice })
}

fn depends_on_request(reason: &Reason) -> bool {
    !matches!(
        reason,
        Reason::Held
            | Reason::HeldByAdministrator
            | Reason::BeginTime { .. }
            | Reason::Retry { .. }
            | Reason::Cleaning
            | Reason::ArrayThrottle { .. }
            | Reason::Dependency(_)
            | Reason::DependencyNeverSatisfied(_)
            | Reason::Preempting { .. }
    )
}

fn waits_for_nodes(reason: &Reason) -> bool {
    matches!(reason, Reason::Priority { .. } | Reason::Resources { .. } | Reason::Locality { .. })
}

fn only_waits_its_turn(waiting: &Waiting) -> bool {
    match &waiting.reason {
        Reason::BehindStarving { .. } | Reason::Licenses { .. } => true,
        Reason::Limit(exceeded) => exceeded.fault == Fault::InUse,
        other => waits_for_nodes(other) || waiting.estimated_start.is_some(),
    }
}

fn affordable(snapshot: &Snapshot, waiting: &Waiting) -> Option<String> {
    let Reason::BudgetShort(shortage) = &waiting.reason else { return None };
    let (payer, account) = (&shortage.payer, find(&snapshot.accounts, &shortage.payer.account).ok()?);
    let statement = statements(snapshot).remove(&account.name)?;
    let left = payer.user.as_ref().map_or(Some(&statement.present), |user| statement.caps.get(user))?.remaining();
    let left = if shortage.in_gpus { left.gpus } else { left.cores }?;
    let limit = whole_minutes(Seconds(left.0.checked_div(shortage.rate.0)?));
    let mut has = format!("{payer} has {:.2} {} left", left.core_hours(), shortage.unit());
    has[..1].make_ascii_uppercase();
    match limit {
        Seconds(0) => Some(format!("{has}, which does not pay for a minute of this job.")),
        // Jobs ahead of it take what is left.
        _ if Some(limit) >= waiting.resolved.time_limit => None,
        _ => Some(format!("{has}, which pays for a time limit of at most {}.", time::format(limit.0))),
    }
}

fn whole_minutes(span: Seconds) -> Seconds {
    Seconds(span.0 - span.0 % MINUTE.0)
}

/// A copy of the snapshot in which one job is varied.
struct Trial<'a> {
    snapshot: Snapshot,
    job: &'a Job,
}

impl Trial<'_> {
    /// Books every job ahead of this one, and then it.
    fn estimate(&mut self, position: usize) -> Option<Waiting> {
        let settings = self.snapshot.settings.clone();
        let depth = u32::try_from(position + 1).map_or(DEEPEST_ESTIMATE, |depth| depth.min(DEEPEST_ESTIMATE));
        self.snapshot.settings.reservation_depth = settings.reservation_depth.max(depth);
        self.snapshot.settings.backfill_depth = settings.backfill_depth.max(depth);
        let deep = plan(&self.snapshot);
        self.snapshot.settings = settings;
        deep.waiting.into_iter().find(|waiting| waiting.job == self.job.id && waiting.estimated_start.is_some())
    }

    fn plan(&mut self, change: impl FnOnce(&mut Request)) -> Plan {
        let mut job = self.job.clone();
        change(Arc::make_mut(&mut job.request));
        self.snapshot.jobs.insert(job.id, Arc::new(job));
        plan(&self.snapshot)
    }

    fn starts(&mut self, change: impl FnOnce(&mut Request)) -> Option<Start> {
        self.plan(change).starts.into_iter().find(|start| start.task.job == self.job.id)
    }

    /// Names the partition of a start, if the job lists several.
    fn place(&self, start: &Start) -> String {
        let partition = self.snapshot.partitions.get(&start.terms.partition);
        let partition = partition.filter(|_| self.job.request.partitions.len() > 1);
        optional(" in partition ", partition.map(Named::label), "")
    }

    fn shorter(&mut self, waiting: &Waiting) -> Option<String> {
        let longest = self.starts(|request| request.time_min = Some(MINUTE))?.terms.time_limit;
        let limit = Some(whole_minutes(longest)).filter(|limit| Some(*limit) < waiting.resolved.time_limit)?;
        let start = self.starts(|request| (request.time, request.time_min) = (Some(limit), None))?;
        Some(format!("With a time limit of {} it would start now{}.", time::format(limit.0), self.place(&start)))
    }

    fn narrower(&mut self) -> Option<String> {
        let asked = self.job.request.nodes.filter(|range| range.min > 1 && self.job.request.components.is_empty())?;
        let nodes = self.starts(|request| request.nodes = Some(NodeRange { min: 1, max: asked.min - 1 }))?.shares.len();
        let nodes = u32::try_from(nodes).ok()?;
        let start = self.starts(|request| request.nodes = Some(NodeRange { min: nodes, max: nodes }))?;
        Some(format!("On {} it would start now{}.", count(nodes, "node"), self.place(&start)))
    }

    fn elsewhere(&mut self, snapshot: &Snapshot, waiting: &Waiting) -> Vec<String> {
        let listed = &self.job.request.partitions;
        let others = snapshot.partitions.values().filter(|other| !other.is_among(listed, &snapshot.partitions));
        // A job that moves is a new arrival there.
        let open =
            others.filter(|it| it.state == PartitionState::Up && waiting.resolved.partition.as_ref() != Some(&it.name));
        let limit = |there: Option<Seconds>| {
            let changed = there.filter(|_| there != waiting.resolved.time_limit);
            optional(", with a time limit of ", changed.map(|limit| time::format(limit.0)), "")
        };
        let advice = open.take(MOST_PARTITIONS_TRIED).filter_map(|other| {
            let plan = self.plan(|request| request.partitions = vec![other.name.clone()]);
            if let Some(start) = plan.starts.iter().find(|start| start.task.job == self.job.id) {
                let limit = limit(Some(start.terms.time_limit));
                return Some(format!("In partition {} it would start now{limit}.", other.label()));
            }
            let there = plan.waiting.iter().find(|there| there.job == self.job.id)?;
            (matches!(waiting.reason, Reason::Unfit { .. }) && only_waits_its_turn(there)).then(|| {
                format!("Partition {} could hold it after a wait{}.", other.label(), limit(there.resolved.time_limit))
            })
        });
        advice.collect()
    }
}
