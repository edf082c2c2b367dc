//! What jobs hold of each thing that limits count, and the bounds on those.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use hpcq_types::{Amounts, GroupLimits, Name, Share};

use crate::model::{Gpu, Node, Snapshot};

#[derive(Clone, Copy, Display, PartialEq, Eq, PartialOrd, Ord)]
#[display(rename_all = "lowercase")]
pub(super) enum Unit<'a> {
    Nodes,
    Cores,
    #[display("CPUs")]
    Cpus,
    #[display("GPUs")]
    Gpus,
    #[display("GPUs of type {_0}")]
    GpusOf(&'a str),
    Bytes,
    Tasks,
    #[display("running jobs")]
    RunningJobs,
}

pub(super) type Bounds<'a> = BTreeMap<Unit<'a>, u64>;

pub(super) fn bounds_of(amounts: &Amounts) -> Bounds<'_> {
    let Amounts { nodes, cores, cpus, gpus, memory_bytes, tasks, ref gpus_by_type } = *amounts;
    let plain = [
        (Unit::Nodes, nodes),
        (Unit::Cores, cores),
        (Unit::Cpus, cpus),
        (Unit::Gpus, gpus),
        (Unit::Bytes, memory_bytes),
        (Unit::Tasks, tasks),
    ];
    let typed = gpus_by_type.iter().map(|(model, most)| (Unit::GpusOf(model), *most));
    plain.into_iter().filter_map(|(unit, bound)| Some((unit, bound?))).chain(typed).collect()
}

pub(super) fn group_bounds_of(limits: &GroupLimits) -> Bounds<'_> {
    let mut bounds = bounds_of(&limits.amounts);
    bounds.extend(limits.running_jobs.map(|most| (Unit::RunningJobs, most)));
    bounds
}

/// Of each unit, the bound of the first that has one.
pub(super) fn nearest<'a>(levels: impl Iterator<Item = Bounds<'a>>) -> Bounds<'a> {
    levels.fold(Bounds::new(), |nearer, mut further| {
        further.extend(nearer);
        further
    })
}

/// What some jobs hold together.
#[derive(Default)]
pub(super) struct Tally<'a> {
    nodes: BTreeSet<&'a Name>,
    amounts: BTreeMap<Unit<'a>, u64>,
}

impl<'a> Tally<'a> {
    /// Adds what one job has of a unit. Returns how much that is, and the new total.
    pub(super) fn add(&mut self, snapshot: &Snapshot, unit: Unit<'a>, shares: &'a [Share]) -> (u64, u64) {
        let sum = |amount: &dyn Fn(&Share) -> u64| shares.iter().map(amount).fold(0, u64::saturating_add);
        let added = match unit {
            Unit::Nodes => shares.iter().filter(|share| self.nodes.insert(&share.node)).count() as u64,
            Unit::Cores => sum(&|share| share.cores.into()),
            Unit::Cpus => sum(&|share| share.cpus_asked.into()),
            Unit::Gpus => sum(&gpus),
            Unit::GpusOf(model) => {
                sum(&|share| snapshot.nodes.get(&share.node).map_or(0, |node| gpus_of_type(node, share, model)))
            }
            Unit::Bytes => sum(&|share| share.memory_bytes),
            Unit::Tasks => sum(&|share| share.tasks.into()),
            Unit::RunningJobs => 1,
        };
        let total = self.amounts.entry(unit).or_default();
        *total = total.saturating_add(added);
        (added, *total)
    }
}

fn gpus(share: &Share) -> u64 {
    share.gpus.max(share.gpu_shares.min(1)).into()
}

/// The most of a share's GPUs that could be of the type.
fn gpus_of_type(node: &Node, share: &Share, model: &str) -> u64 {
    let resource = share.gpu_resource.as_deref();
    let kind = resource.and_then(|name| name.split_once('/')).map_or("", |(_, kind)| kind);
    let is_by_resource = match kind.strip_prefix("mig-") {
        Some(profile) => [kind, profile].contains(&model),
        None => kind.split_once('.').is_some_and(|(_, name)| name == model),
    };
    let named = share.layout.iter().filter(|_| share.exact_gpus || share.gpu_shares > 0).flat_map(|it| it.gpus.iter());
    let named: Vec<_> = named.collect();
    let could_be = |gpu: &&Gpu| gpu.is_model(model) && resource.is_none_or(|name| name == &*gpu.resource);
    let most = match named.as_slice() {
        _ if is_by_resource => usize::MAX,
        [] => {
            let reported = node.reported_gpus().iter().map(|it| &it.gpu).filter(could_be).count();
            reported.max(node.topology.gpus.iter().filter(could_be).count())
        }
        indexes => indexes.iter().filter(|index| node.gpu_has_type(**index, model)).count(),
    };
    gpus(share).min(most as u64)
}
