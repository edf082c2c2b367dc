//! The commands that show and change the queue, and those that reach into a job.

pub mod api;
mod cancel;
mod change;
pub mod client;
mod edit;
pub mod forward;
pub mod history;
mod launcher;
pub mod logs;
pub mod pods;
mod rights;
mod script;
pub mod shell;
mod shrink;
mod suspend;
mod tasks;
mod tokens;
mod trial;

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use hpcq_slurm::edit::Edit;
use hpcq_slurm::options::{Error, Syntax, Warning};
use hpcq_slurm::query::{
    Caller, Given, events, output, sacct, sacctmgr, saldo, saldo_report, scancel, scontrol, seff, sinfo, sprio, squeue,
    sreport, sshare, sstat,
};
use jiff::Zoned;

use self::client::Queue;
use crate::console::{Words, print, say};
use crate::help;
use crate::runtime::block_on;

#[derive(clap::Subcommand, strum::EnumIter)]
pub enum Tool {
    /// List jobs in the queue
    Squeue(Words),
    /// List partitions and their nodes
    Sinfo(Words),
    /// Cancel jobs
    Scancel(Words),
    /// Show and change jobs, nodes, partitions and reservations
    Scontrol(Words),
    /// List past and present jobs, with their steps and what they used
    Sacct(Words),
    /// Show what running steps have used so far
    Sstat(Words),
    /// Show the fair share tree
    Sshare(Words),
    /// Show the parts of waiting jobs' priorities
    Sprio(Words),
    /// Show accounts' balances, or their use by day
    Saldo(Words),
    /// Show and change accounts, their users and QOSes; show nodes' outages
    Sacctmgr(Words),
    /// Report what the cluster, accounts and users have used
    Sreport(Words),
    /// Show how well a job was sized, and what to ask for next time
    Seff(Words),
}

impl Tool {
    /// Its options, and what it was given.
    pub fn parts(&self) -> (&'static Syntax, &Words) {
        match self {
            Self::Squeue(words) => (&squeue::SYNTAX, words),
            Self::Sinfo(words) => (&sinfo::SYNTAX, words),
            Self::Scancel(words) => (&scancel::SYNTAX, words),
            Self::Scontrol(words) => (&scontrol::SYNTAX, words),
            Self::Sacct(words) => (&sacct::SYNTAX, words),
            Self::Sstat(words) => (&sstat::SYNTAX, words),
            Self::Sshare(words) => (&sshare::SYNTAX, words),
            Self::Sprio(words) => (&sprio::SYNTAX, words),
            Self::Saldo(words) => (&saldo::SYNTAX, words),
            Self::Sacctmgr(words) => (&sacctmgr::SYNTAX, words),
            Self::Sreport(words) => (&sreport::SYNTAX, words),
            Self::Seff(words) => (&seff::SYNTAX, words),
        }
    }
}

pub fn run(tool: &Tool) -> ExitCode {
    block_on(execute(tool)).unwrap_or_else(|error| {
        let command = tool.parts().0.command;
        let Some(known) = error.downcast_ref::<Error>() else {
            say(command, format_args!("error: {error:#}"));
            return ExitCode::FAILURE;
        };
        client::report(command, known);
        known.exit_code.into()
    })
}

async fn execute(tool: &Tool) -> anyhow::Result<ExitCode> {
    let (syntax, Words { words }) = tool.parts();
    let warn = |warning: Warning| say(syntax.command, format_args!("Warning: {warning}"));
    let variables = std::env::vars_os().map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut caller = Caller { namespace: String::new(), now: Zoned::now(), variables: variables.flatten().collect() };
    let mut warnings = Vec::new();
    let given = Given::parse(syntax, words, &caller.variables, &mut warnings)?;
    warnings.into_iter().for_each(warn);
    let edit = match tool {
        _ if ["help", "usage", "version"].iter().any(|key| given.has(key)) => None,
        Tool::Sacctmgr(_) => Edit::of_sacctmgr(&given)?,
        Tool::Scontrol(_) => Edit::of_scontrol(&given)?,
        _ => None,
    };
    if edit.is_none()
        && let Some(text) = without_cluster(tool, &given, &caller)?
    {
        print(&text)?;
        return Ok(ExitCode::SUCCESS);
    }
    let queue = Queue { command: syntax.command, ..Queue::connect().await? };
    caller.namespace = queue.client.default_namespace().into();
    match tool {
        _ if !given.has("verbose") => {}
        Tool::Scancel(_) | Tool::Seff(_) => {}
        Tool::Squeue(_) | Tool::Sinfo(_) | Tool::Sprio(_) if !given.wants_document() => {
            print(&output::options(&given))?
        }
        _ => say(syntax.command, output::options(&given).trim_end()),
    }
    print(&output::heading(&queue, syntax, &given).await?)?;
    if let Some(edit) = edit {
        return edit::run(&queue, syntax.command, &edit, &given, &caller).await;
    }
    loop {
        let text = match tool {
            Tool::Scancel(_) => return cancel::scancel(&queue, &given, &caller).await,
            Tool::Scontrol(_) => return change::scontrol(&queue, &given, &caller).await,
            Tool::Squeue(_) => squeue::print(&queue, &given, &caller).await?,
            Tool::Sinfo(_) => sinfo::print(&queue, &given, &caller).await?,
            Tool::Sprio(_) => sprio::print(&queue, &given, &caller).await?,
            Tool::Sshare(_) => sshare::print(&queue, &given, &caller).await?,
            Tool::Sreport(_) => sreport::print(&queue, &given, &caller).await?,
            Tool::Seff(_) => seff::print(&queue, &given, &caller).await?,
            Tool::Saldo(_) if given.has("report") => saldo_report::print(&queue, &given, &caller).await?,
            Tool::Saldo(_) => saldo::print(&queue, &given, &caller).await?,
            Tool::Sacctmgr(_) if events::is_asked(&given) => events::print(&queue, &given, &caller).await?,
            Tool::Sacctmgr(_) => {
                let mut show = sacctmgr::Sacctmgr::new(&given)?;
                if show.has_descriptions {
                    show.descriptions = edit::descriptions(&queue.client, show.is_of_qoses()).await;
                }
                show.print(&queue, &caller).await?
            }
            Tool::Sacct(_) => return stream_sacct(&queue, &given, &caller, warn).await,
            Tool::Sstat(_) => {
                let processes =
                    async |task: &_, step, node: &str| launcher::processes(&queue, task, Some(step), Some(node)).await;
                sstat::print(&queue, &given, &caller, processes).await?
            }
        };
        print(&hpcq_types::bytes::printable(&text))?;
        // The blank line between two reports also finds out whether anybody still reads.
        let Some(seconds) = given.interval().filter(|_| writeln!(io::stdout()).is_ok()) else {
            return Ok(ExitCode::SUCCESS);
        };
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        caller.now = Zoned::now();
    }
}

/// Prints as the answer arrives. A reader that has gone, as `head` does, is no failure.
async fn stream_sacct(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
    warn: impl Fn(Warning),
) -> anyhow::Result<ExitCode> {
    let (mut output, mut written) = (BufWriter::new(io::stdout()), Ok(()));
    let write = |text: &str| {
        written = output.write_all(&hpcq_types::bytes::printable(text));
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let listed = sacct::print(queue, given, caller, warn, write).await;
    match written.and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => listed.map(|()| ExitCode::SUCCESS),
    }
}

fn without_cluster(tool: &Tool, given: &Given, caller: &Caller) -> Result<Option<String>, Error> {
    let usage = || help::describe_tool(tool.parts().0).render_help();
    Ok(match tool {
        Tool::Scontrol(_) if given.has("help") => Some(format!("{}\n{}\n", usage(), scontrol::COMMANDS)),
        Tool::Sacctmgr(_) if given.has("help") => Some(format!("{}\n{}\n", usage(), sacctmgr::COMMANDS)),
        Tool::Sreport(_) if given.has("help") => Some(format!("{}\n{}\n", usage(), sreport::COMMANDS)),
        Tool::Seff(_) if given.has("help") => Some(format!("{}\n{}\n", usage(), seff::OPERANDS)),
        _ if given.has("help") => Some(usage().to_string()),
        _ if given.has("usage") => Some(output::usage(tool.parts().0)),
        _ if output::parsers(given).is_some() => {
            eprintln!("Possible data_parser plugins:");
            output::parsers(given)
        }
        _ if given.has("version") => Some(hpcq_slurm::VERSION.into()),
        Tool::Sacct(_) if given.has("helpformat") => Some(sacct::fields()),
        Tool::Sstat(_) if given.has("helpformat") => Some(sstat::fields()),
        Tool::Sshare(_) if given.has("helpformat") => Some(sshare::fields()),
        Tool::Scontrol(_) => match scontrol::Command::parse(given, caller)? {
            scontrol::Command::Print(text) => Some(text),
            _ => None,
        },
        _ => None,
    })
}
