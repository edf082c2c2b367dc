//! The first node's launcher: it carries messages between the coordinator, its own node and the others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use hpcq_launcher::link::Link;
use hpcq_protocol::launch::Report;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::job::Job;
use crate::peers::listener::{Listener, Purpose};
use crate::run::coordinator::Coordinator;
use crate::run::messages::{Step, ToHead, ToNode};
use crate::run::node::Node;
use crate::step::Manager;
use crate::step::queue::Queue;
use crate::step::resources::{Capacity, Resources};
use crate::tasks::output::say;
use crate::tasks::processes;

/// How long after KILL the head waits for a node whose processes will not die.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(20);

const MOST_WAITING_STEPS: usize = 100_000;

type Inbox = mpsc::UnboundedReceiver<(u32, Option<ToHead>)>;

/// `address` is this pod's.
pub async fn run(job: &Job, address: IpAddr, mut listener: Listener, node: &mut Node<'_>) -> Report {
    let main_step = if job.has_script() { Step::Batch } else { Step::Tasks(0) };
    let mut coordinator = Coordinator::new(job.nodes.clone(), main_step);
    coordinator.join(0, address);
    let mut manager: Option<Manager> = None;
    let mut links = BTreeMap::new();
    let (sender, mut inbox) = mpsc::unbounded_channel();
    loop {
        exchange(&mut coordinator, node, &links);
        if coordinator.all_gone() || node.is_overdue(STOP_TIMEOUT) {
            break;
        }
        tokio::select! {
            () = node.work() => {}
            (purpose, stream) = listener.accept() => match purpose {
                Purpose::Join { rank, address } => if coordinator.join(rank, address) {
                    let sender = sender.clone();
                    links.insert(rank, Link::open(stream, move |message| drop(sender.send((rank, message)))));
                },
                Purpose::Manage => if let Some(capacities) = coordinator.capacities() {
                    tokio::spawn(manager.get_or_insert_with(|| start_manager(job, capacities, coordinator.left())).clone().serve(stream));
                },
                purpose => node.answer(purpose, stream),
            },
            Some((rank, message)) = inbox.recv() => if links.contains_key(&rank) {
                let is_last = matches!(message, None | Some(ToHead::Leave));
                if message.is_none() {
                    say(format_args!("error: lost the connection to node {}", job.nodes[rank as usize]));
                }
                match message {
                    Some(message) => coordinator.receive(rank, message),
                    None if node.outlives_others() => coordinator.go_on_without(rank),
                    None => coordinator.lose(rank),
                }
                if is_last {
                    links.remove(&rank);
                    manager.iter().for_each(|manager| manager.remove_node(rank as usize));
                }
            },
        }
    }
    drop((listener, sender));
    let report = coordinator.report();
    finish_workers(links, inbox, &report).await;
    report
}

fn start_manager(job: &Job, capacities: impl Iterator<Item = Capacity>, left: &BTreeSet<u32>) -> Manager {
    // Each step that waits has a connection.
    let _ = processes::allow_open_files(MOST_WAITING_STEPS);
    // A job's command is step 0.
    let manager = Manager::new(Queue::new(Resources::new(job, capacities), u32::from(!job.has_script())));
    left.iter().for_each(|rank| manager.remove_node(*rank as usize));
    manager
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

/// Sends the workers the report, and waits for them to hang up, because the pod's network goes when
/// the head exits, with whatever is unsent.
async fn finish_workers(links: BTreeMap<u32, Link>, mut inbox: Inbox, report: &Report) {
    for link in links.into_values() {
        link.send(&ToNode::Finish { report: report.clone() });
    }
    let _ = timeout(Duration::from_secs(5), async { while inbox.recv().await.is_some() {} }).await;
}
