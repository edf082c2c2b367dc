//! The cluster in figures, at one moment. Only objects that exist, which administrators make, are named in it.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::status::JobState;
use hpcq_protocol::records::License;
use hpcq_sched::{Balance, Node, NodeState, PartitionSize, Plan, Snapshot};
use hpcq_types::{Attempt, Charge, Instant, JobId, Name, Phase, Seconds, Share};
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::Waits;

#[derive(Default)]
pub struct Census {
    pub taken: Instant,
    pub jobs: BTreeMap<JobState, u64>,
    pub reasons: BTreeMap<&'static str, u64>,
    /// Those that some partition selects.
    pub nodes: BTreeMap<&'static str, u64>,
    pub drained: Vec<Name>,
    pub licenses: Vec<License>,
    pub stuck_attempts: u64,
    pub uncharged_attempts: u64,
    pub partitions: BTreeMap<Name, PartitionFigures>,
    pub accounts: BTreeMap<Name, AccountFigures>,
}

#[derive(Default)]
pub struct PartitionFigures {
    pub size: PartitionSize,
    pub memory_bytes: u64,
    pub work: Work,
    /// Held on its nodes, by jobs of any partition.
    pub occupied: Held,
    pub longest_wait: Seconds,
    pub misplaced_jobs: BTreeSet<JobId>,
}

#[derive(Default)]
pub struct AccountFigures {
    pub balance: Balance,
    pub end: Option<Instant>,
    pub work: Work,
}

/// The jobs of a partition or an account.
#[derive(Default)]
pub struct Work {
    pub waiting_jobs: u64,
    pub waiting_tasks: u64,
    pub attempts: u64,
    pub held: Held,
}

#[derive(Default)]
pub struct Held {
    pub cores: u64,
    pub gpus: u64,
    pub memory_bytes: u64,
}

impl Held {
    fn add(&mut self, attempt: &Attempt, share: &Share) {
        self.cores += if attempt.lends_cores_of(share) { 0 } else { u64::from(share.cores) };
        self.gpus += u64::from(share.gpus);
        self.memory_bytes = self.memory_bytes.saturating_add(share.memory_bytes);
    }
}

/// Whether CPUs and GPUs are near each other. Ordered from best to worst, since an attempt counts as its worst share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Alignment {
    Aligned,
    Unknown,
    Misplaced,
}

impl Alignment {
    pub fn of<'a>(snapshot: &Snapshot, shares: impl Iterator<Item = &'a Share>) -> Self {
        let is_aligned = |share: &Share| hpcq_sched::is_aligned(snapshot.nodes.get(&share.node)?, share);
        let judge = |is_aligned| if is_aligned { Self::Aligned } else { Self::Misplaced };
        shares.map(|share| is_aligned(share).map_or(Self::Unknown, judge)).max().unwrap_or(Self::Unknown)
    }
}

impl Census {
    /// `states` has an entry for each job.
    pub fn take(snapshot: &Snapshot, plan: &Plan, states: impl Iterator<Item = JobState>, waits: &Waits) -> Self {
        let account = |(name, balance): (Name, Balance)| {
            let end = snapshot.accounts.get(&name).and_then(|account| account.budget?.end);
            (name, AccountFigures { balance, end, work: Work::default() })
        };
        let partition = |(name, partition): (&Name, _)| {
            let size = hpcq_sched::partition_size(snapshot, partition);
            (name.clone(), PartitionFigures { size, ..PartitionFigures::default() })
        };
        let mut census = Self {
            taken: snapshot.now,
            jobs: JobState::iter().map(|state| (state, 0)).collect(),
            // So that an empty queue shows as zero, and not as a gap.
            reasons: [("Priority", 0), ("Resources", 0)].into(),
            nodes: ["ready", "drained", "cordoned", "down"].map(|state| (state, 0)).into(),
            licenses: crate::describe::licenses::of(snapshot),
            partitions: snapshot.partitions.iter().map(partition).collect(),
            accounts: hpcq_sched::balances(snapshot).into_iter().map(account).collect(),
            ..Self::default()
        };
        states.for_each(|state| *census.jobs.entry(state).or_default() += 1);
        census.count_queue(snapshot, plan, waits);
        snapshot.attempts.values().for_each(|attempt| census.count_attempt(snapshot, attempt));
        census.count_nodes(snapshot);
        census
    }

    /// The counts of the partition and of the account, where they exist.
    fn work(&mut self, partition: Option<&Name>, account: Option<&Name>) -> impl Iterator<Item = &mut Work> {
        let partition = partition.and_then(|name| self.partitions.get_mut(name)).map(|figures| &mut figures.work);
        let account = account.and_then(|name| self.accounts.get_mut(name)).map(|figures| &mut figures.work);
        partition.into_iter().chain(account)
    }

    fn count_queue(&mut self, snapshot: &Snapshot, plan: &Plan, waits: &Waits) {
        for waiting in &plan.waiting {
            let Some(job) = snapshot.jobs.get(&waiting.job) else { continue };
            *self.reasons.entry(waiting.reason.code()).or_default() += 1;
            for work in self.work(waiting.resolved.partition.as_ref(), waiting.resolved.account.as_ref()) {
                work.waiting_jobs += 1;
                work.waiting_tasks += job.tasks.pending.len();
            }
            // A limit or a budget can hold a job for weeks, which says nothing about how crowded its partition is.
            let lacks_only_room = matches!(waiting.reason.code(), "Resources" | "Priority");
            let partition = waiting.resolved.partition.as_ref().filter(|_| lacks_only_room);
            if let Some(figures) = partition.and_then(|name| self.partitions.get_mut(name)) {
                figures.longest_wait = figures.longest_wait.max(waits.of(job, snapshot.now));
            }
        }
    }

    fn count_attempt(&mut self, snapshot: &Snapshot, attempt: &Attempt) {
        let (terms, is_over) = (&attempt.terms, attempt.phase == Phase::Ended);
        for work in self.work(Some(&terms.partition), Some(&terms.account)) {
            work.attempts += u64::from(!is_over);
            attempt.shares.iter().for_each(|share| work.held.add(attempt, share));
        }
        let is_overdue = match attempt.phase {
            Phase::Stopping { gone_by, .. } => gone_by + snapshot.settings.stuck_after <= snapshot.now,
            _ => is_over,
        };
        self.stuck_attempts += u64::from(is_overdue && !attempt.shares.is_empty());
        self.uncharged_attempts += u64::from(is_over && attempt.committed > Charge(0));
        if let Some(figures) = self.partitions.get_mut(&terms.partition)
            && attempt.started.is_some()
            && Alignment::of(snapshot, attempt.shares.iter()) == Alignment::Misplaced
        {
            figures.misplaced_jobs.insert(attempt.id.task.job);
        }
    }

    fn count_nodes(&mut self, snapshot: &Snapshot) {
        let shares = snapshot.attempts.values().flat_map(|it| it.shares.iter().map(move |share| (it, share)));
        let shares = shares.into_group_map_by(|(_, share)| share.node.clone());
        for node in snapshot.nodes.values() {
            let mut is_used = false;
            // Both maps have the same keys.
            let all = snapshot.partitions.values().zip(self.partitions.values_mut());
            for (_, figures) in all.filter(|(partition, _)| partition.selector.matches(&node.labels)) {
                figures.memory_bytes = figures.memory_bytes.saturating_add(node.allocatable.memory_bytes);
                shares
                    .get(&node.name)
                    .into_iter()
                    .flatten()
                    .for_each(|(attempt, share)| figures.occupied.add(attempt, share));
                is_used = true;
            }
            if is_used {
                *self.nodes.entry(state(node)).or_default() += 1;
                self.drained.extend(node.drain.as_ref().map(|_| node.name.clone()));
            }
        }
    }
}

/// A drained node counts as drained even if it is down, since it may have been switched off for that reason.
fn state(node: &Node) -> &'static str {
    match node.state {
        _ if node.drain.is_some() => "drained",
        NodeState::Ready => "ready",
        NodeState::Cordoned => "cordoned",
        NodeState::Down => "down",
    }
}
