//! What waits to be sent, shared between the threads that add to it and the one that sends it.

use std::fs::{self, File};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hpcq_protocol::history::{NodeReport, OUTPUT_CHUNK_BYTES, OutputEnd, Series, Step};
use itertools::Itertools;

use super::backlog::Backlog;
use super::spool::Spool;
use crate::paths::Paths;

/// The most output in one request. It is held in the job's memory meanwhile.
const CHUNK_BYTES: u64 = OUTPUT_CHUNK_BYTES as u64 / 2;
/// So much is in the pod's log for certain. A kubelet rotates that at 10 MiB, and adds 40 bytes to each line.
const BYTES_NEVER_ROTATED: u64 = 128 << 10;

pub struct Outbox {
    contents: Mutex<Contents>,
    changed: Condvar,
}

struct Contents {
    /// None if no output is kept, or the shared directory cannot be written.
    spool: Option<Spool>,
    output_bytes: u64,
    has_file: bool,
    steps: Backlog,
    /// The steps of the report that is on its way.
    in_transit: Vec<Step>,
    series: Option<Series>,
    is_closed: bool,
}

pub struct Chunk {
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub has_file: bool,
}

impl Contents {
    fn has_full_chunk(&self) -> bool {
        self.spool.as_ref().is_some_and(|spool| spool.waiting() >= CHUNK_BYTES)
    }
}

/// A file in the shared directory, with no name by which the job could change it.
fn unnamed_file(paths: &Paths) -> Option<File> {
    let path = paths.shared("unsent");
    let file = File::options().read(true).write(true).create_new(true).open(&path).ok()?;
    fs::remove_file(path).ok().map(|()| file)
}

impl Outbox {
    pub(super) fn new(paths: &Paths, kept_bytes: u64) -> Self {
        let spool = unnamed_file(paths).filter(|_| kept_bytes > 0).map(|file| Spool::new(file, kept_bytes));
        let steps = Backlog::new(unnamed_file(paths));
        let contents = Contents {
            spool,
            output_bytes: 0,
            has_file: false,
            steps,
            in_transit: Vec::new(),
            series: None,
            is_closed: false,
        };
        Self { contents: Mutex::new(contents), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The job's output also goes where it outlives the pod, or where its owner has chosen to lose it.
    pub fn note_file(&self) {
        self.lock().has_file = true;
    }

    /// Whether output is waiting that is in no file, and that the server may not find in the pod's log either.
    pub fn has_only_copy(&self) -> bool {
        let contents = self.lock();
        let is_waiting = contents.spool.as_ref().is_some_and(|spool| spool.waiting() > 0);
        is_waiting && !contents.has_file && contents.output_bytes > BYTES_NEVER_ROTATED
    }

    pub fn add_output(&self, bytes: &[u8]) {
        let mut contents = self.lock();
        if !contents.is_closed {
            contents.output_bytes += bytes.len() as u64;
            contents.spool.iter_mut().for_each(|spool| spool.append(bytes));
        }
        if contents.has_full_chunk() {
            self.changed.notify_one();
        }
    }

    pub fn output_bytes(&self) -> u64 {
        self.lock().output_bytes
    }

    pub fn add_step(&self, step: Step) {
        self.lock().steps.add(step);
    }

    pub fn set_series(&self, series: Series) {
        self.lock().series = Some(series);
    }

    pub(super) fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_one();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    pub(super) fn skip_to_last_output(&self) {
        self.lock().spool.iter_mut().for_each(|spool| spool.keep_last(CHUNK_BYTES));
    }

    /// Returns early once it is closed, or has enough to fill a request.
    pub(super) fn gather(&self, most: Duration) {
        let is_due = |it: &Contents| it.is_closed || it.has_full_chunk() || it.steps.has_overflowed();
        drop(self.changed.wait_timeout_while(self.lock(), most, |contents| !is_due(contents)));
    }

    /// Returns early once it is closed.
    pub(super) fn pause(&self, most: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), most, |contents| !contents.is_closed));
    }

    pub(super) fn take_output(&self) -> Option<Chunk> {
        let mut contents = self.lock();
        let (offset, bytes) = contents.spool.as_mut()?.take(CHUNK_BYTES)?;
        Some(Chunk { offset, bytes, has_file: contents.has_file })
    }

    /// None if there is nothing to say. The one that has `output_end` is the last.
    pub(super) fn take_report(&self) -> Option<NodeReport> {
        let mut contents = self.lock();
        let (steps, series) = (contents.steps.take(), contents.series.take());
        let is_sent = contents.steps.is_empty() && contents.spool.as_ref().is_none_or(|spool| spool.waiting() == 0);
        let output_end = (contents.is_closed && is_sent).then_some(OutputEnd { bytes: contents.output_bytes });
        contents.in_transit.clone_from(&steps);
        let has_news = !steps.is_empty() || series.is_some() || output_end.is_some();
        has_news.then_some(NodeReport { steps, series, output_end })
    }

    pub(super) fn note_report_delivered(&self) {
        self.lock().in_transit = Vec::new();
    }

    /// The ended steps that the server has not taken: those that are in memory, in order, and the count of all.
    pub(super) fn unsent_steps(&self) -> (Vec<Step>, usize) {
        let contents = self.lock();
        let (waiting, others) = contents.steps.waiting();
        let ended = contents.in_transit.iter().chain(waiting.values()).filter(|step| step.end.is_some());
        let steps = ended.cloned().sorted_by_key(|step| step.id).collect_vec();
        let count = steps.len() + others;
        (steps, count)
    }
}
