//! The job's steps that wait and those that run. It does no I/O.
//!
//! Steps that ask for the same wait in one line, of which only the first is tried. So the end of a step costs the same
//! however many wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;

use super::request::{Grant, Refusal, StepRequest};
use super::resources::Resources;

type Requests = Arc<[StepRequest]>;

/// A `Waiter` is whatever the caller needs to tell a step of its grant.
pub struct Queue<Waiter> {
    resources: Resources,
    next_step: u32,
    lines: HashMap<Requests, BTreeMap<u32, Waiter>>,
    waiting: HashMap<u32, Requests>,
    /// Each one's nodes.
    running: BTreeMap<u32, Vec<usize>>,
}

impl<Waiter> Queue<Waiter> {
    pub fn new(resources: Resources, first_step: u32) -> Self {
        Self {
            resources,
            next_step: first_step,
            lines: HashMap::new(),
            waiting: HashMap::new(),
            running: BTreeMap::new(),
        }
    }

    /// Returns the new step's number, and its grant unless it has to wait.
    pub fn submit(&mut self, requests: Vec<StepRequest>, waiter: Waiter) -> Result<(u32, Option<Grant>), Refusal> {
        let (requests, step) = (Requests::from(requests), self.next_step);
        let grant = if self.lines.contains_key(&requests) { None } else { self.start(step, &requests)? };
        self.next_step = step.wrapping_add(1);
        if grant.is_none() {
            let shared = self.lines.get_key_value(&requests).map_or(requests, |(same, _)| same.clone());
            self.waiting.insert(step, shared.clone());
            self.lines.entry(shared).or_default().insert(step, waiter);
        }
        Ok((step, grant))
    }

    /// Takes a step that waits out of its line.
    pub fn withdraw(&mut self, step: u32) -> Option<Waiter> {
        let requests = self.waiting.remove(&step)?;
        let line = self.lines.get_mut(&requests)?;
        let waiter = line.remove(&step);
        if line.is_empty() {
            self.lines.remove(&requests);
        }
        waiter
    }

    /// Ends a step, whether it runs or waits. Returns those that can start now, oldest first.
    pub fn end(&mut self, step: u32) -> Vec<(Waiter, Grant)> {
        let Some(nodes) = self.running.remove(&step) else {
            self.withdraw(step);
            return Vec::new();
        };
        self.resources.release(step, &nodes);
        let first = |line: &BTreeMap<u32, Waiter>| line.keys().next().copied().map(Reverse);
        let (mut firsts, mut started) = (BinaryHeap::from_iter(self.lines.values().filter_map(first)), Vec::new());
        while let Some(Reverse(step)) = firsts.pop()
            && let Some(requests) = self.waiting.get(&step).cloned()
        {
            if self.resources.may_fit(&requests)
                && let Ok(Some(grant)) = self.start(step, &requests)
            {
                started.extend(self.withdraw(step).zip(Some(grant)));
                firsts.extend(self.lines.get(&requests).and_then(first));
            }
        }
        started
    }

    /// Also withdraws the steps that wait for more than the job now has.
    pub fn remove_node(&mut self, node: usize) {
        self.resources.remove_node(node);
        let hopeless = self.lines.iter().filter(|(requests, _)| !self.resources.could_fit(requests));
        for step in Vec::from_iter(hopeless.flat_map(|(_, line)| line.keys().copied())) {
            self.withdraw(step);
        }
    }

    pub fn running(&self) -> &BTreeMap<u32, Vec<usize>> {
        &self.running
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty() && self.waiting.is_empty()
    }

    fn start(&mut self, step: u32, requests: &[StepRequest]) -> Result<Option<Grant>, Refusal> {
        let grant = self.resources.take(step, requests)?;
        let nodes = |grant: &Grant| grant.parts.iter().flatten().map(|granted| granted.node).collect();
        self.running.extend(grant.iter().map(|grant| (step, nodes(grant))));
        Ok(grant)
    }
}
