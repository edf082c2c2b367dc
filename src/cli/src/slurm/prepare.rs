//! What sbatch and convert share: from the command line to an HpcJob that has passed its checks.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use hpcq_api::{HpcJob, HpcJobSpec, Invalid, Meaning};
use hpcq_slurm::import::object_name;
use hpcq_slurm::options::request::Part;
use hpcq_slurm::options::{Context, Error, Origin, Settings, Warning};
use hpcq_slurm::sbatch::{CommandLine, STANDARD_INPUT, Submission};

use super::{Words, help, print, read_text, say};

/// For a script, a list of nodes or a file of variables, each of which has a lower limit of its own.
const MOST_BYTES: usize = 1 << 20;
/// Messages begin as Slurm's do, under either name.
pub const NAME: &str = "sbatch";

pub struct Prepared {
    /// Named after its job name.
    pub job: HpcJob,
    pub settings: Settings,
}

/// Says what there is to say. The error is how to exit, also after the help has been printed.
pub fn prepare(command: &'static str, Words { words }: Words) -> Result<Prepared, ExitCode> {
    let mut warnings = Vec::new();
    let outcome = CommandLine::parse(&words, &mut warnings).and_then(|line| {
        let text = match (line.get("help"), line.get("version")) {
            (Some(_), _) => help::describe(command).render_help().to_string(),
            (_, Some(_)) => help::VERSION.to_owned(),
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
        say(NAME, format_args!("{}--{}={}", setting.origin, setting.option.long, setting.value));
    }
    outcome.map_err(|error| fail(&error))?.ok_or(ExitCode::SUCCESS)
}

pub fn fail(error: &Error) -> ExitCode {
    say(NAME, error);
    error.exit_code.into()
}

fn build(line: &CommandLine, warnings: &mut Vec<Warning>) -> Result<Prepared, Error> {
    let lost = |cause: String| Error::new("error: getcwd failed", format!("{cause}; change to another directory"));
    let directory = std::env::current_dir().map_err(|error| lost(error.to_string()))?;
    let directory = directory.to_str().ok_or_else(|| lost("the directory's name is not UTF-8".to_owned()))?;
    let read = |path: &str| {
        if path == STANDARD_INPUT && std::io::stdin().is_terminal() {
            say(NAME, "reading the script from the terminal; end it with Ctrl-D");
        }
        read_text(Path::new(path), MOST_BYTES)
    };
    let context = Context { directory, variables: &variables(warnings), now: jiff::Zoned::now(), read: &read };
    let Submission { job: part, settings } = line.submission(&context, warnings)?;

    let mut spec: HpcJobSpec = serde_json::from_value(part.fields.clone().into())
        .map_err(|error| Error::submission("Invalid job specification", error.to_string()))?;
    spec.submitter.get_or_insert_default().host = rustix::system::uname().nodename().to_str().ok().map(str::to_owned);
    crate::inside::adopt(&mut spec, &settings);
    let job = HpcJob::new(&object_name(spec.job_name.as_deref().unwrap_or_default()), spec);
    job.meaning().map_err(|invalid| blame(&invalid, &part))?;
    Ok(Prepared { job, settings })
}

pub fn variables(warnings: &mut Vec<Warning>) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        match name.to_str().zip(value.to_str()) {
            Some((name, value)) => drop(variables.insert(name.to_owned(), value.to_owned())),
            None => {
                warnings.push(Warning::new(&Origin::CommandLine, format!("{name:?} is not UTF-8, and is not exported")))
            }
        }
    }
    variables
}

/// Traces a field's fault to the option and the line that it comes from.
pub fn blame(invalid: &Invalid, part: &Part) -> Error {
    match invalid.field.split(['.', '[']).nth(1).and_then(|field| part.sources.get(field)) {
        Some(setting) => {
            Error::new(format!("error: Invalid --{} specification", setting.option.long), &invalid.problem)
                .at(&setting.origin)
        }
        None => Error::submission("Invalid job specification", invalid.to_string()),
    }
}
