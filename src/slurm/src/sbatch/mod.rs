//! sbatch: a command line, an environment and a script in, and an HpcJob's spec out.

pub(crate) mod export;
mod verdict;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use hpcq_types::text::excerpt;
use serde_json::json;

pub use self::export::{Exported, items as export_items};
pub use self::verdict::Verdict;
use crate::options::request::{self, MOST_PARTS, Part};
use crate::options::{Context, Dialect, Error, Origin, Scanned, Setting, Settings, Warning, Word, scan, table};
use crate::script::Script;

pub const DIALECT: Dialect =
    Dialect { command: "sbatch", prefix: "SBATCH_", tables: &[table::ALLOCATION, table::BATCH] };
/// The image for jobs that name none.
pub const IMAGE_VARIABLE: &str = "HPCQ_IMAGE";
/// The name under which [`Context::read`] is asked for standard input.
pub const STANDARD_INPUT: &str = "-";
/// Bounds the work on a script, since one word can stand for a large array.
const MOST_WORDS: usize = 500;

#[derive(Debug)]
pub struct CommandLine {
    components: Vec<Vec<Setting>>,
    /// The script's name, then its arguments.
    words: Vec<String>,
}

#[derive(Debug)]
pub struct Submission {
    /// But for its script and variables.
    pub job: Part,
    pub script: String,
    pub variables: Exported,
    /// The options in force, for those that steer the command itself.
    pub settings: Settings,
}

impl CommandLine {
    pub fn parse(arguments: &[String], warnings: &mut Vec<Warning>) -> Result<Self, Error> {
        let mut words: VecDeque<_> = arguments.iter().map(|argument| Word::typed(argument)).collect();
        let mut components = Vec::new();
        loop {
            let Scanned { settings, rest } = scan(&DIALECT, words, warnings)?;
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
        if count > MOST_PARTS {
            let advice = format!("a job may have {MOST_PARTS} components; merge those of one shape");
            return Err(Error::submission("Too many components", advice));
        }
        let variables = DIALECT.variables(context)?;
        let mut parts = vec![Settings::default(); count];
        for (index, part) in parts.iter_mut().enumerate() {
            let given = || variables.iter().chain(self.components.get(index).into_iter().flatten()).cloned();
            part.extend(default_image(context).filter(|_| index == 0).transpose()?);
            part.extend(directives(script.components.get(index).cloned().unwrap_or_default(), warnings)?);
            if index == 0 && !part.has("ignore-pbs") && !given().any(|setting| setting.option.key == "ignore-pbs") {
                part.extend(directives(script.pbs_words(warnings)?, warnings)?);
            }
            part.extend(given());
        }
        let mut job = request::build(&parts, context, warnings)?;
        let mut settings = Settings::default();
        settings.extend(parts.iter().rev().flat_map(Settings::iter).cloned());

        let mut variables = export::select(&settings, context, true)?;
        // A list of names alone is no secret, and spares the job a Secret.
        if let Some(list) = settings.get("export").map(Setting::text).filter(|list| !list.contains('='))
            && variables.assigned.get("SLURM_EXPORT_ENV").is_some_and(|assigned| assigned == list)
        {
            variables.assigned.remove("SLURM_EXPORT_ENV");
            job.fields.entry("env").or_insert(json!({}))["SLURM_EXPORT_ENV"] = list.into();
        }
        let mut submitter = json!({"directory": context.directory});
        if let Some(path) =
            self.words.first().filter(|path| *path != STANDARD_INPUT && !path.contains(char::is_control))
        {
            submitter["script"] = json!(Path::new(context.directory).join(path).components().collect::<PathBuf>());
        }
        job.fields.insert("submitter".to_owned(), submitter);
        job.fields.entry("jobName").or_insert(name.into());
        if let [_, arguments @ ..] = self.words.as_slice()
            && !arguments.is_empty()
        {
            job.fields.insert("arguments".to_owned(), arguments.into());
        }
        Ok(Submission { job, script: script.text, variables, settings })
    }

    /// With the name that the job has by default.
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
        let unreadable = |cause| Error::new(format!("error: Unable to open file {label}"), cause);
        let text = (context.read)(path).map_err(unreadable)?;
        Ok((name, Script::read(&DIALECT, label, &text, warnings)?))
    }
}

pub(crate) fn default_image(context: &Context) -> Option<Result<Setting, Error>> {
    let option = DIALECT.options().find(|option| option.key == "image")?;
    let image = context.variables.get(IMAGE_VARIABLE)?;
    Some(Setting::read(option, image, Origin::Variable(IMAGE_VARIABLE.to_owned())))
}

fn directives(words: VecDeque<Word>, warnings: &mut Vec<Warning>) -> Result<Vec<Setting>, Error> {
    if let Some(word) = words.get(MOST_WORDS) {
        let advice = format!("directives may have {MOST_WORDS} words; remove those that later ones replace");
        return Err(Error::new("error: Too many directives in batch script", advice).at(&word.origin));
    }
    let Scanned { settings, rest } = scan(&DIALECT, words, warnings)?;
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
