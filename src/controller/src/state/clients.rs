//! Waiting jobs whose `srun` or `salloc` has gone. Once a job runs, its launcher watches the client.

use std::collections::HashMap;

use hpcq_api::HpcJob;
use hpcq_api::status::JobState;
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, HEARTBEAT_ANNOTATION};
use hpcq_types::{Instant, Seconds};
use kube::ResourceExt;

use super::State;

/// Each job's last heartbeat, by uid, and when this leader first saw it. The client's own clock plays no part.
#[derive(Default)]
pub(super) struct Clients(HashMap<String, (String, Instant)>);

impl Clients {
    pub(super) fn has(&self, uid: &str) -> bool {
        self.0.contains_key(uid)
    }

    pub(super) fn see(&mut self, uid: &str, job: &HpcJob, now: Instant) {
        match job.annotations().get(HEARTBEAT_ANNOTATION) {
            Some(beat) if self.0.get(uid).is_some_and(|(last, _)| last == beat) => {}
            Some(beat) => drop(self.0.insert(uid.to_owned(), (beat.clone(), now))),
            None => drop(self.0.remove(uid)),
        }
    }
}

impl State {
    pub(super) fn cancel_jobs_of_lost_clients(&mut self, now: Instant) {
        let mut lost = Vec::new();
        self.clients.0.retain(|uid, (_, since)| {
            let Some(job) = self.job_ids.get(uid).and_then(|id| self.jobs.get(id)) else {
                return self.arrivals.contains_key(uid);
            };
            if *since + Seconds(CLIENT_TIMEOUT_SECONDS) <= now && job.has_pending() {
                lost.push(job.id());
            }
            job.status.end_time.is_none()
        });
        for id in lost {
            let message = format!("its srun or salloc was not heard from for {CLIENT_TIMEOUT_SECONDS} s");
            self.change_job(id, |job| job.end_pending(JobState::Cancelled, "Cancelled", &message, now));
        }
    }
}
