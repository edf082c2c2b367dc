//! Waiting jobs whose `srun` or `salloc` has gone. Once a job runs, its launcher watches the client.

use std::collections::HashMap;

use hpcq_api::HpcJob;
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, HEARTBEAT_ANNOTATION};
use hpcq_types::{Instant, JobId, Seconds};
use kube::ResourceExt;

use crate::job::JobRecord;

/// Each job's last heartbeat, by uid, and when this leader first saw it. The client's own clock plays no part.
#[derive(Default)]
pub struct Clients(HashMap<String, (String, Instant)>);

impl Clients {
    pub fn has(&self, uid: &str) -> bool {
        self.0.contains_key(uid)
    }

    pub fn see(&mut self, uid: &str, job: &HpcJob, now: Instant) {
        match job.annotations().get(HEARTBEAT_ANNOTATION) {
            Some(beat) if self.0.get(uid).is_some_and(|(last, _)| last == beat) => {}
            Some(beat) => drop(self.0.insert(uid.to_owned(), (beat.clone(), now))),
            None => drop(self.0.remove(uid)),
        }
    }

    /// The waiting jobs whose client has been silent for too long. Forgets the jobs that have ended or gone.
    pub fn find_lost<'a>(
        &mut self,
        job_of: impl Fn(&str) -> Option<&'a JobRecord>,
        is_arriving: impl Fn(&str) -> bool,
        now: Instant,
    ) -> Vec<JobId> {
        let mut lost = Vec::new();
        self.0.retain(|uid, (_, since)| {
            let Some(job) = job_of(uid) else { return is_arriving(uid) };
            if *since + Seconds(CLIENT_TIMEOUT_SECONDS) <= now && job.has_pending() {
                lost.push(job.id());
            }
            job.status.end_time.is_none()
        });
        lost
    }
}
