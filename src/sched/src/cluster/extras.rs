//! What a share needs besides CPUs, memory and GPUs: scratch space, generic resources, and those that its partition gives every pod.

use hpcq_types::{GRES_LABEL_PREFIX, Gres, Name, Partition, Share};

use super::timeline::TMP;
use super::{Member, View};
use crate::model::Node;
use crate::number::to_u32;
use crate::reason::Misfit;

/// An amount of one counted resource that a share needs.
#[derive(Clone, Debug)]
pub struct Extra {
    /// The generic resource's name, or else the device plugin's.
    pub name: Name,
    pub kind: Option<Name>,
    /// Its extended resource. Without one, node labels count it.
    resource: Option<Name>,
    pub count: u64,
    consumed: bool,
    /// Its partition asks for it, not the job.
    pub for_all: bool,
}

/// Parts of one GPU on each node.
#[derive(Clone, Debug)]
pub struct GpuShares {
    pub name: Name,
    pub count: u32,
    pub model: Option<Name>,
    /// A vendor's. Without one, hpcq's device plugin gives them.
    pub resource: Option<Name>,
}

#[derive(Default)]
pub struct Extras {
    pub counted: Vec<Extra>,
    pub gpu_shares: Option<GpuShares>,
    pub tmp_bytes: u64,
}

impl Extras {
    pub fn new(partition: &Partition, gres: &[Gres], tmp_bytes: u64) -> Result<Self, Misfit> {
        let plain = |name: &Name, resource: &Name, count, for_all| {
            let resource = Some(resource.clone());
            Extra { name: name.clone(), kind: None, resource, count, consumed: true, for_all }
        };
        let for_all = partition.pod_resources.iter().map(|(name, count)| plain(name, name, (*count).into(), true));
        let mut extras = Self { counted: for_all.collect(), gpu_shares: None, tmp_bytes };
        for Gres { name, kind, count } in gres.iter().filter(|gres| gres.count > 0).cloned() {
            let Some(known) = partition.generic_resources.iter().find(|known| known.name == name) else {
                let known = partition.generic_resources.iter().map(|known| known.name.clone()).collect();
                return Err(Misfit::UnknownGres { name, known });
            };
            let resource = known.resource.clone();
            if !known.shares_gpu {
                extras.counted.push(Extra { name, kind, resource, count, consumed: known.consumed, for_all: false });
                continue;
            }
            extras.counted.extend(resource.iter().map(|resource| plain(&name, resource, count, false)));
            let shares = GpuShares { name, count: to_u32(count), model: kind, resource };
            if let Some(first) = extras.gpu_shares.replace(shares) {
                return Err(Misfit::GpusAndShares(first.name));
            }
        }
        extras.counted.retain(|extra| extra.count > 0);
        Ok(extras)
    }

    /// Adds them to a share. `None` unless the node has them all free.
    pub fn take(&self, &Member { host, node, .. }: &Member, view: View, share: &mut Share) -> Option<()> {
        if self.tmp_bytes > 0 {
            let foreign = if view.without_foreign { 0 } else { node.foreign.tmp_bytes };
            let taken = view.peak_of(host, TMP).saturating_add(foreign);
            (self.tmp_bytes <= node.allocatable.tmp_bytes.saturating_sub(taken)).then_some(())?;
            share.tmp_bytes = self.tmp_bytes;
        }
        for extra in self.counted.iter().filter(|extra| extra.consumed) {
            let has_room = |name: &str, available: u64, own: u64| {
                view.peak_of(host, name).saturating_add(own).saturating_add(extra.count) <= available
            };
            if let Some(resource) = &extra.resource {
                let foreign = if view.without_foreign { 0 } else { node.foreign.count_of(resource) };
                let own = share.resources.entry(resource.clone()).or_default();
                has_room(resource, extra.most_on(node).saturating_sub(foreign.into()), (*own).into()).then_some(())?;
                *own += to_u32(extra.count);
            } else {
                let own = |label: &str| share.counts.get(&label[GRES_LABEL_PREFIX.len()..]).copied().unwrap_or(0);
                let (label, _) =
                    extra.labels(node).find(|(label, available)| has_room(label, *available, own(label)))?;
                *share.counts.entry(label[GRES_LABEL_PREFIX.len()..].into()).or_default() += extra.count;
            }
        }
        Some(())
    }

    pub fn are_free(&self, member: &Member, view: View) -> bool {
        self.counted.is_empty() && self.tmp_bytes == 0 || self.take(member, view, &mut Share::default()).is_some()
    }
}

impl Extra {
    /// The most that one job could have.
    pub fn most_on(&self, node: &Node) -> u64 {
        match &self.resource {
            // A device plugin knows no types, so a label says which the node has.
            Some(_) if self.kind.is_some() && self.labels(node).next().is_none() => 0,
            Some(resource) => node.allocatable.count_of(resource).into(),
            None => self.labels(node).map(|(_, available)| available).max().unwrap_or(0),
        }
    }

    /// The node's labels that could supply it, with their counts. A request without a type takes any one type.
    fn labels<'n>(&self, node: &'n Node) -> impl Iterator<Item = (&'n str, u64)> {
        node.labels.iter().filter_map(|(label, value)| {
            let rest = label.strip_prefix(GRES_LABEL_PREFIX)?.strip_prefix(&*self.name)?;
            let kind = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
            let serves = self.kind.as_ref().is_none_or(|own| kind.is_some_and(|kind| kind.eq_ignore_ascii_case(own)));
            serves.then(|| (&**label, hpcq_types::gres_count(value).unwrap_or(0)))
        })
    }
}
