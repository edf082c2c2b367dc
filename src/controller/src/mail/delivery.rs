//! Takes mail to the server one at a time, and tries again when it cannot.

use std::collections::BTreeMap;
use std::time::Duration;

use hpcq_api::Settings;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, warn};

use super::server::{Failure, Login, Mail, Server};
use crate::metrics::MailMetrics;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_SERVER_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_MAIL_PAUSE: Duration = Duration::from_secs(900);
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// Mail by when it is due, then by when it was put here.
#[derive(Default)]
struct Backlog {
    due: BTreeMap<(Instant, u64), (Mail, u32)>,
    serial: u64,
}

impl Backlog {
    fn put(&mut self, mail: Mail, failures: u32, after: Duration) {
        self.serial += 1;
        self.due.insert((Instant::now() + after, self.serial), (mail, failures));
    }

    /// The next mail that is due, and how often it has failed. `None` once no more can arrive.
    async fn next(&mut self, arrivals: &mut mpsc::UnboundedReceiver<Mail>) -> Option<(Mail, u32)> {
        loop {
            let due = self.due.first_key_value().map(|((due, _), _)| *due);
            if due.is_some_and(|due| due <= Instant::now()) {
                while let Ok(mail) = arrivals.try_recv() {
                    self.put(mail, 0, Duration::ZERO);
                }
                return self.due.pop_first().map(|(_, entry)| entry);
            }
            tokio::select! {
                mail = arrivals.recv() => return Some((mail?, 0)),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }
}

fn pause(failures: u32, longest: Duration) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(longest)
}

pub async fn run(
    mut arrivals: mpsc::UnboundedReceiver<Mail>,
    mut settings: watch::Receiver<Settings>,
    login: Option<Login>,
    metrics: MailMetrics,
) {
    let mut server = Server::new(settings.borrow().mail.clone(), login.clone());
    let (mut backlog, mut outages) = (Backlog::default(), 0);
    while let Some((mail, failures)) = backlog.next(&mut arrivals).await {
        let current = settings.borrow_and_update().mail.clone();
        if current != server.settings {
            (server, outages) = (Server::new(current, login.clone()), 0);
        }
        let outcome = if !server.settings.is_on() || mail.written.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            warn!(to = mail.to, "gave up on a mail");
            &metrics.dropped
        } else {
            match server.deliver(&mail).await {
                Ok(()) => {
                    debug!(to = mail.to, subject = mail.notice.subject, "sent a mail");
                    outages = 0;
                    &metrics.sent
                }
                Err(Failure::Refused(cause)) => {
                    warn!(to = mail.to, cause, "a mail was refused");
                    &metrics.refused
                }
                Err(Failure::Deferred(cause)) => {
                    warn!(to = mail.to, cause, "the mail server put a mail off; it will be tried again");
                    metrics.errors.inc();
                    backlog.put(mail, failures.saturating_add(1), pause(failures, LONGEST_MAIL_PAUSE));
                    continue;
                }
                Err(Failure::Unavailable(cause)) => {
                    warn!(host = server.settings.host, cause, "cannot use the mail server; it will be tried again");
                    metrics.errors.inc();
                    // Behind the others, in case it is this mail that the server chokes on.
                    backlog.put(mail, failures, pause(outages, LONGEST_SERVER_PAUSE));
                    tokio::select! {
                        () = sleep(pause(outages, LONGEST_SERVER_PAUSE)) => {}
                        Ok(()) = settings.changed() => {}
                    }
                    outages = outages.saturating_add(1);
                    continue;
                }
            }
        };
        metrics.backlog.dec();
        outcome.inc();
    }
}
