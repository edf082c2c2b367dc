//! `hpcq srun` and `hpcq salloc`: jobs that last as long as the command that asked for them.

mod allocation;
mod connection;
mod files;
pub mod in_pod;
mod invocation;
mod output;
mod queueing;
mod salloc;
mod srun;
mod step;

use std::process::ExitCode;

pub use hpcq_slurm::interactive::Program;
use hpcq_slurm::options::Error;
use rustix::process::Signal;

use self::invocation::Invocation;
use crate::batch::{prepare, sbatch};
use crate::console::Words;
use crate::runtime::block_on;

pub fn run(program: Program, Words { words }: Words) -> ExitCode {
    let (name, mut warnings) = (program.syntax().command, Vec::new());
    let invocation = Invocation::read(program, &words, &mut warnings);
    if !invocation.as_ref().is_ok_and(|read| read.as_ref().is_none_or(|read| read.has("quiet"))) {
        prepare::warn(name, warnings);
    }
    match invocation.map_err(anyhow::Error::from).and_then(|read| read.as_ref().map_or(Ok(0), carry_out)) {
        Ok(code) => code.into(),
        Err(error) => {
            let error = error.downcast().unwrap_or_else(|error| Error::new(format!("error: {error:#}"), ""));
            prepare::fail(name, &program.reword(error))
        }
    }
}

fn carry_out(invocation: &Invocation) -> anyhow::Result<u8> {
    if let Some(job) = invocation.job.as_ref().filter(|_| invocation.has("test-only")) {
        return block_on(sbatch::estimate("srun", &job.object, &invocation.line.settings)).map(|_| 0);
    }
    block_on(async {
        let kinds = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
        let mut signals = hpcq_launcher::signals::listen(&kinds)?;
        match invocation.line.program {
            Program::Srun => srun::run(invocation, &mut signals).await,
            Program::Salloc => salloc::run(invocation, &mut signals).await,
        }
    })
}
