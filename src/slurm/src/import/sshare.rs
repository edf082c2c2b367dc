//! The table that `sshare` prints, with `-P`, with `-p` or in columns.

use std::path::Path;
use std::sync::Arc;

use hpcq_types::text::{excerpt, number};

use crate::keys::notes::Error;
use crate::options::Origin;

pub(super) const COMMAND: &str = "sshare -a -P -o Account,User,RawUsage,GrpTRESRaw";

/// An account, with all below it, or one association of a user. Names are in lower case.
pub(super) struct Row {
    pub account: String,
    pub user: Option<String>,
    pub billing_seconds: u64,
    /// `None` if the table lacks `GrpTRESRaw`.
    pub gpu_minutes: Option<u64>,
    pub origin: Origin,
}

pub(super) fn rows(path: &Path, text: &str) -> Result<Vec<Row>, Error> {
    let name: Arc<str> = path.display().to_string().into();
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_matches([' ', '\t', '|']).is_empty());
    let is_header = |line: &str| line.to_ascii_lowercase().replace([' ', '_'], "").contains("rawusage");
    let mut lines = lines.skip_while(|(line, _)| !is_header(line)).peekable();
    let unknown = || Error(format!("{name} lacks a header with Account, User and RawUsage; export it with {COMMAND}"));
    let (header, _) = lines.next().ok_or_else(unknown)?;
    let ruler = lines.next_if(|(line, _)| !header.contains('|') && line.starts_with('-')).map(|(line, _)| line);
    let titles: Vec<_> = cells(header, ruler).iter().map(|title| title.replace([' ', '_'], "")).collect();
    let column = |title: &str| titles.iter().position(|own| own.eq_ignore_ascii_case(title));
    let (Some(account), Some(user), Some(usage)) = (column("Account"), column("User"), column("RawUsage")) else {
        return Err(unknown());
    };
    let mut rows = Vec::new();
    for (line, line_number) in lines.filter(|(line, _)| !line.starts_with('#')) {
        let (origin, cells) = (Origin::Line(name.clone(), line_number), cells(line, ruler));
        let bad = |problem: String| Error::new(&origin, format!("{problem}; export it with {COMMAND}"));
        if cells.len() != titles.len() {
            return Err(bad(format!("the row has {} cells, and the header {}", cells.len(), titles.len())));
        }
        let cell = |place: usize| match &cells[place] {
            cut if ruler.is_some() && cut.ends_with('+') => Err(bad(format!("{:?} is cut short", excerpt(cut)))),
            whole => Ok(whole.to_ascii_lowercase()),
        };
        let whole = |text: &str| number(text).ok_or_else(|| bad(format!("{:?} is not a whole number", excerpt(text))));
        let gpu_minutes = |list: String| {
            let items = list.split(',').map(|item| item.trim().split_once('=').map(|(name, it)| (name, whole(it))));
            let items: Vec<_> = items.collect::<Option<_>>().ok_or_else(|| bad("GrpTRESRaw is not a list".into()))?;
            items.into_iter().find(|(name, _)| *name == "gres/gpu").map_or(Ok(0), |(_, minutes)| minutes)
        };
        rows.push(Row {
            account: cell(account)?,
            user: Some(cell(user)?).filter(|user| !user.is_empty()),
            billing_seconds: whole(&cell(usage)?)?,
            gpu_minutes: column("GrpTRESRaw").map(|place| gpu_minutes(cell(place)?)).transpose()?,
            origin: origin.clone(),
        });
    }
    if rows.is_empty() { Err(Error(format!("{name} has no rows; export it with {COMMAND}"))) } else { Ok(rows) }
}

/// Splits at `|`, or where the line of dashes under the header has its gaps.
fn cells(line: &str, ruler: Option<&str>) -> Vec<String> {
    let Some(ruler) = ruler else { return line.split('|').map(|cell| cell.trim().to_owned()).collect() };
    let mut characters = line.chars();
    let cell = |dashes: &str| characters.by_ref().take(dashes.len() + 1).collect::<String>().trim().to_owned();
    ruler.split_whitespace().map(cell).collect()
}
