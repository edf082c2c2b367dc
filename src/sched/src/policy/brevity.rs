//! The priority factor by which small, short jobs go first. It is logarithmic, since run times vary so widely.

use hpcq_types::Seconds;

/// The log2 of the largest cost: about that of a year on a million cores.
const LARGEST_LOG_COST: f64 = 48.0;
/// A wait of this many seconds makes up for a cost that is twice as high.
const WAIT_FOR_A_DOUBLING: f64 = 10.0 * 3600.0;
/// How many such doublings a wait can make up for.
const MOST_FOR_WAITING: f64 = 16.0;

/// The part that comes from the request. `typical_run` is from the user's past jobs, and not this job's own run time.
///
/// The time limit and the cores count by their square roots. At full strength they would put wide jobs last, however
/// short.
pub fn of_request(weight: u32, typical_run: Option<Seconds>, limit: Seconds, cores: u64) -> u32 {
    let expected = typical_run.map_or(limit, |run| run.min(limit));
    let cost = expected.0.max(1) as f64 * (limit.0.max(1) as f64 * cores.max(1) as f64).sqrt();
    weigh(weight, (LARGEST_LOG_COST - cost.log2()).max(0.0))
}

/// The part that a job earns by waiting.
pub fn of_wait(weight: u32, waited: Seconds) -> u32 {
    weigh(weight, (waited.0 as f64 / WAIT_FOR_A_DOUBLING).min(MOST_FOR_WAITING))
}

fn weigh(weight: u32, doublings: f64) -> u32 {
    (f64::from(weight) * doublings / (LARGEST_LOG_COST + MOST_FOR_WAITING)) as u32
}
