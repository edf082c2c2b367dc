//! Sets of CPUs or NUMA nodes, in the kernel's two notations.

use std::str::FromStr;

use anyhow::{Context, Result};
use derive_more::{Deref, Display};
use hpcq_types::IndexSet;

use crate::quoted;

/// An [`IndexSet`] of CPUs or NUMA nodes. As text, and in JSON, it has the kernel's form, such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deref, Display)]
#[display("{}", _0.kernel_list())]
pub struct IdSet(IndexSet);

impl IdSet {
    /// Reads hexadecimal words of 32 bits, the highest first.
    pub fn from_mask(text: &str) -> Result<Self> {
        let wrong = || format!("{} is not a mask such as ff,0000ffff with ids up to 65535", quoted(text));
        let mut ids = Vec::new();
        for (position, word) in text.rsplit(',').enumerate() {
            let first = u32::from(u16::try_from(position * 32).ok().with_context(wrong)?);
            let word = u32::from_str_radix(word, 16).ok().with_context(wrong)?;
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

    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn difference(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }
}

impl FromIterator<u32> for IdSet {
    fn from_iter<Ids: IntoIterator<Item = u32>>(ids: Ids) -> Self {
        Self(ids.into_iter().collect())
    }
}

impl FromStr for IdSet {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || format!("{} is not a list such as 0-3,8 with ids up to 65535", quoted(text));
        IndexSet::from_kernel_list(text).map(Self).with_context(wrong)
    }
}

impl serde::Serialize for IdSet {
    fn serialize<To: serde::Serializer>(&self, serializer: To) -> Result<To::Ok, To::Error> {
        serializer.collect_str(self)
    }
}
