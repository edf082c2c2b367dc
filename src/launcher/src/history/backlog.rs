//! Steps that wait to be sent. A job may end thousands while the server is away, so those go to a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use hpcq_protocol::history::{MOST_STEPS, Step, StepId};

/// About so much is held in memory, and taken for one request.
const BATCH_BYTES: usize = 256 << 10;
/// It is within the room that the controller adds to the pod's disk limit.
const MOST_FILE_BYTES: u64 = 15 << 20;

pub struct Backlog {
    /// Each step's latest report.
    latest: BTreeMap<StepId, Step>,
    /// Ended steps, as lines of JSON, from `taken` to `end`.
    file: Option<File>,
    taken: u64,
    end: u64,
    /// How many ended steps are in the file, or found no room there.
    not_in_memory: usize,
}

/// Roughly, in memory and as JSON.
fn size(step: &Step) -> usize {
    1024 + step.node_list.len() + step.submit_line.as_ref().map_or(0, String::len)
}

impl Backlog {
    pub fn new(file: Option<File>) -> Self {
        Self { latest: BTreeMap::new(), file, taken: 0, end: 0, not_in_memory: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_empty() && !self.has_overflowed()
    }

    pub fn has_overflowed(&self) -> bool {
        self.taken < self.end
    }

    pub fn add(&mut self, step: Step) {
        if step.id >= StepId::Number(MOST_STEPS) {
            return;
        }
        // The script or the command ends last, and must not be the one that finds no room.
        let stays = step.end.is_none() || step.id <= StepId::Number(0);
        self.latest.remove(&step.id);
        if stays || self.latest.values().map(size).sum::<usize>() < BATCH_BYTES {
            self.latest.insert(step.id, step);
            return;
        }
        self.not_in_memory += 1;
        if let (Some(file), Ok(mut line)) = (&self.file, serde_json::to_vec(&step)) {
            line.push(b'\n');
            if self.end + line.len() as u64 <= MOST_FILE_BYTES && file.write_all_at(&line, self.end).is_ok() {
                self.end += line.len() as u64;
            }
        }
    }

    /// Those in memory, and a count of the others.
    pub fn waiting(&self) -> (&BTreeMap<StepId, Step>, usize) {
        (&self.latest, self.not_in_memory)
    }

    /// As many as suit one request.
    pub fn take(&mut self) -> Vec<Step> {
        let (mut steps, mut bytes) = (self.take_from_file(), 0);
        self.not_in_memory -= steps.len();
        while bytes < BATCH_BYTES
            && let Some((_, step)) = self.latest.pop_first()
        {
            bytes += size(&step);
            steps.push(step);
        }
        steps
    }

    fn take_from_file(&mut self) -> Vec<Step> {
        let Some(file) = self.file.as_ref().filter(|_| self.has_overflowed()) else { return Vec::new() };
        let mut lines = vec![0; (self.end - self.taken).min(BATCH_BYTES as u64) as usize];
        let _ = file.read_exact_at(&mut lines, self.taken);
        lines.truncate(lines.iter().rposition(|byte| *byte == b'\n').map_or(lines.len(), |last| last + 1));
        self.taken += lines.len() as u64;
        if self.taken == self.end {
            (self.taken, self.end) = (0, 0);
            let _ = file.set_len(0);
        }
        lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use hpcq_protocol::history::REPORT_BYTES;
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn thousands_of_steps_wait_on_the_disk_and_each_comes_back_once_as_it_ended() {
        let mut backlog = Backlog::new(tempfile::tempfile().ok());
        for id in (0..3000).map(StepId::Number) {
            let running = Step { id, submit_line: Some("x".repeat(500)), ..Step::default() };
            backlog.add(running.clone());
            backlog.add(Step { end: Some(Timestamp::UNIX_EPOCH), ..running });
        }
        assert!(backlog.latest.len() < 256);

        let batches = Vec::from_iter(std::iter::from_fn(|| (!backlog.is_empty()).then(|| backlog.take())));
        assert!(batches.iter().all(|steps| serde_json::to_vec(steps).unwrap().len() < REPORT_BYTES));
        let mut ids = Vec::from_iter(batches.iter().flatten().map(|step| step.end.map(|_| step.id)));
        ids.sort();
        assert_eq!(ids, Vec::from_iter((0..3000).map(StepId::Number).map(Some)));
    }
}
