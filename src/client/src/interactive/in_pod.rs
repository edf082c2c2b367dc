//! `sattach`, `sbcast` and `swait` outside a job. The launcher in the job's first pod does the work.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use hpcq_launcher::broadcast::{self, Delivery, FROM_INPUT, Wanted};
use hpcq_launcher::channel::Stream;
use hpcq_launcher::terminal::{self, ForegroundInput, RawTerminal};
use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, FromStep, Request, SERVE_COMMAND, ToStep};
use hpcq_protocol::launch::SHARED_DIRECTORY;
use hpcq_slurm::in_job::commands::{self, Asked, Program};
use hpcq_slurm::options::{Error, Setting};
use hpcq_types::bytes;

use super::allocation::CLIENT_TIMEOUT;
use super::connection::Connection;
use super::output::write_behind;
use crate::batch::prepare;
use crate::console::{Words, print, say};
use crate::queue::pods::{Place, Task};
use crate::runtime::block_on;

pub fn run(program: Program, Words { words }: Words) -> ExitCode {
    ExitCode::from(block_on(carry_out(program, &words)).unwrap_or_else(|error| {
        let known = error.downcast_ref::<Error>();
        say(program.syntax().command, known.map_or_else(|| format!("error: {error:#}"), Error::to_string));
        known.map_or(program.failure(), |error| error.exit_code)
    }))
}

async fn carry_out(program: Program, words: &[String]) -> anyhow::Result<u8> {
    let mut warnings = Vec::new();
    let line = match commands::parse(program, words, &prepare::variables(), &mut warnings)? {
        Asked::Text(text) => return Ok(print(&text).map(|()| 0)?),
        Asked::Work(line) => line,
    };
    let place = Place::of(line.target.job.clone());
    let task = place.find().await.context("Invalid job id specified")?;
    if program == Program::Swait && task.state().await?.is_finished() {
        return Ok(0);
    }
    // In the pod, the job needs no name but its step does.
    let within = line.target.component.map(|part| format!("+{part}")).unwrap_or_default()
        + &line.target.step.map(|step| format!(".{step}")).unwrap_or_default();
    let options = line.settings.iter().filter(|setting| setting.option.key != "jobid").map(spell);
    let mut words = Vec::from_iter(options.chain([format!("--jobid={}{within}", commands::OWN_JOB)]));
    if program != Program::Sbcast {
        words.pop();
        words.push(format!("{}{within}", commands::OWN_JOB));
        let input =
            (program == Program::Sattach && !line.settings.has("layout")).then(|| Box::new(ForegroundInput) as _);
        return call(&task, program, words, input, line.settings.has("pty")).await;
    }
    warnings.iter().for_each(|warning| say("sbcast", format_args!("warning: {warning}")));
    for (source, mut file) in broadcast::of_sbcast(&line)? {
        file.destination = bytes::os_to_text(std::path::absolute(bytes::to_path(&file.destination))?);
        match send(&task, source, &file, words.clone()).await? {
            0 => {}
            code => return Ok(code),
        }
    }
    Ok(0)
}

fn spell(setting: &Setting) -> String {
    let value = setting.value.as_u64().map_or_else(|| setting.text().to_owned(), |number| number.to_string());
    format!("--{}{}{value}", setting.option.long, if value.is_empty() { "" } else { "=" })
}

/// Copies a file of this machine to the job's first pod, for its `srun` to read. Returns its path there.
pub async fn upload(task: &Task, source: &Path) -> anyhow::Result<String> {
    let name = bytes::os_to_text(source.file_name().unwrap_or_default());
    let destination = format!("{SHARED_DIRECTORY}/sent/{}/{name}", jiff::Timestamp::now().as_nanosecond());
    let wanted = Wanted {
        source,
        destination: &destination,
        replaces: true,
        keeps_times: true,
        sends_libraries: false,
        excluded: None,
    };
    for (source, file) in broadcast::open(&wanted)? {
        let words = vec!["--nodelist=localhost".into(), format!("--jobid={}", commands::OWN_JOB)];
        let code = send(task, source, &Delivery { makes_directory: true, ..file }, words).await?;
        ensure!(code == 0, "cannot send {name} to {}", task.title);
    }
    Ok(destination)
}

async fn send(task: &Task, source: File, file: &Delivery, options: Vec<String>) -> anyhow::Result<u8> {
    // The pod reads neither of the two names.
    let words =
        [vec![FROM_INPUT.into(), serde_json::to_string(file)?], options, vec!["source".into(), "destination".into()]];
    call(task, Program::Sbcast, words.concat(), Some(Box::new(source)), false).await
}

/// A signal ends this process, and so the pod's.
async fn call(
    task: &Task,
    program: Program,
    arguments: Vec<String>,
    input: Option<Box<dyn Read + Send>>,
    is_raw: bool,
) -> anyhow::Result<u8> {
    let words = [SERVE_COMMAND, program.syntax().command, &CLIENT_TIMEOUT_SECONDS.to_string()];
    let (mut connection, chunks) = Connection::<FromStep>::open(task, &words, CLIENT_TIMEOUT).await?;
    let (raw, sender) = (is_raw.then(RawTerminal::enter).flatten(), connection.channel.sender.clone());
    sender.tell(&ToStep::Start(Request { arguments, directory: "/".into(), umask: 0o022, ..Request::default() }));
    let mut input = terminal::read_ahead(input)?;
    tokio::spawn(async move {
        while let Some(chunk) = input.recv().await {
            sender.send_chunk(Stream::Input, &chunk).await;
        }
    });
    let written = write_behind(chunks, [None, None], raw.is_some() && io::stderr().is_terminal())?;
    tokio::select! {
        biased;
        answer = connection.channel.receive() => match answer {
            Ok(FromStep::Exited { exit_code, .. }) => Ok(u8::try_from(exit_code).unwrap_or(u8::MAX)),
            Ok(FromStep::Refused(cause)) => bail!(cause),
            Err(_) => bail!("lost the connection to {}, which may have ended", task.title),
        },
        Ok(Err(error)) = written => if error.kind() == io::ErrorKind::BrokenPipe { Ok(141) } else { Err(error.into()) },
    }
}
