//! The first node's launcher: it carries messages between the coordinator, its own node and the others.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use hpcq_protocol::launch::Report;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::coordinator::Coordinator;
use crate::door::Door;
use crate::error::Error;
use crate::job::Job;
use crate::link::Link;
use crate::messages::{Purpose, Step, ToHead, ToNode};
use crate::node::Node;
use crate::output::say;
use crate::places::Places;
use crate::step::Allocator;
use crate::step::ledger::Ledger;

/// How long after KILL the head waits for a node whose processes will not die.
pub const PATIENCE: Duration = Duration::from_secs(20);

type Inbox = mpsc::UnboundedReceiver<(u32, Option<ToHead>)>;

pub async fn run(job: &Job, places: &Places, node: &mut Node<'_>) -> Result<Report, Error> {
    let address = job.own_address()?;
    let mut coordinator =
        Coordinator::new(job.nodes.clone(), if job.has_script() { Step::Batch } else { Step::Tasks(0) });
    coordinator.join(0, address);
    // A job of one node has no callers from outside its pod.
    let port = if coordinator.all_joined() { (Ipv4Addr::LOCALHOST.into(), 0) } else { (address, places.head_port) };
    let mut door = Door::open(port.into(), &job.launch.token).await?;
    node.door_address = Some(door.address);
    let mut allocator = None;
    let mut links = BTreeMap::new();
    let (sender, mut inbox) = mpsc::unbounded_channel();
    loop {
        exchange(&mut coordinator, node, &links);
        if coordinator.all_gone() || node.is_overdue(PATIENCE) {
            break;
        }
        tokio::select! {
            () = node.work() => {}
            (purpose, stream) = door.admit() => match purpose {
                Purpose::Join { rank, address } => if coordinator.join(rank, address) {
                    let sender = sender.clone();
                    links.insert(rank, Link::open(stream, move |message| drop(sender.send((rank, message)))));
                },
                Purpose::Allocate => if let Some(capacities) = coordinator.capacities() {
                    let allocator = allocator.get_or_insert_with(|| Allocator::new(Ledger::new(job, capacities)));
                    tokio::spawn(allocator.clone().serve(stream));
                },
                Purpose::Step => node.keep_step(stream),
            },
            Some((rank, message)) = inbox.recv() => match message {
                Some(message) => coordinator.receive(rank, message),
                None => {
                    say(format_args!("error: lost the connection to node {}", job.nodes[rank as usize]));
                    links.remove(&rank);
                    coordinator.lose(rank);
                }
            },
        }
    }
    drop((door, sender));
    let report = coordinator.report();
    dismiss(links, inbox, &report).await;
    Ok(report)
}

/// Delivers messages until neither the coordinator nor the head's own node has more to say.
fn exchange(coordinator: &mut Coordinator, node: &mut Node<'_>, links: &BTreeMap<u32, Link>) {
    loop {
        node.outbox.drain(..).for_each(|message| coordinator.receive(0, message));
        match coordinator.outbox.pop_front() {
            Some((0, message)) => node.receive(message),
            Some((rank, message)) => links.get(&rank).into_iter().for_each(|link| link.send(&message)),
            None => return,
        }
    }
}

/// Waits for the others to hang up, because the pod's network goes when the head exits, with whatever is unsent.
async fn dismiss(links: BTreeMap<u32, Link>, mut inbox: Inbox, report: &Report) {
    for link in links.into_values() {
        link.send(&ToNode::Finish { report: report.clone() });
    }
    let _ = timeout(Duration::from_secs(5), async { while inbox.recv().await.is_some() {} }).await;
}
