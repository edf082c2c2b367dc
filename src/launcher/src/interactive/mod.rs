//! The pod's side of `srun` and `salloc` outside a job. See [`hpcq_protocol::interactive`].
//!
//! The job's script is the [`keepalive`]. The client starts a process through an exec connection for each [`step`].

pub mod keepalive;
pub mod step;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{NOT_STARTED, Result};

/// A job is Running once its pods are, which may be before they have met and been confined.
const START_TIMEOUT: Duration = Duration::from_secs(45);
const CHECK_START_EVERY: Duration = Duration::from_millis(25);

/// Waits for something that exists only once the job has started.
async fn once_started<Found>(look: impl Fn() -> Option<Found>) -> Result<Found> {
    let deadline = Instant::now() + START_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Ok(found);
        }
        sleep(CHECK_START_EVERY).await;
    }
    anyhow::bail!(NOT_STARTED)
}
