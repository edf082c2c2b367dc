//! From a command line to an HpcJob that has passed its checks.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;

use hpcq_api::{HpcJob, HpcJobSpec, Submitter, ValidJob, Validate, deadline};
use hpcq_launcher::inheritance;
use hpcq_slurm::import::object_name;
use hpcq_slurm::options::commands::SBATCH;
use hpcq_slurm::options::{Context, Error, Settings, Warning};
use hpcq_slurm::request::JobSpec;
use hpcq_slurm::sbatch::{CommandLine, INVALID_TIME_MIN, STANDARD_INPUT, Submission, Verdict};
use hpcq_types::{Seconds, bytes, limits};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::payload::Contents;
use super::rights;
use crate::console::{Words, print, read_text, say};
use crate::help;

/// The most that is read of any file. A script, a list of nodes and a file of variables each have a lower limit too.
const MOST_BYTES: usize = 16 << 20;
/// The prefix of messages, also under `convert`, since tools look for Slurm's.
pub const NAME: &str = "sbatch";

pub struct NewJob {
    /// Named after its job name. It has no script or variables yet.
    pub object: HpcJob,
    pub contents: Contents,
}

impl NewJob {
    pub fn set_command_line(&mut self, line: String) {
        self.object.spec.submitter.get_or_insert_default().command_line = Some(line);
    }
}

/// Reads and checks sbatch's command line, and prints its warnings. `Err` is the exit code after an error or the help.
pub fn prepare(command: &'static str, Words { words }: Words) -> Result<(NewJob, Settings), ExitCode> {
    let mut warnings = Vec::new();
    let outcome = CommandLine::parse(&words, &mut warnings).and_then(|line| match () {
        () if line.get("help").is_some_and(|it| it.option.long == "usage") => {
            answer(&help::usage(&SBATCH, "[SCRIPT [ARGUMENT]...]"))
        }
        () if line.get("help").is_some() => answer(&help::describe(command).render_help().to_string()),
        () if line.get("version").is_some() => answer(hpcq_slurm::VERSION),
        () => build(&line, &mut warnings).map(Some),
    });
    let settings = if let Ok(Some((_, settings))) = &outcome { settings } else { &Settings::default() };
    if !settings.has("quiet") {
        warn(NAME, warnings);
    }
    let (mut job, settings) = outcome.map_err(|error| fail(NAME, &error))?.ok_or(ExitCode::SUCCESS)?;
    // What `convert` prints is submitted later, by another command, and maybe changed first.
    if command == NAME {
        job.set_command_line(hpcq_slurm::submit_line(NAME, &words));
    }
    Ok((job, settings))
}

/// Prints text that was asked for in place of a job, such as the help.
pub fn answer<Job>(text: &str) -> Result<Option<Job>, Error> {
    print(text).map(|()| None).map_err(|error| Error::new("error: Unable to print", error.to_string()))
}

pub fn warn(command: &str, mut warnings: Vec<Warning>) {
    warnings.dedup();
    warnings.iter().for_each(|warning| {
        // Slurm calls a few things errors, and goes on.
        say(command, format_args!("{}{warning}", if warning.text.starts_with("error: ") { "" } else { "warning: " }));
    });
}

/// As in Slurm, `SLURM_EXIT_ERROR` replaces the code of any failure but that of reading an option.
pub fn fail(command: &str, error: &Error) -> ExitCode {
    say(command, error);
    ExitCode::from(if error.exit_code == 1 { chosen_exit_code("SLURM_EXIT_ERROR") } else { error.exit_code })
}

pub fn chosen_exit_code(variable: &str) -> u8 {
    hpcq_slurm::variables::exit_code(std::env::var(variable).ok())
}

fn build(line: &CommandLine, warnings: &mut Vec<Warning>) -> Result<(NewJob, Settings), Error> {
    let read = |path: &str| {
        if path == STANDARD_INPUT && std::io::stdin().is_terminal() {
            say(NAME, "reading the script from the terminal; end it with Ctrl-D");
        }
        read_text(&bytes::to_path(path), MOST_BYTES)
    };
    let context = Context { directory: &directory()?, variables: &variables(), now: jiff::Zoned::now(), read: &read };
    let Submission { job, script, variables, settings, defined } = line.submission(&context, warnings)?;
    defined.iter().for_each(|table| say(NAME, table));
    Ok((new_job(&job, Contents { script: Some(script), variables }, &settings)?, settings))
}

pub fn new_job(asked: &JobSpec, mut contents: Contents, settings: &Settings) -> Result<NewJob, Error> {
    let invalid = |error: serde_json::Error| Error::submission("Invalid job specification", error.to_string());
    rights::check_identity(settings)?;
    let mut fields = serde_json::to_value(asked).map_err(invalid)?;
    rights::set_administrators_part(&mut fields, settings)?;
    let mut spec: HpcJobSpec = serde_json::from_value(fields).map_err(invalid)?;
    describe_process(spec.submitter.get_or_insert_default(), settings)?;
    crate::inside::adopt(&mut spec, &mut contents.variables.inherited, settings);
    let name = object_name(spec.job_name.as_deref().unwrap_or_default());
    let mut runnable = HpcJob::new(&name, HpcJobSpec { script: Some("true".into()), ..spec.clone() });
    runnable.metadata.creation_timestamp = Some(Time(jiff::Timestamp::now()));
    // A field's fault is traced to the option and the line that it comes from.
    let valid = runnable.validate().map_err(|invalid| {
        match invalid.field.split(['.', '[']).nth(1).and_then(|it| asked.sources.get(it)) {
            Some(setting) if invalid.field.ends_with("timeMin") => {
                Error::submission(INVALID_TIME_MIN, invalid.problem).at(&setting.origin)
            }
            Some(setting) => setting.invalid(invalid.problem),
            None => Error::submission("Invalid job specification", invalid.to_string()),
        }
    })?;
    check_deadline(&valid)?;
    Ok(NewJob { object: HpcJob::new(&name, spec), contents })
}

/// By the job's own limit. Only the controller knows a default one, and what policy cuts a limit to.
fn check_deadline(ValidJob { job, deadline, .. }: &ValidJob) -> Result<(), Error> {
    let Some(deadline) = *deadline else { return Ok(()) };
    if job.begin.is_some_and(|begin| begin > deadline) {
        return Err(Error::new(
            "error: Incompatible begin and deadline time specification",
            "begin before the deadline",
        ));
    }
    let limit = job.request.time.filter(|limit| *limit < Seconds::LONGEST);
    let Err(message) = deadline::latest_start(job, deadline, limit, job.submitted) else { return Ok(()) };
    Verdict { rejected: true, reason: deadline::REASON, message: &message }.refusal().map_or(Ok(()), Err)
}

fn describe_process(submitter: &mut Submitter, settings: &Settings) -> Result<(), Error> {
    let limits = carried_limits(settings);
    submitter.host = rustix::system::uname().nodename().to_str().ok().map(str::to_owned);
    submitter.umask = Some(settings.text("umask").map_or(format!("{:04o}", umask()?), String::from));
    submitter.propagate = (settings.has("propagate") && !limits.is_empty()).then_some(true);
    submitter.limits = (!limits.is_empty()).then(|| limits::format(&limits));
    submitter.process_priority = rustix::process::getpriority_process(None).ok().filter(|nice| *nice != 0);
    Ok(())
}

/// This process's limits that `--propagate` chooses.
pub fn carried_limits(settings: &Settings) -> limits::Limits {
    inheritance::limits(&limits::chosen(settings.text("propagate").unwrap_or("ALL")).unwrap_or_default())
}

pub fn umask() -> Result<u32, Error> {
    inheritance::umask_to_carry().map_err(|advice| Error::new("error: Invalid umask", advice))
}

pub fn directory() -> Result<String, Error> {
    let lost = |cause| Error::new("error: getcwd failed", format!("{cause}; change to another directory"));
    std::env::current_dir().map(bytes::os_to_text).map_err(lost)
}

pub fn variables() -> BTreeMap<String, String> {
    std::env::vars_os().map(|(name, value)| (bytes::os_to_text(name), bytes::os_to_text(value))).collect()
}
