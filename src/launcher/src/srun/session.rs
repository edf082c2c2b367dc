//! A running step, as `srun` sees it.

use std::env;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use hpcq_launcher::link::{self, Link, MAX_MESSAGE_BYTES};
use hpcq_launcher::terminal;
use hpcq_slurm::options::{Setting, Settings};
use hpcq_slurm::variables::is_on;
use hpcq_types::signal;
use jiff::Timestamp;
use rustix::process::Signal;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::exits::{Exits, signal_text};
use super::streams::OwnStreams;
use crate::exit_code::{KILLED, LAUNCHER_FAILED, TERMINATED};
use crate::step::messages::{FromRunner, Stop, ToRunner};
use crate::step::pmi::{Decision, Event, Rendezvous};
use crate::tasks::output::Log;

/// How long the line for a failed task waits for others of its node.
const GATHER_EXITS: Duration = Duration::from_millis(100);

/// Which step it is.
#[derive(Clone, Copy)]
pub struct Named {
    pub job: u64,
    pub step: u32,
    pub kill_grace: Duration,
}

/// A node that is ready to start its tasks.
pub struct ReadyNode {
    pub name: String,
    pub tasks: usize,
    pub stream: TcpStream,
}

struct Node {
    name: String,
    /// None once it has hung up.
    link: Option<Link>,
    /// How many of its tasks have not exited.
    running: usize,
    /// It has not acknowledged the last chunk of input yet.
    is_taking_input: bool,
}

struct Session<'a> {
    settings: &'a Settings,
    named: Named,
    nodes: Vec<Node>,
    rendezvous: Rendezvous,
    exit_code: i32,
    last_failure: Option<i32>,
    /// The reasons that runners have given for ending processes.
    stops: Vec<Stop>,
    unreported: Exits,
    report_at: Option<Instant>,
    /// Set once `srun` itself ends the tasks, whose exits then say nothing new.
    is_killing: bool,
    was_interrupted: bool,
    kill_at: Option<Instant>,
    /// `srun`'s own lines. They queue behind the tasks' own errors, without making the session wait.
    messages: mpsc::UnboundedSender<String>,
}

/// Starts the tasks, and returns the step's exit code when all is over and their output is read.
pub async fn run(
    settings: &Settings,
    named: Named,
    nodes: Vec<ReadyNode>,
    (streams, stderr): (OwnStreams, Log),
    signals: &mut mpsc::UnboundedReceiver<Signal>,
) -> io::Result<i32> {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let connect = |(index, ReadyNode { name, tasks, stream })| {
        let ((reader, writer), sender) = (stream.into_split(), sender.clone());
        let logs = [streams.output.clone(), streams.error.clone()];
        tokio::spawn(async move {
            let _ = read_reports(reader, logs, |report| drop(sender.send((index, Some(report))))).await;
            let _ = sender.send((index, None));
        });
        Node { name, link: Some(Link::writing(writer)), running: tasks, is_taking_input: false }
    };
    let nodes: Vec<_> = nodes.into_iter().enumerate().map(connect).collect();
    let (messages, mut unwritten) = mpsc::unbounded_channel::<String>();
    // A raw terminal does not return to the left by itself.
    let line_end = if settings.has("pty") && io::stderr().is_terminal() { "\r\n" } else { "\n" };
    tokio::spawn(async move {
        while let Some(message) = unwritten.recv().await {
            stderr.write(format!("srun: {message}{line_end}").into_bytes()).await;
        }
    });
    let mut input = terminal::read_ahead(streams.input)?;
    let rendezvous = Rendezvous::new(nodes.len());
    let mut session = Session {
        settings,
        named,
        nodes,
        rendezvous,
        exit_code: 0,
        last_failure: None,
        stops: Vec::new(),
        unreported: Exits::default(),
        report_at: None,
        is_killing: false,
        was_interrupted: false,
        kill_at: None,
        messages,
    };
    session.tell_all(&ToRunner::Start);
    while session.nodes.iter().any(|node| node.link.is_some()) {
        let has_room = session.nodes.iter().all(|node| !node.is_taking_input);
        tokio::select! {
            Some((index, report)) = inbox.recv() => session.receive(index, report),
            Some(signal) = signals.recv() => session.on_signal(signal),
            Some(chunk) = input.recv(), if has_room => session.pass_input(&chunk),
            () = await_instant(session.report_at) => session.report_exits(),
            () = await_instant(session.kill_at) => {
                session.kill_at = None;
                session.signal(Signal::KILL);
            }
        }
    }
    session.report_exits();
    // As in Slurm, running out of memory gives 1, whatever the other tasks did.
    Ok(if session.stops.contains(&Stop::Memory) { 1 } else { session.exit_code })
}

async fn await_instant(instant: Option<Instant>) {
    let Some(instant) = instant else { return pending().await };
    sleep_until(instant).await;
}

/// Output is written from here, so that a slow reader holds up the tasks but not the session.
async fn read_reports(
    reader: OwnedReadHalf,
    [output, error]: [Log; 2],
    deliver: impl Fn(FromRunner),
) -> io::Result<()> {
    let mut reader = BufReader::new(reader);
    loop {
        match link::receive(&mut reader, MAX_MESSAGE_BYTES).await? {
            FromRunner::Output => output.write(link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await?).await,
            FromRunner::Error => error.write(link::receive_bytes(&mut reader, MAX_MESSAGE_BYTES).await?).await,
            report => deliver(report),
        }
    }
}

impl Session<'_> {
    fn receive(&mut self, index: usize, report: Option<FromRunner>) {
        let node = &mut self.nodes[index];
        let name = node.name.clone();
        match report {
            Some(FromRunner::InputTaken) => node.is_taking_input = false,
            Some(FromRunner::Exited { rank, exit_code, is_by_signal, is_out_of_memory }) => {
                node.running = node.running.saturating_sub(1);
                let how = match () {
                    () if is_out_of_memory => "Out Of Memory".into(),
                    () if is_by_signal => signal_text(exit_code - 128),
                    () => format!("Exited with exit code {exit_code}"),
                };
                self.on_exit(&name, rank, exit_code, how);
            }
            Some(FromRunner::Stopped(stop)) if !self.stops.contains(&stop) => self.on_stop(&name, stop),
            // Not at once, since the whole job may be stopping, and its tasks then have their grace.
            Some(FromRunner::PodStopping) if !self.settings.has("noKill") => self.kill_after(self.named.kill_grace),
            Some(FromRunner::Notice(text)) => drop(self.messages.send(text)),
            Some(FromRunner::Pmi(event)) => {
                match &event {
                    Event::Aborted { rank, exit_code } => {
                        self.fail(*exit_code, format!("{name}: task {rank}: aborted with exit code {exit_code}"));
                    }
                    Event::Broken { rank, cause } => self.fail(1, format!("{name}: task {rank}: {cause}")),
                    Event::Message(text) => drop(self.messages.send(format!("{name}: from MPI:\n{text}"))),
                    _ => {}
                }
                match self.rendezvous.receive(event) {
                    Some(Decision::Release(entries)) => self.tell_all(&ToRunner::Release(entries)),
                    Some(Decision::End) => self.kill(),
                    None => {}
                }
            }
            Some(_) => {}
            None => {
                (node.link, node.is_taking_input) = (None, false);
                if node.running > 0 {
                    self.fail(LAUNCHER_FAILED, format!("lost the connection to {name}"));
                    if !self.settings.has("noKill") {
                        self.kill();
                    }
                }
            }
        }
    }

    fn on_exit(&mut self, node: &str, rank: u32, exit_code: i32, how: String) {
        if exit_code != 0 && !self.is_killing {
            self.exit_code = self.exit_code.max(exit_code);
            let is_repeat = self.last_failure.replace(exit_code) == Some(exit_code);
            if !(is_repeat && env::var("SLURM_SRUN_REDUCE_TASK_EXIT_MSG").is_ok_and(|text| is_on(&text))) {
                self.report_at =
                    self.report_at.filter(|_| !self.unreported.is_empty()).or(Some(Instant::now() + GATHER_EXITS));
                self.unreported.add(node, rank, how);
            }
            if self.settings.get("kill-on-bad-exit").is_some_and(Setting::is_on) {
                self.kill();
            }
        }
        if let Some(seconds) = self.settings.number("wait").filter(|seconds| *seconds > 0) {
            self.kill_after(Duration::from_secs(seconds));
        }
    }

    fn on_stop(&mut self, node: &str, stop: Stop) {
        self.stops.push(stop);
        let (Named { job, step, .. }, now) = (self.named, Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S"));
        let cancelled = |cause| format!("*** STEP {job}.{step} ON {node} CANCELLED AT {now} DUE {cause} ***");
        match stop {
            Stop::TimeLimit => self.fail(TERMINATED, cancelled("TO TIME LIMIT")),
            Stop::Cancelled => self.fail(KILLED, cancelled("to SIGNAL Killed")),
            Stop::Memory => {
                let words = format!(
                    "Detected 1 oom_kill event in StepId={job}.{step}. Some of the step tasks have been OOM Killed."
                );
                self.fail(1, words);
                if self.settings.text("oom-kill-step") == Some("1") {
                    self.signal(Signal::KILL);
                }
            }
        }
    }

    fn report_exits(&mut self) {
        self.report_at = None;
        self.unreported.take_lines().for_each(|line| drop(self.messages.send(line)));
    }

    fn fail(&mut self, exit_code: i32, message: String) {
        if !self.is_killing {
            self.exit_code = self.exit_code.max(exit_code);
            self.report_exits();
            let _ = self.messages.send(format!("error: {message}"));
        }
    }

    fn kill(&mut self) {
        if std::mem::replace(&mut self.is_killing, true) {
            return;
        }
        self.report_exits();
        if self.nodes.iter().any(|node| node.running > 0) {
            let _ = self.messages.send(format!("Terminating StepId={}.{}", self.named.job, self.named.step));
        }
        if self.nodes.iter().any(|node| node.running > 0) || self.settings.has("wait-for-children") {
            self.signal(Signal::KILL);
        }
    }

    fn on_signal(&mut self, received: Signal) {
        let mut ignored = self.settings.text("ignore-signals").unwrap_or_default().split(',');
        match received {
            _ if ignored.any(|name| signal::parse(name) == Ok(received.as_raw())) => {}
            Signal::WINCH => self.tell_all(&ToRunner::Resize(terminal::own_window())),
            Signal::CHILD => {}
            Signal::INT
                if std::mem::replace(&mut self.was_interrupted, true) || self.settings.has("quit-on-interrupt") =>
            {
                self.signal(Signal::KILL);
            }
            Signal::TERM => {
                self.signal(Signal::CONT);
                self.signal(Signal::TERM);
                self.kill_after(self.named.kill_grace);
            }
            other => self.signal(other),
        }
    }

    /// Only the earliest time counts.
    fn kill_after(&mut self, wait: Duration) {
        self.kill_at = self.kill_at.into_iter().chain(Instant::now().checked_add(wait)).min();
    }

    fn pass_input(&mut self, chunk: &[u8]) {
        let frames = [link::message(&ToRunner::Input), link::frame(chunk)].concat();
        for node in self.nodes.iter_mut().filter(|node| node.running > 0) {
            if let Some(link) = &node.link {
                link.send_frames(frames.clone());
                node.is_taking_input = true;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        self.tell_all(&ToRunner::Signal(signal.as_raw()));
    }

    fn tell_all(&self, order: &ToRunner) {
        let frames = link::message(order);
        self.nodes.iter().filter_map(|node| node.link.as_ref()).for_each(|link| link.send_frames(frames.clone()));
    }
}
