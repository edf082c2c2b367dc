//! The warning signal of `--signal`, such as `B:USR1@60`.

use std::str::FromStr;

use crate::text::{excerpt, number};

/// Linux's signals from 1 on, which are the same on x86, Arm and Power.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];
const MAX_SIGNAL: i32 = NAMES.len() as i32;
const MAX_SECONDS_BEFORE: u64 = 65_535;

/// A signal sent once, ahead of the job's end. Launch orders hold it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Warning {
    pub signal: i32,
    pub seconds_before: u64,
    /// For the script's own shell, not for tasks.
    pub batch_shell: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a signal's name or a number from 1 to {MAX_SIGNAL}; write a warning such as USR1@60")]
    Signal(String),
    #[error("{0:?} is not a number of seconds from 0 to {MAX_SECONDS_BEFORE}; write a warning such as USR1@60")]
    Seconds(String),
    #[error("the prefix {0:?} is not supported; the only one is B, as in B:USR1@60")]
    Prefix(String),
}

impl FromStr for Warning {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (target, seconds) = text.trim().split_once('@').unwrap_or((text.trim(), "60"));
        let (batch_shell, name) = match target.split_once(':') {
            Some(("B" | "b", name)) => (true, name),
            Some((prefix, _)) => return Err(Error::Prefix(excerpt(prefix))),
            None => (false, target),
        };
        let signal = parse_signal(name).ok_or_else(|| Error::Signal(excerpt(name)))?;
        let seconds_before = number(seconds).filter(|seconds| *seconds <= MAX_SECONDS_BEFORE);
        let seconds_before = seconds_before.ok_or_else(|| Error::Seconds(excerpt(seconds)))?;
        Ok(Self { signal, seconds_before, batch_shell })
    }
}

/// A signal's name, with or without `SIG`, or its number.
pub fn parse(text: &str) -> Result<i32, String> {
    let advice =
        || format!("{:?} is not a signal's name or a number from 1 to {MAX_SIGNAL}, such as USR1", excerpt(text));
    parse_signal(text.trim()).ok_or_else(advice)
}

/// Its name, without `SIG`.
pub fn name(signal: i32) -> Option<&'static str> {
    NAMES.get(usize::try_from(signal).ok()?.checked_sub(1)?).copied()
}

fn parse_signal(text: &str) -> Option<i32> {
    if let Some(value) = number(text) {
        return i32::try_from(value).ok().filter(|signal| (1..=MAX_SIGNAL).contains(signal));
    }
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    NAMES.iter().zip(1..).find_map(|(known, signal)| (*known == name).then_some(signal))
}
