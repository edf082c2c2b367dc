//! The factor by which small, short jobs go first. It counts in doublings, since run times span many of those.

use hpcq_types::Seconds;

/// A year on a million cores has this many doublings of cost.
const DEAREST: f64 = 48.0;
/// A wait this long makes up for twice the cost.
const WAIT_FOR_A_DOUBLING: f64 = 10.0 * 3600.0;
const MOST_FOR_WAITING: f64 = 16.0;

/// The part that comes from the request. `typical_run` is the user's, so it says nothing of this job's own future.
///
/// The limit and the cores count by their roots: at full strength they would put wide jobs last, however brief.
pub fn of_request(weight: u32, typical_run: Option<Seconds>, limit: Seconds, cores: u64) -> u32 {
    let expected = typical_run.map_or(limit, |run| run.min(limit));
    let cost = expected.0.max(1) as f64 * (limit.0.max(1) as f64 * cores.max(1) as f64).sqrt();
    weigh(weight, (DEAREST - cost.log2()).max(0.0))
}

/// The part that a job earns by waiting.
pub fn of_wait(weight: u32, waited: Seconds) -> u32 {
    weigh(weight, (waited.0 as f64 / WAIT_FOR_A_DOUBLING).min(MOST_FOR_WAITING))
}

fn weigh(weight: u32, doublings: f64) -> u32 {
    (f64::from(weight) * doublings / (DEAREST + MOST_FOR_WAITING)) as u32
}
