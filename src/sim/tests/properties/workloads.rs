//! Random workloads, with every form of request.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sim::replay::Submission;
use hpcq_types::constraint::Constraint;
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use hpcq_types::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::sites::*;

pub type Workload = BTreeMap<JobId, Submission>;

/// Leaves room for the ids of an array's tasks.
pub fn id(position: usize) -> JobId {
    JobId(10 * (position as u64 + 1))
}

/// Nodes, tasks and tasks a node, in the combinations that agree with each other.
fn size() -> impl Strategy<Value = (Option<NodeRange>, Option<u32>, Option<u32>)> {
    let range = || {
        (1..=3_u32, sometimes(0.3, 1..=3_u32)).prop_map(|(min, more)| NodeRange { min, max: min + more.unwrap_or(0) })
    };
    prop_oneof![
        3 => Just((None, None, None)),
        3 => (1..=10_u32, sometimes(0.3, 1..=4_u32)).prop_map(|(tasks, each)| (None, Some(tasks), each)),
        3 => (sometimes(0.8, range()), sometimes(0.6, 1..=4_u32)).prop_map(|(nodes, each)| (nodes, None, each)),
        2 => (range(), 0..=5_u32).prop_map(|(nodes, more)| (Some(nodes), Some(nodes.min + more), None)),
        1 => (range(), 1..=3_u32).prop_map(|(nodes, each)| (Some(nodes), Some(nodes.min * each), Some(each))),
    ]
}

fn gpus() -> impl Strategy<Value = GpuRequest> {
    let count = prop_oneof![
        (1..=5_u32).prop_map(GpuCount::Total),
        (1..=3_u32).prop_map(GpuCount::PerNode),
        (1..=2_u32).prop_map(GpuCount::PerSocket),
        (1..=2_u32).prop_map(GpuCount::PerTask),
    ];
    (count, sometimes(0.2, select(&["v100", "A100"])))
        .prop_map(|(count, model)| GpuRequest { count, model: model.map(Name::from) })
}

fn constraint() -> impl Strategy<Value = Constraint> {
    let feature = || select(&["ib", "east", "west"]).prop_map(|name| Constraint::Feature(name.into()));
    prop_oneof![
        feature(),
        vec(feature(), 2).prop_map(Constraint::All),
        vec(feature(), 2).prop_map(Constraint::Any),
        vec(feature(), 2).prop_map(Constraint::Same),
        vec((feature(), 1..=2_u32), 1..=2).prop_map(Constraint::Counts),
    ]
}

/// How many rules [`add_rule`] knows.
const RULES: usize = 16;

/// Adds one of the rules for a job's size, its nodes or its neighbours, where the rest of the request allows it.
fn add_rule(request: &mut Request, rule: usize, count: u32, constraint: Constraint) {
    let rules = &mut request.rules;
    match rule {
        0 => request.overcommit = true,
        1 => request.min_cpus = Some(count + 1),
        2 => request.tmp = Some(u64::from(count) << 30),
        3 => request.cpus_per_gpu = Some(count),
        4 => request.isolation = Some(Isolation::User),
        5 => (request.mcs_label, request.isolation) = (Some("x".into()), (count > 1).then_some(Isolation::Label)),
        6 => (request.exclusive, request.specialized) = (true, Some(Specialized::Threads(count))),
        7 => rules.prefer = Some(constraint),
        8 => rules.batch = Some(Constraint::Feature("ib".into())),
        9 => rules.contiguous = true,
        10 => rules.spread_job = true,
        11 => rules.use_min_nodes = true,
        12 => rules.counts = request.nodes.iter().flat_map(|range| [range.min, range.min + 2]).collect(),
        13 => rules.segments = Some(Segments { size: Some(count), spread: count == 1, consolidate: count == 2 }),
        14 if request.tasks_per_gpu.is_none() => {
            let list = HostList::parse(&[0, count as usize, 0].map(|at| HOSTS[at % HOSTS.len()]).join(",")).unwrap();
            (request.nodes, request.tasks, request.required_nodes, rules.task_nodes) =
                (None, Some(3), list.clone(), list);
        }
        _ if let Some(GpuRequest { count: GpuCount::Total(gpus), .. }) = request.gpus
            && rules.task_nodes.is_empty() =>
        {
            (request.tasks, request.tasks_per_node, request.tasks_per_gpu) = (Some(gpus * count), None, Some(count));
        }
        _ => request.oversubscribe = true,
    }
}

/// Often adds a rule or two to each request.
pub fn with_rules(requests: impl Strategy<Value = Request>) -> impl Strategy<Value = Request> {
    let rules = sometimes(0.35, vec((0..RULES, 1..=3_u32, constraint()), 1..=2));
    (requests, rules).prop_map(|(mut request, rules)| {
        rules
            .into_iter()
            .flatten()
            .for_each(|(rule, count, constraint)| add_rule(&mut request, rule, count, constraint));
        request
    })
}

prop_compose! {
    pub fn request()(
        (partitions, qos) in (vec(reference(&PARTITIONS), 0..=2), sometimes(0.5, reference(&QOSES))),
        (account, reservation) in (sometimes(0.6, reference(&ACCOUNTS)), sometimes(0.06, reference(&RESERVATIONS[..1]))),
        time in sometimes(0.85, prop_oneof![30 => seconds(60, 2400), 1 => Just(Seconds::LONGEST)]),
        time_min in sometimes(0.15, seconds(30, 600)),
        ((nodes, tasks, tasks_per_node), cpus_per_task) in (size(), sometimes(0.4, 1..=5_u32)),
        (memory, gpus, constraint) in (sometimes(0.4, memory()), sometimes(0.25, gpus()), sometimes(0.1, constraint())),
        (required, excluded) in (sometimes(0.06, some_of(&HOSTS, 1)), sometimes(0.06, some_of(&HOSTS, 1))),
        (exclusive, interactive, requeue) in (chance(0.1), chance(0.05), sometimes(0.3, any::<bool>())),
        licenses in vec((select(&LICENSES).prop_map(Name::from), select(&[1_u32, 1, 1, 2, 3])), 0..=2),
        is_licensed in chance(0.4),
    ) -> Request {
        Request {
            licenses: licenses.into_iter().filter(|_| is_licensed).collect(),
            required_nodes: HostList::default().with(required.unwrap_or_default()),
            excluded_nodes: HostList::default().with(excluded.unwrap_or_default()),
            has_image: true,
            time_min: time_min.min(time),
            partitions, qos, account, reservation, time, nodes, tasks, tasks_per_node, cpus_per_task, memory, gpus,
            constraint, exclusive, interactive, requeue,
            ..Request::default()
        }
    }
}

/// Fits most sites.
fn modest_request() -> impl Strategy<Value = Request> {
    (request(), 1..=4_u32).prop_map(
        |(Request { partitions, qos, account, time, time_min, requeue, licenses, .. }, tasks)| Request {
            partitions,
            qos,
            account,
            time,
            time_min,
            requeue,
            licenses,
            tasks: Some(tasks),
            ..Request::default()
        },
    )
}

/// A dependency term before it is known which jobs come earlier.
#[derive(Clone, Debug)]
struct Wish {
    /// `None` is `singleton`.
    condition: Option<Condition>,
    earlier: Index,
    by_name: bool,
    first_task_only: bool,
}

prop_compose! {
    fn wish()(
        condition in sometimes(0.85, select(&[
            Condition::Succeeded,
            Condition::Ended,
            Condition::Failed,
            Condition::CounterpartSucceeded,
            Condition::Started { delay_minutes: 0 },
            Condition::Started { delay_minutes: 7 },
        ])),
        (earlier, by_name, first_task_only) in (any::<Index>(), any::<bool>(), chance(0.2)),
    ) -> Wish {
        Wish { condition, earlier, by_name, first_task_only }
    }
}

impl Wish {
    fn term(&self, user: &Name, earlier: &Workload) -> Term {
        let (Some(condition), false) = (self.condition, earlier.is_empty()) else { return Term::Singleton };
        let job = &earlier[&id(self.earlier.index(earlier.len()))].job;
        let target = match self.by_name && job.user == *user {
            true => Target::Name(job.name.to_string()),
            false => Target::Id { job: job.id.0, task: (self.first_task_only && job.array.is_some()).then_some(0) },
        };
        Term::On { condition, target }
    }
}

/// A job of one task.
pub fn job(submitted: Instant, request: Request) -> Job {
    let tasks = Tasks { all: [0].into(), pending: [0].into(), ..Tasks::default() };
    let request = Arc::new(Request { has_image: true, ..request });
    Job { user: USERS[0].into(), submitted, request, tasks, ..Job::default() }
}

prop_compose! {
    fn submission()(
        (request, user, job_name) in (with_rules(prop_oneof![request(), modest_request()]), select(&USERS), select(&["md", "fit"])),
        (run_time, fails) in (seconds(0, 2000), chance(0.2)),
        (held, nice, begin) in (chance(0.02), sometimes(0.1, -1000..5000_i32), sometimes(0.08, seconds(0, 9000))),
        array in sometimes(0.2, (1..=5_u32, sometimes(0.5, 1..=3_u32))),
    ) -> Submission {
        let (begin, nice) = (begin.map(|wait| START + wait), nice.unwrap_or(0));
        let mut job = Job { user: user.into(), job_name: job_name.into(), held, nice, begin, ..job(START, request) };
        if let Some((last, throttle)) = array {
            job.array = Some(Array { throttle });
            (job.tasks.all, job.tasks.pending) = ((0..=last).collect(), (0..=last).collect());
        }
        Submission { job, run_time, fails }
    }
}

pub fn workload() -> impl Strategy<Value = Workload> {
    let dependency = sometimes(0.15, (vec(wish(), 1..=2), any::<bool>()));
    vec((submission(), sometimes(0.6, seconds(0, 400)), dependency), 1..40).prop_map(|entries| {
        let (mut workload, mut now) = (Workload::new(), START);
        for (mut submission, gap, dependency) in entries {
            now = now + gap.unwrap_or_default();
            let job = &mut submission.job;
            (job.id, job.submitted) = (id(workload.len()), now);
            job.name = format!("job-{}", job.id).into();
            job.dependency = dependency.map(|(wishes, any)| Dependency {
                terms: wishes.iter().map(|wish| wish.term(&job.user, &workload)).collect(),
                any,
            });
            workload.insert(job.id, submission);
        }
        workload
    })
}

/// Numbers the jobs in the order given.
pub fn numbered(jobs: impl IntoIterator<Item = (Job, Seconds)>) -> Workload {
    let entry = |(position, (job, run_time))| (id(position), Submission { job, run_time, fails: false });
    jobs.into_iter().enumerate().map(entry).collect()
}
