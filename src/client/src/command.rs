//! The subcommands that any user may run, and how a program chooses one.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use hpcq_slurm::in_job::commands::Program as InJob;

use crate::console::Words;
use crate::interactive::in_pod;
use crate::runtime::block_on;
use crate::{batch, completions, interactive, queue, topology, why};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Submit a batch script, with Slurm's options
    Sbatch(Words),
    /// Run a program in a new job, or as a step of one that runs
    Srun(Words),
    /// Hold a job for as long as a shell or a command runs on this machine
    Salloc(Words),
    /// Show a running step's output, and give it input
    Sattach(Words),
    /// Copy a file to each of a job's nodes
    Sbcast(Words),
    /// Wait until none of a job's steps runs or waits
    Swait(Words),
    /// List, edit or install your crontab, whose entries run as jobs
    Scrontab(batch::scrontab::Arguments),
    /// Print the HpcJob that sbatch would submit, with no cluster
    Convert(Words),
    #[command(flatten)]
    Queue(queue::Tool),
    /// Print a job's output
    Logs(queue::logs::Arguments),
    /// Open a shell, or run a command, in a running job
    Shell(queue::shell::Arguments),
    /// Reach a running job's ports from this machine
    Forward(queue::forward::Arguments),
    /// Say why a job waits and what would start it sooner, or why it waited and how it ended
    Why(why::Arguments),
    /// Print the queue API's raw answer for a path, such as /v1/jobs
    Api(queue::api::Arguments),
    /// Draw a node's sockets, NUMA nodes, cores and GPUs
    Topology(topology::Arguments),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Arguments),
}

/// `Program` is the whole command line's parser, which may have more subcommands than these.
pub fn run<Program: Parser>(command: Command) -> ExitCode {
    exit_code(match command {
        Command::Sbatch(words) => return batch::sbatch::run(words),
        Command::Srun(words) => return interactive::run(interactive::Program::Srun, words),
        Command::Salloc(words) => return interactive::run(interactive::Program::Salloc, words),
        Command::Sattach(words) => return in_pod::run(InJob::Sattach, words),
        Command::Sbcast(words) => return in_pod::run(InJob::Sbcast, words),
        Command::Swait(words) => return in_pod::run(InJob::Swait, words),
        Command::Scrontab(arguments) => return batch::scrontab::run(arguments),
        Command::Convert(words) => return batch::convert::run(words),
        Command::Queue(tool) => return queue::run(&tool),
        Command::Logs(arguments) => block_on(queue::logs::run(arguments)),
        Command::Shell(arguments) => block_on(queue::shell::run(arguments)),
        Command::Forward(arguments) => block_on(queue::forward::run(arguments)),
        Command::Why(arguments) => block_on(why::run(arguments)),
        Command::Api(arguments) => block_on(queue::api::run(arguments)),
        Command::Topology(arguments) => topology::run(arguments),
        Command::Completions(arguments) => completions::run(arguments, Program::command()),
    })
}

/// Prints the error, if there is one.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // Its reader may have gone, as with `2>&1 | head`.
    let _ = writeln!(std::io::stderr(), "hpcq: {error:#}");
    ExitCode::FAILURE
}

/// A link that has a subcommand's name, such as `sbatch`, runs that subcommand.
pub fn parse<Program: Parser>() -> Program {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let name = words.first().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or_default().to_owned();
    let mut command = Program::command();
    if command.find_subcommand(&name).is_some() {
        words.splice(..1, ["hpcq".into(), name.into()]);
    } else if name == "kubectl-hpcq" {
        command = command.bin_name("kubectl hpcq");
    }
    Program::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
}
