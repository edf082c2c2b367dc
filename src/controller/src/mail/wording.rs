//! What mails say. Subjects have the shape of Slurm's, for the filters that users already have.

use hpcq_api::status::JobState;
use hpcq_types::{Account, Charge, Instant, Seconds, time};
use itertools::Itertools;

use crate::attempt::{Attempt, Verdict};
use crate::clock;
use crate::job::JobRecord;
use crate::text::cut;

const LONGEST_NAME: usize = 100;
const LONGEST_LINE: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub subject: String,
    pub body: String,
}

impl Notice {
    /// Names the cluster, which Slurm's subjects leave to the sender's address.
    pub fn with_cluster(self, name: &str) -> Self {
        Self { subject: format!("{name} {}", self.subject), ..self }
    }

    pub fn with_paragraph(self, lines: Option<&str>) -> Self {
        let Some(lines) = lines else { return self };
        Self { body: format!("{}\n{lines}", self.body), ..self }
    }

    pub fn with_note(self, note: &str) -> Self {
        Self { body: format!("{}\nNote: {note}.\n", self.body), ..self }
    }
}

/// Rounded down, and 0 if the whole is 0.
pub fn percent(part: u64, whole: u64) -> u32 {
    (u128::from(part) * 100).checked_div(whole.into()).map_or(0, |percent| percent.try_into().unwrap_or(u32::MAX))
}

/// Keeps a user's text to one line of a header or a body.
fn inline(text: &str, limit: usize) -> String {
    cut(text, limit).replace(|letter: char| letter.is_control() || letter.is_whitespace(), " ")
}

pub struct About<'a> {
    pub job: &'a JobRecord,
    pub attempt: Option<&'a Attempt>,
    /// The mail stands for a whole array.
    pub as_summary: bool,
}

impl About<'_> {
    pub fn began(&self) -> Notice {
        let started = self.attempt.and_then(|attempt| attempt.started);
        let queued = started.map(|started| started - self.job.parsed().submitted).unwrap_or_default();
        self.notice(&format!("Began, Queued time {}", time::format_padded(queued.0)), None)
    }

    pub fn requeued(&self, verdict: &Verdict) -> Notice {
        let event = outcome("Requeued", verdict.started.zip(verdict.ended), Some(verdict.state), None);
        self.notice(&event, Some(&verdict.message))
    }

    pub fn timed_out(&self, verdict: &Verdict) -> Notice {
        let event = outcome("Reached time limit", verdict.started.zip(verdict.ended), None, None);
        self.notice(&event, Some(&verdict.message))
    }

    pub fn time_used(&self, percent: u32, ran: Seconds) -> Notice {
        self.notice(&format!("Reached {percent}% of time limit, Run time {}", time::format_padded(ran.0)), None)
    }

    pub fn invalid_dependency(&self, why: &str) -> Notice {
        self.notice("Invalid dependency", Some(why))
    }

    pub fn task_ended(&self, word: &str, state: JobState, verdict: &Verdict) -> Notice {
        let event = outcome(word, verdict.started.zip(verdict.ended), Some(state), verdict.exit_code);
        self.notice(&event, Some(&verdict.message))
    }

    pub fn job_ended(&self, word: &str, state: JobState) -> Notice {
        let status = &self.job.status;
        // A job that waits again has lost its nodes, and its start is an earlier attempt's.
        let has_run = !self.as_summary && status.node_list.is_some();
        let start = status.start_time.as_ref().filter(|_| has_run).map(clock::instant);
        let run = start.zip(status.end_time.as_ref().map(clock::instant));
        self.notice(&outcome(word, run, Some(state), status.exit_code), status.message.as_deref())
    }

    fn notice(&self, event: &str, message: Option<&str>) -> Notice {
        let (job, parsed, status) = (self.job, self.job.parsed(), &self.job.status);
        let (id, name) = (job.id(), inline(&parsed.job_name, LONGEST_NAME));
        let index = self.attempt.map(|attempt| attempt.record.id.task.index).filter(|_| status.array.is_some());
        let which = match index {
            _ if self.as_summary => format!("Array Summary Job_id={id}_* ({id})"),
            Some(index) => format!("Array Task Job_id={id}_{index} ({})", job.task_id(index)),
            None => format!("Job_id={id}"),
        };
        let nodes = self.attempt.map(|attempt| crate::pod::node_list(&attempt.shares()));
        let facts = [
            ("Job", Some(id.to_string())),
            ("Task", index.map(|index| index.to_string())),
            ("Name", Some(name.clone())),
            ("User", Some(parsed.user.to_string())),
            ("Event", Some(event.into())),
            // The lines after the first are the job's own output, which only its owner may read.
            ("Details", message.and_then(|message| message.lines().next()).map(String::from)),
            ("Tasks", status.array.as_ref().map(|_| job.progress.summary())),
            ("Partition", status.partition.clone()),
            ("Account", status.account.clone()),
            ("Nodes", nodes.or_else(|| status.node_list.clone().filter(|_| !self.as_summary))),
            ("Time limit", status.time_limit.clone()),
            ("Charged", status.charged_core_hours.map(|hours| format!("{hours:.2} core-hours"))),
        ];
        let more = format!("For more: kubectl get hpcjob {} -n {} -o yaml", parsed.name, parsed.user);
        Notice { subject: format!("{which} Name={name} {event}"), body: body(facts, &more) }
    }
}

/// Such as `Failed, Run time 00:01:30, OUT_OF_MEMORY, ExitCode 1`.
fn outcome(word: &str, run: Option<(Instant, Instant)>, state: Option<JobState>, exit_code: Option<i32>) -> String {
    let run_time = run.map(|(started, ended)| format!("Run time {}", time::format_padded((ended - started).0)));
    let state = state.map(|state| match state {
        JobState::NodeFail => "NODE_FAIL".into(),
        JobState::OutOfMemory => "OUT_OF_MEMORY".into(),
        other => other.to_string().to_uppercase(),
    });
    [Some(word.into()), run_time, state, exit_code.map(|code| format!("ExitCode {code}"))].iter().flatten().join(", ")
}

fn body<const COUNT: usize>(facts: [(&str, Option<String>); COUNT], last_line: &str) -> String {
    let line = |(label, fact): (&str, Option<String>)| Some(format!("{label:<12}{}\n", inline(&fact?, LONGEST_LINE)));
    format!("{}\n{last_line}\n", facts.into_iter().filter_map(line).collect::<String>())
}

/// What a budget counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Unit {
    Cores,
    Gpus,
}

pub fn budget(account: &Account, unit: Unit, passed: u32, consumed: Charge, total: Charge) -> Notice {
    let name = account.slurm_name.as_ref().unwrap_or(&account.name);
    let (unit, what) = if unit == Unit::Gpus { ("GPU-hours", "GPU budget") } else { ("core-hours", "budget") };
    let hours = |charge: Charge| Some(format!("{:.2} {unit}", charge.core_hours()));
    let facts = [
        ("Account", Some(name.to_string())),
        ("Budget", hours(total)),
        ("Consumed", hours(consumed)),
        ("Left", hours(total - consumed)),
    ];
    let rule = "A job starts only if what is left covers its whole time limit.";
    let more = format!("{rule}\nFor more: kubectl get account {} -o yaml", account.name);
    Notice { subject: format!("Account={name} Used {passed}% of its {what}"), body: body(facts, &more) }
}
