//! Limits on several jobs together, and what those jobs hold.

use foldhash::{HashMap, HashSet};
use hpcq_types::{Account, GroupLimits, JobId, Name, Phase, Qos, Share};

use crate::catalog::Named;
use crate::model::Snapshot;
use crate::reason::{ExceededLimit, Fault, Measure, Scope};
use crate::shape::Totals;

/// The scope, the QOS or account that sets the limit, and the user or account that it is counted for.
pub type GroupKey<'a> = (Scope, &'a str, &'a str);

/// Jobs that count against one limit together, such as a user's in a QOS.
#[derive(Clone)]
pub struct Group<'a> {
    pub key: GroupKey<'a>,
    /// The name that users know its QOS or account by.
    owner: Name,
    pub limits: GroupLimits,
}

impl<'a> Group<'a> {
    /// The groups that a job of this QOS, account and user belongs to, leaving out those with no limit.
    pub fn all(qos: Option<&'a Qos>, account: Option<&'a Account>, account_name: &'a str, user: &'a str) -> Vec<Self> {
        let mut groups = Vec::new();
        let mut add = |key, owner: &dyn Fn() -> Name, limits: GroupLimits| {
            if limits != GroupLimits::default() {
                groups.push(Self { key, owner: owner(), limits });
            }
        };
        if let Some(qos) = qos {
            add((Scope::QosUser, &*qos.name, user), &|| qos.label(), qos.per_user);
            add((Scope::QosAccount, &qos.name, account_name), &|| qos.label(), qos.per_account);
            add((Scope::QosTotal, &qos.name, ""), &|| qos.label(), qos.total);
        }
        if let Some(account) = account {
            add((Scope::AccountUser, account_name, user), &|| account.label(), account.group_limits_of(user));
            add((Scope::AccountTotal, account_name, ""), &|| account.label(), account.total);
        }
        groups
    }

    /// Judges `asked` more of a measure on top of what is `held`.
    pub fn allows(&self, measure: Measure, held: u64, asked: u64, limit: u64) -> Result<(), ExceededLimit> {
        if asked == 0 || held.saturating_add(asked) <= limit {
            return Ok(());
        }
        let fault = if asked > limit { Fault::TooLarge } else { Fault::InUse };
        Err(ExceededLimit {
            scope: self.key.0,
            owner: self.owner.clone(),
            measure,
            fault,
            limit,
            asked,
            exclusive: None,
        })
    }

    /// Judges one more running job, of which `shared_nodes` are nodes that the group holds already.
    fn admits(&self, held: &Held, job: Totals, shared_nodes: u64) -> Result<(), ExceededLimit> {
        if let Some(limit) = self.limits.running_jobs {
            self.allows(Measure::RunningJobs, held.jobs, 1, limit)?;
        }
        let others = Totals { nodes: (held.nodes.len() as u64).saturating_sub(shared_nodes), ..held.totals };
        let amounts = &self.limits.amounts;
        let mut bounded = job.beside(amounts).zip(others.beside(amounts));
        bounded.try_for_each(|((measure, asked, limit), (_, held, _))| self.allows(measure, held, asked, limit))
    }

    /// Judges a job as if nothing else of the group ran.
    pub fn admits_alone(&self, job: Totals) -> Result<(), ExceededLimit> {
        // A limit of no running jobs pauses a group; it is no fault of the job's size.
        let mut bounded = job.beside(&self.limits.amounts);
        bounded.try_for_each(|(measure, asked, limit)| self.allows(measure, 0, asked, limit))
    }
}

/// What the running jobs of a group hold.
#[derive(Default)]
struct Held {
    jobs: u64,
    totals: Totals,
    nodes: HashSet<Name>,
    /// Limits that a starving job waits for, of which later jobs may take no more.
    claims: Vec<(Measure, JobId)>,
}

/// What each group's attempts hold, with those that this cycle starts.
#[derive(Default)]
pub struct GroupUsage<'a> {
    groups: HashMap<GroupKey<'a>, Held>,
    nothing: Held,
}

impl<'a> GroupUsage<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut group_usage = Self::default();
        for attempt in snapshot.attempts.values().filter(|attempt| attempt.phase != Phase::Ended) {
            let terms = &attempt.terms;
            let qos = terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
            let groups = Group::all(qos, snapshot.accounts.get(&terms.account), &terms.account, &attempt.user);
            group_usage.add(&groups, &attempt.shares);
        }
        group_usage
    }

    pub fn add(&mut self, groups: &[Group<'a>], shares: &[Share]) {
        for group in groups {
            let held = self.groups.entry(group.key).or_default();
            held.jobs += 1;
            held.totals = held.totals.combine(Totals::of(shares), u64::saturating_add);
            if group.limits.amounts.nodes.is_some() {
                held.nodes.extend(shares.iter().map(|share| share.node.clone()));
            }
        }
    }

    /// Notes the limit that a starving job waits for, so that later jobs of the group take no more of it.
    pub fn claim(&mut self, groups: &[Group<'a>], exceeded: &ExceededLimit, job: JobId) {
        for group in groups.iter().filter(|group| group.key.0 == exceeded.scope) {
            let claims = &mut self.groups.entry(group.key).or_default().claims;
            if claims.iter().all(|(measure, _)| *measure != exceeded.measure) {
                claims.push((exceeded.measure, job));
            }
        }
    }

    /// The starving job, if any, that waits for a limit of which a job of this size would take some.
    pub fn claimant(&self, groups: &[Group<'a>], least: Totals) -> Option<JobId> {
        groups.iter().find_map(|group| {
            let needed = || least.beside(&group.limits.amounts).filter(|(_, asked, _)| *asked > 0);
            let needs = |claimed| needed().any(|(measure, ..)| measure == claimed);
            self.held(group).claims.iter().find(|(measure, _)| needs(*measure)).map(|(_, job)| *job)
        })
    }

    fn held(&self, group: &Group<'a>) -> &Held {
        self.groups.get(&group.key).unwrap_or(&self.nothing)
    }

    /// Judges a job that has no nodes yet, in the best case.
    pub fn may_admit(&self, groups: &[Group<'a>], least: Totals, exclusive: bool) -> Result<(), ExceededLimit> {
        let shared_nodes = if exclusive { 0 } else { least.nodes };
        groups.iter().try_for_each(|group| group.admits(self.held(group), least, shared_nodes))
    }

    /// Judges a job on the nodes that it would get.
    pub fn admits(&self, groups: &[Group<'a>], shares: &[Share]) -> Result<(), ExceededLimit> {
        groups.iter().try_for_each(|group| {
            let held = self.held(group);
            let shared = shares.iter().filter(|share| held.nodes.contains(&share.node)).count();
            group.admits(held, Totals::of(shares), shared as u64)
        })
    }

    /// How many of the groups that limit nodes do not hold this node yet.
    pub fn newly_held_by(&self, groups: &[Group<'a>], node: &Name) -> u64 {
        let limited = groups.iter().filter(|group| group.limits.amounts.nodes.is_some());
        limited.filter(|group| !self.held(group).nodes.contains(node)).count() as u64
    }
}
