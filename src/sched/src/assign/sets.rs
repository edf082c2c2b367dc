//! CPUs and GPUs as sets of bits.

use hpcq_kubelet::BitSet;
use hpcq_types::IndexSet;

/// A bit for each GPU's index. On a node with more than 64 GPUs, they are only counted.
pub type GpuSet = u64;

pub fn gpu_set(indexes: impl IntoIterator<Item = u32>) -> GpuSet {
    indexes.into_iter().filter_map(|index| GpuSet::checked_shl(1, index)).fold(0, |set, bit| set | bit)
}

/// The indexes in a set, lowest first.
pub fn indexes(mut set: GpuSet) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(lowest)
    })
}

pub fn cpu_set(ids: &IndexSet) -> BitSet {
    // No kernel has such ids, and a bit set is as large as its highest.
    ids.iter().take_while(|id| *id < 1 << 16).collect()
}
