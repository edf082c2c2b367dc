//! The launcher of every node but the first: it joins the head and does as it is told.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use hpcq_launcher::link::Link;
use hpcq_protocol::launch::Report;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::job::Job;
use crate::paths::Paths;
use crate::peers::listener::{Hello, Listener, Purpose};
use crate::run::head;
use crate::run::messages::ToNode;
use crate::run::node::Node;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Short, because a new pod's route may take a moment, and the kernel's own retries grow far apart.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than the head's, so that its report comes first if it comes at all.
const STOP_TIMEOUT: Duration = head::STOP_TIMEOUT.saturating_mul(2);

/// How the connection to the head ended.
enum Disconnect {
    Finished(Report),
    /// The head hung up before its welcome.
    Refused,
    Lost,
}

/// `address` is this pod's.
pub async fn run(job: &Job, address: IpAddr, mut listener: Listener, node: &mut Node<'_>) -> Report {
    let purpose = Purpose::Join { rank: job.launch.node.rank, address };
    let join = Hello { token: job.launch.token.clone(), purpose };
    while let Some(stream) = connect(&job.paths, node).await {
        match follow(stream, &join, &mut listener, node).await {
            Disconnect::Finished(report) => return report,
            Disconnect::Refused => {}
            Disconnect::Lost => node.lose_head(),
        }
    }
    while !node.is_stopped() && !node.is_overdue(STOP_TIMEOUT) {
        node.work().await;
    }
    node.own_report()
}

/// Tries until it succeeds or the node begins to stop.
async fn connect(paths: &Paths, node: &mut Node<'_>) -> Option<TcpStream> {
    let mut connecting = pin!(async {
        loop {
            sleep(RETRY_PAUSE).await;
            if let Some(address) = head_address(paths)
                && let Ok(Ok(stream)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await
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

fn head_address(paths: &Paths) -> Option<SocketAddr> {
    Some(SocketAddr::new(paths.read_control()?.head_address?.parse().ok()?, paths.port))
}

/// Joins the head, and passes messages between it and the node until the connection ends.
async fn follow(stream: TcpStream, join: &Hello, listener: &mut Listener, node: &mut Node<'_>) -> Disconnect {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let link = Link::open(stream, move |message| drop(sender.send(message)));
    link.send(join);
    let mut welcomed = false;
    while !node.is_overdue(STOP_TIMEOUT) {
        node.outbox.drain(..).for_each(|message| link.send(&message));
        tokio::select! {
            () = node.work() => {}
            (purpose, stream) = listener.accept() => node.answer(purpose, stream),
            message = inbox.recv() => match message.flatten() {
                Some(ToNode::Welcome) => welcomed = true,
                Some(ToNode::Finish { report }) => return Disconnect::Finished(report),
                Some(message) => node.receive(message),
                None if welcomed => return Disconnect::Lost,
                None => return Disconnect::Refused,
            },
        }
    }
    Disconnect::Lost
}
