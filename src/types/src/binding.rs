//! The values of `--cpu-bind` and `--gpu-bind`.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use crate::text::{excerpt, number};

/// Linux allows no more CPUs than this, so no id or mask needs more.
pub const MAX_IDS: u32 = 8192;
const MAX_TEXT_BYTES: usize = 65_536;
const CPU_FORMS: &str = "none, threads, cores, sockets, ldoms, boards, rank, rank_ldom, map_cpu:LIST, mask_cpu:LIST, \
                         map_ldom:LIST or mask_ldom:LIST";
const GPU_FORMS: &str = "none, closest, single:TASKS, per_task:GPUS, map_gpu:LIST or mask_gpu:LIST";

/// Such as `verbose,cores` or `map_cpu:0,4`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuBind {
    pub verbose: bool,
    /// None when the text says only `verbose` or `quiet`, which leaves the choice to the defaults.
    pub kind: Option<CpuBindKind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CpuBindKind {
    None,
    Threads,
    Cores,
    Sockets,
    /// NUMA nodes.
    Ldoms,
    Boards,
    Rank,
    RankLdom,
    MapCpu(List),
    MaskCpu(List),
    MapLdom(List),
    MaskLdom(List),
}

/// Such as `closest` or `verbose,map_gpu:3,1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GpuBind {
    pub verbose: bool,
    pub kind: Option<GpuBindKind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GpuBindKind {
    None,
    Closest,
    /// This many tasks to each GPU.
    Single(u32),
    /// This many GPUs to each task.
    PerTask(u32),
    Map(List),
    Mask(List),
}

/// Rising ids for each of a node's tasks in turn, each entry with how many tasks it serves. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct List(Vec<(Vec<u32>, u32)>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a way to bind; write {1}, with or without verbose")]
    Unknown(String, &'static str),
    #[error("{0:?} follows another way to bind; give only one")]
    Several(String),
    #[error("{0:?} is not an id below {MAX_IDS}; write a map such as 0,4,8*2")]
    Id(String),
    #[error("{0:?} is not a hexadecimal mask with a bit set and at most {MAX_IDS} bits; write masks such as 0x3,0xc*2")]
    Mask(String),
    #[error("{0:?} is not a count of 1 or more")]
    Count(String),
    #[error("the binding is longer than {MAX_TEXT_BYTES} bytes")]
    TooLong,
}

impl List {
    /// The list starts again when a node has more tasks than it has entries.
    pub fn for_task(&self, local_id: usize) -> &[u32] {
        let length: u64 = self.0.iter().map(|(_, repeats)| u64::from(*repeats)).sum();
        let (position, mut end) = (local_id as u64 % length, 0);
        let entry = self.0.iter().find(|(_, repeats)| {
            end += u64::from(*repeats);
            position < end
        });
        entry.map_or(&[], |(ids, _)| ids)
    }

    fn parse(items: &[&str], ids: fn(&str) -> Result<Vec<u32>, Error>) -> Result<Self, Error> {
        let entry = |item: &&str| {
            let (value, repeats) = item.split_once('*').unwrap_or((item, "1"));
            Ok((ids(value.trim())?, count(repeats)?))
        };
        items.iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    fn print(&self, name: &str, value: fn(&[u32]) -> String) -> String {
        let entries = self.0.iter().map(|(ids, repeats)| match repeats {
            1 => value(ids),
            _ => format!("{}*{repeats}", value(ids)),
        });
        format!("{name}:{}", entries.collect::<Vec<_>>().join(","))
    }
}

/// Such as `0xF0` for 4, 5, 6 and 7.
pub fn format_mask(ids: &[u32]) -> String {
    let mut digits = vec![0_u8; ids.iter().max().map_or(0, |highest| *highest as usize / 4) + 1];
    for id in ids {
        digits[*id as usize / 4] |= 1 << (id % 4);
    }
    digits.iter().rev().fold("0x".to_owned(), |text, digit| text + &format!("{digit:X}"))
}

fn format_id(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect()
}

fn parse_id(text: &str) -> Result<Vec<u32>, Error> {
    let id = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => number(text),
    };
    id.filter(|id| *id < MAX_IDS.into()).map(|id| vec![id as u32]).ok_or_else(|| Error::Id(excerpt(text)))
}

fn parse_mask(text: &str) -> Result<Vec<u32>, Error> {
    let digits = text.strip_prefix("0x").unwrap_or(text).trim_start_matches('0');
    let values: Option<Vec<u32>> = digits.chars().rev().map(|digit| digit.to_digit(16)).collect();
    let values = values.filter(|values| (1..=MAX_IDS as usize / 4).contains(&values.len()));
    let values = values.ok_or_else(|| Error::Mask(excerpt(text)))?;
    Ok((0..values.len() as u32 * 4).filter(|id| values[*id as usize / 4] & (1 << (id % 4)) != 0).collect())
}

fn count(text: &str) -> Result<u32, Error> {
    let count = number(text.trim()).and_then(|count| u32::try_from(count).ok());
    count.filter(|count| *count > 0).ok_or_else(|| Error::Count(excerpt(text)))
}

/// Splits the text into words, each with the values after its colon, and has `kind` read all but the verbosity.
fn parse<K>(text: &str, kind: fn(&str, &[&str]) -> Result<K, Error>) -> Result<(bool, Option<K>), Error> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::TooLong);
    }
    let text = text.to_ascii_lowercase();
    let mut items = text.split(',').map(str::trim).peekable();
    let (mut verbose, mut chosen) = (false, None);
    let is_value = |item: &&str| {
        item.starts_with(|first: char| first.is_ascii_digit())
            || item.chars().all(|character| character.is_ascii_hexdigit() || character == '*')
    };
    while let Some(item) = items.next() {
        let (word, mut values) = match item.split_once([':', '=']) {
            Some((word, first)) => (word.trim(), vec![first]),
            None => (item, Vec::new()),
        };
        if !values.is_empty() {
            values.extend(std::iter::from_fn(|| items.next_if(is_value)));
        }
        match item {
            "v" | "verbose" => verbose = true,
            "q" | "quiet" => verbose = false,
            _ if chosen.replace(kind(word, &values)?).is_some() => return Err(Error::Several(excerpt(word))),
            _ => {}
        }
    }
    Ok((verbose, chosen))
}

fn print(formatter: &mut Formatter<'_>, verbose: bool, kind: Option<impl Display>) -> fmt::Result {
    match (verbose, kind) {
        (true, Some(kind)) => write!(formatter, "verbose,{kind}"),
        (false, Some(kind)) => write!(formatter, "{kind}"),
        (true, None) => formatter.write_str("verbose"),
        (false, None) => formatter.write_str("quiet"),
    }
}

impl FromStr for CpuBind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (verbose, kind) = parse(text, |word, values| {
            Ok(match (word, values) {
                ("no" | "none" | "off", []) => CpuBindKind::None,
                ("thread" | "threads", []) => CpuBindKind::Threads,
                ("core" | "cores", []) => CpuBindKind::Cores,
                ("socket" | "sockets", []) => CpuBindKind::Sockets,
                ("ldom" | "ldoms", []) => CpuBindKind::Ldoms,
                ("board" | "boards", []) => CpuBindKind::Boards,
                ("rank", []) => CpuBindKind::Rank,
                ("rank_ldom", []) => CpuBindKind::RankLdom,
                ("map_cpu" | "mapcpu", [_, ..]) => CpuBindKind::MapCpu(List::parse(values, parse_id)?),
                ("mask_cpu" | "maskcpu", [_, ..]) => CpuBindKind::MaskCpu(List::parse(values, parse_mask)?),
                ("map_ldom" | "mapldom", [_, ..]) => CpuBindKind::MapLdom(List::parse(values, parse_id)?),
                ("mask_ldom" | "maskldom", [_, ..]) => CpuBindKind::MaskLdom(List::parse(values, parse_mask)?),
                _ => return Err(Error::Unknown(excerpt(word), CPU_FORMS)),
            })
        })?;
        Ok(Self { verbose, kind })
    }
}

impl FromStr for GpuBind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (verbose, kind) = parse(text, |word, values| {
            Ok(match (word, values) {
                ("none", []) => GpuBindKind::None,
                ("closest", []) => GpuBindKind::Closest,
                ("single", [tasks]) => GpuBindKind::Single(count(tasks)?),
                ("per_task", [gpus]) => GpuBindKind::PerTask(count(gpus)?),
                ("map_gpu", [_, ..]) => GpuBindKind::Map(List::parse(values, parse_id)?),
                ("mask_gpu", [_, ..]) => GpuBindKind::Mask(List::parse(values, parse_mask)?),
                _ => return Err(Error::Unknown(excerpt(word), GPU_FORMS)),
            })
        })?;
        Ok(Self { verbose, kind })
    }
}

impl Display for CpuBind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        print(formatter, self.verbose, self.kind.as_ref())
    }
}

impl Display for GpuBind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        print(formatter, self.verbose, self.kind.as_ref())
    }
}

impl Display for CpuBindKind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::None => "none".into(),
            Self::Threads => "threads".into(),
            Self::Cores => "cores".into(),
            Self::Sockets => "sockets".into(),
            Self::Ldoms => "ldoms".into(),
            Self::Boards => "boards".into(),
            Self::Rank => "rank".into(),
            Self::RankLdom => "rank_ldom".into(),
            Self::MapCpu(list) => list.print("map_cpu", format_id),
            Self::MaskCpu(list) => list.print("mask_cpu", format_mask),
            Self::MapLdom(list) => list.print("map_ldom", format_id),
            Self::MaskLdom(list) => list.print("mask_ldom", format_mask),
        })
    }
}

impl Display for GpuBindKind {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::None => "none".into(),
            Self::Closest => "closest".into(),
            Self::Single(tasks) => format!("single:{tasks}"),
            Self::PerTask(gpus) => format!("per_task:{gpus}"),
            Self::Map(list) => list.print("map_gpu", format_id),
            Self::Mask(list) => list.print("mask_gpu", format_mask),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_prints_in_one_form() {
        for (text, printed) in [
            ("V, Core", "verbose,cores"),
            ("no", "none"),
            ("q", "quiet"),
            ("map_cpu:0,0x10*2,verbose", "verbose,map_cpu:0,16*2"),
            ("mask_cpu:f,0x00F0*3,c", "mask_cpu:0xF,0xF0*3,0xC"),
            ("mask_ldom:101", "mask_ldom:0x101"),
        ] {
            assert_eq!(text.parse::<CpuBind>().unwrap().to_string(), printed);
        }
        for text in ["verbose,closest", "single:2", "per_task:1", "map_gpu:3*2,1", "mask_gpu:0x3,0xC", "none"] {
            assert_eq!(text.parse::<GpuBind>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn a_list_repeats_its_entries_and_then_starts_again() {
        let Some(GpuBindKind::Mask(list)) = "mask_gpu:3*2,8".parse::<GpuBind>().unwrap().kind else { panic!() };
        assert_eq!([0, 1, 2, 3].map(|task| list.for_task(task)), [&[0, 1][..], &[0, 1], &[3], &[0, 1]]);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("", "is not a way to bind"),
            ("corse", "\"corse\" is not a way"),
            ("map_cpu", "map_cpu:LIST"),
            ("cores,sockets", "only one"),
            ("map_cpu:1,,2", "\"\" is not an id"),
            ("map_cpu:8192", "not an id below"),
            ("mask_cpu:0", "with a bit set"),
            ("mask_cpu:1*0", "not a count"),
        ] {
            let error = text.parse::<CpuBind>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #[test]
        fn what_parses_survives_printing(text in "(v,)?(map_cpu|mask_cpu|mask_gpu|single|cores)[:,]?[0-9a-fxé*,]{0,9}") {
            if let Ok(bind) = text.parse::<CpuBind>() {
                prop_assert_eq!(bind.to_string().parse(), Ok(bind));
            }
            if let Ok(bind) = text.parse::<GpuBind>() {
                prop_assert_eq!(bind.to_string().parse(), Ok(bind));
            }
        }
    }
}
