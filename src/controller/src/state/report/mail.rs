//! Addresses what there is to tell, and posts it.

use std::collections::BTreeSet;

use hpcq_types::{Instant, JobId, Name};

use crate::mail::{Notice, Recipients, own_address};
use crate::state::State;

impl State {
    /// A user's login, and their own address.
    fn contact(&self, user: &Name) -> Option<(String, Option<String>)> {
        let identity = self.identity(user)?;
        Some((identity.login.clone(), own_address(&self.settings.mail, &identity.login, identity.mail.as_deref())))
    }

    pub(super) fn mail_about_job(&mut self, id: JobId, notice: Notice, now: Instant) {
        let Some((job, mailer)) = self.jobs.get(&id).zip(self.reporter.mailer.as_ref()) else { return };
        let (settings, user) = (&self.settings.mail, &job.meaning().user);
        let (login, own) = self.contact(user).unwrap_or_else(|| (user.to_string(), None));
        let Recipients { to, mut problem } = match settings.is_on() {
            true => Recipients::choose(settings, &login, own.as_deref(), job.spec.mail_user.as_deref()),
            false => Recipients { to: Vec::new(), problem: Some("this cluster has no mail server set up".into()) },
        };
        let notice = notice.with_cluster(&self.settings.cluster_name);
        let notice = problem.iter().fold(notice, |notice, problem| notice.with_note(problem));
        let limit = settings.per_user_per_hour;
        let at_limit = || format!("{user} has had the {limit} mails that a user may have in an hour; more are dropped");
        for address in to {
            match self.reporter.allowances.take(user, limit, now) {
                Some(0) => mailer.post(address, notice.clone().with_note(&at_limit())),
                Some(_) => mailer.post(address, notice.clone()),
                None => {
                    self.metrics.mail.limited.inc();
                    problem = Some(at_limit());
                }
            }
        }
        if let Some(problem) = problem.filter(|_| self.reporter.warned.insert(id)) {
            self.events.warning(job.reference(), "MailNotSent", &problem);
        }
    }

    pub(super) fn mail_about_budgets(&mut self) {
        let settings = &self.settings.mail;
        let notices = self.reporter.budgets.look(&self.snapshot, &settings.budget.thresholds);
        let Some(mailer) = self.reporter.mailer.as_ref().filter(|_| settings.is_on()) else { return };
        for (account, notice) in notices {
            let notice = notice.with_cluster(&self.settings.cluster_name);
            let users = account.users.iter().filter(|_| settings.budget.to_users);
            let mut to: BTreeSet<_> = users.filter_map(|user| self.contact(user)?.1).collect();
            to.extend(settings.budget.to.iter().cloned());
            to.into_iter().for_each(|address| mailer.post(address, notice.clone()));
        }
    }
}
