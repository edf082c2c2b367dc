//! Batch scripts as people save them, and the directives in them.

mod body;
mod lsf;
mod pbs;

use std::collections::VecDeque;
use std::sync::Arc;

use hpcq_types::bytes;
use hpcq_types::text::excerpt;

use self::body::{Body, warn_once};
use crate::options::commands::SBATCH;
use crate::options::{Error, Origin, Warning, Word};
use crate::pasted;

/// Bounds the work on a script, since one word can stand for a large array.
pub const MAX_WORDS: usize = 500;
const DIRECTIVE: &str = "#SBATCH";
/// What the first releases of Slurm had in its place.
const OLD_DIRECTIVE: &str = "#SLURM";
const OLD_DIRECTIVE_USED: &str =
    "error: Change from #SLURM to #SBATCH in your script and verify the options are valid in sbatch";
/// Slurm looks for other schedulers' directives past the first command, until it has seen this many other lines.
const COMMANDS_SEARCHED: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// With its line ends, spaces and dashes mended.
    pub text: String,
    /// The words of the `#SBATCH` lines, for each component of the job.
    pub components: Vec<VecDeque<Word>>,
    /// What follows each `#PBS`, and each `#BSUB`.
    pbs: Vec<Word>,
    lsf: Vec<Word>,
}

impl Script {
    /// `name` is for messages.
    pub fn read(name: &str, saved: &str, warnings: &mut Vec<Warning>) -> Result<Self, Error> {
        let name: Arc<str> = name.into();
        let at = |index: usize| Origin::Line(name.clone(), index + 1);
        let text = pasted::mend_line_ends(saved);
        check(&text, at)?;
        if saved.starts_with('\u{feff}') {
            warn_once(warnings, &at(0), "the byte-order mark was removed");
        }
        if text.len() != saved.trim_start_matches('\u{feff}').len() || text.contains('\n') != saved.contains('\n') {
            let first = saved.split('\n').position(|line| line.ends_with('\r')).unwrap_or(0);
            warn_once(warnings, &at(first), "DOS or Mac line breaks (CRLF, CR) were changed to Unix ones");
        }

        let mut script = Self { components: vec![VecDeque::new()], ..Self::default() };
        let mut commands = 0;
        for (index, line) in text.lines().enumerate() {
            commands += usize::from(!line.is_empty() && !line.starts_with('#'));
            if commands > COMMANDS_SEARCHED {
                break;
            }
            let after = |start| Some(Word { text: line.strip_prefix(start)?.to_owned(), origin: at(index) });
            script.pbs.extend(after("#PBS"));
            script.lsf.extend(after("#BSUB"));
        }
        let mut lines = text.split_inclusive('\n').enumerate().peekable();
        let in_header = |line: &str| matches!(pasted::mend_spaces(line).trim_start().chars().next(), None | Some('#'));
        while let Some((index, line)) = lines.next_if(|(_, line)| in_header(line)) {
            script.add_header_line(line, &at(index), warnings)?;
        }
        let mut body = Body::new(script.text.lines().next().unwrap_or_default(), bytes::is_utf8(&text));
        for (index, line) in lines {
            script.text += &body.mend(line, &at(index), warnings);
        }
        Ok(script)
    }

    pub fn wrapping(command: &str) -> Self {
        Self { text: format!("#!/bin/sh\n{command}\n"), ..Self::default() }
    }

    /// The `#BSUB` lines or, if there are none, the `#PBS` lines, as sbatch's own options.
    pub fn foreign_words(&self, warnings: &mut Vec<Warning>) -> Result<VecDeque<Word>, Error> {
        let mut words = Vec::new();
        for line in if self.lsf.is_empty() { &self.pbs } else { &self.lsf } {
            words.extend(self::words(&line.text, &line.origin)?);
        }
        check_length(words.get(MAX_WORDS))?;
        if self.lsf.is_empty() {
            return Ok(pbs::translate(words, warnings));
        }
        let unread =
            |line: &Word| Warning::new(&line.origin, "#PBS lines are ignored in a script that has #BSUB lines");
        warnings.extend(self.pbs.first().map(unread));
        lsf::translate(words, warnings)
    }

    fn add_header_line(&mut self, saved: &str, at: &Origin, warnings: &mut Vec<Warning>) -> Result<(), Error> {
        let mut line = pasted::mend_spaces(saved);
        if line != saved {
            warn_once(warnings, at, pasted::SPACES);
        }
        if let Some(start) = [DIRECTIVE, OLD_DIRECTIVE].into_iter().find(|start| line.starts_with(start)) {
            if start == OLD_DIRECTIVE {
                warn_once(warnings, &Origin::CommandLine, OLD_DIRECTIVE_USED);
            }
            let typed = &line[start.len()..];
            let mended = mend_dashes(typed);
            if mended != typed {
                warn_once(warnings, at, pasted::DASHES);
            }
            for word in split(&mended, at)? {
                self.add_word(word, warnings);
            }
            line = format!("{start}{mended}");
        } else if line.trim_start().starts_with(DIRECTIVE) {
            warn_once(warnings, at, "an indented #SBATCH is a comment, and was ignored");
        } else if ["#sbatch -", "#slurm -"].iter().any(|start| line.to_ascii_lowercase().starts_with(start)) {
            warn_once(warnings, at, "only #SBATCH, in capitals, begins a directive; this line was ignored");
        }
        self.text += &line;
        Ok(())
    }

    fn add_word(&mut self, word: Word, warnings: &mut Vec<Warning>) {
        if word.text.contains(['\u{201c}', '\u{201d}', '\u{2018}']) {
            warn_once(warnings, &word.origin, "curly quotes do not quote, and are part of the value; use \" or '");
        }
        let separator = ["hetjob", "packjob"].into_iter().find(|name| name.eq_ignore_ascii_case(&word.text));
        if separator == Some("packjob") {
            let text = "The \"packjob\" component separator is deprecated. Please use \"hetjob\" instead.";
            warn_once(warnings, &Origin::CommandLine, text);
        }
        match self.components.last_mut() {
            Some(component) if separator.is_none() => component.push_back(word),
            _ => self.components.push(VecDeque::new()),
        }
    }
}

pub fn too_large() -> Error {
    let advice = "a script may have 4 MiB; put the rest in a file that it runs";
    Error::submission("Pathname of a file, directory or other parameter too long", advice)
}

fn check(text: &str, at: impl Fn(usize) -> Origin) -> Result<(), Error> {
    const NO_SCRIPT: &str = "error: This does not look like a batch script.  The first\n\
        error: line must start with #! followed by the path to an interpreter.\n\
        error: For instance: #!/bin/sh";
    const SAVE: &str = "check that the file was saved, or give a command with --wrap";
    if bytes::length(text) > hpcq_protocol::payload::MAX_SCRIPT_BYTES {
        Err(too_large())
    } else if text.is_empty() {
        Err(Error::new("error: Batch script is empty!", SAVE))
    } else if text.trim().is_empty() {
        Err(Error::new("error: Batch script contains only whitespace!", SAVE))
    } else if let Some(index) = text.lines().position(|line| line.contains('\0')) {
        let headline =
            "error: The Slurm controller does not allow scripts that\nerror: contain a NULL character '\\0'.";
        Err(Error::new(headline, "save the script as text; to run a program, use --wrap").at(&at(index)))
    } else if !text.starts_with("#!") {
        Err(Error::new(NO_SCRIPT, "make #!/bin/bash the very first line, with nothing before it").at(&at(0)))
    } else {
        Ok(())
    }
}

/// Puts hyphens back in a directive. It leaves quotes and comments alone, where a dash may be meant.
fn mend_dashes(line: &str) -> String {
    let mut mended = String::new();
    let (mut quote, mut in_comment) = (None, false);
    for word in line.split_inclusive(char::is_whitespace) {
        let plain = if quote.is_some() || in_comment { 0 } else { word.find(['"', '\'', '#']).unwrap_or(word.len()) };
        let (open, closed) = word.split_at(plain);
        let (bare, space) = open.split_at(open.trim_end().len());
        // The first dash is left to the option's name, which tells one hyphen from two.
        let inner = bare.trim_start_matches(pasted::is_dash);
        let bare = format!("{}{}", &bare[..bare.len() - inner.len()], inner.replace(pasted::is_dash, "-"));
        mended.extend([&pasted::mend_option(&bare, |name| SBATCH.begins_a_long_option(name)), space, closed]);
        for character in closed.chars() {
            match (quote, character) {
                (None, '#') => in_comment = true,
                (None, '"' | '\'') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                _ => {}
            }
        }
    }
    mended
}

/// Fails if there is a word past the first [`MAX_WORDS`].
pub fn check_length(too_many: Option<&Word>) -> Result<(), Error> {
    let Some(word) = too_many else { return Ok(()) };
    let advice = format!("directives may have {MAX_WORDS} words; remove those that later ones replace");
    Err(Error::new("error: Too many directives in batch script", advice).at(&word.origin))
}

/// The words of a directive that may have been pasted.
pub fn words(line: &str, origin: &Origin) -> Result<Vec<Word>, Error> {
    split(&mend_dashes(&pasted::mend_spaces(line)), origin)
}

/// Splits a directive into words by Slurm's rules, which are not the shell's: `#` begins a comment even inside a word.
fn split(line: &str, origin: &Origin) -> Result<Vec<Word>, Error> {
    let mut words = Vec::new();
    let (mut word, mut quote, mut escaped) = (None::<String>, None, false);
    for character in line.trim_end_matches('\n').chars() {
        match character {
            // A backslash that was meant to continue the line often has a space after it.
            _ if quote.is_none() && character.is_whitespace() && !(escaped && word.is_some()) => {
                words.extend(word.take())
            }
            _ if escaped => word.get_or_insert_default().push(character),
            '\\' => {}
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            '#' if quote.is_none() => break,
            _ => word.get_or_insert_default().push(character),
        }
        escaped = character == '\\' && !escaped;
    }
    if let Some(quote) = quote {
        let headline =
            format!("fatal: {origin}Unmatched `{quote}` in [ {quote}{}]", excerpt(&word.unwrap_or_default()));
        return Err(Error::new(headline, "close the quote on the same line").at(origin));
    }
    Ok(words.into_iter().chain(word).map(|text| Word { text, origin: origin.clone() }).collect())
}
