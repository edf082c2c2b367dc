//! A launcher's port. Anyone in the cluster can connect to it, but only those with the attempt's token are accepted.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Result, anyhow};
use hpcq_launcher::link;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

/// How many connections may wait for their [`Hello`]. Past this the oldest is dropped, so that silent ones cannot use
/// up the open files. A launcher that is dropped connects again.
pub const MAX_PENDING: usize = 256;
const MAX_HELLO_BYTES: u32 = 4096;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// The first message of a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub token: String,
    #[serde(flatten)]
    pub purpose: Purpose,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "purpose", rename_all = "camelCase")]
pub enum Purpose {
    /// A question for the head about steps.
    Manage,
    /// `srun` has tasks for this node.
    Step,
    /// A call for this step's runner.
    Visit { step: u32 },
    /// `ssh` or `sbcast` has a program for this node.
    Run,
    /// For the script, or the tasks of the job's command.
    Signal { number: i32 },
    /// A line for the job's errors.
    Notify { text: String },
    /// Another node's launcher calls the head.
    #[serde(untagged)]
    Join { rank: u32, address: IpAddr },
}

pub struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
    token: String,
    pending: JoinSet<Option<(Hello, TcpStream)>>,
    oldest_first: VecDeque<AbortHandle>,
}

impl Listener {
    pub async fn open(address: SocketAddr, token: &str) -> Result<Self> {
        let bound = TcpListener::bind(address).await.and_then(|socket| Ok((socket.local_addr()?, socket)));
        let fail = |cause| anyhow!("cannot listen for the job's other nodes on {address}: {cause}");
        let (address, socket) = bound.map_err(fail)?;
        Ok(Self { address, socket, token: token.to_owned(), pending: JoinSet::new(), oldest_first: VecDeque::new() })
    }

    /// The next connection with the right token. Safe to cancel.
    pub async fn accept(&mut self) -> (Purpose, TcpStream) {
        loop {
            tokio::select! {
                biased;
                Some(connection) = self.pending.join_next() => {
                    if let Ok(Some((hello, stream))) = connection
                        && hello.token.as_bytes().ct_eq(self.token.as_bytes()).into()
                    {
                        return (hello.purpose, stream);
                    }
                }
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => self.await_hello(stream),
                    Err(_) => sleep(PAUSE_AFTER_ERROR).await,
                },
            }
        }
    }

    fn await_hello(&mut self, mut stream: TcpStream) {
        self.oldest_first.retain(|connection| !connection.is_finished());
        if self.oldest_first.len() >= MAX_PENDING
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            oldest.abort();
        }
        self.oldest_first.push_back(self.pending.spawn(async move {
            let hello = timeout(HELLO_TIMEOUT, link::receive(&mut stream, MAX_HELLO_BYTES)).await.ok()?.ok()?;
            Some((hello, stream))
        }));
    }
}
