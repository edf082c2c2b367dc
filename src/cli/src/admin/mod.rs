//! Commands for administrators.

use crate::{block_on, extend};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a running job more time (administrators only)
    Extend(extend::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Extend(arguments) => block_on(extend::run(arguments)),
    }
}
