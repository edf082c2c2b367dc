//! Whatever can run does run.

use std::sync::Arc;

use hpcq_sched::*;
use hpcq_sim::replay::Fate;
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::sites::*;
use crate::workloads::{id, job, numbered, request, workload};
use crate::{checked_replay, config};

fn alone(site: &Snapshot, job: Job) -> Snapshot {
    Snapshot { jobs: [(job.id, Arc::new(job))].into(), ..site.clone() }
}

/// Takes away what makes waiting fatal: money runs out, and dates pass.
fn without_budgets(mut site: Snapshot) -> Snapshot {
    site.accounts.values_mut().for_each(|account| (account.budget, account.caps) = Default::default());
    site
}

/// The smallest start of a one-task job on `node`, made without the planner.
fn start_on(site: &Snapshot, node: &Node, request: &Request) -> Start {
    let (threads, cpus_asked) = (node.topology.cores[0].cpus.len() as u32, request.cpus_per_task.unwrap_or(1));
    let (cores, gpus) = (cpus_asked.div_ceil(threads), request.gpus.iter().count() as u32);
    let share = Share {
        node: node.name.clone(),
        tasks: 1,
        cores,
        cpus: cores * threads,
        cpus_asked,
        memory_bytes: GIB,
        gpus,
        overhead: site.partitions[PARTITIONS[0]].overhead,
        ..Share::default()
    };
    let (partition, time_limit) = (site.partitions[PARTITIONS[0]].name.clone(), Seconds(600));
    let terms =
        Terms { partition, qos: Some(QOSES[0].into()), account: ACCOUNTS[1].into(), time_limit, ..Terms::default() };
    Start { task: TaskId::default(), terms, shares: vec![share] }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn every_job_that_could_run_on_the_idle_site_finishes(site in site().prop_map(without_budgets), workload in workload()) {
        let replay = checked_replay(&site, &workload);

        let mut idle = Snapshot { now: START + Seconds(100_000), ..site };
        choose_reserved_nodes(&mut idle);
        for (id, submission) in workload {
            if let (Fate::NeverStarted(reason), None) = (&replay.jobs[&id].fate, &submission.job.dependency) {
                let starts = plan(&alone(&idle, Job { accepted: true, ..submission.job })).starts;
                prop_assert!(starts.is_empty(), "job {id} was left waiting: {reason}");
            }
        }
    }

    #[test]
    fn a_job_starts_on_an_idle_site_exactly_if_the_checker_would_let_it(site in site(), request in request()) {
        let request = Request {
            qos: Some(QOSES[0].into()),
            account: Some(ACCOUNTS[1].into()),
            time: Some(Seconds(600)),
            nodes: Some(NodeRange { min: 1, max: 1 }),
            cpus_per_task: request.cpus_per_task,
            memory: Some(Memory::PerNode(GIB)),
            gpus: request.gpus.map(|gpus| GpuRequest { count: GpuCount::PerNode(1), ..gpus }),
            constraint: request.constraint,
            excluded_nodes: request.excluded_nodes,
            ..Request::default()
        };
        let mut site = alone(&without_budgets(site), Job { accepted: true, ..job(START, request.clone()) });
        site.partitions.values_mut().for_each(|partition| (partition.exclusive, partition.oversubscribe) = (false, None));
        site.reservations.values_mut().for_each(|reservation| reservation.magnetic = false);

        let allowed = site.nodes.values().any(|node| {
            check(&site, &Plan { starts: vec![start_on(&site, node, &request)], ..Plan::default() }).is_empty()
        });

        let plan = plan(&site);
        prop_assert_eq!(plan.starts.len(), usize::from(allowed), "{:?}", plan.waiting);
    }
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn a_wide_job_starts_despite_an_endless_stream_of_small_urgent_ones(
        (nodes, cores) in (2..=4_u32, 1..=2_u32),
        settings in settings(),
        run_times in vec(300..=900_u64, 7),
    ) {
        let (limit, starvation_age) = (Seconds(900), Seconds(1800));
        let mut site = Snapshot { settings: Settings { starvation_age, ..settings }, ..plain_site(nodes, cores) };
        site.qoses.insert("urgent".into(), Qos { name: "urgent".into(), priority: 100, ..Qos::default() });
        // The first round fills the machine, and the stream brings more than it can do, for twice the bound.
        let slots = u64::from(nodes * cores);
        let small = Request { qos: Some("urgent".into()), time: Some(limit), ..Request::default() };
        let stream = (0..20 * slots).zip(run_times.into_iter().cycle());
        let stream = stream.map(|(count, time)| (job(START + Seconds(count / slots * 290), small.clone()), Seconds(time)));
        let whole = Request { tasks: Some(nodes * cores), time: Some(limit), ..Request::default() };
        let wide = Job { nice: 100_000, ..job(START + Seconds(1), whole) };

        let replay = checked_replay(&site, &numbered([(wide, limit)].into_iter().chain(stream)));

        let record = &replay.jobs[&id(0)];
        prop_assert!(record.runs[0].start - record.submitted <= starvation_age + limit + site.settings.kill_grace);
    }
}
