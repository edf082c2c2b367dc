//! Adds up what happened into a [`Report`].

use hpcq_launcher::protocol::{Ending, Failure, Report};

/// The exit code when the launcher, not the user's program, is what failed.
pub const LAUNCHER_FAILED: i32 = 1;
const TERMINATED: i32 = 128 + 15;
const KILLED: i32 = 128 + 9;

const LAST_LINES: usize = 20;
/// As JSON. It leaves room for the rest of the report in the kubelet's 4096 bytes.
const LAST_LINES_BYTES: usize = 3000;

#[derive(Debug, Default)]
pub struct Outcome {
    ending: Option<Ending>,
    exit_code: i32,
    first_failure: Option<Failure>,
}

impl Outcome {
    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// The first cause stands, except that a memory kill found late explains what looked like a plain exit.
    pub fn end(&mut self, ending: Ending) {
        if matches!((self.ending, ending), (None, _) | (Some(Ending::Exited), Ending::OutOfMemory)) {
            self.ending = Some(ending);
        }
    }

    pub fn fail(&mut self, failure: Failure) {
        self.exit_code = self.exit_code.max(failure.exit_code);
        // A process with much memory is slow to die, so the tasks that were stopped on its account may end first.
        let is_victim = self.ending == Some(Ending::OutOfMemory) && failure.exit_code == KILLED;
        if self.first_failure.as_ref().is_none_or(|first| is_victim && first.exit_code == TERMINATED) {
            self.first_failure = Some(failure);
        }
    }

    /// `complete` is whether every task is known to have run and ended.
    pub fn report(&self, complete: bool) -> Report {
        let ending = self.ending.unwrap_or_default();
        let exit_code = match (self.exit_code, ending) {
            (0, Ending::TimeLimit) => TERMINATED,
            (0, Ending::Terminated) if !complete => TERMINATED,
            (0, Ending::OutOfMemory) => KILLED,
            (0, Ending::PeerLost) => LAUNCHER_FAILED,
            (exit_code, _) => exit_code,
        };
        Report { ending, exit_code, first_failure: self.first_failure.clone() }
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

pub fn lost_peer(node: &str) -> Failure {
    failure(None, node, LAUNCHER_FAILED, &format!("hpcq: error: lost the connection to node {node}"))
}

#[cfg(test)]
mod tests {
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
            let json = serde_json::to_string(&outcome.report(true)).unwrap();
            assert!((3000..4096).contains(&json.len()) && json.contains("end\""), "{json}");
        }
    }

    #[test]
    fn the_victim_of_a_memory_kill_is_blamed_rather_than_the_tasks_stopped_for_it() {
        let mut outcome = Outcome::default();
        outcome.end(Ending::OutOfMemory);
        outcome.fail(failure(Some(0), "n1", TERMINATED, ""));
        outcome.fail(failure(Some(1), "n2", KILLED, ""));
        outcome.fail(failure(Some(2), "n2", KILLED, ""));
        assert_eq!(outcome.report(true).first_failure.unwrap().task, Some(1));
    }
}
