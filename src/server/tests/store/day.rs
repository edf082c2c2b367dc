//! A day that real Slurm ran is imported, and `sacct` and `sreport` are asked what Slurm was.
//! e2e/differential/day/record makes the files.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use futures::TryStreamExt;
use hpcq_protocol::history::{Entry, Item, NodeEvent, NodeStanding, Query, UsageQuery, UsageRow, Viewer};
use hpcq_protocol::records::{Record, Size};
use hpcq_server::{Database, store};
use hpcq_slurm::import::history::Reader;
use hpcq_slurm::options::Error;
use hpcq_slurm::query::{Caller, Given, HistorySource, JobName, NoAnswer, Source, sacct, sreport};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;
use serde_json::{from_value, json};

use crate::fixtures;

crate::on_both!(sacct_and_sreport_print_what_slurm_did_for_a_day_of_mixed_jobs);

/// The history of a cluster whose queue is empty.
struct Past(Database);

impl Source for Past {
    type Error = Error;

    /// The policy, which also reads as the configuration.
    async fn get<Answer: DeserializeOwned>(&self, _: &str) -> Result<Answer, Error> {
        let accounts = ["chem", "life_sciences", "physics"].map(|account| json!({"account": account}));
        Ok(from_value(json!({"cluster": "lab", "associations": accounts})).unwrap())
    }

    async fn records(&self, _: &[JobName], _: bool) -> Result<Vec<Record>, Error> {
        Ok(Vec::new())
    }

    async fn add_private(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }

    async fn add_task_times(&self, _: &mut [Record]) -> Result<(), Error> {
        Ok(())
    }
}

impl HistorySource for Past {
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer> {
        let (since, until) = path.strip_prefix("nodes?since=").unwrap().split_once("&until=").unwrap();
        let events = store::node_events(self.0.clone(), since.parse().unwrap(), until.parse().unwrap());
        Ok(serde_json::to_vec(&events.try_concat().await.unwrap()).unwrap())
    }

    async fn history_entries(&self, query: &Query, each: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer> {
        _ = fixtures::find(&self.0, query.clone()).await.into_iter().try_for_each(each);
        Ok(())
    }

    async fn history_usage(&self, query: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        Ok(fixtures::usage_as(&self.0, Viewer::administrator(), query.clone()).await)
    }
}

impl Past {
    async fn import(database: Database) -> Self {
        let mut reader = Reader::new(TimeZone::UTC);
        let lines = include_str!("day/dump.txt").split_inclusive('\n');
        let mut entries = lines.filter_map(|line| reader.read(line).unwrap()).collect_vec();
        entries.extend(reader.finish().unwrap().0);
        fixtures::add(&database, entries).await;

        let at: Timestamp = "2024-03-01T00:00Z".parse().unwrap();
        let nodes = [("c1", 16, 64, 0), ("c2", 16, 64, 0), ("g1", 8, 32, 2), ("s1", 2, 4, 0), ("s2", 2, 4, 0)];
        let events = nodes.map(|(node, cpus, gigabytes, gpus)| {
            let size = Size { nodes: 1, cpus, gpus, memory_megabytes: Some(gigabytes * 1000) };
            Item::Node(NodeEvent { node: node.into(), at, standing: NodeStanding::Up, reason: None, size })
        });
        store::store_items(&database, events.into()).await.unwrap();
        Self(database)
    }

    async fn answer(&self, question: &str) -> Result<String, Error> {
        let words = question.split(' ').map(String::from).collect_vec();
        let now = "2024-03-20T12:00[UTC]".parse().unwrap();
        let caller = Caller { namespace: words[0].clone(), now, variables: BTreeMap::new() };
        let given = |syntax| Given::parse(syntax, &words[2..], &caller.variables, &mut Vec::new());
        if words[1] == "sreport" {
            return sreport::print(self, &given(&sreport::SYNTAX)?, &caller).await;
        }
        let mut printed = String::new();
        let write = |text: &str| {
            printed += text;
            ControlFlow::Continue(())
        };
        sacct::print(self, &given(&sacct::SYNTAX)?, &caller, |warning| panic!("{}", warning.text), write).await?;
        Ok(printed)
    }
}

async fn sacct_and_sreport_print_what_slurm_did_for_a_day_of_mixed_jobs(database: Database) {
    let (past, mut differences) = (Past::import(database).await, String::new());
    for answer in include_str!("day/answers.txt").split("\n$ ").skip(1) {
        let (question, slurms) = answer.split_once('\n').unwrap();
        let ours = past.answer(question).await.unwrap();
        // Slurm lists jobs by the time of submission, which a requeue changes, and hpcq by id.
        let id = |line: &&str| line.split(|it: char| !it.is_ascii_digit()).next().unwrap().parse::<u64>().ok();
        let (slurms, ours) = (slurms.lines().sorted_by_key(id).collect_vec(), ours.lines().collect_vec());
        if slurms != ours {
            differences += &format!("$ {question}\n");
            for (mark, these, others) in [('<', &slurms, &ours), ('>', &ours, &slurms)] {
                differences.extend(these.iter().filter(|it| !others.contains(it)).map(|it| format!("{mark}{it}\n")));
            }
        }
    }
    let listed = include_str!("day/differences.txt").split_inclusive('\n').filter(|line| !line.starts_with('#'));
    assert!(differences == String::from_iter(listed), "the differences are not those listed, but:\n{differences}");
}
