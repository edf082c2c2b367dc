//! The planner's input, its last plan, and when the next one is due.
//!
//! Each owner keeps its part of the snapshot up to date, its own unconfirmed writes included. So a cycle in which
//! nothing has changed makes no plan.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hpcq_api::Settings;
use hpcq_sched::{Node, Plan, Snapshot};
use hpcq_types::{Attempt, AttemptId, Instant, Job, JobId, Name, Usage};
use tracing::error;

use crate::metrics::Metrics;

/// Picks out the snapshot's nodes, Partitions, QOSes, Accounts or Reservations.
pub type SiteMap<T> = fn(&mut Snapshot) -> &mut BTreeMap<Name, T>;

#[derive(Default)]
pub struct Planner {
    snapshot: Snapshot,
    plan: Arc<Plan>,
    /// When the next plan is to be made. `None` while nothing could change the plan.
    due: Option<Instant>,
    site_version: u64,
    /// The site's version and the minute for which reservations' nodes were last chosen.
    nodes_reserved_for: Option<(u64, i64)>,
}

impl Planner {
    pub fn new(settings: &Settings) -> Self {
        Self { snapshot: Snapshot { settings: settings.planner.clone(), ..Snapshot::default() }, ..Self::default() }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Counts changes to nodes and policy, for those who keep what they work out from them.
    pub fn site_version(&self) -> u64 {
        self.site_version
    }

    pub fn replan(&mut self) {
        self.replan_at(Instant(0));
    }

    pub fn replan_at(&mut self, due: Instant) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// Whether a plan is due. If so, the caller must make one.
    pub fn take_due(&mut self, now: Instant) -> bool {
        self.due.take_if(|due| *due <= now).is_some()
    }

    /// A plan without the starts and preemptions that the checker faults.
    pub fn make_plan(&self, metrics: &Metrics) -> Plan {
        let _timer = metrics.plan_duration.start_timer();
        let mut plan = hpcq_sched::plan(&self.snapshot);
        if plan.starts.is_empty() && plan.preemptions.is_empty() && plan.resumed(self.snapshot.now).next().is_none() {
            return plan;
        }
        let mut at_fault = HashSet::new();
        for violation in hpcq_sched::check(&self.snapshot, &plan) {
            error!(%violation, "the plan breaks an invariant; this is a bug in hpcq");
            metrics.plan_violations.inc();
            at_fault.insert(violation.job);
        }
        leave_out(&mut plan, &at_fault);
        plan
    }

    pub fn keep_plan(&mut self, plan: Plan) {
        self.snapshot.remember_bookings(&plan);
        self.plan = Arc::new(plan);
    }

    /// Chooses the nodes of reservations that give a count, after a change to the site. The end of one reservation can
    /// free nodes for another, so it also looks once a minute.
    pub fn choose_reserved_nodes(&mut self) {
        let minute = self.snapshot.now.0 / 60;
        if self.nodes_reserved_for != Some((self.site_version, minute)) {
            if hpcq_sched::choose_reserved_nodes(&mut self.snapshot) {
                self.note_site_change();
            }
            self.nodes_reserved_for = Some((self.site_version, minute));
        }
    }

    /// Returns whether that is another second.
    pub fn set_time(&mut self, now: Instant) -> bool {
        std::mem::replace(&mut self.snapshot.now, now) != now
    }

    pub fn set_settings(&mut self, settings: &Settings) {
        self.snapshot.settings = settings.planner.clone();
        self.replan();
    }

    /// `None` removes it, as in the next two.
    pub(super) fn set_job(&mut self, id: JobId, job: Option<Job>) {
        if replace(&mut self.snapshot.jobs, id, job.map(Arc::new)) {
            self.replan();
        }
    }

    pub fn set_attempt(&mut self, id: AttemptId, attempt: Option<Attempt>) {
        if replace(&mut self.snapshot.attempts, id, attempt) {
            self.replan();
        }
    }

    pub(super) fn set_in_site<T: PartialEq>(&mut self, map: SiteMap<T>, name: Name, value: Option<T>) {
        if replace(map(&mut self.snapshot), name, value) {
            self.note_site_change();
        }
    }

    /// For what the plan itself has decided, and so calls for no new one.
    pub(super) fn set_planned_attempt(&mut self, attempt: Attempt) {
        self.snapshot.attempts.insert(attempt.id, attempt);
    }

    pub(super) fn set_usage(&mut self, account: Name, usage: Usage) {
        self.snapshot.usage.insert(account, usage);
    }

    /// `None` if the user is gone, or who they are cannot be read.
    pub fn set_unix_groups(&mut self, user: Name, groups: Option<Arc<[Name]>>) {
        let Snapshot { unix_groups, partitions, qoses, .. } = &mut self.snapshot;
        let mut lists = partitions.values().map(|it| &it.access).chain(qoses.values().map(|it| &it.access));
        if replace(unix_groups, user, groups) && lists.any(|access| access.groups.is_some()) {
            self.replan();
        }
    }

    /// Lets `count` set what other schedulers' pods take of a node.
    pub(super) fn count_foreign_use(&mut self, name: &str, count: impl FnOnce(&mut Node)) {
        let Some(node) = self.snapshot.nodes.get_mut(name) else { return };
        let taken = |node: &Node| (node.foreign.clone(), node.foreign_cpus.clone(), node.foreign_gpus.clone());
        let before = taken(node);
        count(node);
        if taken(node) != before {
            self.replan();
        }
    }

    pub(super) fn note_site_change(&mut self) {
        self.site_version += 1;
        self.replan();
    }
}

/// Returns whether that is a change.
fn replace<K: Ord, V: PartialEq>(all: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> bool {
    match value {
        _ if all.get(&key) == value.as_ref() => return false,
        Some(value) => all.insert(key, value),
        None => all.remove(&key),
    };
    true
}

/// Keeps these jobs from starting, preempting or resuming by this plan.
pub fn leave_out(plan: &mut Plan, jobs: &HashSet<JobId>) {
    plan.starts.retain(|start| !jobs.contains(&start.task.job));
    plan.preemptions.retain(|preemption| !jobs.contains(&preemption.preemptor.job));
    plan.resumptions.retain(|id, _| !jobs.contains(&id.task.job));
}
