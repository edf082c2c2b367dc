//! Each test spoils a sound plan in one way, and expects the rule that it breaks and no other.

use std::sync::Arc;

use hpcq_sched::check::Rule;
use hpcq_sched::*;
use hpcq_types::constraint::Constraint;
use hpcq_types::dependency::{Condition, Dependency, Target, Term};
use hpcq_types::*;

const GPU: &str = "nvidia.com/gpu";
const NOW: Instant = Instant(10_000);
const RUNNING: AttemptId = AttemptId { task: task(1), number: 1 };

const fn task(job: u64) -> TaskId {
    TaskId { job: JobId(job), index: 0 }
}

fn share(cores: u32) -> Vec<Share> {
    let node = "n1.site".into();
    vec![Share {
        node,
        tasks: 1,
        cores,
        cpus: cores * 2,
        cpus_asked: 1,
        memory_bytes: 1 << 30,
        gpus: 0,
        ..Share::default()
    }]
}

fn terms(partition: &str) -> Terms {
    let (partition, qos, account) = (partition.into(), Some("normal".into()), "chem".into());
    Terms { partition, qos, account, time_limit: Seconds(600), rate: Rate(1000), requeue: true, ..Terms::default() }
}

fn waiting(job: u64) -> Waiting {
    let (job, reason, priority) = (JobId(job), Reason::Held, Priority::default());
    Waiting { job, reason, estimated_start: None, resolved: Default::default(), priority }
}

/// On one node of 4 cores, job 1 runs on 2 for 600 s more, job 2 starts on 1, and job 3 is booked on all at their end.
struct Case {
    site: Snapshot,
    plan: Plan,
}

impl Case {
    fn sound() -> Self {
        let mut site = Snapshot { now: NOW, ..Snapshot::default() };
        let devices = [(GPU.into(), 2)].into();
        let allocatable = Capacity { millicpus: 8000, memory_bytes: 8 << 30, tmp_bytes: 0, pods: 10, devices };
        let topology = Arc::new(Topology::uniform(2, 2, 2));
        site.nodes.insert("n1.site".into(), Node { name: "n1.site".into(), allocatable, topology, ..Node::default() });
        for (name, priority_tier) in [("low", 1), ("high", 2)] {
            let mut partition = Partition { name: name.into(), priority_tier, ..Partition::default() };
            (partition.gpu_resource, partition.defaults.qos) = (GPU.into(), Some("normal".into()));
            partition.preemption.mode = PreemptMode::Requeue;
            site.partitions.insert(name.into(), partition);
        }
        site.qoses.insert("normal".into(), Qos { name: "normal".into(), ..Qos::default() });
        let account = Account { name: "chem".into(), users: ["user-a".into()].into(), ..Account::default() };
        site.accounts.insert("chem".into(), account);
        for (id, partition) in [(1, "low"), (2, "low"), (3, "high")] {
            let (partitions, time) = (vec![partition.into()], Some(Seconds(600)));
            let request = Arc::new(Request { partitions, time, has_image: true, ..Request::default() });
            let mut job = Job { id: JobId(id), user: "user-a".into(), accepted: true, request, ..Job::default() };
            job.tasks.all.insert(0);
            job.tasks.pending.extend((id > 1).then_some(0));
            site.jobs.insert(job.id, Arc::new(job));
        }
        let mut attempt = Attempt { id: RUNNING, terms: terms("low"), shares: share(2), ..Attempt::default() };
        (attempt.user, attempt.gpu_resource) = ("user-a".into(), GPU.into());
        (attempt.started, attempt.committed) = (Some(NOW), Charge(600_000));
        site.attempts.insert(RUNNING, attempt);
        let plan = Plan {
            starts: vec![Start { task: task(2), terms: terms("low"), shares: share(1) }],
            bookings: vec![Booking {
                task: task(3),
                start: NOW + Seconds(630),
                terms: terms("high"),
                shares: share(4),
                victim: None,
            }],
            waiting: vec![waiting(3)],
            ..Plan::default()
        };
        Self { site, plan }
    }

    /// Job 3 needs 3 cores, and takes job 1's.
    fn preempt(&mut self) -> &mut Self {
        self.plan.preemptions =
            vec![Preemption { victim: RUNNING, preemptor: task(3), requeue: true, suspend: false, grace: Seconds(0) }];
        (self.plan.bookings[0].start, self.plan.bookings[0].shares) = (NOW + Seconds(30), share(3));
        self
    }

    fn reserve(&mut self, start: u64, users: &[&str]) {
        let (start, end, users) =
            (NOW + Seconds(start), NOW + Seconds(630), users.iter().map(|&it| it.into()).collect());
        let reservation = Reservation { name: "course".into(), start, end, users, ..Reservation::default() };
        self.site.reservations.insert("course".into(), reservation);
    }

    fn use_reservation(&mut self, start: u64, user: &str) {
        self.reserve(start, &[user]);
        self.request().reservation = Some("course".into());
        self.start().terms.reservation = Some("course".into());
    }

    fn depend(&mut self, term: Term) {
        self.job().dependency = Some(Dependency { terms: vec![term], any: false });
    }

    fn job(&mut self) -> &mut Job {
        Arc::make_mut(self.site.jobs.get_mut(&JobId(2)).unwrap())
    }

    fn request(&mut self) -> &mut Request {
        Arc::make_mut(&mut self.job().request)
    }

    fn start(&mut self) -> &mut Start {
        &mut self.plan.starts[0]
    }

    fn attempt(&mut self) -> &mut Attempt {
        self.site.attempts.get_mut(&RUNNING).unwrap()
    }

    fn node(&mut self) -> &mut Node {
        self.site.nodes.get_mut("n1.site").unwrap()
    }

    fn low(&mut self) -> &mut Partition {
        self.site.partitions.get_mut("low").unwrap()
    }

    fn qos(&mut self) -> &mut Qos {
        self.site.qoses.get_mut("normal").unwrap()
    }

    fn account(&mut self) -> &mut Account {
        self.site.accounts.get_mut("chem").unwrap()
    }

    fn parents_budget(&mut self) -> &mut Budget {
        self.account().parent = Some("science".into());
        let parent = Account { name: "science".into(), ..Account::default() };
        self.site.accounts.entry("science".into()).or_insert(parent).budget.get_or_insert_default()
    }

    fn budget(&mut self) -> &mut Budget {
        self.account().budget.get_or_insert_default()
    }
}

/// Each change, made alone, breaks `rule` and no other, and `job` is among those blamed.
#[track_caller]
fn caught(rule: Rule, job: u64, changes: &[fn(&mut Case)]) {
    for (position, change) in changes.iter().enumerate() {
        let mut case = Case::sound();
        change(&mut case);
        let found = check(&case.site, &case.plan);
        assert!(found.iter().all(|violation| violation.rule == rule), "change {position}: {found:?}");
        assert!(found.iter().any(|violation| violation.job == JobId(job)), "change {position}: {found:?}");
    }
}

const AFTER_OK: Term = Term::On { condition: Condition::Succeeded, target: Target::Id { job: 1, task: None } };

#[test]
fn sound_plans_raise_no_alarm() {
    let changes: &[fn(&mut Case)] = &[
        |_| {},
        |case| _ = case.preempt(),
        |case| case.reserve(630, &[]),
        |case| case.use_reservation(0, "user-a"),
        |case| case.budget().total = Some(Charge(1_200_000)),
        |case| (case.budget().total, case.qos().ignores_budget) = (Some(Charge(0)), true),
        |case| (case.budget().end, case.low().billing) = (Some(NOW), Billing::Free),
        |case| (case.low().job_limits.max_time, case.qos().lifts_partition_time) = (Some(Seconds(1)), true),
        |case| (case.request().time_min, case.start().terms.time_limit) = (Some(Seconds(60)), Seconds(60)),
        |case| case.request().required_nodes = HostList::parse("n1").unwrap(),
        |case| case.qos().per_user.amounts.nodes = Some(1),
        // Already over, through no fault of the plan's.
        |case| (case.attempt().shares[0].gpus, case.qos().total.amounts.gpus) = (8, Some(1)),
        |case| case.attempt().started = Some(Instant(NOW.0 - 700)),
        |case| {
            case.depend(AFTER_OK);
            case.plan.outcomes.insert(JobId(2), vec![Outcome { met: [0].into(), ..Outcome::default() }]);
        },
    ];
    for (position, change) in changes.iter().enumerate() {
        let mut case = Case::sound();
        change(&mut case);
        assert_eq!(check(&case.site, &case.plan), [], "change {position}");
    }
}

#[test]
fn a_start_on_what_is_taken_is_caught() {
    caught(
        Rule::Space,
        2,
        &[
            |case| case.start().shares = share(3),
            |case| case.start().shares[0].memory_bytes = 8 << 30,
            |case| (case.attempt().shares[0].gpus, case.start().shares[0].gpus) = (8, 1),
            |case| case.node().foreign.millicpus = 2001,
            |case| case.node().foreign.pods = 9,
            |case| case.start().terms.exclusive = true,
            |case| case.attempt().terms.exclusive = true,
            |case| (case.attempt().shares, case.attempt().started) = (share(4), Some(Instant(NOW.0 - 631))),
        ],
    );
}

#[test]
fn backfill_that_delays_a_booking_is_caught() {
    let longer = |case: &mut Case| (case.request().time, case.start().terms.time_limit) = (None, Seconds(601));
    caught(Rule::Space, 2, &[longer]);
}

#[test]
fn a_booking_on_what_will_not_be_free_is_caught() {
    caught(
        Rule::Space,
        3,
        &[
            |case| case.attempt().terms.time_limit = Seconds(601),
            |case| case.attempt().phase = Phase::Ended,
            |case| case.attempt().phase = Phase::Stopping { gone_by: Instant(NOW.0 - 121), preemptor: None },
        ],
    );
}

#[test]
fn a_start_with_less_than_was_asked_for_is_caught() {
    caught(
        Rule::Request,
        2,
        &[
            |case| case.start().shares.clear(),
            |case| case.request().tasks = Some(2),
            |case| case.request().tasks_per_node = Some(2),
            |case| case.request().nodes = Some(NodeRange { min: 2, max: 3 }),
            |case| (case.request().cpus_per_task, case.start().shares[0].cpus_asked) = (Some(3), 3),
            |case| case.request().memory = Some(Memory::PerCpu(1 << 30)),
            |case| case.low().defaults.memory = Some(Memory::WholeNode),
            |case| case.request().gpus = Some(GpuRequest { count: GpuCount::Total(1), model: None }),
            |case| {
                case.request().gpus = Some(GpuRequest { count: GpuCount::PerSocket(1), model: None });
                case.start().shares[0].gpus = 1;
            },
        ],
    );
}

#[test]
fn a_start_on_an_unsuitable_node_is_caught() {
    caught(
        Rule::Node,
        2,
        &[
            |case| case.start().shares[0].node = "n2".into(),
            |case| case.node().state = NodeState::Cordoned,
            |case| case.node().taints.push(Taint::default()),
            |case| case.low().selector.0.push(Requirement::Exists("rack".into())),
            |case| case.request().constraint = Some(Constraint::Feature("ib".into())),
            |case| case.request().excluded_nodes = HostList::parse("n1").unwrap(),
            |case| case.request().required_nodes = HostList::parse("n2").unwrap(),
            |case| {
                case.request().gpus = Some(GpuRequest { count: GpuCount::Total(1), model: Some("v100".into()) });
                case.start().shares[0].gpus = 1;
            },
        ],
    );
}

#[test]
fn a_start_that_ignores_a_reservation_is_caught() {
    caught(
        Rule::Reservation,
        2,
        &[
            |case| case.reserve(629, &[]),
            |case| case.reserve(0, &["user-a"]),
            |case| case.use_reservation(0, "user-b"),
            |case| case.use_reservation(1, "user-a"),
        ],
    );
}

#[test]
fn a_start_of_a_task_that_is_not_ready_is_caught() {
    caught(
        Rule::Readiness,
        2,
        &[
            |case| case.job().held = true,
            |case| case.job().tasks.pending = IndexSet::new(),
            |case| case.plan.starts.push(case.plan.starts[0].clone()),
            |case| case.job().begin = Some(NOW + Seconds(1)),
            |case| case.job().retry_at = Some(NOW + Seconds(1)),
            |case| (case.job().array, case.job().tasks.all) = (Some(Array { throttle: Some(1) }), [0, 1].into()),
            |case| case.depend(AFTER_OK),
            |case| case.depend(Term::Singleton),
        ],
    );
}

#[test]
fn a_start_on_terms_that_are_not_the_jobs_is_caught() {
    caught(
        Rule::Terms,
        2,
        &[
            |case| case.start().terms.partition = "high".into(),
            |case| case.start().terms.qos = None,
            |case| case.start().terms.time_limit = Seconds(599),
            |case| case.request().exclusive = true,
            |case| case.low().state = PartitionState::Down,
            |case| case.low().access.accounts = Some(vec!["physics".into()]),
            |case| case.low().allowed_qoses = Some(vec!["debug".into()]),
            |case| case.qos().access.users = Some(vec![]),
            |case| case.account().users.clear(),
        ],
    );
}

#[test]
fn a_start_past_a_limit_is_caught() {
    caught(
        Rule::Limit,
        2,
        &[
            |case| case.low().job_limits.max_time = Some(Seconds(599)),
            |case| case.qos().job_limits.minimum.gpus = Some(1),
            |case| case.account().job_limits.maximum.memory_bytes = Some(1),
            |case| case.qos().per_user.running_jobs = Some(1),
            |case| case.qos().per_account.amounts.cores = Some(2),
            |case| case.account().total.amounts.cpus = Some(1),
            |case| case.account().members.entry("user-a".into()).or_default().per_user.amounts.tasks = Some(1),
        ],
    );
}

#[test]
fn a_start_that_its_account_cannot_pay_for_is_caught() {
    caught(
        Rule::Budget,
        2,
        &[
            |case| case.budget().total = Some(Charge(1_199_999)),
            |case| _ = case.account().caps.insert("user-a".into(), Cap { cores: Some(Charge(1_199_999)), gpus: None }),
            |case| (case.budget().gpu_total, case.start().terms.gpu_rate) = (Some(Charge(599)), Rate(1)),
            // The parent would not be charged.
            |case| _ = case.parents_budget(),
            |case| {
                case.parents_budget().total = Some(Charge(1_199_999));
                (case.start().terms.above, case.attempt().terms.above) =
                    (vec!["science".into()], vec!["science".into()]);
            },
            // One earlier period has left too little to carry over.
            |case| {
                let (start, renew) = (NOW.plus_months(-1), Some(Renewal::Monthly));
                *case.budget() =
                    Budget { total: Some(Charge(599_999)), start, renew, carry_over: true, ..Budget::default() };
            },
            |case| case.budget().end = Some(NOW),
            |case| case.budget().start = Some(NOW + Seconds(1)),
            |case| {
                case.budget().total = Some(Charge(1_200_000));
                case.site.usage.entry("chem".into()).or_default().record(
                    &"user-a".into(),
                    NOW,
                    Seconds(1),
                    Rate(1),
                    Seconds(0),
                );
            },
        ],
    );
}

#[test]
fn a_wrong_victim_is_blamed_on_its_preemptor() {
    caught(
        Rule::Preemption,
        3,
        &[
            |case| case.preempt().low().preemption.mode = PreemptMode::Never,
            |case| case.preempt().low().preemption.mode = PreemptMode::Cancel,
            |case| case.preempt().low().priority_tier = 2,
            |case| case.preempt().low().preemption.minimum_run_time = Seconds(1),
            |case| case.preempt().low().preemption.grace = Seconds(1),
            |case| case.preempt().plan.bookings.clear(),
            |case| case.preempt().plan.bookings[0].shares = share(1),
            |case| case.preempt().plan.bookings[0].start = NOW + Seconds(630),
        ],
    );
}

#[test]
fn a_missing_or_spare_reason_is_caught() {
    caught(Rule::Reason, 3, &[|case| case.plan.waiting.clear(), |case| case.plan.waiting.push(waiting(3))]);
    caught(Rule::Reason, 2, &[|case| case.plan.waiting.push(waiting(2))]);
}

#[test]
fn rejecting_an_accepted_job_is_caught() {
    caught(Rule::Admission, 3, &[|case| _ = case.plan.rejected.insert(JobId(3), Reason::Held)]);
}
