//! Finished pods are kept for their logs, but only `keepFinishedPodsPerNode` of them on each node.
//!
//! A kubelet lists all of its node's pods, finished ones too, in one message of at most 16 MiB. A node whose list is
//! longer never recovers.

use std::collections::{BinaryHeap, HashMap};

use hpcq_types::{Instant, Name};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;

use crate::outbox::{Outbox, Target};
use crate::writes::{Object, Operation, Write};

/// The room that all finished pods may take in etcd. An ordinary one has 10 kB, and one with a long script 200 kB.
const MOST_BYTES: u64 = 256 << 20;
const DELETIONS_AT_ONCE: usize = 200;

pub struct FinishedPod {
    pub node: Name,
    pub user: Name,
    pub name: String,
    pub created: Instant,
    pub bytes: u64,
}

/// Those that have been charged, by uid.
#[derive(Default)]
pub struct FinishedPods {
    pods: HashMap<String, FinishedPod>,
    /// They may be past a limit.
    is_unchecked: bool,
}

impl FinishedPods {
    pub fn see(&mut self, uid: String, pod: FinishedPod) {
        self.is_unchecked |= self.pods.insert(uid, pod).is_none();
    }

    /// For when the limit may be another.
    pub fn look_again(&mut self) {
        self.is_unchecked = true;
    }

    pub fn forget(&mut self, uid: &str) {
        self.pods.remove(uid);
    }

    pub fn post_deletions(&mut self, most_on_a_node: usize, outbox: &mut Outbox) {
        if !self.is_unchecked {
            return;
        }
        let by_node = self.pods.iter().map(|(uid, pod)| (&pod.node, (uid, pod))).into_group_map();
        let mut excess =
            by_node.into_values().flat_map(|pods| past_limit(pods, |_| 1, most_on_a_node as u64)).collect_vec();
        if excess.is_empty() {
            excess = past_limit(self.pods.iter().collect(), |pod| pod.bytes, MOST_BYTES);
        }
        self.is_unchecked = !excess.is_empty();
        for (uid, pod) in excess.into_iter().take(DELETIONS_AT_ONCE) {
            let object = Object::of::<Pod>(Some(&pod.user), &pod.name);
            let write = Write::Delete(Operation::DeletePod, object, DeleteParams::default());
            outbox.post_if_free(Target::FinishedPod(uid.clone()), write);
        }
    }
}

type Entry<'a> = (&'a String, &'a FinishedPod);

/// The oldest pods of whoever has the most, so that one user's sweep takes no other user's logs.
fn past_limit<'a>(mut pods: Vec<Entry<'a>>, weight: fn(&FinishedPod) -> u64, limit: u64) -> Vec<Entry<'a>> {
    let mut total: u64 = pods.iter().map(|(_, pod)| weight(pod)).sum();
    if total <= limit {
        return Vec::new();
    }
    pods.sort_unstable_by_key(|&(uid, pod)| (&pod.user, pod.created, uid));
    let mut users: Vec<_> = pods.chunk_by(|left, right| left.1.user == right.1.user).collect();
    let held = |pods: &[Entry]| pods.iter().map(|(_, pod)| weight(pod)).sum::<u64>();
    let mut most_first: BinaryHeap<_> = users.iter().enumerate().map(|(user, pods)| (held(pods), user)).collect();
    let mut excess = Vec::new();
    while total > limit
        && let Some((held, user)) = most_first.pop()
    {
        let Some((&oldest, rest)) = users[user].split_first() else { continue };
        (users[user], total) = (rest, total - weight(oldest.1));
        most_first.push((held - weight(oldest.1), user));
        excess.push(oldest);
    }
    excess
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deleted(
        pods: impl IntoIterator<Item = (&'static str, &'static str, i64, u64)>,
        most_on_a_node: usize,
    ) -> Vec<String> {
        let (mut finished, mut outbox) = (FinishedPods::default(), Outbox::default());
        for (node, user, created, bytes) in pods {
            let name = format!("{user}-{created}");
            finished.see(
                name.clone(),
                FinishedPod { node: node.into(), user: user.into(), name, created: Instant(created), bytes },
            );
        }
        finished.post_deletions(most_on_a_node, &mut outbox);
        let name = |write| {
            if let Write::Delete(Operation::DeletePod, pod, _) = write { pod.name } else { panic!("not a deletion") }
        };
        std::iter::from_fn(|| outbox.take()).map(|pending| name(pending.write)).collect()
    }

    #[test]
    fn a_full_node_loses_the_oldest_pods_of_the_user_who_has_the_most_there() {
        let sweep = (10..15).map(|created| ("n1", "sweeper", created, 1));

        let deleted = deleted(sweep.chain([("n1", "other", 1, 1), ("n2", "sweeper", 2, 1)]), 4);

        assert_eq!(deleted, ["sweeper-10", "sweeper-11"]);
    }

    #[test]
    fn large_pods_go_before_they_fill_etcd() {
        let large = [("n1", "large", 5, MOST_BYTES / 2), ("n2", "large", 6, MOST_BYTES / 2)];

        assert_eq!(deleted(large.into_iter().chain([("n1", "small", 1, 1)]), 500), ["large-5"]);
    }
}
