//! A launcher's port, where anyone in the cluster may knock and only the attempt's own pods get in.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::link;
use crate::messages::{Knock, Purpose};

/// Past this the oldest is dropped, so that silent callers cannot use up the open files. A launcher calls again.
pub const MAX_CALLERS: usize = 256;
const MAX_KNOCK_BYTES: u32 = 4096;
const KNOCK_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub struct Door {
    pub address: SocketAddr,
    listener: TcpListener,
    token: String,
    callers: JoinSet<Option<(Knock, TcpStream)>>,
    oldest_first: VecDeque<AbortHandle>,
}

impl Door {
    pub async fn open(address: SocketAddr, token: &str) -> Result<Self, Error> {
        let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|source| Error::Listen { address, source })?;
        Ok(Self { address, listener, token: token.to_owned(), callers: JoinSet::new(), oldest_first: VecDeque::new() })
    }

    /// The next caller with the right token. Safe to cancel.
    pub async fn admit(&mut self) -> (Purpose, TcpStream) {
        loop {
            tokio::select! {
                biased;
                Some(caller) = self.callers.join_next() => {
                    if let Ok(Some((knock, stream))) = caller
                        && knock.token.as_bytes().ct_eq(self.token.as_bytes()).into()
                    {
                        return (knock.purpose, stream);
                    }
                }
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => self.hear(stream),
                    Err(_) => sleep(PAUSE_AFTER_ERROR).await,
                },
            }
        }
    }

    fn hear(&mut self, mut stream: TcpStream) {
        self.oldest_first.retain(|caller| !caller.is_finished());
        if self.oldest_first.len() >= MAX_CALLERS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            oldest.abort();
        }
        self.oldest_first.push_back(self.callers.spawn(async move {
            let knock = timeout(KNOCK_PATIENCE, link::receive(&mut stream, MAX_KNOCK_BYTES)).await.ok()?.ok()?;
            Some((knock, stream))
        }));
    }
}
