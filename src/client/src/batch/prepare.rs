//! What sbatch and convert share: from the command line to an HpcJob that has passed its checks.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;

use hpcq_api::{HpcJob, HpcJobSpec, Invalid, Submitter, Validate};
use hpcq_launcher::inheritance;
use hpcq_slurm::export::Exported;
use hpcq_slurm::import::object_name;
use hpcq_slurm::options::{Context, Error, Setting, Settings, Warning};
use hpcq_slurm::request::JobSpec;
use hpcq_slurm::sbatch::{CommandLine, STANDARD_INPUT, Submission};
use hpcq_types::{bytes, limits};

use super::payload::Contents;
use crate::console::{Words, print, read_text, say};
use crate::help;

/// The most that is read of any file. A script, a list of nodes and a file of variables each have a lower limit too.
const MOST_BYTES: usize = 16 << 20;
/// The prefix of messages, also under `convert`, since tools look for Slurm's.
pub const NAME: &str = "sbatch";

pub struct Prepared {
    /// The job, named after its job name. It has no script or variables yet.
    pub job: HpcJob,
    pub contents: Contents,
    pub settings: Settings,
}

/// Reads and checks a submission, and prints its warnings. `Err` is the exit code after an error or the help.
pub fn prepare(command: &'static str, Words { words }: Words) -> Result<Prepared, ExitCode> {
    let mut warnings = Vec::new();
    let outcome = CommandLine::parse(&words, &mut warnings).and_then(|line| {
        let text = match (line.get("help"), line.get("version")) {
            (Some(_), _) => help::describe(command).render_help().to_string(),
            (_, Some(_)) => hpcq_slurm::VERSION.to_owned(),
            _ => return build(&line, &mut warnings).map(Some),
        };
        print(&text).map(|()| None).map_err(|error| Error::new("error: Unable to print", error.to_string()))
    });
    let settings = outcome.as_ref().ok().and_then(Option::as_ref).map(|prepared| &prepared.settings);
    if !settings.is_some_and(|settings| settings.has("quiet")) {
        warnings.dedup();
        warnings.iter().for_each(|warning| say(NAME, format_args!("Warning: {warning}")));
    }
    for setting in settings.filter(|settings| settings.has("verbose")).iter().flat_map(|settings| settings.iter()) {
        say(NAME, setting);
    }
    outcome.map_err(|error| fail(&error))?.ok_or(ExitCode::SUCCESS)
}

pub fn fail(error: &Error) -> ExitCode {
    say(NAME, error);
    exit_code(error).into()
}

/// As in Slurm, `SLURM_EXIT_ERROR` replaces the code of any failure but that of reading an option.
pub fn exit_code(error: &Error) -> u8 {
    if error.exit_code == 1 { chosen_exit_code("SLURM_EXIT_ERROR") } else { error.exit_code }
}

pub fn chosen_exit_code(variable: &str) -> u8 {
    hpcq_slurm::variables::exit_code(std::env::var(variable).ok())
}

fn build(line: &CommandLine, warnings: &mut Vec<Warning>) -> Result<Prepared, Error> {
    let read = |path: &str| {
        if path == STANDARD_INPUT && std::io::stdin().is_terminal() {
            say(NAME, "reading the script from the terminal; end it with Ctrl-D");
        }
        read_text(&bytes::to_path(path), MOST_BYTES)
    };
    let context = Context { directory: &directory()?, variables: &variables(), now: jiff::Zoned::now(), read: &read };
    let Submission { job: part, script, mut variables, settings } = line.submission(&context, warnings)?;
    let job = new_job(&part, &mut variables, &settings)?;
    Ok(Prepared { job, contents: Contents { script: Some(script), variables }, settings })
}

/// It has passed every check, but lacks its script.
pub fn new_job(part: &JobSpec, variables: &mut Exported, settings: &Settings) -> Result<HpcJob, Error> {
    let mut spec: HpcJobSpec = serde_json::from_value(part.fields.clone().into())
        .map_err(|error| Error::submission("Invalid job specification", error.to_string()))?;
    describe_process(spec.submitter.get_or_insert_default(), settings)?;
    crate::inside::adopt(&mut spec, &mut variables.inherited, settings);
    let name = object_name(spec.job_name.as_deref().unwrap_or_default());
    let runnable = HpcJob::new(&name, HpcJobSpec { script: Some("true".into()), ..spec.clone() });
    runnable.validate().map_err(|invalid| blame(&invalid, part))?;
    Ok(HpcJob::new(&name, spec))
}

fn describe_process(submitter: &mut Submitter, settings: &Settings) -> Result<(), Error> {
    let list = settings.get("propagate").map(Setting::text);
    let limits = inheritance::limits(&limits::chosen(list.unwrap_or("ALL")).unwrap_or_default());
    submitter.host = rustix::system::uname().nodename().to_str().ok().map(str::to_owned);
    submitter.umask = Some(format!("{:04o}", umask()?));
    submitter.propagate = (list.is_some() && !limits.is_empty()).then_some(true);
    submitter.limits = (!limits.is_empty()).then(|| limits::format(&limits));
    submitter.process_priority = rustix::process::getpriority_process(None).ok().filter(|nice| *nice != 0);
    Ok(())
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

/// Traces a field's fault to the option and the line that it comes from.
fn blame(invalid: &Invalid, part: &JobSpec) -> Error {
    match invalid.field.split(['.', '[']).nth(1).and_then(|field| part.sources.get(field)) {
        Some(setting) => {
            Error::new(format!("error: Invalid --{} specification", setting.option.long), &invalid.problem)
                .at(&setting.origin)
        }
        None => Error::submission("Invalid job specification", invalid.to_string()),
    }
}
