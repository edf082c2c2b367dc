//! The writes that are on their way, and which goes next.
//!
//! When the API server is the bottleneck, pods go ahead of statuses that nothing waits for. Such a status is often
//! overtaken by a newer one meanwhile, which saves its write.

use std::time::{Duration, Instant};

use kube::Client;
use tokio::task::{JoinError, JoinSet};

use crate::lease::LeaseDeadline;
use crate::metrics::Metrics;
use crate::outbox::{Effect, PendingWrite, Target};
use crate::state::State;
use crate::writes::{Failure, Reply, Write};

/// The client waits out a 429 as the API server asks, so a throttled write keeps its place and holds up the rest.
const CONCURRENT_WRITES: usize = 32;
/// How many deferred statuses may be on their way in a gap, which is a time when no pod is being created.
const DEFERRED_IN_A_GAP: usize = 4;
/// A gap counts once it has lasted as long as the pods before it took, since a burst has short ones between its cycles.
const LONGEST_WAIT_FOR_A_GAP: Duration = Duration::from_millis(500);
/// A status that has waited this long goes ahead of pods, in up to half of the concurrent writes.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);

pub type Answer = (Target, Effect, Result<Reply, Failure>);

/// Writes take turns by their class.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    Pod,
    Deferred,
    Other,
}

/// Counts the unanswered writes, and decides which may go next.
struct InFlight {
    /// By class.
    unanswered: [usize; 3],
    /// Since when some pod has been on its way.
    pods_since: Instant,
    /// When the time without pods begins to count as a gap.
    gap_from: Instant,
}

/// What `InFlight` needs of the model.
trait Source {
    fn take_urgent(&mut self) -> Option<PendingWrite>;
    fn take_deferred(&mut self, least_wait: Duration) -> Option<PendingWrite>;
}

impl Source for State {
    fn take_urgent(&mut self) -> Option<PendingWrite> {
        self.outbox().take()
    }

    fn take_deferred(&mut self, least_wait: Duration) -> Option<PendingWrite> {
        self.take_deferred_status(least_wait)
    }
}

impl InFlight {
    fn new(now: Instant) -> Self {
        Self { unanswered: [0; 3], pods_since: now, gap_from: now }
    }

    fn admit(&mut self, source: &mut impl Source, now: Instant) -> Option<(Class, PendingWrite)> {
        let (pods, deferred) = (self.unanswered[Class::Pod as usize], self.unanswered[Class::Deferred as usize]);
        if self.unanswered.iter().sum::<usize>() >= CONCURRENT_WRITES {
            return None;
        }
        let (class, pending) = if deferred < CONCURRENT_WRITES / 2
            && let Some(overdue) = source.take_deferred(LONGEST_DEFERRAL)
        {
            (Class::Deferred, overdue)
        } else if let Some(urgent) = source.take_urgent() {
            (if matches!(urgent.write, Write::CreatePod { .. }) { Class::Pod } else { Class::Other }, urgent)
        } else if pods == 0 && now >= self.gap_from && deferred < DEFERRED_IN_A_GAP {
            (Class::Deferred, source.take_deferred(Duration::ZERO)?)
        } else {
            return None;
        };
        if (class, pods) == (Class::Pod, 0) {
            self.pods_since = now;
        }
        self.unanswered[class as usize] += 1;
        Some((class, pending))
    }

    fn release(&mut self, class: Class, now: Instant) {
        self.unanswered[class as usize] -= 1;
        if class == Class::Pod {
            self.gap_from = now + (now - self.pods_since).min(LONGEST_WAIT_FOR_A_GAP);
        }
    }
}

/// Dropping it ends every write.
pub struct Dispatcher {
    client: Client,
    deadline: LeaseDeadline,
    metrics: Metrics,
    writes: JoinSet<(Class, Answer)>,
    in_flight: InFlight,
    last_sent: Instant,
}

impl Dispatcher {
    pub fn new(client: Client, deadline: LeaseDeadline, metrics: Metrics) -> Self {
        let now = Instant::now();
        Self { client, deadline, metrics, writes: JoinSet::new(), in_flight: InFlight::new(now), last_sent: now }
    }

    pub fn unanswered(&self) -> usize {
        self.writes.len()
    }

    /// When there may be more to send although nothing has happened.
    pub fn next_gap(&self) -> Option<Instant> {
        Some(self.in_flight.gap_from).filter(|from| *from > self.last_sent)
    }

    /// Sends all that there is room for.
    pub fn send(&mut self, state: &mut State) {
        self.last_sent = Instant::now();
        while let Some((class, PendingWrite { target, effect, write })) = self.in_flight.admit(state, self.last_sent) {
            let delivery = deliver(write, self.client.clone(), self.deadline.clone(), self.metrics.clone());
            self.writes.spawn(async move { (class, (target, effect, delivery.await)) });
        }
    }

    /// Waits for ever if nothing is on its way.
    pub async fn answer(&mut self) -> Result<Answer, JoinError> {
        match self.writes.join_next().await {
            Some(joined) => self.receive(joined),
            None => std::future::pending().await,
        }
    }

    pub fn ready_answer(&mut self) -> Option<Result<Answer, JoinError>> {
        self.writes.try_join_next().map(|joined| self.receive(joined))
    }

    /// Sends what is left, since a job whose first status is never stored gets a new id from the next leader.
    pub async fn finish(mut self, state: &mut State) {
        loop {
            self.in_flight.gap_from = Instant::now();
            self.send(state);
            if self.unanswered() == 0 || self.answer().await.is_err() {
                return;
            }
        }
    }

    fn receive(&mut self, joined: Result<(Class, Answer), JoinError>) -> Result<Answer, JoinError> {
        let (class, answer) = joined?;
        self.in_flight.release(class, Instant::now());
        Ok(answer)
    }
}

async fn deliver(write: Write, client: Client, deadline: LeaseDeadline, metrics: Metrics) -> Result<Reply, Failure> {
    if !deadline.holds() {
        return Err(Failure::Unknown("this replica no longer leads".into()));
    }
    let operation = write.operation();
    metrics.api_writes.with_label_values(&[operation]).inc();
    let timer = metrics.api_write_duration.start_timer();
    let answer = write.send(client).await;
    timer.observe_duration();
    if let Err(Failure::Invalid(_) | Failure::Refused(_) | Failure::Unknown(_)) = answer {
        metrics.api_errors.with_label_values(&[operation]).inc();
    }
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Waiting {
        pods: usize,
        statuses: usize,
        statuses_waited: Duration,
    }

    fn pending(left: &mut usize, write: Write) -> Option<PendingWrite> {
        *left = left.checked_sub(1)?;
        Some(PendingWrite { target: Target::Counter, effect: Effect::Stored, write })
    }

    impl Source for Waiting {
        fn take_urgent(&mut self) -> Option<PendingWrite> {
            pending(&mut self.pods, Write::CreatePod { namespace: String::new(), body: String::new() })
        }

        fn take_deferred(&mut self, least_wait: Duration) -> Option<PendingWrite> {
            let status = Write::JobStatus { job: Box::default(), status: Box::default() };
            (self.statuses_waited >= least_wait).then(|| pending(&mut self.statuses, status))?
        }
    }

    fn sent(in_flight: &mut InFlight, waiting: &mut Waiting, now: Instant) -> Vec<Class> {
        std::iter::from_fn(|| Some(in_flight.admit(waiting, now)?.0)).collect()
    }

    #[test]
    fn statuses_wait_until_no_pod_has_been_on_its_way_for_as_long_as_the_last_ones_took() {
        let began = Instant::now();
        let at = |milliseconds| began + Duration::from_millis(milliseconds);
        let (mut in_flight, mut waiting) =
            (InFlight::new(began), Waiting { pods: 1, statuses: 100, ..Waiting::default() });
        assert_eq!(sent(&mut in_flight, &mut waiting, at(100)), [Class::Pod]);

        in_flight.release(Class::Pod, at(110));

        assert_eq!(sent(&mut in_flight, &mut waiting, at(119)), []);
        assert_eq!(sent(&mut in_flight, &mut waiting, at(120)), [Class::Deferred; 4]);
    }

    #[test]
    fn overdue_statuses_and_pods_cannot_starve_each_other() {
        let (now, mut waiting) =
            (Instant::now(), Waiting { pods: 1000, statuses: 1000, statuses_waited: LONGEST_DEFERRAL });

        assert_eq!(
            sent(&mut InFlight::new(now), &mut waiting, now),
            [[Class::Deferred; 16], [Class::Pod; 16]].concat()
        );
    }
}
