//! The head's service to `srun`: a step holds its CPUs and GPUs for as long as its connection.

use std::io;

use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::messages::Answer;
use super::request::{Grant, StepRequest};
use super::resources::Resources;

/// The resources are in a `watch`, so that waiting requests wake when a step ends.
#[derive(Clone)]
pub struct Allocator(watch::Sender<Resources>);

impl Allocator {
    pub fn new(resources: Resources) -> Self {
        Self(watch::Sender::new(resources))
    }

    pub async fn serve(self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let requests: Vec<StepRequest> = link::receive(&mut stream, MAX_MESSAGE_BYTES).await?;
        let Some(grant) = self.await_grant(&requests, &mut stream).await? else { return Ok(()) };
        let step = grant.step;
        if stream.write_all(&link::message(&Answer::Granted(grant))).await.is_ok() {
            let _ = stream.read_u8().await;
        }
        self.0.send_modify(|resources| resources.release(step));
        Ok(())
    }

    async fn await_grant(&self, requests: &[StepRequest], stream: &mut TcpStream) -> io::Result<Option<Grant>> {
        let (mut ends, mut has_waited) = (self.0.subscribe(), false);
        loop {
            let mut taken = Ok(None);
            self.0.send_if_modified(|resources| {
                taken = resources.take(requests);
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
