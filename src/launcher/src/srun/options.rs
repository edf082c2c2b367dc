//! What `srun` was asked to do. `hpcq_slurm`'s table says which options it has here, and this file what each does.

use std::ffi::OsString;
use std::{env, fs};

use hpcq_protocol::launch::Binding;
use hpcq_slurm::in_job;
use hpcq_slurm::options::values::{HINTS, MPI_TYPES, NO_PMIX};
use hpcq_slurm::options::{InJob, Occurrence, tres};
use hpcq_slurm::variables::{Asked, is_on};
use hpcq_types::binding::{CpuBind, GpuBind, MAX_IDS};
use hpcq_types::distribution::Distribution;
use hpcq_types::time::{self, Limit};
use hpcq_types::{IndexSet, hostlist, limits};

use super::{Error, complain, variables};
use crate::environment::comma_list;
use crate::job::Job;
use crate::step::request::Gpus;

const UNSUPPORTED: &str = "it is not supported inside a job";

/// For the whole step.
#[derive(Debug, Default)]
pub struct Options {
    pub groups: Vec<Group>,
    /// Print this and do nothing else.
    pub answer: Option<String>,
    pub name: Option<String>,
    pub directory: Option<String>,
    pub export: Option<String>,
    /// The limits that carry over, if not all.
    pub propagate: Option<Vec<&'static str>>,
    pub input: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    pub append: Option<bool>,
    pub label: bool,
    pub unbuffered: bool,
    pub terminal: bool,
    pub without_pmi: bool,
    pub kill_on_bad_exit: bool,
    pub time_limit_seconds: Option<u64>,
    /// After the first task ends.
    pub wait_seconds: Option<u64>,
    /// For the step to start.
    pub patience_seconds: Option<u64>,
    pub quiet: bool,
    pub verbose: bool,
    pub omits_repeated_exits: bool,
}

/// For the tasks between two colons.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub command: Vec<OsString>,
    pub parts: Option<Vec<u32>>,
    pub nodes: Option<(u32, u32)>,
    pub node_list: Vec<String>,
    pub excluded: Vec<String>,
    pub relative: u32,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub gpus: Option<Gpus>,
    pub binding: Binding,
    pub exact: Option<bool>,
    pub overlap: bool,
    pub overcommit: bool,
}

impl Options {
    pub fn parse(arguments: &[OsString], job: &Job) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut inherited = Group::default();
        for Asked { variable, option, text } in variables::asked(job) {
            let applied = options.apply(&mut inherited, option, Some(&text), job.launch.job_id);
            applied.map_err(|cause| Error::Usage(format!("{variable}: {cause}")))?;
        }
        options.omits_repeated_exits = env::var("SLURM_SRUN_REDUCE_TASK_EXIT_MSG").is_ok_and(|text| is_on(&text));
        for words in arguments.split(|word| word == ":" && job.parts.len() > 1) {
            let (given, command) = in_job::split(words).map_err(Error::Usage)?;
            let mut group = Group { command: command.to_vec(), ..inherited.clone() };
            for Occurrence { option, value } in given {
                let name = option.long;
                if let InJob::Ignored(why) = option.in_job {
                    complain(format_args!("warning: --{name} is ignored: {why}"));
                    continue;
                }
                let applied = options.apply(&mut group, name, value.as_deref(), job.launch.job_id);
                applied.map_err(|cause| Error::Usage(format!("--{name}: {cause}")))?;
            }
            options.groups.push(group);
        }
        // As in `srun -n1 : -n2 program`, a group with no program runs the next one's.
        let mut next = Vec::new();
        for group in options.groups.iter_mut().rev() {
            if group.command.is_empty() {
                group.command = next;
            }
            next = group.command.clone();
        }
        if options.answer.is_none() && options.groups.iter().any(|group| group.command.is_empty()) {
            return Err(Error::Usage("no program to run; write srun [OPTION]... PROGRAM".into()));
        }
        Ok(options)
    }

    fn apply(&mut self, group: &mut Group, name: &str, value: Option<&str>, job_id: u64) -> Result<(), String> {
        let (text, is_on) = (value.unwrap_or_default(), value != Some("0"));
        let owned = Some(text.to_owned());
        match name {
            "help" => self.answer = Some(in_job::usage()),
            "version" => self.answer = Some(hpcq_slurm::VERSION.into()),
            "job-name" => self.name = owned,
            "chdir" => self.directory = owned,
            "export" => self.export = owned,
            "propagate" => self.propagate = Some(limits::chosen(text)?),
            "input" => self.input = owned,
            "output" => self.output = owned,
            "error" => self.error = owned,
            "open-mode" => self.append = Some(one_of(text, &["append", "truncate", "a", "t"])?.starts_with('a')),
            _ if let Some(others) = tres::options(name, text) => {
                others?.iter().try_for_each(|(name, text)| group.apply(name, text, true))?;
            }
            "label" => self.label = is_on,
            "unbuffered" => self.unbuffered = true,
            "pty" => self.terminal = true,
            "kill-on-bad-exit" => self.kill_on_bad_exit = is_on,
            "quiet" => self.quiet = true,
            "verbose" => self.verbose = true,
            "wait" => self.wait_seconds = Some(number(text)?.into()).filter(|seconds| *seconds > 0),
            "immediate" => self.patience_seconds = Some(value.map_or(Ok(0), number)?.into()),
            "time" => {
                self.time_limit_seconds = match time::parse(text).map_err(describe)? {
                    Limit::Seconds(seconds) => Some(seconds),
                    Limit::Unlimited => None,
                }
            }
            "mpi" => match text {
                "list" => self.answer = Some(MPI_TYPES.into()),
                _ if text.starts_with("pmix") => return Err(NO_PMIX.into()),
                _ => self.without_pmi = one_of(text, &["none", "pmi1", "pmi2"])? == "none",
            },
            "jobid" if text == job_id.to_string() => {}
            "jobid" => return Err("all parts of a step are in one job; give it once, before the first colon".into()),
            // An interrupt always goes straight to the tasks.
            "disable-status" | "quit-on-interrupt" => {}
            _ => group.apply(name, text, is_on)?,
        }
        Ok(())
    }
}

impl Group {
    fn apply(&mut self, name: &str, text: &str, is_on: bool) -> Result<(), String> {
        let binding = &mut self.binding;
        match name {
            "het-group" | "pack-group" => {
                let parts = parts(text).filter(|parts| !parts.is_empty());
                self.parts =
                    Some(Vec::from_iter(parts.ok_or_else(|| format!("{text:?} is not a list such as 0,2-3"))?));
            }
            "nodes" => {
                let (fewest, most) = text.split_once('-').unwrap_or((text, text));
                let range = Some((count(fewest)?, count(most)?)).filter(|(fewest, most)| fewest <= most);
                self.nodes = Some(range.ok_or_else(|| format!("{text:?} is not a rising range"))?);
            }
            "nodelist" => self.node_list = hosts(text)?,
            "exclude" => self.excluded = hosts(text)?,
            "relative" => self.relative = number(text)?,
            "ntasks" => self.tasks = Some(count(text)?),
            "ntasks-per-node" | "tasks-per-node" => self.tasks_per_node = Some(count(text)?),
            "cpus-per-task" => (self.cpus_per_task, self.cpus_per_gpu) = (Some(count(text)?), None),
            "cpus-per-gpu" => (self.cpus_per_task, self.cpus_per_gpu) = (None, Some(count(text)?)),
            "ntasks-per-core" => binding.tasks_per_core = Some(count(text)?),
            "ntasks-per-socket" => binding.tasks_per_socket = Some(count(text)?),
            "threads-per-core" => binding.threads_per_core = Some(count(text)?),
            "hint" => binding.hint = Some(one_of(text, &HINTS)?.into()),
            "cpu-bind" => binding.cpu_bind = Some(text.parse::<CpuBind>().map_err(describe)?.to_string()),
            "gpu-bind" => binding.gpu_bind = Some(text.parse::<GpuBind>().map_err(describe)?.to_string()),
            "distribution" => binding.distribution = Some(text.parse::<Distribution>().map_err(describe)?.to_string()),
            "gpus" => self.gpus = Some(Gpus::Total(gpu_count(text)?)),
            "gpus-per-task" => self.gpus = Some(Gpus::PerTask(gpu_count(text)?)),
            "gpus-per-node" => self.gpus = Some(Gpus::PerNode(gpu_count(text)?)),
            "gres" => {
                for item in text.split(',') {
                    let (kind, amount) = item.split_once(':').unwrap_or((item, "1"));
                    match kind {
                        "none" => self.gpus = Some(Gpus::PerNode(0)),
                        "gpu" | "gpus" if !amount.contains(':') => {
                            self.gpus = Some(Gpus::PerNode(amount.parse().unwrap_or(1)))
                        }
                        "gpu" | "gpus" => self.gpus = Some(Gpus::PerNode(gpu_count(amount)?)),
                        _ => complain(format_args!("warning: --gres={item} is ignored: steps share all but GPUs")),
                    }
                }
            }
            "exact" | "exclusive" => self.exact = Some(is_on),
            "whole" => self.exact = Some(false),
            "overlap" | "external-launcher" => self.overlap = is_on,
            "overcommit" => self.overcommit = true,
            _ => return Err(UNSUPPORTED.into()),
        }
        Ok(())
    }
}

/// A host list, or with a slash the file that holds one.
pub fn hosts(text: &str) -> Result<Vec<String>, String> {
    if !text.contains('/') {
        return hostlist::expand(text).map_err(describe);
    }
    let file = fs::read_to_string(text).map_err(|error| format!("cannot read {text}: {error}"))?;
    let lines = file.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split('#').next());
    hostlist::expand(&comma_list(lines.flat_map(str::split_whitespace))).map_err(describe)
}

/// A list such as `0,2-3`. Unlike the kernel's lists, it may have blanks around it and a comma at its end.
fn parts(text: &str) -> Option<IndexSet> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<u32>().ok()?..=last.parse().ok().filter(|last| *last < MAX_IDS)?)
    };
    text.trim().split_terminator(',').map(range).collect()
}

fn describe(error: impl ToString) -> String {
    error.to_string()
}

fn number(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is not a whole number"))
}

fn count(text: &str) -> Result<u32, String> {
    number(text).ok().filter(|count| *count > 0).ok_or_else(|| format!("{text:?} is not a count of 1 or more"))
}

/// A type may come first. A job has only one on a node.
fn gpu_count(text: &str) -> Result<u32, String> {
    number(text.rsplit(':').next().unwrap_or(text))
}

fn one_of(text: &str, choices: &[&'static str]) -> Result<&'static str, String> {
    let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    chosen.copied().ok_or_else(|| format!("{text:?} is not one of {}", choices.join(", ")))
}

#[cfg(test)]
mod tests {
    use hpcq_slurm::options::commands::SRUN_IN_JOB;

    use super::*;

    #[test]
    fn every_option_that_the_table_offers_is_applied() {
        for option in SRUN_IN_JOB.options().filter(|option| option.in_job == InJob::Applied) {
            let applied = Options::default().apply(&mut Group::default(), option.long, Some("1"), 1);
            assert_ne!(applied, Err(UNSUPPORTED.into()), "--{}", option.long);
        }
    }
}
