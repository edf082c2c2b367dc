//! Sets of small numbers: an array's tasks, CPUs, GPUs.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, RangeInclusive, Sub};
use std::sync::Arc;

use derive_more::Display;
use itertools::Itertools;
use range_set_blaze::{CheckSortedDisjoint, RangeSetBlaze, SortedDisjoint};

/// Kept and displayed as Slurm writes it, such as `1-3,10-14:2,20`. So `0-199998:2` takes no more memory than `0-9`. A
/// clone shares that memory.
///
/// Equal sets have equal runs, because every set is built by [`IndexSet::from_ranges`].
#[derive(Clone, Default, Display, PartialEq, Eq, Hash)]
#[display("{}", _0.iter().join(","))]
pub struct IndexSet(Arc<[Run]>);

/// `first-last:step`. A step above 1 joins at least three indexes.
#[derive(Clone, Copy, Display, PartialEq, Eq, Hash)]
#[display("{}", match step {
    _ if first == last => first.to_string(),
    1 => format!("{first}-{last}"),
    _ => format!("{first}-{last}:{step}"),
})]
struct Run {
    first: u32,
    last: u32,
    step: u32,
}

impl Run {
    fn of(range: RangeInclusive<u32>) -> Self {
        Self { first: *range.start(), last: *range.end(), step: 1 }
    }

    fn is_lone(self) -> bool {
        self.first == self.last
    }

    fn ranges(self) -> impl Iterator<Item = RangeInclusive<u32>> + Clone {
        let (width, last_start) = if self.step == 1 { (self.last - self.first, self.first) } else { (0, self.last) };
        (self.first..=last_start).step_by(self.step as usize).map(move |start| start..=start + width)
    }
}

impl IndexSet {
    pub fn new() -> Self {
        Self::default()
    }

    /// The ranges must rise, and must not touch.
    fn from_ranges(ranges: impl Iterator<Item = RangeInclusive<u32>>) -> Self {
        let mut runs = Vec::<Run>::new();
        for next in ranges.map(Run::of) {
            let follows = |run: &Run, step: u32| next.is_lone() && next.first - run.last == step;
            match &mut runs[..] {
                [.., run] if run.step > 1 && follows(run, run.step) => run.last = next.last,
                [.., one, two] if one.is_lone() && two.is_lone() && follows(two, two.first - one.first) => {
                    *one = Run { first: one.first, last: next.last, step: two.first - one.first };
                    runs.pop();
                }
                _ => runs.push(next),
            }
        }
        if runs.is_empty() { Self::new() } else { Self(runs.into()) }
    }

    /// Reads the kernel's form for CPUs and NUMA nodes, such as `0-3,8`, with ids up to 65535.
    pub fn from_kernel_list(text: &str) -> Option<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
            (first <= last).then(|| u32::from(first)..=u32::from(last))
        };
        if text.is_empty() { Some(Self::new()) } else { text.split(',').map(range).collect() }
    }

    /// Prints the kernel's form, which has no steps.
    pub fn kernel_list(&self) -> String {
        self.ranges().map(Run::of).join(",")
    }

    /// Each unbroken range, in order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> + Clone {
        self.0.iter().flat_map(|run| run.ranges())
    }

    fn sorted(&self) -> impl SortedDisjoint<u32> {
        CheckSortedDisjoint::new(self.ranges().fuse())
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone {
        self.0.iter().flat_map(|run| (0..=(run.last - run.first) / run.step).map(|place| run.first + place * run.step))
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|run| u64::from((run.last - run.first) / run.step) + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many items its text has, which its memory follows.
    pub fn items(&self) -> usize {
        self.0.len()
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|run| run.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|run| run.last)
    }

    pub fn contains(&self, index: u32) -> bool {
        let run = self.0.get(self.0.partition_point(|run| run.last < index));
        run.is_some_and(|run| run.first <= index && (index - run.first).is_multiple_of(run.step))
    }

    /// How many of its indexes are lower.
    pub fn count_below(&self, index: u32) -> u64 {
        let below = |run: &Run| u64::from((run.last.min(index - 1) - run.first) / run.step) + 1;
        self.0.iter().take_while(|run| run.first < index).map(below).sum()
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.is_empty() || other.is_empty() || self.sorted().intersection(other.sorted()).next().is_none()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self == other || self.sorted().difference(other.sorted()).next().is_none()
    }

    /// Returns whether it was absent. This copies the set, so collect many indexes instead.
    pub fn insert(&mut self, index: u32) -> bool {
        let is_new = !self.contains(index);
        if is_new {
            self.change_near(index, Self::union);
        }
        is_new
    }

    /// Returns whether it was present.
    pub fn remove(&mut self, index: u32) -> bool {
        let is_present = self.contains(index);
        if is_present {
            self.change_near(index, Self::difference);
        }
        is_present
    }

    /// No step reaches across a range of two or more, so only the runs between two such ranges are built again.
    fn change_near(&mut self, index: u32, change: fn(&Self, &Self) -> Self) {
        let (runs, place) = (&self.0, self.0.partition_point(|run| run.last < index));
        let is_border = |run: &Run| {
            run.step == 1
                && run.first < run.last
                && (run.last < index.saturating_sub(1) || run.first > index.saturating_add(1))
        };
        let start = runs[..place].iter().rposition(is_border).map_or(0, |border| border + 1);
        let end = runs[place..].iter().position(is_border).map_or(runs.len(), |border| place + border);
        let middle = change(&Self(runs[start..end].into()), &Self::from([index]));
        self.0 = [&runs[..start], &middle.0, &runs[end..]].concat().into();
    }

    fn union(&self, other: &Self) -> Self {
        match (self.is_empty(), other.is_empty() || self == other) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Self::from_ranges(self.sorted().union(other.sorted())),
        }
    }

    fn intersection(&self, other: &Self) -> Self {
        match (self.is_empty() || self == other, other.is_empty()) {
            (true, _) => self.clone(),
            (_, true) => Self::new(),
            _ => Self::from_ranges(self.sorted().intersection(other.sorted())),
        }
    }

    fn difference(&self, other: &Self) -> Self {
        match (self.is_empty() || other.is_empty(), self == other) {
            (true, _) => self.clone(),
            (_, true) => Self::new(),
            _ => Self::from_ranges(self.sorted().difference(other.sorted())),
        }
    }
}

/// An operator for sets and for references to them, on either side.
macro_rules! operator {
    ($name:ident, $method:ident, $operation:ident) => {
        impl<Other: Borrow<IndexSet>> $name<Other> for &IndexSet {
            type Output = IndexSet;

            fn $method(self, other: Other) -> IndexSet {
                self.$operation(other.borrow())
            }
        }

        impl<Other: Borrow<IndexSet>> $name<Other> for IndexSet {
            type Output = IndexSet;

            fn $method(self, other: Other) -> IndexSet {
                self.$operation(other.borrow())
            }
        }
    };
}

operator!(BitOr, bitor, union);
operator!(BitAnd, bitand, intersection);
operator!(Sub, sub, difference);

impl<Other: Borrow<IndexSet>> BitOrAssign<Other> for IndexSet {
    fn bitor_assign(&mut self, other: Other) {
        *self = self.union(other.borrow());
    }
}

impl FromIterator<u32> for IndexSet {
    fn from_iter<Indexes: IntoIterator<Item = u32>>(indexes: Indexes) -> Self {
        Self::from_ranges(RangeSetBlaze::from_iter(indexes).into_ranges())
    }
}

impl FromIterator<RangeInclusive<u32>> for IndexSet {
    fn from_iter<Ranges: IntoIterator<Item = RangeInclusive<u32>>>(ranges: Ranges) -> Self {
        Self::from_ranges(RangeSetBlaze::from_iter(ranges).into_ranges())
    }
}

impl Extend<u32> for IndexSet {
    fn extend<Indexes: IntoIterator<Item = u32>>(&mut self, indexes: Indexes) {
        *self |= Self::from_iter(indexes);
    }
}

impl<const COUNT: usize> From<[u32; COUNT]> for IndexSet {
    fn from(indexes: [u32; COUNT]) -> Self {
        indexes.into_iter().collect()
    }
}

impl IntoIterator for IndexSet {
    type Item = u32;
    type IntoIter = std::vec::IntoIter<u32>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter().collect::<Vec<_>>().into_iter()
    }
}

impl fmt::Debug for IndexSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{self}]")
    }
}
