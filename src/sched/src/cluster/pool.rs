//! The nodes that a request may use, worked out once for all requests that choose nodes alike.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_kubelet::indexes;
use hpcq_types::{HostList, Instant, Name, Partition, Reservation, Seconds, Specialized};
use itertools::Itertools;

use super::extras::Extras;
use super::node_filter::{Matches, NodeCriteria, of_type};
use super::{
    Cluster, Hardware, Host, HostId, Member, Reserved, ResourceId, Room, SetRules, Tenant, View, Window, outage,
};
use crate::assign::gpu_set;
use crate::number::to_u32;
use crate::reason::Misfit;

/// A ready member that had a free core when it was last looked at.
#[derive(Default)]
pub struct OpenMember {
    /// Its index in [`Pool::ready`].
    pub position: usize,
    host: HostId,
    /// Its entry in [`Cluster::versions`] at that time.
    version: Option<u32>,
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
    pub gpu_resource: ResourceId,
    gpu_model: Option<&'a str>,
    gpu_caps: Vec<(Name, u64)>,
    /// Empty unless the job asks for GPUs of several types.
    pub gpu_types: &'a [(Name, u32)],
    pub extras: Extras,
    tenant: Tenant<'a>,
    specialized: Option<Specialized>,
    pub rules: Option<Box<SetRules<'a>>>,
    /// Its nodes that have no [`outage`], sorted by [`HostId`] for a binary search.
    pub ready: Vec<Member<'a>>,
    pub unavailable: Vec<Member<'a>>,
    /// The distinct hardware among its nodes, ready or not.
    pub kinds: Vec<Hardware>,
    pub mixes_architectures: bool,
    /// Nodes that the job must have.
    pub required: Vec<HostId>,
    /// How many tasks each of those has, if the job's distribution is arbitrary.
    task_counts: Vec<u32>,
    /// Set if no job could use the pool, whatever its size.
    pub misfit: Option<Misfit>,
    open: RefCell<Vec<OpenMember>>,
}

impl<'a> Pool<'a> {
    /// The longest that a job with this time limit takes, from the start of its prolog to the end of its epilog.
    pub fn with_hooks(&self, time_limit: Seconds) -> Seconds {
        self.partition.prolog + time_limit + self.partition.epilog
    }

    /// What a job with this time limit occupies if it starts at `start`.
    pub fn window(&self, cluster: &Cluster, start: Instant, time_limit: Seconds) -> Window {
        cluster.window(start, self.with_hooks(time_limit))
    }

    /// The reservations that keep this pool's jobs off a node.
    pub fn foreign_reservations<'h, 'r>(&self, host: &'h Host<'r>) -> impl Iterator<Item = &'h Reserved<'r>> + Clone {
        let all = host.reservations.iter().map(|held| &**held);
        all.filter(|held| self.reservation.is_none_or(|own| own.name != held.reservation.name))
    }

    /// What stays free on a member of the pool throughout the view's window.
    pub fn room(&self, member: &Member, view: View) -> Room {
        let is_reserved = |held: &Reserved| held.meets(view.window);
        if !view.is_after_all_work() && self.foreign_reservations(&view.cluster.hosts[member.host]).any(is_reserved) {
            return Room::default();
        }
        if view.has_strangers(member.host, self.tenant) {
            return Room::default();
        }
        member.hardware.less(view.peak(member.host, self.gpu_resource))
    }

    /// The ready members that have a free core now, unless they are plainly fewer than `wanted`. Full ones drop out
    /// for good, and one is looked at again only if its load has changed, so a full cluster is searched once in a cycle.
    pub fn open_members(&self, cluster: &Cluster, wanted: usize) -> RefMut<'_, Vec<OpenMember>> {
        let now = View::new(cluster, Window { start: cluster.now, end: cluster.now + Seconds(1) });
        let is_still_open = |member: &mut OpenMember| {
            let version = cluster.versions[member.host];
            if member.version.replace(version) == Some(version) {
                return true;
            }
            let room = self.room(&self.ready[member.position], now);
            member.free_gpus = room.gpus;
            (room.cpus > 0 || room.sharable || room.cpu_parts > 0) && room.pods > 0
        };
        let mut open = self.open.borrow_mut();
        if open.len() >= wanted {
            open.retain_mut(is_still_open);
        }
        open
    }

    /// How many tasks the job has put on a host, if it has.
    pub fn tasks_on(&self, host: HostId) -> Option<u32> {
        self.task_counts.get(self.required.binary_search(&host).ok()?).copied()
    }

    /// The index of a host among the ready members.
    pub fn position(&self, host: HostId) -> Option<usize> {
        self.ready.binary_search_by_key(&host, |member| member.host).ok()
    }

    pub fn member(&self, host: HostId) -> Option<&Member<'a>> {
        self.position(host).map(|position| &self.ready[position])
    }

    /// Gives a member back what other schedulers' pods hold.
    pub fn remove_foreign(&self, member: &mut Member, cluster: &Cluster) {
        let machine = cluster.hosts[member.host].machine.as_deref();
        member.hardware = Hardware::of(member.node, machine, self.gpu_name, self.partition.overhead, false);
        narrow_gpus(member, self.gpu_model, &self.gpu_caps, &self.extras);
        self.specialized.into_iter().for_each(|kept| leave_to_system(&mut member.hardware, kept));
    }
}

/// Makes each distinct pool once in a cycle.
#[derive(Default)]
pub struct Pools<'a> {
    /// By partition and GPU resource.
    members: HashMap<(&'a str, &'a str), Vec<Member<'a>>>,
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
        let extras = criteria.extras(partition, cluster.topology_labels);
        let mut misfit = extras.as_ref().err().cloned();
        let extras = extras.unwrap_or_default();

        let known = self.members.entry((&partition.name, gpu_name));
        let all = known.or_insert_with(|| members(cluster, partition, gpu_name));
        let mut nodes = Matches { left: all.clone(), all, misfit: None };
        criteria.filter(&mut nodes, reservation, gpu_name, &extras);
        let mut ready = nodes.left;
        ready.iter_mut().for_each(|member| narrow_gpus(member, criteria.gpu_model, &criteria.gpu_caps, &extras));
        if let Some(kept) = criteria.specialized {
            ready.iter_mut().for_each(|member| leave_to_system(&mut member.hardware, kept));
        }

        let is_unknown = |name: &String| !all.iter().any(|member| member.node.is_called(name));
        if let Some(name) = criteria.among.and_then(|hosts| hosts.names().find(is_unknown)) {
            misfit.get_or_insert(Misfit::NamedNode(name.into()));
        }
        let mut required = Vec::new();
        for name in criteria.required.into_iter().flat_map(HostList::names) {
            let exact = ready.iter().find(|member| *member.node.name == name);
            let Some(member) = exact.or_else(|| ready.iter().find(|member| member.node.is_called(&name))) else {
                misfit.get_or_insert(Misfit::NamedNode(name.into()));
                break;
            };
            required.push(member.host);
        }
        let (task_counts, required): (Vec<_>, _) = required
            .into_iter()
            .sorted_unstable()
            .dedup_with_count()
            .map(|(tasks, host)| (to_u32(tasks), host))
            .unzip();

        let kinds = ready.chunk_by(|one, other| one.hardware == other.hardware).map(|run| run[0].hardware);
        let open = |(position, it): (usize, &Member)| OpenMember { position, host: it.host, ..OpenMember::default() };
        let pool = Rc::new(Pool {
            id: self.pools.len(),
            partition,
            reservation,
            gpu_name,
            gpu_resource: cluster.resource_id(gpu_name),
            gpu_model: criteria.gpu_model,
            gpu_caps: criteria.gpu_caps,
            extras,
            gpu_types: criteria.gpu_types,
            tenant: criteria.tenant,
            specialized: criteria.specialized,
            rules: criteria.rules.map(|rules| SetRules::new(rules, criteria.constraint, all).into()),
            required,
            task_counts: if criteria.is_arbitrary { task_counts } else { Vec::new() },
            misfit: misfit.or(if all.is_empty() { Some(Misfit::EmptyPartition) } else { nodes.misfit }),
            kinds: kinds.sorted_unstable().dedup().collect(),
            mixes_architectures: !ready.iter().map(|member| cluster.hosts[member.host].architecture).all_equal(),
            // The fields above count the unavailable nodes too.
            unavailable: ready.extract_if(.., |member| !member.is_ready).collect(),
            open: RefCell::new(ready.iter().enumerate().map(open).collect()),
            ready,
        });
        self.pools.entry(key).or_insert(pool).clone()
    }
}

fn members<'a>(cluster: &Cluster<'a>, partition: &Partition, gpu_resource: &str) -> Vec<Member<'a>> {
    let mut members = Vec::with_capacity(cluster.hosts.len());
    for (host, Host { node, machine, .. }) in cluster.hosts.iter().enumerate() {
        if partition.selector.matches(&node.labels) {
            let hardware = Hardware::of(node, machine.as_deref(), gpu_resource, partition.overhead, true);
            members.push(Member { host, node, hardware, is_ready: outage(node, partition).is_none() });
        }
    }
    members
}

/// The resource that a vendor's plugin has for a type: `nvidia.com/mig-1g.5gb` or `nvidia.com/gpu.shared`.
fn resource_of_type<'a>(cluster: &Cluster<'a>, partition: &Partition, model: &str) -> Option<&'a Name> {
    let names = partition.resources_of_type(model);
    let mut nodes = cluster.hosts.iter().map(|host| host.node).filter(|node| partition.selector.matches(&node.labels));
    nodes.find_map(|node| names.iter().find_map(|name| Some(node.allocatable.devices.get_key_value(&**name)?.0)))
}

fn leave_to_system(Hardware { usable, threads_per_core, .. }: &mut Hardware, kept: Specialized) {
    usable.cores = usable.cores.saturating_sub(match kept {
        Specialized::Cores(cores) => cores,
        Specialized::Threads(threads) => threads.div_ceil(*threads_per_core),
    });
    usable.cpus = usable.cores * *threads_per_core;
}

/// Restricts a node's GPUs to the type and the shares that the request asks for.
fn narrow_gpus(Member { node, hardware, .. }: &mut Member, model: Option<&str>, caps: &[(Name, u64)], extras: &Extras) {
    let shares = extras.gpu_shares.as_ref();
    if let Some(model) = model.or(shares.and_then(|shares| shares.model.as_deref())) {
        hardware.eligible_gpus = of_type(node, hardware.eligible_gpus, model);
    }
    // On a node of several types, the job is offered no more of one than its limits allow, so that it takes the others.
    for (model, most) in caps.iter().filter(|_| hardware.names_gpus) {
        let capped = of_type(node, hardware.eligible_gpus, model);
        if capped != hardware.eligible_gpus {
            hardware.eligible_gpus &= !gpu_set(indexes(capped).skip(*most as usize));
        }
    }
    if let Some(resource) = shares.and_then(|shares| shares.resource.as_ref()) {
        hardware.gpu_shares = node.allocatable.count_of(resource);
    }
}
