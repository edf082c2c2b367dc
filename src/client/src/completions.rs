//! `hpcq completions`

use anyhow::Context;
use clap::Arg;
use clap_complete::Shell;
use hpcq_slurm::in_job::commands::Program as InJob;
use strum::IntoEnumIterator;

use crate::interactive::Program;
use crate::queue::Tool;
use crate::{console, help};

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
    /// A command that is run through a link of its own name, such as sbatch; by default hpcq itself
    command: Option<String>,
}

pub fn run(arguments: Arguments, mut hpcq: clap::Command) -> anyhow::Result<()> {
    // These read their own options, so clap has to be told of them.
    let batch = ["sbatch", "convert"].map(help::describe);
    let interactive = [Program::Srun, Program::Salloc].map(help::describe_interactive);
    let in_job = [InJob::Sattach, InJob::Sbcast, InJob::Swait].map(InJob::syntax);
    let tools = Tool::iter().map(|tool| tool.parts().0).chain(in_job).map(help::describe_tool);
    for described in batch.into_iter().chain(tools).chain(interactive) {
        let name = described.get_name().to_owned();
        hpcq = hpcq.mut_subcommand(name, |plain| described.about(plain.get_about().cloned().unwrap_or_default()));
    }
    let words = ["show", "hold", "release", "requeue", "requeuehold", "update", "ping"];
    let things = ["job", "node", "partition", "reservation", "config", "hostnames", "hostlist"];
    let operands = [Arg::new("command").value_parser(words), Arg::new("entity").value_parser(things)];
    let hpcq = hpcq.mut_subcommand("scontrol", |scontrol| scontrol.args(operands));
    let mut command = match &arguments.command {
        Some(name) => hpcq.find_subcommand(name).with_context(|| format!("hpcq has no command {name:?}"))?.clone(),
        None => hpcq,
    };
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(arguments.shell, &mut command, name, &mut script);
    Ok(console::print(&String::from_utf8(script)?)?)
}
