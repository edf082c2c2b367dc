//! The parts of a request that rule nodes out, whatever runs on them.

use hpcq_types::constraint::Constraint;
use hpcq_types::{HostList, Name, NodeShape, Reservation, Selector};
use itertools::Itertools;

use super::extras::{Extra, GpuShares};
use super::{Hardware, covers};
use crate::assign::{GpuSet, gpu_set, indexes};
use crate::catalog::Named;
use crate::model::{Node, Pinning};
use crate::reason::{Misfit, Unmatched};

/// One condition that a node must meet.
#[derive(Clone, Copy)]
pub enum NodeFilter<'a> {
    Reservation(&'a Reservation),
    Constraint(&'a Constraint),
    GpuType { model: &'a str, resource: &'a str },
    Excluded(&'a HostList),
    Architecture(&'a Name),
    ImageArchitectures(&'a [Name]),
    Volumes(&'a [Vec<Selector>]),
    Shape(NodeShape),
    Extra(&'a Extra),
    GpuShares(&'a GpuShares),
    Pinning,
}

/// A node, and what it has for the request's partition.
pub type NodeWithHardware<'a> = (&'a Node, &'a Hardware);

impl NodeFilter<'_> {
    pub fn passes(self, (node, hardware): NodeWithHardware) -> bool {
        match self {
            Self::Reservation(reservation) => covers(reservation, node),
            Self::Constraint(constraint) => constraint.matches(&|feature| node.has_feature(feature)),
            Self::GpuType { model, .. } if hardware.names_gpus => of_type(node, hardware.surveyed_gpus, model) != 0,
            // The device plugin picks the GPUs, so a type is certain only where every GPU has it.
            Self::GpuType { model, .. } if hardware.surveyed_gpus != 0 => {
                of_type(node, hardware.surveyed_gpus, model) == hardware.surveyed_gpus
            }
            Self::GpuType { model, resource } => {
                let gpus = || node.topology.gpus.iter().filter(|gpu| &*gpu.resource == resource);
                gpus().next().is_some() && gpus().all(|gpu| gpu.is_model(model))
            }
            Self::Excluded(hosts) => !node.is_among(hosts),
            Self::Architecture(name) => node.architecture() == Some(name),
            Self::ImageArchitectures(names) => names.iter().any(|name| node.architecture() == Some(name)),
            Self::Volumes(filters) => filters.iter().all(|any| any.iter().any(|it| it.matches(&node.labels))),
            Self::Shape(shape) => [
                (shape.sockets_per_node, hardware.sockets),
                (shape.cores_per_socket, hardware.cores / hardware.sockets.max(1)),
                (shape.threads_per_core, hardware.threads_per_core),
            ]
            .into_iter()
            .all(|(least, count)| least.is_none_or(|least| count >= least)),
            Self::Extra(extra) => extra.most_on(node) >= extra.count,
            Self::GpuShares(GpuShares { resource: Some(resource), model, .. }) => model
                .as_ref()
                .is_none_or(|model| NodeFilter::GpuType { model, resource }.passes((node, &hardware.counted()))),
            Self::GpuShares(shares) => most_shares((node, hardware), shares) >= shares.count,
            Self::Pinning => hardware.pinning != Pinning::None,
        }
    }

    /// What to tell a user whose job this filter leaves with no node.
    fn unmatched(self, nodes: &[NodeWithHardware]) -> Unmatched {
        match self {
            Self::Reservation(reservation) => Unmatched::Reservation(reservation.label()),
            Self::Constraint(constraint) => Unmatched::Constraint(constraint.clone()),
            Self::GpuType { model, resource } => {
                let all = || {
                    nodes.iter().flat_map(|(node, _)| {
                        let surveyed = node.survey.iter().flat_map(|survey| &survey.gpus).map(|it| &it.gpu);
                        node.topology.gpus.iter().chain(surveyed).filter(|gpu| &*gpu.resource == resource)
                    })
                };
                let present = all().filter_map(|gpu| gpu.model.as_ref()).unique().sorted().cloned().collect();
                Unmatched::GpuType { asked: model.into(), present, mixed: all().any(|gpu| gpu.is_model(model)) }
            }
            Self::Excluded(hosts) => Unmatched::Excluded(hosts.clone()),
            Self::Architecture(name) => Unmatched::Architecture(name.clone()),
            Self::ImageArchitectures(names) => Unmatched::ImageArchitectures(names.to_vec()),
            Self::Volumes(_) => Unmatched::Volumes,
            Self::Shape(shape) => Unmatched::Shape(shape),
            Self::Extra(extra) => Unmatched::Resource {
                name: extra.kind.as_ref().map_or(extra.name.clone(), |kind| format!("{}:{kind}", extra.name).into()),
                asked: extra.count,
                most: nodes.iter().map(|(node, _)| extra.most_on(node)).max().unwrap_or(0),
                for_all: extra.for_all,
            },
            Self::GpuShares(shares) => Unmatched::GpuShares {
                model: shares.model.clone(),
                asked: shares.count,
                most: nodes.iter().map(|subject| most_shares(*subject, shares)).max().unwrap_or(0),
            },
            Self::Pinning => Unmatched::Pinning,
        }
    }
}

pub fn of_type(node: &Node, gpus: GpuSet, model: &str) -> GpuSet {
    gpu_set(indexes(gpus).filter(|index| node.gpu_has_type(*index, model)))
}

fn most_shares((node, hardware): NodeWithHardware, shares: &GpuShares) -> u32 {
    let all = hardware.surveyed_gpus;
    let gpus = indexes(shares.model.as_ref().map_or(all, |model| of_type(node, all, model)));
    let gpus = gpus.filter_map(|index| node.survey.as_ref()?.gpus.get(index as usize));
    gpus.filter(|gpu| gpu.share_resource.is_some()).map(|gpu| gpu.shares).max().unwrap_or(0)
}

/// Why no node is left: the filter that no node passes, or else the one that removes the last of them.
pub fn no_match(filters: &[NodeFilter], mut nodes: Vec<NodeWithHardware>) -> Option<Misfit> {
    let blame = |filter: &NodeFilter, nodes: &[NodeWithHardware], alone| {
        let is_fatal = !nodes.iter().any(|node| filter.passes(*node));
        is_fatal.then(|| Misfit::NoMatch { part: filter.unmatched(nodes).into(), alone })
    };
    filters.iter().find_map(|filter| blame(filter, &nodes, true)).or_else(|| {
        filters.iter().find_map(|filter| {
            let misfit = blame(filter, &nodes, false);
            nodes.retain(|node| filter.passes(*node));
            misfit
        })
    })
}
