//! The files of `srun`'s `-o`, `-e` and `-i`. As in Slurm, one that all tasks share is opened where `srun` runs.
//!
//! The job opens the others: those of one node or task, and those that this machine lacks, as on the cluster's volumes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Context;
use hpcq_slurm::file_pattern::{self, NO_INDEX, Value};
use hpcq_slurm::interactive::CommandLine;
use hpcq_types::bytes;

pub struct Files {
    pub input: Option<File>,
    pub output: Option<File>,
    pub error: Option<File>,
    /// What the job's `srun` gets in place of these options. None leaves the option out.
    pub replaced: BTreeMap<&'static str, Option<&'static str>>,
}

impl Files {
    /// `of_job` has the variables that describe the job.
    pub fn open(line: &CommandLine, of_job: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let text = |key: &str| line.settings.text(key);
        let is_append = text("open-mode") == Some("append");
        let open = |key: &str| {
            let Some(path) = text(key).and_then(|pattern| own_path(pattern, key, line, of_job)) else {
                return Ok(None);
            };
            let opened = match key {
                "input" => File::open(&path),
                _ => File::options().create(true).write(true).append(is_append).truncate(!is_append).open(&path),
            };
            match opened {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                opened => opened.map(Some).with_context(|| format!("Could not open {key} file {}", path.display())),
            }
        };
        let is_merged = text("error").is_none() || text("error") == text("output");
        let (input, output) = (open("input")?, open("output")?);
        let error = if is_merged { None } else { open("error")? };
        // `all` sends a stream to this process. Errors follow output unless they are told otherwise.
        let replaced = [
            input.as_ref().map(|_| ("input", None)),
            output.as_ref().map(|_| ("output", is_merged.then_some("all"))),
            output.as_ref().filter(|_| is_merged).map(|_| ("error", None)),
            error.as_ref().map(|_| ("error", Some("all"))),
        ];
        Ok(Self { replaced: replaced.into_iter().flatten().collect(), input, output, error })
    }
}

/// The path that a pattern gives, if it names a file and can be filled in outside the job.
fn own_path(pattern: &str, key: &str, line: &CommandLine, of_job: &BTreeMap<String, String>) -> Option<PathBuf> {
    let is_rank = key == "input" && pattern.parse::<u32>().is_ok();
    if ["", "all", "none"].contains(&pattern) || is_rank || file_pattern::differs_by_task(pattern) {
        return None;
    }
    let number = |name: &str| of_job.get(name)?.parse::<u64>().ok();
    let (id, index) = (number("SLURM_JOB_ID"), number("SLURM_JOB_ID").map(|_| number("SLURM_ARRAY_TASK_ID")));
    // A new job has only this step.
    let step = line.job.is_none().then_some(0);
    let name = line.settings.text("jobName").or(of_job.get("SLURM_JOB_NAME").map(String::as_str));
    let mut is_known = true;
    let path = file_pattern::fill(pattern, |letter| {
        let value = match letter {
            'j' => id.map(Value::Number),
            'J' => id.zip(step).map(|(id, step)| Value::Step(id, step)),
            's' => step.map(|step| Value::Number(step.into())),
            'A' => number("SLURM_ARRAY_JOB_ID").or(id).map(Value::Number),
            'a' => index.map(|index| Value::Number(index.unwrap_or(NO_INDEX))),
            'r' => id.map(|_| Value::Number(number("SLURM_RESTART_COUNT").unwrap_or(0))),
            'u' => of_job.get("SLURM_JOB_USER").cloned().map(Value::Text),
            'x' => name.map(|name| Value::Text(name.into())),
            _ => return None,
        };
        is_known &= value.is_some();
        value
    });
    is_known.then(|| bytes::to_path(line.settings.text("workingDir").unwrap_or(".")).join(path))
}
