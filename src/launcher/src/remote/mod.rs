//! The pod's side of `srun` and `salloc` outside a job. See [`hpcq_protocol::interactive`].

mod holder;
mod step;

use std::ffi::OsString;
use std::time::Duration;

use hpcq_protocol::interactive::{HOLD, REACH_HOLDER, RETURNS, SERVE_STEP};
use tokio::time::{Instant, sleep};

use crate::error::Error;
use crate::outcome::LAUNCHER_FAILED;
use crate::output::say;
use crate::places::Places;
use crate::run::block_on;

/// A job is Running once its pods are, which may be before they have met and been confined.
const START_PATIENCE: Duration = Duration::from_secs(45);
const CHECK_START_EVERY: Duration = Duration::from_millis(25);

/// Returns only if this is not one of its subcommands.
pub fn run(arguments: &[OsString], places: &Places) {
    let words: Vec<_> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let seconds = |text: &str| text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    match words.as_slice() {
        [HOLD, _script, patience, rest @ ..] if let (Some(patience), [] | [RETURNS]) = (seconds(patience), rest) => {
            exit_after(holder::hold(patience, !rest.is_empty(), places))
        }
        [REACH_HOLDER] => exit_after(holder::reach(places)),
        [SERVE_STEP, patience] if let Some(patience) = seconds(patience) => exit_after(step::serve(patience, places)),
        _ => {}
    }
}

/// Exits from within the runtime, which would otherwise wait for a read of standard input.
fn exit_after(work: impl Future<Output = Result<i32, Error>>) -> ! {
    let fail = |error| {
        say(format_args!("error: {error}"));
        LAUNCHER_FAILED
    };
    let Err(error) =
        block_on::<std::convert::Infallible, Error>(async { std::process::exit(work.await.unwrap_or_else(fail)) });
    std::process::exit(fail(error))
}

async fn once_started<Found>(look: impl Fn() -> Option<Found>) -> Result<Found, Error> {
    let deadline = Instant::now() + START_PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Ok(found);
        }
        sleep(CHECK_START_EVERY).await;
    }
    Err(Error::NotStarted)
}
