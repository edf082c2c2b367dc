//! A seeded workload of GPU jobs, sized to a partition's nodes. Its mix is chosen, not measured on any machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use hpcq_sched::{Hardware, Snapshot, is_aligned, partition_size, plan};
use hpcq_types::{Account, GpuCount, GpuRequest, Job, JobId, Name, NodeRange, Partition, Request, Seconds};

use crate::replay::{Submission, one_task};

/// No manifest can have this name.
const ACCOUNT: &str = "(study)";
const USERS: u32 = 400;
/// Arrivals and run times are multiples of this, which bounds the number of cycles.
const TICK: u64 = 300;
const HOUR: u64 = 3600;
const LONGEST: u64 = 24 * HOUR;

/// In a thousand jobs: how many, their nodes, their GPUs on each, and their cores for each GPU in eighths of the
/// node's. A job without GPUs counts as one here.
const MIX: [(u32, u32, u32, u32); 18] = [
    (20, 1, 0, 1),
    (30, 1, 0, 8),
    (80, 1, 1, 1),
    (80, 1, 1, 4),
    (170, 1, 1, 8),
    (20, 1, 1, 16),
    (40, 1, 2, 1),
    (40, 1, 2, 4),
    (120, 1, 2, 8),
    (20, 1, 3, 8),
    (50, 1, u32::MAX, 2),
    (145, 1, u32::MAX, 8),
    (70, 2, u32::MAX, 8),
    (55, 4, u32::MAX, 8),
    (35, 8, u32::MAX, 8),
    (20, 16, u32::MAX, 8),
    (4, 32, u32::MAX, 8),
    (1, 128, u32::MAX, 8),
];

/// What workload to generate.
#[derive(Clone, Copy, Debug)]
pub struct Study {
    /// The work that arrives, as a part of what the partition could do.
    pub load_percent: u32,
    /// How long jobs arrive for, the warm-up included.
    pub span: Seconds,
    pub seed: u64,
}

/// Why no workload can be generated for a partition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsuitable {
    #[error("partition {0} has no node with GPUs and pinning; give its nodes `agent` in nodes.toml")]
    NoGpus(Name),
    #[error("no GPU job of a new account can start aligned in partition {0}; check its limits and access lists")]
    NothingRuns(Name),
}

/// Jobs of one size.
pub struct Class {
    request: Request,
    /// How much of the partition it takes, in thousandths of a node: on each, the larger of its cores and GPUs.
    pub size: u64,
    /// It has GPUs, and idle nodes would align it.
    pub is_alignable: bool,
    /// It leaves some of its node's GPUs to others.
    pub shares_gpus: bool,
}

pub type Workload = BTreeMap<JobId, (Submission, Arc<Class>)>;

/// Opens an account on the site, and submits jobs at random times until they make up the load. `None` if no GPU job
/// could start aligned.
pub fn generate(site: &mut Snapshot, partition: &Partition, hardware: &Hardware, study: &Study) -> Option<Workload> {
    let user = |number| Name::from(format!("user-{number}"));
    let users = (0..USERS).map(user).collect();
    site.accounts.insert(ACCOUNT.into(), Account { name: ACCOUNT.into(), users, shares: 1, ..Account::default() });
    let mut weighted = Vec::new();
    for (count, nodes, gpus, eighths) in MIX {
        let class = Class::new(site, partition, hardware, (nodes, gpus.min(hardware.gpus), eighths)).map(Arc::new);
        weighted.extend(class.iter().flat_map(|class| std::iter::repeat_n(class.clone(), count as usize)));
    }
    weighted.iter().find(|class| class.is_alignable)?;

    let nodes = u64::from(partition_size(site, partition).ready_nodes);
    let mut missing = (nodes * 10 * u64::from(study.load_percent)).saturating_mul(study.span.0);
    let (mut random, mut arrivals) = (Rng::with_seed(study.seed), Vec::new());
    while missing > 0 {
        let class = weighted[random.u32(..weighted.len() as u32) as usize].clone();
        let longest = class.request.time.map_or(LONGEST, |time| time.0);
        // Each doubling from 10 minutes on is as likely as the next.
        let shortest = 2 << random.u32(0..7);
        let run_time = (random.u64(shortest..2 * shortest) * TICK).min(longest);
        // A quarter of the jobs ask for the most that they may, and the rest for up to three times what they use.
        let limit = if random.u32(..4) == 0 { longest } else { run_time * random.u64(10..=30) / 10 };
        let time = Some(Seconds(limit.next_multiple_of(HOUR).min(longest)));
        let submitted = site.now + Seconds(random.u64(..study.span.0.div_ceil(TICK)) * TICK);
        let job = one_task(user(random.u32(..USERS)), Arc::new(Request { time, ..class.request.clone() }));
        missing = missing.saturating_sub((class.size * run_time).max(1));
        arrivals.push((Submission { job: Job { submitted, ..job }, run_time: Seconds(run_time), fails: false }, class));
    }
    arrivals.sort_by_key(|(submission, _)| submission.job.submitted);
    Some((1..).map(JobId).zip(arrivals).collect())
}

impl Class {
    /// Under the first QOS that lets it start on the idle site and run for a day, or as long as the partition allows.
    fn new(site: &Snapshot, partition: &Partition, hardware: &Hardware, size: (u32, u32, u32)) -> Option<Self> {
        let (nodes, gpus, eighths) = size;
        let cores = (hardware.usable.cores * eighths / 8 / hardware.gpus).max(1);
        let request = Request {
            partitions: vec![partition.name.clone()],
            account: Some(ACCOUNT.into()),
            time: Some(partition.job_limits.max_time.unwrap_or(Seconds::LONGEST).min(Seconds(LONGEST))),
            nodes: Some(NodeRange { min: nodes, max: nodes }),
            tasks_per_node: Some(gpus.max(1)),
            cpus_per_task: Some(cores * hardware.threads_per_core),
            gpus: (gpus > 0).then_some(GpuRequest { count: GpuCount::PerNode(gpus), model: None }),
            has_image: true,
            ..Request::default()
        };
        let mut idle = site.clone();
        let qoses = [None].into_iter().chain(site.qoses.keys().cloned().map(Some));
        qoses.map(|qos| Request { qos, ..request.clone() }).find_map(|request| {
            let job = Job { submitted: site.now, ..one_task("user-0".into(), Arc::new(request.clone())) };
            idle.jobs = [(job.id, Arc::new(job))].into();
            let share = plan(&idle).starts.pop()?.shares.pop()?;
            let of_node = |part: u32, all: u32| 1000 * u64::from(part) / u64::from(all.max(1));
            let size = of_node(share.cores, hardware.usable.cores).max(of_node(share.gpus, hardware.gpus));
            let is_alignable = gpus > 0 && is_aligned(site.nodes.get(&share.node)?, &share)?;
            Some(Self { request, size: u64::from(nodes) * size, is_alignable, shares_gpus: share.gpus < hardware.gpus })
        })
    }
}
