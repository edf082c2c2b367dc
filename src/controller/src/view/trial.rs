//! Plans a job that has not been submitted, on a copy of the snapshot.

use std::sync::Arc;

use hpcq_api::trial::{LEFT_OUT, Trial, TrialStart};
use hpcq_api::{HpcJob, HpcJobSpec, Validate};
use hpcq_sched::{Plan, Reason};
use hpcq_types::{Instant, Job, JobId, Share, Terms, short_name};

use super::View;
use crate::describe::sizes;
use crate::{clock, submission};

/// Later than every real job, as a new one is.
const ID: JobId = JobId(1 << 62);
/// A job further down the queue than this gets no estimate.
const DEEPEST_ESTIMATE: usize = 1000;

pub fn of(view: &View, namespace: String, spec: HpcJobSpec) -> Trial {
    if !view.viewer.sees_job(&namespace, None) || !view.viewer.sees_usage(&namespace, None) {
        let message = "this cluster keeps users' jobs or usage private, so try a job only in your own namespace".into();
        return Trial { rejected: true, reason: "AccessDenied".into(), message, start: None };
    }
    let (mut object, mut snapshot) = (HpcJob::new("trial", spec), view.snapshot.clone());
    object.metadata.namespace = Some(namespace);
    object.metadata.creation_timestamp = Some(clock::time(snapshot.now));
    if let Some(message) = apply_rules(view, &mut object) {
        return Trial { rejected: true, reason: submission::REASON.into(), message, start: None };
    }
    match object.validate() {
        Ok(valid) => drop(snapshot.jobs.insert(ID, Arc::new(Job { id: ID, ..valid.job }))),
        Err(invalid) => {
            return Trial { rejected: true, reason: "InvalidSpec".into(), message: invalid.to_string(), start: None };
        }
    }
    let plan = hpcq_sched::plan(&snapshot);
    if let Some(reason) = plan.rejected.get(&ID) {
        return Trial { rejected: true, ..because(reason) };
    }
    if let Some(start) = plan.starts.iter().find(|start| start.task.job == ID) {
        return Trial { start: Some(trial_start(view, snapshot.now, &start.terms, &start.shares)), ..Trial::default() };
    }
    let Some(place) = plan.waiting.iter().position(|waiting| waiting.job == ID) else { return Trial::default() };
    let booked = |plan: &Plan| {
        let booking = plan.bookings.iter().find(|booking| booking.task.job == ID)?;
        Some(trial_start(view, booking.start, &booking.terms, &booking.shares))
    };
    let start = booked(&plan).or_else(|| {
        let (depth, settings) = ((place + 1).min(DEEPEST_ESTIMATE) as u32, &mut snapshot.settings);
        settings.reservation_depth = settings.reservation_depth.max(depth);
        settings.backfill_depth = settings.backfill_depth.max(depth);
        booked(&hpcq_sched::plan(&snapshot))
    });
    Trial { start, ..because(&plan.waiting[place].reason) }
}

/// Fills in the job as the site's rules would, or returns their refusal.
fn apply_rules(view: &View, object: &mut HpcJob) -> Option<String> {
    let (rules, identities) = &view.rules;
    let identity = identities.get(object.metadata.namespace.as_deref()?)?;
    let ruling = rules.blind_to(LEFT_OUT).judge(object, identity, &view.snapshot).ok()?;
    ruling.refusal.or_else(|| submission::lay_over(&mut object.spec, &ruling.set).err().map(|cause| cause.to_string()))
}

fn trial_start(view: &View, time: Instant, terms: &Terms, shares: &[Share]) -> TrialStart {
    let hosts: Vec<_> = shares.iter().map(|share| short_name(&share.node)).collect();
    let prolog = view.snapshot.partitions.get(&terms.partition).map(|partition| partition.prolog);
    TrialStart {
        time: clock::timestamp(time + prolog.unwrap_or_default()),
        cpus: shares.iter().map(|share| sizes::held(share).cpus).sum(),
        node_list: hpcq_types::hostlist::compress(&hosts),
        partition: view.partition_name(&terms.partition),
    }
}

fn because(reason: &Reason) -> Trial {
    Trial { reason: reason.code().into(), message: reason.to_string(), ..Trial::default() }
}
