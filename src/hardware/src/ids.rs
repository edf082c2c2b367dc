//! Sets of CPUs or NUMA nodes, in the kernel's two notations.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use hpcq_types::IndexSet;

use crate::quoted;

/// An [`IndexSet`] of CPUs or NUMA nodes. As text, and in JSON, it has the kernel's form, such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IdSet(IndexSet);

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
        let mut ids = Vec::new();
        for (position, word) in text.rsplit(',').enumerate() {
            let first = u32::from(u16::try_from(position * 32).map_err(|_| wrong())?);
            let word = u32::from_str_radix(word, 16).map_err(|_| wrong())?;
            ids.extend((0..32).filter(|bit| word >> bit & 1 == 1).map(|bit| first + bit));
        }
        Ok(ids.into_iter().collect())
    }

    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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

impl Deref for IdSet {
    type Target = IndexSet;

    fn deref(&self) -> &IndexSet {
        &self.0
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
        IndexSet::from_kernel_list(text).map(Self).ok_or_else(|| IdSetError::List(text.to_owned()))
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0.kernel_list())
    }
}

impl serde::Serialize for IdSet {
    fn serialize<To: serde::Serializer>(&self, serializer: To) -> Result<To::Ok, To::Error> {
        serializer.collect_str(self)
    }
}
