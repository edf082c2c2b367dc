//! One copy of each user's name and each request. It saves memory, and keeps the planner within the CPU's cache.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use hpcq_types::{Job, Request};

use super::JobRecord;

#[derive(Default)]
pub struct Shared {
    users: HashSet<Arc<str>>,
    requests: HashSet<Arc<Request>>,
}

impl Shared {
    /// What the planner is to see of a job.
    pub fn meaning_of(&mut self, job: &mut JobRecord) -> Job {
        share(&mut self.users, &mut job.meaning.user);
        share(&mut self.requests, &mut job.meaning.request);
        let mut meaning = job.for_planner();
        share(&mut self.requests, &mut meaning.request);
        meaning
    }
}

fn share<T: Eq + Hash + ?Sized>(known: &mut HashSet<Arc<T>>, value: &mut Arc<T>) {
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
        share(&mut known, &mut first);
        (1..10_000).for_each(|number| share(&mut known, &mut Arc::new(number)));
        share(&mut known, &mut second);

        assert!(Arc::ptr_eq(&first, &second));
        assert!(known.len() < 100, "{} are kept", known.len());
    }
}
