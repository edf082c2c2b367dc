//! How many of each licence are in use.

use std::collections::BTreeMap;

use hpcq_protocol::records::License;
use hpcq_sched::Snapshot;

/// Those that the settings declare, in order of name.
pub fn of(snapshot: &Snapshot) -> Vec<License> {
    let mut used = BTreeMap::<_, u64>::new();
    for (name, count) in snapshot.attempts.values().filter_map(|attempt| attempt.licenses_held()).flatten() {
        *used.entry(name).or_default() += u64::from(*count);
    }
    let declared = snapshot.settings.licenses.iter();
    let used = |name| used.get(name).copied().unwrap_or(0);
    declared.map(|(name, total)| License { name: name.to_string(), total: (*total).into(), used: used(name) }).collect()
}
