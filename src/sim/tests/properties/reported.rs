//! Random sites whose nodes an agent describes, with the whole resource model in use.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::kubelet::{BitSet, DeviceRequest, Kubelet, TopologyPolicy};
use hpcq_sched::testing::{self, NodeBuilder, Site};
use hpcq_sched::*;
use hpcq_sim::replay::{Cycle, Fate, simulate};
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::sites::{chance, site, sometimes};
use crate::workloads::{Workload, request, workload};
use crate::{assert_sound, config};

const MODELS: [&[&str]; 4] = [&[], &["v100"; 2], &["v100"; 4], &["v100", "a100", "a100", "v100"]];
const INSISTENCES: [Strictness; 2] = [Strictness::Preferred, Strictness::Required];

prop_compose! {
    fn kind()(
        (sockets, cores, threads) in (select(&[1_u32, 2, 2, 4]), 2..=4_u32, select(&[1_u32, 2, 4])),
        (policy, splits, kept) in (sometimes(0.5, select(&TopologyPolicy::ALL)), chance(0.3), select(&[0_u32, 0, 1])),
        (models, exact, linked) in (select(&MODELS), chance(0.6), chance(0.6)),
        (sick, flat, power) in (chance(0.1), chance(0.1), chance(0.1)),
    ) -> NodeBuilder {
        let node = testing::node().topology(sockets, cores, threads).memory(32 << 30).devices("rdma/hca", 3, "");
        let node = node.with(|node| node.allocatable.tmp_bytes = 4 << 30);
        let node = node.label("gres.hpcq.io/disk.ssd", "4").label(ARCHITECTURE_LABEL, if power { "ppc64le" } else { "amd64" });
        if flat {
            return node.gpus(models.len() as u32);
        }
        let node = match policy {
            Some(policy) => node.kubelet_pins(policy).reported(|report| report.kubelet.whole_cores_only = !splits),
            None => node.agent_pins().with(|node| node.system_cores = kept),
        };
        let node = if exact { node.exact_gpus(models) } else { node.vendor_gpus(models) };
        node.linked_in(if linked { 2 } else { 1 }).reported(|it| it.gpus.iter_mut().take(1).for_each(|gpu| gpu.healthy = !sick))
    }
}

prop_compose! {
    fn reported_site()(
        mut site in site(),
        kinds in vec(kind(), 1..=3),
        units in vec((sometimes(0.4, select(&[
            AllocationUnit::Thread, AllocationUnit::Thread, AllocationUnit::Socket, AllocationUnit::Board,
            AllocationUnit::Node, AllocationUnit::Memory,
        ])), chance(0.1), chance(0.1)), 3),
        wait in select(&[0, 600, 14_400]),
    ) -> Snapshot {
        for (node, kind) in site.nodes.values_mut().zip(kinds.iter().cycle()) {
            let mut new = kind.clone().named(&node.name);
            new.labels.append(&mut node.labels);
            new.foreign.millicpus = node.foreign.millicpus;
            *node = Node { state: node.state, ..new };
        }
        for (partition, (unit, shares_memory, rdma)) in site.partitions.values_mut().zip(units) {
            (partition.unit, partition.shares_memory) = (unit.unwrap_or_default(), shares_memory);
            partition.pod_resources.extend(rdma.then(|| ("rdma/hca".into(), 1)));
            let known = |name: &str| GenericResource { name: name.into(), resource: None, consumed: true, shares_gpu: name == "mps" };
            partition.generic_resources = vec![known("mps"), known("disk")];
        }
        (site.settings.topology_labels, site.settings.locality_wait) = (vec!["rack".into()], Seconds(wait));
        site
    }
}

prop_compose! {
    fn options()(
        (threads_per_core, tasks_per_core, tasks_per_socket) in (sometimes(0.05, 1..=2_u32), sometimes(0.1, 1..=4_u32), sometimes(0.08, 1..=2_u32)),
        hint in sometimes(0.1, select(&[Hint::ComputeBound, Hint::MemoryBound, Hint::Multithread])),
        (node, network, domains) in (sometimes(0.25, select(&INSISTENCES)), sometimes(0.15, select(&INSISTENCES)), sometimes(0.05, 1..=2_u32)),
        (gpus, spread) in (sometimes(0.4, 1..=2_u32), sometimes(0.1, select(&[Spread::Block, Spread::Cyclic, Spread::Plane(2)]))),
        gres in sometimes(0.15, select(&[("mps", 40), ("mps", 70), ("disk", 3)])),
        part in sometimes(0.1, request()),
    ) -> Request {
        Request {
            shape: NodeShape { threads_per_core, tasks_per_core, tasks_per_socket, hint, ..NodeShape::default() },
            locality: Locality { node, network, domains, ..Locality::default() },
            gres: gres.into_iter().map(|(name, count)| Gres { name: name.into(), kind: None, count }).collect(),
            gpus: gpus.filter(|_| gres.is_none()).map(|count| GpuRequest { count: GpuCount::PerNode(count), model: None }),
            components: part.into_iter().map(|part| Request { required_nodes: HostList::default(), ..part }).collect(),
            spread,
            ..Request::default()
        }
    }
}

fn varied_workload() -> impl Strategy<Value = Workload> {
    (workload(), vec(options(), 40)).prop_map(|(mut workload, options)| {
        for (submission, Request { shape, locality, gres, gpus, components, spread, .. }) in
            workload.values_mut().zip(options)
        {
            let request = Arc::make_mut(&mut submission.job.request);
            *request = Request {
                shape,
                locality,
                gres,
                components,
                spread,
                gpus: request.gpus.clone().or(gpus),
                ..request.clone()
            };
            if request.gpu_count() == Some(GpuCount::PerNode(2)) && submission.job.id.0 % 20 == 0 {
                request.gpus.iter_mut().for_each(|gpus| gpus.model = None);
                request.gpu_types = vec![("v100".into(), 1), ("a100".into(), 1)];
            }
        }
        workload
    })
}

/// Gives each start, in order, to a kubelet that knows only what its pods hold and request.
fn assert_admitted(Cycle { snapshot, plan, .. }: &Cycle) {
    let mut pods = BTreeMap::<&Name, Vec<&Layout>>::new();
    for share in snapshot.attempts.values().flat_map(|attempt| &attempt.shares) {
        pods.entry(&share.node).or_default().extend(share.layout.as_deref());
    }
    for share in plan.starts.iter().flat_map(|start| &start.shares) {
        let node = &snapshot.nodes[&share.node];
        let (Some(report), Some(layout)) = (&node.report, share.layout.as_deref()) else { continue };
        let held = pods.entry(&share.node).or_default();
        let cores = node.topology.cores.iter().cloned();
        let numa_nodes: Vec<_> = report.gpus.iter().map(|it| it.gpu.numa_node).collect();
        let is_free =
            |index: &u32| report.gpus[*index as usize].healthy && held.iter().all(|it| !it.gpus.contains(*index));
        let (free, only) = ((0..report.gpus.len() as u32).filter(is_free).collect(), BitSet::from_iter([0]));
        let named =
            |index| DeviceRequest { count: 1, numa_nodes: &numa_nodes[index as usize..][..1], free: &only, link: None };
        let devices: Vec<_> = match share.exact_gpus || share.gpu_shares > 0 {
            true => layout.gpus.iter().map(named).collect(),
            false => vec![DeviceRequest { count: share.gpus, numa_nodes: &numa_nodes, free: &free, link: None }],
        };

        let cpus = held.iter().flat_map(|layout| layout.cpus.iter()).collect();
        let admission = Kubelet::new(cores, [], report.kubelet.clone()).admit(&cpus, share.cpus, &devices);

        let cpus: IndexSet = admission.unwrap_or_else(|why| panic!("{why}: {share:?}")).cpus.iter().collect();
        assert!(report.pinning != Pinning::Kubelet || cpus == layout.cpus, "the kubelet gives {cpus} to {share:?}");
        held.push(layout);
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn no_id_is_given_twice_no_pod_is_rejected_and_no_job_waits_for_nothing(
        site in reported_site(),
        workload in varied_workload(),
    ) {
        let replay = simulate(site, workload, |cycle| {
            assert_sound(cycle.snapshot, cycle.plan);
            assert_admitted(&cycle);
        });

        for (id, record) in &replay.jobs {
            prop_assert!(record.runs.len() < 500, "job {id} is preempted in a loop");
            if let Fate::NeverStarted(reason) = &record.fate {
                prop_assert!(!["Resources", "Priority", "Locality"].contains(&reason.code()), "job {id} {reason}");
            }
        }
    }

    #[test]
    fn estimates_come_true_where_the_plan_picks_and_the_first_booking_is_never_late(
        kind in kind(),
        sizes in vec((1..=2_u32, 1..=6_u32, 0..=2_u32, 1..=90_u64, sometimes(0.3, select(&INSISTENCES))), 2..=14),
    ) {
        let mut site = Site::with(2, kind);
        for (nodes, cpus, gpus, limit, node) in sizes {
            let job = testing::job().nodes(nodes).cpus(cpus).gpus(gpus).minutes(limit);
            site.submit(job.asking(|request| request.locality.node = node));
        }
        // What the kubelet or a vendor's plugin picks may come out otherwise than foreseen, which moves later bookings.
        let report = site.snapshot.nodes["n1"].report.clone().unwrap_or_default();
        let is_exact = report.pinning != Pinning::Kubelet && report.gpus.iter().all(|gpu| gpu.exact_resource.is_some());

        let first = site.step();
        while site.advance_to_next_end() {
            for start in &site.step().starts {
                let (estimate, now) = (first.waiting(start.task.job).estimated_start, Some(site.now()));
                let is_first = first.bookings[0].task == start.task;
                prop_assert!(if is_exact { estimate == now } else { !is_first || estimate >= now }, "job {} {estimate:?} {now:?}", start.task.job);
            }
        }
    }
}
