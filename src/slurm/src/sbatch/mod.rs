//! sbatch: a command line, an environment and a script in, and an HpcJob's spec out.

mod verdict;

use std::collections::VecDeque;
use std::path::Path;

use hpcq_types::text::excerpt;

pub use self::verdict::Verdict;
use crate::export::{self, Exported};
use crate::options::commands::SBATCH;
use crate::options::{Context, Error, Scanned, Setting, Settings, TOO_LARGE, Warning, Word, scan};
use crate::request::{self, JobSpec};
use crate::script::{self, Script};
use crate::variables;

/// The name under which [`Context::read`] is asked for standard input.
pub const STANDARD_INPUT: &str = "-";
/// Bounds the work on a script, since one word can stand for a large array.
const MAX_WORDS: usize = 500;

#[derive(Debug)]
pub struct CommandLine {
    components: Vec<Vec<Setting>>,
    /// The script's name, then its arguments.
    words: Vec<String>,
}

#[derive(Debug)]
pub struct Submission {
    /// The spec, without the script and the variables, which travel in Secrets.
    pub job: JobSpec,
    pub script: String,
    pub variables: Exported,
    /// The options in force, for those that steer the command itself.
    pub settings: Settings,
}

impl CommandLine {
    pub fn parse(arguments: &[String], warnings: &mut Vec<Warning>) -> Result<Self, Error> {
        let mut words = Word::of_command_line(arguments);
        let mut components = Vec::new();
        loop {
            let Scanned { settings, rest } = scan(&SBATCH, words, warnings)?;
            components.push(settings);
            words = rest;
            if words.pop_front_if(|word| word.text == ":").is_none() {
                return Ok(Self { components, words: words.into_iter().map(|word| word.text).collect() });
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.components.iter().flatten().rfind(|setting| setting.option.key == key)
    }

    /// The command line beats variables, which beat directives, option by option.
    pub fn submission(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<Submission, Error> {
        let (name, script) = self.script(context, warnings)?;
        let count = script.components.len().max(self.components.len());
        request::check_component_count(count)?;
        let variables = variables::settings(&SBATCH, context)?;
        let mut parts = vec![Settings::default(); count];
        for (index, part) in parts.iter_mut().enumerate() {
            let given = || variables.iter().chain(self.components.get(index).into_iter().flatten()).cloned();
            if index == 0 {
                part.0.extend(variables::default_image(context)?);
            }
            part.0.extend(directives(script.components.get(index).cloned().unwrap_or_default(), warnings)?);
            if index == 0 && !part.has("ignore-pbs") && !given().any(|setting| setting.option.key == "ignore-pbs") {
                part.0.extend(directives(script.pbs_words(warnings)?, warnings)?);
            }
            part.0.extend(given());
        }
        let mut job = request::build(&parts, context, warnings)?;
        let settings = Settings::of_job(parts.iter());

        let mut variables = export::select(&settings, context, true)?;
        // A list of names alone is no secret, and spares the job a Secret.
        if let Some(list) = settings.text("export").filter(|list| !list.contains('='))
            && variables.assigned.get("SLURM_EXPORT_ENV").is_some_and(|assigned| assigned == list)
        {
            variables.assigned.remove("SLURM_EXPORT_ENV");
            job.env.insert("SLURM_EXPORT_ENV".into(), list.into());
        }
        let path = self.words.first().filter(|path| *path != STANDARD_INPUT && !path.contains(char::is_control));
        job.submitter.script = path.map(|path| Path::new(context.directory).join(path).components().collect());
        job.arguments = self.words.iter().skip(1).cloned().collect();
        job.shared.entry("jobName").or_insert(name.into());
        Ok(Submission { job, script: script.text, variables, settings })
    }

    /// The job's default name, and its script.
    fn script(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<(&str, Script), Error> {
        let path = self.words.first().map(String::as_str);
        if let Some(wrap) = self.get("wrap") {
            if path.is_some() {
                let advice = "put the whole command in quotes, as in --wrap=\"sleep 60\"";
                return Err(Error::new("error: Script arguments not permitted with --wrap option", advice));
            }
            return Ok(("wrap", Script::wrapping(wrap.text())));
        }
        let path = path.unwrap_or(STANDARD_INPUT);
        let (name, label) = match path {
            STANDARD_INPUT => ("sbatch", "standard input"),
            _ => (path.rsplit('/').next().unwrap_or(path), path),
        };
        let text = (context.read)(path).map_err(|cause| match cause.starts_with(TOO_LARGE) {
            true => script::too_large(),
            false => Error::new(format!("error: Unable to open file {label}"), cause),
        })?;
        Ok((name, Script::read(label, &text, warnings)?))
    }
}

fn directives(words: VecDeque<Word>, warnings: &mut Vec<Warning>) -> Result<Vec<Setting>, Error> {
    if let Some(word) = words.get(MAX_WORDS) {
        let advice = format!("directives may have {MAX_WORDS} words; remove those that later ones replace");
        return Err(Error::new("error: Too many directives in batch script", advice).at(&word.origin));
    }
    let Scanned { settings, rest } = scan(&SBATCH, words, warnings)?;
    if let Some(word) = rest.front() {
        let headline = format!("error: Invalid directive found in batch script: {}", excerpt(&word.text));
        let advice = "put # before a comment, quotes around a value with spaces, and no space around =";
        return Err(Error::new(headline, advice).usage().at(&word.origin));
    }
    match settings.iter().find(|setting| ["wrap", "help", "version"].contains(&setting.option.key)) {
        Some(setting) => Err(setting.unsupported("it belongs on the command line, not in a script")),
        None => Ok(settings),
    }
}
