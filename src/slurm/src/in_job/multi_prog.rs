//! The file of `srun --multi-prog`, which gives each rank a program of its own.

use hpcq_types::text::excerpt;

use crate::options::Error;
use crate::pasted;

pub const MOST_BYTES: usize = 1 << 20;

/// The ranks of one line, and what they run.
struct Line {
    number: usize,
    /// Inclusive. None for `*`, which is every rank that is left.
    ranks: Option<Vec<(u32, u32)>>,
    /// In each word, every second piece was between single quotes.
    words: Vec<Vec<String>>,
}

pub struct Programs {
    name: String,
    lines: Vec<Line>,
}

impl Programs {
    /// `name` is the file's.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let text = pasted::mend_line_ends(text.trim_start_matches('\u{feff}'));
        let mut programs = Self { name: name.to_owned(), lines: Vec::new() };
        let mut lines = (1..).zip(text.lines());
        while let Some((number, line)) = lines.next() {
            let mut line = line.trim().to_owned();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            while line.ends_with('\\')
                && let Some((_, next)) = lines.next()
            {
                line.pop();
                line += next;
            }
            let (ranks, command) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
            let invalid = |cause: String, advice| programs.invalid(number, cause, advice);
            let bad_ranks = || {
                let cause = format!("Invalid task range specification ({})", excerpt(ranks));
                invalid(cause, "begin each line with ranks such as 0,2-3 or *, then a program")
            };
            let ranks =
                (ranks != "*").then(|| ranks.split(',').map(range).collect::<Option<_>>().ok_or_else(bad_ranks));
            let words = words(command).filter(|words| !words.is_empty());
            let words = words.ok_or_else(|| {
                invalid(
                    "No executable program specified".into(),
                    "name a program after the ranks, and close every quote",
                )
            });
            let line = Line { number, ranks: ranks.transpose()?, words: words? };
            programs.lines.push(line);
        }
        Ok(programs)
    }

    /// How many tasks the file describes, unless it has `*`.
    pub fn task_count(&self) -> Option<u32> {
        let ranges: Vec<_> = self.lines.iter().map(|line| line.ranks.as_ref()).collect::<Option<_>>()?;
        ranges.into_iter().flatten().map(|(_, last)| last.saturating_add(1)).max()
    }

    /// The command of each rank.
    pub fn commands(&self, tasks: u32) -> Result<Vec<Vec<String>>, Error> {
        let mut commands = vec![Vec::new(); tasks as usize];
        for Line { number, ranks, words } in &self.lines {
            let all = [(0, tasks.saturating_sub(1))];
            for (offset, rank) in
                ranks.as_deref().unwrap_or(&all).iter().flat_map(|(first, last)| *first..=*last).enumerate()
            {
                match commands.get_mut(rank as usize) {
                    Some(command) if command.is_empty() => {
                        *command = words.iter().map(|word| fill(word, rank, offset)).collect();
                    }
                    _ if ranks.is_none() => {}
                    Some(_) => {
                        return Err(self.invalid(
                            *number,
                            format!("Duplicate record for task {rank}"),
                            "give each rank one line",
                        ));
                    }
                    None => {
                        return Err(self.invalid(
                            *number,
                            format!("Invalid task id, {rank} >= ntasks"),
                            "ranks count from 0; raise --ntasks",
                        ));
                    }
                }
            }
        }
        let Some(missing) = commands.iter().position(Vec::is_empty) else { return Ok(commands) };
        let headline = format!("error: Configuration file {} invalid, no record for task id {missing}", self.name);
        Err(Error::new(headline, "add a line for it, or end the file with one for *"))
    }

    fn invalid(&self, line: usize, cause: String, advice: &str) -> Error {
        Error::new(format!("error: {cause}\nerror: Line {line} of configuration file {} invalid", self.name), advice)
    }
}

fn range(text: &str) -> Option<(u32, u32)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
}

/// None if a quote is left open. As in Slurm, double quotes are ordinary characters.
fn words(text: &str) -> Option<Vec<Vec<String>>> {
    let (mut words, mut pieces, mut characters) = (Vec::new(), vec![String::new()], text.chars().chain([' ']));
    while let Some(character) = characters.next() {
        match character {
            '\'' => pieces.push(String::new()),
            _ if pieces.len() % 2 == 0 => pieces.last_mut()?.push(character),
            '\\' => pieces.extend([characters.next()?.to_string(), String::new()]),
            _ if !character.is_whitespace() => pieces.last_mut()?.push(character),
            _ if pieces == [""] => {}
            _ => words.push(std::mem::replace(&mut pieces, vec![String::new()])),
        }
    }
    (pieces == [""]).then_some(words)
}

fn fill(pieces: &[String], rank: u32, offset: usize) -> String {
    let piece = |(index, piece): (usize, &String)| match index % 2 {
        0 => piece.replace("%t", &rank.to_string()).replace("%o", &offset.to_string()),
        _ => piece.clone(),
    };
    pieces.iter().enumerate().map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands(text: &str, tasks: u32) -> Result<Vec<String>, String> {
        let commands = Programs::parse("f", text).and_then(|programs| programs.commands(tasks));
        Ok(commands.map_err(|error| error.headline)?.iter().map(|words| words.join("|")).collect())
    }

    #[test]
    fn each_rank_gets_its_line_however_the_file_was_saved() {
        let text = "# roles\n0 lead %t\n\n3,1-2\twork '%t x' \\\n  %o:%t a\\ b ''\n* rest %o\n";
        let expected = ["lead|0", "work|%t x|1:1|a b|", "work|%t x|2:2|a b|", "work|%t x|0:3|a b|", "rest|4"];
        for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n")), text.replace('\n', "\r")] {
            assert_eq!(commands(&saved, 5).unwrap(), expected);
        }
    }

    #[test]
    fn a_mistake_is_named_in_slurms_words() {
        for (text, words) in [
            ("0 a", "no record for task id 1"),
            ("0-4000000000 a", "Invalid task id, 2 >= ntasks\nerror: Line 1 of"),
            ("0-1 a\n1 b", "Duplicate record for task 1\nerror: Line 2 of"),
            ("1-0 a", "Invalid task range specification (1-0)"),
            ("* 'a", "No executable"),
            ("*", "No executable"),
        ] {
            assert!(commands(text, 2).unwrap_err().contains(words), "{text}");
        }
    }
}
