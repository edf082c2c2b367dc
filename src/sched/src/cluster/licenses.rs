//! Each licence's use over time, across the cluster.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hpcq_types::{Instant, Licenses, Name};

use super::timeline::{HolderId, Window};

/// The licences that attempts, starts and bookings hold.
pub struct LicenseUse<'a> {
    totals: &'a Licenses,
    uses: HashMap<&'a str, Use>,
}

#[derive(Default)]
struct Use {
    /// By time, whether it takes or gives back, and holder. So at one instant, what is given back comes first.
    changes: BTreeMap<(Instant, bool, HolderId), u32>,
    /// All that is held at any time, which spares the search while the licence is plentiful.
    sum: u64,
}

/// A span in which too few of a licence are free for a job.
#[derive(Clone, Copy)]
pub struct Shortage<'l> {
    pub window: Window,
    pub name: &'l Name,
    pub asked: u32,
    /// The holder whose end ends it.
    pub ended_by: HolderId,
}

impl<'a> LicenseUse<'a> {
    pub fn new(totals: &'a Licenses) -> Self {
        Self { totals, uses: HashMap::default() }
    }

    pub fn hold(&mut self, holder: HolderId, window: Window, licenses: &'a Licenses) {
        for (name, count) in licenses.iter().filter(|_| window.start < window.end) {
            let used = self.uses.entry(name).or_default();
            used.changes.extend([((window.start, true, holder), *count), ((window.end, false, holder), *count)]);
            used.sum += u64::from(*count);
        }
    }

    pub fn remove(&mut self, holder: HolderId, window: Window, licenses: &Licenses) {
        for name in licenses.keys() {
            if let Some(used) = self.uses.get_mut(&**name) {
                used.changes.remove(&(window.start, true, holder));
                used.sum -= u64::from(used.changes.remove(&(window.end, false, holder)).unwrap_or(0));
            }
        }
    }

    /// When too few are free for a job that wants these, as if the `gone` were not there.
    pub fn shortages<'l>(&self, wanted: &'l Licenses, gone: impl Fn(HolderId) -> bool) -> Vec<Shortage<'l>> {
        let mut shortages = Vec::new();
        for (name, &asked) in wanted.iter().filter(|(_, asked)| **asked > 0) {
            let for_others = u64::from(self.totals.get(name).map_or(0, |total| total.saturating_sub(asked)));
            let Some(used) = self.uses.get(&**name).filter(|used| used.sum > for_others) else { continue };
            let (mut held, mut since) = (0_u64, None);
            for (&(at, takes, holder), &count) in used.changes.iter().filter(|((.., holder), _)| !gone(*holder)) {
                held = if takes { held + u64::from(count) } else { held - u64::from(count) };
                if held > for_others {
                    since.get_or_insert(at);
                } else if let Some(start) = since.take() {
                    shortages.push(Shortage { window: Window { start, end: at }, name, asked, ended_by: holder });
                }
            }
        }
        shortages
    }
}

/// Whether a job that wants the first could gain from the end of one that holds the second.
pub fn compete(wanted: &Licenses, held: &Licenses) -> bool {
    wanted.iter().any(|(name, asked)| *asked > 0 && held.get(name).is_some_and(|count| *count > 0))
}
