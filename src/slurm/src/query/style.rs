//! The forms of a table's lines: ruled, with delimiters, or CSV.

use itertools::Itertools;

use super::given::Given;
use crate::options::Definition;
use crate::options::definition::option;

pub const CSV: Definition = option("csv", "Print CSV, for a spreadsheet").key("parsable").exact();

#[derive(Clone, PartialEq)]
pub enum Style {
    Ruled,
    Parsable { delimiter: String, ends_a_line: bool },
    Csv,
}

impl Style {
    pub fn new(given: &Given) -> Self {
        let delimiter = given.text("delimiter").unwrap_or("|").into();
        match given.last("parsable").map(|setting| setting.option.long) {
            None => Self::Ruled,
            Some("csv") => Self::Csv,
            Some(long) => Self::Parsable { delimiter, ends_a_line: long == "parsable" },
        }
    }

    /// Each name comes with its width, which is negative if it is aligned left.
    pub fn header<'a>(&self, columns: impl Iterator<Item = (&'a str, isize)> + Clone) -> String {
        let cut = |name: &str, width: usize| match self {
            Self::Ruled if width > 0 => format!("{name:.width$}"),
            _ => name.into(),
        };
        let mut output = self.line(columns.clone().map(|(name, width)| (cut(name, width.unsigned_abs()), width)));
        if *self == Self::Ruled {
            output += &self.line(columns.map(|(_, width)| ("-".repeat(width.unsigned_abs()), width)));
        }
        output
    }

    pub fn line(&self, cells: impl Iterator<Item = (String, isize)>) -> String {
        let fit = |(value, signed): (String, isize)| match signed.unsigned_abs() {
            width @ 1.. if value.chars().count() > width => format!("{value:.kept$}+ ", kept = width - 1),
            width if signed < 0 => format!("{value:<width$} "),
            width => format!("{value:>width$} "),
        };
        match self {
            Self::Ruled => cells.map(fit).collect::<String>() + "\n",
            Self::Parsable { delimiter, ends_a_line } => {
                let line = cells.map(|(value, _)| value).join(delimiter);
                format!("{line}{}\n", if *ends_a_line { delimiter.as_str() } else { "" })
            }
            Self::Csv => csv_line(cells.map(|(value, _)| as_text(value))),
        }
    }
}

fn csv_line(cells: impl Iterator<Item = String>) -> String {
    let mut builder = csv::WriterBuilder::new();
    let mut writer = builder.terminator(csv::Terminator::CRLF).buffer_capacity(256).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let bytes = writer.write_record(cells).ok().and_then(|()| writer.into_inner().ok());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

/// A spreadsheet runs a cell that starts with one of these signs as a formula, even if it is quoted. An apostrophe in
/// front keeps it text.
fn as_text(cell: String) -> String {
    let is_negative_number = cell.strip_prefix('-').is_some_and(|rest| hpcq_types::text::number(rest).is_some());
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_negative_number;
    if is_formula { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn csv_quotes_what_it_must_and_keeps_formulas_as_text() {
        let cells = ["a,b", "say \"hi\"", "=1+1", " @SUM(A1)", "-2+3", "+x", "-5", "a=b", ""];
        let line = Style::Csv.line(cells.into_iter().map(|cell| (cell.into(), 3)));
        assert_eq!(line, "\"a,b\",\"say \"\"hi\"\"\",'=1+1,' @SUM(A1),'-2+3,'+x,-5,a=b,\r\n");
    }
}
