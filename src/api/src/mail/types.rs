//! Slurm's `--mail-type`.

use std::fmt::{self, Display};
use std::str::FromStr;

use itertools::Itertools;
use strum::{EnumIter, EnumString, IntoEnumIterator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter, EnumString, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub enum MailType {
    InvalidDepend,
    Begin,
    End,
    Fail,
    Requeue,
    /// Part of Slurm's `ALL`. It is about burst buffers, so it never happens here.
    StageOut,
    TimeLimit,
    #[strum(serialize = "TIME_LIMIT_90")]
    TimeLimit90,
    #[strum(serialize = "TIME_LIMIT_80")]
    TimeLimit80,
    #[strum(serialize = "TIME_LIMIT_50")]
    TimeLimit50,
    /// No event: it asks for each task's mail in place of the array's.
    ArrayTasks,
}

/// A list such as `BEGIN,END`, in any letter case. `NONE` cancels the rest of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MailTypes(u16);

impl MailTypes {
    /// Every type up to `STAGE_OUT`. As in Slurm, the time limit's are not among them.
    const ALL: u16 = (1 << MailType::TimeLimit as u16) - 1;

    pub fn contains(self, wanted: MailType) -> bool {
        self.0 & (1 << wanted as u16) != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is no mail type; join any of BEGIN, END, FAIL, REQUEUE, INVALID_DEPEND, ALL, TIME_LIMIT, TIME_LIMIT_90, \
     TIME_LIMIT_80, TIME_LIMIT_50, ARRAY_TASKS and NONE with commas, such as END,FAIL"
)]
pub struct UnknownMailType(String);

impl FromStr for MailTypes {
    type Err = UnknownMailType;

    fn from_str(text: &str) -> Result<Self, UnknownMailType> {
        let (mut types, mut none) = (0, false);
        for word in text.split(',').map(str::trim) {
            match word.parse::<MailType>() {
                Ok(found) => types |= 1 << found as u16,
                _ if word.eq_ignore_ascii_case("ALL") => types |= Self::ALL,
                _ if word.eq_ignore_ascii_case("NONE") => none = true,
                _ => return Err(UnknownMailType(word.chars().take(40).collect())),
            }
        }
        Ok(Self(if none { 0 } else { types }))
    }
}

/// As `scontrol show job` prints it.
impl Display for MailTypes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = MailType::iter().filter(|one| self.contains(*one)).join(",");
        formatter.write_str(if names.is_empty() { "NONE" } else { &names })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        text.parse::<MailTypes>().map_or_else(|error| error.to_string(), |types| types.to_string())
    }

    #[test]
    fn a_list_is_read_as_slurm_reads_it() {
        assert_eq!(read("BEGIN,end, FAIL,TIME_LIMIT_80"), "BEGIN,END,FAIL,TIME_LIMIT_80");
        assert_eq!(read("all,ARRAY_TASKS"), "INVALID_DEPEND,BEGIN,END,FAIL,REQUEUE,STAGE_OUT,ARRAY_TASKS");
        assert_eq!(read("END,NONE,FAIL"), "NONE");
    }

    #[test]
    fn an_unknown_type_is_named() {
        assert!(read("END,SOMETIMES").starts_with("\"SOMETIMES\" is no mail type"));
        assert!(read("").starts_with("\"\" is no mail type"));
    }
}
