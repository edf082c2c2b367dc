//! An interactive job's script. It keeps the job alive until its client releases it, or is lost.

use std::collections::BTreeMap;
use std::env;
use std::future::pending;
use std::time::Duration;

use hpcq_launcher::channel::{Channel, Loss};
use hpcq_launcher::signals;
use hpcq_protocol::interactive::{FromKeepalive, ToKeepalive};
use rustix::process::Signal;
use tokio::io;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::once_started;
use crate::environment::is_listed;
use crate::error::{self, Result};
use crate::exit_code::{HUNG_UP, TERMINATED};
use crate::paths::Paths;
use crate::tasks::output::say;

const SOCKET: &str = "holder";
/// These describe the first node, or the script as a task, and the client is neither.
const NOT_FOR_CLIENTS: &str = "SLURM_NODEID SLURM_PROCID SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_PRIO_PROCESS \
    SLURM_TOPOLOGY_ADDR SLURM_TOPOLOGY_ADDR_PATTERN SLURM_CPUS_ON_NODE SLURM_GPUS_ON_NODE SLURM_JOB_GPUS \
    SLURM_SUBMIT_DIR SLURM_OOM_KILL_STEP SLURM_JOB_EXCLUSIVE";

/// A client that is silent for `timeout` is lost. So is one that hangs up, unless `client_returns`.
pub async fn run(timeout: Duration, client_returns: bool, paths: &Paths) -> Result<i32> {
    let mut signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    let path = paths.shared(SOCKET);
    let listener = UnixListener::bind(&path).map_err(error::file("listen on", &path))?;
    let (mut client, mut deadline) = (None::<Channel<ToKeepalive>>, Instant::now() + timeout);
    loop {
        let has_client = client.is_some();
        let order = tokio::select! {
            accepted = listener.accept() => {
                let (reader, writer) = accepted.map_err(error::file("listen on", &path))?.0.into_split();
                client.insert(Channel::open(reader, writer, timeout).0).sender.tell(&FromKeepalive::Granted(variables()));
                continue;
            }
            order = async { match &mut client { Some(client) => client.receive().await, None => pending().await } } => order,
            // An srun releases the job when its step has ended. Until then the pod stays to carry the last output.
            () = terminated(&mut signals), if client_returns || !has_client => return Ok(TERMINATED),
            () = sleep_until(deadline), if !has_client => Err(Loss::Silent),
        };
        let order = match order {
            Ok(order) => order,
            Err(Loss::Closed) if client_returns => {
                (client, deadline) = (None, Instant::now() + timeout);
                continue;
            }
            Err(_) => {
                say("error: the job's srun or salloc is gone, so the job ends");
                return Ok(HUNG_UP);
            }
        };
        if let Some(client) = client {
            client.sender.tell(&FromKeepalive::Done);
            client.close().await;
        }
        return Ok(match order {
            ToKeepalive::Release(exit_code) => exit_code,
            ToKeepalive::Detach => {
                terminated(&mut signals).await;
                TERMINATED
            }
        });
    }
}

/// Waits for TERM. Other signals that are sent to the job are for its steps.
async fn terminated(signals: &mut mpsc::UnboundedReceiver<Signal>) {
    while signals.recv().await.is_some_and(|signal| signal != Signal::TERM) {}
}

fn variables() -> BTreeMap<String, String> {
    let all = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    all.filter(|(name, _)| name.starts_with("SLURM_") && !is_listed(NOT_FOR_CLIENTS, name)).collect()
}

/// Joins standard input and output to the running script, until either side hangs up.
pub async fn connect(paths: &Paths) -> Result<i32> {
    // When the job is stopped every process in its pod gets TERM.
    let _signals = signals::listen(&signals::HANDLED).map_err(error::setup)?;
    let stream = once_started(|| std::os::unix::net::UnixStream::connect(paths.shared(SOCKET)).ok()).await?;
    let stream = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)).map_err(error::setup)?;
    let (mut from_script, mut to_script) = stream.into_split();
    let (mut input, mut output) = (io::stdin(), io::stdout());
    tokio::select! {
        _ = io::copy(&mut input, &mut to_script) => {}
        _ = io::copy(&mut from_script, &mut output) => {}
    }
    Ok(0)
}
