//! One copy of each user's name and each request. It saves memory, and keeps the planner within the CPU's cache.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use hpcq_types::{Job, Request};

use super::JobRecord;

#[derive(Default)]
pub struct Interner {
    users: HashSet<Arc<str>>,
    requests: HashSet<Arc<Request>>,
}

impl Interner {
    /// What the planner is to see of a job.
    pub fn for_planner(&mut self, job: &mut JobRecord) -> Job {
        intern(&mut self.users, &mut job.parsed.user);
        intern(&mut self.requests, &mut job.parsed.request);
        let mut planned = job.for_planner();
        intern(&mut self.requests, &mut planned.request);
        planned
    }
}

fn intern<T: Eq + Hash + ?Sized>(known: &mut HashSet<Arc<T>>, value: &mut Arc<T>) {
    if let Some(equal) = known.get(&**value) {
        *value = equal.clone();
        return;
    }
    // Sweeping only when full, and then making room for as many again, costs each insertion a constant.
    if known.len() == known.capacity() {
        known.retain(|other| Arc::strong_count(other) > 1);
        known.reserve(known.len());
    }
    known.insert(value.clone());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_become_one_and_unused_ones_are_forgotten() {
        let (mut known, mut first, mut second) = (HashSet::new(), Arc::new(0), Arc::new(0));
        intern(&mut known, &mut first);
        (1..10_000).for_each(|number| intern(&mut known, &mut Arc::new(number)));
        intern(&mut known, &mut second);

        assert!(Arc::ptr_eq(&first, &second));
        assert!(known.len() < 100, "{} are kept", known.len());
    }
}
