//! What `scancel` and `scontrol` run inside a job, to reach its steps and processes.

use std::io::{self, Write};

use anyhow::Context;
use hpcq_protocol::history::StepId;
use rustix::process::{Pid, Signal};
use tokio::io::AsyncReadExt;

use super::steps::Steps;
use crate::error::Result;
use crate::job::Job;
use crate::paths::Paths;
use crate::peers::listener::Purpose;
use crate::step::messages::{Answer, ToManager, ToRunner, Visit};
use crate::step::registry::{self, Entry};
use crate::tasks::processes;

const NO_SUCH_STEP: i32 = 3;
const MOST_NOTICE_BYTES: usize = 512;

fn step_named(text: &str) -> Result<StepId> {
    if text == "batch" {
        Ok(StepId::Batch)
    } else {
        text.parse().map(StepId::Number).context("a step is a number, or batch")
    }
}

/// With no signal, it cancels the step.
pub async fn signal_step(step: &str, signal: Option<&str>, paths: &Paths) -> Result<i32> {
    let job = Job::read(paths)?;
    let signal = signal.map(str::parse::<i32>).transpose().context("a signal is a number")?;
    let steps = Steps::of(&job)?;
    let is_found = match (step_named(step)?, job.has_script()) {
        (StepId::Batch, true) | (StepId::Number(0), false) => {
            for node in 0..if job.has_script() { 1 } else { job.nodes.len() } {
                let purpose = Purpose::Signal { number: signal.unwrap_or(Signal::KILL.as_raw()) };
                let _ = steps.peers.call(node, purpose, &[]).await?.read_u8().await;
            }
            true
        }
        (StepId::Number(step), _) => {
            let order =
                signal.filter(|number| *number != Signal::KILL.as_raw()).map_or(ToRunner::Cancel, ToRunner::Signal);
            matches!(order, ToRunner::Cancel)
                && matches!(steps.ask(&ToManager::Withdraw(step)).await?, Answer::Done(true))
                || !steps.visit(step, &Visit::Order(order)).await?.is_empty()
        }
        _ => false,
    };
    Ok(if is_found { 0 } else { NO_SUCH_STEP })
}

/// The text goes to the script's errors, or in a job that has none to each `srun`'s.
pub async fn notify(text: &str, paths: &Paths) -> Result<i32> {
    let job = Job::read(paths)?;
    let (steps, text) =
        (Steps::of(&job)?, text[..text.floor_char_boundary(MOST_NOTICE_BYTES)].replace(char::is_control, " "));
    let _ = steps.peers.call(0, Purpose::Notify { text: text.clone() }, &[]).await?.read_u8().await;
    if job.has_script() && registry::all(paths).iter().all(|entry| entry.step != StepId::Batch) {
        for (step, nodes) in steps.running().await? {
            steps
                .visit_node(nodes.first().copied().unwrap_or(0), step, &Visit::Order(ToRunner::Notice(text.clone())))
                .await;
        }
    }
    Ok(0)
}

/// Prints a line for each process on this node: its id, its step, and if it is a task its place here and its rank.
pub fn list_pids(step: Option<&str>, paths: &Paths) -> Result<i32> {
    let (wanted, mut text) = (step.map(step_named).transpose()?, String::new());
    for Entry { step, parent, tasks } in
        registry::all(paths).into_iter().filter(|entry| wanted.is_none_or(|step| step == entry.step))
    {
        let step = if let StepId::Number(number) = step { number.to_string() } else { "batch".into() };
        let pid = |id: u32| Pid::from_raw(id as i32);
        let alive = processes::children_of(pid(parent).as_slice());
        for (local_id, (id, rank)) in tasks.into_iter().enumerate() {
            let Some(task) = pid(id).filter(|task| alive.contains(task)) else { continue };
            text += &format!("{id} {step} {local_id} {rank}\n");
            for other in processes::descendants(&[task], |_| true) {
                text += &format!("{} {step} - -\n", other.as_raw_nonzero());
            }
        }
    }
    io::stdout().write_all(text.as_bytes())?;
    Ok(if text.is_empty() && wanted.is_some() { NO_SUCH_STEP } else { 0 })
}
