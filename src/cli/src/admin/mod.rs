//! Commands for administrators.

mod claims;
mod doctor;
mod installation;
mod ledger;
mod node;
mod shutdown;
mod text;
mod user;

use hpcq_client::extend;
use hpcq_client::runtime::block_on;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a running job more time (administrators only)
    Extend(extend::Arguments),
    /// Set up a user's namespace, identity, rights and storage (administrators only)
    #[command(subcommand)]
    User(user::Command),
    /// Drain, resume and list nodes (administrators only)
    #[command(subcommand)]
    Node(node::Command),
    /// Back up and restore the record of usage (administrators only)
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Check the cluster, and say how to mend what is wrong (administrators only)
    Doctor(doctor::Arguments),
    /// Stop and charge every running job, then stop the controller (administrators only)
    Shutdown(shutdown::Arguments),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Extend(arguments) => block_on(extend::run(arguments)),
        Command::User(command) => block_on(user::run(command)),
        Command::Node(command) => block_on(node::run(command)),
        Command::Ledger(command) => block_on(ledger::run(command)),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::Shutdown(arguments) => block_on(shutdown::run(arguments)),
    }
}
