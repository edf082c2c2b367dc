//! Slurm's patterns in the names of output and input files, such as `%x-%j.out`.

use std::path::PathBuf;

use hpcq_slurm::bytes;

use crate::job::Job;

/// What Slurm prints for `%a` outside an array.
const NO_INDEX: u32 = u32::MAX - 1;
const WIDEST: usize = 10;

pub struct Names<'a> {
    pub job: &'a Job,
    pub job_name: &'a str,
    /// None for the script.
    pub step: Option<u32>,
    pub node_id: usize,
    pub rank: u32,
}

impl Names<'_> {
    /// An unknown pattern stays as it is. A backslash anywhere turns all patterns off, and is dropped.
    pub fn fill(&self, pattern: &str) -> PathBuf {
        if pattern.eq_ignore_ascii_case("none") {
            return "/dev/null".into();
        }
        if pattern.contains('\\') {
            return bytes::to_path(pattern.replace('\\', ""));
        }
        let (mut name, mut rest) = (String::new(), pattern);
        while let Some((before, after)) = rest.split_once('%') {
            name += before;
            let (width, from_letter) = after.split_at(after.bytes().take_while(u8::is_ascii_digit).count());
            let mut letters = from_letter.chars();
            let value = letters.next().and_then(|letter| self.value(letter, width.parse().unwrap_or(0).min(WIDEST)));
            name += value.as_deref().unwrap_or("%");
            rest = if value.is_some() { letters.as_str() } else { after };
        }
        bytes::to_path(name + rest)
    }

    fn value(&self, letter: char, width: usize) -> Option<String> {
        let launch = &self.job.launch;
        let padded = |number: u64| format!("{number:0width$}");
        let index = launch.array.as_ref().map_or(NO_INDEX, |array| array.index);
        Some(match (letter, self.step) {
            ('%', _) => "%".into(),
            ('A', _) => padded(launch.array.as_ref().map_or(launch.job_id, |array| array.job_id)),
            ('a', _) => padded(index.into()),
            ('b', _) => padded((index % 10).into()),
            ('J', Some(step)) => format!("{}.{step}", padded(launch.job_id)),
            ('J' | 'j', _) => padded(launch.job_id),
            ('N', _) => self.job.own_node.clone(),
            ('n', _) => padded(self.node_id as u64),
            ('s', Some(step)) => padded(step.into()),
            ('s', None) => "batch".into(),
            ('t', _) => padded(self.rank.into()),
            ('u', _) => launch.user.name.clone(),
            ('x', _) => self.job_name.into(),
            _ => return None,
        })
    }
}

/// Whether a pattern names the node or the task.
pub fn differs_by_task(pattern: &str) -> bool {
    let names_one =
        |after: &str| after.trim_start_matches(|first: char| first.is_ascii_digit()).starts_with(['N', 'n', 't']);
    !pattern.contains('\\') && pattern.replace("%%", "").split('%').skip(1).any(names_one)
}
