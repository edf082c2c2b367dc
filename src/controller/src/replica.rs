//! One replica of the controller: it serves HTTP and sends mail, and schedules whenever it holds the Lease.

use std::time::Duration;

use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tracing::{error, info, warn};

use crate::lease::Election;
use crate::pod::Installation;
use crate::scheduler::Scheduler;
use crate::state::Setup;
use crate::{Error, Options, clock, events, health, http, leader_label, mail, metrics, settings_file, text};

const TIME_TO_FINISH_MAIL: Duration = Duration::from_secs(5);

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
    let delivery = tokio::spawn(deliver);
    let (ask_for_view, view_requests) = mpsc::channel(1);
    let callers = hpcq_auth::Callers::new(client.clone());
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

    let namespace = client.default_namespace();
    info!(version = env!("CARGO_PKG_VERSION"), identity, namespace, "waiting for the lease");
    let mut election = Election::new(client.clone(), identity);
    let installation = Installation::own(namespace, options.launcher_image, options.chart);
    let first = settings.borrow().clone();
    let setup = Setup { settings: first, installation, events, metrics: metrics.clone(), mailer: Some(mailer) };
    let mut scheduler = Scheduler { client, setup, settings, health, view_requests, stopping };
    let outcome = take_turns(&mut election, &mut scheduler, options.pod_name.as_deref()).await;
    election.resign().await;
    metrics.step_down();
    drop(scheduler);
    let backlog = &metrics.mail.backlog;
    if tokio::time::timeout(TIME_TO_FINISH_MAIL, delivery).await.is_err() || backlog.get() > 0 {
        warn!(mails = backlog.get(), "stopping with mail undelivered");
    }
    info!("stopped");
    outcome
}

async fn take_turns(election: &mut Election, scheduler: &mut Scheduler, pod_name: Option<&str>) -> Result<(), Error> {
    loop {
        let refuse_views = async { while scheduler.view_requests.recv().await.is_some() {} };
        let deadline = tokio::select! {
            deadline = election.win(|| scheduler.health.stand_by()) => deadline,
            () = then_idle(refuse_views) => continue,
            _ = scheduler.stopping.wait_for(|stopping| *stopping) => return Ok(()),
        };
        info!("leading");
        scheduler.setup.metrics.step_up(clock::now());
        let label = leader_label::claim(scheduler.client.clone(), pod_name);
        tokio::select! {
            outcome = scheduler.lead(&deadline) => return outcome,
            () = election.keep(&deadline) => warn!("lost the lease; standing by"),
            () = then_idle(label) => {}
        }
        scheduler.setup.metrics.step_down();
        scheduler.health.stand_by();
    }
}

/// Runs beside the other branches of a `select!` without ever ending it.
async fn then_idle(work: impl Future<Output = ()>) {
    work.await;
    std::future::pending().await
}
