//! Random sites. They are small, and their limits tight, so that jobs contend for everything.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::*;
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

/// An hour before a month ends.
pub const START: Instant = Instant(1_801_436_400);
pub const GIB: u64 = 1 << 30;
pub const GPU: &str = "nvidia.com/gpu";
pub const USERS: [&str; 3] = ["user-a", "user-b", "user-c"];
pub const PARTITIONS: [&str; 3] = ["main", "short", "owners"];
pub const QOSES: [&str; 3] = ["low", "normal", "urgent"];
pub const ACCOUNTS: [&str; 3] = ["physics", "theory", "chem"];
pub const RESERVATIONS: [&str; 2] = ["course", "repairs"];
pub const HOSTS: [&str; 4] = ["n0", "n1.site", "n2", "n3"];

pub fn sometimes<T: Strategy>(chance: f64, value: T) -> impl Strategy<Value = Option<T::Value>> {
    proptest::option::weighted(chance, value)
}

pub fn chance(of_true: f64) -> impl Strategy<Value = bool> {
    proptest::bool::weighted(of_true)
}

pub fn seconds(least: u64, most: u64) -> impl Strategy<Value = Seconds> {
    // Round times make events coincide, which is where boundaries go wrong.
    prop_oneof![least..=most, (least..=most).prop_map(move |time| (time / 300 * 300).max(least))].prop_map(Seconds)
}

/// One of `names`, in either spelling.
pub fn reference(names: &'static [&'static str]) -> impl Strategy<Value = Name> {
    (select(names), chance(0.2)).prop_map(|(name, slurm)| if slurm { slurm_name(name) } else { name.into() })
}

pub fn some_of(names: &'static [&'static str], least: usize) -> impl Strategy<Value = Vec<Name>> {
    subsequence(names, least..=2).prop_map(|names| names.into_iter().map(Name::from).collect())
}

fn slurm_name(name: &str) -> Name {
    name.to_uppercase().into()
}

pub fn memory() -> impl Strategy<Value = Memory> {
    prop_oneof![
        4 => (1..=12_u64).prop_map(|count| Memory::PerNode(count * GIB)),
        3 => (1..=4_u64).prop_map(|count| Memory::PerCpu(count * GIB / 4)),
        1 => (1..=4_u64).prop_map(|count| Memory::PerGpu(count * GIB)),
        1 => Just(Memory::WholeNode),
    ]
}

pub fn plain_node(name: &str, topology: Topology) -> Node {
    let millicpus = topology.cores.iter().map(|core| 1000 * core.cpus.len() as u64).sum();
    let devices = [(GPU.into(), topology.gpus.len() as u32)].into();
    let allocatable = Capacity { millicpus, memory_bytes: 32 * GIB, tmp_bytes: 4 * GIB, pods: 110, devices };
    Node { name: name.into(), topology: Arc::new(topology), allocatable, ..Node::default() }
}

prop_compose! {
    pub fn foreign()(millicpus in 0..3000_u64, gibibytes in 0..6_u64, pods in 1..3_u32, gpus in 0..2_u32) -> Capacity {
        Capacity { millicpus, memory_bytes: gibibytes * GIB, tmp_bytes: gibibytes * GIB / 16, pods, devices: [(GPU.into(), gpus)].into() }
    }
}

prop_compose! {
    fn node()(
        (sockets, cores, threads) in (1..=2_u32, 2..=4_u32, select(&[1_u32, 2, 4])),
        (gpus, model) in (select(&[0_usize, 2, 4]), select(&["Tesla-V100-SXM2", "a100"])),
        (gibibytes, pods, reserved) in (select(&[8_u64, 16, 64]), select(&[110_u32, 110, 4]), select(&[0_u64, 0, 500])),
        (rack, fast) in (select(&["east", "west"]), select(&["true", "true", "false"])),
        (tainted, state) in (chance(0.1), sometimes(0.1, select(&[NodeState::Cordoned, NodeState::Down]))),
        foreign in sometimes(0.25, foreign()),
    ) -> Node {
        let gpus = vec![Gpu { resource: GPU.into(), model: Some(model.into()), numa_node: None }; gpus];
        let mut node = plain_node("", Topology { gpus, ..Topology::uniform(sockets, cores, threads) });
        node.allocatable.millicpus -= reserved;
        (node.allocatable.memory_bytes, node.allocatable.pods) = (gibibytes * GIB, pods);
        node.labels = [("rack".into(), rack.into()), (format!("{FEATURE_LABEL_PREFIX}ib"), fast.into())].into();
        node.labels.insert(format!("{FEATURE_LABEL_PREFIX}{rack}"), String::new());
        let taint = Taint { key: "owned".into(), value: "yes".into(), effect: "NoSchedule".into() };
        node.taints.extend(tainted.then_some(taint));
        Node { state: state.unwrap_or_default(), foreign: foreign.unwrap_or_default(), ..node }
    }
}

fn selector() -> impl Strategy<Value = Selector> {
    let east = || vec!["east".to_string()];
    let racks = select(vec![Requirement::In("rack".into(), east()), Requirement::NotIn("rack".into(), east())]);
    sometimes(0.3, racks).prop_map(|requirement| Selector(requirement.into_iter().collect()))
}

const GROUPS: [&str; 2] = ["staff", "2001"];
pub const LICENSES: [&str; 2] = ["matlab", "ansys"];

/// Each bound is set with the given chance, and grows with `scale`.
fn amounts(set: f64, scale: u64) -> impl Strategy<Value = Amounts> {
    let bound = move |unit: u64| sometimes(set, (1..=scale).prop_map(move |count| count * unit));
    (bound(1), bound(3), bound(6), bound(1), bound(6 * GIB), bound(2)).prop_map(
        |(nodes, cores, cpus, gpus, memory_bytes, tasks)| Amounts {
            nodes,
            cores,
            cpus,
            gpus,
            memory_bytes,
            tasks,
            ..Amounts::default()
        },
    )
}

/// The same, at times with a bound on one type of GPU.
fn upper_bounds(set: f64, scale: u64) -> impl Strategy<Value = Amounts> {
    let of_type = sometimes(set, (select(&["v100", "a100"]).prop_map(Name::from), 0..=scale));
    (amounts(set, scale), of_type)
        .prop_map(|(all, of_type)| Amounts { gpus_by_type: of_type.into_iter().collect(), ..all })
}

prop_compose! {
    fn job_limits()(
        max_time in sometimes(0.15, seconds(1800, 4000)), minimum in amounts(0.01, 2), maximum in upper_bounds(0.04, 4),
    ) -> JobLimits {
        JobLimits { max_time, minimum, maximum }
    }
}

prop_compose! {
    pub fn group_limits()(
        amounts in upper_bounds(0.05, 5), running_jobs in sometimes(0.15, 1..4_u64), submitted_jobs in sometimes(0.05, 2..12_u64),
    ) -> GroupLimits {
        GroupLimits { amounts, running_jobs, submitted_jobs }
    }
}

prop_compose! {
    fn access()(
        accounts in sometimes(0.05, some_of(&ACCOUNTS, 1)), users in sometimes(0.05, some_of(&USERS, 1)),
        groups in sometimes(0.05, some_of(&GROUPS, 1)),
    ) -> Access {
        Access { accounts, users, groups }
    }
}

prop_compose! {
    fn preemptibility()(
        mode in select(&[PreemptMode::Never, PreemptMode::Requeue, PreemptMode::Requeue, PreemptMode::Cancel, PreemptMode::Suspend]),
        grace in sometimes(0.4, seconds(0, 300)),
        minimum in sometimes(0.3, seconds(0, 900)),
    ) -> Preemptibility {
        Preemptibility { mode, grace: grace.unwrap_or_default(), minimum_run_time: minimum.unwrap_or_default() }
    }
}

fn billing() -> impl Strategy<Value = Billing> {
    let weighted =
        (0..2000_u64, 0..500_u64, 0..8000_u64, any::<bool>()).prop_map(|(core, memory_gibibyte, gpu, largest_only)| {
            Billing::Weighted { core, memory_gibibyte, gpu, largest_only }
        });
    prop_oneof![4 => Just(Billing::LargestShare), 2 => weighted, 1 => Just(Billing::Free)]
}

prop_compose! {
    fn partition()(
        (selector, tolerant, exclusive) in (selector(), any::<bool>(), chance(0.08)),
        state in sometimes(0.05, select(&[PartitionState::Down, PartitionState::Draining])),
        (priority_tier, priority, preemption) in (1..=3_u32, 0..10_u32, preemptibility()),
        (job_limits, access, billing) in (job_limits(), access(), billing()),
        (time, memory, qos) in (sometimes(0.5, seconds(60, 1800)), sometimes(0.3, memory()), sometimes(0.4, reference(&QOSES))),
        (allowed_qoses, interactive_twin) in (sometimes(0.05, some_of(&QOSES, 1)), sometimes(0.2, reference(&PARTITIONS))),
        (overhead, oversubscribe) in (sometimes(0.2, (0..1500_u64, 0..2_u64 << 30)), sometimes(0.15, 2..=3_u32)),
        shared_qos in sometimes(0.15, reference(&QOSES)),
        (prolog, epilog) in (sometimes(0.2, seconds(1, 300)), sometimes(0.2, seconds(1, 300))),
    ) -> Partition {
        let toleration = Toleration { key: Some("owned".into()), ..Toleration::default() };
        Partition {
            tolerations: tolerant.then_some(toleration).into_iter().collect(),
            state: state.unwrap_or_default(),
            defaults: Defaults { time, memory, qos, ..Defaults::default() },
            gpu_resource: GPU.into(),
            qos: shared_qos,
            prolog: prolog.unwrap_or_default(),
            epilog: epilog.unwrap_or_default(),
            overhead: overhead.map(|(millicpus, memory_bytes)| Overhead { millicpus, memory_bytes }).unwrap_or_default(),
            selector, priority_tier, priority, preemption, job_limits, access, allowed_qoses, exclusive,
            interactive_twin, billing, oversubscribe, oversubscribes_on_request: oversubscribe == Some(3),
            ..Partition::default()
        }
    }
}

prop_compose! {
    fn qos()(
        (priority, job_limits, access) in (0..100_u32, job_limits(), access()),
        (per_user, per_account, total) in (group_limits(), group_limits(), group_limits()),
        (lifts_partition_time, lifts_partition_size, ignores_budget) in (chance(0.2), chance(0.2), chance(0.1)),
        (usage_factor, preemption) in (sometimes(0.3, 0..3000_u64), sometimes(0.3, preemptibility())),
        (preempts, overrides_partition_qos) in (some_of(&QOSES, 0), chance(0.3)),
    ) -> Qos {
        Qos {
            priority, job_limits, per_user, per_account, total, lifts_partition_time, lifts_partition_size, access,
            usage_factor, ignores_budget, preempts, preemption, overrides_partition_qos,
            ..Qos::default()
        }
    }
}

prop_compose! {
    fn budget()(
        core_hours in sometimes(0.9, 1..40_u32),
        (start, end) in (sometimes(0.4, seconds(0, 2000)), sometimes(0.5, select(&[4000, 90 * 86_400]))),
        (linearize, renews, carry_over) in (any::<bool>(), chance(0.3), any::<bool>()),
        gpu_hours in sometimes(0.3, 0..4_u32),
    ) -> Budget {
        let [total, gpu_total] = [core_hours, gpu_hours].map(|hours| hours.map(|hours| Charge::from_core_hours(hours.into())));
        let (start, end) = (start.map(|wait| START + wait), end.map(|end| START + Seconds(end)));
        // Its second period begins an hour after the workload does.
        let (start, renew) = if renews { (Instant::of_date("2027-01-01"), Some(Renewal::Monthly)) } else { (start, None) };
        Budget { total, gpu_total, start, end, linearize, renew, carry_over: carry_over && renews }
    }
}

prop_compose! {
    fn partition_terms()(
        (partition, default_qos) in (reference(&PARTITIONS), sometimes(0.3, reference(&QOSES))),
        qoses in proptest::collection::vec((reference(&QOSES), chance(0.6)), 0..2),
        (job_limits, per_user) in (job_limits(), group_limits()),
    ) -> PartitionTerms {
        PartitionTerms { partition, default_qos, qoses, job_limits, per_user }
    }
}

prop_compose! {
    fn member()(
        (shares, job_limits, per_user) in (sometimes(0.5, 0..5_u32), job_limits(), group_limits()),
        (default, default_qos) in (chance(0.3), sometimes(0.3, reference(&QOSES))),
        qoses in proptest::collection::vec((reference(&QOSES), chance(0.6)), 0..2),
        (allowed_partitions, partitions) in (sometimes(0.1, some_of(&PARTITIONS, 1)), vec(partition_terms(), 0..=1)),
    ) -> Member {
        Member { shares, job_limits, per_user, default, default_qos, qoses, allowed_partitions, partitions }
    }
}

prop_compose! {
    fn account()(
        (users, shares, budget) in (sometimes(0.1, some_of(&USERS, 1)), 0..10_u32, sometimes(0.3, budget())),
        (job_limits, per_user, total) in (job_limits(), group_limits(), group_limits()),
        cap in sometimes(0.15, (select(&USERS).prop_map(Name::from), 1..20_u32)),
        (default_qos, lifts_max_time) in (sometimes(0.15, reference(&QOSES)), chance(0.1)),
        qoses in proptest::collection::vec((reference(&QOSES), chance(0.6)), 0..2),
        member in sometimes(0.3, (select(&USERS).prop_map(Name::from), member())),
    ) -> Account {
        let lifts_max_time = lifts_max_time && job_limits.max_time.is_none();
        let users = users.unwrap_or_else(|| USERS.map(Name::from).into());
        let cap = cap.map(|(user, hours)| (user, Cap { cores: Some(Charge::from_core_hours(hours.into())), gpus: None }));
        Account { users: users.into_iter().collect(), shares, budget, caps: cap.into_iter().collect(), job_limits, per_user, total, default_qos, qoses, lifts_max_time, members: member.into_iter().collect(), ..Account::default() }
    }
}

prop_compose! {
    fn reservation()(
        (wait, length) in (seconds(0, 4000), seconds(300, 6000)),
        (selector, nodes) in (selector(), sometimes(0.6, some_of(&HOSTS, 1))),
        (accounts, users) in (some_of(&ACCOUNTS, 0), some_of(&USERS, 0)),
        (days, magnetic) in (sometimes(0.3, select(&[RepeatDays::Daily, RepeatDays::Weekends, RepeatDays::Weekly])), chance(0.3)),
        count in sometimes(0.3, prop_oneof![(1..3_u32, Just(0)), (Just(0), 1..9_u32)]),
    ) -> Reservation {
        let repeat = days.and_then(hpcq_sched::testing::repeat);
        let count = count.map(|(nodes, cores)| ReservedCount { nodes, cores, replaces: true, ..ReservedCount::default() });
        Reservation { start: START + wait, end: START + wait + length, selector, nodes, accounts, users, repeat, count, magnetic, ..Reservation::default() }
    }
}

prop_compose! {
    pub fn settings()(
        (order, weights) in (select(&[Order::ShortFirst, Order::Priority, Order::Arrival]), any::<[u8; 7]>()),
        (max_age, starvation_age, half_life) in (seconds(600, 20_000), seconds(600, 20_000), seconds(0, 20_000)),
        (reservation_depth, backfill_depth) in (select(&[100_u32, 1, 3]), select(&[5000_u32, 5000, 10])),
        kill_grace in select(&[0_u64, 30]),
        licenses in (2..=5_u32, 1..=2_u32),
    ) -> Settings {
        let [age, size, partition, qos, fair_share, quota, brevity] = weights.map(|weight| u32::from(weight) * 40);
        Settings {
            weights: Weights { age, size, partition, qos, fair_share, quota, brevity },
            seniority_age: Seconds(starvation_age.0 / 2),
            kill_grace: Seconds(kill_grace),
            licenses: LICENSES.map(Name::from).into_iter().zip(<[u32; 2]>::from(licenses)).collect(),
            order, max_age, starvation_age, half_life, reservation_depth, backfill_depth,
            ..Settings::default()
        }
    }
}

/// Gives each object one of `names`, and lets `christen` tell it so.
fn named<T>(
    names: &[&str],
    objects: Vec<T>,
    christen: impl Fn(T, usize, Name, Option<Name>) -> T,
) -> BTreeMap<Name, T> {
    let entry = |(rank, (&name, object)): (usize, (&&str, T))| {
        (Name::from(name), christen(object, rank, name.into(), Some(slurm_name(name))))
    };
    names.iter().zip(objects).enumerate().map(entry).collect()
}

prop_compose! {
    fn strict_site()(
        kinds in vec((node(), 1..=3_usize), 1..=3),
        (partitions, qoses, accounts) in (vec(partition(), 3), vec(qos(), 3), vec(account(), 3)),
        (reservations, settings) in (vec(reservation(), 0..=2), settings()),
    ) -> Snapshot {
        let nodes = kinds.into_iter().flat_map(|(node, count)| vec![node; count]).enumerate();
        let nodes = nodes.map(|(index, mut node)| {
            node.labels.insert(WEIGHT_LABEL.into(), (index % 3 / 2).to_string());
            Node { name: format!("n{index}.site").into(), ..node }
        });
        Snapshot {
            now: START,
            settings,
            unix_groups: USERS.iter().enumerate().map(|(rank, user)| (Name::from(*user), GROUPS[rank.min(2)..].iter().copied().map(Name::from).collect())).collect(),
            nodes: nodes.map(|node| (node.name.clone(), node)).collect(),
            partitions: named(&PARTITIONS, partitions, |partition, rank, name, slurm_name| {
                Partition { name, slurm_name, default: rank == 0, ..partition }
            }),
            qoses: named(&QOSES, qoses, |qos, _, name, slurm_name| Qos { name, slurm_name, ..qos }),
            accounts: named(&ACCOUNTS, accounts, |account, rank, name, slurm_name| {
                Account { name, slurm_name, default: rank == 0, parent: (rank == 1).then(|| ACCOUNTS[0].into()), ..account }
            }),
            reservations: named(&RESERVATIONS, reservations, |reservation, rank, name, slurm_name| match rank {
                0 => Reservation { name, slurm_name, ..reservation },
                _ => Reservation { name, slurm_name, accounts: Vec::new(), users: Vec::new(), ..reservation },
            }),
            ..Snapshot::default()
        }
    }
}

/// Half of the sites have no limit and no access list, so that their queues grow long and they preempt often.
pub fn site() -> impl Strategy<Value = Snapshot> {
    (strict_site(), any::<bool>()).prop_map(|(site, strict)| if strict { site } else { open_to_all(site) })
}

fn open_to_all(mut site: Snapshot) -> Snapshot {
    for partition in site.partitions.values_mut() {
        (partition.job_limits, partition.access, partition.allowed_qoses, partition.state, partition.qos) =
            Default::default();
    }
    for qos in site.qoses.values_mut() {
        (qos.job_limits, qos.access, qos.per_user, qos.per_account, qos.total) = Default::default();
    }
    for account in site.accounts.values_mut() {
        (account.job_limits, account.per_user, account.total, account.members, account.qoses) = Default::default();
    }
    site
}

/// Equal nodes, one partition, one account and no limit.
pub fn plain_site(nodes: u32, cores: u32) -> Snapshot {
    let nodes = (0..nodes).map(|index| plain_node(&format!("n{index}"), Topology::uniform(1, cores, 1)));
    let partition = Partition { name: "main".into(), default: true, gpu_resource: GPU.into(), ..Partition::default() };
    let account = Account { name: "chem".into(), users: USERS.map(Name::from).into(), shares: 1, ..Account::default() };
    Snapshot {
        now: START,
        nodes: nodes.map(|node| (node.name.clone(), node)).collect(),
        partitions: [(partition.name.clone(), partition)].into(),
        accounts: [(account.name.clone(), account)].into(),
        ..Snapshot::default()
    }
}
