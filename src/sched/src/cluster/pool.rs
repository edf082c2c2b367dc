//! The nodes that a request may use, worked out once for all requests that choose nodes alike.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_types::constraint::Constraint;
use hpcq_types::{Gres, HostList, Insistence, Name, NodeShape, Partition, Request, Reservation, Selector};
use itertools::Itertools;

use super::extras::Extras;
use super::hardware::outage;
use super::node_filter::{NodeFilter, no_match, of_type};
use super::{Cluster, Device, Hardware, Host, HostId, Room, View, Window};
use crate::reason::{Misfit, Outage};

/// A node of a pool.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub host: HostId,
    pub hardware: Hardware,
    pub outage: Option<Outage>,
}

/// A ready member that had a free core when it was last looked at.
pub struct OpenMember {
    /// Its index in [`Pool::ready`].
    pub position: usize,
    pub host: HostId,
    /// Its entry in [`Cluster::versions`] at that time.
    pub version: Option<u32>,
    pub free_gpus: u32,
}

/// The nodes that a request may use.
pub struct Pool<'a> {
    /// Tells pools apart within one cycle.
    pub id: usize,
    pub partition: &'a Partition,
    pub reservation: Option<&'a Reservation>,
    /// The extended resource of its GPUs: the partition's, unless their type names another.
    pub gpu_name: &'a Name,
    pub gpu_resource: Device,
    gpu_model: Option<&'a str>,
    pub extras: Extras,
    /// In order of host.
    pub ready: Vec<Member>,
    pub unavailable: Vec<Member>,
    /// The distinct hardware among its nodes, ready or not.
    pub kinds: Vec<Hardware>,
    pub mixes_architectures: bool,
    /// Nodes that the job must have.
    pub required: Vec<HostId>,
    /// Set if no job could use the pool, whatever its size.
    pub misfit: Option<Misfit>,
    /// Ready members that may still have a free core now. Full ones drop out, so a full cluster is searched once in a
    /// cycle.
    pub open: RefCell<Vec<OpenMember>>,
}

impl Pool<'_> {
    /// The reservations that keep this pool's jobs off a node.
    pub fn foreign_reservations<'h>(&self, host: &Host<'h>) -> impl Iterator<Item = &'h Reservation> {
        host.reservations.iter().copied().filter(|held| self.reservation.is_none_or(|own| own.name != held.name))
    }

    /// What stays free on a member of the pool throughout the view's window.
    pub fn room(&self, cluster: &Cluster, member: &Member, view: View) -> Room {
        let host = &cluster.hosts[member.host];
        let is_reserved = |held: &Reservation| view.window.meets(Window { start: held.start, end: held.end });
        if !view.is_after_all_work() && self.foreign_reservations(host).any(is_reserved) {
            return Room::default();
        }
        member.hardware.less(host.timeline.peak(view.window, self.gpu_resource, |holder| view.is_gone(holder)))
    }

    /// The index of a host among the ready members.
    pub fn position(&self, host: HostId) -> Option<usize> {
        self.ready.binary_search_by_key(&host, |member| member.host).ok()
    }

    /// What a member would have if there were no other schedulers' pods.
    pub fn without_foreign(&self, host: &Host) -> Hardware {
        let mut hardware =
            Hardware::of(host.node, host.machine.as_deref(), self.gpu_name, self.partition.overhead, false);
        narrow_gpus(&mut hardware, host, self.gpu_model, &self.extras);
        hardware
    }
}

/// All of a request that bears on its choice of nodes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeCriteria<'a> {
    excluded: Option<&'a HostList>,
    architecture: Option<&'a Name>,
    image_architectures: &'a [Name],
    volumes: &'a [Vec<Selector>],
    level: Option<&'a Name>,
    needs_pinning: bool,
    constraint: Option<&'a Constraint>,
    gpu_model: Option<&'a str>,
    has_gpus: bool,
    gres: &'a [Gres],
    shape: NodeShape,
    required: Option<&'a HostList>,
}

impl<'a> NodeCriteria<'a> {
    /// What holds for every part of a job.
    pub fn common(request: &'a Request, partition: &'a Partition) -> Self {
        let (own, default) = (&request.locality, &partition.defaults.locality);
        Self {
            excluded: Some(&request.excluded_nodes).filter(|hosts| !hosts.is_empty()),
            architecture: request.architecture.as_ref(),
            image_architectures: if request.has_image { &[] } else { &partition.defaults.architectures },
            volumes: &request.node_filters,
            level: own.level.as_ref().or(default.level.as_ref()),
            needs_pinning: own.node.or(default.node) == Some(Insistence::Required),
            ..Self::default()
        }
    }

    pub fn for_part(self, part: &'a Request) -> Self {
        let NodeShape { sockets_per_node, cores_per_socket, threads_per_core, .. } = part.shape;
        Self {
            constraint: part.constraint.as_ref(),
            gpu_model: part.gpus.as_ref().and_then(|gpus| gpus.model.as_deref()),
            has_gpus: !part.gres.is_empty() && part.gpu_count().is_some(),
            gres: &part.gres,
            shape: NodeShape { sockets_per_node, cores_per_socket, threads_per_core, ..NodeShape::default() },
            required: Some(&part.required_nodes).filter(|hosts| !hosts.is_empty()),
            ..self
        }
    }

    fn filters(
        &self,
        reservation: Option<&'a Reservation>,
        resource: &'a str,
        extras: &'a Extras,
    ) -> Vec<NodeFilter<'a>> {
        let filters = [
            reservation.map(NodeFilter::Reservation),
            self.constraint.map(NodeFilter::Constraint),
            self.gpu_model.map(|model| NodeFilter::GpuType { model, resource }),
            self.excluded.map(NodeFilter::Excluded),
            self.architecture.map(NodeFilter::Architecture),
            (!self.image_architectures.is_empty()).then_some(NodeFilter::ImageArchitectures(self.image_architectures)),
            (!self.volumes.is_empty()).then_some(NodeFilter::Volumes(self.volumes)),
            (self.shape != NodeShape::default()).then_some(NodeFilter::Shape(self.shape)),
            extras.gpu_shares.as_ref().map(NodeFilter::GpuShares),
            self.needs_pinning.then_some(NodeFilter::Pinning),
        ];
        filters.into_iter().flatten().chain(extras.counted.iter().map(NodeFilter::Extra)).collect()
    }

    /// The request's other resources, or the mistake in it that no node could mend.
    fn extras(&self, partition: &Partition, labels: &[Name]) -> Result<Extras, Misfit> {
        if let Some(level) = self.level.filter(|level| !labels.contains(level)) {
            return Err(Misfit::UnknownLevel { name: level.clone(), known: labels.into() });
        }
        let extras = Extras::new(partition, self.gres)?;
        match &extras.gpu_shares {
            Some(shares) if self.has_gpus => Err(Misfit::GpusAndShares(shares.name.clone())),
            _ => Ok(extras),
        }
    }
}

/// Makes each distinct pool once in a cycle.
#[derive(Default)]
pub struct Pools<'a> {
    /// By partition and GPU resource.
    members: HashMap<(&'a str, &'a str), Vec<Member>>,
    pools: HashMap<(&'a str, Option<&'a str>, NodeCriteria<'a>), Rc<Pool<'a>>>,
}

impl<'a> Pools<'a> {
    pub fn get(
        &mut self,
        cluster: &mut Cluster<'a>,
        partition: &'a Partition,
        reservation: Option<&'a Reservation>,
        mut criteria: NodeCriteria<'a>,
    ) -> Rc<Pool<'a>> {
        let key = (&*partition.name, reservation.map(|reservation| &*reservation.name), criteria.clone());
        if let Some(pool) = self.pools.get(&key) {
            return pool.clone();
        }
        let named = criteria.gpu_model.and_then(|model| resource_of_type(cluster, partition, model));
        criteria.gpu_model.take_if(|_| named.is_some());
        let gpu_name = named.unwrap_or(&partition.gpu_resource);
        let gpu_resource = cluster.device(gpu_name);
        let (extras, mut misfit) = match criteria.extras(partition, cluster.topology_labels) {
            Ok(extras) => (extras, None),
            Err(misfit) => (Extras::default(), Some(misfit)),
        };

        let node = |member: &Member| cluster.hosts[member.host].node;
        let all =
            self.members.entry((&partition.name, gpu_name)).or_insert_with(|| members(cluster, partition, gpu_name));
        let mut matching = all.clone();
        let filters = criteria.filters(reservation, gpu_name, &extras);
        matching.retain(|member| filters.iter().all(|filter| filter.passes((node(member), &member.hardware))));
        for member in &mut matching {
            narrow_gpus(&mut member.hardware, &cluster.hosts[member.host], criteria.gpu_model, &extras);
        }

        let mut required = Vec::new();
        for name in criteria.required.into_iter().flat_map(HostList::names) {
            let exact = matching.iter().find(|member| *node(member).name == name);
            let Some(member) = exact.or_else(|| matching.iter().find(|member| node(member).is_called(&name))) else {
                misfit = misfit.or(Some(Misfit::NamedNode(name.into())));
                break;
            };
            required.push(member.host);
        }
        required.sort_unstable();
        required.dedup();
        let misfit = misfit.or_else(|| match (all.is_empty(), matching.is_empty()) {
            (true, _) => Some(Misfit::EmptyPartition),
            (_, true) => no_match(&filters, all.iter().map(|member| (node(member), &member.hardware)).collect()),
            _ => None,
        });

        let mut kinds: Vec<_> = matching.chunk_by(|a, b| a.hardware == b.hardware).map(|run| run[0].hardware).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let mixes_architectures = !matching.iter().map(|member| cluster.hosts[member.host].architecture).all_equal();
        let unavailable = matching.extract_if(.., |member| member.outage.is_some()).collect();
        let open = |(position, member): (usize, &Member)| OpenMember {
            position,
            host: member.host,
            version: None,
            free_gpus: 0,
        };
        let pool = Rc::new(Pool {
            id: self.pools.len(),
            partition,
            reservation,
            gpu_name,
            gpu_resource,
            gpu_model: criteria.gpu_model,
            extras,
            open: RefCell::new(matching.iter().enumerate().map(open).collect()),
            ready: matching,
            unavailable,
            kinds,
            mixes_architectures,
            required,
            misfit,
        });
        self.pools.insert(key, pool.clone());
        pool
    }
}

fn members(cluster: &Cluster, partition: &Partition, gpu_resource: &str) -> Vec<Member> {
    let member = |(host, Host { node, machine, .. }): (HostId, &Host)| Member {
        host,
        hardware: Hardware::of(node, machine.as_deref(), gpu_resource, partition.overhead, true),
        outage: outage(node, partition),
    };
    let mut members = Vec::with_capacity(cluster.hosts.len());
    let hosts = cluster.hosts.iter().enumerate();
    members.extend(hosts.filter(|(_, host)| partition.selector.matches(&host.node.labels)).map(member));
    members
}

/// The resource that a vendor's plugin has for a type: `nvidia.com/mig-1g.5gb` or `nvidia.com/gpu.shared`.
fn resource_of_type<'a>(cluster: &Cluster<'a>, partition: &Partition, model: &str) -> Option<&'a Name> {
    let names = partition.resources_of_type(model);
    let mut nodes = cluster.hosts.iter().map(|host| host.node).filter(|node| partition.selector.matches(&node.labels));
    nodes.find_map(|node| names.iter().find_map(|name| Some(node.allocatable.devices.get_key_value(&**name)?.0)))
}

/// Restricts a node's GPUs to the type and the shares that the request asks for.
fn narrow_gpus(hardware: &mut Hardware, host: &Host, model: Option<&str>, extras: &Extras) {
    let shares = extras.gpu_shares.as_ref();
    if let Some(model) = model.or(shares.and_then(|shares| shares.model.as_deref())) {
        hardware.eligible_gpus = of_type(host.node, hardware.eligible_gpus, model);
    }
    if let Some(resource) = shares.and_then(|shares| shares.resource.as_ref()) {
        hardware.gpu_shares = host.node.allocatable.devices.get(resource).copied().unwrap_or(0);
    }
}
