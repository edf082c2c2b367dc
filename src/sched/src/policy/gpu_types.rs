//! How many GPUs of one type a job holds. That follows from its nodes, so a job that names no type evades no limit.

use foldhash::HashMap;
use hpcq_kubelet::indexes;
use hpcq_types::{Name, Share};

use crate::cluster::{Member, Pool};
use crate::model::{Node, Snapshot};
use crate::shape::Shape;

/// How many of the shares' GPUs may be of this type.
pub fn held(snapshot: &Snapshot, shares: &[Share], model: &str) -> u64 {
    let with_gpus = shares.iter().filter(|share| share.gpus_for_limits() > 0);
    with_gpus.filter_map(|share| Some(held_on(snapshot.nodes.get(&share.node)?, share, model))).sum()
}

/// Where a vendor's plugin picks among GPUs of several types, as many count as could be of this one.
pub fn held_on(node: &Node, share: &Share, model: &str) -> u64 {
    let (all, resource) = (u64::from(share.gpus_for_limits()), share.gpu_resource.as_deref());
    if resource.is_some_and(|resource| names_type(resource, model)) {
        return all;
    }
    let is_named = share.exact_gpus || share.gpu_shares > 0;
    if let Some(layout) = share.layout.as_ref().filter(|layout| is_named && !layout.gpus.is_empty()) {
        return layout.gpus.iter().filter(|index| node.gpu_has_type(*index, model)).count() as u64;
    }
    let is_its_kind = |own: &Name| resource.is_none_or(|resource| **own == *resource);
    let labelled = node.topology.gpus.iter().filter(|gpu| is_its_kind(&gpu.resource) && gpu.is_model(model));
    let reported = node.reported_gpus().iter().filter(|it| is_its_kind(&it.gpu.resource) && it.gpu.is_model(model));
    all.min(labelled.count().max(reported.count()) as u64)
}

/// Whether a vendor's resource is that of a type, as `nvidia.com/mig-1g.5gb` is of `1g.5gb`.
fn names_type(resource: &str, model: &str) -> bool {
    let name = resource.rsplit('/').next().unwrap_or(resource);
    let instance = name.strip_prefix("mig-").map(|profile| profile == model || name == model);
    instance.unwrap_or_else(|| name.split_once('.').is_some_and(|(_, kind)| kind == model))
}

/// Which pools offer only GPUs of some type, worked out once in a cycle.
#[derive(Default)]
pub struct UniformPools(HashMap<(usize, Name), bool>);

impl UniformPools {
    /// How many GPUs of this type a job holds wherever it runs.
    pub fn least(&mut self, shape: &Shape, model: &Name) -> u64 {
        if !shape.parts.is_empty() {
            return shape.parts.iter().map(|part| self.least(part, model)).sum();
        }
        let (gpus, pool) = (shape.extent().least.gpus, &shape.pool);
        let is_certain =
            gpus > 0 && *self.0.entry((pool.id, model.clone())).or_insert_with(|| offers_only(pool, model));
        if is_certain { gpus } else { 0 }
    }
}

fn offers_only(pool: &Pool, model: &str) -> bool {
    let has_only = |Member { node, hardware, .. }: &Member| match hardware.reported_gpus {
        0 => node.topology.gpus.iter().filter(|gpu| gpu.resource == *pool.gpu_name).all(|gpu| gpu.is_model(model)),
        _ => indexes(hardware.eligible_gpus).all(|index| node.gpu_has_type(index, model)),
    };
    let mut with_gpus = pool.ready.iter().chain(&pool.unavailable).filter(|it| it.hardware.gpus > 0).peekable();
    with_gpus.peek().is_some() && (names_type(pool.gpu_name, model) || with_gpus.all(has_only))
}
