//! Watches the cluster, and reduces each object to what the controller needs.

mod hook;
mod job;
mod namespace;
mod node;
mod pod;
mod quantity;
mod report;
pub mod resources;
mod runtime_class;
mod secret;
pub mod storage;
mod trouble;
mod unread;
mod user;

use std::collections::HashSet;
use std::convert::identity;
use std::fmt::Debug;
use std::pin::pin;

use futures::StreamExt;
pub use hook::{HookOutcome, HookPod};
use hpcq_api::heartbeat::{Heartbeat, NODE_LEASE_NAMESPACE};
use hpcq_api::{Account, Adjustment, HpcJob, Partition, Qos, Reservation};
use hpcq_types::Name;
pub use job::JobView;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, Secret};
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
pub use namespace::{NamespaceRule, RuleEffect};
pub use node::{NodeView, reason_line};
pub use pod::{Orders, OwnPod, PodProgress, PodView};
use prometheus::IntCounterVec;
pub use report::{Holding, ReportView};
pub use runtime_class::RuntimeClassView;
pub use secret::SecretView;
use serde::de::DeserializeOwned;
use storage::{ClaimView, ClassView, VolumeView};
use tokio::sync::mpsc::Sender;
use tokio::task::JoinSet;
use tracing::warn;
pub use trouble::Trouble;
use unread::Lean;
pub use unread::Unread;
pub use user::{Refusals, UserView};

use crate::submission::Rule;

/// How many kinds must be `Listed` before anything is decided.
pub const KINDS: usize = 21;

/// One event of a watch.
pub enum Observation {
    Node(Change<NodeView>),
    Report(Change<ReportView>),
    Pod(Change<PodView>),
    User(Change<UserView>),
    Claim(Change<ClaimView>),
    Volume(Change<VolumeView>),
    Class(Change<ClassView>),
    RuntimeClass(Change<RuntimeClassView>),
    Rule(Change<NamespaceRule>),
    Secret(Change<SecretView>),
    /// A node's name, and its Lease's latest renewal.
    Heartbeat(Change<(Name, Option<Heartbeat>)>),
    Job(Change<JobView>),
    Partition(Change<Partition>),
    Qos(Change<Qos>),
    Account(Change<Account>),
    Adjustment(Change<Adjustment>),
    Reservation(Change<Reservation>),
    SubmissionRule(Change<Rule>),
    /// An object that its schema let through and that still cannot be read.
    Unreadable(Box<ObjectReference>, String),
    /// All objects of one more kind have been reported.
    Listed,
}

pub enum Change<T> {
    Seen(Box<T>),
    /// The uid of an object in a namespace, which may return under the same name; the name of anything else.
    Gone(String),
}

/// The watches run until the returned set is dropped.
pub fn start(
    client: &Client,
    sender: &Sender<Observation>,
    heartbeats: &Sender<Observation>,
    errors: &IntCounterVec,
) -> JoinSet<()> {
    let all =
        || Watch { client: client.clone(), sender: sender.clone(), errors: errors.clone(), fields: String::new() };
    let of_nodes = format!("metadata.namespace={NODE_LEASE_NAMESPACE}");
    let leases = Watch { sender: heartbeats.clone(), fields: of_nodes, ..all() };
    let service_accounts = Watch { fields: "metadata.name=default".into(), ..all() };
    let pod = |pod, bytes| PodView { bytes, ..PodView::of(Lean::into_pod(pod)) };
    let job = |job, bytes| JobView { object: Lean::into_job(job), bytes };
    let heartbeat = |lease: Lease| (lease.name_any().into(), Heartbeat::of(&lease));

    let mut tasks = JoinSet::new();
    tasks.spawn(all().run::<Pod, DynamicObject, _, _>(pod, Observation::Pod));
    tasks.spawn(all().run::<HpcJob, DynamicObject, _, _>(job, Observation::Job));
    tasks.spawn(all().run::<Secret, PartialObjectMeta<DynamicObject>, _, _>(SecretView::of, Observation::Secret));
    tasks.spawn(leases.run_whole(heartbeat, Observation::Heartbeat));
    tasks.spawn(service_accounts.run_whole(NamespaceRule::of_service_account, Observation::Rule));
    tasks.spawn(all().run_whole(NamespaceRule::of_limit_range, Observation::Rule));
    tasks.spawn(all().run_whole(NamespaceRule::of_quota, Observation::Rule));
    tasks.spawn(all().run_whole(NamespaceRule::of_role_binding, Observation::Rule));
    tasks.spawn(all().run_whole(RuntimeClassView::of, Observation::RuntimeClass));
    tasks.spawn(all().run_whole(NodeView::of, Observation::Node));
    tasks.spawn(all().run_whole(ReportView::of, Observation::Report));
    tasks.spawn(all().run_whole(UserView::of, Observation::User));
    tasks.spawn(all().run_whole(ClaimView::of, Observation::Claim));
    tasks.spawn(all().run_whole(VolumeView::of, Observation::Volume));
    tasks.spawn(all().run_whole(ClassView::of, Observation::Class));
    tasks.spawn(all().run_whole(Rule::of, Observation::SubmissionRule));
    tasks.spawn(all().run_whole(identity, Observation::Partition));
    tasks.spawn(all().run_whole(identity, Observation::Qos));
    tasks.spawn(all().run_whole(identity, Observation::Account));
    tasks.spawn(all().run_whole(identity, Observation::Adjustment));
    tasks.spawn(all().run_whole(identity, Observation::Reservation));
    debug_assert_eq!(tasks.len(), KINDS);
    tasks
}

struct Watch {
    client: Client,
    sender: Sender<Observation>,
    errors: IntCounterVec,
    /// A field selector. An empty one matches all.
    fields: String,
}

impl Watch {
    async fn run_whole<Kind, View>(self, reduce: fn(Kind) -> View, wrap: fn(Change<View>) -> Observation)
    where
        Kind: Resource<DynamicType = ()> + DeserializeOwned,
    {
        self.run::<Kind, DynamicObject, _, _>(|object, _| reduce(object), wrap).await;
    }

    /// `reduce` also gets the length of the object's text. `Sent` says whether the API server sends whole objects or
    /// their metadata. It is dynamic, so that kube's watcher is not compiled anew for each kind.
    async fn run<Kind, Sent, Read, View>(
        self,
        reduce: impl Fn(Read, u64) -> View,
        wrap: fn(Change<View>) -> Observation,
    ) where
        Kind: Resource<DynamicType = ()>,
        Sent: Resource<DynamicType = ApiResource> + Clone + Debug + Send + 'static,
        Read: DeserializeOwned,
    {
        let kind = ApiResource::erase::<Kind>(&());
        let api = Api::<Unread<Sent>>::all_with(self.client.clone(), &kind);
        let mut events = pin!(watcher(api, watcher::Config::default().fields(&self.fields)).default_backoff());
        let key = |object: &Unread<Sent>| object.namespace().and(object.uid()).unwrap_or_else(|| object.name_any());
        let seen = |object: Unread<Sent>| match object.read() {
            Ok(read) => wrap(Change::Seen(Box::new(reduce(read, object.bytes())))),
            Err(error) => Observation::Unreadable(Box::new(object.object_ref(&kind)), error.to_string()),
        };
        // After a broken watch, only a comparison with the new list shows what was deleted meanwhile.
        let (mut known, mut unconfirmed) = (HashSet::new(), HashSet::new());
        let mut listed = Some(Observation::Listed);
        while let Some(event) = events.next().await {
            let mut observations = Vec::new();
            match event {
                Ok(watcher::Event::Init) => unconfirmed.extend(known.drain()),
                Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                    unconfirmed.remove(&key(&object));
                    known.insert(key(&object));
                    observations.push(seen(object));
                }
                Ok(watcher::Event::Delete(object)) => {
                    known.remove(&key(&object));
                    observations.push(wrap(Change::Gone(key(&object))));
                }
                Ok(watcher::Event::InitDone) => {
                    observations.extend(unconfirmed.drain().map(|key| wrap(Change::Gone(key))));
                    observations.extend(listed.take());
                }
                Err(error) => {
                    self.errors.with_label_values(&["watch"]).inc();
                    warn!(kind = %kind.kind, %error, "the watch failed and will be retried");
                }
            }
            for observation in observations {
                if self.sender.send(observation).await.is_err() {
                    return;
                }
            }
        }
    }
}
