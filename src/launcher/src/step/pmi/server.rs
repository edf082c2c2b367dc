//! Answers the PMI-1 requests of one node's tasks, each a line on a socket that the task inherits.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::process::Command;
use std::{io, mem};

use rustix::io::{FdFlags, fcntl_setfd};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use super::rendezvous::{Entries, Event};
use crate::paths::Paths;
use crate::step::layout::NodeLayout;

/// Where [`LIBRARY`](super::LIBRARY) is written in the shared volume.
pub const LIBRARY_FILE: &str = "libpmi.so";
pub const MAX_VALUE_BYTES: usize = 1024;
const MAX_LINE_BYTES: u64 = 4096;
/// The launcher keeps all that tasks put. Real libraries put a few KiB for each.
const MAX_PUT_BYTES_PER_TASK: usize = 1 << 20;

struct Request {
    rank: u32,
    line: String,
    answer: oneshot::Sender<String>,
}

pub struct Server {
    layout: NodeLayout,
    library: PathBuf,
    store: HashMap<String, String>,
    unpublished: Entries,
    put_bytes: usize,
    at_barrier: Vec<oneshot::Sender<String>>,
    /// Tasks that aborted get no answer, so that they wait quietly to be killed.
    aborted: Vec<oneshot::Sender<String>>,
    started: bool,
    finalized: HashSet<u32>,
    request_sender: mpsc::UnboundedSender<Request>,
    requests: mpsc::UnboundedReceiver<Request>,
}

impl Server {
    pub fn new(layout: &NodeLayout, mapping: Option<String>, paths: &Paths) -> Self {
        let (request_sender, requests) = mpsc::unbounded_channel();
        Self {
            layout: layout.clone(),
            library: paths.shared(LIBRARY_FILE),
            store: mapping.map(|mapping| ("PMI_process_mapping".into(), mapping)).into_iter().collect(),
            unpublished: Vec::new(),
            put_bytes: 0,
            at_barrier: Vec::new(),
            aborted: Vec::new(),
            started: false,
            finalized: HashSet::new(),
            request_sender,
            requests,
        }
    }

    /// Gives a task its socket, and the variables by which its MPI library finds that. Returns the task's end.
    pub fn attach(&self, rank: u32, command: &mut Command) -> io::Result<OwnedFd> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        tokio::spawn(serve_task(UnixStream::from_std(ours)?, rank, self.request_sender.clone()));
        // Open MPI loads a PMI library only for Flux. The id's upper half keeps concurrent steps' files apart.
        let flux_id = (self.layout.step % 0x7fff + 1) << 16;
        let numbers = [("PMI_RANK", rank), ("PMI_SIZE", self.layout.task_count), ("FLUX_JOB_ID", flux_id)];
        command.envs(numbers.map(|(name, number)| (name, number.to_string())));
        command.env("PMI_FD", theirs.as_raw_fd().to_string()).env("FLUX_PMI_LIBRARY_PATH", &self.library);
        fcntl_setfd(&theirs, FdFlags::empty())?;
        Ok(theirs.into())
    }

    /// Answers requests until one concerns other nodes. Safe to cancel.
    pub async fn next_event(&mut self) -> Option<Event> {
        loop {
            let request = self.requests.recv().await?;
            if let Some(event) = self.answer(request) {
                return Some(event);
            }
        }
    }

    pub fn release(&mut self, entries: Entries) {
        self.store.extend(entries);
        for answer in self.at_barrier.drain(..) {
            let _ = answer.send("cmd=barrier_out rc=0".into());
        }
    }

    pub fn note_exit(&self, rank: Option<u32>, exit_code: i32) -> Option<Event> {
        (exit_code != 0 && !self.finalized.contains(&rank?)).then_some(Event::Failed)
    }

    fn answer(&mut self, Request { rank, line, answer }: Request) -> Option<Event> {
        // The value comes last, and may hold spaces.
        let (fields, value) = line.split_once(" value=").unwrap_or((&line, ""));
        let field = |name: &str| fields.split(' ').find_map(|field| field.strip_prefix(name)).unwrap_or_default();
        let mut event = None;
        let text = match field("cmd=") {
            "init" => {
                event = (!mem::replace(&mut self.started, true)).then_some(Event::Started);
                let code = if field("pmi_version=") == "1" { 0 } else { -1 };
                format!("response_to_init rc={code} pmi_version=1 pmi_subversion=1")
            }
            "get_maxes" => format!("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max={MAX_VALUE_BYTES}"),
            "get_appnum" => "appnum rc=0 appnum=0".into(),
            "get_universe_size" => format!("universe_size rc=0 size={}", self.layout.task_count),
            "get_my_kvsname" => format!("my_kvsname rc=0 kvsname=step{}", self.layout.step),
            "put" if self.put_bytes >= MAX_PUT_BYTES_PER_TASK * self.layout.ranks.len() => {
                "put_result rc=-1 msg=more_than_1_MiB_for_each_task".into()
            }
            "put" => {
                self.put_bytes += line.len();
                self.store.insert(field("key=").into(), value.into());
                self.unpublished.push((field("key=").into(), value.into()));
                "put_result rc=0".into()
            }
            "get" => match self.store.get(field("key=")) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=no_such_key".into(),
            },
            "barrier_in" => {
                self.at_barrier.push(answer);
                let is_last = self.at_barrier.len() == self.layout.ranks.len();
                return is_last.then(|| Event::Fence(mem::take(&mut self.unpublished)));
            }
            "abort" => {
                self.aborted.push(answer);
                return Some(Event::Aborted { rank, exit_code: field("exitcode=").parse().unwrap_or(1) & 0xff });
            }
            "finalize" => {
                self.finalized.insert(rank);
                "finalize_ack rc=0".into()
            }
            // Only a request to spawn has no command on its last line.
            "" => "spawn_result rc=-1 msg=not_supported_use_mpirun".into(),
            other => format!("{}_result rc=-1 msg=not_supported_use_mpirun", other.trim_end_matches("_name")),
        };
        let _ = answer.send(format!("cmd={text}"));
        event
    }
}

async fn serve_task(stream: UnixStream, rank: u32, requests: mpsc::UnboundedSender<Request>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = String::new();
        (&mut stream).take(MAX_LINE_BYTES).read_line(&mut line).await.ok()?;
        line.pop().filter(|last| *last == '\n')?;
        if line.starts_with("cmd=") || line == "endcmd" {
            let (answer, answered) = oneshot::channel();
            requests.send(Request { rank, line, answer }).ok()?;
            stream.write_all((answered.await.ok()? + "\n").as_bytes()).await.ok()?;
        }
    }
}
