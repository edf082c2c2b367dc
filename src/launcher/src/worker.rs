//! The launcher of every node but the first: it joins the head and does as it is told.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use hpcq_protocol::launch::Report;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::door::Door;
use crate::error::Error;
use crate::head;
use crate::job::Job;
use crate::link::Link;
use crate::messages::{Knock, Purpose, ToNode};
use crate::node::Node;
use crate::places::Places;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A new pod's route may take a moment, and the kernel's own retries grow far apart.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// Longer than the head's, so that its report comes first if it comes at all.
const PATIENCE: Duration = head::PATIENCE.saturating_mul(2);

enum Parting {
    Finished(Report),
    /// The head hung up before its welcome.
    Refused,
    Lost,
}

pub async fn run(job: &Job, places: &Places, node: &mut Node<'_>) -> Result<Report, Error> {
    let address = job.own_address()?;
    let join =
        Knock { token: job.launch.token.clone(), purpose: Purpose::Join { rank: job.launch.node_rank, address } };
    let mut door = Door::open(SocketAddr::new(address, places.head_port), &job.launch.token).await?;
    while let Some(stream) = connect(places, node).await {
        match follow(stream, &join, &mut door, node).await {
            Parting::Finished(report) => return Ok(report),
            Parting::Refused => {}
            Parting::Lost => node.lose_head(),
        }
    }
    while !node.is_stopped() && !node.is_overdue(PATIENCE) {
        node.work().await;
    }
    Ok(node.own_report())
}

/// Tries until it succeeds or the node begins to stop.
async fn connect(places: &Places, node: &mut Node<'_>) -> Option<TcpStream> {
    let mut connecting = pin!(async {
        loop {
            sleep(RETRY_PAUSE).await;
            if let Some(address) = head_address(places)
                && let Ok(Ok(stream)) = timeout(CONNECT_PATIENCE, TcpStream::connect(address)).await
            {
                return stream;
            }
        }
    });
    while !node.is_stopping() {
        tokio::select! {
            stream = &mut connecting => return Some(stream),
            () = node.work() => {}
        }
    }
    None
}

fn head_address(places: &Places) -> Option<SocketAddr> {
    Some(SocketAddr::new(places.read_control()?.head_address?.parse().ok()?, places.head_port))
}

async fn follow(stream: TcpStream, join: &Knock, door: &mut Door, node: &mut Node<'_>) -> Parting {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let link = Link::open(stream, move |message| drop(sender.send(message)));
    link.send(join);
    let mut welcomed = false;
    while !node.is_overdue(PATIENCE) {
        node.outbox.drain(..).for_each(|message| link.send(&message));
        tokio::select! {
            () = node.work() => {}
            (purpose, stream) = door.admit() => if matches!(purpose, Purpose::Step) {
                node.keep_step(stream);
            },
            message = inbox.recv() => match message.flatten() {
                Some(ToNode::Welcome) => welcomed = true,
                Some(ToNode::Finish { report }) => return Parting::Finished(report),
                Some(message) => node.receive(message),
                None if welcomed => return Parting::Lost,
                None => return Parting::Refused,
            },
        }
    }
    Parting::Lost
}
