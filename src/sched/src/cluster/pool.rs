//! The nodes that a request may use, worked out once for all requests that choose nodes alike.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_slurm::constraint::Constraint;
use itertools::Itertools;

use super::hardware::outage;
use super::{Cluster, GpuResource, Hardware, Host, HostId, covers};
use crate::model::{Gpu, Name, Node, Partition, Request, Reservation};
use crate::policy::Named;
use crate::reason::{Misfit, Outage, Unmatched};

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub host: HostId,
    pub hardware: Hardware,
    pub outage: Option<Outage>,
}

pub struct Pool<'a> {
    /// Tells pools apart within one cycle.
    pub id: usize,
    pub partition: &'a Partition,
    pub reservation: Option<&'a Reservation>,
    pub gpu_resource: GpuResource,
    /// In order of host.
    pub ready: Vec<Member>,
    pub unavailable: Vec<Member>,
    /// Each sort of node once, ready or not.
    pub kinds: Vec<Hardware>,
    /// Nodes that the job must have.
    pub required: Vec<HostId>,
    /// Set if no job could use the pool, whatever its size.
    pub misfit: Option<Misfit>,
    /// Ready members that may still have a free core now. A full cluster is thus searched once in a cycle.
    pub open: RefCell<Vec<Member>>,
}

impl Pool<'_> {
    /// The reservations that keep this pool's jobs off a node.
    pub fn foreign_reservations<'h>(&self, host: &Host<'h>) -> impl Iterator<Item = &'h Reservation> {
        host.reservations.iter().copied().filter(|held| self.reservation.is_none_or(|own| own.name != held.name))
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Filter<'a> {
    partition: &'a str,
    reservation: Option<&'a str>,
    constraint: Option<&'a Constraint>,
    gpu_model: Option<&'a str>,
    required: &'a [Name],
    excluded: &'a [Name],
}

#[derive(Default)]
pub struct Pools<'a> {
    partitions: HashMap<&'a str, Vec<Member>>,
    pools: HashMap<Filter<'a>, Rc<Pool<'a>>>,
}

impl<'a> Pools<'a> {
    pub fn get(
        &mut self,
        cluster: &mut Cluster<'a>,
        partition: &'a Partition,
        reservation: Option<&'a Reservation>,
        request: &'a Request,
    ) -> Rc<Pool<'a>> {
        let filter = Filter {
            partition: &partition.name,
            reservation: reservation.map(|reservation| &*reservation.name),
            constraint: request.constraint.as_ref(),
            gpu_model: request.gpus.as_ref().and_then(|gpus| gpus.model.as_deref()),
            required: &request.required_nodes,
            excluded: &request.excluded_nodes,
        };
        if let Some(pool) = self.pools.get(&filter) {
            return pool.clone();
        }
        let gpu_resource = cluster.gpu_resource(&partition.gpu_resource);
        let node = |member: &Member| cluster.hosts[member.host].node;
        let all = self.partitions.entry(&partition.name).or_insert_with(|| members(cluster, partition));
        let mut matching = all.clone();
        let sieves = [
            reservation.map(Sieve::Reservation),
            filter.constraint.map(Sieve::Constraint),
            filter.gpu_model.map(Sieve::GpuType),
            (!filter.excluded.is_empty()).then_some(Sieve::Excluded(filter.excluded)),
        ];
        let sieves: Vec<_> = sieves.into_iter().flatten().collect();
        matching.retain(|member| sieves.iter().all(|sieve| sieve.passes(node(member), partition)));

        let mut misfit = match (all.is_empty(), matching.is_empty()) {
            (true, _) => Some(Misfit::EmptyPartition),
            (_, true) => no_match(&sieves, all.iter().map(node).collect(), partition),
            _ => None,
        };
        let mut required = Vec::new();
        for name in filter.required {
            let exact = matching.iter().find(|member| node(member).name == *name);
            match exact.or_else(|| matching.iter().find(|member| node(member).is_called(name))) {
                Some(member) => required.push(member.host),
                None => {
                    misfit = Some(Misfit::NamedNode(name.clone()));
                    break;
                }
            }
        }
        required.sort_unstable();
        required.dedup();

        let mut kinds: Vec<_> = matching.chunk_by(|a, b| a.hardware == b.hardware).map(|run| run[0].hardware).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let unavailable = matching.extract_if(.., |member| member.outage.is_some()).collect();
        let pool = Rc::new(Pool {
            id: self.pools.len(),
            partition,
            reservation,
            gpu_resource,
            open: RefCell::new(matching.clone()),
            ready: matching,
            unavailable,
            kinds,
            required,
            misfit,
        });
        self.pools.insert(filter, pool.clone());
        pool
    }
}

fn members(cluster: &Cluster, partition: &Partition) -> Vec<Member> {
    let nodes = cluster.hosts.iter().map(|host| host.node).enumerate();
    let member = |(host, node): (HostId, &Node)| Member {
        host,
        hardware: Hardware::of(node, &partition.gpu_resource, &node.foreign),
        outage: outage(node, partition),
    };
    let mut members = Vec::with_capacity(cluster.hosts.len());
    members.extend(nodes.filter(|(_, node)| partition.selector.matches(&node.labels)).map(member));
    members
}

/// A part of a request that rules nodes out.
#[derive(Clone, Copy)]
enum Sieve<'a> {
    Reservation(&'a Reservation),
    Constraint(&'a Constraint),
    GpuType(&'a str),
    Excluded(&'a [Name]),
}

impl Sieve<'_> {
    fn passes(self, node: &Node, partition: &Partition) -> bool {
        match self {
            Self::Reservation(reservation) => covers(reservation, node),
            Self::Constraint(constraint) => constraint.matches(&|feature| node.has_feature(feature)),
            // The device plugin picks the GPUs, so a type is certain only where every GPU has it.
            Self::GpuType(model) => {
                gpus(node, partition).next().is_some() && gpus(node, partition).all(|gpu| gpu.is_model(model))
            }
            Self::Excluded(names) => !names.iter().any(|name| node.is_called(name)),
        }
    }

    fn unmatched(self, nodes: &[&Node], partition: &Partition) -> Unmatched {
        match self {
            Self::Reservation(reservation) => Unmatched::Reservation(reservation.label()),
            Self::Constraint(constraint) => Unmatched::Constraint(constraint.clone()),
            Self::GpuType(model) => {
                let all = || nodes.iter().flat_map(|node| gpus(node, partition));
                let present = all().filter_map(|gpu| gpu.model.as_ref()).unique().sorted().cloned().collect();
                Unmatched::GpuType { asked: model.into(), present, mixed: all().any(|gpu| gpu.is_model(model)) }
            }
            Self::Excluded(names) => Unmatched::Excluded(names.to_vec()),
        }
    }
}

fn gpus<'n>(node: &'n Node, partition: &'n Partition) -> impl Iterator<Item = &'n Gpu> {
    node.topology.gpus.iter().filter(|gpu| gpu.resource == partition.gpu_resource)
}

/// The sieve that no node passes, or else the one that takes the last of them.
fn no_match(sieves: &[Sieve], mut nodes: Vec<&Node>, partition: &Partition) -> Option<Misfit> {
    let blame = |sieve: &Sieve, nodes: &[&Node], alone| {
        let is_fatal = !nodes.iter().any(|node| sieve.passes(node, partition));
        is_fatal.then(|| Misfit::NoMatch { part: sieve.unmatched(nodes, partition).into(), alone })
    };
    sieves.iter().find_map(|sieve| blame(sieve, &nodes, true)).or_else(|| {
        sieves.iter().find_map(|sieve| {
            let misfit = blame(sieve, &nodes, false);
            nodes.retain(|node| sieve.passes(node, partition));
            misfit
        })
    })
}
