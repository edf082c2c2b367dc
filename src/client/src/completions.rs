//! `hpcq completions`

use anyhow::Context;
use clap::Arg;
use clap_complete::Shell;

use crate::interactive::Program;
use crate::{console, help};

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
    /// A command that is run through a link of its own name, such as sbatch; by default hpcq itself
    command: Option<String>,
}

pub fn run(arguments: Arguments, hpcq: clap::Command) -> anyhow::Result<()> {
    // These read their own options, so clap has to be told of them.
    let describe = |hpcq: clap::Command, name| {
        hpcq.mut_subcommand(name, |plain| help::describe(name).about(plain.get_about().cloned().unwrap_or_default()))
    };
    let hpcq = ["sbatch", "convert"].into_iter().fold(hpcq, describe);
    let hpcq = crate::queue::Tool::ALL.map(crate::queue::Tool::syntax).into_iter().fold(hpcq, |hpcq, syntax| {
        hpcq.mut_subcommand(syntax.command, |plain| {
            help::describe_tool(syntax).about(plain.get_about().cloned().unwrap_or_default())
        })
    });
    let hpcq = [Program::Srun, Program::Salloc].into_iter().fold(hpcq, |hpcq, program| {
        hpcq.mut_subcommand(program.syntax().command, |plain| {
            help::describe_interactive(program).about(plain.get_about().cloned().unwrap_or_default())
        })
    });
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
