//! The leader's model of the cluster. It does no I/O: observations and answers come in, and writes go out.

mod access;
mod attempts;
mod clients;
mod cycle;
mod finished_pods;
mod jobs;
mod ledgers;
mod mirrors;
mod nodes;
mod payloads;
mod policies;
mod provision;
mod queue_limits;
mod recovery;
mod report;
mod sickness;
mod start;
mod statuses;
mod tenants;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use hpcq_api::Settings;
use hpcq_sched::{Plan, Snapshot};
use hpcq_types::{AttemptId, Instant, JobId, Name};
use k8s_openapi::api::core::v1::ConfigMap;
pub use queue_limits::Stored;
pub use report::Reporter;
use tracing::warn;
pub use view::View;

use crate::Chart;
use crate::attempt::Attempt;
use crate::events::Events;
use crate::job::JobRecord;
use crate::job::tenancy::Tenancy;
use crate::metrics::Metrics;
use crate::node_clock::NodeClock;
use crate::observe::{self, Change, JobView, NodeView, Observation, ReportView, RuntimeClassView};
use crate::outbox::{Effect, Outbox, Target};
use crate::pod::Installation;
use crate::store::Unreadable;
use crate::writes::{Failure, Reply};

/// How long a watch may take to show a write of ours.
const TIME_TO_SHOW: std::time::Duration = std::time::Duration::from_secs(2);

pub struct State {
    pub outbox: Outbox,
    settings: Settings,
    launcher_image: String,
    chart: Chart,
    installation: Installation,
    events: Events,
    metrics: Metrics,
    reporter: Reporter,
    kinds_listed: usize,

    /// The planner's input. Everything below is laid over it as it changes, our own unconfirmed writes included.
    snapshot: Snapshot,
    plan: Arc<Plan>,
    /// `None` while nothing could change the plan.
    plan_due: Option<Instant>,

    /// Boxed, since a tree that grows at one end leaves half of each node empty.
    jobs: BTreeMap<JobId, Box<JobRecord>>,
    shared: crate::job::Shared,
    job_ids: HashMap<String, JobId>,
    /// Jobs that have no id yet, by uid.
    arrivals: HashMap<String, Box<JobView>>,
    /// Jobs whose record is ahead of the snapshot.
    changed_jobs: BTreeSet<JobId>,
    /// Jobs whose record may be ahead of the API server are in one of these.
    unstored_jobs: BTreeSet<JobId>,
    deferred: statuses::Deferred,
    /// Finished jobs, oldest first.
    finished_jobs: BTreeSet<(Instant, JobId)>,
    clients: clients::Clients,
    payloads: payloads::Payloads,
    queue_limits: queue_limits::QueueLimits,

    attempts: BTreeMap<AttemptId, Attempt>,
    /// The attempt and rank of each pod that has one, by uid.
    own_pods: HashMap<String, (AttemptId, u32)>,
    foreign_pods: nodes::ForeignPods,
    finished_pods: finished_pods::FinishedPods,
    starts_decided: u64,

    /// As their objects alone describe them.
    nodes: HashMap<Name, NodeView>,
    reports: HashMap<Name, ReportView>,
    not_ready_since: HashMap<Name, Instant>,
    clocks: HashMap<Name, NodeClock>,
    runtime_classes: HashMap<String, RuntimeClassView>,
    sickness: sickness::Sickness,

    tenancy: Tenancy,
    outdated: tenants::Outdated,
    missing_claims: provision::MissingClaims,
    access: access::Access,

    books: ledgers::Books,
    mirrors: mirrors::Mirrors,
}

/// What a leader is given.
pub struct Surroundings {
    pub settings: Settings,
    pub launcher_image: String,
    pub chart: Chart,
    pub installation: Installation,
    pub events: Events,
    pub metrics: Metrics,
    pub reporter: Reporter,
}

impl State {
    /// `stored` are the controller's own objects.
    pub fn new(surroundings: Surroundings, stored: &[ConfigMap]) -> Result<Self, Unreadable> {
        let Surroundings { settings, launcher_image, chart, installation, events, metrics, reporter } = surroundings;
        let mut snapshot = Snapshot { settings: settings.planner.clone(), ..Snapshot::default() };
        let books = ledgers::Books::open(stored, &mut snapshot)?;
        let tenancy = Tenancy { site: settings.environment.clone(), ..Tenancy::default() };
        Ok(Self {
            outbox: Outbox::default(),
            settings,
            launcher_image,
            access: access::Access::new(chart.has_viewer_bindings),
            chart,
            installation,
            events,
            metrics,
            reporter,
            kinds_listed: 0,
            snapshot,
            plan: Arc::default(),
            plan_due: None,
            jobs: BTreeMap::new(),
            shared: crate::job::Shared::default(),
            job_ids: HashMap::new(),
            arrivals: HashMap::new(),
            changed_jobs: BTreeSet::new(),
            unstored_jobs: BTreeSet::new(),
            deferred: statuses::Deferred::default(),
            finished_jobs: BTreeSet::new(),
            clients: clients::Clients::default(),
            attempts: BTreeMap::new(),
            own_pods: HashMap::new(),
            foreign_pods: nodes::ForeignPods::default(),
            starts_decided: 0,
            nodes: HashMap::new(),
            reports: HashMap::new(),
            not_ready_since: HashMap::new(),
            sickness: sickness::Sickness::default(),
            tenancy,
            outdated: tenants::Outdated::default(),
            books,
            payloads: payloads::Payloads::default(),
            queue_limits: queue_limits::QueueLimits::default(),
            finished_pods: finished_pods::FinishedPods::default(),
            clocks: HashMap::new(),
            runtime_classes: HashMap::new(),
            missing_claims: provision::MissingClaims::default(),
            mirrors: mirrors::Mirrors::default(),
        })
    }

    /// Until every kind has been read, a plan could break a limit that has not arrived.
    pub fn is_synchronized(&self) -> bool {
        self.kinds_listed == observe::KINDS
    }

    pub fn change_settings(&mut self, settings: Settings) {
        self.snapshot.settings = settings.planner.clone();
        self.tenancy.site = settings.environment.clone();
        self.outdated.everybody = true;
        self.settings = settings;
        self.finished_pods.look_again();
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.assemble_node(&name);
        }
        self.replan();
    }

    pub fn observe(&mut self, observation: Observation, now: Instant) {
        match observation {
            Observation::Node(Change::Seen(node)) => self.see_node(*node),
            Observation::Node(Change::Gone(name)) => self.forget_node(&name),
            Observation::Report(change) => self.change_report(change),
            Observation::User(change) => self.change_user(change),
            Observation::Claim(change) => self.change_claim(change),
            Observation::Volume(change) => self.change_volume(change),
            Observation::Class(change) => self.change_class(change),
            Observation::RuntimeClass(change) => self.change_runtime_class(change),
            Observation::Rule(change) => self.change_namespace_rule(change),
            Observation::Secret(change) => self.change_secret(change, now),
            Observation::Heartbeat(Change::Seen(lease)) => self.hear_node(lease.0, lease.1),
            Observation::Heartbeat(Change::Gone(_)) => {}
            Observation::Pod(Change::Seen(pod)) => self.see_pod(*pod),
            Observation::Pod(Change::Gone(uid)) => self.forget_pod(&uid),
            Observation::Job(Change::Seen(job)) => self.see_job(job, now),
            Observation::Job(Change::Gone(uid)) => self.forget_job(&uid),
            Observation::Partition(change) => self.change_partition(change),
            Observation::Qos(change) => self.change_plain_policy(change, |snapshot| &mut snapshot.qoses),
            Observation::Account(change) => self.change_account(change),
            Observation::Reservation(change) => self.change_plain_policy(change, |snapshot| &mut snapshot.reservations),
            Observation::Unreadable(object, error) => self.events.warning(*object, "Unreadable", &error),
            Observation::Listed => {
                self.kinds_listed += 1;
                if self.is_synchronized() {
                    self.recover(now);
                }
            }
        }
    }

    /// Takes in the API server's answer to a write.
    pub fn written(&mut self, target: Target, effect: Effect, answer: Result<Reply, Failure>, now: Instant) {
        if let Err(failure @ (Failure::Invalid(_) | Failure::Refused(_) | Failure::Unknown(_))) = &answer {
            warn!(?target, %failure, "a write failed");
        }
        let has_succeeded = answer.is_ok();
        let settled = match (&target, answer) {
            (Target::Pod(id, rank), answer) => {
                let attempt = self.attempts.get_mut(id);
                attempt.is_none_or(|attempt| attempt.written(*rank, effect, answer.as_ref().err(), now))
            }
            (Target::Job(id), answer) => self.job_written(*id, effect, answer),
            (Target::Counter, Ok(Reply::Stored(object))) => self.books.counter_stored(object.as_deref()),
            (Target::Ledger(account), Ok(Reply::Stored(object))) => self.ledger_stored(account, object.as_deref()),
            (Target::Policy(key), answer) => self.mirrors.written(key, answer.is_ok()),
            (Target::Node(name), Ok(_)) => {
                self.drain_stored(name);
                true
            }
            (Target::Claim(_) | Target::Volume(_), answer) => {
                answer.inspect_err(|_| self.binding_failed(&target)).is_ok()
            }
            (Target::ViewerBinding(_) | Target::Quota(_) | Target::DisruptionBudget(_), answer) => {
                answer.inspect_err(|_| self.access.write_failed(&target)).is_ok()
            }
            _ => false,
        };
        match &target {
            Target::Job(id)
                if settled && let Some(pause) = self.jobs.get(id).and_then(|job| statuses::pause_after(job)) =>
            {
                self.outbox.rest(target, pause)
            }
            _ if settled => self.outbox.succeeded(&target),
            // It is in the model until the watch shows the write, and must not be made again meanwhile.
            Target::FinishedPod(_) | Target::Secret(_) | Target::NewClaim(..) | Target::Namespace(_)
                if has_succeeded =>
            {
                self.outbox.rest(target, TIME_TO_SHOW)
            }
            _ => self.outbox.failed(target),
        }
    }

    fn replan(&mut self) {
        self.replan_at(Instant(0));
    }

    fn replan_at(&mut self, due: Instant) {
        self.plan_due = Some(self.plan_due.map_or(due, |earlier| earlier.min(due)));
    }
}
