//! Turns a planned start into an attempt. Nothing is written yet.

use std::collections::BTreeMap;

use hpcq_sched::{Pinning, Start};
use hpcq_types::{AttemptId, Instant, Share};

use super::State;
use super::attempts::describe;
use crate::attempt::{Attempt, Slot};
use crate::job::tenancy::{Mount, Route};
use crate::pod::{AttemptRecord, Blueprint, Setting, host_names, pod_name};

impl State {
    pub(super) fn start(&mut self, start: &Start, now: Instant) {
        let (job_id, terms) = (start.task.job, &start.terms);
        // An earlier start of this plan may have taken its claim to another node.
        if self.jobs.get(&job_id).is_some_and(|job| job.restraint.one_node) && !self.claims_allow(start) {
            return;
        }
        let (Some(job), Some(partition), Some(extras)) = (
            self.jobs.get_mut(&job_id),
            self.snapshot.partitions.get(&terms.partition),
            self.tenancy.partitions.get(&terms.partition),
        ) else {
            return;
        };
        let route = Route { partition: Some(terms.partition.clone()), account: Some(terms.account.clone()) };
        let (user, task_id) = (job.meaning().user.clone(), job.task_id(start.task.index));
        let Ok(outfit) = self.tenancy.outfit(&user, task_id, &job.spec, &route) else { return };

        let nodes = hpcq_types::hostlist::compress(&host_names(&start.shares));
        job.storing.started_ahead = job.may_start_ahead(start.shares.len());
        let id = AttemptId { task: start.task, number: job.start(start, nodes.clone()).attempts };
        let slot = |(rank, share): (u32, &Share)| {
            let name = pod_name(&job.meaning().name, task_id, id.number, rank);
            let survey = self.snapshot.nodes.get(&share.node).and_then(|node| node.survey.as_ref());
            let plugin_picks = share.gpus > 0 && !share.exact_gpus;
            let in_order = survey.is_some_and(|survey| survey.pinning == Pinning::Kubelet || plugin_picks);
            (rank, Box::new(Slot { name, share: share.clone(), in_order, ..Slot::default() }))
        };
        let pods: BTreeMap<_, _> = (0..).zip(&start.shares).map(slot).collect();
        let record = AttemptRecord {
            job_uid: job.uid.clone(),
            id,
            terms: terms.clone(),
            gpu_resource: partition.gpu_resource.clone(),
            kill_grace: self.settings.planner.kill_grace,
            pods: pods.len() as u32,
        };
        let claims = outfit.mounts.iter().filter_map(Mount::claim).map(String::from).collect();
        let setting = Setting {
            snapshot: &self.snapshot,
            settings: &self.settings,
            partition,
            extras,
            nodes: &self.nodes,
            reports: &self.reports,
            launcher_image: &self.launcher_image,
            priority_class: self.chart.priority_class.as_deref(),
            installation: &self.installation,
        };
        self.starts_decided += 1;
        self.access.protect(&user);
        let attempt = Attempt {
            record,
            user,
            pods,
            blueprint: Some(Box::new(Blueprint::new(job, start, outfit, &setting))),
            sequence: self.starts_decided,
            claims,
            decided: now,
            time_limit: terms.time_limit,
            awaits_revision: if job.storing.started_ahead { 0 } else { job.revision },
            ..Attempt::default()
        };
        if job.status.array.is_none() {
            self.events.normal(job.reference(), "Scheduled", &format!("{}: given {nodes}", describe(job, id)));
        }
        if self.mounts_claim_of_one_node(&attempt) {
            self.outdated.users.insert(attempt.user.clone());
        }
        self.show_placement(&attempt);
        self.snapshot.attempts.insert(id, attempt.for_planner(false));
        self.report_start(&attempt, now);
        self.attempts.insert(id, attempt);
        self.changed_jobs.insert(job_id);
    }

    fn claims_allow(&mut self, start: &Start) -> bool {
        self.restrain(start.task.job);
        let Some(restraint) = self.jobs.get(&start.task.job).map(|job| &job.restraint) else { return false };
        let mut nodes = start.shares.iter().filter_map(|share| self.snapshot.nodes.get(&share.node));
        restraint.blocked.is_none()
            && nodes
                .all(|node| restraint.node_filters.iter().all(|any| any.iter().any(|one| one.matches(&node.labels))))
    }
}
