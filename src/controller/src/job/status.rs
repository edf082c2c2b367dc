//! A job's status as it is stored.

use std::collections::HashMap;

use hpcq_api::HpcJobSpec;
use hpcq_api::status::{Admission, DependencyStatus, HpcJobStatus, JobState};
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::dependency::Dependency;
use hpcq_types::{Charge, Eligibility, JobId, Outcome};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::json;

use super::Progress;
use crate::clock;
use crate::footprint::Footprint;
use crate::text::long_digest;

/// To a millionth, which still shows a core's single second.
pub fn core_hours(charge: Charge) -> f64 {
    (charge.core_hours() * 1e6).round() / 1e6
}

/// What the API server has of a job, and what bears on when its status is written next.
#[derive(Default)]
pub struct Storing {
    /// The newest revision of the status that the API server has.
    pub revision: u64,
    /// The object's resource version, as last seen or written.
    pub(super) version: String,
    /// The room that it takes in etcd.
    pub bytes: u64,
    /// What the limits on the queue count it as.
    pub counted: Footprint,
    /// Some status may have reached the API server.
    pub begun: bool,
    /// It is in the queue of deferred statuses.
    pub deferred: bool,
    /// Another job is about to store its id.
    pub depended_on: bool,
    /// Its first attempt did not wait for its status.
    pub started_ahead: bool,
    /// The reason for its wait has changed, and is not worth a write by itself.
    pub reason_is_behind: bool,
    /// Its owner or an attempt has changed it, so its next reason is stored wherever it is in the queue.
    pub owes_reason: bool,
}

pub fn to_store(status: &HpcJobStatus, progress: &Progress) -> HpcJobStatus {
    let mut status = status.clone();
    progress.write(&mut status);
    let state = progress.overall();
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

/// Matches stored outcomes to terms by their text, since the owner may have changed the dependency.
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

/// The terms under which policy accepts a job. A later change to them is a move.
pub fn admission_of(spec: &HpcJobSpec) -> Admission {
    let resources = Some(long_digest(&json!(spec.resources()).to_string()));
    let (partition, qos, account) = (spec.partition.clone(), spec.qos.clone(), spec.account.clone());
    Admission { partition, qos, account, resources, due: false }
}
