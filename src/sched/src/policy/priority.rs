//! The parts of a job's priority, and the order that they give.

use std::cell::OnceCell;
use std::cmp::Reverse;

use hpcq_types::{Account, Instant, Job, JobId, Name, Order, scale};

use super::balance::Quotas;
use super::fair_tree::FairTree;
use super::{Fairness, Route, brevity};
use crate::model::{Priority, Snapshot};
use crate::number::to_u32;

/// The sort key of the queue. Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    /// Twice the tier, and 1 for a job that is within its monthly quota.
    tier: Reverse<u64>,
    /// The weighted priority, in [`Self::POINT`]ths. Its fraction orders the jobs of users who are over their share.
    weighted: Reverse<i64>,
    submitted: Instant,
    job: JobId,
}

impl QueueKey {
    const POINT: i64 = 1 << 24;
    /// Above every weighted priority, so that starving and senior jobs go first, in order of arrival.
    const PROMOTED: Reverse<i64> = Reverse(i64::MAX);

    pub fn of(job: &Job, priority: &Priority) -> Self {
        Self {
            tier: Reverse(2 * u64::from(priority.tier) + u64::from(!priority.over_quota)),
            weighted: if priority.starving { Self::PROMOTED } else { Reverse(priority.total() * Self::POINT) },
            submitted: job.submitted,
            job: job.id,
        }
    }

    /// The tier and the priority as one number of 97 bits. Lower goes first.
    pub fn rank(&self) -> u128 {
        u128::from((1 << 33) - 1 - self.tier.0) << 64 | u128::from(i64::MAX.abs_diff(self.weighted.0))
    }

    pub fn job(&self) -> JobId {
        self.job
    }

    /// Changes to the lower priority of a user who is over their share. Ties go by the 256ths of a point for fair share
    /// that were rounded away, and then by the points that were denied.
    pub fn demote(&mut self, priority: &Priority, fraction: u8) {
        if !priority.starving {
            let denied = u16::try_from(self.weighted.0 / Self::POINT - priority.total()).unwrap_or(u16::MAX);
            self.weighted = Reverse(priority.total() * Self::POINT + (i64::from(fraction) << 16) + i64::from(denied));
        }
    }

    pub fn promote(&mut self) {
        self.weighted = Self::PROMOTED;
    }

    /// Ahead of all in its tier, promoted jobs included. Of several such, the highest `rank` is first.
    pub fn put_first(&mut self, rank: u32) {
        self.tier.0 |= 1;
        (self.weighted, self.submitted) = (Self::PROMOTED, Instant(-1 - i64::from(rank)));
    }

    pub fn put_behind(&mut self, other: Self) {
        *self = Self { submitted: Instant(other.submitted.0 + 1), job: self.job, ..other };
    }

    pub fn is_promoted(&self) -> bool {
        self.weighted == Self::PROMOTED
    }
}

/// The inputs to priority that differ between jobs with the same request.
#[derive(Clone, Copy)]
pub struct JobFactors {
    pub waiting_since: Instant,
    pub fairness: Fairness,
    pub nice: i64,
}

pub struct Priorities<'a> {
    snapshot: &'a Snapshot,
    highest_partition: u32,
    highest_qos: u32,
    fair_tree: OnceCell<FairTree<'a>>,
    cluster_cpus: OnceCell<u64>,
    quotas: OnceCell<Quotas<'a>>,
}

impl<'a> Priorities<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            snapshot,
            highest_partition: snapshot.partitions.values().map(|partition| partition.priority).max().unwrap_or(0),
            highest_qos: snapshot.qoses.values().map(|qos| qos.priority).max().unwrap_or(0),
            fair_tree: OnceCell::new(),
            cluster_cpus: OnceCell::new(),
            quotas: OnceCell::new(),
        }
    }

    /// The parts that all of a user's jobs with one request have in common.
    pub fn of_route(&self, route: &Route, user: &Name) -> Priority {
        let settings = &self.snapshot.settings;
        let tier = route.partition.map_or(0, |partition| partition.priority_tier);
        if settings.order == Order::Arrival {
            return Priority { tier, ..Priority::default() };
        }
        let weights = settings.weights;
        let partition = route.partition.map_or(0, |partition| partition.priority);
        let qos = route.qos.map_or(0, |qos| qos.priority);
        let (over_quota, quota) = route.account.map_or((false, 0), |account| self.quota(account));
        Priority {
            tier,
            over_quota,
            quota,
            size: self.size(route),
            brevity: self.brevity(route, user),
            partition: weigh(weights.partition, partition.into(), self.highest_partition.into()),
            qos: weigh(weights.qos, qos.into(), self.highest_qos.into()),
            fair_share: route.account.map_or(0, |account| self.fair_share(account, user) as u32),
            ..Priority::default()
        }
    }

    /// A route's priority, with one job's age and nice value added.
    pub fn of_job(&self, job: JobFactors, route: &Route) -> Priority {
        let settings = &self.snapshot.settings;
        if settings.order == Order::Arrival {
            return route.priority;
        }
        let waited = self.snapshot.now - job.waiting_since;
        let over_share = job.fairness != Fairness::WithinShare;
        Priority {
            starving: waited >= settings.starvation_age && !job.fairness.is_flooding(),
            over_share,
            age: if over_share { 0 } else { weigh(settings.weights.age, waited.0, settings.max_age.0) },
            brevity: if over_share {
                0
            } else {
                route.priority.brevity + brevity::of_wait(self.brevity_weight(), waited)
            },
            fair_share: if job.fairness == Fairness::FloodingForFree { 0 } else { route.priority.fair_share },
            nice: job.nice,
            ..route.priority
        }
    }

    fn brevity_weight(&self) -> u32 {
        let settings = &self.snapshot.settings;
        if settings.order == Order::ShortFirst { settings.weights.brevity } else { 0 }
    }

    fn brevity(&self, route: &Route, user: &Name) -> u32 {
        let weight = self.brevity_weight();
        let Some(choice) = route.choice.as_ref().ok().filter(|_| weight > 0) else { return 0 };
        let usage = self.snapshot.usage.get(&choice.account.name);
        let typical_run = usage.and_then(|usage| usage.users.get(user)?.typical_run);
        brevity::of_request(weight, typical_run, choice.time_limit, choice.shape.extent().least.cores)
    }

    /// The larger of its part of the cluster's nodes and of its CPUs.
    fn size(&self, route: &Route) -> u32 {
        let (weight, nodes) = (self.snapshot.settings.weights.size, &self.snapshot.nodes);
        let Some(choice) = route.choice.as_ref().ok().filter(|_| weight > 0) else { return 0 };
        let cpus = nodes.values().map(|node| node.allocatable.millicpus / 1000);
        let all_cpus = *self.cluster_cpus.get_or_init(|| cpus.fold(0, u64::saturating_add));
        let least = choice.shape.extent().least;
        weigh(weight, least.nodes, nodes.len() as u64).max(weigh(weight, least.cpus, all_cpus))
    }

    pub fn fair_tree(&self) -> &FairTree<'a> {
        self.fair_tree.get_or_init(|| FairTree::new(self.snapshot))
    }

    /// Its points, before they are rounded down.
    pub fn fair_share(&self, account: &Account, user: &Name) -> f64 {
        f64::from(self.snapshot.settings.weights.fair_share) * self.fair_tree().factor(&account.name, user)
    }

    /// Whether the month's quota is used up, and the weight of what is left. Without a quota all is left, and of
    /// several up the tree the tightest counts.
    fn quota(&self, account: &Account) -> (bool, u32) {
        let weight = self.snapshot.settings.weights.quota;
        let quotas = self.quotas.get_or_init(|| Quotas::new(self.snapshot)).of(account);
        quotas.fold((false, weight), |(is_over, least), (left, quota)| {
            (is_over || left.0 == 0, least.min(weigh(weight, left.0, quota.0)))
        })
    }
}

impl JobFactors {
    pub fn of(job: &Job, now: Instant) -> Self {
        Self { waiting_since: job.waiting_since(now), fairness: Fairness::WithinShare, nice: job.nice.into() }
    }
}

fn weigh(weight: u32, part: u64, whole: u64) -> u32 {
    to_u32(scale(weight.into(), part.min(whole), whole))
}
