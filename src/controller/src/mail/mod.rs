//! Mail about jobs and budgets. The scheduler only puts it in a queue, and another task talks to the server.

mod budgets;
mod delivery;
mod jobs;
mod recipients;
mod server;
#[cfg(test)]
mod tests;
mod wording;

use std::time::SystemTime;

pub use budgets::BudgetWatch;
use hpcq_api::Settings;
pub use jobs::JobWatch;
pub use recipients::{Allowances, Recipients, own_address};
pub use server::Login;
use tokio::sync::{mpsc, watch};
pub use wording::Notice;

use self::server::Mail;
use crate::metrics::MailMetrics;

const LONGEST_BACKLOG: i64 = 10_000;

#[derive(Clone)]
pub struct Mailer {
    queue: mpsc::UnboundedSender<Mail>,
    metrics: MailMetrics,
}

impl Mailer {
    /// Returns the handle, and the task that delivers. That ends once every handle is gone and nothing is due.
    pub fn new(
        settings: watch::Receiver<Settings>,
        login: Option<Login>,
        metrics: MailMetrics,
    ) -> (Self, impl Future<Output = ()>) {
        let (queue, arrivals) = mpsc::unbounded_channel();
        (Self { queue, metrics: metrics.clone() }, delivery::run(arrivals, settings, login, metrics))
    }

    /// Never waits. The bound is here and not on the channel, because mail that waits for another try counts too.
    pub fn post(&self, to: String, notice: Notice) {
        let mail = Mail { to, notice, written: SystemTime::now() };
        self.metrics.backlog.inc();
        if self.metrics.backlog.get() > LONGEST_BACKLOG || self.queue.send(mail).is_err() {
            self.metrics.backlog.dec();
            self.metrics.dropped.inc();
        }
    }
}
