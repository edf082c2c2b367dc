//! The node's container runtime.

mod confine;
mod cri;
mod freezer;
mod processes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use confine::Confinement;
use futures::future::OptionFuture;
use hpcq_api::nodes::{CONFINE, PROCESSES};
use k8s_openapi::api::core::v1::Node;
use tokio::sync::watch;

use self::confine::Confiner;
use self::cri::Cri;
use self::freezer::Freezer;
use self::processes::ProcessLimits;
use crate::grpc::Connection;
use crate::host::Host;

pub const USUAL_SOCKET: &str = "/run/containerd/containerd.sock";

/// How often containers are listed. It is short, because a job waits for this loop before it starts.
const SWEEP: Duration = Duration::from_millis(200);
/// How long the runtime may be silent before that is reported. One that restarts starts no container meanwhile either.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeSettings {
    /// The runtime's socket as the node names it, with or without `unix://`.
    pub socket: String,
    pub confine: bool,
    /// Where the cgroups are mounted.
    pub cgroups: PathBuf,
    /// Whether the kubelet makes one for each pod. A container has one anyway.
    pub has_pod_cgroups: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runtime {
    pub answers: bool,
    /// Whether it answers, and the agent confines jobs through it.
    pub confines: bool,
    pub has_cdi: bool,
    /// The pods of jobs, by namespace and name.
    pub jobs: BTreeSet<(String, String)>,
    /// What each pod has been confined to, by namespace and name.
    pub confined: BTreeMap<(String, String), Confinement>,
    /// The uids of the pods that are frozen. `None` if it can freeze none.
    pub frozen: Option<BTreeSet<String>>,
    pub warnings: Vec<String>,
}

/// Confines, limits and freezes jobs' pods under the latest settings, until the agent ends.
pub async fn run(
    host: Host,
    mut settings: watch::Receiver<Option<RuntimeSettings>>,
    node: watch::Receiver<Option<Node>>,
    view: &watch::Sender<Option<Runtime>>,
) {
    loop {
        let current = settings.borrow_and_update().clone();
        view.send_replace(None);
        let work = OptionFuture::from(current.as_ref().map(|settings| follow(&host, settings, &node, view)));
        tokio::select! {
            Some(()) = work => return,
            _ = settings.changed() => {}
        }
    }
}

async fn follow(
    host: &Host,
    settings: &RuntimeSettings,
    node: &watch::Receiver<Option<Node>>,
    view: &watch::Sender<Option<Runtime>>,
) {
    let socket = settings.socket.trim_start_matches("unix://");
    let (mut confiner, mut limits) = (Confiner::default(), ProcessLimits::default());
    let mut freezer = Freezer::under(&settings.cgroups);
    let (mut runtime, mut last_answer) = (Runtime::default(), Instant::now());
    loop {
        let session = async {
            let cri = Cri(Connection::to(&host.path(socket))?);
            loop {
                if !runtime.answers {
                    runtime.has_cdi = cri.has_cdi().await?;
                }
                let mut jobs = cri.ready_sandboxes().await?;
                let orders = node.borrow().as_ref().map(freezer::orders);
                if let Some((freezer, orders)) = freezer.as_mut().zip(orders) {
                    runtime.frozen = Some(freezer.sweep(&cri, &jobs, &orders).await?);
                }
                jobs.retain(|sandbox| [CONFINE, PROCESSES].iter().any(|key| sandbox.annotations.contains_key(*key)));
                if settings.has_pod_cgroups {
                    limits.sweep(&settings.cgroups, &jobs);
                }
                confiner.sweep(&cri, &jobs, settings.confine).await?;
                (runtime.answers, runtime.confines, last_answer) = (true, settings.confine, Instant::now());
                (runtime.confined, runtime.warnings) = (confiner.confined(), confiner.warnings());
                runtime.warnings.extend(limits.warning());
                runtime.jobs = jobs.into_iter().map(|job| (job.pod.namespace, job.pod.name)).collect();
                view.send_replace(Some(runtime.clone()));
                tokio::time::sleep(SWEEP).await;
            }
        };
        let Err(error): anyhow::Result<std::convert::Infallible> = session.await;
        (runtime.answers, runtime.confines) = (false, false);
        if last_answer.elapsed() > TIMEOUT {
            runtime.frozen = None;
            let consequence = if settings.confine { "are not pinned" } else { "may fork without limit" };
            runtime.warnings = vec![format!(
                "the runtime does not answer at {socket}, so jobs {consequence}; check agent.runtimeSocket: {error}"
            )];
            view.send_replace(Some(runtime.clone()));
        }
        tokio::time::sleep(SWEEP).await;
    }
}
