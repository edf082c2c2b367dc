//! Measures what each step and the whole container use.
//!
//! The first process and the step runners say in [`events`] which tasks they start, and what the kernel counted for each
//! process that they [`reap`]. One thread of the first process, the [`meter`], hears them all. It also samples [`procfs`]
//! and the [`cgroup`], for what still runs and for peaks that no single process shows, and adds up each [`step`].

mod cgroup;
mod counters;
pub mod events;
mod meter;
mod procfs;
pub mod reap;
mod step;

use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use hpcq_protocol::history::Used;
use tokio::sync::oneshot;
use tokio::time::timeout;

use self::events::Event;
use self::meter::Meter;
use crate::history::Outbox;
use crate::job::Job;

const SAMPLE_EVERY: Duration = Duration::from_millis(250);
/// Reading `/proc` can hang on a process that is stuck in the kernel. That must not hold up the job for long.
const METER_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_EVENT_BYTES: usize = 192 << 10;

pub struct Measuring(oneshot::Receiver<Used>);

/// Starts the meter, in the pod's first process.
pub fn start(job: &Job, outbox: Option<Arc<Outbox>>) -> io::Result<Measuring> {
    let (sender, receiver) = UnixDatagram::pair()?;
    sender.set_write_timeout(Some(METER_TIMEOUT))?;
    let (meter, (result, used)) = (Meter::new(job, outbox), oneshot::channel());
    thread::Builder::new().spawn(move || result.send(listen(&receiver, meter)))?;
    events::send_to(sender);
    Ok(Measuring(used))
}

impl Measuring {
    /// Ends the steps that are left, and returns what the container used.
    pub async fn finish(self) -> Option<Used> {
        events::send(&Event::Finish);
        timeout(METER_TIMEOUT, self.0).await.ok()?.ok()
    }
}

fn listen(socket: &UnixDatagram, mut meter: Meter) -> Used {
    let (mut buffer, mut next_sample) = (vec![0; MOST_EVENT_BYTES], Instant::now() + SAMPLE_EVERY);
    loop {
        let wait = next_sample.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            meter.sample();
            next_sample = Instant::now() + SAMPLE_EVERY;
        } else if let Ok(length) = socket.set_read_timeout(Some(wait)).and_then(|()| socket.recv(&mut buffer)) {
            match serde_json::from_slice(&buffer[..length]) {
                Ok(Event::Finish) => return meter.finish(),
                Ok(event) => meter.receive(event),
                Err(_) => {}
            }
        }
    }
}
