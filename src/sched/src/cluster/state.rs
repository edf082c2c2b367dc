//! All nodes and all that holds them. A cycle adds each of its decisions here, so that later ones see it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_types::{
    Attempt, GRES_LABEL_PREFIX, Instant, Isolation, Name, Oversubscribed, Phase, PreemptMode, Seconds, Share,
    Suspension, TaskId,
};

use super::host::Holding;
use super::licenses::LicenseUse;
use super::timeline::TMP;
use super::{
    Holder, HolderId, Host, HostId, Load, Part, Reserved, ResourceId, Tenant, Timeline, Window, covers, due,
    hook_time_left, network, planned_end, preemptibility, time_left,
};
use crate::assign::{Assignment, Machines, Want, cpu_set};
use crate::model::{Node, Snapshot};
use crate::number::to_u32;

pub struct Cluster<'a> {
    pub now: Instant,
    kill_grace: Seconds,
    pub topology_labels: &'a [Name],
    /// Nodes are taken in order of name, whatever that leaves for other jobs.
    pub first_fit: bool,
    pub hosts: Vec<Host<'a>>,
    /// Those that are not over.
    pub reservations: Vec<Rc<Reserved<'a>>>,
    /// For each host, a counter that rises whenever its load changes.
    pub versions: Vec<u32>,
    pub licenses: LicenseUse<'a>,
    /// The users with an attempt that keeps other users off its nodes, in order.
    pub isolating: Vec<&'a str>,
    holders: Vec<Holder<'a>>,
    by_name: HashMap<&'a str, HostId>,
    pub(super) resources: HashMap<Name, ResourceId>,
    predicted: HashMap<(HolderId, HostId), Want>,
    network: OnceCell<Vec<Vec<u32>>>,
}

impl<'a> Cluster<'a> {
    pub fn new(snapshot: &'a Snapshot, first_fit: bool) -> Self {
        let Snapshot { now, ref settings, ref reservations, .. } = *snapshot;
        let reservations: Vec<_> =
            reservations.values().filter_map(|held| Reserved::new(held, now)).map(Rc::new).collect();
        let mut machines = Machines::default();
        let host = |node: &'a Node| Host {
            node,
            architecture: node.architecture(),
            weight: node.weight(),
            machine: machines.get(node),
            holdings: Vec::new(),
            foreign_cpus: cpu_set(&node.foreign_cpus),
            timeline: Timeline::default(),
            is_isolated: false,
            reservations: reservations.iter().filter(|held| covers(held.reservation, node)).cloned().collect(),
        };
        let mut cluster = Self {
            now,
            kill_grace: settings.kill_grace,
            topology_labels: &settings.topology_labels,
            first_fit,
            hosts: snapshot.nodes.values().map(host).collect(),
            reservations,
            versions: vec![0; snapshot.nodes.len()],
            licenses: LicenseUse::new(&settings.licenses),
            isolating: Vec::new(),
            holders: Vec::with_capacity(snapshot.attempts.len()),
            by_name: snapshot.nodes.keys().enumerate().map(|(host, name)| (&**name, host)).collect(),
            resources: HashMap::default(),
            predicted: HashMap::default(),
            network: OnceCell::new(),
        };
        for attempt in snapshot.attempts.values() {
            let (end, hook_time) = (planned_end(attempt, snapshot), hook_time_left(attempt, snapshot));
            let (settled, preemptor) = match attempt.phase {
                Phase::Stopping { preemptor, .. } => (true, preemptor),
                _ => (attempt.started.is_some(), None),
            };
            let holder = Holder {
                job: attempt.id.task.job,
                window: Window { start: now, end },
                has_fixed_end: settled && due(attempt, snapshot) == Some(end),
                exclusive: attempt.terms.exclusive,
                tenant: Tenant::of_attempt(attempt),
                gpu_resource: &attempt.gpu_resource,
                licenses: attempt.licenses_held(),
                attempt: Some(attempt),
                hook_time,
                leaving: end != Instant::NEVER
                    && (attempt.phase != Phase::Active || end <= now + settings.kill_grace + hook_time),
                preemptor,
                is_placeholder: false,
                part: Part::Whole,
            };
            if attempt.terms.isolation == Some(Isolation::User) {
                cluster.isolating.push(&attempt.user);
            }
            let is_suspendable =
                || preemptibility(snapshot, attempt).is_some_and(|(it, _)| it.mode == PreemptMode::Suspend);
            match attempt.suspension.is_some() || attempt.can_suspend && is_suspendable() {
                true => cluster.hold_in_parts(holder, attempt),
                false => _ = cluster.hold(holder, &attempt.shares, &[]),
            }
        }
        cluster.isolating.sort_unstable();
        cluster
    }

    /// A suspended attempt gets its cores back, and its true end, from [`hold_for_resumption`](super::hold_for_resumption).
    fn hold_in_parts(&mut self, whole: Holder<'a>, attempt: &Attempt) {
        let (mut rest, mut cores) = (Holder { part: Part::Rest, ..whole }, Some(whole));
        if let Some(Suspension { since, preemptor, is_kept }) = attempt.suspension {
            if !is_kept {
                rest.window = self.window(self.now, time_left(attempt, self.now) + whole.hook_time);
            }
            let window = Window { start: self.now, end: self.now + Seconds(1) };
            cores = since.is_none().then_some(Holder { window, leaving: true, preemptor, ..whole });
        }
        let rest = self.hold(rest, &attempt.shares, &[]);
        if let Some(cores) = cores {
            self.hold(Holder { part: Part::Cores { rest }, licenses: None, ..cores }, &attempt.shares, &[]);
        }
    }

    pub fn host_named(&self, name: &str) -> Option<HostId> {
        self.by_name.get(name).copied()
    }

    pub fn holder(&self, id: HolderId) -> &Holder<'a> {
        &self.holders[id as usize]
    }

    pub fn holders(&self) -> impl Iterator<Item = (HolderId, &Holder<'a>)> {
        (0..).zip(&self.holders)
    }

    /// What work that takes at most `span` occupies if it starts at `start`, with the time to kill it.
    pub fn window(&self, start: Instant, span: Seconds) -> Window {
        Window { start, end: start + (span + self.kill_grace).max(Seconds(1)) }
    }

    /// The id that stands for a counted resource in this cycle.
    pub fn resource_id(&mut self, name: &str) -> ResourceId {
        let next = to_u32(self.resources.len());
        self.resources.get(name).copied().unwrap_or_else(|| *self.resources.entry(name.into()).or_insert(next))
    }

    /// Each host's domain, by level, widest first.
    pub fn network(&self) -> &[Vec<u32>] {
        let level = |depth| network::domains(&self.hosts, &self.topology_labels[..=depth]);
        self.network.get_or_init(|| (0..self.topology_labels.len()).map(level).collect())
    }

    /// Adds a holder and puts its shares on their nodes. `predicted` has the wants of a booking whose ids the plan does
    /// not pick.
    pub fn hold(&mut self, holder: Holder<'a>, shares: &[Share], predicted: &[(HostId, Want)]) -> HolderId {
        let id = to_u32(self.holders.len());
        self.holders.push(holder);
        self.predicted.extend(predicted.iter().map(|&(host, want)| ((id, host), want)));
        self.put_back(id, shares);
        id
    }

    /// Takes a holder's shares off their nodes, and frees its licences.
    pub fn lift(&mut self, id: HolderId, shares: &[Share]) {
        if let Holder { window, licenses: Some(licenses), .. } = *self.holder(id) {
            self.licenses.remove(id, window, licenses);
        }
        for share in shares {
            if let Some(host) = self.host_named(&share.node) {
                self.versions[host] += 1;
                self.hosts[host].timeline.remove(id);
                self.hosts[host].holdings.retain(|holding| holding.holder != id);
            }
        }
    }

    /// Puts a known holder's shares on their nodes.
    pub fn put_back(&mut self, id: HolderId, shares: &[Share]) {
        let Holder { window, exclusive, tenant, gpu_resource, licenses, part, .. } = *self.holder(id);
        // A resumption that has been put off.
        if window.end <= window.start {
            return;
        }
        if let Some(licenses) = licenses {
            self.licenses.hold(id, window, licenses);
        }
        let usual = self.resource_id(gpu_resource);
        for share in shares {
            let Some(host) = self.host_named(&share.node) else { continue };
            let load = Load {
                cpus: share.cpus,
                millicpus: to_u32(share.cpu_request().saturating_add(share.overhead.millicpus)),
                devices: share.gpus.into(),
                memory_bytes: share.memory_bytes.saturating_add(share.overhead.memory_bytes),
                pods: 1,
                exclusive: exclusive.into(),
                floating: (share.cpus_given() == 0).into(),
                cpu_parts: share.oversubscribed.map_or(0, Oversubscribed::parts),
            };
            let (load, has_cores) = match part {
                Part::Cores { .. } if !share.can_lend_cores() => continue,
                Part::Cores { .. } => (Load { cpus: load.cpus, exclusive: load.exclusive, ..Load::default() }, true),
                Part::Rest if share.can_lend_cores() => (Load { cpus: 0, exclusive: 0, ..load }, false),
                Part::Rest | Part::Whole => (load, true),
            };
            let has_rest = !matches!(part, Part::Cores { .. });
            let gpus = share.gpu_resource.as_ref().map_or(usual, |name| self.resource_id(name));
            self.versions[host] += 1;
            self.hosts[host].timeline.hold(id, window, load, gpus);
            self.hosts[host].is_isolated |= tenant.isolation.is_some();
            if has_rest {
                self.hold_extras(id, host, share);
            }

            if let Some(layout) = &share.layout {
                let (mut ids, predicted) = (Assignment::of(layout), self.predicted.get(&(id, host)).copied());
                if !has_rest {
                    ids = Assignment { cpus: ids.cpus, ..Assignment::default() };
                } else if !has_cores {
                    ids.cpus = Default::default();
                }
                let holding = Holding { holder: id, window, ids, shares_gpu: share.gpu_shares > 0, predicted };
                let holdings = &mut self.hosts[host].holdings;
                let place = holdings.partition_point(|other| (other.window.start, other.holder) < (window.start, id));
                holdings.insert(place, holding);
            }
        }
    }

    fn hold_extras(&mut self, id: HolderId, host: HostId, share: &Share) {
        let (window, node) = (self.holder(id).window, self.hosts[host].node);
        // A GPU that is held by name is in the layout already.
        let is_gpu = |name: &Name| node.reported_gpus().iter().any(|it| it.exact_resource.as_ref() == Some(name));
        let resources = share.resources.iter().filter(|(name, _)| !is_gpu(name));
        let resources = resources.map(|(name, count)| (Cow::from(&**name), u64::from(*count)));
        let counts = share.counts.iter().map(|(name, count)| (format!("{GRES_LABEL_PREFIX}{name}").into(), *count));
        let tmp = (share.tmp_bytes > 0).then_some((TMP.into(), share.tmp_bytes));
        for (name, devices) in resources.chain(counts).chain(tmp) {
            let resource = self.resource_id(&name);
            self.hosts[host].timeline.hold(id, window, Load { devices, ..Load::default() }, resource);
        }
    }

    /// Notes that an attempt is preempted and will be gone by `end`.
    pub fn evict(&mut self, id: HolderId, end: Instant, preemptor: TaskId) {
        let holder = &mut self.holders[id as usize];
        (holder.has_fixed_end, holder.leaving, holder.preemptor) = (false, true, Some(preemptor));
        self.move_end(id, end);
    }

    /// Changes when an attempt gives its shares back.
    pub fn move_end(&mut self, id: HolderId, end: Instant) {
        let shares = self.holder(id).attempt.map_or(&[][..], |attempt| &attempt.shares);
        self.lift(id, shares);
        self.holders[id as usize].window.end = end;
        self.put_back(id, shares);
    }
}
