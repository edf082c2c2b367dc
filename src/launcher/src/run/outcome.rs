//! Adds up what happened into a [`Report`].

use std::fmt::Display;

use hpcq_protocol::launch::{Ending, Failure, Report};

use crate::exit_code::{LAUNCHER_FAILED, OUT_OF_MEMORY, TERMINATED};

const LAST_LINES: usize = 20;
/// Their size as JSON. It leaves room for the rest of the report in the kubelet's 4096 bytes.
const LAST_LINES_BYTES: usize = 3000;

#[derive(Debug, Default)]
pub struct Outcome {
    ending: Option<Ending>,
    exit_code: i32,
    first_failure: Option<Failure>,
    /// The first node on which a process was killed for lack of memory.
    out_of_memory_on: Option<String>,
}

impl Outcome {
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Only the first cause counts.
    pub fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
    }

    pub fn note_memory_kill(&mut self, node: &str) {
        self.out_of_memory_on.get_or_insert_with(|| node.to_owned());
    }

    pub fn fail(&mut self, failure: Failure) {
        self.exit_code = self.exit_code.max(failure.exit_code);
        self.first_failure.get_or_insert(failure);
    }

    /// `complete` is whether every task is known to have run and ended.
    pub fn report(&self, complete: bool) -> Report {
        let (ending, first_failure) = (self.ending.unwrap_or_default(), self.first_failure.clone());
        if let (Some(node), Ending::Exited) = (&self.out_of_memory_on, ending) {
            // A script on another node may have failed on account of it.
            let own = first_failure.filter(|failure| failure.node == *node);
            let first_failure = own.or_else(|| Some(failure(None, node, OUT_OF_MEMORY, "")));
            return Report { ending: Ending::OutOfMemory, exit_code: OUT_OF_MEMORY, first_failure, used: None };
        }
        let exit_code = match (self.exit_code, ending) {
            (0, Ending::TimeLimit) => TERMINATED,
            (0, Ending::Terminated) if !complete => TERMINATED,
            (0, Ending::PeerLost) => LAUNCHER_FAILED,
            (exit_code, _) => exit_code,
        };
        Report { ending, exit_code, first_failure, used: None }
    }
}

/// Keeps as much of the end of `output` as a report can hold.
pub fn failure(task: Option<u32>, node: &str, exit_code: i32, output: &str) -> Failure {
    let output = output.trim_end();
    let lines = output.rmatch_indices('\n').nth(LAST_LINES - 1).map_or(output, |(start, _)| &output[start + 1..]);
    let mut room = LAST_LINES_BYTES;
    let fits = |(_, character): &(usize, char)| {
        let size = serde_json::to_string(character).map_or(0, |quoted| quoted.len() - 2);
        room.checked_sub(size).map(|left| room = left).is_some()
    };
    let start = lines.char_indices().rev().take_while(fits).last().map_or(lines.len(), |(start, _)| start);
    Failure { task, node: node.to_owned(), exit_code, last_lines: lines[start..].to_owned() }
}

pub fn launcher_failure(node: &str, cause: impl Display) -> Failure {
    failure(None, node, LAUNCHER_FAILED, &format!("hpcq: error: {cause}"))
}

pub fn lost_peer(node: &str) -> Failure {
    launcher_failure(node, format_args!("lost the connection to node {node}"))
}

#[cfg(test)]
mod tests {
    use hpcq_protocol::history::Used;

    use super::*;

    #[test]
    fn only_the_last_twenty_lines_are_kept() {
        let output: String = (1..=50).map(|line| format!("{line}\n")).collect();
        let kept = failure(None, "n1", 1, &output).last_lines;
        assert_eq!(kept.lines().collect::<Vec<_>>(), output.lines().skip(30).collect::<Vec<_>>());
    }

    #[test]
    fn a_report_fits_the_kubelets_limit_whatever_was_printed() {
        for unit in ["\u{1}", "\"", "語", "x", "\u{fffd}"] {
            let mut outcome = Outcome::default();
            outcome.fail(failure(Some(u32::MAX), &"n".repeat(253), 255, &(unit.repeat(5000) + "end")));
            let most = u64::MAX;
            let used = Used {
                user_milliseconds: most,
                system_milliseconds: most,
                peak_bytes: most,
                read_bytes: most,
                written_bytes: most,
                printed_bytes: most,
            };
            let json = serde_json::to_string(&Report { used: Some(used), ..outcome.report(true) }).unwrap();
            assert!((3000..4096).contains(&json.len()) && json.contains("end\""), "{json}");
        }
    }

    #[test]
    fn a_memory_kill_decides_the_end_unless_the_job_is_stopped() {
        for (ending, reported) in
            [(Ending::Exited, (Ending::OutOfMemory, 253)), (Ending::TimeLimit, (Ending::TimeLimit, 143))]
        {
            let mut outcome = Outcome::default();
            outcome.note_memory_kill("n2");
            outcome.end(ending);
            let report = outcome.report(true);
            assert_eq!((report.ending, report.exit_code), reported);
        }
    }
}
