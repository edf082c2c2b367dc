//! What this leader has seen happen to a job, for the history. None of it is stored with the job.

use std::collections::BTreeMap;

use hpcq_api::status::JobState;
use hpcq_api::{HpcJob, HpcJobSpec};
use hpcq_protocol::history::Wait;
use hpcq_types::{IndexSet, Instant, Seconds, time};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

/// A job that is edited more often than this has only its cancellation recorded from then on.
const MOST_EDITS: i64 = 200;
/// An extension is a write to the status, which cannot carry a signature. So its author signs at most this long before.
const SIGNED_AHEAD: Seconds = Seconds(30);

#[derive(Default)]
pub struct Past {
    pub waits: Waits,
    /// When an attempt last sent it back to the queue. Not kept for an array.
    pub requeued: Option<Instant>,
    /// The username of whoever last cancelled any of it.
    pub cancelled_by: Option<Box<str>>,
    /// What the history has yet to be told, oldest first.
    pub events: Vec<Event>,
    /// Tasks that had finished when this leader first saw it. The history may lack them.
    pub finished_earlier: Option<Box<IndexSet>>,
    /// The history has been given its request.
    pub is_submitted: bool,
    /// The annotation that names who last changed it.
    signature: Option<Box<str>>,
    /// Who last signed without an edit, and when.
    pub signed_ahead: Option<(Box<str>, Instant)>,
}

pub enum Event {
    EndedWaiting { tasks: IndexSet, state: JobState, at: Instant },
    Edited { generation: i64, at: Instant, by: Option<Box<str>>, fields: BTreeMap<String, Value> },
}

impl Past {
    pub fn new(object: &HpcJob) -> Self {
        let mut past = Self::default();
        past.take_author(object);
        past
    }

    /// Who made this version. An annotation that has not changed names the author of an earlier one.
    pub fn take_author(&mut self, object: &HpcJob) -> Option<Box<str>> {
        let signature = object.annotations().get(hpcq_api::history::CHANGED_BY).map(|text| text.as_str().into());
        let is_new = std::mem::replace(&mut self.signature, signature) != self.signature;
        Some(self.signature.as_ref().filter(|_| is_new)?.split_once(' ')?.1.into())
    }

    pub fn note_edit(&mut self, before: &HpcJobSpec, object: &HpcJob, by: Option<Box<str>>, at: Instant) {
        let generation = object.metadata.generation.unwrap_or(0);
        let mut fields = difference(&json!(without_variables(before)), &json!(without_variables(&object.spec)));
        // Actions pile up, and only the new ones are news.
        if let Some(actions) = fields.get_mut("actions") {
            *actions = json!(difference(&json!(before.actions), actions));
        }
        if generation <= MOST_EDITS || fields.contains_key("cancel") {
            self.events.push(Event::Edited { generation, at, by, fields });
        }
    }

    pub fn note_extension(&mut self, limit: Seconds, at: Instant) {
        let by = self.signed_ahead.take().filter(|(_, signed)| at - *signed <= SIGNED_AHEAD).map(|(by, _)| by);
        let fields = [("extendedTime".into(), time::format(limit.0).into())].into();
        self.events.push(Event::Edited { generation: 0_i64.saturating_sub_unsigned(limit.0), at, by, fields });
    }
}

/// No variable is kept in the history, not even one that its author wrote in a manifest.
pub fn without_variables(spec: &HpcJobSpec) -> HpcJobSpec {
    let mut spec = HpcJobSpec { env: None, ..spec.clone() };
    spec.submitter.iter_mut().for_each(|submitter| submitter.env = None);
    spec
}

/// The new value of each field that differs.
fn difference(before: &Value, after: &Value) -> BTreeMap<String, Value> {
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    names.filter(|name| before[name] != after[name]).map(|name| (name.clone(), after[name].clone())).collect()
}

/// How long a job has waited for each reason.
#[derive(Default)]
pub struct Waits {
    earlier: Vec<(&'static str, Seconds)>,
    /// The present reason, and since when.
    present: Option<(&'static str, Instant)>,
}

impl Waits {
    pub fn note(&mut self, reason: &'static str, now: Instant) {
        if self.present.is_none_or(|(present, _)| present != reason) {
            self.earlier = self.totals(now);
            self.present = Some((reason, now));
        }
    }

    /// In the order in which the reasons first held.
    pub fn until(&self, now: Instant) -> Vec<Wait> {
        self.totals(now).into_iter().map(|(reason, span)| Wait { reason: reason.into(), seconds: span.0 }).collect()
    }

    fn totals(&self, now: Instant) -> Vec<(&'static str, Seconds)> {
        let mut totals = self.earlier.clone();
        if let Some((reason, since)) = self.present.filter(|(_, since)| *since < now) {
            match totals.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, total)) => *total = *total + (now - since),
                None => totals.push((reason, now - since)),
            }
        }
        totals
    }
}
