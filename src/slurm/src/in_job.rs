//! The command lines of what runs inside a job. Here is that of srun, whose settings the launcher applies to a step.

pub mod commands;
pub mod multi_prog;
mod usage;

use itertools::Itertools;

use self::usage::usage;
use crate::options::commands::SRUN_IN_JOB;
use crate::options::{Error, InJob, MPI_TYPES, Origin, Setting, Settings, Warning, Word, getopt, scan};
use crate::variables::Asked;

/// Options of which a command line may have only one, with Slurm's words for that.
const EXCLUSIVE: &[(&[&str], &str)] = &[
    (&["mem", "mem-per-cpu", "mem-per-gpu"], "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive."),
    (
        &["cpusPerTask", "cpus-per-gpu"],
        "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive",
    ),
    (&["async", "pty"], "--async and --pty are mutually exclusive."),
    (&["relative", "nodeList"], "-r,--relative not allowed with -w,--nodelist or -x,--exclude."),
    (&["relative", "excludeNodes"], "-r,--relative not allowed with -w,--nodelist or -x,--exclude."),
    (&["bcast", "multi-prog"], "--bcast and --multi-prog are mutually exclusive."),
];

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
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, Error> {
        let mut inherited = Vec::new();
        for Asked { variable, option, text } in variables {
            let Some(option) = SRUN_IN_JOB.named(option.long) else { continue };
            inherited.extend(Setting::expand(&SRUN_IN_JOB, option, text, &Origin::Variable((*variable).to_owned()))?);
        }
        inherited.retain(|setting| is_applied(setting, &mut Vec::new()));
        let mut line = Self { settings: Settings(inherited.clone()), ..Self::default() };
        for words in components {
            let scanned = scan(&SRUN_IN_JOB, Word::of_command_line(words), warnings)?;
            let typed = Settings(scanned.settings.into_iter().filter(|it| is_applied(it, warnings)).collect());
            check_together(&typed)?;
            let command = scanned.rest.into_iter().map(|word| word.text).collect();
            line.components.push((Settings([&inherited[..], &typed.0].concat()), command));
            line.settings.0.extend(typed.0);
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
            return Err(Error::new("fatal: No command given to execute.", "write srun [OPTION]... PROGRAM"));
        }
        Ok(line)
    }

    /// The text to print in place of running a step, if the line asks for one.
    pub fn answer(&self) -> Option<String> {
        self.settings.0.iter().rev().find_map(|setting| match (setting.option.key, setting.text()) {
            ("help" | "usage", _) => {
                Some(usage(&SRUN_IN_JOB, "PROGRAM [ARGUMENT]...", "Starts tasks on this job's nodes."))
            }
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
pub fn job_named_by(mut words: &[String]) -> Option<String> {
    let mut named = None;
    while let Some(word) = words.split_off_first().filter(|word| word.starts_with('-') && *word != "--") {
        let read = getopt::read(&SRUN_IN_JOB, word, || words.split_off_first().cloned()).ok()?;
        named = read.into_iter().rfind(|(option, _)| option.key == "jobid").map(|(_, id)| id).or(named);
    }
    named
}

/// How many GPUs on each node a step's `--gres` asks for, if it names GPUs or is `none`.
pub fn gpus_of_gres(list: &str) -> Option<u32> {
    list.split(',').filter_map(gpus_of_item).reduce(u32::saturating_add)
}

fn gpus_of_item(item: &str) -> Option<u32> {
    let mut parts = item.strip_prefix("gres/").unwrap_or(item).split(':');
    match parts.next()? {
        "none" => Some(0),
        // The last part may be a type.
        "gpu" | "gpus" => Some(parts.next_back().and_then(|count| count.parse().ok()).unwrap_or(1)),
        _ => None,
    }
}

fn is_applied(setting: &Setting, warnings: &mut Vec<Warning>) -> bool {
    if let InJob::Ignored(why) = setting.option.in_job {
        warnings.push(setting.warning(format_args!("is ignored: {why}")));
        return false;
    }
    if setting.option.key == "gres" {
        for item in setting.text().split(',').filter(|item| gpus_of_item(item).is_none()) {
            warnings.push(Warning::new(&setting.origin, format!("--gres={item} is ignored: steps share all but GPUs")));
        }
    }
    true
}

fn check_together(typed: &Settings) -> Result<(), Error> {
    let refuse = |words: &str, given: Vec<&Setting>| {
        let names = given.iter().map(|setting| format!("--{}", setting.option.long)).join(" or ");
        Err(Error::new(format!("fatal: {words}"), format!("keep either {names}")))
    };
    for (keys, words) in EXCLUSIVE {
        if let given @ [_, _, ..] = &keys.iter().filter_map(|key| typed.get(key)).collect_vec()[..] {
            return refuse(words, given.to_vec());
        }
    }
    let gres = typed.get("gres").filter(|gres| gpus_of_gres(gres.text()).is_some_and(|gpus| gpus > 0));
    if let Some((gres, per_node)) = gres.zip(typed.get("gpus-per-node")) {
        return refuse("--gpus-per-node and --gres=gpu are mutually exclusive.", vec![per_node, gres]);
    }
    if typed.has("parsable") && !typed.has("async") {
        return Err(Error::new("error: --parsable requires --async.", "only a step that runs apart prints its id"));
    }
    Ok(())
}
