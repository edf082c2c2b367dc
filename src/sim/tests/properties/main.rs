//! Random sites and workloads, run through the simulator with every plan checked.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED=7 PROPTEST_CASES=20000 cargo test -p hpcq-sim --test properties` looks further.

mod dependencies;
mod estimates;
mod floods;
mod invariants;
mod placement;
mod replays;
mod reported;
mod sites;
mod starvation;
mod suspension;
mod upsets;
mod workloads;

use hpcq_sched::{Plan, Snapshot, check};
use hpcq_sim::replay::{Replay, simulate};
use proptest::test_runner::{Config, RngSeed};

use crate::workloads::Workload;

fn config(cases: u32) -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    config
}

#[track_caller]
fn assert_sound(snapshot: &Snapshot, plan: &Plan) {
    let violations: Vec<_> = check(snapshot, plan).iter().map(ToString::to_string).collect();
    assert!(violations.is_empty(), "{violations:?}\nat {:?} with {:?}\nin {plan:?}", snapshot.now, snapshot.attempts);
}

fn checked_replay(site: &Snapshot, workload: &Workload) -> Replay {
    simulate(site.clone(), workload.clone(), |cycle| assert_sound(cycle.snapshot, cycle.plan))
}
