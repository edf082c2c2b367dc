//! Starts `hpcq-pmix`, and carries its fences and requests for data to the step's other nodes.

use std::collections::{HashMap, HashSet};
use std::fs::DirBuilder;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, bail};
use hpcq_protocol::pmix::{self, Data, FromServer, PROGRAM, Setup, ToServer};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::messages::{Asker, Entries, Event, Group};
use super::node::{Node, Stage};
use crate::error::{self, Result};
use crate::tasks::processes;

/// A task's streams and its PMI socket, and both ends of the copy of its PMIx connection.
const FILES_PER_TASK: usize = 10;
/// Slurm's default. A node whose tasks have all ended never answers.
const FETCH_TIMEOUT: Duration = Duration::from_secs(300);

pub struct OpenPmix {
    pub port: u16,
    node: Arc<Node>,
    node_of_rank: Vec<usize>,
    incoming: Lines<BufReader<OwnedReadHalf>>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    supplied_count: u64,
    supplying: HashMap<u64, Asker>,
    /// Dropping them closes the socket.
    tasks: JoinSet<()>,
}

/// Open MPI 5 names its shared memory by a short hash of what comes before the `@`, and the number after it. So no two
/// steps of a job can get the same name.
pub fn namespace(node: &Node) -> String {
    format!("hpcq.{}", node.step_id.replace('.', "@"))
}

impl OpenPmix {
    pub async fn start(node: Arc<Node>, directory: PathBuf) -> Result<Self> {
        processes::allow_open_files(node.ranks.len() * FILES_PER_TASK)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(error::file("create", &directory))?;
        let program = env::current_exe()?.with_file_name(PROGRAM);
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // The launcher reaps it like any orphan.
        let mut command = Command::new(&program);
        command.arg("serve").env_clear().stdin(OwnedFd::from(theirs)).stdout(io::stderr());
        command.spawn().map_err(error::file("start", &program))?;
        drop(command);
        ours.set_nonblocking(true)?;
        let (reader, mut writer) = UnixStream::from_std(ours)?.into_split();
        let ((outgoing, mut unsent), mut tasks) = (mpsc::unbounded_channel::<Vec<u8>>(), JoinSet::new());
        tasks.spawn(async move {
            while let Some(line) = unsent.recv().await
                && writer.write_all(&line).await.is_ok()
            {}
        });

        let (world, mut incoming) = (&node.world, BufReader::new(reader).lines());
        let node_of_rank = Vec::from_iter(world.node_of_each_rank());
        let _ = outgoing.send(pmix::line(&Setup {
            namespace: namespace(&node),
            step_id: node.step_id.clone(),
            nodes: world.nodes(),
            own_node: node_of_rank[node.ranks[0] as usize],
            process_mapping: world.process_mapping(),
            directory,
        }));
        let FromServer::Ready { port } = receive(&mut incoming).await? else { bail!("{PROGRAM} spoke out of turn") };
        Ok(Self { port, node, node_of_rank, incoming, outgoing, supplied_count: 0, supplying: HashMap::new(), tasks })
    }

    pub fn supply(&mut self, asker: Asker, rank: u32) {
        self.supplied_count += 1;
        self.supplying.insert(self.supplied_count, asker);
        let _ = self.outgoing.send(pmix::line(&ToServer::Supply { id: self.supplied_count, rank }));
    }

    /// Waits for the server's next message, and deals with it. Safe to cancel.
    pub async fn serve_one(&mut self) -> Result<()> {
        let is_rank = |rank: &u32| *rank < self.node.world.size;
        match receive(&mut self.incoming).await? {
            FromServer::Connected { rank } => self.node.set_stage(rank, Stage::InPmix),
            FromServer::Finalized { id, rank } => {
                self.node.set_stage(rank, Stage::Finalized);
                self.answer(id, async { Some(Data::default()) });
            }
            FromServer::Aborted { rank, exit_code } => self.node.abort(rank, exit_code),
            FromServer::Log { id, text } => {
                if !text.trim_end().is_empty() {
                    self.node.report(Event::Message(text.trim_end().into()));
                }
                self.answer(id, async { Some(Data::default()) });
            }
            FromServer::Fence { id, ranks, data } if ranks.iter().all(is_rank) => {
                let nodes: HashSet<_> = ranks.iter().map(|rank| self.node_of_rank[*rank as usize]).collect();
                let joined = self.node.fence(Group::Pmix(ranks), Some(nodes.len()).filter(|count| *count > 0), data);
                self.answer(id, async { joined.await.ok() });
            }
            FromServer::Fetch { id, rank } if is_rank(&rank) => {
                let data = self.node.ask(|asker| Event::Pass(Entries::Fetch(asker, rank)));
                self.answer(id, async { timeout(FETCH_TIMEOUT, data).await.ok()?.ok()? });
            }
            FromServer::Fence { id, .. } | FromServer::Fetch { id, .. } => self.answer(id, async { None }),
            FromServer::Supplied { id, data } => {
                if let Some(asker) = self.supplying.remove(&id) {
                    self.node.report(Event::Pass(Entries::Answer(asker, data)));
                }
            }
            FromServer::Ready { .. } | FromServer::Failed(_) => {}
        }
        Ok(())
    }

    fn answer(&mut self, id: u64, data: impl Future<Output = Option<Data>> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        let outgoing = self.outgoing.clone();
        self.tasks.spawn(async move { drop(outgoing.send(pmix::line(&ToServer::Answer { id, data: data.await }))) });
    }
}

async fn receive(incoming: &mut Lines<BufReader<OwnedReadHalf>>) -> Result<FromServer> {
    let line = incoming.next_line().await.ok().flatten().with_context(|| format!("{PROGRAM} has ended"))?;
    match serde_json::from_str(&line)? {
        FromServer::Failed(cause) => bail!(cause),
        message => Ok(message),
    }
}
