//! Addresses what there is to tell, and hands it to the mailer.

use std::collections::{BTreeSet, HashSet};

use hpcq_api::mail::MailSettings;
use hpcq_types::{Account, Instant, JobId, Name};

use crate::job::JobRecord;
use crate::mail::{Allowances, Mailer, Notice, Recipients, own_address};
use crate::owners::{Context, Users};

#[derive(Default)]
pub struct Outgoing {
    /// Tests have none.
    mailer: Option<Mailer>,
    allowances: Allowances,
    /// Jobs that have had an event about their mail.
    warned: HashSet<JobId>,
}

/// A user's login, and their own address.
fn contact(user: &Name, users: &Users, settings: &MailSettings) -> Option<(String, Option<String>)> {
    let identity = users.tenancy().identity(user)?;
    Some((identity.login.clone(), own_address(settings, &identity.login, identity.mail.as_deref())))
}

impl Outgoing {
    pub fn new(mailer: Option<Mailer>) -> Self {
        Self { mailer, ..Self::default() }
    }

    pub fn about_job(&mut self, job: &JobRecord, notice: Notice, users: &Users, context: &Context, now: Instant) {
        let Some(mailer) = &self.mailer else { return };
        let (settings, user) = (&context.settings.mail, job.user());
        let (login, own) = contact(user, users, settings).unwrap_or_else(|| (user.to_string(), None));
        let Recipients { to, mut problem } = match settings.is_on() {
            true => Recipients::choose(settings, &login, own.as_deref(), job.spec.mail_user.as_deref()),
            false => Recipients { to: Vec::new(), problem: Some("this cluster has no mail server set up".into()) },
        };
        let notice = notice.with_cluster(&context.settings.cluster_name);
        let notice = problem.iter().fold(notice, |notice, problem| notice.with_note(problem));
        let limit = settings.per_user_per_hour;
        let at_limit = || format!("{user} has had the {limit} mails that a user may have in an hour; more are dropped");
        for address in to {
            match self.allowances.take(user, limit, now) {
                Some(0) => mailer.post(address, notice.clone().with_note(&at_limit())),
                Some(_) => mailer.post(address, notice.clone()),
                None => {
                    context.metrics.mail.limited.inc();
                    problem = Some(at_limit());
                }
            }
        }
        if let Some(problem) = problem.filter(|_| self.warned.insert(job.id())) {
            context.events.warning(job.reference(), "MailNotSent", &problem);
        }
    }

    pub fn about_budget(&self, account: &Account, notice: Notice, users: &Users, context: &Context) {
        let settings = &context.settings.mail;
        let Some(mailer) = self.mailer.as_ref().filter(|_| settings.is_on()) else { return };
        let notice = notice.with_cluster(&context.settings.cluster_name);
        let members = account.users.iter().filter(|_| settings.budget.to_users);
        let mut to: BTreeSet<_> = members.filter_map(|user| contact(user, users, settings)?.1).collect();
        to.extend(settings.budget.to.iter().cloned());
        to.into_iter().for_each(|address| mailer.post(address, notice.clone()));
    }

    pub fn keep_jobs(&mut self, exists: impl Fn(&JobId) -> bool) {
        self.warned.retain(exists);
    }
}
