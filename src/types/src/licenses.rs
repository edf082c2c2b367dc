//! Licences that are counted across the cluster, and Slurm's lists of them, such as `matlab:2,ansys`.

use std::collections::BTreeMap;

use crate::Name;
use crate::text::{excerpt, number};

/// How many of each licence, by name.
pub type Licenses = BTreeMap<Name, u32>;

/// The most kinds that one job may ask for.
pub const MOST_IN_A_JOB: usize = 16;
/// The highest count, of a job or of the cluster.
pub const MOST: u32 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a licence with a count of at most {MOST}; write a list such as matlab:2,ansys")]
    Malformed(String),
    #[error("a choice between licences is not supported; name the one to use, such as matlab:2")]
    Choice,
    #[error("a job may ask for at most {MOST_IN_A_JOB} kinds of licence")]
    TooMany,
}

/// Whether a licence may be called this. The `@` is for names such as `ansys@server`.
pub fn is_name(text: &str) -> bool {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.len() <= 63 && text.starts_with(is_word) && text.chars().all(|it| is_word(it) || ".@+-".contains(it))
}

/// As in Slurm, a name alone means one, and the counts of a repeated name add up. A count of zero is kept, so that its
/// name is still checked.
pub fn parse(text: &str) -> Result<Licenses, Error> {
    if text.contains('|') {
        return Err(Error::Choice);
    }
    let mut licenses = Licenses::new();
    for item in text.split([',', ';']).filter(|item| !item.is_empty()) {
        let malformed = || Error::Malformed(excerpt(item));
        let (name, count) = item.split_once([':', '=']).unwrap_or((item, "1"));
        let count = number(count).filter(|_| is_name(name)).ok_or_else(malformed)?;
        let sum = licenses.entry(name.into()).or_default();
        *sum =
            u32::try_from(count.saturating_add((*sum).into())).ok().filter(|it| *it <= MOST).ok_or_else(malformed)?;
        if licenses.len() > MOST_IN_A_JOB {
            return Err(Error::TooMany);
        }
    }
    Ok(licenses)
}

/// Such as `ansys:1,matlab:2`.
pub fn format(licenses: &Licenses) -> String {
    licenses.iter().map(|(name, count)| format!("{name}:{count}")).collect::<Vec<_>>().join(",")
}
