//! The ruled tables of sacct and sshare, and their parsable forms.

use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::columns::{Reader, unknown_field, width};
use super::given::{abbreviates, valued};
use super::style::{CSV, Style};
use super::{Caller, Given, printable};
use crate::options::definition::option;
use crate::options::{Definition, Error};

pub const OPTIONS: &[Definition] = &[
    valued("format", 'o', "FIELDS", "The fields, each with an optional %WIDTH").variable("FORMAT"),
    option("helpformat", "List the fields").short('e'),
    option("noheader", "Print no header").short('n'),
    option("parsable", "End each field with |").short('p'),
    option("parsable2", "Put | between fields").short('P').key("parsable"),
    CSV,
];

pub struct Field<Row> {
    pub name: &'static str,
    /// Another name for it in a format.
    alias: &'static str,
    /// Negative if it is aligned left.
    width: isize,
    read: Reader<Row>,
    /// `ALL` and `--helpformat` have it.
    is_listed: bool,
}

pub const fn field<Row>(name: &'static str, width: isize, read: Reader<Row>) -> Field<Row> {
    Field { name, alias: name, width, read, is_listed: true }
}

impl<Row> Field<Row> {
    pub const fn also(self, alias: &'static str) -> Self {
        Self { alias, ..self }
    }

    /// For a name that only older releases of Slurm have.
    pub const fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// The same value in another command's table.
    pub fn renamed(&self, name: &'static str, width: Option<isize>) -> Self {
        field(name, width.unwrap_or(self.width), self.read)
    }
}

pub struct Table<Row: 'static> {
    pub columns: Vec<(&'static Field<Row>, isize)>,
    header: bool,
    style: Style,
}

pub fn list_fields<Row>(fields: &[Field<Row>]) -> String {
    let listed = Vec::from_iter(fields.iter().filter(|field| field.is_listed));
    listed.chunks(4).map(|four| four.iter().map(|field| format!("{:<19}", field.name)).join(" ") + "\n").collect()
}

impl<Row> Table<Row> {
    /// A field may be shortened. It is then the first whose name starts so.
    pub fn new(fields: &'static [Field<Row>], given: &Given, default: &str) -> Result<Self, Error> {
        let format = Some(given.joined("format")).filter(|format| !format.is_empty());
        let mut columns = Vec::new();
        for item in format.as_deref().unwrap_or(default).split([',', ' ']).filter(|item| !item.is_empty()) {
            let (name, size) = match item.split_once('%') {
                Some((name, size)) if size.starts_with('-') => (name, Some(-width(&size[1..])?.cast_signed())),
                Some((name, size)) => (name, Some(width(size)?.cast_signed())),
                None => (item, None),
            };
            if name.eq_ignore_ascii_case("all") {
                columns.extend(
                    fields.iter().filter(|field| field.is_listed).map(|field| (field, size.unwrap_or(field.width))),
                );
                continue;
            }
            let is_it = |field: &&Field<Row>| [field.name, field.alias].iter().any(|it| it.eq_ignore_ascii_case(name));
            let starts = |field: &&Field<Row>| [field.name, field.alias].iter().any(|it| abbreviates(name, it, 1));
            let Some(field) = fields.iter().find(is_it).or_else(|| fields.iter().find(starts)) else {
                let advice = unknown_field(name, fields.iter().map(|field| field.alias));
                return Err(Error::new(format!("error: Invalid field requested: \"{}\"", excerpt(name)), advice));
            };
            columns.push((field, size.unwrap_or(field.width)));
        }
        Ok(Self { columns, header: !given.has("noheader"), style: Style::new(given) })
    }

    pub fn print(&self, rows: &[Row], caller: &Caller) -> String {
        self.header() + &String::from_iter(rows.iter().map(|row| self.row(row, caller)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|(field, _)| field.name == name)
    }

    pub fn row(&self, row: &Row, caller: &Caller) -> String {
        self.style.line(self.columns.iter().map(|(field, width)| (printable(&(field.read)(row, caller).text), *width)))
    }

    /// Empty with `--noheader`.
    pub fn header(&self) -> String {
        let names = self.columns.iter().map(|(field, width)| (field.name, *width));
        if self.header { self.style.header(names) } else { String::new() }
    }
}
