//! The names of a task's output and input files.

use std::path::PathBuf;

use hpcq_slurm::file_pattern::{self, NO_INDEX, Value};

use crate::job::Job;

/// What the letters of a pattern such as `%j-%t.out` stand for.
pub struct Names<'a> {
    pub job: &'a Job,
    pub job_name: &'a str,
    /// None for the script.
    pub step: Option<u32>,
    pub node_id: usize,
    pub rank: u32,
}

impl Names<'_> {
    pub fn fill(&self, pattern: &str) -> PathBuf {
        file_pattern::fill(pattern, |letter| self.value(letter))
    }

    fn value(&self, letter: char) -> Option<Value> {
        let launch = &self.job.launch;
        let index = launch.array.as_ref().map_or(NO_INDEX, |array| array.index.into());
        Some(match (letter, self.step) {
            ('A', _) => Value::Number(launch.array.as_ref().map_or(launch.job_id, |array| array.job_id)),
            ('a', _) => Value::Number(index),
            ('J', Some(step)) => Value::Step(launch.job_id, step),
            ('J' | 'j', _) => Value::Number(launch.job_id),
            ('N', _) => Value::Text(self.job.own_node.clone()),
            ('n', _) => Value::Number(self.node_id as u64),
            ('r', _) => Value::Number(launch.restart_count.into()),
            ('s', Some(step)) => Value::Number(step.into()),
            ('s', None) => Value::Text("batch".into()),
            ('t', _) => Value::Number(self.rank.into()),
            ('u', _) => Value::Text(launch.user.name.clone()),
            ('x', _) => Value::Text(self.job_name.into()),
            _ => return None,
        })
    }
}
