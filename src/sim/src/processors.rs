//! The machine of `--processors`: equal processors, with no limits, budgets or preemption.

use std::sync::Arc;

use hpcq_sched::{Capacity, Node, Plan, Snapshot, Topology};
use hpcq_types::Partition;

/// One node with a core for each processor: any processors will do for a job, and nothing else is scarce.
pub fn site(count: u32) -> Snapshot {
    let millicpus = u64::from(count) * 1000;
    let allocatable = Capacity { millicpus, memory_bytes: 1 << 50, pods: count, ..Capacity::default() };
    let topology = Arc::new(Topology::uniform(1, count, 1));
    let node = Node { name: "machine".into(), topology, allocatable, ..Node::default() };
    let partition = Partition { name: "all".into(), default: true, ..Partition::default() };
    let mut site = Snapshot::default();
    site.nodes.insert(node.name.clone(), node);
    site.partitions.insert(partition.name.clone(), partition);
    site
}

/// Plans, unless every waiting job needs more processors than are idle. On this machine such a plan would change
/// nothing, and skipping it saves about a third of a trace's cycles.
pub fn plan(site: &Snapshot, processors: u64) -> Plan {
    let held = site.attempts.values().flat_map(|attempt| &attempt.shares).map(|share| u64::from(share.cores));
    let idle = processors.saturating_sub(held.sum());
    let mut waiting = site.jobs.values().filter(|job| !job.tasks.pending.is_empty());
    if waiting.any(|job| u64::from(job.request.tasks.unwrap_or(1)) <= idle) {
        hpcq_sched::plan(site)
    } else {
        Plan::default()
    }
}

#[cfg(test)]
mod tests {
    use hpcq_types::{Order, Seconds, Settings};

    use crate::machine::Machine;
    use crate::replay::{simulate, simulate_with};
    use crate::swf::{Trace, TraceJob};

    #[test]
    fn every_job_starts_just_when_it_would_if_each_event_were_planned() {
        let job = |number: i64| {
            let spread = |prime: i64, range: i64| (number * number * prime % 10_007 % range).unsigned_abs();
            let run_time = Seconds(60 + spread(31, 9000) * 5);
            TraceJob {
                number,
                submitted: number * 9000,
                run_time,
                limit: run_time + Seconds(spread(57, 9000) * 10),
                processors: 1 << spread(73, 5),
                user: spread(89, 7).to_string(),
            }
        };
        let trace = Trace { jobs: (1..=400).map(job).collect(), ..Trace::default() };
        let usual = Settings { estimates: false, ..Settings::default() };
        for settings in [usual.clone(), usual.clone().easy(), Settings { order: Order::Priority, ..usual }] {
            let mut machine = Machine::of_processors(16);
            let workload = machine.admit(&trace);
            machine.site.settings = settings;
            let mut skipped = 0;

            let whole = simulate(machine.site.clone(), workload.clone(), |_| {});
            let quick = simulate_with(
                |site| super::plan(site, 16),
                machine.site,
                workload,
                |cycle| {
                    let waits = cycle.snapshot.jobs.len() > cycle.snapshot.attempts.len();
                    skipped += u32::from(waits && cycle.plan.starts.is_empty() && cycle.plan.waiting.is_empty());
                },
            );

            assert_eq!(quick.jobs, whole.jobs);
            assert!(skipped > 100, "{skipped}");
        }
    }
}
