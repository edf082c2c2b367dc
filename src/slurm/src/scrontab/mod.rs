//! scrontab: a crontab in, and a job for each of its entries out.

mod variables;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use hpcq_types::text::excerpt;
use itertools::Itertools;

use crate::options::{Context, Error, Origin, Settings, Warning, Word};
use crate::sbatch::{self, Submission};
use crate::{pasted, script};

pub const MOST_BYTES: usize = 256 << 10;
pub const MOST_ENTRIES: usize = 200;
/// Slurm's words for any line that it cannot read.
pub const MISTAKE: &str = "error: There are errors in your crontab.";

const SHORTCUTS: [(&str, &str); 10] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
    ("@elevenses", "0 11 * * *"),
    ("@fika", "0 15 * * *"),
    ("@teatime", "0 16 * * *"),
];
/// The keys of sbatch's options that have no meaning for a job that recurs, or that steer sbatch itself.
const NOT_FOR_ENTRIES: [&str; 9] =
    ["array", "begin", "deadline", "hold", "clusters", "export-file", "parsable", "test-only", "wait"];

#[derive(Clone, Debug)]
pub struct Entry {
    /// From its first `#SCRON` to its own line, counting from 1.
    pub lines: RangeInclusive<usize>,
    pub origin: Origin,
    /// The five fields, unchecked.
    pub times: String,
    /// With the crontab's variables filled in.
    command: String,
    options: VecDeque<Word>,
}

/// The crontab as it is stored and listed.
pub fn mend(saved: &str) -> String {
    let text = pasted::mend_line_ends(saved);
    if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
}

/// `name` is for messages.
pub fn read(name: &str, text: &str, warnings: &mut Vec<Warning>) -> Result<Vec<Entry>, Error> {
    let (name, mut entries, mut values) = (Arc::<str>::from(name), Vec::new(), BTreeMap::new());
    let (mut options, mut first) = (VecDeque::new(), None);
    if text.len() > MOST_BYTES {
        return Err(Error::new(MISTAKE, "a crontab may have 256 KiB; move long commands into scripts"));
    }
    for (number, line) in (1..).zip(text.lines()) {
        let (origin, line) = (Origin::Line(name.clone(), number), line.trim_matches(is_space));
        let mistake = |advice: String| Error::new(MISTAKE, advice).at(&origin);
        if line.contains('\0') {
            return Err(mistake("save the crontab as text".into()));
        } else if let Some(typed) = line.strip_prefix("#SCRON") {
            options.extend(script::words(typed, &origin)?);
            first.get_or_insert(number);
        } else if ["#sbatch -", "#scron -"].iter().any(|start| line.to_ascii_lowercase().starts_with(start)) {
            warnings.push(Warning::new(&origin, "only #SCRON, in capitals, gives options; this line was ignored"));
        } else if line.is_empty() || line.starts_with('#') {
        } else if let Some((name, value)) = variables::assignment(line) {
            values.insert(name, value);
        } else if entries.len() == MOST_ENTRIES {
            return Err(mistake(format!(
                "a crontab may have {MOST_ENTRIES} entries; have one script do several things"
            )));
        } else {
            let (times, command) = split(line).map_err(mistake)?;
            let command = variables::expand(command, &values).map_err(mistake)?;
            let (lines, options) = (first.take().unwrap_or(number)..=number, std::mem::take(&mut options));
            entries.push(Entry { lines, origin, times, command, options });
        }
    }
    warnings.extend(options.front().map(|word| Warning::new(&word.origin, "no entry follows this #SCRON line")));
    Ok(entries)
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || pasted::is_odd_space(character)
}

/// An entry's times and its command.
fn split(line: &str) -> Result<(String, &str), String> {
    let (mut fields, mut rest) = (Vec::new(), line);
    for _ in 0..if line.starts_with('@') { 1 } else { 5 } {
        let (field, after) =
            rest.split_once(is_space).ok_or("write five fields and a command, such as 0 3 * * * ./backup")?;
        fields.push(field.replace(pasted::is_dash, "-"));
        rest = after.trim_start_matches(is_space);
    }
    let [shortcut] = &fields[..] else { return Ok((fields.join(" "), rest)) };
    match SHORTCUTS.iter().find(|(name, _)| name.eq_ignore_ascii_case(shortcut)) {
        Some((_, times)) => Ok((times.to_string(), rest)),
        None => Err(format!("{} is not one of {}", excerpt(shortcut), SHORTCUTS.iter().map(|it| it.0).join(", "))),
    }
}

/// Puts `prefix` before these lines.
pub fn comment_out(text: &str, lines: &[RangeInclusive<usize>], prefix: &str) -> String {
    let start = |number| if lines.iter().any(|lines| lines.contains(&number)) { prefix } else { "" };
    (1..).zip(text.lines()).map(|(number, line)| format!("{}{line}\n", start(number))).collect()
}

impl Entry {
    /// Whether they ask for the same job, wherever they stand in their crontabs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.times, &self.command) == (&other.times, &other.command)
            && self.options.iter().map(|word| &word.text).eq(other.options.iter().map(|word| &word.text))
    }

    /// Its job, which has a login shell's variables and none of the caller's.
    pub fn submission(&self, context: &Context, warnings: &mut Vec<Warning>) -> Result<Submission, Error> {
        let mut settings = Settings(Vec::from_iter(crate::variables::default_image(context)?));
        let login = Word { text: "--get-user-env".into(), origin: self.origin.clone() };
        settings.0.extend(sbatch::directives([login].into_iter().chain(self.options.clone()).collect(), warnings)?);
        if let Some(setting) = NOT_FOR_ENTRIES.iter().find_map(|key| settings.get(key)) {
            let headline = format!("error: Invalid option found in #SCRON line: --{}", setting.option.long);
            return Err(setting.error(headline, "it has no meaning for a job that recurs; leave it out"));
        }
        let context = Context { variables: &BTreeMap::new(), now: context.now.clone(), ..*context };
        let name = self.command.split_whitespace().next().unwrap_or_default();
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(200))..];
        let script = format!("#!/bin/sh\n{}\n", self.command);
        let mut submission = Submission::new(&[settings], name, script, &context, warnings)?;
        submission.job.shared.insert("cron", self.times.as_str().into());
        submission.job.shared.extend(context.now.time_zone().iana_name().map(|zone| ("cronTimeZone", zone.into())));
        Ok(submission)
    }
}
