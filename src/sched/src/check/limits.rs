//! Limits on one job, and on groups of jobs.

use std::collections::BTreeMap;

use hpcq_types::{JobLimits, Name, Partition, Phase, Qos, Seconds, Terms};
use itertools::Itertools;

use super::lineage::{lineage, terms_in};
use super::tally::{Bounds, Tally, bounds_of, group_bounds_of, nearest};
use super::terms::qos_named;
use super::{Claim, Findings, Rule, Verdict, require};
use crate::model::Snapshot;

pub(super) fn check(snapshot: &Snapshot, claims: &[Claim], found: &mut Findings) {
    for claim in claims {
        found.note(claim, Rule::Limit, job_limits(snapshot, claim));
    }
    if !claims.iter().any(|claim| claim.is_start) {
        return;
    }

    let mut tallies = BTreeMap::<Group, Tally>::new();
    for attempt in snapshot.attempts.values() {
        if attempt.phase != Phase::Ended {
            for Limited { group, bounds, .. } in limited_groups(snapshot, &attempt.user, &attempt.terms) {
                let tally = tallies.entry(group).or_default();
                for unit in bounds.into_keys() {
                    tally.add(snapshot, unit, &attempt.shares);
                }
            }
        }
    }
    for claim in claims.iter().filter(|claim| claim.is_start) {
        for Limited { group, bounds, waived } in limited_groups(snapshot, &claim.job.user, claim.terms) {
            let (tally, mut verdict) = (tallies.entry(group).or_default(), Ok(()));
            for (unit, most) in bounds {
                let (added, total) = tally.add(snapshot, unit, claim.shares);
                // What was over a lowered limit before, and has not grown, is not this start's doing.
                let is_fine = added == 0 || total <= most || waived.contains_key(&unit);
                verdict = verdict.and(require!(
                    is_fine,
                    "makes {total} {unit}, and the limit for {} is {most}",
                    group.describe()
                ));
            }
            found.note(claim, Rule::Limit, verdict);
        }
    }
}

/// The jobs that match each field that is set. An account alone stands for those below it too.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    qos: Option<&'a Name>,
    account: Option<&'a Name>,
    user: Option<&'a Name>,
    /// Set where a user has terms for one partition.
    partition: Option<&'a Name>,
}

impl Group<'_> {
    fn describe(&self) -> String {
        let fields = [("user", self.user), ("account", self.account), ("QOS", self.qos), ("partition", self.partition)];
        fields.into_iter().filter_map(|(kind, name)| Some(format!("{kind} {}", name?))).join(" in ")
    }
}

/// A group that a job counts in.
struct Limited<'a> {
    group: Group<'a>,
    bounds: Bounds<'a>,
    /// The units in which the job's own QOS overrides the partition's.
    waived: Bounds<'a>,
}

/// The partition's QOS, unless that is the job's own.
fn partition_qos<'a>(snapshot: &'a Snapshot, partition: &Partition, terms: &Terms) -> Option<&'a Qos> {
    qos_named(snapshot, partition.qos.as_ref()?).filter(|qos| terms.qos.as_ref() != Some(&qos.name))
}

fn limited_groups<'a>(snapshot: &'a Snapshot, user: &'a Name, terms: &'a Terms) -> Vec<Limited<'a>> {
    let mut groups = Vec::new();
    let partition = snapshot.partitions.get(&terms.partition);
    let own_qos = terms.qos.as_ref().and_then(|name| snapshot.qoses.get(name));
    let shared_qos = partition.and_then(|partition| partition_qos(snapshot, partition, terms));
    let three = |qos: &'a Qos| [&qos.total, &qos.per_user, &qos.per_account].map(group_bounds_of);
    for (qos, overriding) in [(own_qos, None), (shared_qos, own_qos.filter(|qos| qos.overrides_partition_qos))] {
        let Some(qos) = qos else { continue };
        let all = Group { qos: Some(&qos.name), ..Group::default() };
        let whose = [all, Group { user: Some(user), ..all }, Group { account: Some(&terms.account), ..all }];
        let each = whose.into_iter().zip(three(qos)).zip(overriding.map(three).unwrap_or_default());
        groups.extend(each.map(|((group, bounds), waived)| Limited { group, bounds, waived }));
    }

    let accounts = lineage(snapshot, &terms.account);
    let mut add = |group, bounds| groups.push(Limited { group, bounds, waived: Bounds::new() });
    for account in &accounts {
        add(Group { account: Some(&account.name), ..Group::default() }, group_bounds_of(&account.total));
    }
    let member = accounts.first().and_then(|account| account.members.get(user));
    let here = member.zip(partition).and_then(|(member, partition)| terms_in(snapshot, member, partition));
    let own = here.map(|terms| &terms.per_user).or(member.map(|member| &member.per_user));
    let levels = own.into_iter().chain(accounts.iter().map(|account| &account.per_user));
    let partition = here.map(|terms| &terms.partition);
    add(
        Group { qos: None, account: Some(&terms.account), user: Some(user), partition },
        nearest(levels.map(group_bounds_of)),
    );
    groups.retain(|limited| !limited.bounds.is_empty());
    groups
}

/// The bounds on one job: its longest time, its least size and its most.
#[derive(Default)]
struct JobBounds<'a>(Option<Seconds>, Bounds<'a>, Bounds<'a>);

impl<'a> JobBounds<'a> {
    fn of(limits: &'a JobLimits) -> Self {
        Self(limits.max_time, bounds_of(&limits.minimum), bounds_of(&limits.maximum))
    }

    fn judge(self, snapshot: &Snapshot, claim: &Claim<'a>, whose: &str) -> Verdict {
        let (Self(max_time, least, most), size) = (self, |unit| Tally::default().add(snapshot, unit, claim.shares).0);
        require!(max_time.is_none_or(|most| claim.terms.time_limit <= most), "is too long for {whose}")?;
        require!(least.into_iter().all(|(unit, least)| size(unit) >= least), "is too small for {whose}")?;
        most.into_iter().try_for_each(|(unit, most)| {
            require!(size(unit) <= most, "makes {} {unit}, and the limit for {whose} is {most}", size(unit))
        })
    }
}

fn job_limits<'a>(snapshot: &'a Snapshot, claim: &Claim<'a>) -> Verdict {
    let mut partition = JobBounds::of(&claim.partition.job_limits);
    let shared = partition_qos(snapshot, claim.partition, claim.terms);
    let mut shared = shared.map(|qos| JobBounds::of(&qos.job_limits)).unwrap_or_default();
    if let Some(qos) = claim.qos {
        let own = JobBounds::of(&qos.job_limits);
        if qos.overrides_partition_qos {
            shared.0.take_if(|_| own.0.is_some());
            shared.1.retain(|unit, _| !own.1.contains_key(unit));
            shared.2.retain(|unit, _| !own.2.contains_key(unit));
        }
        own.judge(snapshot, claim, "its QOS")?;
        partition.0.take_if(|_| qos.lifts_partition_time);
        if qos.lifts_partition_size {
            partition = JobBounds(partition.0, Bounds::new(), Bounds::new());
        }
    }
    partition.judge(snapshot, claim, "its partition")?;
    shared.judge(snapshot, claim, "its partition's QOS")?;

    let accounts = lineage(snapshot, &claim.terms.account);
    let member = accounts.first().and_then(|account| account.members.get(&claim.job.user));
    let own =
        member.map(|it| terms_in(snapshot, it, claim.partition).map_or(&it.job_limits, |terms| &terms.job_limits));
    let timed = accounts.iter().find(|account| account.lifts_max_time || account.job_limits.max_time.is_some());
    let max_time = own.and_then(|own| own.max_time).or(timed.and_then(|account| account.job_limits.max_time));
    let levels = || own.into_iter().chain(accounts.iter().map(|account| &account.job_limits));
    let (least, most) = (levels().map(|it| bounds_of(&it.minimum)), levels().map(|it| bounds_of(&it.maximum)));
    JobBounds(max_time, nearest(least), nearest(most)).judge(snapshot, claim, "its account")
}
