//! Joins jobs to their users and volumes, before a plan for them is applied.

use std::collections::HashSet;

use hpcq_api::{Identity, Provision};
use hpcq_sched::{Node, Plan};
use hpcq_types::{JobId, Name};
use serde_json::json;

use super::State;
use crate::attempt::Attempt;
use crate::job::JobRecord;
use crate::job::tenancy::{Binding, Blocked, Restraint, Route};
use crate::observe::storage::{ClaimView, ClassView, SELECTED_NODE, VolumeView};
use crate::observe::{Change, Refusals, UserView};
use crate::outbox::{Effect, Target};
use crate::writes::Write;

/// Whose waiting jobs have to be looked at again.
#[derive(Default)]
pub struct Outdated {
    pub everybody: bool,
    pub users: HashSet<Name>,
}

impl State {
    pub(super) fn identity(&self, user: &str) -> Option<&Identity> {
        self.tenancy.users.get(user)?.as_ref().ok()
    }

    pub(super) fn change_user(&mut self, change: Change<UserView>) {
        match change {
            Change::Gone(name) => {
                self.tenancy.users.remove(name.as_str());
                self.access.forget_namespace(&name);
                self.queue_limits.see_namespace(&name.into(), Refusals::default());
            }
            Change::Seen(user) => {
                self.queue_limits.see_namespace(&user.name, user.refusals);
                if self.tenancy.users.get(&user.name) != Some(&user.identity) {
                    self.outdated.users.insert(user.name.clone());
                    self.tenancy.users.insert(user.name, user.identity);
                }
            }
        }
    }

    pub(super) fn change_claim(&mut self, change: Change<ClaimView>) {
        match change {
            Change::Gone(uid) => self.outdated.users.extend(self.tenancy.storage.forget_claim(&uid)),
            Change::Seen(claim) => {
                self.outdated.users.insert(claim.namespace.clone());
                self.tenancy.storage.see_claim(*claim);
            }
        }
    }

    pub(super) fn change_volume(&mut self, change: Change<VolumeView>) {
        let volumes = &mut self.tenancy.storage.volumes;
        let (before, after) = match change {
            Change::Gone(name) => (volumes.remove(&name), None),
            Change::Seen(volume) => (volumes.insert(volume.name.clone(), (*volume).clone()), Some(*volume)),
        };
        for volume in before.into_iter().chain(after) {
            match volume.claim {
                Some((user, _)) => drop(self.outdated.users.insert(user)),
                None => self.outdated.everybody = true,
            }
        }
    }

    pub(super) fn change_class(&mut self, change: Change<ClassView>) {
        match change {
            Change::Gone(name) => self.tenancy.storage.classes.remove(&name),
            Change::Seen(class) => self.tenancy.storage.classes.insert(class.name.clone(), *class),
        };
        self.outdated.everybody = true;
    }

    pub(super) fn review_outdated(&mut self) {
        let Outdated { everybody, users } = std::mem::take(&mut self.outdated);
        if !everybody && users.is_empty() {
            return;
        }
        let concerned = |job: &JobRecord| !job.routes.is_empty() && (everybody || users.contains(&job.meaning().user));
        let ids: Vec<_> = self.jobs.values().filter(|job| concerned(job)).map(|job| job.id()).collect();
        for id in ids {
            let Some(job) = self.jobs.get_mut(&id) else { continue };
            // After a change of policy, earlier routes may be closed to it.
            let kept = if job.progress.overall().is_finished() {
                0
            } else if everybody {
                1
            } else {
                usize::MAX
            };
            job.routes.drain(..job.routes.len().saturating_sub(kept));
            self.restrain(id);
        }
    }

    /// A job's mounts depend on its partition and account, which only a plan tells. Returns the jobs that this plan
    /// had wrong.
    pub(super) fn vet(&mut self, plan: &Plan) -> HashSet<JobId> {
        let starts = plan.starts.iter().map(|start| (start.task.job, &start.terms));
        let placed = starts.chain(plan.bookings.iter().map(|booking| (booking.task.job, &booking.terms)));
        let placed = placed.map(|(id, terms)| (id, Some(&terms.partition), Some(&terms.account)));
        let waiting = plan.waiting.iter().map(|job| (job.job, job.partition.as_ref(), job.account.as_ref()));
        let mut wrong = HashSet::new();
        for (id, partition, account) in placed.chain(waiting) {
            let is_it = |route: &Route| (route.partition.as_ref(), route.account.as_ref()) == (partition, account);
            let Some(job) = self.jobs.get_mut(&id).filter(|job| !job.routes.iter().any(is_it)) else { continue };
            job.routes.push(Route { partition: partition.cloned(), account: account.cloned() });
            if self.restrain(id) {
                wrong.insert(id);
            }
        }
        wrong
    }

    /// Returns whether the job's restraint has changed.
    pub(super) fn restrain(&mut self, id: JobId) -> bool {
        let Some(job) = self.jobs.get(&id) else { return false };
        let mut missing = Vec::new();
        let restraint = self
            .restraint(job, &mut missing)
            .unwrap_or_else(|blocked| Restraint { blocked: Some(blocked), ..Restraint::default() });
        let changed = restraint != job.restraint;
        self.missing_claims
            .0
            .extend(missing.into_iter().map(|(name, provision)| ((job.meaning().user.clone(), name), provision)));
        if changed {
            self.change_job(id, |job| job.restraint = restraint);
            // A held job whose reason alone has changed looks the same to the planner.
            self.replan();
        }
        changed
    }

    /// All its routes count, or a job with several partitions could swing between them for ever.
    /// The claims that the controller is to make for it go in `missing`.
    fn restraint(&self, job: &JobRecord, missing: &mut Vec<(String, Provision)>) -> Result<Restraint, Blocked> {
        let (meaning, mut restraint) = (job.meaning(), Restraint::default());
        self.payloads.check(job)?;
        // Without both it can run nowhere, and the planner's reason says why.
        for route in job.routes.iter().filter(|route| route.partition.is_some() && route.account.is_some()) {
            let mounts = self.tenancy.outfit(&meaning.user, meaning.id.0, &job.spec, route)?.mounts;
            let provisions = mounts.iter().filter_map(|mount| mount.claim().zip(mount.provision.as_ref()));
            let absent = provisions.filter(|(name, _)| self.tenancy.storage.claim(&meaning.user, name).is_none());
            missing.extend(absent.map(|(name, provision)| (name.to_owned(), provision.clone())));
            for mount in &mounts {
                let holder = |claim: &ClaimView| self.holder(claim);
                self.tenancy.storage.restrain(&mut restraint, (&meaning.user, &meaning.request), mount, holder)?;
            }
        }
        Ok(restraint)
    }

    pub(super) fn mounts_claim_of_one_node(&self, attempt: &Attempt) -> bool {
        attempt
            .claims
            .iter()
            .filter_map(|name| self.tenancy.storage.claim(&attempt.user, name))
            .any(ClaimView::is_for_one_node)
    }

    fn holder(&self, claim: &ClaimView) -> Option<&Node> {
        let users = self
            .attempts
            .values()
            .filter(|attempt| attempt.user == claim.namespace && attempt.claims.contains(&claim.name));
        let slot = users.flat_map(|attempt| attempt.slots()).find(|slot| slot.holds_resources() && !slot.node_lost);
        self.snapshot
            .nodes
            .get(slot.map(|slot| &*slot.share.node).or(claim.selected_node.as_deref().filter(|_| !claim.bound))?)
    }

    /// Binds the late claims of attempts that are starting. Each write is taken as done until it fails.
    pub(super) fn post_bindings(&mut self) {
        for attempt in self.attempts.values().filter(|attempt| attempt.started.is_none() && attempt.stop.is_none()) {
            for name in &attempt.claims {
                let storage = &mut self.tenancy.storage;
                let node = attempt.pods.get(&0).and_then(|head| self.snapshot.nodes.get(&head.share.node));
                let Some((claim, node)) = storage.claim(&attempt.user, name).zip(node) else { continue };
                let (namespace, uid) = (attempt.user.to_string(), claim.uid.clone());
                let (target, write) = match storage.binding(claim, node) {
                    None => continue,
                    Some(Binding::Provision) => {
                        let patch = json!({"metadata": {"uid": uid, "annotations": {SELECTED_NODE: node.name}}});
                        (Target::Claim(uid), Write::PatchClaim { namespace, name: name.clone(), patch })
                    }
                    Some(Binding::Volume(volume)) => {
                        let owner = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name, "uid": uid});
                        // Kubernetes frees such a volume again if its claim ends up with another.
                        let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                        let metadata = json!({"resourceVersion": volume.version, "annotations": annotations});
                        let patch = json!({"metadata": metadata, "spec": {"claimRef": owner}});
                        (Target::Volume(volume.name.clone()), Write::PatchVolume { name: volume.name.clone(), patch })
                    }
                };
                if !self.outbox.is_free(&target) {
                    continue;
                }
                match &target {
                    Target::Claim(uid) => storage
                        .claim_by_uid(uid)
                        .into_iter()
                        .for_each(|claim| claim.selected_node = Some(node.name.to_string())),
                    Target::Volume(volume) => storage.volumes.get_mut(volume).into_iter().for_each(|volume| {
                        (volume.claim, volume.assumed) = (Some((attempt.user.clone(), name.clone())), true)
                    }),
                    _ => {}
                }
                self.outdated.everybody = true;
                self.outbox.post(target, Effect::Stored, write);
            }
        }
    }

    /// Takes back what [`Self::post_bindings`] assumed.
    pub(super) fn binding_failed(&mut self, target: &Target) {
        let storage = &mut self.tenancy.storage;
        match target {
            Target::Claim(uid) => storage.claim_by_uid(uid).into_iter().for_each(|claim| claim.selected_node = None),
            Target::Volume(name) => {
                let assumed = storage.volumes.get_mut(name).filter(|volume| volume.assumed);
                assumed.into_iter().for_each(|volume| volume.claim = None);
            }
            _ => {}
        }
    }
}
