//! Commands for administrators.

mod adjust;
mod claims;
mod cluster;
mod doctor;
mod ledger;
mod node;
mod pin_volume;
mod shutdown;
mod text;
mod user;

use hpcq_client::extend;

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
    /// Give back what ended jobs were charged (administrators only)
    Refund(adjust::Refund),
    /// Add to what an account has consumed, or take off it (administrators only)
    Adjust(adjust::Adjust),
    /// Back up and restore the record of usage (administrators only)
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Check the cluster, and say how to mend what is wrong (administrators only)
    Doctor(doctor::Arguments),
    /// Stop and charge every running job, then stop the controller (administrators only)
    Shutdown(shutdown::Arguments),
    /// Tie the history server's own volume to this node
    #[command(hide = true)]
    PinVolume(pin_volume::Arguments),
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Extend(arguments) => extend::run(arguments).await,
        Command::User(command) => user::run(command).await,
        Command::Node(command) => node::run(command).await,
        Command::Refund(arguments) => adjust::refund(arguments).await,
        Command::Adjust(arguments) => adjust::adjust(arguments).await,
        Command::Ledger(command) => ledger::run(command).await,
        Command::Doctor(arguments) => doctor::run(arguments).await,
        Command::Shutdown(arguments) => shutdown::run(arguments).await,
        Command::PinVolume(arguments) => pin_volume::run(arguments).await,
    }
}
