//! Works out where each waiting job's mounts let it run, and whether they let it run at all.

use std::collections::HashSet;

use hpcq_api::Provision;
use hpcq_sched::{Node, Plan, Snapshot, Start};
use hpcq_types::JobId;

use super::{Outdated, Users};
use crate::job::JobRecord;
use crate::observe::storage::ClaimView;
use crate::owners::{Attempts, Jobs, Planner};
use crate::tenancy::{Blocked, Restrictions, Route};

impl Users {
    /// Looks again at the jobs whose user, volumes or policy have changed.
    pub fn review_jobs(&mut self, jobs: &mut Jobs, attempts: &Attempts, planner: &mut Planner) {
        let Outdated { everybody, users } = std::mem::take(&mut self.outdated);
        if !everybody && users.is_empty() {
            return;
        }
        let concerned = |job: &JobRecord| !job.routes.is_empty() && (everybody || users.contains(job.user()));
        let ids: Vec<_> = jobs.all().values().filter(|job| concerned(job)).map(|job| job.id()).collect();
        for id in ids {
            let Some(job) = jobs.get_mut(id) else { continue };
            let kept = match job.progress.overall().is_finished() {
                true => 0,
                // After a change of policy, earlier routes may be closed to it.
                false if everybody => 1,
                false => usize::MAX,
            };
            job.routes.drain(..job.routes.len().saturating_sub(kept));
            self.restrict(id, jobs, attempts, planner);
        }
    }

    /// A job's mounts depend on its partition and account, which only a plan tells. Returns the jobs that this plan
    /// had wrong, since it did not know what their mounts call for.
    pub fn check_plan(
        &mut self,
        plan: &Plan,
        jobs: &mut Jobs,
        attempts: &Attempts,
        planner: &mut Planner,
    ) -> HashSet<JobId> {
        let starts = plan.starts.iter().map(|start| (start.task.job, &start.terms));
        let placed = starts.chain(plan.bookings.iter().map(|booking| (booking.task.job, &booking.terms)));
        let placed = placed.map(|(id, terms)| (id, Some(&terms.partition), Some(&terms.account)));
        let waiting =
            plan.waiting.iter().map(|it| (it.job, it.resolved.partition.as_ref(), it.resolved.account.as_ref()));
        let mut wrong = HashSet::new();
        for (id, partition, account) in placed.chain(waiting) {
            let is_it = |route: &Route| (route.partition.as_ref(), route.account.as_ref()) == (partition, account);
            let Some(job) = jobs.get_mut(id).filter(|job| !job.routes.iter().any(is_it)) else { continue };
            job.routes.push(Route { partition: partition.cloned(), account: account.cloned() });
            if self.restrict(id, jobs, attempts, planner) {
                wrong.insert(id);
            }
        }
        wrong
    }

    /// An earlier start of the same plan may have taken the job's claim to another node.
    pub fn claims_allow(&mut self, start: &Start, jobs: &mut Jobs, attempts: &Attempts, planner: &mut Planner) -> bool {
        if !jobs.get(start.task.job).is_some_and(|job| job.restrictions.one_node) {
            return true;
        }
        self.restrict(start.task.job, jobs, attempts, planner);
        let Some(job) = jobs.get(start.task.job) else { return false };
        let Restrictions { blocked, node_filters, .. } = &job.restrictions;
        let passes = |node: &Node| node_filters.iter().all(|any| any.iter().any(|one| one.matches(&node.labels)));
        blocked.is_none()
            && start.shares.iter().filter_map(|share| planner.snapshot().nodes.get(&share.node)).all(passes)
    }

    /// Brings a job's restrictions up to date. Returns whether they have changed.
    pub fn restrict(&mut self, id: JobId, jobs: &mut Jobs, attempts: &Attempts, planner: &mut Planner) -> bool {
        let Some(job) = jobs.get(id) else { return false };
        let mut missing = Vec::new();
        let restrictions = (jobs.rulings.check(job))
            .and_then(|()| jobs.payloads.check(job))
            .and_then(|()| self.restrictions(job, &mut missing, attempts, planner.snapshot()))
            .unwrap_or_else(|blocked| Restrictions { blocked: Some(blocked), ..Restrictions::default() });
        let changed = restrictions != job.restrictions;
        let missing = missing.into_iter().map(|(name, provision)| ((job.user().clone(), name), provision));
        self.missing_claims.extend(missing);
        if changed {
            jobs.change(id, |job| job.restrictions = restrictions);
            // A held job whose reason alone has changed looks the same to the planner.
            planner.replan();
        }
        changed
    }

    /// Every partition and account that a plan has given it counts, or a job with several could swing between them.
    /// The claims that the controller is to make for it go in `missing`.
    fn restrictions(
        &self,
        job: &JobRecord,
        missing: &mut Vec<(String, Provision)>,
        attempts: &Attempts,
        snapshot: &Snapshot,
    ) -> Result<Restrictions, Blocked> {
        let (user, storage, mut restrictions) = (job.user(), &self.tenancy.storage, Restrictions::default());
        // Without both it can run nowhere, and the planner's reason says why.
        for route in job.routes.iter().filter(|route| route.partition.is_some() && route.account.is_some()) {
            let mounts = self.tenancy.job_environment(user, job.id().0, &job.spec, route)?.mounts;
            let provisions = mounts.iter().filter_map(|mount| mount.claim().zip(mount.provision.as_ref()));
            let absent = provisions.filter(|(name, _)| storage.claim(user, name).is_none());
            missing.extend(absent.map(|(name, provision)| (name.to_owned(), provision.clone())));
            for mount in &mounts {
                let holder = |claim: &ClaimView| node_with(claim, attempts, snapshot);
                storage.restrict(&mut restrictions, (user, &job.parsed().request), mount, holder)?;
            }
        }
        Ok(restrictions)
    }
}

/// The node on which an attempt has the claim mounted, or for which its volume is being made.
fn node_with<'a>(claim: &ClaimView, attempts: &Attempts, snapshot: &'a Snapshot) -> Option<&'a Node> {
    let all = attempts.all().values();
    let users = all.filter(|attempt| attempt.user == claim.namespace && attempt.claims.contains(&claim.name));
    let slot = users.flat_map(|attempt| attempt.slots()).find(|slot| slot.holds_resources() && !slot.end.node_lost);
    snapshot.nodes.get(slot.map(|slot| &*slot.share.node).or(claim.selected_node.as_deref().filter(|_| !claim.bound))?)
}
