//! A runner's socket, on which commands other than the step's `srun` reach it: `sattach`, `scancel` and `scontrol`.

use std::io;

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::step::messages::{StepHere, ToRunner, Visit, Watched};
use crate::tasks::input::Typing;
use crate::tasks::tap::{Seen, Tap};

/// What a visitor may touch.
#[derive(Clone)]
pub struct Host {
    pub step: StepHere,
    pub tap: Tap,
    pub typing: Typing,
    pub orders: mpsc::WeakUnboundedSender<ToRunner>,
}

pub struct Visits {
    listener: UnixListener,
    host: Host,
    visitors: JoinSet<io::Result<()>>,
}

impl Visits {
    pub fn new(listener: UnixListener, host: Host) -> Self {
        Self { listener, host, visitors: JoinSet::new() }
    }

    /// Takes one visitor. Safe to cancel.
    pub async fn accept(&mut self) -> io::Result<()> {
        let (stream, _) = self.listener.accept().await?;
        while self.visitors.try_join_next().is_some() {}
        self.visitors.spawn(serve(stream, self.host.clone()));
        Ok(())
    }

    /// Returns once those who are attached have been sent all.
    pub async fn finish(self) {
        self.host.tap.close();
        self.visitors.join_all().await;
    }
}

async fn serve(stream: UnixStream, Host { step, tap, typing, orders }: Host) -> io::Result<()> {
    let (mut reader, mut writer) = stream.into_split();
    let visit = link::receive(&mut reader, MAX_MESSAGE_BYTES).await?;
    writer.write_all(&link::message(&step)).await?;
    match visit {
        Visit::Look => {}
        Visit::Order(order) => drop(orders.upgrade().map(|orders| orders.send(order))),
        Visit::Attach { input_rank } => {
            let typed = tokio::spawn(type_in(reader, typing, input_rank));
            let shown = show(&tap, &mut writer).await;
            typed.abort();
            shown?;
        }
    }
    Ok(())
}

async fn type_in(mut reader: OwnedReadHalf, typing: Typing, rank: Option<u32>) -> io::Result<()> {
    loop {
        typing.send(rank, link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await?).await;
    }
}

async fn show(tap: &Tap, writer: &mut OwnedWriteHalf) -> io::Result<()> {
    let (mut earlier, mut later) = tap.watch();
    loop {
        let seen = match earlier.pop_front() {
            Some(seen) => Ok(seen),
            None => later.recv().await,
        };
        let frames = match seen {
            Ok(Seen::Output { rank, is_error, bytes }) => {
                [link::message(&Watched::Output { rank, is_error }), link::frame(&bytes)].concat()
            }
            Ok(Seen::Exit { rank, exit_code }) => link::message(&Watched::Exited { rank, exit_code }),
            Err(RecvError::Lagged(_)) => link::message(&Watched::Skipped),
            Ok(Seen::End) | Err(RecvError::Closed) => return Ok(()),
        };
        writer.write_all(&frames).await?;
    }
}
