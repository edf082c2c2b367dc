//! Finds the job's running steps, and visits their runners.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::error::Result;
use crate::job::Job;
use crate::peers::Peers;
use crate::peers::listener::Purpose;
use crate::step::messages::{Answer, StepHere, ToManager, Visit};

const PAUSE: Duration = Duration::from_millis(50);

pub struct Steps {
    pub peers: Peers,
}

/// A runner that has answered.
pub struct Visited {
    pub node: usize,
    pub step: StepHere,
    pub stream: TcpStream,
}

impl Steps {
    pub fn of(job: &Job) -> Result<Self> {
        Ok(Self { peers: Peers::of(job)? })
    }

    pub async fn ask(&self, question: &ToManager) -> Result<Answer> {
        let ask = async {
            let mut head = self.peers.call(0, Purpose::Manage, &link::message(question)).await?;
            link::receive(&mut head, MAX_MESSAGE_BYTES).await
        };
        ask.await.context("the job's first node does not answer, perhaps because the job is ending")
    }

    /// Each one's nodes.
    pub async fn running(&self) -> Result<BTreeMap<u32, Vec<usize>>> {
        let Answer::Running(steps) = self.ask(&ToManager::List).await? else { bail!("the first node gave no list") };
        Ok(steps)
    }

    /// Leaves out the nodes on which the step has ended, and so is empty if it does not run.
    pub async fn visit(&self, step: u32, visit: &Visit) -> Result<Vec<Visited>> {
        // A step is granted a moment before its runners start. Until its first has tasks, none answers.
        while let Some(nodes) = self.running().await?.remove(&step) {
            let mut visited = Vec::new();
            for node in &nodes {
                if self.visit_node(*node, step, &Visit::Look).await.is_some() {
                    for node in &nodes {
                        visited.extend(self.visit_node(*node, step, visit).await);
                    }
                    return Ok(visited);
                }
            }
            sleep(PAUSE).await;
        }
        Ok(Vec::new())
    }

    pub async fn visit_node(&self, node: usize, step: u32, visit: &Visit) -> Option<Visited> {
        let mut stream = self.peers.call(node, Purpose::Visit { step }, &link::message(visit)).await.ok()?;
        Some(Visited { node, step: link::receive(&mut stream, MAX_MESSAGE_BYTES).await.ok()?, stream })
    }
}
