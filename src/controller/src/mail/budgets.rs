//! When an account's budget passes a threshold.
//!
//! Only a leader charges, so some leader sees each threshold being passed. One that a new leader finds passed has
//! therefore had its mail, and nothing needs to be stored.

use std::collections::HashMap;

use hpcq_sched::Snapshot;
use hpcq_types::{Account, Name};

use super::{Notice, wording};

/// The percentage of each budget that was consumed at the last look.
#[derive(Default)]
pub struct BudgetWatch(HashMap<Name, u32>);

impl BudgetWatch {
    /// Of several thresholds that were passed at once, only the highest is told.
    pub fn look<'a>(&mut self, snapshot: &'a Snapshot, thresholds: &[u32]) -> Vec<(&'a Account, Notice)> {
        let (earlier, mut notices) = (std::mem::take(&mut self.0), Vec::new());
        for ((name, account), balance) in snapshot.accounts.iter().zip(hpcq_sched::balances(snapshot).values()) {
            let (consumed, total) = (balance.consumed, balance.total.unwrap_or_default());
            let percent = wording::percent(consumed.0, total.0);
            self.0.insert(name.clone(), percent);
            let Some(before) = earlier.get(name) else { continue };
            if let Some(passed) = thresholds.iter().filter(|at| before < *at && **at <= percent).max() {
                notices.push((account, wording::budget(account, *passed, consumed, total)));
            }
        }
        notices
    }
}
