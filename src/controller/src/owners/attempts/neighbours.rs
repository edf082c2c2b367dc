//! The addresses of each user's running pods, by which a new job of theirs reaches the host name that another printed.

use std::collections::{BTreeMap, HashMap};

use hpcq_protocol::launch::Neighbour;
use hpcq_types::{AttemptId, Name};

/// A new job is told of so many of the oldest jobs, and of so many of the newest.
const MOST: usize = 32;

/// A pod. Those that run a job's script sort first, since that is where a server is. Other tasks of arrays do not.
type Key = (bool, AttemptId, u32);

#[derive(Default)]
pub struct Neighbours(HashMap<Name, BTreeMap<Key, Neighbour>>);

fn key(id: AttemptId, rank: u32) -> Key {
    (rank > 0 || id.task.index > 0, id, rank)
}

impl Neighbours {
    /// `None` once the pod has ended.
    pub fn set(&mut self, user: &Name, id: AttemptId, rank: u32, pod: Option<Neighbour>) {
        match (pod, self.0.get_mut(user)) {
            (Some(pod), _) => _ = self.0.entry(user.clone()).or_default().insert(key(id, rank), pod),
            (None, Some(pods)) => _ = pods.remove(&key(id, rank)),
            (None, None) => {}
        }
        if self.0.get(user).is_some_and(BTreeMap::is_empty) {
            self.0.remove(user);
        }
    }

    /// The pod that has `submitter` for its address comes first, if it is the user's and still runs.
    pub fn of(&self, user: &Name, submitter: Option<&str>) -> Vec<Neighbour> {
        let Some(pods) = self.0.get(user) else { return Vec::new() };
        let first = submitter.and_then(|address| pods.values().find(|pod| pod.address == address));
        let others = key(AttemptId::default(), 1);
        let mut scripts = pods.range(..others).map(|(_, pod)| pod);
        let oldest = Vec::from_iter(scripts.by_ref().take(MOST));
        let rest = oldest.into_iter().chain(scripts.rev().take(MOST)).filter(|pod| Some(*pod) != first);
        first.into_iter().chain(rest).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use hpcq_types::{JobId, TaskId};

    use super::*;

    #[test]
    fn a_job_is_told_of_a_bounded_number_of_its_users_scripts_and_of_its_submitter() {
        let (mut neighbours, user) = (Neighbours::default(), Name::from("a"));
        let id = |job| AttemptId { task: TaskId { job: JobId(job), index: 0 }, number: 1 };
        for (job, rank) in (1..=100).flat_map(|job| [(job, 0), (job, 1)]) {
            neighbours.set(
                &user,
                id(job),
                rank,
                Some(Neighbour { host: "n".into(), address: format!("{job}.{rank}") }),
            );
        }
        neighbours.set(&user, id(1), 0, None);
        let of =
            |user: &Name, submitter| Vec::from_iter(neighbours.of(user, submitter).into_iter().map(|pod| pod.address));

        let found = of(&user, Some("50.1"));
        assert_eq!((found.len(), &*found[0], &*found[1], &*found[33]), (65, "50.1", "2.0", "100.0"));
        assert_eq!((of(&user, Some("1.0")).len(), of(&"b".into(), Some("2.0")).len()), (64, 0));
    }
}
