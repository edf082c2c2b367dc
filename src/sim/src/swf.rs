//! The Standard Workload Format: a job a line, 18 fields, and -1 for what is unknown.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use hpcq_types::Seconds;

/// The account of jobs whose trace names none. No manifest can have this name.
pub(crate) const TRACE_ACCOUNT: &str = "(trace)";
const FIELDS: usize = 18;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// About ten million jobs.
const MOST_BYTES: u64 = 1 << 30;
/// As seconds this is 3,000 years, which still has a date.
const LARGEST_NUMBER: f64 = 1e11;

#[derive(Debug)]
pub struct TraceJob {
    pub number: i64,
    pub submitted: i64,
    pub run_time: Seconds,
    pub limit: Seconds,
    pub processors: u32,
    pub user: String,
}

#[derive(Debug, Default)]
pub struct Trace {
    /// In order of submission, then of number.
    pub jobs: Vec<TraceJob>,
    /// How many jobs were left out, by cause.
    pub dropped: BTreeMap<&'static str, usize>,
    /// How many of `jobs` ran past their limit, and were cut to it.
    pub cut: usize,
}

/// Reads the jobs that can be replayed on a machine of that many `processors`.
pub fn read(path: &Path, processors: u64) -> Result<Trace> {
    let mut file = BufReader::new(File::open(path)?);
    let packed = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let bytes: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes);
    let mut text = String::new();
    let size = decoder.take(MOST_BYTES + 1).read_to_string(&mut text)?;
    ensure!(size as u64 <= MOST_BYTES, "it is larger than 1 GiB, unpacked; replay a part of it");

    let mut trace = Trace::default();
    for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let fields: Vec<&str> = text.split([';', '#']).next().unwrap_or_default().split_whitespace().collect();
        match fields.len() {
            0 => {}
            found @ ..FIELDS => bail!(
                "line {line} has {found} fields, and SWF has {FIELDS}, separated by spaces; a comment starts with `;`"
            ),
            _ => trace.add(&Line { line, fields }, processors)?,
        }
    }
    trace.jobs.sort_by_key(|job| (job.submitted, job.number));
    Ok(trace)
}

impl Trace {
    fn add(&mut self, line: &Line, machine: u64) -> Result<()> {
        let (number, processors) = (line.count(1)?, line.count(8)?);
        let (submitted, run_time, limit) = (line.seconds(2)?, line.seconds(4)?, line.seconds(9)?);
        let fitting = u32::try_from(processors).ok().filter(|processors| u64::from(*processors) <= machine);
        let cause = match fitting {
            _ if submitted < 0 => "no submit time",
            _ if run_time <= 0 => "no run time",
            _ if limit <= 0 => "no time limit",
            _ if processors <= 0 => "no processor count",
            None => "more processors than the machine",
            Some(processors) => {
                let limit = Seconds(limit.unsigned_abs()).min(Seconds::LONGEST);
                let run_time = Seconds(run_time.unsigned_abs());
                self.cut += usize::from(run_time > limit);
                let user = line.count(12).map_or_else(|_| line.field(12).into(), |user| user.to_string());
                self.jobs.push(TraceJob { number, submitted, run_time: run_time.min(limit), limit, processors, user });
                return Ok(());
            }
        };
        *self.dropped.entry(cause).or_default() += 1;
        Ok(())
    }
}

/// Has at least [`FIELDS`] fields, which count from 1.
struct Line<'a> {
    line: usize,
    fields: Vec<&'a str>,
}

impl Line<'_> {
    fn field(&self, field: usize) -> &str {
        self.fields[field - 1]
    }

    fn number(&self, field: usize, expected: &str, is_right: fn(f64) -> bool) -> Result<i64> {
        let text = self.field(field);
        let value = text.parse::<f64>().ok().filter(|value| value.abs() <= LARGEST_NUMBER && is_right(*value));
        let shown = || text.chars().take(40).collect::<String>();
        let error = || format!("line {}: field {field} is {:?}, and should be {expected}", self.line, shown());
        // Upwards, so that a run of half a second is still a run.
        value.map(|value| value.ceil() as i64).with_context(error)
    }

    fn count(&self, field: usize) -> Result<i64> {
        self.number(field, "a whole number up to 1e11, such as 16", |value| value.fract() == 0.0)
    }

    fn seconds(&self, field: usize) -> Result<i64> {
        self.number(field, "a number of seconds up to 1e11, such as 3600 or 12.5", |_| true)
    }
}
