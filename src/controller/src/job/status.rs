//! A job's status as it is stored.

use std::collections::HashMap;

use hpcq_api::status::{DependencyStatus, HpcJobStatus, JobState};
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::dependency::Dependency;
use hpcq_types::{Charge, Eligibility, JobId, Outcome};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::JobRecord;
use crate::clock;

/// To a millionth, which still shows a core's single second.
pub fn core_hours(charge: Charge) -> f64 {
    (charge.core_hours() * 1e6).round() / 1e6
}

/// What bears on when a job's status is written.
#[derive(Default)]
pub struct Storing {
    /// Some status may have reached the API server.
    pub begun: bool,
    pub deferred: bool,
    pub depended_on: bool,
    /// Its first attempt did not wait for its status.
    pub started_ahead: bool,
    /// The reason for its wait has changed, and is not worth a write by itself.
    pub reason_is_behind: bool,
    /// Its owner or an attempt has changed it, so its next reason is stored wherever it is in the queue.
    pub owes_reason: bool,
}

impl JobRecord {
    /// Whether an attempt's pods need not wait for the status, because the next leader could do without it.
    ///
    /// One pod is then all that there is to know. And while no status holds the job's id, another leader would give it
    /// another, so that their pods cannot be taken for each other.
    pub fn may_start_ahead(&self, pods: usize) -> bool {
        let is_plain = self.status.array.is_none() && self.meaning.dependency.is_none();
        pods == 1 && is_plain && !self.storing.begun && self.progress.is_untried()
    }

    /// Neither a pod, a dependency nor a command waits for it.
    pub fn status_can_wait(&self) -> bool {
        let id_is_awaited = self.stored_revision == 0 && (self.spec.submitter.is_some() || self.storing.depended_on);
        let only_informs = match self.progress.overall() {
            JobState::Pending => self.progress.is_untried(),
            // Commands inside a job look it up by its id.
            JobState::Starting => {
                self.storing.started_ahead && self.progress.history(0).attempts == 1 && !self.spec.has_slurm_commands()
            }
            _ => false,
        };
        only_informs && !id_is_awaited && self.meaning.dependency.is_none()
    }

    pub fn status_to_store(&self) -> HpcJobStatus {
        let mut status = HpcJobStatus::clone(&self.status);
        self.progress.write(&mut status);
        let state = self.progress.overall();
        let ending = status.end_time.clone().map(|ended| Condition {
            type_: if state == JobState::Completed { "Complete" } else { "Failed" }.into(),
            status: "True".into(),
            reason: state.to_string(),
            message: status.message.as_deref().and_then(|text| text.lines().next()).unwrap_or_default().into(),
            last_transition_time: ended,
            // `kubectl wait` passes over a condition of an older generation, and only a requeue takes this one away.
            observed_generation: None,
        });
        status.conditions = ending.into_iter().collect();
        status
    }
}

pub fn write_outcomes(dependency: Option<&Dependency>, outcomes: &[Outcome]) -> Vec<DependencyStatus> {
    let terms = dependency.iter().flat_map(|dependency| &dependency.terms);
    let stored = terms.zip(outcomes).map(|(term, outcome)| DependencyStatus {
        term: term.to_string(),
        job_id: outcome.target.map(|id| id.0),
        met: format_indexes(&outcome.met),
        never: format_indexes(&outcome.never),
        not_before: outcome.not_before.map(clock::time),
    });
    stored.collect()
}

/// By each term's text, since the dependency may have been changed since.
pub fn read_outcomes(dependency: Option<&Dependency>, stored: &[DependencyStatus]) -> Vec<Outcome> {
    let outcome = |term: &DependencyStatus| Outcome {
        target: term.job_id.map(JobId),
        met: parse_indexes(&term.met).unwrap_or_default(),
        never: parse_indexes(&term.never).unwrap_or_default(),
        not_before: term.not_before.as_ref().map(clock::instant),
    };
    let by_term: HashMap<_, _> = stored.iter().map(|known| (known.term.as_str(), known)).collect();
    let terms = dependency.filter(|_| !stored.is_empty()).into_iter().flat_map(|dependency| &dependency.terms);
    terms.map(|term| by_term.get(term.to_string().as_str()).copied().map(outcome).unwrap_or_default()).collect()
}

pub fn read_eligibility(status: &HpcJobStatus) -> Eligibility {
    match (&status.eligible_time, status.reason.as_deref()) {
        (Some(since), _) => Eligibility::Since(clock::instant(since)),
        (None, _) if status.ineligible == Some(true) => Eligibility::Barred,
        // A status from the first release has only the reason.
        (None, Some("JobHeldUser" | "BeginTime" | "Dependency" | "DependencyNeverSatisfied")) => Eligibility::Barred,
        (None, _) => Eligibility::Always,
    }
}
