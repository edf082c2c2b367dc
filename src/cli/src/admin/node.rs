//! `hpcq node`

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use hpcq_api::node_report::NodeReport;
use hpcq_api::nodes::DRAIN;
use hpcq_client::cluster::{connect, list};
use hpcq_types::{hostlist, short_name};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};

use super::cluster::{AT_ONCE, Cluster, Installation, if_found};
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

pub async fn run(command: Command) -> Result<()> {
    let api = Api::<Node>::all(connect().await?);
    let all = list(&api, "").await?;
    match command {
        Command::Drain { nodes, reason } => drain(&api, &all, &nodes, reason.trim()).await,
        Command::Resume { nodes, installation } => resume(&Cluster::connect(&installation).await?, &all, &nodes).await,
        Command::List { unavailable, installation } => {
            show(&Cluster::connect(&installation).await?, &all, unavailable).await
        }
    }
}

async fn drain(api: &Api<Node>, all: &[Node], lists: &[String], reason: &str) -> Result<()> {
    let fits = (1..=LONGEST_REASON).contains(&reason.chars().count()) && !reason.contains(char::is_control);
    ensure!(fits, "--reason must be one line of 1 to {LONGEST_REASON} characters");
    let names = resolve(all, lists)?;
    set_drain(api, &names, Some(reason)).await?;
    say(&format!("{} drained: {reason}", hostlist::compress(&names)));
    Ok(())
}

async fn resume(cluster: &Cluster, all: &[Node], lists: &[String]) -> Result<()> {
    let names = resolve(all, lists)?;
    let health = Health::read(cluster).await?;
    set_drain(&cluster.all(), &names, None).await?;
    let drained = all.iter().filter(|node| node.annotations().contains_key(DRAIN)).map(Node::name_any).collect_vec();
    let (resumed, others): (Vec<_>, Vec<_>) = names.iter().partition(|name| drained.contains(name));
    for (names, outcome) in [(resumed, "resumed"), (others, "had not been drained")] {
        if !names.is_empty() {
            say(&format!("{} {outcome}", hostlist::compress(&names)));
        }
    }
    for node in all.iter().filter(|node| names.contains(&node.name_any())) {
        for (_, reason) in health.obstacles(node).iter().filter(|(obstacle, _)| *obstacle != Obstacle::Drained) {
            say(&format!("{} still takes no jobs: {reason}", node.name_any()));
        }
    }
    Ok(())
}

async fn show(cluster: &Cluster, all: &[Node], only_unavailable: bool) -> Result<()> {
    let health = Health::read(cluster).await?;
    let jobs = cluster.unreleased_pods().await?.into_iter().filter_map(|pod| pod.spec?.node_name).counts();
    let width = all.iter().map(|node| node.name_any().len()).max().unwrap_or(0).max("NODE".len());
    let row = |name: &str, state: &str, jobs: &str, reason: &str| {
        say(format!("{name:<width$}  {state:<8}  {jobs:>4}  {reason}").trim_end());
    };
    row("NODE", "STATE", "JOBS", "REASON");
    for node in all {
        let (obstacles, count) = (health.obstacles(node), jobs.get(&node.name_any()).copied().unwrap_or(0));
        let state = match (obstacles.first(), count) {
            (None, _) if only_unavailable => continue,
            (None, 0) => "idle",
            (None, _) => "busy",
            (Some((Obstacle::Down, _)), _) => "down",
            (Some(_), 0) => "drained",
            (Some(_), _) => "draining",
        };
        row(&node.name_any(), state, &count.to_string(), &obstacles.iter().map(|(_, reason)| reason).join("; "));
    }
    Ok(())
}

/// The whole names of the nodes in these host lists, which may give short ones.
fn resolve(all: &[Node], lists: &[String]) -> Result<Vec<String>> {
    let known = all.iter().map(Node::name_any).collect_vec();
    let whole_name = |given: String| match known.iter().filter(|name| short_name(name) == given).collect_vec()[..] {
        _ if known.contains(&given) => Ok(given),
        [only] => Ok(only.clone()),
        [] => bail!("there is no node {given}; see `hpcq node list`"),
        [first, second, ..] => bail!("{given} may mean {first} or {second}; give the whole name"),
    };
    let given = lists.iter().map(|list| hostlist::expand(list)).flatten_ok();
    let names: Vec<_> = given.map(|name| whole_name(name?)).try_collect()?;
    ensure!(!names.is_empty(), "name a node, such as gpu01");
    Ok(names)
}

pub async fn set_drain(api: &Api<Node>, names: &[String], reason: Option<&str>) -> Result<()> {
    let patch = Patch::Merge(serde_json::json!({"metadata": {"annotations": {DRAIN: reason}}}));
    let change = async |name: &String| {
        let answer = api.patch_metadata(name, &PatchParams::default(), &patch).await;
        if_found(answer).map(drop).with_context(|| format!("cannot change node {name}"))
    };
    futures::stream::iter(names).map(&change).buffer_unordered(AT_ONCE).try_collect().await
}

/// What says whether nodes take jobs, besides the nodes themselves.
pub struct Health {
    pub reports: BTreeMap<String, NodeReport>,
    draining_conditions: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Down,
    Drained,
    Cordoned,
    Unhealthy,
}

impl Health {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let reports = cluster.list::<NodeReport>().await.context("cannot list NodeReports")?;
        Ok(Self {
            reports: reports.into_iter().map(|report| (report.name_any(), report)).collect(),
            draining_conditions: cluster.settings().await?.unwrap_or_default().drain_on_conditions,
        })
    }

    /// What keeps new jobs off a node, each with its reason.
    pub fn obstacles(&self, node: &Node) -> Vec<(Obstacle, String)> {
        let holds = |name: &str| {
            let mut conditions = node.status.iter().flat_map(|status| &status.conditions).flatten();
            conditions.any(|condition| condition.type_ == name && condition.status == "True")
        };
        let cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        let unhealthy = self.reports.get(&node.name_any()).and_then(|report| report.spec.unhealthy.as_ref());
        let condition = self.draining_conditions.iter().find(|name| holds(name));
        let possible = [
            (Obstacle::Down, (!holds("Ready")).then(|| "its kubelet is not ready".to_owned())),
            (Obstacle::Drained, node.annotations().get(DRAIN).cloned()),
            (Obstacle::Cordoned, cordoned.then(|| "it is cordoned".to_owned())),
            (Obstacle::Unhealthy, unhealthy.map(|reason| format!("its health check fails: {reason}"))),
            (Obstacle::Unhealthy, condition.map(|name| format!("it has the condition {name}"))),
        ];
        possible.into_iter().filter_map(|(obstacle, reason)| Some((obstacle, reason?))).collect()
    }
}
