//! The header line of sacct's output, and how a record is cut into its fields.
//!
//! sacct escapes nothing, so a job's name or command line may hold bars and newlines. The columns whose values have a
//! known shape tell which of the free ones the extra bars belong to.

use std::collections::HashMap;

use hpcq_types::text::excerpt;

/// Bounds the work on one record.
const MOST_EXTRA_BARS: usize = 4096;
const ESSENTIAL: [&[&str]; 7] =
    [&["JobID"], &["User"], &["State"], &["Submit"], &["Start"], &["End"], &["AllocTRES", "AllocCPUS", "NCPUS"]];
pub const COMMAND: &str = "sacct --allusers --duplicates --parsable2 --noconvert --format ALL --starttime DATE";

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// A user's text, which may hold bars and newlines.
    Lines,
    /// A user's text, which may hold bars.
    Text,
    /// It may hold bars too, but seldom does.
    Path,
    /// It starts with a digit, or is `INVALID`.
    Duration,
    /// It starts with a digit.
    Id,
    /// It starts with a digit, or is empty.
    Amount,
    Time,
    State,
    Resources,
    /// What follows the last bar of `--parsable`.
    Empty,
    Any,
}

impl Shape {
    fn of(column: &str) -> Self {
        match column {
            "jobname" | "submitline" | "comment" | "admincomment" | "systemcomment" | "extra" => Self::Lines,
            "constraints" => Self::Text,
            "workdir" | "stdin" | "stdout" | "stderr" => Self::Path,
            "suspended" | "systemcpu" | "totalcpu" | "usercpu" => Self::Duration,
            "jobid" | "jobidraw" => Self::Id,
            "alloccpus" | "allocnodes" | "ncpus" | "nnodes" | "ntasks" | "reqcpus" | "reqnodes" | "uid" | "gid"
            | "elapsedraw" | "exitcode" | "derivedexitcode" | "priority" | "restarts" | "maxrss" => Self::Amount,
            "submit" | "eligible" | "start" | "end" => Self::Time,
            "state" => Self::State,
            "alloctres" | "reqtres" => Self::Resources,
            "" => Self::Empty,
            _ => Self::Any,
        }
    }

    fn is_free(self) -> bool {
        matches!(self, Self::Lines | Self::Text | Self::Path)
    }

    fn fits(self, value: &str) -> bool {
        let value = value.trim();
        let has_digit = value.starts_with(|first: char| first.is_ascii_digit());
        match self {
            Self::Lines => true,
            _ if value.contains('\n') => false,
            Self::Id => has_digit,
            Self::Duration => has_digit || value == "INVALID",
            Self::Amount => has_digit || value.is_empty(),
            Self::Time => has_digit && value.len() > 7 || ["Unknown", "None"].contains(&value),
            Self::State => value.get(..3).is_some_and(|start| start.bytes().all(|byte| byte.is_ascii_uppercase())),
            Self::Resources => value.is_empty() || value.contains('='),
            Self::Empty => value.is_empty(),
            Self::Text | Self::Path | Self::Any => true,
        }
    }
}

pub struct Header {
    columns: Vec<(String, Shape)>,
    /// By the column's name in lower case.
    places: HashMap<String, usize>,
}

/// The values of one record.
pub struct Fields<'a> {
    header: &'a Header,
    values: Vec<&'a str>,
}

impl Header {
    /// Whether a line names the columns, as it does again where two files were joined.
    pub fn is_one(line: &str) -> bool {
        let has = |wanted: &str| line.split('|').any(|name| name.trim().eq_ignore_ascii_case(wanted));
        has("JobID") && has("State") && has("Submit")
    }

    pub fn parse(line: &str) -> Result<Self, String> {
        if line.contains('\r') {
            return Err("its lines end with a carriage return alone; convert them, as with tr '\\r' '\\n'".into());
        }
        let names = Vec::from_iter(line.split('|').map(str::trim));
        let places = HashMap::from_iter(names.iter().enumerate().map(|(place, name)| (name.to_lowercase(), place)));
        let has_one = |names: &[&str]| names.iter().any(|name| places.contains_key(&name.to_lowercase()));
        let missing = Vec::from_iter(ESSENTIAL.into_iter().filter(|names| !has_one(names)).map(|names| names[0]));
        match missing.len() {
            0 => {}
            7 => return Err(format!("this is not a header with | between its fields; make the file with: {COMMAND}")),
            _ => return Err(format!("the header lacks {}; make the file with: {COMMAND}", missing.join(", "))),
        }
        let columns = names.into_iter().map(|name| (name.to_owned(), Shape::of(&name.to_lowercase()))).collect();
        Ok(Self { columns, places })
    }

    /// `None` unless the text is a whole record.
    pub fn cut<'a>(&'a self, text: &'a str) -> Option<Fields<'a>> {
        let is_likely = |shape: Shape| shape.is_free() && shape != Shape::Path;
        self.cut_where(text, is_likely).or_else(|| self.cut_where(text, Shape::is_free))
    }

    fn cut_where<'a>(&'a self, text: &'a str, has_bars: fn(Shape) -> bool) -> Option<Fields<'a>> {
        let pieces = Vec::from_iter(text.split('|'));
        let extra = pieces.len().checked_sub(self.columns.len()).filter(|extra| *extra <= MOST_EXTRA_BARS)?;
        if extra == 0 {
            let fits = self.columns.iter().zip(&pieces).all(|((_, shape), piece)| shape.fits(piece));
            return fits.then_some(Fields { header: self, values: pieces });
        }
        // Whether the columns from one on can take all that is left, once so many extra bars have been used.
        let mut can = vec![vec![false; extra + 2]; self.columns.len() + 1];
        can[self.columns.len()][extra] = true;
        for (column, (_, shape)) in self.columns.iter().enumerate().rev() {
            for used in (0..=extra).rev() {
                let goes_on = can[column + 1][used] || has_bars(*shape) && can[column][used + 1];
                can[column][used] = goes_on && shape.fits(pieces[column + used]);
            }
        }
        // Of two columns that could have a bar, the later gets it: Constraints follows Comment, and SubmitLine a name.
        let (mut values, mut used, mut start) = (Vec::new(), 0, 0);
        for column in (0..self.columns.len()).take_while(|_| can[0][0]) {
            let mut end = start + pieces[column + used].len();
            while !can[column + 1][used] {
                used += 1;
                end += 1 + pieces[column + used].len();
            }
            values.push(&text[start..end]);
            start = end + 1;
        }
        can[0][0].then_some(Fields { header: self, values })
    }

    /// Whether the text could be a record's start, up to a newline in one of its values.
    pub fn may_go_on(&self, text: &str) -> bool {
        // The columns that the next piece may belong to.
        let mut open = vec![false; self.columns.len() + 1];
        open[0] = true;
        let mut may_go_on = false;
        for piece in text.split('|') {
            let mut next = vec![false; open.len()];
            may_go_on = false;
            for (column, (_, shape)) in self.columns.iter().enumerate().filter(|(column, _)| open[*column]) {
                if shape.fits(piece) {
                    next[column] |= shape.is_free();
                    next[column + 1] = true;
                    may_go_on |= *shape == Shape::Lines;
                }
            }
            open = next;
        }
        may_go_on
    }

    /// Whether a line that is no record can be more of the last value of the record before it.
    pub fn may_end_with(&self, line: &str) -> bool {
        let has_few_bars = line.matches('|').count() < self.columns.len() / 2;
        has_few_bars && self.columns.last().is_some_and(|(_, shape)| *shape == Shape::Lines)
    }

    /// Why a text is no record.
    pub fn fault(&self, text: &str) -> String {
        // A line with a bad value looks like the start of a long name, so the lines after it may have been joined to it.
        let text = text.lines().next().filter(|first| first.split('|').count() == self.columns.len()).unwrap_or(text);
        let (count, wanted) = (text.split('|').count(), self.columns.len());
        let misfit = self.columns.iter().zip(text.split('|')).find(|((_, shape), value)| !shape.fits(value));
        match misfit.filter(|_| count == wanted) {
            Some(((name, _), value)) => format!("{name} cannot be {:?}", excerpt(value)),
            None => format!("it has {count} fields, and the header has {wanted}"),
        }
    }
}

impl<'a> Fields<'a> {
    /// `None` if there is no such column, or its value is empty.
    pub fn text(&self, column: &str) -> Option<&'a str> {
        let place = *self.header.places.get(&column.to_ascii_lowercase())?;
        let value = self.values[place];
        Some(if self.header.columns[place].1.is_free() { value } else { value.trim() }).filter(|it| !it.is_empty())
    }

    pub fn owned(&self, column: &str) -> Option<String> {
        self.text(column).map(String::from)
    }

    /// `example` shows what `parse` takes.
    pub fn read<Value>(
        &self,
        column: &str,
        example: &str,
        parse: impl Fn(&'a str) -> Option<Value>,
    ) -> Result<Option<Value>, String> {
        let fault = |text| format!("{column} cannot be {:?}; sacct writes it as in {example}", excerpt(text));
        self.text(column).map(|text| parse(text).ok_or_else(|| fault(text))).transpose()
    }
}
