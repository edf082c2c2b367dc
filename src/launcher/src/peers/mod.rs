//! How a process of the job reaches the launcher of any of its nodes.
//!
//! Each launcher has a [`listener`]. [`Peers`] calls it, and [`remote`] runs a program through it.

pub mod listener;
pub mod remote;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use hpcq_launcher::link;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use self::listener::{Hello, Purpose};
use crate::error::Result;
use crate::job::Job;

#[derive(Clone)]
pub struct Peers {
    /// In the order of [`Job::nodes`].
    pub addresses: Arc<[SocketAddr]>,
    token: String,
}

impl Peers {
    pub fn of(job: &Job) -> Result<Self> {
        Ok(Self { addresses: job.paths.read_peers()?.into(), token: job.launch.token.clone() })
    }

    /// `frames` follow the greeting at once.
    pub async fn call(&self, node: usize, purpose: Purpose, frames: &[u8]) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.addresses.get(node).ok_or(io::ErrorKind::NotFound)?).await?;
        // A sandboxed runtime may lack an option. A lost node is then noticed only when the job ends.
        let _ = link::keep_alive(&stream);
        let hello = link::message(&Hello { token: self.token.clone(), purpose });
        stream.write_all(&[&hello, frames].concat()).await?;
        Ok(stream)
    }
}
