//! PMIx, which OpenPMIx serves from a process of its own, `hpcq-pmix`.
//!
//! Most steps are no MPI programs. So tasks are given a port of the launcher's, and that process starts only when one
//! connects. The launcher then copies each connection's bytes to it and back, without reading them.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use hpcq_protocol::pmix::SERVER_NAMESPACE;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::messages::{Asker, Event};
use super::node::Node;
use super::openpmix::{self, OpenPmix};
use crate::error::Result;

/// Clients of each version look for their own name. These are the ones that OpenPMIx 4 and 5 give.
const ADDRESS_VARIABLES: [&str; 5] =
    ["PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3", "PMIX_SERVER_URI2", "PMIX_SERVER_URI21"];
/// How `hpcq-pmix` sets up the library.
const SETTINGS: [(&str, &str); 3] = [
    ("PMIX_SECURITY_MODE", "native"),
    ("PMIX_GDS_MODULE", "hash"),
    ("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC"),
];
/// All of a node's tasks may connect at once.
const BACKLOG: u32 = 4096;
/// A KILL for the whole step ends the server too, which is no fault if the tasks are gone by then.
const REPORT_FAILURE_AFTER: Duration = Duration::from_millis(500);

pub struct Pmix {
    port: u16,
    namespace: String,
    host_name: String,
    directory: PathBuf,
    fetches: mpsc::UnboundedSender<(Asker, u32)>,
    serving: AbortHandle,
}

impl Pmix {
    /// `directory` is made only if a task connects.
    pub fn listen(node: Arc<Node>, host_name: String, directory: PathBuf) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let (port, namespace) = (listener.local_addr()?.port(), openpmix::namespace(&node));
        let ((fetches, mut asked), own_directory) = (mpsc::unbounded_channel(), directory.clone());
        let serving = tokio::spawn(async move {
            // Open MPI 5 runs each rank alone if it cannot connect. So when there is no server, connections are left
            // waiting until the step is killed.
            let mut waiting = Vec::new();
            let Err(cause) = serve(&node, own_directory, &listener, &mut waiting, &mut asked).await;
            sleep(REPORT_FAILURE_AFTER).await;
            node.report(Event::Broken { rank: node.ranks[0], cause: format!("cannot serve PMIx: {cause}") });
            std::future::pending::<()>().await;
        });
        Ok(Self { port, namespace, host_name, directory, fetches, serving: serving.abort_handle() })
    }

    pub fn attach(&self, rank: u32, command: &mut Command) {
        let address = format!("{SERVER_NAMESPACE}.0;tcp4://{}:{}", Ipv4Addr::LOCALHOST, self.port);
        command.envs(ADDRESS_VARIABLES.map(|name| (name, &address))).envs(SETTINGS);
        command.env("PMIX_NAMESPACE", &self.namespace).env("PMIX_RANK", rank.to_string());
        command.env("PMIX_HOSTNAME", &self.host_name);
    }

    /// Answers another node, once the local task `rank` has put its data.
    pub fn supply(&self, asker: Asker, rank: u32) {
        let _ = self.fetches.send((asker, rank));
    }
}

impl Drop for Pmix {
    /// `hpcq-pmix` ends when its socket closes.
    fn drop(&mut self) {
        self.serving.abort();
        let _ = fs::remove_dir_all(&self.directory);
    }
}

/// `waiting` holds the first connection until there is a server for it.
async fn serve(
    node: &Arc<Node>,
    directory: PathBuf,
    listener: &TcpListener,
    waiting: &mut Vec<TcpStream>,
    asked: &mut mpsc::UnboundedReceiver<(Asker, u32)>,
) -> Result<Infallible> {
    waiting.push(listener.accept().await?.0);
    node.note_connection();
    let mut server = OpenPmix::start(node.clone(), directory).await?;
    loop {
        while !waiting.is_empty() {
            let to_server = TcpStream::connect((Ipv4Addr::LOCALHOST, server.port)).await?;
            tokio::spawn(copy(waiting.swap_remove(0), to_server));
        }
        tokio::select! {
            accepted = listener.accept() => {
                waiting.push(accepted?.0);
                node.note_connection();
            }
            Some((asker, rank)) = asked.recv() => server.supply(asker, rank),
            served = server.serve_one() => served?,
        }
    }
}

async fn copy(mut task: TcpStream, mut server: TcpStream) -> io::Result<()> {
    task.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut task, &mut server).await.map(drop)
}
