//! The time that `--starttime` and `--endtime` span, and the states that `--state` asks for within it.

use hpcq_protocol::history::Step;
use itertools::Itertools;
use jiff::Timestamp;

use super::line::Line;
use crate::options::{Error, begin};
use crate::query::{Caller, Given, invalid};

/// Slurm's long and short names. Only imported jobs are in some of them, and none in most of the last.
const STATES: &str = "PENDING PD RUNNING R COMPLETED CD CANCELLED CA FAILED F TIMEOUT TO NODE_FAIL NF PREEMPTED PR \
    OUT_OF_MEMORY OOM REQUEUED RQ BOOT_FAIL BF DEADLINE DL RESIZING RS REVOKED RV SUSPENDED S STOPPED ST CONFIGURING CF \
    COMPLETING CG RESV_DEL_HOLD RD REQUEUE_FED RF REQUEUE_HOLD RH SIGNALING SI SPECIAL_EXIT SE STAGE_OUT SO";
const USUAL_STATES: usize = 10;

pub struct Period {
    pub since: Option<Timestamp>,
    /// `None` is the present.
    pub until: Option<Timestamp>,
    /// By their long names. An empty list admits all.
    states: Vec<&'static str>,
    /// Jobs were named. As in Slurm, one that may not start yet is listed only then.
    by_name: bool,
    now: Timestamp,
}

impl Period {
    pub fn new(given: &Given, caller: &Caller, by_name: bool) -> Result<Self, Error> {
        let advice = "write now-2days, 16:00, 03/02/27 or 2027-03-02T14:00";
        let read = |text| begin::moment(text, &caller.now).ok_or_else(|| invalid("time specification", text, advice));
        let start = given.text("starttime").map(read).transpose()?;
        let end = given.text("endtime").map(read).transpose()?;
        if let Some((start, end)) = start.zip(end).filter(|(start, end)| end < start) {
            let (start, end) = (caller.date(start), caller.date(end));
            let headline = format!("error: Start time ({start}) requested is after end time ({end}).");
            return Err(Error::new(headline, "swap -S and -E"));
        }
        let (states, now) = (states(&given.list("state"))?, read("now")?);
        // Slurm takes --state to be about one instant, at which next to no job ends. For ends alone, that would be an
        // empty answer, so they get the period that there is without --state.
        let is_instant = states.iter().any(|state| ["PENDING", "RUNNING"].contains(state));
        let usual_start = match (by_name, is_instant) {
            (true, _) => None,
            (false, false) => Some(read("today")?),
            (false, true) => Some(now),
        };
        let since = start.or(usual_start.filter(|usual| end.is_none_or(|end| *usual <= end)));
        let until = end.or(start.filter(|_| is_instant));
        Ok(Self { since, until, states, by_name, now })
    }

    /// It asks how jobs stand now, whatever their states.
    pub fn is_up_to_now(&self) -> bool {
        self.states.is_empty() && self.until.is_none_or(|until| self.now <= until)
    }

    /// As in Slurm, only the steps that reach into it are listed.
    pub fn admits_step(&self, step: &Step) -> bool {
        let starts_in_time = self.until.is_none_or(|until| step.start.as_second() <= until.as_second());
        starts_in_time && self.since.zip(step.end).is_none_or(|(since, end)| since <= end)
    }

    pub fn admits(&self, line: &Line) -> bool {
        let row = &line.row;
        let (start, end) = (row.started(), row.part.end.filter(|_| row.part.state.is_finished()));
        // This machine's clock may be behind the cluster's.
        let until = self.until.unwrap_or(self.now.max(start.max(end).unwrap_or(row.job.submitted)));
        let is_by_until = |moment: Timestamp| moment.as_second() <= until.as_second();
        let lasts_to_since = self.since.zip(end).is_none_or(|(since, end)| since <= end);
        let was = |wanted: &&str| match *wanted {
            "PENDING" => {
                let left = start.or(end).or((line.state() != "PENDING").then_some(Timestamp::MIN));
                line.eligible.is_some_and(is_by_until) && self.since.zip(left).is_none_or(|(since, left)| since < left)
            }
            "RUNNING" => start.map_or(line.state() == "RUNNING" && self.now <= until, is_by_until) && lasts_to_since,
            "CONFIGURING" | "SUSPENDED" | "COMPLETING" => row.part.state.names()[0] == *wanted,
            wanted => line.state() == wanted && lasts_to_since && end.is_none_or(is_by_until),
        };
        if !self.states.is_empty() {
            return self.states.iter().any(was);
        }
        let from = if self.by_name { Some(row.job.submitted) } else { line.eligible };
        from.is_some_and(is_by_until) && lasts_to_since
    }
}

fn states(typed: &[String]) -> Result<Vec<&'static str>, Error> {
    let known = || STATES.split(' ').tuples::<(_, _)>();
    let mut states = Vec::new();
    for name in typed {
        let is_it =
            |(long, short): &(&str, &str)| [*long, *short, "all"].iter().any(|it| it.eq_ignore_ascii_case(name));
        let before = states.len();
        states.extend(known().filter(is_it).map(|(long, _)| long));
        if states.len() == before {
            let usual = known().take(USUAL_STATES).map(|(long, _)| long).join(",");
            return Err(invalid("job state specified", name, format!("Valid job states include: {usual}")));
        }
    }
    Ok(states)
}
