//! Resolves a request: finds its partition, QOS and account, checks access and limits, and fills in the defaults.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use hpcq_types::{Account, Defaults, Job, Name, Partition, PartitionState, PreemptMode, Qos, Request, Seconds};
use itertools::Itertools;

use super::access::{Admitted, Applicant};
use super::gpu_types::UniformPools;
use super::route::gpu_type_bounds;
use super::sizing::{PartitionRequest, Sizer};
use super::{Choice, Group, Limits, Membership, Obstacle, Priorities, Route, magnetic, prefer};
use crate::catalog::{Catalog, Named, find};
use crate::cluster::Cluster;
use crate::model::{Priority, Snapshot};
use crate::number::to_u32;
use crate::reason::Reason;

/// How many distinct requests the tables have room for at first.
const USUAL_REQUESTS: usize = 4096;

/// Identifies the routes of one user's request, within one cycle.
#[derive(Clone, Copy)]
pub struct RoutesId(u32);

impl RoutesId {
    /// They are numbered from 0, with no gaps.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Resolves each distinct request of each user once in a cycle.
pub struct Router<'a> {
    snapshot: &'a Snapshot,
    pub priorities: Priorities<'a>,
    routes: Vec<Rc<[Route<'a>]>>,
    by_content: HashMap<(&'a str, &'a Request), RoutesId>,
    /// Equal names and requests are mostly one allocation, which saves hashing them.
    by_address: HashMap<(*const u8, *const Request), RoutesId>,
    accounts_of_user: HashMap<&'a str, Rc<[&'a Account]>>,
    sizer: Sizer<'a>,
    uniform_pools: UniformPools,
}

impl<'a> Router<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        // A table that grows hashes every request again.
        let expected = snapshot.jobs.len().min(USUAL_REQUESTS);
        Self {
            snapshot,
            priorities: Priorities::new(snapshot),
            routes: Vec::with_capacity(expected),
            by_content: HashMap::with_capacity(expected),
            by_address: HashMap::with_capacity(expected),
            accounts_of_user: HashMap::default(),
            sizer: Sizer::default(),
            uniform_pools: UniformPools::default(),
        }
    }

    /// The job's routes: one for each partition that it lists, in that order, or one for the default.
    pub fn routes(&mut self, cluster: &mut Cluster<'a>, job: &'a Job) -> Rc<[Route<'a>]> {
        let id = self.find(cluster, job);
        self.get(id).clone()
    }

    pub fn get(&self, id: RoutesId) -> &Rc<[Route<'a>]> {
        &self.routes[id.0 as usize]
    }

    pub fn find(&mut self, cluster: &mut Cluster<'a>, job: &'a Job) -> RoutesId {
        let address = (job.user.as_ptr(), Arc::as_ptr(&job.request));
        if let Some(id) = self.by_address.get(&address) {
            return *id;
        }
        let next = RoutesId(to_u32(self.routes.len()));
        let id = *self.by_content.entry((&job.user, &job.request)).or_insert(next);
        if id.0 == next.0 {
            let routes = match job.request.partitions.as_slice() {
                [] => Rc::new([self.route(cluster, job, None)]) as Rc<[_]>,
                names => names.iter().map(|name| self.route(cluster, job, Some(name))).collect(),
            };
            let routes = prefer::add_routes(&mut self.sizer, cluster, job, routes);
            self.routes.push(magnetic::add_routes(Catalog(self.snapshot), &mut self.sizer, cluster, job, routes));
        }
        if Arc::strong_count(&job.request) > 1 {
            self.by_address.insert(address, id);
        }
        id
    }

    fn route(&mut self, cluster: &mut Cluster<'a>, job: &'a Job, partition: Option<&Name>) -> Route<'a> {
        let mut route = Route {
            partition: None,
            qos: None,
            account: None,
            time_limit: job.request.time,
            priority: Priority::default(),
            choice: Err(Obstacle::Absence(Reason::NoDefaultPartition)),
            resolved: OnceCell::new(),
        };
        route.choice = self.resolve(cluster, job, partition, &mut route);
        route.priority = self.priorities.of_route(&route, &job.user);
        route
    }

    /// Fills in `route` as far as it gets, so that a job that cannot run still shows its partition, QOS and account.
    fn resolve(
        &mut self,
        cluster: &mut Cluster<'a>,
        job: &'a Job,
        partition: Option<&Name>,
        route: &mut Route<'a>,
    ) -> Result<Choice<'a>, Obstacle> {
        let (snapshot, request, user) = (self.snapshot, &*job.request, &job.user);
        let partition = *route.partition.insert(self.partition(request, partition).map_err(Obstacle::Absence)?);
        let find_qos = |name: Option<&Name>| name.map(|name| find(&snapshot.qoses, name)).transpose();
        route.qos = find_qos(request.qos.as_ref()).map_err(Obstacle::Absence)?;
        route.qos = route.qos.or_else(|| find_qos(partition.defaults.qos.as_ref()).ok().flatten());
        let reservation = request.reservation.as_ref().map(|name| find(&snapshot.reservations, name));
        let reservation = reservation.transpose().map_err(Obstacle::Absence)?;
        let applicant = Applicant { catalog: Catalog(snapshot), job, partition, reservation };
        let is_open = |account| applicant.may_charge(account);
        let account = *route.account.insert(self.account(job, is_open).map_err(Obstacle::Absence)?);
        Catalog(snapshot).require_valid_parents(account).map_err(Obstacle::Absence)?;
        let qos = applicant.qos(account).map_err(Obstacle::Absence)?;
        route.qos = qos;
        let partition_qos = find_qos(partition.qos.as_ref()).map_err(Obstacle::Absence)?;

        let limits = Limits::new(partition, partition_qos, qos, applicant.association(account));
        let time_limit = *route.time_limit.insert(time_limit(request, partition, limits.max_time()));
        applicant.may_run(account, qos).map_err(|reason| match reason {
            // A job can be seen before its namespace is.
            Reason::GroupNotAllowed { .. } if !snapshot.unix_groups.contains_key(user) => Obstacle::Absence(reason),
            _ => Obstacle::Policy(self.for_all_accounts(job, reason, is_open)),
        })?;
        applicant.licenses_exist().map_err(Obstacle::Policy)?;

        let membership =
            Membership { partition: Some(partition), qos, account: Some(account), account_name: &account.name, user };
        let groups = Group::all(snapshot, membership);
        let gpu_caps: Vec<_> = gpu_type_bounds(&limits, &groups).map(|(model, most)| (model.clone(), *most)).collect();
        let asked =
            PartitionRequest { user, request, prefers: false, partition, reservation, bounds: limits.node_bounds() };
        let shape = self.sizer.shape(cluster, asked, &gpu_caps);
        let least_of = |(model, _): (Name, u64)| (model.clone(), self.uniform_pools.least(&shape, &model));
        let certain_gpus: Vec<_> = gpu_caps.into_iter().map(least_of).collect();
        if !(limits.is_empty() && groups.is_empty()) {
            let extent = shape.extent();
            let of_type = |model: &Name| certain_gpus.iter().find(|(own, _)| own == model).map_or(0, |(_, gpus)| *gpus);
            limits
                .check(time_limit, extent.least, extent.most, &of_type)
                .and_then(|()| groups.iter().try_for_each(|group| group.admits_alone(extent.least, &of_type)))
                .map_err(|exceeded| Obstacle::Policy(Reason::Limit(shape.mark_exclusive(exceeded))))?;
        }

        let wait_reason = if partition.state == PartitionState::Down {
            Reason::PartitionDown { partition: partition.label() }.into()
        } else if !request.has_image && partition.defaults.image.is_none() {
            Reason::NoImage { partition: partition.label() }.into()
        } else {
            OnceCell::new()
        };
        let shortest = request.time_min.map_or(time_limit, |least| least.clamp(Seconds(1), time_limit));
        let requeue = request.requeue.or(partition.defaults.requeue).unwrap_or(true);
        let preferred = self.sizer.preferred(cluster, asked, &shape).filter(|_| !self.may_preempt(partition, qos));
        let choice = Choice {
            partition,
            qos,
            account,
            user,
            request,
            prefers: false,
            time_limit,
            shortest,
            requeue,
            shape,
            limits,
            groups,
            certain_gpus,
            licenses: &request.licenses,
            wait_reason,
            preferred: None,
        };
        Ok(Choice { preferred: preferred.map(|shape| Box::new(Choice { shape, ..choice.clone() })), ..choice })
    }

    /// Whether jobs here could preempt others. They do not wait for locality: lower jobs would take the room that they
    /// passed over, only to be preempted.
    fn may_preempt(&self, partition: &Partition, qos: Option<&Qos>) -> bool {
        let Snapshot { partitions, qoses, .. } = self.snapshot;
        let by_qos = || qoses.values().any(|qos| qos.preemption.is_some_and(|terms| terms.mode != PreemptMode::Never));
        let mut lower = partitions.values().filter(|other| other.priority_tier < partition.priority_tier);
        qos.is_some_and(|qos| !qos.preempts.is_empty())
            || lower.any(|other| other.preemption.mode != PreemptMode::Never || by_qos())
    }

    fn partition(&self, request: &Request, name: Option<&Name>) -> Result<&'a Partition, Reason> {
        let partitions = &self.snapshot.partitions;
        let partition = match name {
            Some(name) => find(partitions, name)?,
            None => partitions.values().find(|partition| partition.default).ok_or(Reason::NoDefaultPartition)?,
        };
        match &partition.interactive_twin {
            Some(twin) if request.interactive => find(partitions, twin),
            _ => Ok(partition),
        }
    }

    /// The account that the job names, or else the only or default one that is open to it.
    fn account(&mut self, job: &'a Job, is_open: impl Fn(&'a Account) -> Admitted) -> Result<&'a Account, Reason> {
        let accounts = &self.snapshot.accounts;
        if let Some(name) = &job.request.account {
            return find(accounts, name);
        }
        let listing = || accounts.values().filter(|account| account.users.contains(&job.user)).collect();
        let own = self.accounts_of_user.entry(&job.user).or_insert_with(listing);
        if let [only] = **own {
            return Ok(only);
        }
        let (open, user) = (own.iter().copied().filter(|account| is_open(account).is_ok()), || job.user.clone());
        match open.at_most_one() {
            Ok(Some(only)) => Ok(only),
            Err(open) => {
                let defaults = open.filter(|it| it.default || it.is_default_of(&job.user));
                let first = defaults.min_by_key(|it| !it.is_default_of(&job.user));
                first.ok_or_else(|| Reason::AmbiguousAccount { user: user() })
            }
            // None is open. One that the access lists admit shows best what else shuts the job out.
            Ok(None) => {
                let is_barred = |account| matches!(is_open(account), Err(Reason::AccountNotAllowed { .. }));
                let rank = |it: &&'a Account| (is_barred(*it), !it.is_default_of(&job.user), !it.default);
                let closest = own.iter().copied().min_by_key(rank);
                closest.ok_or_else(|| Reason::NoAccount { user: user() })
            }
        }
    }

    /// For a job that names no account, turns "this account may not" into "none of the user's accounts may".
    fn for_all_accounts(&self, job: &Job, reason: Reason, is_open: impl Fn(&'a Account) -> Admitted) -> Reason {
        let own = self.accounts_of_user.get(&*job.user).filter(|own| own.len() > 1 && job.request.account.is_none());
        let (Some(own), Reason::AccountNotAllowed { kind, .. }) = (own, &reason) else { return reason };
        let barriers = own.iter().filter_map(|account| match is_open(account) {
            Err(Reason::AccountNotAllowed { kind, name, .. }) => Some((kind, name)),
            _ => None,
        });
        Reason::NoAccountAllowed { kind: *kind, barriers: barriers.sorted().dedup().collect(), user: job.user.clone() }
    }
}

fn time_limit(request: &Request, partition: &Partition, maximum: Option<Seconds>) -> Seconds {
    let longest = maximum.map_or(Seconds::LONGEST, |maximum| maximum.min(Seconds::LONGEST));
    let takes_longest = request.time_min.is_some_and(|least| least <= longest);
    let limit = match request.time {
        Some(time) if time >= Seconds::LONGEST || takes_longest => time.min(longest),
        Some(time) => time,
        None => partition.defaults.time.or(maximum).unwrap_or(Defaults::TIME).min(longest),
    };
    limit.max(Seconds(1))
}
