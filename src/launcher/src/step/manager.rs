//! The head's service to `srun` and to the commands that ask about steps.
//!
//! A step waits, and then holds its CPUs, GPUs and memory, for as long as its connection lasts.

use std::io;

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};

use super::messages::{Answer, ToManager};
use super::queue::Queue;
use super::request::{Grant, Refusal, StepRequest};

type Steps = Queue<oneshot::Sender<Grant>>;

/// The queue is in a `watch`, which wakes those who wait for it to be empty.
#[derive(Clone)]
pub struct Manager(watch::Sender<Steps>);

impl Manager {
    pub fn new(steps: Steps) -> Self {
        Self(watch::Sender::new(steps))
    }

    /// No later step gets this node. Those that wait and cannot do without it are cancelled.
    pub fn remove_node(&self, node: usize) {
        self.change(|steps| steps.remove_node(node));
    }

    pub async fn serve(self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let answer = match link::receive(&mut stream, MAX_MESSAGE_BYTES).await? {
            ToManager::Start(requests) => return self.serve_step(requests, stream).await,
            ToManager::List => Answer::Running(self.0.borrow().running().clone()),
            ToManager::Withdraw(step) => Answer::Done(self.change(|steps| steps.withdraw(step).is_some())),
            ToManager::AwaitAll => {
                let mut steps = self.0.subscribe();
                tokio::select! {
                    is_empty = async { steps.wait_for(Steps::is_empty).await.is_ok() } => Answer::Done(is_empty),
                    _ = stream.read_u8() => return Ok(()),
                }
            }
        };
        stream.write_all(&link::message(&answer)).await
    }

    async fn serve_step(&self, requests: Vec<StepRequest>, mut stream: TcpStream) -> io::Result<()> {
        let (waiter, granted) = oneshot::channel();
        let (step, grant) = match self.change(|steps| steps.submit(requests, waiter)) {
            Ok(submitted) => submitted,
            Err(refusal) => return stream.write_all(&link::message(&Answer::Refused(refusal))).await,
        };
        let outcome = async {
            let answer = match grant {
                Some(grant) => Answer::Granted(grant),
                None => {
                    stream.write_all(&link::message(&Answer::Queued(step))).await?;
                    tokio::select! {
                        grant = granted => grant.map_or(Answer::Refused(Refusal::Cancelled), Answer::Granted),
                        _ = stream.read_u8() => return Ok(()),
                    }
                }
            };
            stream.write_all(&link::message(&answer)).await?;
            stream.read_u8().await.map(drop)
        };
        let outcome = outcome.await;
        // A waiter that has just gone ends its own step in turn.
        self.change(|steps| steps.end(step)).into_iter().for_each(|(waiter, grant)| drop(waiter.send(grant)));
        outcome
    }

    fn change<Outcome>(&self, change: impl FnOnce(&mut Steps) -> Outcome) -> Outcome {
        let mut outcome = None;
        self.0.send_modify(|steps| outcome = Some(change(steps)));
        outcome.expect("send_modify calls it")
    }
}
