//! A long life and then a restart. HPCQ_ENDURANCE_JOBS says how many jobs.

use hpcq_types::Charge;
use serde_json::json;

use super::world::{KEPT, NODES, World};
use crate::state::State;
use crate::store::{self, Ledger};

const JOBS_BY_DEFAULT: usize = 2000;

impl World {
    /// Fills every node for an hour.
    fn run_batch(&mut self, state: &mut State) {
        for _ in 0..NODES {
            self.submit(&format!("job-{}", self.submitted + 1), json!({"time": "2:00:00", "script": "true"}));
        }
        self.settle(state);
        self.pass_hour();
        self.settle(state);
    }

    fn assert_bounded(&self, state: &State) {
        let ([records, uids, finished, arrivals, unstored], snapshot) = (state.jobs.sizes(), state.context.snapshot());
        let of_finished_jobs = [self.jobs.len(), self.pods.len(), records, uids, finished, snapshot.jobs.len()];
        assert_eq!(of_finished_jobs, [self.submitted.min(KEPT); 6]);
        let [attempts, own_pods] = state.attempts.sizes();
        let of_work_in_hand = [arrivals, unstored, attempts, own_pods, snapshot.attempts.len()];
        assert_eq!(of_work_in_hand, [0; 5]);
        let stored = json!(self.stored).to_string();
        // A ledger keeps 400 days for the account and for its one user, and older months.
        let days = self.submitted / NODES / 24 + 2;
        assert!(stored.len() < 2000 + 70 * days.min(400) + days, "{stored}");
    }

    fn assert_totals(&self) {
        let ledger: Ledger = store::read(&self.stored[&store::ledger_name("chem")]).unwrap();
        let (hours, usage) = (self.submitted as f64, ledger.usage);
        assert_eq!([usage.consumed, usage.users["user-a"].consumed], [Charge::from_core_hours(hours); 2]);
        assert_eq!(usage.months.values().fold(Charge(0), |sum, month| sum + *month), usage.consumed);
        let shown = ["consumedCoreHours", "committedCoreHours"].map(|field| self.account_status[field].as_f64());
        assert_eq!(shown, [Some(hours), Some(0.0)]);
    }

    fn ids(&self) -> Vec<u64> {
        let mut ids: Vec<_> = self.jobs.values().filter_map(|job| job.status.as_ref()?.job_id).collect();
        ids.sort_unstable();
        ids
    }
}

/// It covers what the model keeps in places that `assert_bounded` does not know.
fn resident_kibibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
}

#[test]
fn after_many_jobs_and_a_restart_objects_and_memory_are_bounded_and_totals_are_intact() {
    let count = std::env::var("HPCQ_ENDURANCE_JOBS").map_or(JOBS_BY_DEFAULT, |count| count.parse().unwrap());
    let mut world = World::new();
    let mut state = world.elect_leader();
    let mut resident = Vec::new();
    for goal in [count / 4, count] {
        while world.submitted < goal.max(KEPT) {
            world.run_batch(&mut state);
            world.assert_bounded(&state);
        }
        resident.push(resident_kibibytes());
        println!("after {} jobs: {} KiB resident", world.submitted, resident_kibibytes());
    }
    assert!(resident[1] < resident[0] + 8192, "memory grew: {resident:?} KiB");
    world.assert_totals();
    let (stored, ids) = (world.stored.clone(), world.ids());

    let mut state = world.elect_leader();

    assert_eq!(world.stored, stored);
    world.assert_totals();
    world.run_batch(&mut state);
    world.assert_bounded(&state);
    world.assert_totals();
    assert_eq!(world.ids()[..KEPT - NODES], ids[NODES..], "new jobs have higher ids than all before");
    println!("{} bytes of ledger and counter", json!(world.stored).to_string().len());
}
