//! How many requests each caller may have under way at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use axum::http::StatusCode;
use hpcq_auth::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Shares<Key> {
    each: usize,
    /// Such as `this job`.
    whose: &'static str,
    in_use: Mutex<HashMap<Key, Weak<Semaphore>>>,
}

impl<Key: Eq + Hash> Shares<Key> {
    pub fn new(each: usize, whose: &'static str) -> Self {
        Self { each, whose, in_use: Mutex::default() }
    }

    pub fn of(&self, key: Key) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(share) = in_use.get(&key).and_then(Weak::upgrade) {
            return share;
        }
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, share| share.strong_count() > 0);
        }
        let share = Arc::new(Semaphore::new(self.each));
        in_use.insert(key, Arc::downgrade(&share));
        share
    }

    /// Waits behind that caller's own requests alone, and then refuses with 429.
    pub async fn take(&self, key: Key, patience: Duration) -> Result<OwnedSemaphorePermit, Refusal> {
        let permit = tokio::time::timeout(patience, self.of(key).acquire_owned()).await.ok().and_then(Result::ok);
        let busy = || format!("{} has too many requests under way at the history server; try again", self.whose);
        permit.ok_or_else(|| Refusal(StatusCode::TOO_MANY_REQUESTS, busy()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_caller_who_has_used_up_their_share_is_refused_and_nobody_else() {
        let shares = Shares::new(1, "this user");
        let first = shares.take("ann", Duration::ZERO).await.ok();

        assert!(matches!(shares.take("ann", Duration::ZERO).await, Err(Refusal(StatusCode::TOO_MANY_REQUESTS, _))));
        assert!(shares.take("bob", Duration::ZERO).await.is_ok());
        drop(first);
        assert!(shares.take("ann", Duration::ZERO).await.is_ok());
    }

    #[test]
    fn callers_who_have_left_are_forgotten() {
        let shares = Shares::new(1, "this pod");
        (0..10_000).for_each(|pod| drop(shares.of(pod)));

        assert!(shares.in_use.lock().unwrap().len() < 10);
    }
}
