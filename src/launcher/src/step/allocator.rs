//! The head's service to `srun`: a step holds its share of the job for as long as its connection.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::ledger::{Grant, Ledger, Want};
use super::wire::Answer;
use crate::link::{self, MAX_MESSAGE_BYTES};

/// Its receivers wake when a step ends.
#[derive(Clone)]
pub struct Allocator(watch::Sender<Ledger>);

impl Allocator {
    pub fn new(ledger: Ledger) -> Self {
        Self(watch::Sender::new(ledger))
    }

    pub async fn serve(self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let wants: Vec<Want> = link::receive(&mut stream, MAX_MESSAGE_BYTES).await?;
        let Some(grant) = self.await_grant(&wants, &mut stream).await? else { return Ok(()) };
        let step = grant.step;
        if stream.write_all(&link::message(&Answer::Granted(grant))).await.is_ok() {
            let _ = stream.read_u8().await;
        }
        self.0.send_modify(|ledger| ledger.release(step));
        Ok(())
    }

    async fn await_grant(&self, wants: &[Want], stream: &mut TcpStream) -> io::Result<Option<Grant>> {
        let (mut ends, mut has_waited) = (self.0.subscribe(), false);
        loop {
            let mut taken = Ok(None);
            self.0.send_if_modified(|ledger| {
                taken = ledger.take(wants);
                false
            });
            match taken {
                Ok(Some(grant)) => return Ok(Some(grant)),
                Err(cause) => return stream.write_all(&link::message(&Answer::Refused(cause))).await.map(|()| None),
                Ok(None) if has_waited => {}
                Ok(None) => stream.write_all(&link::message(&Answer::Busy)).await?,
            }
            has_waited = true;
            tokio::select! {
                _ = ends.changed() => {}
                _ = stream.read_u8() => return Ok(None),
            }
        }
    }
}
