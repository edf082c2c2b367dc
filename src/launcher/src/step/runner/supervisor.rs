//! Follows a step's tasks on one node, from their start until no process of theirs is left.

use std::process;
use std::time::Duration;

use hpcq_launcher::terminal::set_window;
use hpcq_protocol::records::State;
use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::limits::{Breach, Limits};
use super::visits::Visits;
use crate::exit_code::KILLED;
use crate::measure::events;
use crate::pod::memory::OomKills;
use crate::step::messages::{Endings, FromRunner, Stop, ToRunner};
use crate::step::running::{Event, TaskEnd, Tasks};
use crate::tasks::processes::{self, LEFTOVER_GRACE};

const CHECK_LEFTOVERS_EVERY: Duration = Duration::from_millis(20);

pub struct Supervisor {
    pub tasks: Tasks,
    pub endings: Endings,
    pub limits: Limits,
    /// The kernel's kills, which are counted for the whole container.
    pub memory: OomKills,
    /// How many kills for lack of memory have not been traced to a task.
    pub memory_kills: u64,
    pub reports: mpsc::UnboundedSender<FromRunner>,
}

impl Supervisor {
    /// `orders` closes when `srun` is gone.
    pub async fn run(
        mut self,
        mut orders: mpsc::UnboundedReceiver<ToRunner>,
        mut signals: mpsc::UnboundedReceiver<Signal>,
        visits: &mut Visits,
    ) {
        let (mut is_abandoned, mut takes_visits) = (false, true);
        while !self.tasks.all_ended() || self.endings.waits_for_children && self.tasks.reap() {
            tokio::select! {
                signal = signals.recv() => self.on_signal(signal),
                event = self.tasks.next_event() => match event {
                    Event::Ended(end, of_pmi) => {
                        self.on_end(end);
                        of_pmi.into_iter().for_each(|event| self.report(FromRunner::Pmi(event)));
                    }
                    Event::Pmi(event) => self.report(FromRunner::Pmi(event)),
                },
                breach = self.limits.next_breach() => self.on_breach(breach),
                accepted = visits.accept(), if takes_visits => takes_visits = accepted.is_ok(),
                order = orders.recv(), if !is_abandoned => {
                    is_abandoned = order.is_none();
                    self.obey(order.unwrap_or(ToRunner::Signal(Signal::KILL.as_raw())));
                }
            }
        }
        while let Ok(signal) = signals.try_recv() {
            self.on_signal(Some(signal));
        }
        let ended = Instant::now();
        while self.tasks.reap() {
            sleep(CHECK_LEFTOVERS_EVERY).await;
            if ended.elapsed() >= LEFTOVER_GRACE {
                processes::signal_all(Signal::KILL);
            }
        }
    }

    fn report(&self, report: FromRunner) {
        let _ = self.reports.send(report);
    }

    fn on_signal(&mut self, signal: Option<Signal>) {
        if signal == Some(Signal::TERM) {
            self.report(FromRunner::PodStopping);
        }
        self.tasks.reap();
    }

    fn on_end(&mut self, TaskEnd { rank, exit_code, is_by_signal, .. }: TaskEnd) {
        // Only a task that KILL ended is taken for a victim.
        self.memory_kills += self.memory.new_kills();
        let is_out_of_memory = exit_code == KILLED && self.memory_kills > 0;
        if is_out_of_memory {
            self.memory_kills -= 1;
            self.stop(Stop::Memory);
        }
        self.report(FromRunner::Exited { rank: rank.unwrap_or(0), exit_code, is_by_signal, is_out_of_memory });
    }

    fn on_breach(&mut self, breach: Breach) {
        match breach {
            Breach::Time => {
                self.stop(Stop::TimeLimit);
                processes::signal_all(Signal::CONT);
                processes::signal_all(Signal::TERM);
            }
            Breach::Grace => processes::signal_all(Signal::KILL),
            Breach::Memory(victim) => {
                self.memory_kills += 1;
                self.stop(Stop::Memory);
                processes::signal(&[victim], Signal::KILL);
            }
        }
    }

    fn obey(&mut self, order: ToRunner) {
        match order {
            // USR1 and USR2 go to the tasks alone, since they would kill children that do not expect them.
            ToRunner::Signal(number) => match Signal::from_named_raw(number) {
                Some(signal @ (Signal::USR1 | Signal::USR2)) => processes::signal(&self.tasks.pids(), signal),
                Some(signal) => processes::signal_all(signal),
                None => {}
            },
            ToRunner::Cancel => {
                self.stop(Stop::Cancelled);
                processes::signal_all(Signal::KILL);
            }
            ToRunner::Notice(text) => self.report(FromRunner::Notice(text)),
            ToRunner::Resize(window) => self.tasks.terminal.iter().for_each(|ours| set_window(ours, window)),
            ToRunner::Release(entries) => self.tasks.release(entries),
            ToRunner::Start | ToRunner::Input => {}
        }
    }

    /// Tells `srun` and the history why the step ends.
    fn stop(&self, stop: Stop) {
        let state = match stop {
            Stop::TimeLimit => State::Timeout,
            Stop::Memory => State::OutOfMemory,
            Stop::Cancelled => State::Cancelled,
        };
        events::send(&events::Event::Ending { reaper: process::id(), state });
        self.report(FromRunner::Stopped(stop));
    }
}
