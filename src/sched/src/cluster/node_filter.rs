//! The parts of a request that rule nodes out, whatever runs on them.

use hpcq_kubelet::indexes;
use hpcq_types::constraint::Constraint;
use hpcq_types::{
    GpuCount, Gres, HostList, Name, NodeRules, NodeShape, Partition, Request, Reservation, Selector, Specialized,
    Strictness,
};
use itertools::Itertools;

use super::extras::{Extras, GpuShares};
use super::{Member, SetRules, Tenant, covers};
use crate::assign::{GpuSet, gpu_set};
use crate::catalog::Named;
use crate::model::{Node, Pinning};
use crate::reason::{Misfit, Unmatched};

/// All of a request that bears on its choice of nodes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeCriteria<'a> {
    excluded: Option<&'a HostList>,
    architecture: Option<&'a Name>,
    image_architectures: &'a [Name],
    volumes: &'a [Vec<Selector>],
    level: Option<&'a Name>,
    needs_pinning: bool,
    pub(super) tenant: Tenant<'a>,
    tmp_bytes: u64,
    pub(super) specialized: Option<Specialized>,
    pub(super) constraint: Option<&'a Constraint>,
    /// Only if it has rules for its nodes as a set.
    pub(super) rules: Option<&'a NodeRules>,
    pub(super) gpu_types: &'a [(Name, u32)],
    pub(super) gpu_model: Option<&'a str>,
    /// The most GPUs of a type that a job may have, where it asks for enough to exceed that.
    pub(super) gpu_caps: Vec<(Name, u64)>,
    has_gpus: bool,
    gres: &'a [Gres],
    shape: NodeShape,
    pub(super) required: Option<&'a HostList>,
    /// `required` has each task's node.
    pub(super) is_arbitrary: bool,
    /// In place of `required`, if the job names more nodes than it takes.
    pub(super) among: Option<&'a HostList>,
}

impl<'a> NodeCriteria<'a> {
    /// What holds for every part of a job.
    pub fn common(request: &'a Request, partition: &'a Partition, tenant: Tenant<'a>) -> Self {
        let (own, default) = (&request.locality, &partition.defaults.locality);
        Self {
            excluded: Some(&request.excluded_nodes).filter(|hosts| !hosts.is_empty()),
            architecture: request.architecture.as_ref(),
            image_architectures: if request.has_image { &[] } else { &partition.defaults.architectures },
            volumes: &request.node_filters,
            level: own.level.as_ref().or(default.level.as_ref()),
            needs_pinning: own.node.or(default.node) == Some(Strictness::Required),
            tenant,
            tmp_bytes: request.tmp.unwrap_or(0),
            specialized: request.specialized,
            ..Self::default()
        }
    }

    /// With `prefers`, the features that the part prefers take the place of its constraint.
    pub fn for_part(self, part: &'a Request, prefers: bool, gpu_caps: &[(Name, u64)]) -> Self {
        let constraint = part.rules.prefer.as_ref().filter(|_| prefers).or(part.constraint.as_ref());
        let has_rules = SetRules::are_needed_by(&part.rules) || constraint.is_some_and(|it| it.joint_part().is_some());
        let (named, is_arbitrary) = (&part.required_nodes, !part.rules.task_nodes.is_empty());
        let most = part.nodes.map_or(u32::MAX, |range| range.max).min(part.tasks.unwrap_or(u32::MAX)) as usize;
        let names_more = !is_arbitrary && named.len() > most && named.names().unique().nth(most).is_some();
        let could_exceed = |most: u64| match part.gpu_count() {
            Some(GpuCount::Total(count) | GpuCount::PerNode(count)) => u64::from(count) > most,
            Some(_) => true,
            None => most == 0 && !part.gres.is_empty(),
        };
        let NodeShape { sockets_per_node, cores_per_socket, threads_per_core, .. } = part.shape;
        Self {
            constraint,
            rules: has_rules.then_some(&part.rules),
            gpu_types: &part.gpu_types,
            gpu_model: part.gpus.as_ref().and_then(|gpus| gpus.model.as_deref()),
            gpu_caps: gpu_caps.iter().filter(|(_, most)| could_exceed(*most)).cloned().collect(),
            has_gpus: !part.gres.is_empty() && part.gpu_count().is_some(),
            gres: &part.gres,
            shape: NodeShape { sockets_per_node, cores_per_socket, threads_per_core, ..NodeShape::default() },
            required: Some(named).filter(|hosts| !hosts.is_empty() && !names_more),
            is_arbitrary,
            among: names_more.then_some(named),
            ..self
        }
    }

    /// The request's other resources, or the mistake in it that no node could mend.
    pub(super) fn extras(&self, partition: &Partition, labels: &[Name]) -> Result<Extras, Misfit> {
        if let Some(level) = self.level.filter(|level| !labels.contains(level)) {
            return Err(Misfit::UnknownLevel { name: level.clone(), known: labels.into() });
        }
        let extras = Extras::new(partition, self.gres, self.tmp_bytes)?;
        match &extras.gpu_shares {
            Some(shares) if self.has_gpus => Err(Misfit::GpusAndShares(shares.name.clone())),
            _ => Ok(extras),
        }
    }

    /// Applies each condition in turn, with what to tell a user whom it leaves with no node.
    pub(super) fn filter(&self, nodes: &mut Matches, reservation: Option<&Reservation>, gpu: &str, extras: &Extras) {
        if let Some(held) = reservation {
            nodes.keep(|it| covers(held, it.node), |_| Unmatched::Reservation(held.label()));
        }
        if let Some(wanted) = self.constraint {
            let passes = |it: &Member| wanted.matches(&|feature| it.node.has_feature(feature));
            nodes.keep(passes, |_| Unmatched::Constraint(wanted.clone()));
        }
        if let Some(model) = self.gpu_model {
            nodes.keep(|it| has_gpu_type(it, gpu, model), |members| unmatched_gpu_type(members, gpu, model));
        }
        if !self.gpu_types.is_empty() {
            let has_all = |Member { node, hardware, .. }: &Member| {
                hardware.names_gpus
                    && self.gpu_types.iter().all(|(model, _)| of_type(node, hardware.reported_gpus, model) != 0)
            };
            nodes.keep(has_all, |_| {
                Unmatched::GpuTypes(self.gpu_types.iter().map(|(model, _)| model.clone()).collect())
            });
        }
        if let Some(hosts) = self.among {
            nodes.keep(|it| it.node.is_among(hosts), |_| Unmatched::Named(hosts.clone()));
        }
        if self.tmp_bytes > 0 {
            let most = |all: &[Member]| all.iter().map(|it| it.node.allocatable.tmp_bytes).max().unwrap_or(0);
            let unmatched = |all: &[Member]| Unmatched::Tmp { asked: self.tmp_bytes, most: most(all) };
            nodes.keep(|it| it.node.allocatable.tmp_bytes >= self.tmp_bytes, unmatched);
        }
        if let Some(hosts) = self.excluded {
            nodes.keep(|it| !it.node.is_among(hosts), |_| Unmatched::Excluded(hosts.clone()));
        }
        if let Some(name) = self.architecture {
            nodes.keep(|it| it.node.architecture() == Some(name), |_| Unmatched::Architecture(name.clone()));
        }
        if let names @ [_, ..] = self.image_architectures {
            let passes = |it: &Member| names.iter().any(|name| it.node.architecture() == Some(name));
            nodes.keep(passes, |_| Unmatched::ImageArchitectures(names.to_vec()));
        }
        if !self.volumes.is_empty() {
            let reaches = |it: &Member, any: &[Selector]| any.iter().any(|one| one.matches(&it.node.labels));
            nodes.keep(|it| self.volumes.iter().all(|volume| reaches(it, volume)), |_| Unmatched::Volumes);
        }
        if self.shape != NodeShape::default() {
            nodes.keep(|it| has_shape(it, self.shape), |_| Unmatched::Shape(self.shape));
        }
        if let Some(shares @ GpuShares { count, model, resource, .. }) = &extras.gpu_shares {
            let passes = |it: &Member| match resource {
                Some(resource) => model.as_ref().is_none_or(|model| all_gpus_are(it.node, resource, model)),
                None => most_shares(it, shares) >= *count,
            };
            let most = |members: &[Member]| members.iter().map(|it| most_shares(it, shares)).max().unwrap_or(0);
            nodes.keep(passes, |all| Unmatched::GpuShares { model: model.clone(), asked: *count, most: most(all) });
        }
        if self.needs_pinning {
            nodes.keep(|it| it.hardware.pinning != Pinning::None, |_| Unmatched::Pinning);
        }
        for extra in &extras.counted {
            let unmatched = |members: &[Member]| Unmatched::Resource {
                name: extra.kind.as_ref().map_or(extra.name.clone(), |kind| format!("{}:{kind}", extra.name).into()),
                asked: extra.count,
                most: members.iter().map(|it| extra.most_on(it.node)).max().unwrap_or(0),
                for_all: extra.for_all,
            };
            nodes.keep(|it| extra.most_on(it.node) >= extra.count, unmatched);
        }
    }
}

/// A partition's nodes, and those of them that meet every condition so far.
pub struct Matches<'m, 'a> {
    pub all: &'m [Member<'a>],
    pub left: Vec<Member<'a>>,
    /// Why none is left: the first condition that no node meets, or else the one that removed the last of them.
    pub misfit: Option<Misfit>,
}

impl Matches<'_, '_> {
    fn keep(&mut self, passes: impl Fn(&Member) -> bool, unmatched: impl Fn(&[Member]) -> Unmatched) {
        let kept: Vec<_> = self.left.iter().filter(|member| passes(member)).copied().collect();
        if kept.is_empty() && !matches!(self.misfit, Some(Misfit::NoMatch { alone: true, .. })) {
            let alone = !self.all.iter().any(passes);
            if alone || self.misfit.is_none() {
                let part = unmatched(if alone { self.all } else { &self.left }).into();
                self.misfit = Some(Misfit::NoMatch { part, alone });
            }
        }
        self.left = kept;
    }
}

fn has_shape(Member { hardware, .. }: &Member, least: NodeShape) -> bool {
    Some(hardware.sockets) >= least.sockets_per_node
        && Some(hardware.cores / hardware.sockets.max(1)) >= least.cores_per_socket
        && Some(hardware.threads_per_core) >= least.threads_per_core
}

/// Where a device plugin picks the GPUs, a type is certain only if every GPU has it.
fn has_gpu_type(Member { node, hardware, .. }: &Member, resource: &str, model: &str) -> bool {
    match hardware.reported_gpus {
        0 => all_gpus_are(node, resource, model),
        gpus if hardware.names_gpus => of_type(node, gpus, model) != 0,
        gpus => of_type(node, gpus, model) == gpus,
    }
}

fn all_gpus_are(node: &Node, resource: &str, model: &str) -> bool {
    let mut gpus = node.topology.gpus.iter().filter(|gpu| &*gpu.resource == resource).peekable();
    gpus.peek().is_some() && gpus.all(|gpu| gpu.is_model(model))
}

fn unmatched_gpu_type(members: &[Member], resource: &str, model: &str) -> Unmatched {
    let nodes = members.iter().map(|member| member.node);
    let gpus = nodes.flat_map(|node| node.topology.gpus.iter().chain(node.reported_gpus().iter().map(|it| &it.gpu)));
    let mut gpus = gpus.filter(|gpu| &*gpu.resource == resource);
    let present = gpus.clone().filter_map(|gpu| gpu.model.as_ref()).unique().sorted().cloned().collect();
    Unmatched::GpuType { asked: model.into(), present, mixed: gpus.any(|gpu| gpu.is_model(model)) }
}

pub fn of_type(node: &Node, gpus: GpuSet, model: &str) -> GpuSet {
    gpu_set(indexes(gpus).filter(|index| node.gpu_has_type(*index, model)))
}

fn most_shares(Member { node, hardware, .. }: &Member, shares: &GpuShares) -> u32 {
    let all = hardware.reported_gpus;
    let gpus = indexes(shares.model.as_ref().map_or(all, |model| of_type(node, all, model)));
    let gpus = gpus.filter_map(|index| node.reported_gpus().get(index as usize));
    gpus.filter(|gpu| gpu.share_resource.is_some()).map(|gpu| gpu.shares).max().unwrap_or(0)
}
