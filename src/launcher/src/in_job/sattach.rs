//! `sattach`: a second view of a running step's output, and a second source of its input.

use std::io::{self, Write};

use anyhow::ensure;
use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_launcher::terminal::{self, ForegroundInput, RawTerminal};
use hpcq_slurm::in_job::commands::CommandLine;
use hpcq_slurm::options::Error;
use hpcq_types::hostlist;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;

use super::steps::{Steps, Visited};
use crate::error::Result;
use crate::job::Job;
use crate::step::messages::{Visit, Watched};
use crate::tasks::output::QuitOnBrokenPipe;
use crate::tasks::relay::labelled;

/// Returns the highest exit code of the step's tasks.
pub async fn run(
    CommandLine { settings, target, .. }: &CommandLine,
    job: &Job,
    steps: &Steps,
    complain: &impl Fn(String),
) -> Result<i32> {
    let step = target.step.unwrap_or(0);
    ensure!(job.has_script() || step > 0, "step 0 is the job's own command, whose output hpcq logs -f follows");
    let visit =
        if settings.has("layout") { Visit::Look } else { Visit::Attach { input_rank: settings.count("input-filter") } };
    let visited = steps.visit(step, &visit).await?;
    let Some(first) = visited.first().map(|first| first.step.clone()) else {
        let headline = "error: Could not get job step info: Invalid job id specified";
        return Err(Error::new(headline, format!("step {step} does not run; squeue -s lists those that do")).into());
    };
    if settings.has("layout") {
        return Ok(io::stdout().write_all(layout(&visited, job).as_bytes()).map(|()| 0)?);
    }
    ensure!(first.has_terminal || !settings.has("pty"), "the step has no terminal, since its srun had no --pty");
    let _terminal = settings.has("pty").then(RawTerminal::enter);
    let ((sender, mut inbox), mut writers) = (mpsc::channel(1), Vec::new());
    for Visited { stream, .. } in visited {
        let (reader, writer) = stream.into_split();
        tokio::spawn(read(reader, sender.clone()));
        writers.push(writer);
    }
    drop(sender);
    let mut input = terminal::read_ahead(Some(Box::new(ForegroundInput)))?;
    tokio::spawn(async move {
        // The end of this input is not the tasks', which `srun` still feeds.
        while let Some(chunk) = input.recv().await.filter(|chunk| !chunk.is_empty()) {
            for writer in &mut writers {
                let _ = writer.write_all(&link::frame(&chunk)).await;
            }
        }
        std::future::pending::<()>().await;
    });

    let (width, mut highest) = (first.task_count.saturating_sub(1).to_string().len(), 0);
    while let Some((watched, mut chunk)) = inbox.recv().await {
        match watched {
            Watched::Output { rank, is_error } => {
                if settings
                    .count(if is_error { "error-filter" } else { "output-filter" })
                    .is_some_and(|only| only != rank)
                {
                    continue;
                }
                if settings.has("label") && !chunk.is_empty() {
                    chunk = labelled(&format!("{rank:width$}: "), &chunk);
                }
                let mut output = QuitOnBrokenPipe(io::stdout());
                if is_error {
                    io::stderr().write_all(&chunk)
                } else {
                    output.write_all(&chunk).and_then(|()| output.flush())
                }?;
            }
            Watched::Exited { exit_code: 0, .. } => {}
            Watched::Exited { rank, exit_code } => {
                highest = exit_code.max(highest);
                complain(format!("error: task {rank} exited with exit code {exit_code}"));
            }
            Watched::Skipped if settings.has("quiet") => {}
            Watched::Skipped => {
                complain("warning: some output came faster than it was read, and is left out here".into())
            }
        }
    }
    Ok(highest)
}

async fn read(reader: OwnedReadHalf, sender: mpsc::Sender<(Watched, Vec<u8>)>) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    loop {
        let watched = link::receive(&mut reader, MAX_MESSAGE_BYTES).await?;
        let has_bytes = matches!(watched, Watched::Output { .. });
        let chunk = if has_bytes { link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await? } else { Vec::new() };
        let _ = sender.send((watched, chunk)).await;
    }
}

fn layout(visited: &[Visited], job: &Job) -> String {
    let names = Vec::from_iter(visited.iter().map(|visited| &job.nodes[visited.node]));
    let tasks: usize = visited.iter().map(|visited| visited.step.ranks.len()).sum();
    let mut text =
        format!("Job step layout:\n\t{tasks} tasks, {} nodes ({})\n\n", names.len(), hostlist::compress(&names));
    for (index, (name, Visited { step, .. })) in names.iter().zip(visited).enumerate() {
        let ranks: String = step.ranks.iter().map(|rank| format!("{rank} ")).collect();
        text += &format!("\tNode {index} ({name}), {} task(s): {ranks}\n", step.ranks.len());
    }
    text
}
