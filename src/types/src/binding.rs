//! The values of `--cpu-bind`, `--gpu-bind` and `--mem-bind`.

mod memory;

use std::str::FromStr;

use derive_more::with_trait::Display;
use itertools::{Itertools, chain};

pub use self::memory::{MemoryBind, MemoryBindKind};
use crate::text::{excerpt, number, optional, positive};

/// Linux allows no more CPUs than this, so no id or mask needs more.
pub const MAX_IDS: u32 = 8192;
const MAX_TEXT_BYTES: usize = 65_536;
const CPU_FORMS: &str = "none, threads, cores, sockets, ldoms, boards, rank, rank_ldom, map_cpu:LIST, mask_cpu:LIST, \
                         map_ldom:LIST or mask_ldom:LIST";
const GPU_FORMS: &str = "none, closest, single:TASKS, per_task:GPUS, map_gpu:LIST or mask_gpu:LIST";

/// Such as `verbose,cores` or `map_cpu:0,4`.
pub type CpuBind = Bind<CpuBindKind>;
/// Such as `closest` or `verbose,map_gpu:3,1`.
pub type GpuBind = Bind<GpuBindKind>;

#[derive(Clone, Debug, Default, Display, PartialEq, Eq, Hash)]
#[display(bound(K: Display))]
#[display("{}", match (verbose, kind) {
    (true, kind) => format!("verbose{}", optional(",", kind.as_ref(), "")),
    (false, kind) => kind.as_ref().map_or("quiet".into(), K::to_string),
})]
pub struct Bind<K> {
    pub verbose: bool,
    /// None when the text says only `verbose` or `quiet`, which leaves the choice to the defaults.
    pub kind: Option<K>,
}

/// A way to bind.
pub trait Kind: Sized {
    /// Reads a word, with the values after its colon.
    fn parse(word: &str, values: &[&str]) -> Result<Self, Error>;
}

#[derive(Clone, Debug, Default, Display, PartialEq, Eq, Hash)]
#[display(rename_all = "snake_case")]
pub enum CpuBindKind {
    #[default]
    None,
    Threads,
    Cores,
    Sockets,
    /// NUMA nodes.
    Ldoms,
    Boards,
    Rank,
    RankLdom,
    #[display("map_cpu:{}", _0.print(format_id))]
    MapCpu(List),
    #[display("mask_cpu:{}", _0.print(format_mask))]
    MaskCpu(List),
    #[display("map_ldom:{}", _0.print(format_id))]
    MapLdom(List),
    #[display("mask_ldom:{}", _0.print(format_mask))]
    MaskLdom(List),
}

impl Kind for CpuBindKind {
    fn parse(word: &str, values: &[&str]) -> Result<Self, Error> {
        match (word, values) {
            ("no" | "none" | "off", []) => Ok(Self::None),
            ("thread" | "threads", []) => Ok(Self::Threads),
            ("core" | "cores", []) => Ok(Self::Cores),
            ("socket" | "sockets", []) => Ok(Self::Sockets),
            ("ldom" | "ldoms", []) => Ok(Self::Ldoms),
            ("board" | "boards", []) => Ok(Self::Boards),
            ("rank", []) => Ok(Self::Rank),
            ("rank_ldom", []) => Ok(Self::RankLdom),
            ("map_cpu" | "mapcpu", [_, ..]) => List::parse(values, parse_id).map(Self::MapCpu),
            ("mask_cpu" | "maskcpu", [_, ..]) => List::parse(values, parse_mask).map(Self::MaskCpu),
            ("map_ldom" | "mapldom", [_, ..]) => List::parse(values, parse_id).map(Self::MapLdom),
            ("mask_ldom" | "maskldom", [_, ..]) => List::parse(values, parse_mask).map(Self::MaskLdom),
            _ => Err(Error::Unknown(excerpt(word), CPU_FORMS)),
        }
    }
}

#[derive(Clone, Debug, Default, Display, PartialEq, Eq, Hash)]
#[display(rename_all = "snake_case")]
pub enum GpuBindKind {
    #[default]
    None,
    Closest,
    /// This many tasks to each GPU.
    #[display("single:{_0}")]
    Single(u32),
    /// This many GPUs to each task.
    #[display("per_task:{_0}")]
    PerTask(u32),
    #[display("map_gpu:{}", _0.print(format_id))]
    Map(List),
    #[display("mask_gpu:{}", _0.print(format_mask))]
    Mask(List),
}

impl Kind for GpuBindKind {
    fn parse(word: &str, values: &[&str]) -> Result<Self, Error> {
        match (word, values) {
            ("none", []) => Ok(Self::None),
            ("closest", []) => Ok(Self::Closest),
            ("single", [tasks]) => count(tasks).map(Self::Single),
            ("per_task", [gpus]) => count(gpus).map(Self::PerTask),
            ("map_gpu", [_, ..]) => List::parse(values, parse_id).map(Self::Map),
            ("mask_gpu", [_, ..]) => List::parse(values, parse_mask).map(Self::Mask),
            _ => Err(Error::Unknown(excerpt(word), GPU_FORMS)),
        }
    }
}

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

impl<K: Kind> FromStr for Bind<K> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::TooLong);
        }
        let text = text.to_ascii_lowercase();
        let mut items = text.split(',').map(str::trim).peekable();
        let mut bind = Self { verbose: false, kind: None };
        // Commas part both the words and the values of a list.
        let is_value = |item: &&str| {
            item.starts_with(|first: char| first.is_ascii_digit())
                || item.chars().all(|character| character.is_ascii_hexdigit() || character == '*')
        };
        while let Some(item) = items.next() {
            let (word, values) = match item.split_once([':', '=']) {
                Some((word, first)) => (word.trim(), chain([first], items.peeking_take_while(is_value)).collect()),
                None => (item, Vec::new()),
            };
            match item {
                "v" | "verbose" => bind.verbose = true,
                "q" | "quiet" => bind.verbose = false,
                _ if bind.kind.replace(K::parse(word, &values)?).is_some() => {
                    return Err(Error::Several(excerpt(word)));
                }
                _ => {}
            }
        }
        Ok(bind)
    }
}

/// Rising ids for each of a node's tasks in turn, each entry with how many tasks it serves. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct List(Vec<(Vec<u32>, u32)>);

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

    fn print(&self, value: fn(&[u32]) -> String) -> String {
        self.0.iter().map(|(ids, repeats)| value(ids) + &optional("*", (*repeats > 1).then_some(repeats), "")).join(",")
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
    positive(text.trim()).ok_or_else(|| Error::Count(excerpt(text)))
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
