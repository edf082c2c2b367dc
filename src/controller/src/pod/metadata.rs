//! Keeps a pod's labels and annotations under 4 KiB, whatever the job and the site.
//!
//! The kubelet lists those of all its pods, finished ones too, in one message of at most 16 MiB. A node whose list is
//! longer never recovers. So what can be long goes in the variables of the init container, which that list lacks.

use std::collections::{BTreeMap, HashSet};

use hpcq_protocol::launch::{Confinement, SentSignal};
use hpcq_protocol::packing;
use hpcq_types::IndexSet;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{RECORD_ANNOTATION, Record, Stop};
use crate::text::cut;

pub const MAX_BYTES: usize = 4096;
const SIGNAL_BYTES: usize = 1000;
const MESSAGE_BYTES: usize = 400;
/// Kept free for the control and stop annotations, which come later: their signals, their message, and 600 for the rest.
const LATER_BYTES: usize = SIGNAL_BYTES + MESSAGE_BYTES + 600;
const LIST_BYTES: usize = 256;
const RECORD_VARIABLE: &str = "HPCQ_RECORD";
/// The annotation's value when the record itself is in that variable.
const RECORD_ELSEWHERE: &str = "see HPCQ_RECORD in the init container";

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("every key of a map that a pod is told is a text")
}

pub fn size(entries: &BTreeMap<String, String>) -> usize {
    entries.iter().map(|(key, value)| key.len() + value.len()).sum()
}

impl Record {
    /// Returns the annotation's value, and the init container's variables if the record is too long for that.
    pub(super) fn store(&self, bytes_taken: usize) -> (String, Vec<(String, String)>) {
        let json = to_json(self);
        match bytes_taken + RECORD_ANNOTATION.len() + json.len() + LATER_BYTES < MAX_BYTES {
            true => (json, Vec::new()),
            false => (RECORD_ELSEWHERE.into(), packing::to_variables(RECORD_VARIABLE, json.as_bytes())),
        }
    }

    /// None unless the pod has the annotation, which only the controller may set.
    pub fn of(pod: &Pod) -> Option<Self> {
        let annotation = pod.metadata.annotations.as_ref()?.get(RECORD_ANNOTATION)?;
        if annotation != RECORD_ELSEWHERE {
            return serde_json::from_str(annotation).ok();
        }
        // Other admission plugins may have added containers.
        let variables = pod.spec.as_ref()?.init_containers.iter().flatten().flat_map(|it| it.env.iter().flatten());
        let variable = |name: &str| variables.clone().find(|variable| variable.name == name)?.value.clone();
        serde_json::from_slice(&packing::from_variables(RECORD_VARIABLE, variable).ok()?).ok()
    }
}

impl Stop {
    /// The job's status has the whole message. Only a new leader reads this one.
    pub fn annotation(&self) -> String {
        let mut message = cut(&self.message, MESSAGE_BYTES);
        while json!(message).to_string().len() > MESSAGE_BYTES {
            message = cut(message, message.len() * 9 / 10);
        }
        json!(Self { message: message.into(), ..self.clone() }).to_string()
    }
}

/// The newest signals that fit in the annotation, in their order. Repeats of a signal are dropped first, since the
/// kernel merges those that arrive together anyway.
pub fn signals_that_fit(oldest_first: &[SentSignal]) -> Vec<SentSignal> {
    let mut seen = HashSet::new();
    let (distinct, repeats): (Vec<_>, Vec<_>) =
        oldest_first.iter().enumerate().rev().partition(|(_, signal)| seen.insert((signal.number, signal.recipients)));
    let mut room = SIGNAL_BYTES;
    let fits = |(_, signal): &(usize, &SentSignal)| {
        room.checked_sub(json!(signal).to_string().len() + 1).map(|left| room = left).is_some()
    };
    let kept: BTreeMap<_, _> = distinct.into_iter().chain(repeats).take_while(fits).collect();
    kept.into_values().cloned().collect()
}

/// For the agent. Scattered ids go as a mask, which takes 576 bytes for a node of 2,048 CPUs.
pub(super) fn confinement(Confinement { cpus, mems, .. }: &Confinement) -> String {
    let field = |name: &str, list: &String| match list.len() <= LIST_BYTES {
        true => (name.to_owned(), list.clone()),
        false => (format!("{name}Mask"), mask(list)),
    };
    Value::from_iter([field("cpus", cpus), field("mems", mems)]).to_string()
}

/// In the kernel's form: hexadecimal words of 32 bits, the highest first.
fn mask(list: &str) -> String {
    let ids = IndexSet::from_kernel_list(list).unwrap_or_default();
    let mut words = vec![0_u32; ids.last().unwrap_or(0) as usize / 32 + 1];
    ids.iter().for_each(|id| words[id as usize / 32] |= 1 << (id % 32));
    words.iter().rev().map(|word| format!("{word:x}")).join(",")
}
