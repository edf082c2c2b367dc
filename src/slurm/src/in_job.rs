//! The command line of srun inside a job. The launcher applies its settings to a step.
//!
//! Errors here are one line for the user, which begins with the option or the variable at fault.

use crate::options::commands::SRUN_IN_JOB;
use crate::options::getopt::{self, Mistake, Occurrence};
use crate::options::{Argument, Definition, InJob, MPI_TYPES, Origin, Setting, Settings, gres};
use crate::variables::Asked;

#[derive(Debug, Default)]
pub struct CommandLine {
    /// Those of all components together, for the options that hold for the whole step.
    pub settings: Settings,
    /// The settings and the command between each two colons.
    pub components: Vec<(Settings, Vec<String>)>,
}

impl CommandLine {
    /// `components` has the words of each. The options in `variables` hold for all, and lose to those words.
    pub fn parse<'a>(
        components: impl Iterator<Item = &'a [String]>,
        variables: &[Asked],
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let mut inherited = Vec::new();
        for Asked { variable, option, text } in variables {
            let read = read(option, text, &Origin::Variable((*variable).to_owned()), warnings);
            inherited.extend(read.map_err(|cause| format!("{variable}: {cause}"))?);
        }
        let mut line = Self { settings: Settings(inherited.clone()), ..Self::default() };
        for words in components {
            let (given, command) = split(words)?;
            let mut typed = Vec::new();
            for (option, text) in given {
                let read = read(option, &text, &Origin::CommandLine, warnings);
                typed.extend(read.map_err(|cause| format!("--{}: {cause}", option.long))?);
            }
            line.components.push((Settings([&inherited[..], &typed].concat()), command.to_vec()));
            line.settings.0.extend(typed);
        }
        // As in `srun -n1 : -n2 program`, a component with no program runs the next one's.
        let mut next = Vec::new();
        for (_, command) in line.components.iter_mut().rev() {
            if command.is_empty() {
                *command = next;
            }
            next = command.clone();
        }
        if line.answer().is_none() && line.components.iter().any(|(_, command)| command.is_empty()) {
            return Err("no program to run; write srun [OPTION]... PROGRAM".into());
        }
        Ok(line)
    }

    /// The text to print in place of running a step, if the line asks for one.
    pub fn answer(&self) -> Option<String> {
        self.settings.0.iter().rev().find_map(|setting| match (setting.option.key, setting.text()) {
            ("help", _) => Some(usage()),
            ("version", _) => Some(crate::VERSION.into()),
            ("mpi", "list") => Some(MPI_TYPES.into()),
            _ => None,
        })
    }

    /// Every value of `--jobid`.
    pub fn job_ids(&self) -> impl Iterator<Item = &str> {
        self.settings.0.iter().filter(|setting| setting.option.key == "jobid").map(Setting::text)
    }
}

/// The value of `--jobid`. No other value is judged, since they may be for a step of another job.
pub fn job_named_by(words: &[String]) -> Option<String> {
    split(words).ok()?.0.into_iter().rfind(|(option, _)| option.key == "jobid").map(|(_, id)| id)
}

/// The settings that one use of an option makes.
fn read(option: &Definition, text: &str, origin: &Origin, warnings: &mut Vec<String>) -> Result<Vec<Setting>, String> {
    let meant = match option.in_job {
        InJob::Unknown => return Err("it is not supported inside a job".into()),
        InJob::Ignored(why) => {
            warnings.push(format!("--{} is ignored: {why}", option.long));
            Ok(Vec::new())
        }
        InJob::Applied(_) if option.long == "gres" => Ok(gpus_of_gres(text, warnings)),
        InJob::Applied(_) => gres::expand_tres(option.long, text),
    };
    let settings = meant.and_then(|meant| {
        let known = meant.iter().filter_map(|(long, text)| Some((SRUN_IN_JOB.named(long)?, text)));
        known
            .map(|(option, text)| Ok(Setting { option, value: (option.parse)(text)?, origin: origin.clone() }))
            .collect()
    });
    settings.map_err(|bad| bad.into_error(option.long, text).advice)
}

/// `--gres` as uses of `--gpus-per-node`.
fn gpus_of_gres(list: &str, warnings: &mut Vec<String>) -> Vec<(&'static str, String)> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        match item.split_once(':').unwrap_or((item, "1")) {
            ("none", _) => counts.push("0"),
            ("gpu" | "gpus", amount) if amount.contains(':') || amount.parse::<u32>().is_ok() => counts.push(amount),
            // A type alone.
            ("gpu" | "gpus", _) => counts.push("1"),
            _ => warnings.push(format!("--gres={item} is ignored: steps share all but GPUs")),
        }
    }
    counts.into_iter().map(|count| ("gpus-per-node", count.to_owned())).collect()
}

/// Splits words into options and a command.
fn split(mut words: &[String]) -> Result<(Vec<Occurrence>, &[String]), String> {
    let mut options = Vec::new();
    while let Some((word, after)) = words.split_first() {
        if word.trim_start_matches('-').starts_with(['\u{2013}', '\u{2014}']) {
            return Err(format!("{word:?} has a typographic dash; type two hyphens in its place"));
        }
        match word.as_str() {
            "--" => return Ok((options, after)),
            _ if word == "-" || !word.starts_with('-') => break,
            _ => words = after,
        }
        let next_word = || words.split_off_first().cloned();
        options.extend(getopt::read(&SRUN_IN_JOB, &with_hyphens(word), next_word).map_err(explain)?);
    }
    Ok((options, words))
}

/// What `srun --help` prints.
fn usage() -> String {
    let line = |option: &Definition| {
        let letter = option.short.map_or_else(|| "   ".into(), |letter| format!("-{letter},"));
        let value = match option.argument {
            Argument::None => "",
            Argument::Required(_) => "=VALUE",
            Argument::Optional(_) => "[=VALUE]",
        };
        format!("  {letter} --{}{value}\n", option.long)
    };
    let options: String = SRUN_IN_JOB.options().map(line).collect();
    format!(
        "Usage: srun [OPTION]... PROGRAM [ARGUMENT]...\n\nStarts tasks on this job's nodes, with Slurm's options:\n{options}"
    )
}

/// Takes older spellings such as `--cpu_bind`.
fn with_hyphens(word: &str) -> String {
    let (name, value) = word.split_at(word.find('=').unwrap_or(word.len()));
    if name.starts_with("--") { name.replace('_', "-") + value } else { word.to_owned() }
}

fn explain(mistake: Mistake) -> String {
    const UNKNOWN: &str = "is not an option of srun inside a job; srun --help lists them";
    match mistake {
        Mistake::Name(name, matches) => match matches.as_slice() {
            [one, other, ..] => format!("--{name} could be --{one} or --{other}"),
            _ => format!("--{name} {UNKNOWN}"),
        },
        Mistake::UnknownLetter(letter) => format!("-{letter} {UNKNOWN}"),
        Mistake::UnwantedValue(long) => format!("--{long} takes no value"),
        Mistake::MissingValue(long, ..) => format!("--{long} needs a value"),
    }
}
