//! The leader's one task: it feeds the model, runs cycles, and sends the writes that they call for.

use std::net::SocketAddr;
use std::time::Duration;

use hpcq_api::{Settings, history};
use hpcq_types::Seconds;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::sync::{mpsc, oneshot, watch};
use tracing::warn;

use crate::dispatcher::Dispatcher;
use crate::health::Health;
use crate::lease::LeaseDeadline;
use crate::state::{Setup, State};
use crate::view::View;
use crate::{Error, clock, observe, store};

/// Observations taken in before a cycle, so that a burst is planned once and cannot starve the cycle.
const OBSERVATIONS_AT_ONCE: usize = 1000;
/// Nodes' heartbeats have a queue of their own that wakes nobody, or each would cause a cycle on an idle cluster.
const HEARTBEATS_AT_ONCE: usize = 20_000;
/// A cycle costs as much for one event as for many. So under load the task rests for this many times a cycle's length.
const REST_FOR_EACH_CYCLE: u32 = 19;
/// The timer cannot keep a shorter rest, and a lone job should not wait for one.
const SHORTEST_REST: Duration = Duration::from_millis(5);
const LONGEST_REST: Duration = Duration::from_millis(500);
const TIME_TO_FINISH_WRITES: Duration = Duration::from_secs(5);

/// A reader asks for the view that the last cycle left. `None` while the leader has not read every kind.
pub type ViewRequest = oneshot::Sender<Option<View>>;

pub struct Scheduler {
    pub client: Client,
    pub setup: Setup,
    pub settings: watch::Receiver<Settings>,
    pub health: Health,
    pub view_requests: mpsc::Receiver<ViewRequest>,
    pub stopping: watch::Receiver<bool>,
}

impl Scheduler {
    /// Schedules until the process is told to stop. Dropping the future ends every watch and write.
    pub async fn lead(&mut self, deadline: &LeaseDeadline) -> Result<(), Error> {
        let Some((stored, report_address)) = self.read_store().await else { return Ok(()) };
        let mut setup = Setup { settings: self.settings.borrow_and_update().clone(), ..self.setup.clone() };
        setup.installation.report_address = report_address;
        let metrics = setup.metrics.clone();
        let mut state = State::new(setup, &stored).map_err(Error::Counter)?;
        let (sender, mut observations) = mpsc::channel(OBSERVATIONS_AT_ONCE);
        let (heartbeat_sender, mut heartbeats) = mpsc::channel(HEARTBEATS_AT_ONCE);
        let _watches = observe::start(&self.client, &sender, &heartbeat_sender, &metrics.api_errors);
        let mut writes = Dispatcher::new(self.client.clone(), deadline.clone(), metrics.clone());
        let (mut answers, mut batch) = (Vec::new(), Vec::new());
        loop {
            let next_second = tokio::time::Instant::now() + clock::until(clock::now() + Seconds(1));
            let earlier = state.outbox().next_retry().into_iter().chain(writes.next_gap());
            let wake = earlier.fold(next_second, |wake, other| wake.min(other.into()));
            tokio::select! {
                _ = observations.recv_many(&mut batch, OBSERVATIONS_AT_ONCE) => {}
                joined = writes.answer() => answers.push(joined),
                () = std::future::ready(()), if !answers.is_empty() => {}
                Some(request) = self.view_requests.recv() => drop(request.send(state.view())),
                Ok(()) = self.settings.changed() => state.change_settings(self.settings.borrow_and_update().clone()),
                () = tokio::time::sleep_until(wake) => {}
                _ = self.stopping.wait_for(|stopping| *stopping) => break,
            }
            let timer = metrics.cycle_duration.start_timer();
            let now = clock::now();
            for joined in answers.drain(..).chain(std::iter::from_fn(|| writes.ready_answer())) {
                let (target, effect, answer) = joined?;
                state.written(target, effect, answer, now);
            }
            std::iter::from_fn(|| heartbeats.try_recv().ok()).for_each(|heartbeat| state.observe(heartbeat, now));
            let waiting = std::iter::from_fn(|| observations.try_recv().ok());
            batch.extend(waiting.take(OBSERVATIONS_AT_ONCE - batch.len()));
            batch.drain(..).for_each(|observation| state.observe(observation, now));
            let began = tokio::time::Instant::now();
            state.cycle(now);
            timer.observe_duration();
            let rest = (began.elapsed() * REST_FOR_EACH_CYCLE).min(LONGEST_REST);
            self.health.beat();
            writes.send(&mut state);
            if rest >= SHORTEST_REST && (!observations.is_empty() || writes.unanswered() > 1) {
                let rested = tokio::time::Instant::now() + rest;
                while let Ok(joined) = tokio::time::timeout_at(rested, writes.answer()).await {
                    answers.push(joined);
                    writes.send(&mut state);
                }
            }
        }
        state.post_all_history();
        if tokio::time::timeout(TIME_TO_FINISH_WRITES, writes.finish(&mut state)).await.is_err() {
            warn!("stopping with writes unanswered; the next leader will sort them out");
        }
        Ok(())
    }

    /// The controller's own objects, and where launchers report. `None` if the process is told to stop first.
    async fn read_store(&mut self) -> Option<(Vec<ConfigMap>, Option<SocketAddr>)> {
        let objects = Api::<ConfigMap>::default_namespaced(self.client.clone());
        let (selector, service) =
            (ListParams::default().labels(store::LABEL), &self.setup.installation.chart.history_service);
        let read = async {
            loop {
                match tokio::try_join!(objects.list(&selector), report_address(&self.client, service.as_deref())) {
                    Ok((list, address)) => return (list.items, address),
                    Err(error) => warn!(%error, "could not read the ledgers, or the history's Service"),
                }
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        tokio::select! {
            stored = read => Some(stored),
            _ = self.stopping.wait_for(|stopping| *stopping) => None,
        }
    }
}

/// A Service's cluster IP outlasts its pods, and needs no DNS in a job's image. Jobs must start even if there is none.
async fn report_address(client: &Client, service: Option<&str>) -> kube::Result<Option<SocketAddr>> {
    let Some(name) = service else { return Ok(None) };
    let spec = match Api::<Service>::default_namespaced(client.clone()).get(name).await {
        Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => None,
        found => found?.spec,
    };
    let address = spec.and_then(|spec| spec.cluster_ip?.parse().ok());
    if address.is_none() {
        warn!(
            service = name,
            "cannot find the history's cluster IP, so jobs report no steps or output until a restart"
        );
    }
    Ok(address.map(|address| SocketAddr::new(address, history::REPORTS_PORT)))
}
