//! The day of `jobs.txt` and `outages.txt`, as the commands' sources give it.

use std::ops::ControlFlow;

use hpcq_protocol::history::{Entry, Query, UsageQuery, UsageRow};
use hpcq_protocol::records::Record;
use hpcq_slurm::options::Error;
use hpcq_slurm::query::{HistorySource, JobName, NoAnswer, Source};
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

pub struct Day {
    pub entries: Vec<Entry>,
    pub queue: Vec<Record>,
    pub measured: Value,
    pub nodes: Vec<Value>,
}

fn rows(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(' ').collect())
}

fn size(nodes: usize, words: &[&str]) -> Value {
    let [cpus, megabytes, gpus] = [0, 1, 2].map(|place| words[place].parse::<u64>().unwrap());
    json!({"nodes": nodes, "cpus": cpus, "memoryMegabytes": megabytes, "gpus": gpus})
}

fn entry(words: Vec<&str>) -> Entry {
    let (id, user) = (words[0].parse::<u64>().unwrap(), words[1]);
    let size = size(hpcq_types::hostlist::expand(words[5]).unwrap().len(), &words[6..]);
    let [eligible, start, end] = [9, 10, 11].map(|place| format!("{}Z", words[place]));
    let gid = 61_001 + ["alice", "bob", "carol", "dave"].iter().position(|name| *name == user).unwrap();
    let entry = json!({"taskId": id, "attempt": 1, "eligible": eligible,
        "job": {"id": id, "objectUid": words[0], "cluster": "lab", "submitted": eligible, "requested": size,
            "user": {"namespace": user, "login": user, "gid": gid}},
        "part": {"state": "COMPLETED", "account": words[2], "partition": words[3], "qos": words[4], "nodeList": words[5],
            "allocated": size, "start": start, "end": end}});
    let entry: Entry = from_value(entry).unwrap();
    Entry { charge: entry.elapsed() * entry.job.requested.cpus * 1000, ..entry }
}

impl Day {
    pub fn new() -> Self {
        let mut nodes = Vec::new();
        for node in rows("c1 512 64000 0\nc2 512 64000 0\ng1 32 32000 4") {
            let event = |at: &str, standing, reason: Option<String>| json!({"node": node[0], "at": format!("{at}Z"), "standing": standing, "reason": reason, "size": size(1, &node[1..])});
            nodes.push(event("2024-03-01T00:00:00", "Up", None));
            for outage in rows(include_str!("outages.txt")).filter(|outage| outage[0] == node[0]) {
                let standing = if outage[1] == "DOWN" { "Down" } else { "Drained" };
                nodes.extend([event(outage[5], standing, Some(outage[7..].join(" "))), event(outage[6], "Up", None)]);
            }
        }
        Self {
            entries: rows(include_str!("jobs.txt")).map(entry).collect(),
            queue: Vec::new(),
            measured: json!({}),
            nodes,
        }
    }
}

impl Source for Day {
    type Error = Error;

    /// The policy, which also reads as the configuration.
    async fn get<Answer: DeserializeOwned>(&self, _: &str) -> Result<Answer, Error> {
        let accounts = json!([{"account": "bio"}, {"account": "science"}, {"account": "unused"},
            {"account": "chem", "parent": "science"}, {"account": "physics", "parent": "science"}]);
        Ok(from_value(json!({"cluster": "lab", "associations": accounts})).unwrap())
    }

    async fn records(&self, jobs: &[JobName], _: bool) -> Result<Vec<Record>, Error> {
        let is_wanted = |record: &&Record| jobs.iter().all(|name| name.id == record.job.id);
        Ok(self.queue.iter().filter(is_wanted).cloned().collect())
    }

    async fn add_private(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }

    async fn add_task_times(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }
}

impl HistorySource for Day {
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer> {
        Ok(if path.starts_with("nodes?") { json!(self.nodes) } else { self.measured.clone() }.to_string().into())
    }

    async fn history_entries(&self, query: &Query, each: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer> {
        let is_wanted = |entry: &&Entry| {
            entry.job.user.is_among(&query.users)
                && query.ids.iter().all(|id| [entry.job.id, entry.task_id].contains(id))
        };
        _ = self.entries.iter().filter(is_wanted).cloned().try_for_each(each);
        Ok(())
    }

    /// A row for each attempt, on the day on which its part of the period starts.
    async fn history_usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        let row = |Entry { job, part, .. }: &Entry| {
            let (start, size) = (part.start?.max(query.since), part.allocated?);
            let seconds = u64::try_from(part.end?.min(query.until).as_second() - start.as_second()).ok()?;
            (seconds > 0 && job.user.is_among(&query.users)).then(|| UsageRow {
                day: Some(start.to_zoned(TimeZone::UTC).date()),
                account: part.account.clone(),
                user: Some((job.user.namespace.clone(), job.user.login.clone())),
                cpus: Some(size.cpus),
                attempts: 1,
                cpu_seconds: seconds * size.cpus,
                gpu_seconds: seconds * size.gpus,
                node_seconds: seconds * size.nodes,
                megabyte_seconds: seconds * size.memory_megabytes.unwrap(),
                charge: seconds * size.cpus * 1000,
            })
        };
        Ok(self.entries.iter().filter_map(row).collect())
    }
}
