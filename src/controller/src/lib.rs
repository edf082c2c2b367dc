//! The controller: it observes the cluster, asks the planner what to do, and applies the answer.

mod attempt;
mod clock;
mod dispatcher;
mod events;
mod health;
mod http;
mod job;
mod leader_label;
mod lease;
mod mail;
mod metrics;
mod node_clock;
mod observe;
mod outbox;
mod pod;
mod scheduler;
mod settings_file;
pub mod site;
mod state;
pub mod store;
mod text;
mod volume;
mod writes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, info, warn};

use crate::lease::Election;
pub use crate::pod::{FINALIZER, RECORD_ANNOTATION};
use crate::scheduler::Scheduler;
pub use crate::volume::prepare_volume;

const TIME_TO_FINISH_MAIL: Duration = Duration::from_secs(5);

pub struct Options {
    pub settings: Option<PathBuf>,
    /// Holds the launcher that is brought into every job pod.
    pub launcher_image: String,
    /// Each is served on the first of its addresses that can be bound, and not at all if it has none.
    pub metrics_address: Vec<SocketAddr>,
    pub queue_address: Vec<SocketAddr>,
    /// The pod that this replica runs in, if any.
    pub pod_name: Option<String>,
    pub chart: Chart,
}

/// What the chart has installed for the controller to use. Without the chart there is none of it.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    /// For the pods of jobs that may not be preempted.
    pub priority_class: Option<String>,
    /// The ClusterRoleBindings that let users read policy are there, to be filled.
    pub has_viewer_bindings: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("settings file {path}: {cause}")]
    Settings { path: PathBuf, cause: String },
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error(
        "ConfigMap {} cannot be read; restore it, or delete it to go on from the highest id in use",
        store::COUNTER_NAME
    )]
    Counter(#[source] store::Unreadable),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
    #[error("a write crashed")]
    Crashed(#[from] tokio::task::JoinError),
}

/// Stands by, leads when elected, and returns once `stopping` turns true. Its own objects are in the client's namespace.
pub async fn run(client: Client, options: Options, stopping: watch::Receiver<bool>) -> Result<(), Error> {
    // A restarted container has its pod's name, so it can take the lease back without waiting for it to expire.
    let identity = options.pod_name.clone().unwrap_or_else(text::random_token);
    let (metrics, health) = (metrics::Metrics::new()?, health::Health::default());
    let mut background = JoinSet::new();

    let settings = options.settings.as_deref().map(settings_file::read).transpose()?.unwrap_or_default();
    let (new_settings, settings) = watch::channel(settings);
    if let Some(path) = options.settings {
        background.spawn(settings_file::follow(path, new_settings));
    }
    let (events, publish) = events::Events::new(client.clone(), identity.clone());
    background.spawn(publish);
    let (mailer, deliver) = mail::Mailer::new(settings.clone(), mail::Login::from_environment(), metrics.mail.clone());
    let courier = tokio::spawn(deliver);
    let (ask_for_view, view_requests) = mpsc::channel(1);
    let callers = http::Callers::new(client.clone());
    let monitoring = http::monitoring(metrics.clone(), health.clone(), callers.clone());
    for (choices, routes) in
        [(options.metrics_address, monitoring), (options.queue_address, http::queue(ask_for_view, callers))]
    {
        let Some(&address) = choices.last() else { continue };
        let listener = TcpListener::bind(&choices[..]).await.map_err(|error| Error::Listen(address, error))?;
        background.spawn(async move {
            if let Err(error) = axum::serve(listener, routes).await {
                error!(%address, %error, "stopped serving");
            }
        });
    }

    info!(
        version = env!("CARGO_PKG_VERSION"),
        identity,
        namespace = client.default_namespace(),
        "waiting for the lease"
    );
    let mut election = Election::new(client.clone(), identity);
    let (launcher_image, chart) = (options.launcher_image, options.chart);
    let mut scheduler =
        Scheduler { client, launcher_image, chart, settings, events, mailer, metrics, health, view_requests, stopping };
    let outcome = take_turns(&mut election, &mut scheduler, options.pod_name.as_deref()).await;
    election.resign().await;
    let backlog = scheduler.metrics.mail.backlog.clone();
    scheduler.metrics.step_down();
    drop(scheduler);
    if tokio::time::timeout(TIME_TO_FINISH_MAIL, courier).await.is_err() || backlog.get() > 0 {
        warn!(mails = backlog.get(), "stopping with mail undelivered");
    }
    info!("stopped");
    outcome
}

async fn take_turns(election: &mut Election, scheduler: &mut Scheduler, pod_name: Option<&str>) -> Result<(), Error> {
    loop {
        let refuse_views = async { while scheduler.view_requests.recv().await.is_some() {} };
        let mandate = tokio::select! {
            mandate = election.win(|| scheduler.health.stand_by()) => mandate,
            () = then_idle(refuse_views) => continue,
            _ = scheduler.stopping.wait_for(|stopping| *stopping) => return Ok(()),
        };
        info!("leading");
        scheduler.metrics.step_up(clock::now());
        let label = leader_label::claim(scheduler.client.clone(), pod_name);
        tokio::select! {
            outcome = scheduler.lead(&mandate) => return outcome,
            () = election.keep(&mandate) => warn!("lost the lease; standing by"),
            () = then_idle(label) => {}
        }
        scheduler.metrics.step_down();
        scheduler.health.stand_by();
    }
}

/// Runs beside the other branches of a `select!` without ever ending it.
async fn then_idle(work: impl Future<Output = ()>) {
    work.await;
    std::future::pending().await
}
