//! The leader's model of the cluster. It does no I/O: observations and answers come in, and writes go out.
//!
//! `input` hands each observation and each answer to its owner. `cycle` lists the steps that follow, and the other
//! files are the steps that join several owners.

mod advance;
mod cycle;
mod input;
mod recover;
mod start;
#[cfg(test)]
mod tests;

use std::time::Duration;

use hpcq_api::Settings;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::events::Events;
use crate::mail::Mailer;
use crate::metrics::Metrics;
use crate::observe;
use crate::outbox::{Outbox, PendingWrite};
use crate::owners::{Attempts, Context, History, Hooks, JobIds, Jobs, Ledgers, Nodes, Policies, Reporter, Users};
use crate::pod::Installation;
use crate::store::Unreadable;
use crate::view::View;

pub struct State {
    context: Context,
    jobs: Jobs,
    attempts: Attempts,
    hooks: Hooks,
    nodes: Nodes,
    users: Users,
    policies: Policies,
    ledgers: Ledgers,
    history: History,
    reporter: Reporter,
    installation: Installation,
    kinds_listed: usize,
}

/// What a leader is given.
#[derive(Clone)]
pub struct Setup {
    pub settings: Settings,
    pub installation: Installation,
    pub events: Events,
    pub metrics: Metrics,
    pub mailer: Option<Mailer>,
}

impl State {
    /// `stored` are the controller's own objects: the ledgers and the counter of job ids.
    pub fn new(setup: Setup, stored: &[ConfigMap]) -> Result<Self, Unreadable> {
        let Setup { settings, installation, events, metrics, mailer } = setup;
        let mut context = Context::new(settings, events, metrics);
        let mut users = Users::new(context.settings.environment.clone(), installation.chart.has_viewer_bindings);
        users.allow_user_namespaces(context.settings.user_namespaces);
        Ok(Self {
            jobs: Jobs::new(JobIds::open(stored)?),
            attempts: Attempts::default(),
            hooks: Hooks::default(),
            nodes: Nodes::default(),
            users,
            policies: Policies::default(),
            ledgers: Ledgers::open(stored, &mut context.planner),
            history: History::new(installation.chart.history_service.is_some()),
            reporter: Reporter::new(mailer),
            context,
            installation,
            kinds_listed: 0,
        })
    }

    /// Until every kind has been read, a plan could break a limit that has not arrived.
    pub fn is_synchronized(&self) -> bool {
        self.kinds_listed == observe::KINDS
    }

    /// The writes that should go at once.
    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.context.outbox
    }

    /// A job's status that nothing waits for, and that has itself waited at least so long.
    pub fn take_deferred_status(&mut self, least_wait: Duration) -> Option<PendingWrite> {
        self.jobs.take_deferred_status(least_wait, |job| self.attempts.has_first_pod(job), &mut self.context.outbox)
    }

    /// For a leader that is stopping. Only what it knows of attempts could be worked out again by the next.
    pub fn post_all_history(&mut self) {
        self.history.backlog.post_all(&mut self.context);
    }

    /// What the last cycle left, for a reader on another task.
    pub fn view(&self) -> Option<View> {
        let (Context { planner, settings, .. }, jobs) = (&self.context, self.jobs.all().values().map(|job| &**job));
        self.is_synchronized()
            .then(|| View::new(planner.snapshot(), planner.plan().clone(), jobs, self.users.tenancy(), settings))
    }
}
