//! Whether a user may run under an account, and which QOS a job gets there.

use hpcq_types::{Account, Job, Name, Partition, Qos, Reservation};

use super::association::Association;
use crate::catalog::{Catalog, Named, find};
use crate::reason::{Kind, Reason};

/// Nothing, or why a job may not use something.
pub type Admitted = Result<(), Reason>;

/// A job in one partition, before its account is chosen.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub catalog: Catalog<'a>,
    pub job: &'a Job,
    pub partition: &'a Partition,
    pub reservation: Option<&'a Reservation>,
}

impl<'a> Applicant<'a> {
    pub fn association(self, account: &'a Account) -> Association<'a> {
        Association::new(self.catalog, account, Some(&self.job.user), Some(self.partition))
    }

    /// The QOS that the job names, or else its association's default, or else its partition's. The partition's also
    /// stands in for a default that the partition does not allow.
    pub fn qos(self, account: &'a Account) -> Result<Option<&'a Qos>, Reason> {
        let (qoses, usual) = (&self.catalog.0.qoses, self.partition.defaults.qos.as_ref());
        let suits = |name: &&Name| usual.is_none() || self.allows_qos(find(qoses, name).ok());
        let name = self.job.request.qos.as_ref().or_else(|| self.association(account).default_qos().filter(suits));
        name.or(usual).map(|name| find(qoses, name)).transpose()
    }

    fn allows_qos(self, qos: Option<&Qos>) -> bool {
        let is_listed = |allowed: &[Name]| qos.is_some_and(|qos| qos.is_among(allowed, &self.catalog.0.qoses));
        self.partition.allowed_qoses.as_deref().is_none_or(is_listed)
    }

    /// Whether the user may run under this account, with the QOS that the job would get there.
    pub fn may_charge(self, account: &'a Account) -> Admitted {
        self.may_run(account, self.qos(account)?)
    }

    pub fn may_run(self, account: &'a Account, qos: Option<&Qos>) -> Admitted {
        let (Self { catalog, partition, reservation, .. }, user) = (self, &self.job.user);
        if !account.users.contains(user) {
            return Err(Reason::UserNotAllowed { kind: Kind::Account, name: account.label(), user: user.clone() });
        }
        let allowed = account.members.get(user).and_then(|member| member.allowed_partitions.as_deref());
        if allowed.is_some_and(|allowed| !partition.is_among(allowed, &catalog.0.partitions)) {
            return Err(Reason::PartitionNotAllowed {
                partition: partition.label(),
                account: account.label(),
                user: user.clone(),
            });
        }
        catalog.admits(partition, &partition.access, user, account)?;
        match qos.map(|qos| (qos, self.association(account).grant(qos))) {
            Some((qos, None)) => catalog.admits(qos, &qos.access, user, account)?,
            Some((qos, Some(false))) => {
                return Err(Reason::UserNotAllowed { kind: Kind::Qos, name: qos.label(), user: user.clone() });
            }
            _ => {}
        }
        if !self.allows_qos(qos) {
            return Err(Reason::QosNotAllowed { partition: partition.label(), qos: qos.map(Named::label) });
        }
        match reservation {
            Some(held) if held.users.is_empty() && held.accounts.is_empty() => {
                Err(Reason::Maintenance { reservation: held.label() })
            }
            Some(held) if held.accounts.is_empty() && !catalog.may_use(held, user, account) => {
                Err(Reason::UserNotAllowed { kind: Kind::Reservation, name: held.label(), user: user.clone() })
            }
            Some(held) if !catalog.may_use(held, user, account) => {
                Err(Reason::AccountNotAllowed { kind: Kind::Reservation, name: held.label(), account: account.label() })
            }
            _ => Ok(()),
        }
    }

    /// Whether the cluster has the licences that the job asks for, in use or not.
    pub fn licenses_exist(self) -> Admitted {
        self.job.request.licenses.iter().try_for_each(|(name, asked)| {
            match self.catalog.0.settings.licenses.get(name) {
                Some(total) if asked <= total => Ok(()),
                Some(total) => Err(Reason::TooFewLicenses { name: name.clone(), asked: *asked, total: *total }),
                None => Err(Reason::UnknownLicense { name: name.clone() }),
            }
        })
    }
}
