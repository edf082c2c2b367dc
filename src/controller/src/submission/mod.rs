//! The site's SubmissionRules, and what they make of a job.
//!
//! A job's spec is never written to. The fields that rules set are kept in its status, and laid over the spec as it is read.

mod expression;
mod rule;
mod survey;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cel::Deadline;
use hpcq_api::invalid::deserialize;
use hpcq_api::submission_rule::Ruling;
use hpcq_api::{HpcJob, HpcJobSpec, Identity, Invalid, TaskTime, Validate};
use hpcq_sched::Snapshot;
use hpcq_types::Name;
pub use rule::Rule;
use serde_json::{Value, json};

use self::expression::Scope;
use self::variables::{Summary, partition_name};
use crate::text::long_digest;

/// The reason code of a job that a rule refuses, or cannot be applied to.
pub const REASON: &str = "SubmissionRule";
/// Ends the refusal of a job that a rule cannot be applied to. A site's own refusal ends with the rule's name.
pub const ON_A_FAULT: &str = "tell an administrator";
/// For all rules on one job. Their loops are bounded by count, so this is only for loops whose every turn is slow.
const TIME_FOR_A_JOB: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub struct Rules {
    by_name: BTreeMap<String, Arc<Rule>>,
    /// Counts changes to them.
    pub version: u64,
}

/// Equal for two specs that no rule could tell apart.
pub fn digest(object: &HpcJob) -> String {
    long_digest(&variables::spec(object).to_string())
}

/// Lays the fields that rules have set over a spec.
pub fn lay_over(spec: &mut HpcJobSpec, set: &BTreeMap<String, String>) -> Result<(), Invalid> {
    if set.is_empty() {
        return Ok(());
    }
    let mut whole = json!(spec);
    for (field, text) in set {
        whole[field] = serde_json::from_str(text).map_err(|error| Invalid::new(field, error))?;
    }
    let (changed, unknown) = deserialize(&whole)?;
    *spec = changed;
    unknown.first().map_or(Ok(()), |path| Err(Invalid::new(path, "is no field")))
}

impl Rules {
    pub fn set(&mut self, name: &str, rule: Option<Rule>) {
        let spec = |rule: &Rule| rule.object.spec.clone();
        self.version += u64::from(self.by_name.get(name).map(|known| spec(known)) != rule.as_ref().map(spec));
        match rule {
            Some(rule) => self.by_name.insert(name.into(), Arc::new(rule)),
            None => self.by_name.remove(name),
        };
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Without the rules that read one of these fields of `spec`.
    pub fn blind_to(&self, fields: &[&str]) -> Self {
        let mut rules = self.clone();
        rules.by_name.retain(|_, rule| rule.reads().iter().all(|field| !fields.contains(field)));
        rules
    }

    /// `object` is as its author wrote it. The error is for one whose spec cannot be read at all.
    pub fn judge(&self, object: &HpcJob, identity: &Identity, snapshot: &Snapshot) -> Result<Ruling, Invalid> {
        let deadline = Deadline::after(TIME_FOR_A_JOB);
        let mut ruling = self.judge_until(object, identity, snapshot, &deadline)?;
        // Tasks with a time limit of their own must get nothing that a job with that limit would not.
        for TaskTime { tasks, time } in object.spec.task_times.iter().flatten() {
            if ruling.refusal.is_some() {
                break;
            }
            let mut alone = object.clone();
            (alone.spec.time, alone.spec.time_min, alone.spec.task_times) = (Some(time.clone()), None, None);
            let own = self.judge_until(&alone, identity, snapshot, &deadline)?;
            let asked = alone.validate()?.job.request.time;
            lay_over(&mut alone.spec, &own.set)?;
            let is_untimed = |(field, _): &(&String, &String)| !["time", "timeMin"].contains(&field.as_str());
            let is_same = own.set.iter().filter(is_untimed).eq(ruling.set.iter().filter(is_untimed))
                && alone.validate()?.job.request.time == asked;
            let advice =
                || format!("the site's rules would change tasks {tasks:.40} for their time limit; submit them apart");
            ruling.refusal = own.refusal.or_else(|| (!is_same).then(advice));
        }
        Ok(ruling)
    }

    fn judge_until(
        &self,
        object: &HpcJob,
        identity: &Identity,
        snapshot: &Snapshot,
        deadline: &Deadline,
    ) -> Result<Ruling, Invalid> {
        let mut case = Case::new(object.clone(), identity, snapshot, deadline)?;
        let mut ruling = Ruling { digest: digest(object), ..Ruling::default() };
        for (name, rule) in &self.by_name {
            ruling.refusal = match case.apply(rule, &mut ruling.set) {
                Ok(None) => continue,
                Ok(Some(message)) => Some(format!("{message} (rule {name})")),
                Err(cause) => Some(format!("the site's rule {name} cannot be applied: {cause}; {ON_A_FAULT}")),
            };
            break;
        }
        Ok(ruling)
    }
}

/// A job as the rules so far have left it.
struct Case<'a> {
    object: HpcJob,
    partitions: Vec<Name>,
    scope: Scope<'a>,
    identity: &'a Identity,
    snapshot: &'a Snapshot,
    deadline: &'a Deadline,
}

impl<'a> Case<'a> {
    fn new(
        object: HpcJob,
        identity: &'a Identity,
        snapshot: &'a Snapshot,
        deadline: &'a Deadline,
    ) -> Result<Self, Invalid> {
        let summary = Summary::of(&object.validate()?.job, identity, snapshot);
        let scope = Scope::new([("spec", &variables::spec(&object)), ("job", &json!(summary))], deadline);
        Ok(Self { object, partitions: summary.partitions, scope, identity, snapshot, deadline })
    }

    fn is_guarded_by(&self, rule: &Rule) -> bool {
        let (spec, user) = (&rule.object.spec, self.object.metadata.namespace.as_ref());
        let goes_to = |name: &String| self.partitions.contains(&partition_name(&name.as_str().into(), self.snapshot));
        spec.users.as_ref().is_none_or(|users| user.is_some_and(|user| users.contains(user)))
            && spec.partitions.as_ref().is_none_or(|names| names.iter().any(goes_to))
    }

    /// Adds what the rule sets to `set`. Returns the site's message if it refuses the job.
    fn apply(&mut self, rule: &Rule, set: &mut BTreeMap<String, String>) -> Result<Option<String>, String> {
        if !self.is_guarded_by(rule) || !rule.applies(&self.scope)? {
            return Ok(None);
        }
        let as_text = |(field, value): (String, Value)| (field, value.to_string());
        let mut own: BTreeMap<_, _> = rule.values(&self.scope)?.into_iter().map(as_text).collect();
        if !own.is_empty() {
            let mut object = self.object.clone();
            let laid_over = lay_over(&mut object.spec, &own);
            let changed = laid_over.and_then(|()| Self::new(object, self.identity, self.snapshot, self.deadline));
            *self = changed.map_err(|invalid| format!("what it sets makes the job invalid ({invalid})"))?;
            set.append(&mut own);
        }
        rule.refusal(&self.scope)
    }
}
