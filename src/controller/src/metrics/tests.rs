use std::collections::{BTreeMap, BTreeSet};

use hpcq_sched::testing::{Site, core_hours, days, hours, job, minutes, node};
use hpcq_sched::{AgentReport, ReportedGpu, Snapshot};
use hpcq_types::{Budget, Layout, Seconds};

use super::*;

#[derive(Default)]
struct Watcher {
    waits: Waits,
}

impl Watcher {
    fn census(&mut self, snapshot: &Snapshot) -> Census {
        let plan = hpcq_sched::plan(snapshot);
        self.waits.follow(&plan, snapshot.now);
        Census::take(snapshot, &plan, snapshot.jobs.values().map(|_| JobState::Pending), &self.waits)
    }

    fn scrape(&mut self, site: &Site) -> Metrics {
        let metrics = Metrics::new().unwrap();
        metrics.show(self.census(&site.snapshot));
        metrics
    }
}

fn scrape(site: &Site) -> Metrics {
    Watcher::default().scrape(site)
}

fn value(metrics: &Metrics, series: &str) -> Option<f64> {
    metrics.render(true).unwrap().lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn partitions_that_share_nodes_tell_their_own_jobs_from_all() {
    let mut site = Site::with(2, node().cores(8).gpus(2));
    site.partition("other");
    site.run(job().partition("other").nodes(2).cpus(3).gpus(1));
    site.submit(job().partition("other").cpus(8).array("1-5"));

    let metrics = scrape(&site);

    let of =
        |name: &str, partition: &str| value(&metrics, &format!("hpcq_partition_{name}{{partition=\"{partition}\"}}"));
    let figures = |partition| ["capacity_cores", "allocated_cores", "occupied_gpus"].map(|name| of(name, partition));
    assert_eq!(figures("other"), [16.0, 6.0, 2.0].map(Some));
    assert_eq!(figures("main"), [16.0, 0.0, 2.0].map(Some));
    assert_eq!((of("waiting_jobs", "other"), of("waiting_tasks", "other")), (Some(1.0), Some(5.0)));
    assert_eq!(value(&metrics, r#"hpcq_waiting_jobs{reason="Resources"}"#), Some(1.0));
}

#[test]
fn budget_left_allows_for_running_jobs_and_is_absent_without_a_limit() {
    let mut site = Site::with(1, node().cores(8));
    site.account("chem").budget = Some(Budget { total: Some(core_hours(100)), ..Budget::default() });
    site.account("open");
    site.run(job().account("chem").cpus(8).hours(2));

    let metrics = scrape(&site);

    assert_eq!(value(&metrics, r#"hpcq_account_remaining_core_seconds{account="chem"}"#), Some(84.0 * 3600.0));
    assert_eq!(value(&metrics, r#"hpcq_account_remaining_core_seconds{account="open"}"#), None);
    assert_eq!(value(&metrics, r#"hpcq_account_consumed_core_seconds{account="open"}"#), Some(0.0));
}

#[test]
fn time_on_hold_is_no_part_of_a_wait() {
    let (mut site, mut watcher) = (Site::with_nodes(1), Watcher::default());
    site.run(job().exclusive().hours(10));
    let held = site.submit(job().held());
    site.advance(hours(5));
    watcher.scrape(&site);
    site.job(held).held = false;
    site.advance(minutes(2));

    let longest = value(&watcher.scrape(&site), r#"hpcq_partition_longest_wait_seconds{partition="main"}"#);

    assert_eq!(longest, Some(120.0));
}

#[test]
fn a_job_whose_gpu_is_on_the_other_socket_is_misplaced() {
    let mut site = Site::with(1, node().topology(2, 4, 1).gpus(1));
    let running = site.run(job().gpus(1));
    let node = site.snapshot.nodes.values_mut().next().unwrap();
    let gpu = hpcq_sched::Gpu { numa_node: Some(1), ..node.topology.gpus[0].clone() };
    let gpus = vec![ReportedGpu { gpu, healthy: true, ..ReportedGpu::default() }];
    node.report = Some(Arc::new(AgentReport { gpus, ..AgentReport::default() }));
    let mut misplaced_on = |cpu: u32| {
        let layout = Layout { cpus: [cpu].into(), gpus: [0].into(), ..Layout::default() };
        site.attempt(running).shares[0].layout = Some(Box::new(layout));
        site.attempt(running).started = Some(Instant(0));
        value(&scrape(&site), r#"hpcq_misplaced_jobs{partition="main"}"#)
    };

    assert_eq!((misplaced_on(0), misplaced_on(4)), (Some(1.0), Some(0.0)));
}

#[test]
fn what_a_user_writes_never_becomes_a_label() {
    let mut site = Site::with_nodes(1);
    site.submit(job().partition("invented").name("invented").job_name("invented"));
    site.submit(job().account("invented").user("invented"));

    let metrics = scrape(&site);

    assert_eq!(value(&metrics, r#"hpcq_waiting_jobs{reason="InvalidPartition"}"#), Some(1.0));
    assert!(!metrics.render(true).unwrap().contains("invented"));
}

#[test]
fn fifty_thousand_jobs_make_no_more_series_than_one() {
    let mut site = Site::with_nodes(1);
    site.submit(job().held());
    let (series, mut plan) = (scrape(&site).render(true).unwrap().lines().count(), hpcq_sched::plan(&site.snapshot));
    for number in 1..50_000 {
        let job = site.submit(job().held().user(&format!("user-{number}")));
        plan.waiting.push(hpcq_sched::Waiting { job, ..plan.waiting[0].clone() });
    }
    let (metrics, mut waits) = (Metrics::new().unwrap(), Waits::default());

    waits.follow(&plan, site.now());
    metrics.show(Census::take(&site.snapshot, &plan, plan.waiting.iter().map(|_| JobState::Pending), &waits));

    assert_eq!(value(&metrics, r#"hpcq_partition_waiting_jobs{partition="main"}"#), Some(50_000.0));
    assert_eq!(metrics.render(true).unwrap().lines().count(), series);
}

#[test]
fn series_begin_at_zero_and_go_with_their_partition_or_account() {
    let mut site = Site::with_nodes(1);
    site.partition("passing");
    site.account("passing");
    let metrics = scrape(&site);
    assert_eq!(value(&metrics, r#"hpcq_attempts_ended_total{partition="passing",state="RolledBack"}"#), Some(0.0));
    assert_eq!(value(&metrics, r#"hpcq_api_errors_total{operation="watch"}"#), Some(0.0));
    metrics.attempts.given_nodes(&"passing".into(), Seconds(3));

    site.snapshot.partitions.remove("passing");
    site.snapshot.accounts.remove("passing");
    metrics.show(Watcher::default().census(&site.snapshot));
    metrics.attempts.ended(&"passing".into(), Ending { state: Some(JobState::Completed), ..Ending::default() });
    metrics.show(Watcher::default().census(&site.snapshot));

    assert!(!metrics.render(true).unwrap().contains("passing"));
}

#[test]
fn a_leader_that_steps_down_reports_what_a_fresh_standby_does() {
    let metrics = scrape(&Site::with_nodes(1));
    metrics.step_up(Instant(7));
    metrics.attempts.given_nodes(&"main".into(), Seconds(3));

    metrics.step_down();

    assert_eq!(metrics.render(true).unwrap(), Metrics::new().unwrap().render(true).unwrap());
}

#[test]
fn the_reference_has_every_metric_with_its_type_and_labels() {
    let mut site = Site::with_nodes(1);
    let (start, end) = (Some(site.now()), Some(site.now() + days(90)));
    let total = Some(core_hours(1));
    site.account("chem").budget =
        Some(Budget { total, gpu_total: total, start, end, linearize: true, ..Budget::default() });
    site.settings().licenses.insert("matlab".into(), 1);
    site.snapshot.nodes.values_mut().for_each(|node| node.drain = Some("a fan".into()));
    let text = scrape(&site).render(true).unwrap();

    let mut lines = text.lines();
    let mut served = BTreeMap::new();
    while let Some(heading) = lines.find_map(|line| line.strip_prefix("# TYPE ")) {
        let (name, kind) = heading.split_once(' ').unwrap();
        let pairs = lines.next().unwrap().split(['{', ',']).filter_map(|pair| pair.split_once('='));
        served.insert(name, (kind, pairs.map(|(label, _)| label).filter(|label| *label != "le").collect()));
    }
    let row = |line: &'static str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        let labels: BTreeSet<_> = cells[3].split(['`', ',', ' ']).filter(|label| !label.is_empty()).collect();
        (cells[1], (cells[2], labels))
    };
    let reference =
        include_str!("../../../../docs/admin/monitoring.md").lines().filter(|line| line.starts_with("| `hpcq_"));
    assert_eq!(reference.map(row).collect::<BTreeMap<_, _>>(), served);
}
