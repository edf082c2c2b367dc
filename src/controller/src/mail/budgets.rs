//! When an account's budget passes a threshold.
//!
//! Only a leader charges, so some leader sees each threshold being passed. One that a new leader finds passed has
//! therefore had its mail, and nothing needs to be stored.

use std::collections::HashMap;

use hpcq_sched::Snapshot;
use hpcq_types::{Account, Name};

use super::Notice;
use super::wording::{self, Unit};

/// The percentage of each budget that was consumed at the last look.
#[derive(Default)]
pub struct BudgetWatch(HashMap<(Name, Unit), u32>);

impl BudgetWatch {
    /// Of several thresholds that were passed at once, only the highest is told.
    pub fn look<'a>(&mut self, snapshot: &'a Snapshot, thresholds: &[u32]) -> Vec<(&'a Account, Notice)> {
        let (earlier, mut notices) = (std::mem::take(&mut self.0), Vec::new());
        for ((name, account), balance) in snapshot.accounts.iter().zip(hpcq_sched::balances(snapshot).values()) {
            let units = [
                (Unit::Cores, balance.consumed, balance.total.unwrap_or_default()),
                (Unit::Gpus, balance.gpu_consumed, balance.gpu_total.unwrap_or_default()),
            ];
            for (unit, consumed, total) in units {
                let (key, percent) = ((name.clone(), unit), wording::percent(consumed.0, total.0));
                let is_passed = |at: &&u32| earlier.get(&key).is_some_and(|before| before < *at && **at <= percent);
                let passed = thresholds.iter().filter(is_passed).max();
                notices.extend(passed.map(|at| (account, wording::budget(account, unit, *at, consumed, total))));
                self.0.insert(key, percent);
            }
        }
        notices
    }
}
