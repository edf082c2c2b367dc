//! Sets of small numbers.

use std::fmt;

use smallvec::SmallVec;

/// A set of CPU ids or device indexes. It allocates only for ids past 255, and its size follows the largest.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct BitSet {
    /// The last is never zero, so that equal sets compare equal.
    words: SmallVec<[u64; 4]>,
}

impl BitSet {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn insert(&mut self, id: u32) {
        let index = id as usize / 64;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        self.words[index] |= 1 << (id % 64);
    }

    pub fn contains(&self, id: u32) -> bool {
        self.words.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 == 1)
    }

    pub fn len(&self) -> u32 {
        self.words.iter().map(|word| word.count_ones()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.words.iter().zip(0..).flat_map(|(&word, index)| indexes(word).map(move |bit| index * 64 + bit))
    }

    /// How many ids are in both.
    pub fn overlap(&self, other: &Self) -> u32 {
        self.words.iter().zip(&other.words).map(|(own, theirs)| (own & theirs).count_ones()).sum()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.words.len() <= other.words.len()
            && self.words.iter().zip(&other.words).all(|(own, theirs)| own & !theirs == 0)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = Self { words: self.words.iter().zip(&other.words).map(|(own, theirs)| own & theirs).collect() };
        both.trim();
        both
    }

    pub fn difference(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove_all(other);
        rest
    }

    pub fn insert_all(&mut self, other: &Self) {
        if other.words.len() > self.words.len() {
            self.words.resize(other.words.len(), 0);
        }
        self.words.iter_mut().zip(&other.words).for_each(|(own, theirs)| *own |= theirs);
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(own, theirs)| *own &= !theirs);
        self.trim();
    }

    fn trim(&mut self) {
        while self.words.last() == Some(&0) {
            self.words.pop();
        }
    }
}

impl Extend<u32> for BitSet {
    fn extend<Ids: IntoIterator<Item = u32>>(&mut self, ids: Ids) {
        ids.into_iter().for_each(|id| self.insert(id));
    }
}

impl FromIterator<u32> for BitSet {
    fn from_iter<Ids: IntoIterator<Item = u32>>(ids: Ids) -> Self {
        let mut set = Self::new();
        set.extend(ids);
        set
    }
}

impl fmt::Debug for BitSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.iter()).finish()
    }
}

/// The indexes of a word's set bits, in rising order.
pub fn indexes(mut word: u64) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros())?;
        word &= word - 1;
        Some(lowest)
    })
}

/// The masks with `size` of the lowest `width` bits set, in rising order. `size` is at least 1, and `width` under 63.
pub(crate) fn combinations(width: u32, size: u32) -> impl Iterator<Item = u64> {
    let next = |&mask: &u64| {
        // Carries the lowest run of ones up by a place, and returns the rest of that run to the bottom.
        let carried = mask + (1 << mask.trailing_zeros());
        Some(carried | (mask ^ carried) >> (mask.trailing_zeros() + 2))
    };
    std::iter::successors((size <= width).then(|| (1 << size) - 1), next).take_while(move |mask| mask >> width == 0)
}
