//! Snapshots that a replay never reaches: the cluster or the policy has changed under running work, or a number is absurd.

use std::sync::Arc;

use hpcq_sched::*;
use hpcq_sim::replay::simulate;
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::sites::site;
use crate::workloads::{Workload, workload};
use crate::{assert_sound, config};

/// Which objects a change falls on, and the number that it uses.
#[derive(Clone, Copy, Debug)]
struct Aim {
    at: Index,
    number: u64,
}

impl Aim {
    fn on<T>(self, objects: impl ExactSizeIterator<Item = T>, change: impl FnOnce(T)) {
        let position = self.at.index(objects.len().max(1));
        objects.into_iter().nth(position).map(change);
    }

    fn job(self, site: &mut Snapshot, change: impl FnOnce(&mut Job)) {
        self.on(site.jobs.values_mut(), |job| change(Arc::make_mut(job)));
    }

    fn request(self, site: &mut Snapshot, change: impl FnOnce(&mut Request)) {
        self.job(site, |job| change(Arc::make_mut(&mut job.request)));
    }

    fn count(self) -> u32 {
        self.number.try_into().unwrap_or(u32::MAX)
    }

    fn seconds(self) -> Seconds {
        Seconds(self.number)
    }

    fn instant(self) -> Instant {
        Instant(self.number as i64)
    }
}

type Change = fn(&mut Snapshot, Aim);

/// For numbers up to a few hundred.
const MISHAPS: &[Change] = &[
    |site, aim| site.now = site.now + aim.seconds(),
    |site, aim| site.now = site.now + Seconds(aim.number * 10),
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.state = NodeState::Cordoned),
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.state = NodeState::Down),
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.foreign.millicpus += aim.number * 20),
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.allocatable.memory_bytes /= 4),
    |site, aim| {
        aim.on(site.nodes.values_mut(), |node| node.allocatable.devices.values_mut().for_each(|gpus| *gpus /= 2))
    },
    |site, aim| aim.on(site.nodes.clone().keys(), |name| _ = site.nodes.remove(name)),
    |site, aim| aim.on(site.partitions.clone().keys(), |name| _ = site.partitions.remove(name)),
    |site, aim| aim.on(site.qoses.clone().keys(), |name| _ = site.qoses.remove(name)),
    |site, aim| aim.on(site.accounts.clone().keys(), |name| _ = site.accounts.remove(name)),
    |site, aim| aim.on(site.jobs.clone().keys(), |id| _ = site.jobs.remove(id)),
    |site, aim| aim.on(site.attempts.values_mut(), |attempt| attempt.started = None),
    |site, aim| aim.on(site.attempts.values_mut(), |attempt| attempt.phase = Phase::Ended),
    |site, aim| aim.on(site.attempts.values_mut(), |attempt| _ = attempt.shares.pop()),
    |site, aim| aim.on(site.attempts.values_mut(), |attempt| attempt.terms.time_limit.0 += aim.number * 10),
    |site, aim| {
        let gone_by = Instant(site.now.0 - 200) + aim.seconds();
        aim.on(site.attempts.values_mut(), |attempt| attempt.phase = Phase::Stopping { gone_by, preemptor: None });
    },
    |site, aim| aim.on(site.partitions.values_mut(), |partition| partition.priority_tier = aim.count() % 5),
    |site, aim| aim.on(site.partitions.values_mut(), |partition| partition.job_limits.max_time = Some(Seconds(600))),
    |site, aim| aim.on(site.qoses.values_mut(), |qos| qos.per_user.amounts.nodes = Some(aim.number % 3)),
    |site, aim| aim.on(site.accounts.values_mut(), |account| account.total.amounts.cores = Some(aim.number % 8)),
    |site, aim| aim.on(site.accounts.values_mut(), |account| account.parent = Some("theory".into())),
    |site, aim| aim.on(site.accounts.values_mut(), |it| it.budget.get_or_insert_default().total = Some(Charge(0))),
    |site, aim| {
        let at = site.now + aim.seconds();
        aim.job(site, |job| job.retry_at = Some(at));
    },
];

/// For any number at all.
const NUMBERS: &[Change] = &[
    |site, aim| site.now = aim.instant(),
    |site, aim| site.settings.kill_grace = aim.seconds(),
    |site, aim| site.settings.stuck_after = aim.seconds(),
    |site, aim| (site.settings.max_age, site.settings.half_life) = (aim.seconds(), aim.seconds()),
    |site, aim| site.settings.starvation_age = aim.seconds(),
    |site, aim| (site.settings.reservation_depth, site.settings.backfill_depth) = (aim.count(), aim.count()),
    |site, aim| {
        let all = aim.count();
        site.settings.weights =
            Weights { age: all, size: all, partition: all, qos: all, fair_share: all, quota: all, brevity: all };
    },
    |site, aim| site.nodes.values_mut().for_each(|node| node.allocatable.millicpus = aim.number),
    |site, aim| site.nodes.values_mut().for_each(|node| node.allocatable.memory_bytes = aim.number),
    |site, aim| {
        aim.on(site.nodes.values_mut(), |node| node.allocatable.devices.values_mut().for_each(|it| *it = aim.count()))
    },
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.foreign.millicpus = aim.number),
    |site, aim| aim.on(site.nodes.values_mut(), |node| node.topology = Arc::default()),
    |site, aim| aim.on(site.partitions.values_mut(), |it| (it.priority, it.priority_tier) = (aim.count(), aim.count())),
    |site, aim| aim.on(site.partitions.values_mut(), |it| it.preemption.grace = aim.seconds()),
    |site, aim| aim.on(site.partitions.values_mut(), |it| it.preemption.minimum_run_time = aim.seconds()),
    |site, aim| aim.on(site.partitions.values_mut(), |it| it.job_limits.max_time = Some(aim.seconds())),
    |site, aim| {
        let billing =
            Billing::Weighted { core: aim.number, memory_gibibyte: aim.number, gpu: aim.number, largest_only: false };
        aim.on(site.partitions.values_mut(), |partition| partition.billing = billing);
    },
    |site, aim| {
        aim.on(site.qoses.values_mut(), |qos| (qos.priority, qos.usage_factor) = (aim.count(), Some(aim.number)))
    },
    |site, aim| site.accounts.values_mut().for_each(|account| account.shares = aim.count()),
    |site, aim| {
        let (total, end) = (Some(Charge(aim.number)), Some(aim.instant()));
        let budget = Budget { total, start: Some(Instant(i64::MIN)), end, linearize: true, ..Budget::default() };
        aim.on(site.accounts.values_mut(), |account| account.budget = Some(budget));
    },
    |site, aim| {
        let (user, half_life) = ("user-a".into(), site.settings.half_life);
        let usage = site.usage.entry("physics".into()).or_default();
        usage.record(&user, aim.instant(), aim.seconds().min(Seconds::LONGEST), Rate(aim.number), half_life);
    },
    |site, aim| aim.on(site.reservations.values_mut(), |reservation| reservation.end = aim.instant()),
    |site, aim| aim.on(site.attempts.values_mut(), |attempt| attempt.started = Some(aim.instant())),
    |site, aim| {
        aim.on(site.attempts.values_mut(), |it| {
            (it.terms.time_limit, it.committed) = (aim.seconds(), Charge(aim.number))
        })
    },
    |site, aim| aim.job(site, |job| (job.nice, job.submitted) = (aim.count().cast_signed(), aim.instant())),
    |site, aim| aim.job(site, |job| job.begin = Some(aim.instant())),
    |site, aim| aim.job(site, |job| job.array = Some(Array { throttle: Some(aim.count()) })),
    |site, aim| aim.request(site, |request| request.time = Some(aim.seconds())),
    |site, aim| aim.request(site, |request| request.time_min = Some(aim.seconds())),
    |site, aim| aim.request(site, |request| request.tasks = Some(aim.count())),
    |site, aim| aim.request(site, |request| request.tasks_per_node = Some(aim.count())),
    |site, aim| aim.request(site, |request| request.cpus_per_task = Some(aim.count())),
    |site, aim| aim.request(site, |request| request.nodes = Some(NodeRange { min: aim.count(), max: u32::MAX })),
    |site, aim| aim.request(site, |request| request.nodes = Some(NodeRange { min: 1, max: aim.count() })),
    |site, aim| aim.request(site, |request| request.memory = Some(Memory::PerCpu(aim.number))),
    |site, aim| aim.request(site, |request| request.memory = Some(Memory::PerGpu(aim.number))),
    |site, aim| {
        aim.request(site, |it| it.gpus = Some(GpuRequest { count: GpuCount::PerTask(aim.count()), model: None }))
    },
    |site, aim| {
        aim.request(site, |it| it.gpus = Some(GpuRequest { count: GpuCount::PerSocket(aim.count()), model: None }))
    },
    |site, aim| aim.request(site, |it| it.gpus = Some(GpuRequest { count: GpuCount::Total(aim.count()), model: None })),
];

const EXTREMES: [u64; 7] = [0, 1, 1 << 31, u32::MAX as u64, i64::MAX as u64, 1 << 63, u64::MAX];

/// Positions in `table`, with their aims.
fn changes(table: &[Change], number: impl Strategy<Value = u64>) -> impl Strategy<Value = Vec<(usize, Aim)>> {
    vec((0..table.len(), (any::<Index>(), number).prop_map(|(at, number)| Aim { at, number })), 1..6)
}

/// Makes the changes to a copy of every third snapshot of a replay, and has `judge` look at the result.
fn upset(site: Snapshot, workload: Workload, table: &[Change], changes: &[(usize, Aim)], judge: fn(&Snapshot, &Plan)) {
    let mut cycles = 0;
    simulate(site, workload, |cycle| {
        cycles += 1;
        if cycles % 3 == 1 {
            let mut snapshot = cycle.snapshot.clone();
            changes.iter().for_each(|&(position, aim)| table[position](&mut snapshot, aim));
            judge(&snapshot, &plan(&snapshot));
        }
    });
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn plans_stay_sound_when_things_change_under_running_work(
        site in site(), workload in workload(), changes in changes(MISHAPS, 0..400_u64),
    ) {
        upset(site, workload, MISHAPS, &changes, assert_sound);
    }

    #[test]
    fn extreme_numbers_cause_no_panic_and_leave_no_job_without_a_reason(
        site in site(), workload in workload(), changes in changes(NUMBERS, select(&EXTREMES)),
    ) {
        upset(site, workload, NUMBERS, &changes, |snapshot, plan| {
            assert!(plan.waiting.iter().all(|waiting| !waiting.reason.to_string().is_empty()));
            let violations = check(snapshot, plan);
            assert!(violations.iter().all(|found| found.rule != check::Rule::Reason), "{violations:?}");
        });
    }
}
