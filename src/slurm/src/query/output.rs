//! What the commands print around their listings: usage, headings and errors.

use hpcq_protocol::records::Config;
use itertools::Itertools;

use super::document::PARSER;
use super::{Given, Source, printable, this_cluster};
use crate::options::{Argument, Definition, Effect, Error, Syntax, Value};

const LINE_WIDTH: usize = 80;

/// For `--usage`.
pub fn usage(syntax: &Syntax) -> String {
    let item = |option: &Definition| match option.argument {
        Argument::None => format!("[--{}]", option.long),
        Argument::Required(value) => format!("[--{}={value}]", option.long),
        Argument::Optional(value) => format!("[--{}[={value}]]", option.long),
    };
    let start = format!("Usage: {}", syntax.command);
    let (mut text, mut line) = (String::new(), start.clone());
    for item in syntax.options().filter(|option| option.effect != Effect::Refused).map(item) {
        if line.len() + item.len() >= LINE_WIDTH {
            text += &(std::mem::replace(&mut line, " ".repeat(start.len())) + "\n");
        }
        line += &format!(" {item}");
    }
    text + &line + "\n"
}

/// For `--json=list`.
pub fn parsers(given: &Given) -> Option<String> {
    (given.text("json").or(given.text("yaml")) == Some("list")).then(|| format!("data_parser/{PARSER}\n"))
}

/// For `--verbose`: a line for each option that is in force.
pub fn options(given: &Given) -> String {
    let line = |setting: &crate::options::Setting| {
        let value = match &setting.value {
            Value::Text(text) if !text.is_empty() => printable(text),
            Value::Number(number) => number.to_string(),
            _ => "true".into(),
        };
        format!("{:<11} = {value}\n", setting.option.long)
    };
    format!("{0}\n{1}{0}\n\n", "-".repeat(29), given.settings.iter().map(line).join(""))
}

/// Checks `--clusters`, and gives the line that it puts above a listing.
pub async fn heading<Queue: Source>(queue: &Queue, syntax: &Syntax, given: &Given) -> Result<String, Queue::Error> {
    // sacct takes any name, since imported jobs keep that of their old cluster.
    let Some(names) = given.text("clusters").filter(|_| syntax.command != "sacct") else { return Ok(String::new()) };
    let Config { cluster, .. } = queue.get("config").await?;
    this_cluster(names, &cluster)?;
    let is_named = ["squeue", "sinfo", "sshare"].contains(&syntax.command);
    let is_shown = is_named && !given.has("noheader") && !given.wants_document();
    Ok(if is_shown { format!("CLUSTER: {cluster}\n") } else { String::new() })
}

/// How Slurm prints the first line of an error.
#[derive(Debug, PartialEq)]
pub enum Headline {
    /// On standard error, after the command's name.
    Logged,
    /// On standard error, by itself.
    Bare,
    /// On standard output, in place of what was to be shown.
    Shown,
}

impl Headline {
    /// Slurm's log and getopt put the command's name in front. Its other messages have none.
    pub fn of(Error { headline, .. }: &Error) -> Self {
        const LOGGED: [&str; 6] = ["error:", "fatal:", "unrecognized option", "invalid option", "option ", "Problem "];
        const SHOWN: [&str; 4] = ["Node ", "Partition ", "Reservation ", "Job step "];
        let starts = |list: &[&str]| list.iter().any(|start| headline.starts_with(start));
        if starts(&LOGGED) {
            Self::Logged
        } else if starts(&SHOWN) && headline.ends_with(" not found") {
            Self::Shown
        } else {
            Self::Bare
        }
    }
}
