//! A user's terms in an account and a partition, which Slurm calls an association.

use hpcq_types::{Account, GroupLimits, JobLimits, Name, Partition, Qos};

use crate::catalog::{Catalog, Named};

/// As in Slurm, each limit is that of the nearest level that sets it: the user's own entry, the account, and then each
/// account above it.
#[derive(Clone, Copy)]
pub struct Association<'a> {
    catalog: Catalog<'a>,
    pub account: &'a Account,
    own: Option<(&'a JobLimits, &'a GroupLimits)>,
    own_qos: Option<&'a Name>,
    own_grants: &'a [(Name, bool)],
    /// Set if the user has terms for this partition, under which their jobs there are counted apart.
    pub partition: Option<&'a Name>,
}

impl<'a> Association<'a> {
    /// Without a user, the terms of one who has no entry. Without a partition, those for all that have no entry.
    pub fn new(catalog: Catalog<'a>, account: &'a Account, user: Option<&str>, partition: Option<&Partition>) -> Self {
        let general = Self { catalog, account, own: None, own_qos: None, own_grants: &[], partition: None };
        let Some(member) = user.and_then(|user| account.members.get(user)) else { return general };
        let is_here = |name| partition.is_some_and(|it| it.is_among(std::slice::from_ref(name), &catalog.0.partitions));
        let own_qos = member.default_qos.as_ref();
        match member.partitions.iter().find(|terms| is_here(&terms.partition)) {
            Some(terms) => Self {
                own: Some((&terms.job_limits, &terms.per_user)),
                own_qos: terms.default_qos.as_ref().or(own_qos),
                own_grants: &terms.qoses,
                partition: Some(&terms.partition),
                ..general
            },
            None => Self {
                own: Some((&member.job_limits, &member.per_user)),
                own_qos,
                own_grants: &member.qoses,
                ..general
            },
        }
    }

    pub fn default_qos(&self) -> Option<&'a Name> {
        self.own_qos.or_else(|| self.catalog.lineage(self.account).iter().find_map(|it| it.default_qos.as_ref()))
    }

    /// Whether a QOS is granted or withheld. With neither, its own lists decide.
    pub fn grant(&self, qos: &Qos) -> Option<bool> {
        let is_this = |name| qos.is_among(std::slice::from_ref(name), &self.catalog.0.qoses);
        let stated = |grants: &'a [(Name, bool)]| Some(grants.iter().find(|(name, _)| is_this(name))?.1);
        stated(self.own_grants).or_else(|| self.catalog.lineage(self.account).iter().find_map(|it| stated(&it.qoses)))
    }

    /// The limits on one job.
    pub fn job_limits(&self) -> JobLimits {
        let mut limits = JobLimits::default();
        for account in self.catalog.lineage(self.account).iter().rev() {
            limits.max_time.take_if(|_| account.lifts_max_time);
            limits = account.job_limits.or(&limits);
        }
        match self.own {
            Some((own, _)) => own.or(&limits),
            None => limits,
        }
    }

    /// The limits on the user's jobs together.
    pub fn group_limits(&self) -> GroupLimits {
        let own = self.own.map(|(_, own)| own.clone()).unwrap_or_default();
        self.catalog.lineage(self.account).iter().fold(own, |nearer, account| nearer.or(&account.per_user))
    }
}
