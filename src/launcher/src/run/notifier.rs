//! Signals that do not stop the job: those that its owner sends, and the warning before a time limit or a preemption.
//!
//! Each node signals its own processes. `own` is always the script, or the command's tasks.

use std::collections::HashSet;
use std::mem;

use hpcq_protocol::launch::{Recipients, SentSignal, Warning};
use rustix::process::{Pid, Signal};

use crate::job::Job;
use crate::tasks::output::say;
use crate::tasks::processes;

/// Remembers what was sent, so that each signal goes out once.
#[derive(Default)]
pub struct Notifier {
    sent: HashSet<SentSignal>,
    warned: bool,
    preemption_announced: bool,
}

impl Notifier {
    /// Sends those of the owner's signals that are new.
    pub fn send(&mut self, signals: &[SentSignal], job: &Job, own: &[Pid]) {
        for asked in signals.iter().filter(|asked| self.sent.insert((*asked).clone())) {
            if let Some(signal) = checked(asked.number) {
                processes::signal(&recipients(asked.recipients, job, own), signal);
            }
        }
    }

    /// Sends the job's own warning signal, or TERM to its tasks if it chose none.
    pub fn announce_preemption(&mut self, job: &Job, own: &[Pid]) {
        if mem::replace(&mut self.preemption_announced, true) {
            return;
        }
        say(format_args!("job {} is being preempted, and will be stopped after its grace time", job.launch.job_id));
        match &job.launch.warning {
            Some(warning) => self.warn(warning, job, own),
            None if job.has_script() => processes::signal(&processes::tasks_of_steps(own), Signal::TERM),
            None => self.warn(&Warning { signal: Signal::TERM.as_raw(), ..Warning::default() }, job, own),
        }
    }

    pub fn warn(&mut self, warning: &Warning, job: &Job, own: &[Pid]) {
        if mem::replace(&mut self.warned, true) {
            return;
        }
        let Some(signal) = checked(warning.signal) else { return };
        let mut pids = own.to_vec();
        if job.has_script() && !warning.batch_shell {
            // Each node warns the tasks of steps itself, so srun has nothing to pass on.
            let others = processes::children_of(own).into_iter().filter(|child| !processes::is_launcher(child));
            pids = others.chain(processes::tasks_of_steps(own)).collect();
        }
        processes::signal(&pids, Signal::CONT);
        processes::signal(&pids, signal);
    }
}

/// The signal of that number. Prints a warning if there is none.
fn checked(number: i32) -> Option<Signal> {
    let signal = Signal::from_named_raw(number);
    if signal.is_none() {
        say(format_args!("warning: cannot send signal {number}, which is not from 1 to 31"));
    }
    signal
}

fn recipients(wanted: Recipients, job: &Job, own: &[Pid]) -> Vec<Pid> {
    match wanted {
        Recipients::Script => own.to_vec(),
        Recipients::Tasks if job.has_script() => processes::tasks_of_steps(own),
        Recipients::Tasks => [own, &processes::tasks_of_steps(own)].concat(),
        Recipients::All => {
            // `srun` would pass the signal to its tasks a second time.
            let others = processes::descendants(own, |child| !processes::is_launcher(child));
            [own, &others, &processes::tasks_of_steps(own)].concat()
        }
    }
}
