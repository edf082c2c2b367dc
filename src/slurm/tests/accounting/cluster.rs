//! A queue and a history that have fixed contents, and a way to run commands against them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use futures::FutureExt;
use hpcq_protocol::history::{Entry, Query, UsageQuery, UsageRow};
use hpcq_protocol::records::Record;
use hpcq_slurm::import::history::{self, Reader, Skipped};
use hpcq_slurm::options::{Error, Syntax};
use hpcq_slurm::query::{Caller, Given, HistorySource, JobName, NoAnswer, Source, sacct, seff, sstat};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde_json::json;

#[derive(Default)]
pub struct Cluster {
    pub now: Timestamp,
    pub records: Vec<Record>,
    pub entries: Vec<Entry>,
    /// The history's other answers, by path.
    pub answers: BTreeMap<String, Vec<u8>>,
    /// The history fails so after this many entries of an answer.
    pub failure: Option<(usize, NoAnswer)>,
    pub entries_sent: Cell<usize>,
    /// The finished tasks whose pods were asked for.
    pub pods_read: RefCell<Vec<String>>,
    pub warnings: RefCell<Vec<String>>,
}

pub fn import_in(zone: TimeZone, text: &str) -> Result<(Vec<Entry>, Skipped), history::Error> {
    let (mut reader, mut entries) = (Reader::new(zone), Vec::new());
    for line in text.split_inclusive('\n') {
        entries.extend(reader.read(line)?);
    }
    let (last, skipped) = reader.finish()?;
    entries.extend(last);
    // As they would come back from the server.
    Ok((serde_json::from_value(json!(entries)).unwrap(), skipped))
}

pub fn import(text: &str) -> Vec<Entry> {
    import_in(TimeZone::UTC, text).unwrap().0
}

impl Cluster {
    fn parse(&self, syntax: &Syntax, user: &str, line: &str) -> Result<(Given, Caller), Error> {
        let words = Vec::from_iter(line.split_whitespace().map(|word| word.replace('\'', "")));
        let caller =
            Caller { namespace: user.into(), now: self.now.to_zoned(TimeZone::UTC), variables: BTreeMap::new() };
        Ok((Given::parse(syntax, &words, &caller.variables, &mut Vec::new())?, caller))
    }

    /// What it prints until `most_bytes` have been read, and how it ends.
    pub fn sacct_until(&self, user: &str, line: &str, most_bytes: usize) -> (String, Result<(), Error>) {
        let mut printed = String::new();
        let outcome = self.parse(&sacct::SYNTAX, user, line).and_then(|(given, caller)| {
            let write = |text: &str| {
                printed += text;
                if printed.len() < most_bytes { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let warn = |warning: hpcq_slurm::options::Warning| self.warnings.borrow_mut().push(warning.text);
            sacct::print(self, &given, &caller, warn, write).now_or_never().unwrap()
        });
        (printed, outcome)
    }

    /// The lines that alice gets with `-nP`.
    pub fn sacct(&self, line: &str) -> Vec<String> {
        let (printed, outcome) = self.sacct_until("alice", &format!("-nP {line}"), usize::MAX);
        outcome.unwrap();
        printed.lines().map(String::from).collect()
    }

    pub fn seff(&self, line: &str) -> String {
        let (given, caller) = self.parse(&seff::SYNTAX, "alice", line).unwrap();
        seff::print(self, &given, &caller).now_or_never().unwrap().unwrap()
    }

    pub fn sstat(&self, line: &str) -> Result<String, Error> {
        let (given, caller) = self.parse(&sstat::SYNTAX, "alice", line)?;
        sstat::print(self, &given, &caller, async |_, _, _| Ok(Vec::new())).now_or_never().unwrap()
    }
}

impl Source for Cluster {
    type Error = Error;

    fn complain(&self, mistake: Error) {
        self.warnings.borrow_mut().push(mistake.headline);
    }

    async fn get<Answer: DeserializeOwned>(&self, path: &str) -> Result<Answer, Error> {
        assert_eq!(path, "config");
        Ok(serde_json::from_value(json!({"cluster": "lab", "keepFinishedSeconds": 86_400})).unwrap())
    }

    async fn records(&self, _: &[JobName], _: bool) -> Result<Vec<Record>, Error> {
        Ok(self.records.clone())
    }

    async fn add_private(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }

    async fn add_task_times(&self, records: &mut [Record]) -> Result<(), Error> {
        let finished = records.iter().flat_map(|record| &record.parts).filter(|part| part.state.is_finished());
        self.pods_read.borrow_mut().extend(finished.filter_map(|part| part.indexes.clone()));
        Ok(())
    }
}

impl HistorySource for Cluster {
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer> {
        self.failure.clone().map_or_else(|| self.answers.get(path).cloned().ok_or(NoAnswer::NotFound), |it| Err(it.1))
    }

    /// It leaves the filters by name to the caller, who must check them anyway.
    async fn history_entries(
        &self,
        query: &Query,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), NoAnswer> {
        let mut entries = self.entries.clone();
        entries.retain(|entry| {
            (query.ids.is_empty() || query.ids.contains(&entry.job.id) || query.ids.contains(&entry.task_id))
                && query.since.is_none_or(|since| Some(since) <= entry.part.end)
                && query.until.is_none_or(|until| entry.job.submitted <= until)
        });
        entries.sort_by_key(|entry| (entry.job.id, entry.job.submitted, entry.key().index, entry.attempt));
        for mut entry in entries.into_iter().take(self.failure.as_ref().map_or(usize::MAX, |failure| failure.0)) {
            entry.steps.retain(|_| query.steps);
            self.entries_sent.set(self.entries_sent.get() + 1);
            if each(entry).is_break() {
                return Ok(());
            }
        }
        self.failure.clone().map_or(Ok(()), |failure| Err(failure.1))
    }

    async fn history_usage(&self, _: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        Err(NoAnswer::NotFound)
    }
}
