//! The nodes that a request may use, worked out once for all requests that choose nodes alike.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_slurm::constraint::Constraint;

use super::hardware::outage;
use super::{Cluster, GpuResource, Hardware, Host, HostId, covers};
use crate::model::{Name, Node, Partition, Request, Reservation};
use crate::reason::{Misfit, Outage};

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
        matching.retain(|member| {
            reservation.is_none_or(|reservation| covers(reservation, node(member)))
                && filter.allows(node(member), &partition.gpu_resource)
        });

        let mut misfit = match (all.is_empty(), matching.is_empty()) {
            (true, _) => Some(Misfit::EmptyPartition),
            (_, true) => Some(Misfit::NoMatch),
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

impl Filter<'_> {
    fn allows(&self, node: &Node, gpu_resource: &str) -> bool {
        // The device plugin picks the GPUs, so a type is certain only where every GPU has it.
        let has_model = |model| {
            let mut gpus = node.topology.gpus.iter().filter(|gpu| &*gpu.resource == gpu_resource).peekable();
            gpus.peek().is_some() && gpus.all(|gpu| gpu.is_model(model))
        };
        self.constraint.is_none_or(|constraint| constraint.matches(&|feature| node.has_feature(feature)))
            && self.gpu_model.is_none_or(has_model)
            && !self.excluded.iter().any(|name| node.is_called(name))
    }
}
