//! `sreport`: what clusters, accounts and users have used.
//!
//! `request` reads the command line. `usage` gets the use from the history and the queue, and `tree` places accounts.
//! `utilization`, `associations` and `sizes` are the reports, which `layout` prints.

mod associations;
mod layout;
mod request;
mod sizes;
mod tree;
mod tres;
mod usage;
mod utilization;

use hpcq_protocol::records::Policy;

pub use self::request::{COMMANDS, SYNTAX};
use self::request::{Report, Request};
use self::tree::Tree;
use super::given::{ONE_CLUSTER, unsupported};
use super::{Caller, Given, HistorySource, Source, same_name};

pub async fn print<Queue: Source + HistorySource>(
    queue: &Queue,
    given: &Given,
    caller: &Caller,
) -> Result<String, Queue::Error> {
    let request = Request::new(given, caller)?;
    let policy: Policy = queue.get("policy").await?;
    if let Some(other) = request.clusters.iter().find(|name| *name != "all" && !same_name(name, &policy.cluster)) {
        return Err(unsupported(&format!("cluster {other}"), ONE_CLUSTER).into());
    }
    let tree = Tree::new(&policy);
    let sheet = match request.report {
        Report::Utilization => utilization::report(queue, &request).await?,
        Report::SizesByAccount => sizes::report(queue, &request, &tree).await?,
        _ => associations::report(queue, &request, &tree).await?,
    };
    Ok(sheet.print(&request, &policy.cluster, given, caller))
}
