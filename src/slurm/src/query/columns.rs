//! The format strings and sort orders of squeue, sinfo and sprio.

use std::cmp::Reverse;

use hpcq_types::text::{nearest, number};
use itertools::Itertools;

use super::{Caller, Given, invalid, printable};
use crate::options::Error;

const MAX_WIDTH: u64 = 4096;
const LONG_FORM_WIDTH: &str = "20";

/// A value, which sorts by its rank before its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("{text}")]
pub struct Cell {
    pub rank: i128,
    pub text: String,
}

pub fn text(text: impl Into<String>) -> Cell {
    ranked(0, text)
}

pub fn ranked(rank: impl Into<i128>, text: impl Into<String>) -> Cell {
    Cell { rank: rank.into(), text: text.into() }
}

pub fn count(count: impl Into<i128>) -> Cell {
    let count: i128 = count.into();
    ranked(count, count.to_string())
}

pub fn or_null(value: &Option<String>) -> Cell {
    text(value.as_deref().unwrap_or("(null)"))
}

pub fn list(items: &[String]) -> Cell {
    text(if items.is_empty() { "(null)".into() } else { items.join(",") })
}

pub type Reader<Row> = fn(&Row, &Caller) -> Cell;

/// Something that a column can show.
pub struct Field<Row> {
    /// For `--format`; a space if it has none.
    pub letter: char,
    /// For `--Format`; empty if it has none.
    pub name: &'static str,
    pub header: &'static str,
    pub read: Reader<Row>,
    /// A value that is too wide pushes the rest of its line along.
    uncut: bool,
    /// The least width of a column that `%#` fits to its values.
    narrowest: usize,
}

pub const fn field<Row>(letter: char, name: &'static str, header: &'static str, read: Reader<Row>) -> Field<Row> {
    Field { letter, name, header, read, uncut: false, narrowest: header.len() }
}

impl<Row> Field<Row> {
    pub const fn uncut(self) -> Self {
        Self { uncut: true, ..self }
    }

    pub const fn at_least(self, narrowest: usize) -> Self {
        Self { narrowest, ..self }
    }
}

pub struct Column<Row: 'static> {
    pub field: &'static Field<Row>,
    /// Zero is as wide as each value, and `None` as wide as the widest.
    width: Option<usize>,
    right: bool,
    suffix: String,
}

pub struct Layout<Row: 'static> {
    prefix: String,
    pub columns: Vec<Column<Row>>,
    header: bool,
    /// The date goes above the header.
    pub is_dated: bool,
}

fn by_letter<Row>(fields: &'static [Field<Row>], letter: char) -> Option<&'static Field<Row>> {
    fields.iter().find(|field| field.letter == letter && letter != ' ')
}

fn letters<Row>(fields: &[Field<Row>]) -> String {
    let known: String = fields.iter().map(|field| field.letter).filter(|letter| *letter != ' ').collect();
    format!("hpcq has the fields {known}")
}

/// Reads `.10` from the start of `text`: the width, whether it is aligned right, and the rest.
fn size(text: &str) -> Result<(Option<usize>, bool, &str), Error> {
    let (right, rest) = text.strip_prefix('.').map_or((false, text.trim_start_matches('-')), |rest| (true, rest));
    if let Some(rest) = rest.strip_prefix('#') {
        return Ok((None, right, rest));
    }
    let (digits, rest) = rest.split_at(rest.find(|next: char| !next.is_ascii_digit()).unwrap_or(rest.len()));
    Ok((Some(if digits.is_empty() { 0 } else { width(digits)? }), right, rest))
}

pub fn width(digits: &str) -> Result<usize, Error> {
    let width = number(digits).filter(|width| *width <= MAX_WIDTH);
    width.map(|width| width as usize).ok_or_else(|| invalid("field width", digits, format!("write 0 to {MAX_WIDTH}")))
}

pub fn unknown_field<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let known = known.filter(|name| !name.is_empty());
    match nearest(name, known.clone()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("hpcq has the fields {}", known.format(", ")),
    }
}

/// Reads `.18i ` of the format `%.18i %j`. The inner error is the letter, if no field has it.
fn column_by_letter<Row>(fields: &'static [Field<Row>], piece: &str) -> Result<Result<Column<Row>, String>, Error> {
    let (width, right, rest) = size(piece)?;
    let (letter, suffix) = rest.split_at(rest.ceil_char_boundary(1));
    let field = letter.chars().next().and_then(|letter| by_letter(fields, letter));
    Ok(field.map(|field| Column { field, width, right, suffix: suffix.to_owned() }).ok_or_else(|| letter.to_owned()))
}

/// Reads `JobID:.10` of the format `JobID:.10,Name:|`. The inner error is the name, if no field has it.
fn column_by_name<Row>(fields: &'static [Field<Row>], piece: &str) -> Result<Result<Column<Row>, String>, Error> {
    let (name, rest) = piece.split_once(':').unwrap_or((piece, LONG_FORM_WIDTH));
    let (width, right, suffix) = size(rest)?;
    let field = fields.iter().find(|field| !name.is_empty() && field.name.eq_ignore_ascii_case(name));
    Ok(field.map(|field| Column { field, width, right, suffix: suffix.to_owned() }).ok_or_else(|| name.to_owned()))
}

/// The letters that `%all` stands for: the small ones, and then the capitals.
pub fn all_letters<Row>(fields: &'static [Field<Row>]) -> impl Iterator<Item = char> {
    ('a'..='z').chain('A'..='Z').filter(move |letter| by_letter(fields, *letter).is_some())
}

impl<Row> Layout<Row> {
    /// What `--format` or `--Format` asks for, or else `default`.
    pub fn choose(fields: &'static [Field<Row>], given: &Given, default: &str) -> Result<Self, Error> {
        let all = format!("%{}", all_letters(fields).format("|%"));
        let (layout, mistakes) = Self::lenient(fields, given, default, &all, "job")?;
        mistakes.into_iter().next().map_or(Ok(layout), Err)
    }

    /// As in Slurm, an unknown name is left out and an unknown letter is printed as it is. Each comes with its error,
    /// which calls the rows `noun`. `all` is the format that `%all` stands for.
    pub fn lenient(
        fields: &'static [Field<Row>],
        given: &Given,
        default: &str,
        all: &str,
        noun: &str,
    ) -> Result<(Self, Vec<Error>), Error> {
        let (by_names, format) = match given.last("format").map(|setting| (setting.option.long, setting.text())) {
            Some(("Format" | "format", text)) if text.trim_start_matches('%').eq_ignore_ascii_case("all") => {
                (false, all)
            }
            Some(("Format", names)) => (true, names),
            Some(("format", letters)) => (false, letters),
            _ => (false, default),
        };
        let mistake = |name: &str, advice| invalid(&format!("{noun} format specification"), name, advice);
        let (mut prefix, mut columns, mut mistakes) = (String::new(), Vec::new(), Vec::new());
        if by_names {
            for piece in format.split(',').filter(|piece| !piece.is_empty()) {
                match column_by_name(fields, piece)? {
                    Ok(column) => columns.push(column),
                    Err(name) => mistakes.push(mistake(&name, unknown_field(&name, fields.iter().map(|it| it.name)))),
                }
            }
        } else {
            let mut pieces = format.split('%');
            prefix += pieces.next().unwrap_or_default();
            // As in Slurm, a doubled sign counts once. ReFrame sends those.
            for piece in pieces.filter(|piece| !piece.is_empty()) {
                match column_by_letter(fields, piece)? {
                    Ok(column) => columns.push(column),
                    Err(letter) => {
                        *columns.last_mut().map_or(&mut prefix, |last| &mut last.suffix) += &format!("%{piece}");
                        mistakes.push(mistake(&letter, letters(fields)));
                    }
                }
            }
        }
        let is_dated = given.has("iterate") || given.has("verbose");
        Ok((Self { prefix, columns, header: !given.has("noheader"), is_dated }, mistakes))
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.field.name == name)
    }

    pub fn print(&self, rows: &[Row], caller: &Caller) -> String {
        let value = |column: &Column<Row>, row: &Row| printable(&(column.field.read)(row, caller).text);
        let widest = |column: &Column<Row>| {
            rows.iter().map(|row| value(column, row).chars().count()).fold(column.field.narrowest, usize::max)
        };
        let widths: Vec<_> = self.columns.iter().map(|column| column.width.unwrap_or_else(|| widest(column))).collect();
        let mut output = String::new();
        if self.header && self.is_dated {
            output = format!("{}\n", caller.now.strftime("%a %b %d %H:%M:%S %Y"));
        }
        for row in self.header.then_some(None).into_iter().chain(rows.iter().map(Some)) {
            output += &self.prefix;
            for (column, &width) in self.columns.iter().zip(&widths) {
                let value = row.map_or_else(|| column.field.header.to_owned(), |row| value(column, row));
                let kept = if width == 0 || (column.field.uncut && row.is_some()) { usize::MAX } else { width };
                let value: String = value.chars().take(kept).collect();
                output += &if column.right { format!("{value:>width$}") } else { format!("{value:<width$}") };
                output += &column.suffix;
            }
            output.push('\n');
        }
        output
    }
}

/// A sort order: fields, each with whether it is descending.
pub struct Order<Row: 'static>(Vec<(&'static Field<Row>, bool)>);

impl<Row> Order<Row> {
    /// Such as `P,-t`.
    pub fn parse(fields: &'static [Field<Row>], text: &str) -> Result<Self, Error> {
        let (mut keys, mut descending) = (Vec::new(), false);
        // All rows are of one cluster.
        for letter in text.replace("cluster", "").chars().filter(|letter| !",+# ".contains(*letter)) {
            if letter != '-' {
                let field = by_letter(fields, letter);
                keys.push((field.ok_or_else(|| invalid("sort specification", text, letters(fields)))?, descending));
            }
            descending = letter == '-';
        }
        Ok(Self(keys))
    }

    /// Rows that compare equal keep their order.
    pub fn sort(&self, rows: &mut [Row], caller: &Caller) {
        for (field, descending) in self.0.iter().rev() {
            match descending {
                true => rows.sort_by_cached_key(|row| Reverse((field.read)(row, caller))),
                false => rows.sort_by_cached_key(|row| (field.read)(row, caller)),
            }
        }
    }
}
