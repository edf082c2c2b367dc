//! Limits on several jobs together, and what those jobs hold.

use foldhash::{HashMap, HashSet};
use hpcq_types::{Account, GroupLimits, JobId, Name, Partition, Phase, Qos, Share};

use super::association::Association;
use super::gpu_types;
use super::job_limits::OfType;
use crate::catalog::{Catalog, Named, find};
use crate::model::Snapshot;
use crate::reason::{ExceededLimit, Fault, Measure, Scope};
use crate::shape::Totals;

/// The scope, the QOS or account that sets the limit, the user or account that it is counted for, and the partition if
/// a user's jobs there are counted apart.
pub type GroupKey<'a> = (Scope, &'a str, &'a str, &'a str);

/// Jobs that count against one limit together, such as a user's in a QOS.
#[derive(Clone)]
pub struct Group<'a> {
    pub key: GroupKey<'a>,
    /// The name that users know its QOS or account by.
    owner: Name,
    /// Those that bind this job.
    pub limits: GroupLimits,
    /// Those that bind other jobs, if this job's QOS overrides some. It counts against them all the same.
    overridden: Option<&'a GroupLimits>,
}

/// What decides a job's groups. The objects of a running job may have been deleted.
#[derive(Clone, Copy)]
pub struct Membership<'a> {
    pub partition: Option<&'a Partition>,
    pub qos: Option<&'a Qos>,
    pub account: Option<&'a Account>,
    pub account_name: &'a str,
    pub user: &'a str,
}

impl<'a> Group<'a> {
    /// The groups that a job belongs to, leaving out those with no limit.
    pub fn all(
        snapshot: &'a Snapshot,
        Membership { partition, qos, account, account_name, user }: Membership<'a>,
    ) -> Vec<Self> {
        let (mut groups, unlimited) = (Vec::new(), GroupLimits::default());
        let scopes = |qos: &'a Qos| {
            let (of_user, of_account) = (&qos.per_user, &qos.per_account);
            [
                (Scope::QosUser, user, of_user),
                (Scope::QosAccount, account_name, of_account),
                (Scope::QosTotal, "", &qos.total),
            ]
        };
        let shared = partition.and_then(|it| it.qos.as_ref()).and_then(|name| find(&snapshot.qoses, name).ok());
        let shared = shared.filter(|shared| qos.is_none_or(|own| own.name != shared.name));
        let overriding = qos.filter(|own| own.overrides_partition_qos);
        for (qos, overriding) in [(shared, overriding), (qos, None)] {
            let Some(qos) = qos else { continue };
            for (place, (scope, whose, all)) in scopes(qos).into_iter().enumerate().filter(|(_, it)| *it.2 != unlimited)
            {
                let limits = overriding.map_or_else(|| all.clone(), |own| all.unless(scopes(own)[place].2));
                let overridden = overriding.map(|_| all);
                groups.push(Self { key: (scope, &qos.name, whose, ""), owner: qos.label(), limits, overridden });
            }
        }

        let Some(account) = account else { return groups };
        let association = Association::new(Catalog(snapshot), account, Some(user), partition);
        let limits = association.group_limits();
        if limits != unlimited {
            let key = (Scope::AccountUser, account_name, user, association.partition.map_or("", |name| &**name));
            groups.push(Self { key, owner: account.label(), limits, overridden: None });
        }
        for above in Catalog(snapshot).lineage(account).into_iter().filter(|above| above.total != unlimited) {
            let key = (Scope::AccountTotal, &*above.name, "", "");
            groups.push(Self { key, owner: above.label(), limits: above.total.clone(), overridden: None });
        }
        groups
    }

    /// The limits that this job counts against, whether or not they bind it.
    pub fn counted(&self) -> &GroupLimits {
        self.overridden.unwrap_or(&self.limits)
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
            gpu_type: None,
            fault,
            limit,
            asked,
            exclusive: None,
        })
    }

    /// Judges one more running job, of which `shared_nodes` are nodes that the group holds already.
    fn admits(&self, held: &Held, job: Totals, shared_nodes: u64, of_type: OfType) -> Result<(), ExceededLimit> {
        if let Some(limit) = self.limits.running_jobs {
            self.allows(Measure::RunningJobs, held.jobs, 1, limit)?;
        }
        let others = Totals { nodes: (held.nodes.len() as u64).saturating_sub(shared_nodes), ..held.totals };
        let amounts = &self.limits.amounts;
        let mut bounded = job.beside(amounts).zip(others.beside(amounts));
        bounded.try_for_each(|((measure, asked, limit), (_, held, _))| self.allows(measure, held, asked, limit))?;
        self.admits_gpu_types(held, of_type)
    }

    fn admits_gpu_types(&self, held: &Held, of_type: OfType) -> Result<(), ExceededLimit> {
        self.limits.amounts.gpus_by_type.iter().try_for_each(|(model, limit)| {
            // What a starving job waits for is as good as used up.
            let is_claimed = held.claims.iter().any(|claim| claim.gpu_type.as_ref() == Some(model));
            let others = if is_claimed { *limit } else { held.gpus_by_type.get(model).copied().unwrap_or(0) };
            let allowed = self.allows(Measure::Gpus, others, of_type(model), *limit);
            allowed.map_err(|exceeded| ExceededLimit { gpu_type: Some(model.clone()), ..exceeded })
        })
    }

    /// Judges a job as if nothing else of the group ran.
    pub fn admits_alone(&self, job: Totals, of_type: OfType) -> Result<(), ExceededLimit> {
        // A limit of no running jobs pauses a group; it is no fault of the job's size.
        let mut bounded = job.beside(&self.limits.amounts);
        bounded.try_for_each(|(measure, asked, limit)| self.allows(measure, 0, asked, limit))?;
        self.admits_gpu_types(&Held::default(), of_type)
    }
}

/// What the running jobs of a group hold.
#[derive(Default)]
struct Held {
    jobs: u64,
    totals: Totals,
    nodes: HashSet<Name>,
    /// Only the types that the group limits.
    gpus_by_type: HashMap<Name, u64>,
    claims: Vec<Claim>,
}

/// A limit that a starving job waits for, of which later jobs may take no more.
struct Claim {
    measure: Measure,
    gpu_type: Option<Name>,
    job: JobId,
}

/// What each group's attempts hold, with those that this cycle starts.
pub struct GroupUsage<'a> {
    snapshot: &'a Snapshot,
    groups: HashMap<GroupKey<'a>, Held>,
    nothing: Held,
}

impl<'a> GroupUsage<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut group_usage = Self { snapshot, groups: HashMap::default(), nothing: Held::default() };
        for attempt in snapshot.attempts.values().filter(|attempt| attempt.phase != Phase::Ended) {
            let terms = &attempt.terms;
            let membership = Membership {
                partition: snapshot.partitions.get(&terms.partition),
                qos: terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name)),
                account: snapshot.accounts.get(&terms.account),
                account_name: &terms.account,
                user: &attempt.user,
            };
            group_usage.add(&Group::all(snapshot, membership), &attempt.shares);
        }
        group_usage
    }

    pub fn add(&mut self, groups: &[Group<'a>], shares: &[Share]) {
        for group in groups {
            let held = self.groups.entry(group.key).or_default();
            held.jobs += 1;
            held.totals = held.totals.combine(Totals::of(shares), u64::saturating_add);
            for model in group.counted().amounts.gpus_by_type.keys() {
                *held.gpus_by_type.entry(model.clone()).or_default() += gpu_types::held(self.snapshot, shares, model);
            }
            if group.counted().amounts.nodes.is_some() {
                held.nodes.extend(shares.iter().map(|share| share.node.clone()));
            }
        }
    }

    /// Notes the limit that a starving job waits for, so that later jobs of the group take no more of it.
    pub fn claim(&mut self, groups: &[Group<'a>], exceeded: &ExceededLimit, job: JobId) {
        let (measure, gpu_type) = (exceeded.measure, &exceeded.gpu_type);
        for group in groups.iter().filter(|group| group.key.0 == exceeded.scope && group.owner == exceeded.owner) {
            let claims = &mut self.groups.entry(group.key).or_default().claims;
            if claims.iter().all(|claim| claim.measure != measure || claim.gpu_type != *gpu_type) {
                claims.push(Claim { measure, gpu_type: gpu_type.clone(), job });
            }
        }
    }

    /// The starving job, if any, that waits for a limit of which a job of this size would take some.
    pub fn claimant(&self, groups: &[Group<'a>], least: Totals) -> Option<JobId> {
        groups.iter().find_map(|group| {
            let needed = || least.beside(&group.limits.amounts).filter(|(_, asked, _)| *asked > 0);
            let needs = |claim: &&Claim| claim.gpu_type.is_none() && needed().any(|(it, ..)| it == claim.measure);
            self.held(group).claims.iter().find(needs).map(|claim| claim.job)
        })
    }

    fn held(&self, group: &Group<'a>) -> &Held {
        self.groups.get(&group.key).unwrap_or(&self.nothing)
    }

    /// Judges a job that has no nodes yet, in the best case.
    pub fn may_admit(
        &self,
        groups: &[Group<'a>],
        least: Totals,
        of_type: OfType,
        exclusive: bool,
    ) -> Result<(), ExceededLimit> {
        let shared_nodes = if exclusive { 0 } else { least.nodes };
        groups.iter().try_for_each(|group| group.admits(self.held(group), least, shared_nodes, of_type))
    }

    /// Judges a job on the nodes that it would get.
    pub fn admits(&self, groups: &[Group<'a>], shares: &[Share]) -> Result<(), ExceededLimit> {
        groups.iter().try_for_each(|group| {
            let held = self.held(group);
            let shared = shares.iter().filter(|share| held.nodes.contains(&share.node)).count();
            group
                .admits(held, Totals::of(shares), shared as u64, &|model| gpu_types::held(self.snapshot, shares, model))
        })
    }

    /// Each bound on one type of GPU, less what its group holds.
    pub fn gpu_types_left<'g>(&'g self, groups: &'g [Group<'a>]) -> impl Iterator<Item = (&'g Name, u64)> {
        groups.iter().flat_map(|group| {
            let held = &self.held(group).gpus_by_type;
            let left =
                |(model, limit): (&'g Name, &u64)| (model, limit.saturating_sub(held.get(model).copied().unwrap_or(0)));
            group.limits.amounts.gpus_by_type.iter().map(left)
        })
    }

    /// How many of the groups that limit nodes do not hold this node yet.
    pub fn newly_held_by(&self, groups: &[Group<'a>], node: &Name) -> u64 {
        let limited = groups.iter().filter(|group| group.limits.amounts.nodes.is_some());
        limited.filter(|group| !self.held(group).nodes.contains(node)).count() as u64
    }
}
