//! Sets of CPUs or NUMA nodes, in the kernel's two notations.

use std::fmt;
use std::str::FromStr;

use range_set_blaze::RangeSetBlaze;

use crate::quoted;

/// Ids of CPUs or NUMA nodes. As text, and in JSON, it is a list such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSet(RangeSetBlaze<u32>);

#[derive(Debug, thiserror::Error)]
pub enum IdSetError {
    #[error("{} is not a list such as 0-3,8 with ids up to 65535", quoted(.0))]
    List(String),
    #[error("{} is not a mask such as ff,0000ffff with ids up to 65535", quoted(.0))]
    Mask(String),
}

impl IdSet {
    /// Reads hexadecimal words of 32 bits, the highest first.
    pub fn from_mask(text: &str) -> Result<Self, IdSetError> {
        let wrong = || IdSetError::Mask(text.to_owned());
        let mut ids = RangeSetBlaze::new();
        for (position, word) in text.rsplit(',').enumerate() {
            let first = u32::from(u16::try_from(position * 32).map_err(|_| wrong())?);
            let word = u32::from_str_radix(word, 16).map_err(|_| wrong())?;
            ids.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| first + bit));
        }
        Ok(Self(ids))
    }

    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: u32) -> bool {
        self.0.contains(id)
    }

    /// The id, if there is exactly one.
    pub fn only(&self) -> Option<u32> {
        self.0.first().filter(|_| self.len() == 1)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }
}

impl FromIterator<u32> for IdSet {
    fn from_iter<Ids: IntoIterator<Item = u32>>(ids: Ids) -> Self {
        Self(ids.into_iter().collect())
    }
}

impl FromStr for IdSet {
    type Err = IdSetError;

    fn from_str(text: &str) -> Result<Self, IdSetError> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
            (first <= last).then(|| u32::from(first)..=u32::from(last))
        };
        text.split(',').map(range).collect::<Option<_>>().map(Self).ok_or_else(|| IdSetError::List(text.to_owned()))
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ranges = self.0.ranges().map(|range| match range.into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        formatter.pad(&ranges.collect::<Vec<_>>().join(","))
    }
}

impl serde::Serialize for IdSet {
    fn serialize<To: serde::Serializer>(&self, serializer: To) -> Result<To::Ok, To::Error> {
        serializer.collect_str(self)
    }
}
