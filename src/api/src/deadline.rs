//! Whether a waiting job can still end by its `spec.deadline`.

use hpcq_types::{Instant, Job, Seconds, time};

/// Slurm's reason code for a job that cannot.
pub const REASON: &str = "DeadLine";

/// The last instant at which the job may start, or why that has passed. `limit` is its time limit with policy's
/// defaults, if that is known.
pub fn latest_start(job: &Job, deadline: Instant, limit: Option<Seconds>, now: Instant) -> Result<Instant, String> {
    let (name, needed) = match job.request.time_min {
        Some(least) => ("shortest time limit", limit.map_or(least, |limit| limit.min(least))),
        None => ("time limit", limit.unwrap_or_default()),
    };
    if needed >= Seconds::LONGEST {
        return Err(format!("it has no {name}, so it may never end by its deadline; give it one"));
    }
    let latest = Instant(deadline.0.saturating_sub_unsigned(needed.0.max(1)));
    match job.begin.unwrap_or(now).max(now) {
        earliest if earliest <= latest => Ok(latest),
        earliest if earliest >= deadline => Err("its deadline is past before it can start; set a later one".into()),
        _ => Err(format!(
            "with its {name} of {} it cannot end by its deadline; ask for less time, or set a later deadline",
            time::format(needed.0)
        )),
    }
}
