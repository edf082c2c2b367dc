//! The value of `--mem-bind`.

use std::fmt;
use std::str::FromStr;

use derive_more::Display;
use itertools::Itertools;

use super::{Bind, Error, Kind, List, format_id, format_mask, parse_id, parse_mask};
use crate::text::excerpt;

const FORMS: &str = "none, local, rank, map_mem:LIST or mask_mem:LIST";

/// Such as `local` or `prefer,map_mem:0,1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemoryBind {
    pub bind: Bind<MemoryBindKind>,
    /// Other NUMA nodes may be used once the first of the chosen ones is full.
    pub prefer: bool,
}

#[derive(Clone, Debug, Default, Display, PartialEq)]
#[display(rename_all = "snake_case")]
pub enum MemoryBindKind {
    #[default]
    None,
    /// The NUMA nodes of the task's CPUs.
    Local,
    Rank,
    #[display("map_mem:{}", _0.print(format_id))]
    Map(List),
    #[display("mask_mem:{}", _0.print(format_mask))]
    Mask(List),
}

impl Kind for MemoryBindKind {
    fn parse(word: &str, values: &[&str]) -> Result<Self, Error> {
        match (word, values) {
            ("no" | "none", []) => Ok(Self::None),
            ("local", []) => Ok(Self::Local),
            ("rank", []) => Ok(Self::Rank),
            ("map_mem" | "mapmem", [_, ..]) => List::parse(values, parse_id).map(Self::Map),
            ("mask_mem" | "maskmem", [_, ..]) => List::parse(values, parse_mask).map(Self::Mask),
            _ => Err(Error::Unknown(excerpt(word), FORMS)),
        }
    }
}

impl FromStr for MemoryBind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_any = |item: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(item.trim()));
        let prefer = text.split(',').any(|item| is_any(item, &["p", "prefer"]));
        // Older Slurms sorted free pages on one kind of processor.
        let rest = text.split(',').filter(|item| !is_any(item, &["p", "prefer", "sort", "nosort"]));
        Ok(Self { bind: ["quiet"].into_iter().chain(rest).join(",").parse()?, prefer })
    }
}

impl fmt::Display for MemoryBind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.prefer { "prefer," } else { "" }, self.bind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_may_come_in_any_order() {
        let printed = |text: &str| text.parse::<MemoryBind>().map(|bind| bind.to_string());
        assert_eq!(printed("LOCAL,p,v").unwrap(), "prefer,verbose,local");
        assert_eq!(printed("sort,map_mem:0*2,1").unwrap(), "map_mem:0*2,1");
        assert!(["", "near", "local,rank", "mask_mem:0"].iter().all(|text| printed(text).is_err()));
    }
}
