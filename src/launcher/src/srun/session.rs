//! A running step, as `srun` sees it.

use std::env;
use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use hpcq_launcher::link::{self, Link, MAX_MESSAGE_BYTES};
use hpcq_launcher::terminal;
use hpcq_slurm::options::{Setting, Settings};
use hpcq_slurm::variables::is_on;
use rustix::process::Signal;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::streams::OwnStreams;
use crate::exit_code::{LAUNCHER_FAILED, TERMINATED};
use crate::step::messages::{FromRunner, ToRunner};
use crate::step::pmi::{Decision, Event, Rendezvous};
use crate::tasks::output::Log;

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
    kill_grace: Duration,
    nodes: Vec<Node>,
    rendezvous: Rendezvous,
    exit_code: i32,
    last_failure: Option<i32>,
    is_out_of_memory: bool,
    /// Set once `srun` itself ends the tasks, whose exits then say nothing new.
    is_killing: bool,
    was_interrupted: bool,
    deadline: Option<(Instant, Deadline)>,
    /// `srun`'s own lines. They queue behind the tasks' own errors, without making the session wait.
    messages: mpsc::UnboundedSender<String>,
}

#[derive(Clone, Copy)]
enum Deadline {
    TimeLimit,
    Kill,
}

/// Starts the tasks, and returns the step's exit code when all is over and their output is read.
pub async fn run(
    settings: &Settings,
    kill_grace: Duration,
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
        kill_grace,
        nodes,
        rendezvous,
        exit_code: 0,
        last_failure: None,
        is_out_of_memory: false,
        is_killing: false,
        was_interrupted: false,
        deadline: None,
        messages,
    };
    session.tell_all(&ToRunner::Start);
    if let Some(seconds) = settings.number("time") {
        session.set_deadline(Duration::from_secs(seconds), Deadline::TimeLimit);
    }
    while session.nodes.iter().any(|node| node.link.is_some()) {
        let has_room = session.nodes.iter().all(|node| !node.is_taking_input);
        tokio::select! {
            Some((index, report)) = inbox.recv() => session.receive(index, report),
            Some(signal) = signals.recv() => session.on_signal(signal),
            Some(chunk) = input.recv(), if has_room => session.pass_input(&chunk),
            deadline = await_deadline(session.deadline) => session.on_deadline(deadline),
        }
    }
    // As in Slurm, running out of memory gives 1, whatever the other tasks did.
    Ok(if session.is_out_of_memory { 1 } else { session.exit_code })
}

async fn await_deadline(deadline: Option<(Instant, Deadline)>) -> Deadline {
    let Some((instant, deadline)) = deadline else { return pending().await };
    sleep_until(instant).await;
    deadline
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
            Some(FromRunner::Exited { rank, exit_code, is_out_of_memory }) => {
                node.running = node.running.saturating_sub(1);
                self.on_exit(&name, rank, exit_code, is_out_of_memory);
            }
            Some(FromRunner::Pmi(event)) => {
                if let Event::Aborted { rank, exit_code } = event {
                    self.fail(exit_code, format!("{name}: task {rank}: aborted with exit code {exit_code}"));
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
                    self.kill();
                }
            }
        }
    }

    fn on_exit(&mut self, node: &str, rank: u32, exit_code: i32, is_out_of_memory: bool) {
        if exit_code != 0 {
            self.is_out_of_memory |= is_out_of_memory;
            let is_repeat = self.last_failure.replace(exit_code) == Some(exit_code);
            if is_out_of_memory {
                self.fail(exit_code, format!("{node}: task {rank}: Out Of Memory"));
            } else if !(is_repeat && env::var("SLURM_SRUN_REDUCE_TASK_EXIT_MSG").is_ok_and(|text| is_on(&text))) {
                self.fail(exit_code, format!("{node}: task {rank}: Exited with exit code {exit_code}"));
            }
            if self.settings.get("kill-on-bad-exit").is_some_and(Setting::is_on) {
                self.kill();
            }
        }
        if let Some(seconds) = self.settings.number("wait").filter(|seconds| *seconds > 0) {
            self.set_deadline(Duration::from_secs(seconds), Deadline::Kill);
        }
    }

    fn fail(&mut self, exit_code: i32, message: String) {
        if !self.is_killing {
            self.exit_code = self.exit_code.max(exit_code);
            let _ = self.messages.send(format!("error: {message}"));
        }
    }

    fn kill(&mut self) {
        if !std::mem::replace(&mut self.is_killing, true) && self.nodes.iter().any(|node| node.running > 0) {
            let _ = self.messages.send("Terminating the step's other tasks".into());
            self.signal(Signal::KILL);
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::WINCH => self.tell_all(&ToRunner::Resize(terminal::own_window())),
            Signal::CHILD => {}
            Signal::INT if std::mem::replace(&mut self.was_interrupted, true) => self.signal(Signal::KILL),
            Signal::TERM => self.terminate(),
            other => self.signal(other),
        }
    }

    fn on_deadline(&mut self, deadline: Deadline) {
        self.deadline = None;
        match deadline {
            Deadline::Kill => self.signal(Signal::KILL),
            Deadline::TimeLimit => {
                self.fail(TERMINATED, "*** STEP CANCELLED DUE TO TIME LIMIT ***".into());
                self.tell_all(&ToRunner::TimeLimit);
                self.terminate();
            }
        }
    }

    fn terminate(&mut self) {
        self.signal(Signal::CONT);
        self.signal(Signal::TERM);
        self.set_deadline(self.kill_grace, Deadline::Kill);
    }

    /// Only the earliest deadline counts.
    fn set_deadline(&mut self, after: Duration, deadline: Deadline) {
        if let Some(instant) = Instant::now().checked_add(after)
            && self.deadline.is_none_or(|(earlier, _)| instant < earlier)
        {
            self.deadline = Some((instant, deadline));
        }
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
