//! srun outside a job, and salloc: a command line in, and a job's spec and its step's arguments out.
//!
//! srun submits a job unless it is given one, and passes its step's options on to the srun inside that job, which
//! judges them. So values are first kept as they were typed, and parsed only for a new job.

use std::collections::{BTreeMap, VecDeque};

use crate::export::{self, Exported};
use crate::options::commands::{SALLOC, SRUN};
use crate::options::table::{self, Scope};
use crate::options::{
    Argument, Context, Effect, Error, InJob, Scanned, Setting, Settings, Syntax, Warning, Word, scan,
};
use crate::request::{self, JobSpec};
use crate::variables;

/// The keys of a new job's options that its step needs too. The step inherits the rest from the job.
const ALSO_OF_STEP: [&str; 7] =
    ["jobName", "workingDir", "quiet", "verbose", "overcommit", "mem-bind", "oom-kill-step"];

/// The keys of the options that the client has dealt with.
const OF_CLIENT: [&str; 3] = ["jobid", "prolog", "epilog"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Srun,
    Salloc,
}

impl Program {
    pub fn syntax(self) -> &'static Syntax {
        match self {
            Self::Srun => &SRUN,
            Self::Salloc => &SALLOC,
        }
    }

    /// Puts this command's words for a refused job in the place of sbatch's.
    pub fn reword(self, error: Error) -> Error {
        let words = if self == Self::Srun { "Unable to allocate resources" } else { "Job submit/allocate failed" };
        Error { headline: error.headline.replace("Batch job submission failed", words), ..error }
    }
}

#[derive(Debug)]
pub struct CommandLine {
    pub program: Program,
    /// The job that srun is to start a step in, if not a new one.
    pub job: Option<String>,
    /// The options in force, for those that steer the command itself.
    pub settings: Settings,
    /// Each component's settings and command.
    components: Vec<(Settings, Vec<String>)>,
}

impl CommandLine {
    pub fn parse(
        program: Program,
        arguments: &[String],
        context: &Context,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let syntax = program.syntax();
        let mut scanned = scan(syntax, Word::of_command_line(arguments), warnings)?;
        let (mut job, mut variables) = (None, Vec::new());
        if program == Program::Srun {
            let of_job = variables::srun_settings(&[("SLURM_JOBID", "jobid"), ("SLURM_JOB_ID", "jobid")], context)?;
            job = Settings([of_job, scanned.settings.clone()].concat()).text("jobid").map(str::to_owned);
        }
        // If a job exists, these variables describe it, and ask for nothing.
        if job.is_none() {
            variables.extend(variables::default_image(context)?);
            variables.extend(variables::settings(syntax, context)?);
        }
        if program == Program::Srun {
            let of_new_job = if job.is_none() { variables::OF_NEW_JOB } else { &[] };
            variables.extend(variables::srun_settings(&[of_new_job, &variables::OF_STEP[..]].concat(), context)?);
        }

        let mut components = Vec::new();
        loop {
            let Scanned { settings: typed, mut rest } = scanned;
            // Each of srun's components may have a program, and salloc's have none.
            let reach = if program == Program::Srun { rest.len() } else { 1 };
            let colon = rest.iter().take(reach).position(|word| word.text == ":").filter(|_| job.is_none());
            let later = colon.map(|colon| rest.drain(colon..).skip(1).collect::<VecDeque<_>>());
            let settings = Settings([variables.clone(), typed].concat());
            components.push((settings, rest.into_iter().map(|word| word.text).collect()));
            let Some(later) = later else { break };
            request::check_component_count(components.len() + 1)?;
            variables.retain(|setting| setting.option.key != "image");
            scanned = scan(syntax, later, warnings)?;
        }
        let settings = Settings::of_job(components.iter().map(|(settings, _)| settings));
        Ok(Self { program, job, settings, components })
    }

    /// The last component's program and its arguments.
    pub fn command(&self) -> &[String] {
        self.components.last().map_or(&[], |(_, command)| command)
    }

    /// A new job's spec, without its script, and the variables that the job has. Each step brings its own.
    pub fn submission(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<(JobSpec, Exported), Error> {
        if let Some(setting) = table::options(&[Scope::ExistingJob]).find_map(|option| self.settings.get(option.key)) {
            return Err(setting.unsupported("it is for a step of a job that exists; add --jobid, or use salloc first"));
        }
        if let Some(setting) = self.settings.get("signal").filter(|it| it.text().trim().starts_with(['B', 'b']))
            && setting.text().contains(':')
        {
            return Err(setting.unsupported("an interactive job has no batch shell; leave out B:"));
        }
        let mut parts = Vec::new();
        for (typed, _) in &self.components {
            let read = typed.with_repeats().filter(|setting| setting.option.key != "workingDir").map(parse_for_job);
            parts.push(Settings(read.collect::<Result<_, _>>()?));
        }
        let build = if self.program == Program::Srun { request::build_for_srun } else { request::build };
        let mut job = build(&parts, context, warnings)?;
        let program = self.components.iter().find_map(|(_, command)| command.first()?.rsplit('/').next());
        let name = match self.program {
            Program::Srun => program.filter(|name| !name.is_empty()).unwrap_or("srun"),
            Program::Salloc if self.settings.has("no-shell") => "no-shell",
            Program::Salloc => "interactive",
        };
        job.shared.entry("jobName").or_insert(name.into());
        job.shared.insert("requeue", false.into());
        Ok((job, export::select(&self.settings, context, false)?))
    }

    /// The arguments for the srun inside the job. An option in `replaced` gets the value there, or is left out if that
    /// is `None`.
    pub fn step_arguments(
        &self,
        replaced: &BTreeMap<&str, Option<&str>>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<String>, Error> {
        if self.command().is_empty() {
            return Err(Error::new("fatal: No command given to execute.", "write srun [OPTION]... PROGRAM"));
        }
        let mut components = Vec::new();
        for (settings, command) in &self.components {
            let mut words = Vec::new();
            for setting in settings.with_repeats() {
                let key = setting.option.key;
                let is_of_step = ALSO_OF_STEP.contains(&key) || table::options(&[Scope::Step]).any(|it| it.key == key);
                match setting.option.effect {
                    _ if OF_CLIENT.contains(&key) || self.job.is_none() && !is_of_step => {}
                    _ if let Some(value) = replaced.get(key) => words.extend(value.map(|it| format!("--{key}={it}"))),
                    Effect::Ignored | Effect::Refused if !matches!(setting.option.in_job, InJob::Applied(_)) => {
                        setting.check_effect(warnings)?;
                    }
                    _ => words.push(spell(setting)),
                }
            }
            // The shell holds no CPUs, so an srun that is typed into it need not wait for them.
            if self.job.is_none() && self.settings.has("pty") {
                words.push("--overlap".into());
            }
            words.extend(command.first().filter(|program| *program != ":").map(|_| "--".into()));
            components.push([words, command.clone()].concat());
        }
        Ok(components.join(&":".to_owned()))
    }
}

/// The setting as one word of a command line.
fn spell(setting: &Setting) -> String {
    let name = if setting.option.key == "workingDir" { "chdir" } else { setting.option.long };
    match (setting.option.argument, setting.text()) {
        (Argument::None | Argument::Optional(_), "") => format!("--{name}"),
        (_, text) => format!("--{name}={text}"),
    }
}

/// Parses a value that was kept as it was typed.
fn parse_for_job(typed: &Setting) -> Result<Setting, Error> {
    let long = typed.option.long.replace('_', "-");
    match table::options(&[Scope::Job]).find(|option| option.long == long && option.key == typed.option.key) {
        Some(option) => Setting::read(option, typed.text(), &typed.origin),
        None => Ok(typed.clone()),
    }
}
