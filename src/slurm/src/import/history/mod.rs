//! Reads the output of `sacct --parsable2` as entries of the history, a line at a time.
//!
//! An entry's key comes from its own line alone: the cluster, the id, the submit time, which Slurm sets anew for each
//! attempt, and the count of restarts. So files that overlap store nothing twice.

mod header;
mod job;
mod step;
mod values;

use std::collections::HashMap;

use hpcq_protocol::history::{Entry, MOST_STEPS, Measure, StepId};
use hpcq_protocol::records::State;
use jiff::tz::TimeZone;

use self::header::{COMMAND, Fields, Header};
pub use self::job::NO_ID;

/// Of one job's or step's text, with all its lines.
pub const MOST_RECORD_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: u64,
    pub cause: String,
}

/// What was passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Skipped {
    /// Jobs that had not ended.
    pub unfinished: u64,
    /// Steps that do not follow their job's line, never started, or are more than an attempt may have.
    pub steps: u64,
}

pub struct Reader {
    header: Option<Header>,
    lines: u64,
    /// Whether the latest line lacks its ending, which sacct always prints.
    is_cut: bool,
    /// The latest record, which the next line may continue, and the number of its first line.
    record: Option<(String, u64)>,
    jobs: Jobs,
}

/// Joins jobs' and steps' records into entries.
struct Jobs {
    zone: TimeZone,
    /// The id of the latest job as it was written, and its entry unless it is skipped.
    latest: (String, Option<Entry>),
    /// How often each task has started, for those that may start again. It numbers attempts if the file does not.
    starts: HashMap<(String, String), u32>,
    skipped: Skipped,
}

impl Reader {
    /// `zone` is that in which sacct ran.
    pub fn new(zone: TimeZone) -> Self {
        let jobs = Jobs { zone, latest: Default::default(), starts: HashMap::new(), skipped: Skipped::default() };
        Self { header: None, lines: 0, is_cut: false, record: None, jobs }
    }

    /// Takes the next line, with its ending. An entry is returned once it can have no more steps.
    pub fn read(&mut self, line: &str) -> Result<Option<Entry>, Error> {
        self.lines += 1;
        self.is_cut = !line.ends_with('\n') && !line.trim().is_empty();
        let line = line.trim_end_matches(['\n', '\r']).trim_start_matches('\u{feff}');
        let (number, is_blank) = (self.lines, line.trim().is_empty());
        let here = |cause| Error { line: number, cause };
        let is_header = self.header.is_none() && !is_blank || Header::is_one(line);
        if let Some((header, (record, first))) = self.header.as_ref().zip(self.record.as_mut()) {
            if record.len() + line.len() > MOST_RECORD_BYTES {
                return Err(Error {
                    line: *first,
                    cause: format!("it is longer than {} MiB", MOST_RECORD_BYTES >> 20),
                });
            }
            let is_record = || header.cut(line).is_some();
            let continues = match header.cut(record) {
                _ if is_header => false,
                // A whole record after a part of one shows that the part was cut off.
                None => header.may_go_on(record) && !(record.contains('|') && is_record()),
                Some(_) => header.may_end_with(line) && !is_blank && !header.may_go_on(line),
            };
            if continues {
                record.extend(["\n", line]);
                return Ok(None);
            }
        }
        let entry = self.take_record()?;
        if is_header {
            self.header = Some(Header::parse(line).map_err(here)?);
        } else if !is_blank {
            self.record = Some((line.into(), number));
        }
        Ok(entry)
    }

    /// Returns the last entries.
    pub fn finish(mut self) -> Result<(Vec<Entry>, Skipped), Error> {
        if self.header.is_none() {
            return Err(Error { line: 1, cause: format!("the file is empty; make it with: {COMMAND}") });
        }
        if self.is_cut {
            let cause =
                "it has no line ending, so the file may be cut short; copy it again, or end the line if it is whole";
            return Err(Error { line: self.lines, cause: cause.into() });
        }
        let entries = self.take_record()?.into_iter().chain(self.jobs.latest.1.take()).collect();
        Ok((entries, self.jobs.skipped))
    }

    fn take_record(&mut self) -> Result<Option<Entry>, Error> {
        let Some((header, (record, line))) = self.header.as_ref().zip(self.record.take()) else { return Ok(None) };
        let fields = header.cut(&record).ok_or_else(|| header.fault(&record));
        fields.and_then(|fields| self.jobs.add(&fields)).map_err(|cause| Error { line, cause })
    }
}

impl Jobs {
    /// A job's record completes the entry before it.
    fn add(&mut self, fields: &Fields) -> Result<Option<Entry>, String> {
        let id = fields.text("JobID").unwrap_or_default();
        if let Some((job, step)) = id.split_once('.').filter(|_| !id.contains('[')) {
            self.add_step(fields, job, step)?;
            return Ok(None);
        }
        let mut entry = job::read(fields, &self.zone)?;
        self.skipped.unfinished += u64::from(entry.is_none());
        if let Some(entry) = entry.as_mut().filter(|_| fields.text("Restarts").is_none()) {
            let task = (entry.job.cluster.clone(), id.to_owned());
            entry.part.restarts = self.starts.remove(&task).unwrap_or(0);
            if entry.requeued || matches!(entry.part.state, State::Preempted | State::NodeFail) {
                self.starts.insert(task, entry.part.restarts.saturating_add(1));
            }
        }
        Ok(std::mem::replace(&mut self.latest, (id.into(), entry)).1)
    }

    fn add_step(&mut self, fields: &Fields, job: &str, name: &str) -> Result<(), String> {
        let is_own = self.latest.0 == job;
        let entry = self.latest.1.as_mut().filter(|entry| is_own && entry.steps.len() < MOST_STEPS as usize);
        let Some((entry, step)) = entry.zip(step::read(fields, name, &self.zone)?) else {
            // An unfinished job was counted with its steps.
            self.skipped.steps += u64::from(!is_own || self.latest.1.is_some());
            return Ok(());
        };
        entry.job.batch |= step.id == StepId::Batch;
        if let Some(used) = &mut entry.used {
            let total = |measure: &Option<Measure>| measure.as_ref().map_or(0, |measure| measure.total);
            // Slurm has no peak for a node. The nearest is the mean of the step's nodes, or its largest task.
            let largest = step.resident_bytes.as_ref().map_or(0, |measure| measure.most.value);
            used.peak_bytes =
                used.peak_bytes.max(largest).max(total(&step.resident_bytes) / step.allocated.nodes.max(1));
            used.read_bytes = used.read_bytes.saturating_add(total(&step.read_bytes));
            used.written_bytes = used.written_bytes.saturating_add(total(&step.written_bytes));
        }
        // The components of a heterogeneous step follow one another.
        let step = match entry.steps.pop_if(|last| last.id == step.id && name.contains('+')) {
            Some(last) => last.merge(step),
            None => step,
        };
        entry.steps.push(step);
        Ok(())
    }
}
