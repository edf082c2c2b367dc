//! Whose work a share is, for jobs that share their nodes only with their own kind.

use hpcq_types::{Attempt, Isolation, Request};

/// The default stands for a user of whom no isolating attempt approves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenant<'a> {
    user: &'a str,
    label: Option<&'a str>,
    pub isolation: Option<Isolation>,
}

impl<'a> Tenant<'a> {
    pub fn of_job(user: &'a str, request: &'a Request) -> Self {
        Self { user, label: request.mcs_label.as_deref(), isolation: request.isolation }
    }

    pub fn of_attempt(attempt: &'a Attempt) -> Self {
        Self { user: &attempt.user, label: attempt.terms.mcs_label.as_deref(), isolation: attempt.terms.isolation }
    }

    /// Forgets the user unless that bears on its nodes, so that all users' equal requests still share one pool. It does
    /// if the job isolates itself, or if its user is one of `isolating`.
    pub fn for_pool(self, isolating: &[&str]) -> Self {
        let matters = self.isolation == Some(Isolation::User) || isolating.binary_search(&self.user).is_ok();
        Self { user: if matters { self.user } else { "" }, ..self }
    }

    /// Whether the two may be on one node at once.
    pub fn goes_with(self, other: Self) -> bool {
        [self.isolation, other.isolation].into_iter().flatten().all(|isolation| match isolation {
            Isolation::User => self.user == other.user,
            Isolation::Label => self.label == other.label,
        })
    }
}
