//! srun outside a job, and salloc: a command line in, and a job's spec and its step's arguments out.
//!
//! In a job that exists, srun's options are for the job's own srun to judge. So each value is first kept as it was
//! typed, and read as an allocation's only for a new job.

mod table;

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;

use serde_json::json;

pub use self::table::MPI_TYPES;
use crate::options::request::{self, MOST_PARTS, Part};
use crate::options::table::ALLOCATION;
use crate::options::{
    Argument, Context, Dialect, Effect, Error, Origin, Scanned, Setting, Settings, Spec, Warning, Word, scan, values,
};
use crate::sbatch::{Exported, default_image, export};
use crate::variables::{self, Asked};

/// The options of an allocation that a new job's step needs too. It inherits the rest from the job.
const ALSO_OF_STEP: [&str; 3] = ["workingDir", "quiet", "verbose"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Srun,
    Salloc,
}

impl Program {
    pub fn dialect(self) -> Dialect {
        fn as_typed(own: &[Spec]) -> Vec<Spec> {
            let shared = ALLOCATION.iter().filter(|option| own.iter().all(|other| other.long != option.long));
            shared.map(|option| Spec { parse: values::anything, ..*option }).collect()
        }
        static OF_SRUN: LazyLock<Vec<Spec>> = LazyLock::new(|| as_typed(table::SRUN));
        static OF_SALLOC: LazyLock<Vec<Spec>> = LazyLock::new(|| as_typed(table::SALLOC));
        static SRUN: LazyLock<[&[Spec]; 4]> = LazyLock::new(|| [table::STEP, table::WITHIN, table::SRUN, &OF_SRUN]);
        static SALLOC: LazyLock<[&[Spec]; 2]> = LazyLock::new(|| [table::SALLOC, &OF_SALLOC]);
        match self {
            Self::Srun => Dialect { command: "srun", prefix: "SLURM_", tables: &*SRUN },
            Self::Salloc => Dialect { command: "salloc", prefix: "SALLOC_", tables: &*SALLOC },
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
    components: Vec<(Settings, Vec<String>)>,
}

impl CommandLine {
    pub fn parse(
        program: Program,
        arguments: &[String],
        context: &Context,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let dialect = program.dialect();
        let mut scanned = scan(&dialect, arguments.iter().map(|word| Word::typed(word)).collect(), warnings)?;
        let mut job = Settings::default();
        if program == Program::Srun {
            job.extend(from_variables(&[("SLURM_JOBID", "jobid"), ("SLURM_JOB_ID", "jobid")], context)?);
            job.extend(scanned.settings.iter().cloned());
        }
        let job = job.get("jobid").map(|setting| setting.text().to_owned());
        let mut variables = Vec::new();
        // In a job these describe it, and ask for nothing.
        if job.is_none() {
            variables.extend(default_image(context).transpose()?);
            variables.extend(dialect.variables(context)?);
        }
        if program == Program::Srun {
            variables.extend(from_variables(if job.is_none() { table::JOB_VARIABLES } else { &[] }, context)?);
            variables.extend(from_variables(variables::OF_STEP, context)?);
        }

        let mut components = Vec::new();
        loop {
            let Scanned { settings: typed, mut rest } = scanned;
            // Each of srun's components may have a program, and salloc's have none.
            let reach = if program == Program::Srun { rest.len() } else { 1 };
            let colon = rest.iter().take(reach).position(|word| word.text == ":").filter(|_| job.is_none());
            let later = colon.map(|colon| rest.drain(colon..).skip(1).collect::<VecDeque<_>>());
            let mut settings = Settings::default();
            settings.extend(variables.iter().cloned().chain(typed));
            components.push((settings, rest.into_iter().map(|word| word.text).collect()));
            let Some(later) = later else { break };
            if components.len() == MOST_PARTS {
                let advice = format!("a job may have {MOST_PARTS} components; merge those of one shape");
                return Err(Error::submission("Too many components", advice));
            }
            variables.retain(|setting| setting.option.key != "image");
            scanned = scan(&dialect, later, warnings)?;
        }
        let mut settings = Settings::default();
        settings.extend(components.iter().rev().flat_map(|(settings, _)| settings.iter()).cloned());
        Ok(Self { program, job, settings, components })
    }

    /// The last component's program and its arguments.
    pub fn command(&self) -> &[String] {
        self.components.last().map_or(&[], |(_, command)| command)
    }

    /// How long the job may wait, in seconds.
    pub fn patience(&self) -> Option<u64> {
        self.settings.get("immediate").map(|setting| setting.text().parse().unwrap_or(0))
    }

    /// A new job's fields, but for its script.
    pub fn submission(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<Part, Error> {
        if let Some(setting) = table::WITHIN.iter().find_map(|option| self.settings.get(option.key)) {
            return Err(setting.unsupported("it is for a step of a job that exists; add --jobid, or use salloc first"));
        }
        if let Some(setting) = self.settings.get("signal").filter(|it| it.text().trim().starts_with(['B', 'b']))
            && setting.text().contains(':')
        {
            return Err(setting.unsupported("an interactive job has no batch shell; leave out B:"));
        }
        let mut parts = Vec::new();
        for (typed, _) in &self.components {
            let read = typed.iter().filter(|setting| setting.option.key != "workingDir").map(read_as_allocation);
            let mut part = Settings::default();
            part.extend(read.collect::<Result<Vec<_>, _>>()?);
            parts.push(part);
        }
        let mut job = request::build(&parts, context, warnings)?;
        let program = self.components.iter().find_map(|(_, command)| command.first()?.rsplit('/').next());
        let name = match self.program {
            Program::Srun => program.filter(|name| !name.is_empty()).unwrap_or("srun"),
            Program::Salloc if self.settings.has("no-shell") => "no-shell",
            Program::Salloc => "interactive",
        };
        job.fields.entry("jobName").or_insert(name.into());
        job.fields.insert("requeue".into(), false.into());
        job.fields.insert("submitter".into(), json!({"directory": context.directory}));
        Ok(job)
    }

    /// The variables that a new job has outside its steps, each of which brings its own.
    pub fn exported(&self, context: &Context) -> Result<Exported, Error> {
        export::select(&self.settings, context, false)
    }

    /// For the srun in the job. The options in `replaced` get those values, or with none are left out.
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
            for setting in settings.iter() {
                let Spec { key, effect, help, .. } = *setting.option;
                let is_in = |table: &[Spec]| table.iter().any(|option| option.key == key);
                match effect {
                    _ if self.job.is_none() && !is_in(table::STEP) && !ALSO_OF_STEP.contains(&key) => {}
                    _ if key == "jobid" => {}
                    _ if let Some(value) = replaced.get(key) => words.extend(value.map(|it| format!("--{key}={it}"))),
                    Effect::Ignored => warnings.push(setting.warning(format!("is ignored: {help}"))),
                    Effect::Refused if key != "overcommit" => return Err(setting.unsupported(help)),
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

fn spell(setting: &Setting) -> String {
    let name = if setting.option.key == "workingDir" { "chdir" } else { setting.option.long };
    match (setting.option.argument, setting.text()) {
        (Argument::None | Argument::Optional(_), "") => format!("--{name}"),
        (_, text) => format!("--{name}={text}"),
    }
}

fn read_as_allocation(typed: &Setting) -> Result<Setting, Error> {
    let long = typed.option.long.replace('_', "-");
    match ALLOCATION.iter().find(|option| option.long == long && option.key == typed.option.key) {
        Some(option) => Setting::read(option, typed.text(), typed.origin.clone()),
        None => Ok(typed.clone()),
    }
}

/// What srun's variables of these names ask for.
fn from_variables(names: &[(&'static str, &'static str)], context: &Context) -> Result<Vec<Setting>, Error> {
    let read = |Asked { variable, option, text }| {
        let option = Program::Srun.dialect().options().find(|known| known.long == option)?;
        Some(Setting::read(option, &text, Origin::Variable(variable.to_owned())))
    };
    variables::options(names, |name| context.variables.get(name).cloned()).into_iter().filter_map(read).collect()
}
