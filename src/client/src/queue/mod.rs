//! The commands that show and change the queue, and those that reach into a job.

pub mod api;
mod cancel;
mod change;
pub mod client;
pub mod forward;
pub mod logs;
pub mod pods;
pub mod shell;
mod token;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use hpcq_api::queue::{AccountList, ShareList};
use hpcq_protocol::records::{Balance, Record};
use hpcq_slurm::options::{Error, Syntax};
use hpcq_slurm::query::{Caller, Given, sacct, sacctmgr, saldo, scancel, scontrol, sinfo, sprio, squeue, sshare};
use jiff::Zoned;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;

use self::client::Queue;
use crate::console::{Words, print, say};
use crate::help;
use crate::runtime::block_on;

/// The most arrays in one label selector, which keeps it short enough for any proxy.
const ARRAYS_AT_ONCE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Squeue,
    Sinfo,
    Scancel,
    Scontrol,
    Sacct,
    Sacctmgr,
    Sshare,
    Sprio,
    Saldo,
}

impl Tool {
    pub const ALL: [Self; 9] = [
        Self::Squeue,
        Self::Sinfo,
        Self::Scancel,
        Self::Scontrol,
        Self::Sacct,
        Self::Sacctmgr,
        Self::Sshare,
        Self::Sprio,
        Self::Saldo,
    ];

    pub fn syntax(self) -> &'static Syntax {
        match self {
            Self::Squeue => &squeue::SYNTAX,
            Self::Sinfo => &sinfo::SYNTAX,
            Self::Scancel => &scancel::SYNTAX,
            Self::Scontrol => &scontrol::SYNTAX,
            Self::Sacct => &sacct::SYNTAX,
            Self::Sacctmgr => &sacctmgr::SYNTAX,
            Self::Sshare => &sshare::SYNTAX,
            Self::Sprio => &sprio::SYNTAX,
            Self::Saldo => &saldo::SYNTAX,
        }
    }
}

pub fn run(tool: Tool, Words { words }: Words) -> ExitCode {
    block_on(execute(tool, words)).unwrap_or_else(|error| {
        let known = error.downcast_ref::<Error>();
        say(tool.syntax().command, known.map_or_else(|| format!("error: {error:#}"), Error::to_string));
        known.map_or(1, |error| error.exit_code).into()
    })
}

async fn execute(tool: Tool, words: Vec<String>) -> anyhow::Result<ExitCode> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut caller = Caller { namespace: String::new(), now: Zoned::now(), variables: variables.collect() };
    let mut warnings = Vec::new();
    let given = Given::parse(tool.syntax(), &words, &caller.variables, &mut warnings)?;
    warnings.iter().for_each(|warning| say(tool.syntax().command, format_args!("Warning: {warning}")));
    if let Some(text) = without_cluster(tool, &given, &caller)? {
        print(&text)?;
        return Ok(ExitCode::SUCCESS);
    }
    let queue = Queue::connect().await?;
    caller.namespace = queue.client.default_namespace().into();
    loop {
        let text = match tool {
            Tool::Scancel => return cancel::scancel(&queue, &given, &caller).await,
            Tool::Scontrol => return change::scontrol(&queue, &given, &caller).await,
            Tool::Squeue => {
                let command = squeue::Squeue::new(&given, &caller)?;
                let mut records = queue.records(&command.ids(), command.needs_finished()).await?;
                if command.needs_private() {
                    queue.add_private(&mut records).await?;
                }
                command.print(records, &caller)?
            }
            Tool::Sacct => {
                let command = sacct::Sacct::new(&given, &caller)?;
                command.warnings.iter().for_each(|warning| say("sacct", format_args!("Warning: {warning}")));
                let mut records = queue.records(&command.ids(), true).await?;
                if command.needs_pods() {
                    add_task_times(&queue, &mut records, &caller).await?;
                }
                if command.needs_private() {
                    queue.add_private(&mut records).await?;
                }
                command.print(records, &caller)
            }
            Tool::Sacctmgr => sacctmgr::Sacctmgr::new(&given)?.print(queue.get("policy").await?, &caller),
            Tool::Sinfo => sinfo::Sinfo::new(&given)?.print(queue.get("cluster").await?, &caller),
            Tool::Sprio => {
                let command = sprio::Sprio::new(&given, &queue.get("config").await?, &caller)?;
                command.print(queue.records(&[], false).await?, &caller)?
            }
            Tool::Sshare => sshare::print(&given, queue.get::<ShareList>("shares").await?.into(), &caller)?,
            Tool::Saldo => saldo::print(&given, balances(queue.get("accounts").await?), &caller)?,
        };
        print(&hpcq_types::bytes::printable(&text))?;
        // The blank line between two reports also finds out whether anybody still reads.
        let Some(seconds) = given.interval().filter(|_| writeln!(std::io::stdout()).is_ok()) else {
            return Ok(ExitCode::SUCCESS);
        };
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        caller.now = Zoned::now();
    }
}

fn without_cluster(tool: Tool, given: &Given, caller: &Caller) -> Result<Option<String>, Error> {
    let usage = || help::describe_tool(tool.syntax()).render_help();
    Ok(match tool {
        Tool::Scontrol if given.has("help") => Some(format!("{}\n{}\n", usage(), scontrol::COMMANDS)),
        Tool::Sacctmgr if given.has("help") => Some(format!("{}\n{}\n", usage(), sacctmgr::COMMANDS)),
        _ if given.has("help") => Some(usage().to_string()),
        _ if given.has("version") => Some(hpcq_slurm::VERSION.into()),
        Tool::Sacct if given.has("helpformat") => Some(sacct::fields()),
        Tool::Sshare if given.has("helpformat") => Some(sshare::fields()),
        Tool::Scontrol => match scontrol::Command::parse(given, caller)? {
            scontrol::Command::Print(text) => Some(text),
            _ => None,
        },
        _ => None,
    })
}

/// Reads the pods of the caller's own arrays.
async fn add_task_times(queue: &Queue, records: &mut [Record], caller: &Caller) -> anyhow::Result<()> {
    let is_wanted = |Record { job, parts }: &&Record| {
        job.user.namespace == caller.namespace && job.array.is_some() && parts.iter().any(|it| it.state.is_finished())
    };
    let ids: Vec<_> = records.iter().filter(is_wanted).map(|record| record.job.id.to_string()).collect();
    let pods = Api::<Pod>::default_namespaced(queue.client.clone());
    for ids in ids.chunks(ARRAYS_AT_ONCE) {
        let pods = crate::cluster::list(&pods, &format!("hpcq.io/job-id in ({})", ids.join(","))).await?;
        hpcq_api::queue::add_task_times(records, &pods);
    }
    Ok(())
}

fn balances(list: AccountList) -> Vec<Balance> {
    let convert = |account: hpcq_api::queue::AccountBalance| Balance {
        account: account.slurm_name.unwrap_or(account.name),
        users: account.users,
        start: account.first_day,
        end: account.last_day,
        total: account.budget_core_hours,
        consumed: account.balance.consumed_core_hours,
        committed: account.balance.committed_core_hours,
        month_total: account.balance.month_quota_core_hours,
        month_consumed: account.balance.month_consumed_core_hours,
    };
    list.accounts.into_iter().map(convert).collect()
}
