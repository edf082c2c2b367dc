//! `hpcq node`

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use hpcq_api::node_report::NodeReport;
use hpcq_api::nodes::DRAIN;
use hpcq_client::cluster::{self, list, plain};
use hpcq_types::hostlist;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};

use super::installation::{AT_ONCE, Installation, unreleased_pods};
use super::text::say;

const LONGEST_REASON: usize = 256;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep new jobs off nodes; running jobs carry on
    Drain {
        /// Names or host lists, such as gpu[01-04]
        #[arg(required = true)]
        nodes: Vec<String>,
        /// Why; users see it
        #[arg(short, long)]
        reason: String,
    },
    /// Let drained nodes take jobs again
    Resume {
        /// Names or host lists, such as gpu[01-04]
        #[arg(required = true)]
        nodes: Vec<String>,
        #[command(flatten)]
        installation: Installation,
    },
    /// Show each node's state, its number of jobs, and why it takes none
    List {
        /// Show only the nodes that take no new jobs
        #[arg(long)]
        unavailable: bool,
        #[command(flatten)]
        installation: Installation,
    },
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    let client = cluster::connect().await?;
    let all = list(&Api::<Node>::all(client.clone()), "").await?;
    match command {
        Command::Drain { nodes, reason } => {
            let reason = reason.trim();
            let fits = (1..=LONGEST_REASON).contains(&reason.chars().count()) && !reason.contains(char::is_control);
            ensure!(fits, "--reason must be one line of 1 to {LONGEST_REASON} characters");
            let names = resolve(&all, &nodes)?;
            set_drain(&client, &names, Some(reason)).await?;
            say(&format!("{} drained: {reason}", hostlist::compress(&names)));
        }
        Command::Resume { nodes, installation } => {
            let names = resolve(&all, &nodes)?;
            let health = Health::read(&client, &installation).await?;
            set_drain(&client, &names, None).await?;
            let was_drained = |name: &String| {
                all.iter().any(|node| node.name_any() == *name && node.annotations().contains_key(DRAIN))
            };
            let (resumed, others): (Vec<_>, Vec<_>) = names.iter().cloned().partition(was_drained);
            for (names, outcome) in [(resumed, "resumed"), (others, "had not been drained")] {
                if !names.is_empty() {
                    say(&format!("{} {outcome}", hostlist::compress(&names)));
                }
            }
            for node in all.iter().filter(|node| names.contains(&node.name_any())) {
                for obstacle in health.obstacles(node).iter().filter(|obstacle| obstacle.kind != Kind::Drained) {
                    say(&format!("{} still takes no jobs: {}", node.name_any(), obstacle.reason));
                }
            }
        }
        Command::List { unavailable, installation } => show(&client, &all, &installation, unavailable).await?,
    }
    Ok(())
}

/// Whole names, for names that may be short. Fails before any node is changed.
fn resolve(all: &[Node], lists: &[String]) -> anyhow::Result<Vec<String>> {
    let (known, mut names): (Vec<_>, _) = (all.iter().map(ResourceExt::name_any).collect(), Vec::new());
    for list in lists {
        for given in hostlist::expand(list)? {
            let short: Vec<_> = known.iter().filter(|name| hpcq_types::short_name(name) == given).collect();
            names.push(match short[..] {
                _ if known.contains(&given) => given,
                [only] => only.clone(),
                [] => bail!("there is no node {given}; see `hpcq node list`"),
                [first, second, ..] => bail!("{given} may mean {first} or {second}; give the whole name"),
            });
        }
    }
    ensure!(!names.is_empty(), "name a node, such as gpu01");
    Ok(names)
}

pub async fn set_drain(client: &Client, names: &[String], reason: Option<&str>) -> anyhow::Result<()> {
    let (nodes, parameters) = (Api::<Node>::all(client.clone()), PatchParams::default());
    let patch = Patch::Merge(serde_json::json!({"metadata": {"annotations": {DRAIN: reason}}}));
    let change = async |name: &String| match nodes.patch_metadata(name, &parameters, &patch).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        answer => answer.map(drop).map_err(plain).with_context(|| format!("cannot change node {name}")),
    };
    futures::stream::iter(names).map(&change).buffer_unordered(AT_ONCE).try_collect().await
}

/// What says whether nodes take jobs, besides the nodes themselves.
pub struct Health {
    pub reports: BTreeMap<String, NodeReport>,
    draining_conditions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Down,
    Drained,
    Cordoned,
    Unhealthy,
}

pub struct Obstacle {
    pub kind: Kind,
    pub reason: String,
}

impl Health {
    pub async fn read(client: &Client, installation: &Installation) -> anyhow::Result<Self> {
        let reports = list(&Api::<NodeReport>::all(client.clone()), "").await.context("cannot list NodeReports")?;
        Ok(Self {
            reports: reports.into_iter().map(|report| (report.name_any(), report)).collect(),
            draining_conditions: installation.settings(client).await?.unwrap_or_default().drain_on_conditions,
        })
    }

    pub fn obstacles(&self, node: &Node) -> Vec<Obstacle> {
        let holds = |name: &str| {
            let mut conditions = node.status.iter().flat_map(|status| &status.conditions).flatten();
            conditions.any(|condition| condition.type_ == name && condition.status == "True")
        };
        let cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        let unhealthy = self.reports.get(&node.name_any()).and_then(|report| report.spec.unhealthy.as_ref());
        let condition = self.draining_conditions.iter().find(|name| holds(name));
        let possible = [
            (Kind::Down, (!holds("Ready")).then(|| "its kubelet is not ready".to_owned())),
            (Kind::Drained, node.annotations().get(DRAIN).cloned()),
            (Kind::Cordoned, cordoned.then(|| "it is cordoned".to_owned())),
            (Kind::Unhealthy, unhealthy.map(|reason| format!("its health check fails: {reason}"))),
            (Kind::Unhealthy, condition.map(|name| format!("it has the condition {name}"))),
        ];
        possible.into_iter().filter_map(|(kind, reason)| Some(Obstacle { kind, reason: reason? })).collect()
    }
}

async fn show(client: &Client, all: &[Node], installation: &Installation, unavailable: bool) -> anyhow::Result<()> {
    let health = Health::read(client, installation).await?;
    let mut jobs = BTreeMap::<String, usize>::new();
    for node in unreleased_pods(client).await?.into_iter().filter_map(|pod| pod.spec?.node_name) {
        *jobs.entry(node).or_default() += 1;
    }
    let width = all.iter().map(|node| node.name_any().len()).max().unwrap_or(0).max("NODE".len());
    let row = |name: &str, state: &str, jobs: &str, reason: &str| {
        say(format!("{name:<width$}  {state:<8}  {jobs:>4}  {reason}").trim_end());
    };
    row("NODE", "STATE", "JOBS", "REASON");
    for node in all {
        let (obstacles, count) = (health.obstacles(node), jobs.get(&node.name_any()).copied().unwrap_or(0));
        let state = match (obstacles.first().map(|obstacle| obstacle.kind), count) {
            (None, _) if unavailable => continue,
            (None, 0) => "idle",
            (None, _) => "busy",
            (Some(Kind::Down), _) => "down",
            (Some(_), 0) => "drained",
            (Some(_), _) => "draining",
        };
        let reasons: Vec<_> = obstacles.into_iter().map(|obstacle| obstacle.reason).collect();
        row(&node.name_any(), state, &count.to_string(), &reasons.join("; "));
    }
    Ok(())
}
