//! The node's container runtime.

mod confine;
mod cri;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::watch;

pub use confine::Confinement;

use self::confine::Confiner;
use self::cri::Cri;
use crate::agent::set;
use crate::grpc::Connection;
use crate::host::Host;

pub const USUAL_SOCKET: &str = "/run/containerd/containerd.sock";

/// A job waits for this loop before it starts.
const SWEEP: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_secs(5);
/// A runtime that restarts is silent for a moment, in which it starts no container either.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orders {
    /// As the node names it, with or without `unix://`.
    pub socket: String,
    pub confine: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    /// Whether it answers, and the agent confines jobs through it.
    pub confines: bool,
    pub has_cdi: bool,
    /// By namespace and name.
    pub confined: BTreeMap<(String, String), Confinement>,
    pub warnings: Vec<String>,
}

/// Follows orders until the agent ends.
pub async fn run(host: Host, mut orders: watch::Receiver<Option<Orders>>, view: watch::Sender<Option<Runtime>>) {
    loop {
        let current = orders.borrow_and_update().clone();
        view.send_replace(None);
        let work = async {
            match &current {
                Some(orders) => follow(&host, orders, &view).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = work => return,
            changed = orders.changed() => if changed.is_err() { return },
        }
    }
}

async fn follow(host: &Host, orders: &Orders, view: &watch::Sender<Option<Runtime>>) {
    let socket = orders.socket.trim_start_matches("unix://");
    let (mut confiner, mut runtime, mut last_answer) = (Confiner::default(), Runtime::default(), Instant::now());
    loop {
        let session = async {
            let cri = Cri(Connection::to(&host.path(socket))?);
            loop {
                if !runtime.confines {
                    runtime.has_cdi = cri.has_cdi().await?;
                }
                if orders.confine {
                    confiner.sweep(&cri).await?;
                }
                (runtime.confines, last_answer) = (orders.confine, Instant::now());
                (runtime.confined, runtime.warnings) = (confiner.confined(), confiner.warnings());
                set(view, Some(runtime.clone()));
                tokio::time::sleep(if orders.confine { SWEEP } else { IDLE }).await;
            }
        };
        let Err(error): anyhow::Result<std::convert::Infallible> = session.await;
        runtime.confines = false;
        if last_answer.elapsed() > PATIENCE {
            let consequence = if orders.confine { ", so jobs are not pinned" } else { "" };
            runtime.warnings = vec![format!(
                "the runtime does not answer at {socket}{consequence}; check agent.runtimeSocket: {error}"
            )];
            set(view, Some(runtime.clone()));
        }
        tokio::time::sleep(SWEEP).await;
    }
}
