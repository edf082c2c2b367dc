//! A report's banner and columns, with Slurm's headers and widths.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::request::{Report, Request};
use crate::query::style::Style;
use crate::query::{Caller, Given, printable};

pub enum Value {
    Text(String),
    /// Seconds, and the total of which they are a percentage.
    Time(u64, u64),
}

#[derive(Default)]
pub struct Line {
    /// By the full names of fields. One that is missing is blank.
    pub fields: BTreeMap<&'static str, Value>,
    /// One for each of the sheet's further columns.
    pub further: Vec<String>,
}

#[derive(Default)]
pub struct Sheet {
    /// The headers and widths of columns after those of the format.
    pub further: Vec<(String, isize)>,
    pub lines: Vec<Line>,
}

impl Sheet {
    pub fn print(&self, request: &Request, cluster: &str, given: &Given, caller: &Caller) -> String {
        let column = |&(field, width): &(&'static str, Option<isize>)| {
            let (header, usual) = self.column(field, request);
            (header, width.unwrap_or(usual))
        };
        let further = self.further.iter().map(|(header, width)| (header.as_str(), *width));
        let columns: Vec<_> = request.fields.iter().map(column).chain(further).collect();
        let (style, mut output) = (Style::new(given), String::new());
        if !given.has("noheader") {
            output.extend((style != Style::Csv).then(|| banner(request, caller)));
            output += &style.header(columns.iter().copied());
        }
        for line in &self.lines {
            let cells = request.fields.iter().map(|(field, _)| match line.fields.get(field) {
                _ if *field == "Cluster" => cluster.into(),
                Some(Value::Text(text)) => printable(text),
                Some(Value::Time(seconds, total)) => request.unit.show(*seconds, *total),
                None => String::new(),
            });
            output += &style.line(cells.chain(line.further.iter().cloned()).zip(columns.iter().map(|it| it.1)));
        }
        output
    }

    fn column(&self, field: &'static str, request: &Request) -> (&'static str, isize) {
        // Whatever the unit, Slurm makes a column of times as wide as its seconds.
        let digits = self.lines.iter().filter_map(|line| match line.fields.get(field)? {
            Value::Time(seconds, _) => Some(seconds.to_string().len().cast_signed()),
            Value::Text(_) => None,
        });
        let of_times = digits.fold(8, isize::max) + request.unit.extra_width();
        match field {
            "Accounts" if request.report == Report::SizesByAccount => ("Account", 9),
            "Accounts" if request.only.tree => ("Account", -20),
            "Accounts" => ("Account", 15),
            "Cluster" | "Login" => (field, 9),
            "Proper" => ("Proper Name", 15),
            "QOS" => (field, 12),
            "TresCount" => ("TRES Count", 10),
            "TresName" => ("TRES Name", 14),
            "OverCommitted" => ("Over Comm", of_times),
            "PlannedDown" => ("PLND Down", of_times),
            _ => (field, of_times),
        }
    }
}

fn banner(request: &Request, caller: &Caller) -> String {
    let title = match request.report {
        Report::Utilization => "Cluster Utilization".into(),
        Report::AccountsByUser => "Cluster/Account/User Utilization".into(),
        Report::AccountsByQos => "Cluster/Account/QOS Utilization".into(),
        Report::UsersByAccount => "Cluster/User/Account Utilization".into(),
        Report::TopUsage => format!("Top {} Users", request.only.top_count),
        Report::SizesByAccount => "Job Sizes".to_owned(),
    };
    let (since, until) = (request.period.since, request.period.until);
    let last = until.checked_sub(SignedDuration::from_secs(1)).unwrap_or(until);
    let mut text = format!("{title} {} - {}", caller.date(since), caller.date(last));
    if request.report != Report::Utilization {
        text += &format!(" ({} secs)", request.period.overlap(since, until));
    }
    if request.report == Report::SizesByAccount && request.names_tres {
        text.extend(request.tres.first().map(|tres| format!("\nTRES type is {tres}")));
    }
    let unit = match request.report {
        Report::SizesByAccount if request.only.job_count => "Units are in number of jobs ran".into(),
        Report::SizesByAccount => format!("Time reported in {}", request.unit.name("")),
        _ => format!("Usage reported in {}", request.unit.name(if request.names_tres { "TRES " } else { "CPU " })),
    };
    format!("{0}\n{text}\n{unit}\n{0}\n", "-".repeat(80))
}
