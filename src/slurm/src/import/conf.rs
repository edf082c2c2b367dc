//! The syntax that slurm.conf, gres.conf and topology.conf share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hpcq_types::text::excerpt;

use crate::keys::notes::Error;
use crate::keys::record::{Pair, Record};
use crate::options::Origin;
use crate::pasted;

/// The most that one file may hold, and the most that all of a configuration's includes may.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 32;
const MAX_PAIRS: usize = 256;

/// Gives a file's text, or why not.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

/// A file's text, with plain spaces, dashes, quotes and line ends.
pub(super) fn text(path: &Path, wanted_at: &Origin, read: Reader) -> Result<String, Error> {
    let text = read(path).map_err(|cause| Error::new(wanted_at, format!("cannot read {}: {cause}", path.display())))?;
    let text = pasted::mend_spaces(&pasted::mend_line_ends(&text)).replace(pasted::is_dash, "-");
    Ok(text.replace(['\u{201c}', '\u{201d}'], "\"").replace(['\u{2018}', '\u{2019}'], "'"))
}

/// A record for each line, with included files in their places.
pub(super) fn read(path: &Path, read: Reader) -> Result<Vec<Record>, Error> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut includes =
        Includes { read, folder, records: Vec::new(), open: Vec::new(), cluster: String::new(), files: 0, bytes: 0 };
    includes.add(path, &text(path, &Origin::CommandLine, read)?)?;
    Ok(includes.records)
}

/// Follows `Include` lines.
struct Includes<'a> {
    read: Reader<'a>,
    folder: &'a Path,
    records: Vec<Record>,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    /// For `%c` in an included file's name.
    cluster: String,
    files: usize,
    bytes: usize,
}

impl Includes<'_> {
    fn add(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        self.open.push(path.to_owned());
        for (origin, line) in lines(path, text, &[]) {
            match line.split_once(char::is_whitespace) {
                Some((word, name)) if word.eq_ignore_ascii_case("include") => self.include(name, &origin)?,
                _ => {
                    let record = pairs(&line, &origin)?;
                    if let Some(pair) = record.pairs.iter().find(|pair| pair.key.eq_ignore_ascii_case("clustername")) {
                        self.cluster = pair.value.to_ascii_lowercase();
                    }
                    self.records.push(record);
                }
            }
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, name: &str, origin: &Origin) -> Result<(), Error> {
        let named = self.folder.join(name.trim().trim_matches('"').replace("%c", &self.cluster));
        // Configurations are often imported from a copy, where /etc/slurm/nodes.conf lies beside slurm.conf.
        let beside = self.folder.join(named.file_name().unwrap_or_default());
        let (path, text) = match text(&named, origin, self.read) {
            Ok(text) => (named, text),
            Err(error) => (beside.clone(), text(&beside, origin, self.read).map_err(|_| error)?),
        };
        if self.open.contains(&path) || self.open.len() > MAX_DEPTH {
            return Err(Error::new(origin, format!("{} includes itself; remove this line", path.display())));
        }
        (self.files, self.bytes) = (self.files + 1, self.bytes + text.len());
        if self.files > MAX_FILES || self.bytes > MAX_BYTES {
            return Err(Error::new(origin, format!("the includes come to more than {MAX_FILES} files or 64 MiB")));
        }
        self.add(&path, &text)
    }
}

/// A file's lines, without comments and blanks, and with continued ones joined. A `#` in `quotes` starts no comment.
pub(super) fn lines(path: &Path, text: &str, quotes: &[char]) -> Vec<(Origin, String)> {
    let name: Arc<str> = path.display().to_string().into();
    let mut lines: Vec<(Origin, String)> = Vec::new();
    let mut continued = false;
    for (line, number) in text.lines().zip(1..) {
        let mut open = None;
        let comment = line.char_indices().find(|&(at, character)| {
            match open {
                Some(quote) if quote == character => open = None,
                None if quotes.contains(&character) => open = Some(character),
                _ => {}
            }
            character == '#' && open.is_none() && !line[..at].ends_with('\\')
        });
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].trim_end().replace("\\#", "#");
        let content = line.strip_suffix('\\').unwrap_or(&line);
        match lines.last_mut() {
            Some((_, last)) if continued => last.push_str(content),
            _ => lines.push((Origin::Line(name.clone(), number), content.trim_start().to_owned())),
        }
        continued = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

/// Reads `Key=value Other="two words"`. A key may end in `+` or `-`, to add to a list or take from it.
pub(super) fn pairs(line: &str, origin: &Origin) -> Result<Record, Error> {
    let mut record = Record::default();
    let mut rest = line.trim();
    while !rest.is_empty() {
        let bad = |problem: &str| Error::new(origin, format!("{:?} {problem}", excerpt(rest)));
        let (key, after) = split_key(rest).ok_or_else(|| bad("is not Key=value; put # before a comment"))?;
        let value = after.trim_start();
        let (value, unread) = match value.chars().next() {
            // In `Nodes= Default=YES` the first has no value.
            _ if value.len() < after.len() && split_key(value).is_some() => ("", value),
            Some(quote @ ('"' | '\'')) => value[1..].split_once(quote).ok_or_else(|| bad("lacks a closing quote"))?,
            _ => value.split_at(value_end(value)),
        };
        if record.pairs.len() == MAX_PAIRS {
            return Err(Error::new(origin, format!("the line has more than {MAX_PAIRS} settings")));
        }
        record.pairs.push(Pair::new(key, value, origin));
        rest = unread.trim_start();
    }
    Ok(record)
}

fn split_key(text: &str) -> Option<(&str, &str)> {
    let after =
        text.trim_start_matches(|character: char| character.is_ascii_alphanumeric() || "_+-".contains(character));
    let key = &text[..text.len() - after.len()];
    after.trim_start().strip_prefix('=').filter(|_| !key.is_empty()).map(|value| (key, value))
}

/// A value ends at a space, unless that follows a comma in a list.
fn value_end(text: &str) -> usize {
    let mut gaps = text.match_indices(char::is_whitespace).map(|(at, _)| at);
    let ends = |at: &usize| {
        let (before, after) = text.split_at(*at);
        !before.ends_with(char::is_whitespace) && (!before.ends_with(',') || split_key(after.trim_start()).is_some())
    };
    gaps.find(ends).unwrap_or(text.len())
}

/// What `scontrol show` printed: each `key` that names a thing, with the pairs up to the next. `none` begins the line
/// that it prints in place of an empty list.
pub(super) fn listing(path: &Path, key: &str, none: &str, read: Reader) -> Result<Vec<(Pair, Record)>, Error> {
    let lines = lines(path, &text(path, &Origin::CommandLine, read)?, &[]);
    if lines.is_empty() {
        return Err(Error(format!("{} is empty; export it again", path.display())));
    }
    let mut things = Vec::<(Pair, Record)>::new();
    for (origin, line) in lines.iter().filter(|(_, line)| !line.starts_with(none)) {
        // A comment is free text to the end of its line.
        let line = line.split("Comment=").next().unwrap_or(line);
        for pair in line.split_whitespace().map(|word| pairs(word, origin)) {
            for pair in pair?.pairs {
                match things.last_mut() {
                    _ if pair.key.eq_ignore_ascii_case(key) => things.push((pair, Record::default())),
                    Some((_, record)) => record.pairs.push(pair),
                    None => return Err(pair.error(format!("the file should begin with {key}="))),
                }
            }
        }
    }
    Ok(things)
}
