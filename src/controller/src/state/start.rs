//! Turns a planned start into an attempt. Nothing is written yet.

use std::collections::BTreeMap;

use hpcq_sched::{Pinning, Start};
use hpcq_types::{AttemptId, Instant, Share};

use super::State;
use crate::attempt::{Attempt, Slot};
use crate::pod::{AttemptRecord, Blueprint, StartContext, node_list, pod_name};
use crate::tenancy::{Mount, Route};

pub fn start(state: &mut State, start: &Start, now: Instant) {
    let State { context, jobs, attempts, hooks, nodes, users, history, reporter, installation, .. } = state;
    if !users.claims_allow(start, jobs, attempts, &mut context.planner) {
        return;
    }
    let (snapshot, tenancy, terms) = (context.snapshot(), users.tenancy(), &start.terms);
    let Some(job) = jobs.get_mut(start.task.job) else { return };
    let Some(partition) = snapshot.partitions.get(&terms.partition) else { return };
    let Some(extras) = tenancy.partitions.get(&terms.partition) else { return };
    let route = Route { partition: Some(terms.partition.clone()), account: Some(terms.account.clone()) };
    let (user, task_id) = (job.user().clone(), job.task_id(start.task.index));
    let Ok(environment) = tenancy.job_environment(&user, task_id, &job.spec, &route) else { return };

    let hosts = node_list(&start.shares);
    let awaits_prolog = hooks.has_prolog(&terms.partition);
    job.storing.started_ahead = !awaits_prolog && job.may_start_ahead(start.shares.len());
    let waits = job.past.waits.until(now);
    let id = AttemptId { task: start.task, number: job.start(start, hosts.clone()).attempts };
    history.attempt_placed(id, waits);
    let slot = |(rank, share): (u32, &Share)| {
        let name = pod_name(&job.parsed().name, task_id, id.number, rank);
        let report = snapshot.nodes.get(&share.node).and_then(|node| node.report.as_ref());
        let plugin_picks = share.gpus > 0 && !share.exact_gpus;
        let in_order = report.is_some_and(|report| report.pinning == Pinning::Kubelet || plugin_picks);
        (rank, Box::new(Slot { name, share: share.clone(), in_order, ..Slot::default() }))
    };
    let pods: BTreeMap<_, _> = (0..).zip(&start.shares).map(slot).collect();
    let record = AttemptRecord {
        job_uid: job.uid.clone(),
        id,
        terms: terms.clone(),
        gpu_resource: partition.gpu_resource.clone(),
        kill_grace: context.settings.planner.kill_grace,
        pods: pods.len() as u32,
    };
    let (settings, reports, nodes) = (&context.settings, nodes.reports(), nodes.views());
    let neighbours = &attempts.neighbours.of(&user, job.spec.submitter.as_ref().and_then(|it| it.address.as_deref()));
    let cluster = StartContext { neighbours, snapshot, settings, partition, extras, nodes, reports, installation };
    let attempt = Attempt {
        record,
        user,
        pods,
        claims: environment.mounts.iter().filter_map(Mount::claim).map(String::from).collect(),
        blueprint: Some(Box::new(Blueprint::new(job, start, environment, &cluster))),
        decided: now,
        time_limit: terms.time_limit,
        awaits_revision: if job.storing.started_ahead { 0 } else { job.revision },
        awaits_prolog,
        ..Attempt::default()
    };
    if job.status.array.is_none() {
        context.events.normal(job.reference(), "Scheduled", &format!("{}: given {hosts}", job.describe(id)));
    }
    users.note_start(&attempt);
    jobs.show_placement(&attempt, snapshot);
    jobs.mark_changed(start.task.job);
    reporter.attempt_placed(&attempt, context);
    attempts.add(attempt, &mut context.planner);
}
