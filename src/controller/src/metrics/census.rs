//! The cluster in figures, at one moment. Only objects that exist, which administrators make, are named in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hpcq_api::status::JobState;
use hpcq_sched::{Balance, Node, NodeState, PartitionSize, Plan, Reason, Snapshot};
use hpcq_types::{Attempt, Charge, Instant, JobId, Name, Phase, Seconds, Share};

use super::Waits;

#[derive(Default)]
pub struct Census {
    pub taken: Instant,
    pub jobs: BTreeMap<JobState, u64>,
    pub reasons: BTreeMap<&'static str, u64>,
    /// Those that some partition selects.
    pub nodes: BTreeMap<&'static str, u64>,
    pub drained: Vec<Name>,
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

#[derive(Clone, Copy, Default)]
pub struct Held {
    pub cores: u64,
    pub gpus: u64,
    pub memory_bytes: u64,
}

impl Held {
    fn of(share: &Share) -> Self {
        Self { cores: share.cores.into(), gpus: share.gpus.into(), memory_bytes: share.memory_bytes }
    }

    fn add(&mut self, more: Self) {
        self.cores += more.cores;
        self.gpus += more.gpus;
        self.memory_bytes = self.memory_bytes.saturating_add(more.memory_bytes);
    }
}

/// Whether CPUs and GPUs are near each other. Ordered from best to worst, since an attempt counts as its worst share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alignment {
    Aligned,
    Unknown,
    Misplaced,
}

impl Alignment {
    pub const ALL: [Self; 3] = [Self::Aligned, Self::Unknown, Self::Misplaced];

    pub fn of<'a>(snapshot: &Snapshot, shares: impl Iterator<Item = &'a Share>) -> Self {
        let judge = |share: &Share| match snapshot
            .nodes
            .get(&share.node)
            .and_then(|node| hpcq_sched::is_aligned(node, share))
        {
            Some(true) => Self::Aligned,
            Some(false) => Self::Misplaced,
            None => Self::Unknown,
        };
        shares.map(judge).max().unwrap_or(Self::Unknown)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Aligned => "aligned",
            Self::Unknown => "unknown",
            Self::Misplaced => "misplaced",
        }
    }
}

impl Census {
    /// `states` has an entry for each job.
    pub fn take(snapshot: &Snapshot, plan: &Plan, states: impl Iterator<Item = JobState>, waits: &Waits) -> Self {
        use JobState::{Completing, Pending, Running, Starting};
        let account = |(name, balance): (Name, Balance)| {
            let end = snapshot.accounts.get(&name).and_then(|account| account.budget?.end);
            (name, AccountFigures { balance, end, work: Work::default() })
        };
        let mut census = Self {
            taken: snapshot.now,
            jobs: [Pending, Starting, Running, Completing]
                .into_iter()
                .chain(super::registry::ENDINGS)
                .map(|it| (it, 0))
                .collect(),
            // So that an empty queue shows as zero, and not as a gap.
            reasons: [("Priority", 0), ("Resources", 0)].into(),
            nodes: ["ready", "drained", "cordoned", "down"].map(|state| (state, 0)).into(),
            partitions: snapshot.partitions.keys().map(|name| (name.clone(), PartitionFigures::default())).collect(),
            accounts: hpcq_sched::balances(snapshot).into_iter().map(account).collect(),
            ..Self::default()
        };
        states.for_each(|state| *census.jobs.entry(state).or_default() += 1);
        census.count_queue(snapshot, plan, waits);
        let mut by_node = HashMap::<&str, Held>::new();
        for attempt in snapshot.attempts.values() {
            census.count_attempt(snapshot, attempt);
            attempt.shares.iter().for_each(|share| by_node.entry(&share.node).or_default().add(Held::of(share)));
        }
        census.count_nodes(snapshot, &by_node);
        census
    }

    fn work(&mut self, partition: Option<&Name>, account: Option<&Name>) -> impl Iterator<Item = &mut Work> {
        let partition = partition.and_then(|name| self.partitions.get_mut(name)).map(|figures| &mut figures.work);
        partition
            .into_iter()
            .chain(account.and_then(|name| self.accounts.get_mut(name)).map(|figures| &mut figures.work))
    }

    fn count_queue(&mut self, snapshot: &Snapshot, plan: &Plan, waits: &Waits) {
        for waiting in &plan.waiting {
            let Some(job) = snapshot.jobs.get(&waiting.job) else { continue };
            *self.reasons.entry(waiting.reason.code()).or_default() += 1;
            for work in self.work(waiting.partition.as_ref(), waiting.account.as_ref()) {
                work.waiting_jobs += 1;
                work.waiting_tasks += job.tasks.pending.len();
            }
            let partition = waiting.partition.as_ref().filter(|_| lacks_only_room(&waiting.reason));
            if let Some(figures) = partition.and_then(|name| self.partitions.get_mut(name)) {
                figures.longest_wait = figures.longest_wait.max(waits.of(job, snapshot.now));
            }
        }
    }

    fn count_attempt(&mut self, snapshot: &Snapshot, attempt: &Attempt) {
        let (terms, is_over) = (&attempt.terms, attempt.phase == Phase::Ended);
        for work in self.work(Some(&terms.partition), Some(&terms.account)) {
            work.attempts += u64::from(!is_over);
            attempt.shares.iter().for_each(|share| work.held.add(Held::of(share)));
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

    fn count_nodes(&mut self, snapshot: &Snapshot, held: &HashMap<&str, Held>) {
        // Both maps have the same keys.
        for (partition, figures) in snapshot.partitions.values().zip(self.partitions.values_mut()) {
            figures.size = hpcq_sched::partition_size(snapshot, partition);
        }
        for node in snapshot.nodes.values() {
            let (held, mut is_used) = (held.get(&*node.name).copied().unwrap_or_default(), false);
            let all = snapshot.partitions.values().zip(self.partitions.values_mut());
            for (_, figures) in all.filter(|(partition, _)| partition.selector.matches(&node.labels)) {
                figures.memory_bytes = figures.memory_bytes.saturating_add(node.allocatable.memory_bytes);
                figures.occupied.add(held);
                is_used = true;
            }
            if is_used {
                *self.nodes.entry(state(node)).or_default() += 1;
                self.drained.extend(node.drain.as_ref().map(|_| node.name.clone()));
            }
        }
    }
}

/// A limit or a budget can hold a job for weeks, which says nothing about how crowded its partition is.
fn lacks_only_room(reason: &Reason) -> bool {
    matches!(reason.code(), "Resources" | "Priority")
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
