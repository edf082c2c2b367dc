//! sbatch: a command line, an environment and a script in, and an HpcJob's spec out.

mod answer;
mod verdict;

use std::collections::VecDeque;
use std::path::Path;

use hpcq_types::text::excerpt;

pub use self::answer::{announcement, check_cluster, without_rights};
pub use self::verdict::{INVALID_TIME_MIN, Verdict};
use crate::export::{self, Exported};
use crate::options::commands::SBATCH;
use crate::options::{Context, Error, Scanned, Setting, Settings, TOO_LARGE, Warning, Word, defined_options, scan};
use crate::request::{self, JobSpec};
use crate::script::{self, Script};
use crate::variables;

/// The name under which [`Context::read`] is asked for standard input.
pub const STANDARD_INPUT: &str = "-";
/// The launcher runs a login shell for a job that has this variable, as Slurm does.
const LOGIN_VARIABLE: &str = "SLURM_GET_USER_ENV";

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
    /// With `--verbose`, a table of options for each component.
    pub defined: Vec<String>,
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
        let (path, script) = self.script(context, warnings)?;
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
                part.0.extend(directives(script.foreign_words(warnings)?, warnings)?);
            }
            part.0.extend(given());
        }
        let name = match (&path, self.get("wrap")) {
            (Some(path), _) => path.rsplit('/').next().unwrap_or(path),
            (None, Some(_)) => "wrap",
            (None, None) => "sbatch",
        };
        let mut submission = Submission::new(&parts, name, script.text, context, warnings)?;
        let path = path.as_ref().filter(|path| !path.contains(char::is_control));
        submission.job.submitter.script = path.map(|it| Path::new(context.directory).join(it).components().collect());
        submission.job.arguments = self.words.iter().skip(1).cloned().collect();
        Ok(submission)
    }

    /// The script, and its path if it comes from a file.
    fn script(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<(Option<String>, Script), Error> {
        let typed = self.words.first().map(String::as_str);
        if let Some(wrap) = self.get("wrap") {
            if typed.is_some() {
                let advice = "put the whole command in quotes, as in --wrap=\"sleep 60\"";
                return Err(Error::new("error: Script arguments not permitted with --wrap option", advice));
            }
            return Ok((None, Script::wrapping(wrap.text())));
        }
        let typed = typed.filter(|path| *path != STANDARD_INPUT);
        let label = typed.unwrap_or("standard input");
        let (path, text) = match typed {
            Some(typed) => self.find(typed, context).map(|(path, text)| (Some(path), text)),
            None => (context.read)(STANDARD_INPUT).map(|text| (None, text)),
        }
        .map_err(|cause| match cause {
            _ if cause.starts_with(TOO_LARGE) => script::too_large(),
            _ if cause.starts_with("Is a directory") => {
                Error::new("error: Batch script is empty!", format!("{label} is a directory"))
            }
            _ => Error::new(format!("error: Unable to open file {label}"), cause),
        })?;
        Ok((path, Script::read(label, &text, warnings)?))
    }

    /// Looks in the directory of `--chdir`, in the present one, and then for a bare name along `PATH`. Gives the path
    /// and the text, or why the present directory has none.
    fn find(&self, typed: &str, context: &Context) -> Result<(String, String), String> {
        let read = |path: String| (context.read)(&path).map(|text| (path, text));
        let inside = |directory: &str| read(format!("{directory}/{typed}")).ok();
        let chosen = self.get("workingDir").filter(|_| !typed.starts_with('/'));
        if let Some(found) = chosen.and_then(|directory| inside(directory.text())) {
            return Ok(found);
        }
        read(typed.to_owned()).or_else(|cause| {
            let is_bare = !typed.contains('/') && cause.starts_with("No such file");
            let path = context.variables.get("PATH").filter(|_| is_bare).map_or("", String::as_str);
            path.split(':').filter(|directory| !directory.is_empty()).find_map(inside).ok_or(cause)
        })
    }
}

impl Submission {
    /// `parts` has the settings of each component, and `name` is for a job that they give none.
    pub(crate) fn new(
        parts: &[Settings],
        name: &str,
        script: String,
        context: &Context,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let mut job = request::build(parts, context, warnings)?;
        let settings = Settings::of_job(parts.iter());
        let mut variables = export::select(&settings, context, true)?;
        // A list of names alone is no secret, and spares the job a Secret.
        if let Some(list) = settings.text("export").filter(|list| !list.contains('='))
            && variables.assigned.get("SLURM_EXPORT_ENV").is_some_and(|assigned| assigned == list)
        {
            variables.assigned.remove("SLURM_EXPORT_ENV");
            job.env.insert("SLURM_EXPORT_ENV".into(), list.into());
        }
        job.env.extend(export::needs_login_shell(&settings).then(|| (LOGIN_VARIABLE.into(), "1".into())));
        job.shared.entry("jobName").or_insert(name.into());
        let shown = parts.iter().filter(|_| settings.has("verbose"));
        let defined = shown.map(|part| defined_options(part, context)).collect();
        Ok(Self { job, script, variables, settings, defined })
    }
}

pub(crate) fn directives(words: VecDeque<Word>, warnings: &mut Vec<Warning>) -> Result<Vec<Setting>, Error> {
    script::check_length(words.get(script::MAX_WORDS))?;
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
