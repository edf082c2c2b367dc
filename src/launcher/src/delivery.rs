//! The signals that the job's owner sends it. Each node serves its own processes.

use std::collections::HashSet;

use hpcq_protocol::launch::{Recipients, SentSignal};
use rustix::process::{Pid, Signal};

use crate::job::Job;
use crate::output::say;
use crate::processes;

#[derive(Default)]
pub struct Delivery {
    sent: HashSet<SentSignal>,
}

impl Delivery {
    /// Sends those that are new. `own` are the script, or the command's tasks.
    pub fn send(&mut self, signals: &[SentSignal], job: &Job, own: &[Pid]) {
        for asked in signals.iter().filter(|asked| self.sent.insert((*asked).clone())) {
            match Signal::from_named_raw(asked.number) {
                Some(signal) => processes::signal(&recipients(asked.recipients, job, own), signal),
                None => say(format_args!("warning: cannot send signal {}, which is not from 1 to 31", asked.number)),
            }
        }
    }
}

fn recipients(wanted: Recipients, job: &Job, own: &[Pid]) -> Vec<Pid> {
    match wanted {
        Recipients::Script => own.to_vec(),
        Recipients::Tasks if job.has_script() => processes::tasks_of_steps(own),
        Recipients::Tasks => [own, &processes::tasks_of_steps(own)].concat(),
        Recipients::All => [own, &descendants(own), &processes::tasks_of_steps(own)].concat(),
    }
}

/// Not `srun`, which would pass the signal to its tasks a second time.
fn descendants(ancestors: &[Pid]) -> Vec<Pid> {
    let (mut all, mut generation) = (Vec::new(), ancestors.to_vec());
    while !generation.is_empty() {
        generation = processes::children_of(&generation);
        generation.retain(|child| !processes::is_launcher(child));
        all.extend(&generation);
    }
    all
}
