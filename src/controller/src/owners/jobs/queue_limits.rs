//! Limits on what users keep in etcd, so that nobody can fill it.
//!
//! A job that arrives past a limit is rejected, but by then it is stored. So the user's Namespace also gets an
//! annotation, for which an admission policy refuses further jobs and Secrets.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

use hpcq_api::QueueLimits as Limits;
use hpcq_api::provision::quantity;
use hpcq_api::users::{MOST_OWN_SECRETS, QUEUE_FULL, SECRETS_FULL};
use hpcq_types::Name;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use crate::footprint::Footprint;
use crate::observe::Refusals;
use crate::outbox::Target;
use crate::owners::Context;
use crate::tenancy::Tenancy;
use crate::writes::{Object, Operation, Write};

#[derive(Default)]
pub struct QueueLimits {
    cluster: Footprint,
    users: HashMap<Name, Footprint>,
    /// The refusals that Namespaces are annotated with, for those that have any.
    shown: HashMap<Name, Refusals>,
    /// Those whose annotations may be wrong.
    unsettled: BTreeSet<Name>,
    /// Those that had a job rejected. While the cluster is full only they are annotated, which bounds the writes.
    turned_away: BTreeSet<Name>,
}

impl QueueLimits {
    pub(super) fn recount(&mut self, user: &Name, before: Footprint, after: Footprint) {
        if before == after {
            return;
        }
        self.cluster.replace(before, after);
        let own = self.users.entry(user.clone()).or_default();
        own.replace(before, after);
        if *own == Footprint::default() {
            self.users.remove(user);
        }
        self.unsettled.insert(user.clone());
    }

    pub fn see_namespace(&mut self, name: &Name, refusals: Refusals) {
        match refusals == Refusals::default() {
            true => self.shown.remove(name),
            false => self.shown.insert(name.clone(), refusals),
        };
        self.unsettled.insert(name.clone());
    }

    /// Why one more job of this user is too many.
    pub fn turn_away(&mut self, user: &Name, limits: &Limits) -> Option<String> {
        let refusal = self.own_refusal(user, limits).or_else(|| self.cluster_refusal(limits))?;
        self.turned_away.insert(user.clone());
        Some(refusal)
    }

    /// Whether the user's finished jobs should go early, to leave room for new ones.
    pub fn is_short_of_room(&self, user: &str, limits: &Limits) -> bool {
        self.own(user).bytes > limits.bytes_per_user / 2 || self.cluster.bytes > limits.bytes / 4 * 3
    }

    pub fn is_anybody_short_of_room(&self, limits: &Limits) -> bool {
        self.users.keys().any(|user| self.is_short_of_room(user, limits))
    }

    fn own(&self, user: &str) -> Footprint {
        self.users.get(user).copied().unwrap_or_default()
    }

    fn own_refusal(&self, user: &str, limits: &Limits) -> Option<String> {
        let (own, remedy) = (self.own(user), "wait for some to end, cancel some, or submit many as one array");
        let Limits { jobs_per_user: jobs, bytes_per_user: bytes, .. } = *limits;
        if own.unfinished_jobs >= jobs {
            return Some(format!("{user} has the {jobs} unfinished jobs that a user may have; {remedy}"));
        }
        let full =
            || format!("{user}'s jobs, scripts and variables fill the {} that a user may store", quantity(bytes));
        (own.bytes >= bytes).then(|| format!("{}; {remedy}", full()))
    }

    fn cluster_refusal(&self, limits: &Limits) -> Option<String> {
        let (Limits { jobs, bytes, .. }, remedy) = (limits, "try again later, or tell an administrator");
        if self.cluster.unfinished_jobs >= *jobs {
            return Some(format!("the cluster has the {jobs} unfinished jobs that it may have; {remedy}"));
        }
        let full = || format!("jobs, scripts and variables fill the {} that the cluster may store", quantity(*bytes));
        (self.cluster.bytes >= *bytes).then(|| format!("{}; {remedy}", full()))
    }

    fn wanted(&self, user: &Name, limits: &Limits) -> Refusals {
        let was_refused =
            self.turned_away.contains(user) || self.shown.get(user).is_some_and(|shown| shown.jobs.is_some());
        let secrets =
            || format!("{user} has the {MOST_OWN_SECRETS} Secrets of their own that a user may have; delete some");
        Refusals {
            jobs: self.own_refusal(user, limits).or_else(|| self.cluster_refusal(limits).filter(|_| was_refused)),
            secrets: (self.own(user).own_secrets >= MOST_OWN_SECRETS).then(secrets),
        }
    }

    /// Annotates the Namespaces of users who are at a limit, and clears those of users who no longer are.
    pub fn post_refusals(&mut self, tenancy: &Tenancy, context: &mut Context) {
        let mut names = std::mem::take(&mut self.unsettled);
        names.extend(self.shown.keys().chain(&self.turned_away).cloned());
        let users = LazyCell::new(|| tenancy.user_namespaces(context.planner.snapshot()));
        for name in names.into_iter().filter(|name| tenancy.users.contains_key(name)) {
            let (wanted, shown) = (self.wanted(&name, &context.settings.queue_limits), self.shown.get(&name));
            // The Secrets of a namespace that is no user are none of hpcq's business.
            let is_foreign = || wanted.secrets.is_some() && shown.is_none() && !users.contains(&name);
            if wanted == shown.cloned().unwrap_or_default() || is_foreign() {
                continue;
            }
            let patch = json!({"metadata": {
                "labels": {QUEUE_FULL: wanted.jobs.as_ref().map(|_| "true")},
                "annotations": {QUEUE_FULL: wanted.jobs, SECRETS_FULL: wanted.secrets},
            }});
            let write = Write::Patch(Operation::UpdateUser, Object::of::<Namespace>(None, &name), patch);
            context.outbox.post_if_free(Target::Namespace(name.clone()), write);
            self.unsettled.insert(name);
        }
        self.turned_away.clear();
    }
}
