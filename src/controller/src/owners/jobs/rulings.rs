//! Has the site's SubmissionRules judge each new job, and each job whose spec is changed.
//!
//! A new job gets no id until it is judged, and a changed one does not start.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use hpcq_api::status::JobState;
use hpcq_api::submission_rule::Ruling;
use hpcq_api::{HpcJob, HpcJobSpec, Invalid};
use hpcq_sched::Snapshot;
use hpcq_types::JobId;
use itertools::Itertools;
use kube::ResourceExt;

use crate::job::{JobRecord, version_number};
use crate::observe::JobView;
use crate::owners::Context;
use crate::submission::{REASON, digest, lay_over};
use crate::tenancy::{Blocked, Tenancy};

/// What is left after this waits for the next cycle, so that costly rules hold up nothing else.
const TIME_IN_A_CYCLE: Duration = Duration::from_millis(100);

/// Whether a change to this field would send a running job back to the queue.
fn is_fixed_by_a_start(field: &str) -> bool {
    ["partition", "qos", "account"].iter().chain(HpcJobSpec::RESOURCES).any(|fixed| *fixed == field)
}

#[derive(Default)]
pub struct Rulings {
    /// The new jobs that have yet to be judged, by uid.
    pub(super) waiting: HashSet<String>,
    edits: BTreeMap<JobId, Edit>,
}

/// A job that was changed, and is not judged yet or was refused.
struct Edit {
    /// As its owner wrote it.
    object: Box<HpcJob>,
    /// The version of the rules that refused it. It is judged again when they change.
    refused_by: Option<u64>,
}

impl Rulings {
    /// Lays over an object what the rules last set in it, and notes if they must look at it again.
    pub(super) fn see(&mut self, object: &mut HpcJob, known: Option<&JobRecord>) {
        let stored = object.status.as_ref();
        let stored_id = stored.and_then(|status| status.job_id).map(JobId);
        let (id, ruling) = match (known.filter(|job| stored_id.is_none_or(|id| id == job.id())), stored_id) {
            (Some(job), _) if job.is_of_generation(object.metadata.generation) => return,
            (Some(job), _) => (job.id(), job.status.rules.clone()),
            (None, Some(id)) => (id, stored.and_then(|status| status.rules.clone())),
            (None, None) => return,
        };
        let is_changed = || ruling.as_ref().is_none_or(|it| it.refusal.is_some() || it.digest != digest(object));
        let was_held_back = self.edits.remove(&id).is_some();
        if object.metadata.generation > Some(1) && object.spec.cancel != Some(true) && (was_held_back || is_changed()) {
            self.edits.insert(id, Edit { object: Box::new(object.clone()), refused_by: None });
        }
        // It was laid over once before, and a failure leaves the spec as it is.
        let _ = ruling.map(|ruling| lay_over(&mut object.spec, &ruling.set));
    }

    /// Why the rules keep a job's tasks from starting.
    pub fn check(&self, job: &JobRecord) -> Result<(), Blocked> {
        match (self.edits.get(&job.id()), job.status.rules.as_ref().and_then(|ruling| ruling.refusal.as_ref())) {
            (Some(Edit { refused_by: None, .. }), _) => {
                Err(Blocked(REASON, "the site's rules have yet to judge its change; wait".into()))
            }
            (_, Some(refusal)) => Err(Blocked(REASON, format!("its change is refused, so undo it: {refusal}"))),
            _ => Ok(()),
        }
    }
}

/// Ends a new job that the rules refuse.
pub(super) fn turn_away(job: &mut JobRecord, context: &Context, now: hpcq_types::Instant) {
    if let Some(refusal) = job.status.rules.as_ref().and_then(|ruling| ruling.refusal.clone()) {
        job.status.rules = None;
        job.end_pending(JobState::Rejected, REASON, &refusal, now);
        context.events.warning(job.reference(), "Rejected", &refusal);
    }
}

/// Returns the changed jobs for which [`Rulings::check`] may have another answer.
pub(super) fn apply(
    rulings: &mut Rulings,
    arrivals: &mut HashMap<String, Box<JobView>>,
    records: &mut BTreeMap<JobId, Box<JobRecord>>,
    tenancy: &Tenancy,
    context: &Context,
) -> Vec<JobId> {
    let (rules, snapshot) = (&tenancy.submission_rules, context.snapshot());
    let was_ruled =
        |job: &JobRecord| job.status.rules.is_some() || matches!(job.restrictions.blocked, Some(Blocked(REASON, _)));
    rulings.edits.retain(|id, _| records.get(id).is_some_and(|job| !rules.is_empty() || was_ruled(job)));
    rulings.waiting.clear();

    let is_unjudged = |object: &HpcJob| object.status.as_ref().is_none_or(|status| status.rules.is_none());
    let new =
        arrivals.values_mut().map(|view| &mut view.object).filter(|object| !rules.is_empty() && is_unjudged(object));
    let began = Instant::now();
    for object in in_turns(new.collect()) {
        match (began.elapsed() < TIME_IN_A_CYCLE).then(|| judge(object, tenancy, snapshot)).flatten() {
            None => drop(rulings.waiting.insert(object.uid().unwrap_or_default())),
            // It is rejected for its spec.
            Some(Err(_)) => {}
            Some(Ok(ruling)) => {
                let _ = ruling.refusal.is_none().then(|| lay_over(&mut object.spec, &ruling.set));
                object.status.get_or_insert_default().rules = Some(Box::new(ruling));
            }
        }
    }

    let (began, mut touched) = (Instant::now(), Vec::new());
    rulings.edits.retain(|id, edit| {
        let Some(job) = records.get_mut(id).filter(|_| edit.refused_by != Some(rules.version)) else { return true };
        touched.push(*id);
        if rules.is_empty() && job.status.rules.is_none() {
            return false;
        }
        let judged = (began.elapsed() < TIME_IN_A_CYCLE).then(|| judge(&edit.object, tenancy, snapshot)).flatten();
        let Some(judged) = judged else { return true };
        let ruling = after_edit(job, judged, !rules.is_empty());
        edit.refused_by = ruling.refusal.is_some().then_some(rules.version);
        let mut object = (*edit.object).clone();
        let _ = lay_over(&mut object.spec, &ruling.set);
        job.take_ruling(&object, ruling, context.now());
        edit.refused_by.is_some()
    });
    touched
}

/// Each user's oldest job first, then each user's second, so that one user's flood delays no other's.
fn in_turns(mut jobs: Vec<&mut HpcJob>) -> impl Iterator<Item = &mut HpcJob> {
    jobs.sort_by_cached_key(|job| {
        (job.creation_timestamp(), version_number(job.metadata.resource_version.as_deref().unwrap_or_default()))
    });
    let mut counts = HashMap::<_, usize>::new();
    let with_turn =
        jobs.into_iter().map(|job| (*counts.entry(job.namespace()).and_modify(|it| *it += 1).or_default(), job));
    with_turn.sorted_by_key(|(turn, _)| *turn).map(|(_, job)| job)
}

/// `None` until the watch has shown who its user is.
fn judge(object: &HpcJob, tenancy: &Tenancy, snapshot: &Snapshot) -> Option<Result<Ruling, Invalid>> {
    Some(match tenancy.users.get(object.metadata.namespace.as_deref()?)? {
        Ok(identity) => tenancy.submission_rules.judge(object, identity, snapshot),
        Err(invalid) => {
            let refusal = format!("an administrator must correct an annotation of your namespace: {invalid}");
            Ok(Ruling { refusal: Some(refusal), ..Ruling::default() })
        }
    })
}

/// What stands after a change. A refused one leaves what was accepted before, to which the job can always return.
fn after_edit(job: &JobRecord, judged: Result<Ruling, Invalid>, has_rules: bool) -> Ruling {
    let earlier = job.status.rules.as_deref().cloned().unwrap_or_default();
    let mut ruling =
        judged.unwrap_or_else(|invalid| Ruling { refusal: Some(invalid.to_string()), ..Ruling::default() });
    let has_started = job.progress.overall() != JobState::Pending && !job.awaits_admission();
    let differs = |field: &String| is_fixed_by_a_start(field) && ruling.set.get(field) != earlier.set.get(field);
    if has_started && ruling.set.keys().chain(earlier.set.keys()).any(differs) {
        // It must keep its terms, but the rules have judged it only under the new ones.
        if has_rules && !earlier.digest.is_empty() {
            ruling
                .refusal
                .get_or_insert("it has started, so the rules cannot change its partition, QOS, account or size".into());
        }
        ruling.set.retain(|field, _| !is_fixed_by_a_start(field));
        ruling.set.extend(earlier.set.clone().into_iter().filter(|(field, _)| is_fixed_by_a_start(field)));
    }
    match ruling.refusal {
        None => ruling,
        Some(_) if !earlier.digest.is_empty() && ruling.digest == earlier.digest => Ruling { refusal: None, ..earlier },
        refusal => Ruling { refusal, ..earlier },
    }
}
