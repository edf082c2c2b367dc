//! Billing, budgets and recorded usage.

use crate::*;

fn ac922() -> Site {
    let mut site = Site::with(2, node().topology(2, 16, 4).memory(246_000 * MIB).gpus(4));
    site.partition("main").defaults.memory = Some(Memory::PerCpu(1900 * MIB));
    site
}

fn rate(site: &Site, job: JobBuilder) -> f64 {
    let (id, plan) = site.trial(job);
    plan.start(id).terms.rate.cores()
}

fn balance(site: &Site) -> Balance {
    balances(&site.snapshot)["general"]
}

#[test]
fn a_job_is_billed_for_its_largest_share_of_each_node() {
    let site = ac922();

    assert_eq!(rate(&site, job()), 1.0);
    assert_eq!(rate(&site, job().cpus(6)), 2.0);
    assert_eq!(rate(&site, job().gpus(1)), 8.0);
    assert_eq!(rate(&site, job().tasks(24).gpus(1)), 24.0);
    assert_eq!(rate(&site, job().memory(123_000 * MIB)), 16.0);
    assert_eq!(rate(&site, job().nodes(2).gpus(1)), 16.0);
}

#[test]
fn an_exclusive_job_pays_for_the_cores_that_the_system_keeps_too() {
    let mut site = ac922();
    site.node("n1").allocatable.millicpus -= 8000;

    assert_eq!(rate(&site, job().exclusive().on(&["n1"]).memory(GIB)), 32.0);
}

#[test]
fn weights_add_up_unless_only_the_largest_counts() {
    let mut site = ac922();
    let weights = |largest_only| Billing::Weighted { core: 1000, memory_gibibyte: 250, gpu: 8000, largest_only };
    site.partition("sum").billing = weights(false);
    site.partition("largest").billing = weights(true);

    assert_eq!(rate(&site, job().partition("sum").gpus(1).memory(2 * GIB)), 9.5);
    assert_eq!(rate(&site, job().partition("largest").gpus(1).memory(2 * GIB)), 8.0);
}

#[test]
fn a_weight_for_a_cpu_counts_each_thread_of_the_cores_held() {
    let mut site = ac922();
    site.partition("main").billing = Billing::Weighted { core: 1000, memory_gibibyte: 0, gpu: 0, largest_only: false };
    site.partition("main").cpu_weight = 500;

    assert_eq!(rate(&site, job().cpus(6)), 2.0 + 8.0 * 0.5);
}

#[test]
fn a_usage_factor_scales_the_rate() {
    let mut site = ac922();
    site.qos("cheap").usage_factor = Some(250);

    assert_eq!(rate(&site, job().qos("cheap").gpus(1)), 2.0);
}

#[test]
fn a_job_starts_only_if_its_whole_limit_is_affordable_and_unused_time_comes_back() {
    let mut site = Site::with(3, node().cores(10));
    site.account("general").budget = budget(100);
    let jobs = [(); 3].map(|()| site.submit(job().cpus(10).hours(4)));

    let plan = site.step();
    assert_eq!(plan.started_jobs(), jobs[..2]);
    assert_eq!(plan.waits_for(jobs[2]), Some("AssocGrpBillingMinutes"));
    assert!(plan.bookings.is_empty());
    assert_eq!((balance(&site).committed, balance(&site).remaining), (core_hours(80), Some(core_hours(20))));

    site.advance(hours(2));
    site.finish(jobs[0]);
    assert!(site.step().starts(jobs[2]));
    assert_eq!((balance(&site).consumed, balance(&site).remaining), (core_hours(20), Some(Charge(0))));
}

#[test]
fn a_preempted_attempt_still_counts_against_the_budget() {
    let mut site = tiered(1, node().cores(10));
    site.account("general").budget = budget(60);
    site.account("owners");
    let victim = site.run(job().cpus(10).hours(4));
    site.advance(hours(3));
    site.submit(job().partition("high").account("owners"));
    site.step();
    site.finish(victim);

    assert_eq!(site.step().waits_for(victim), Some("AssocGrpBillingMinutes"));
    assert_eq!(balance(&site).consumed, core_hours(30));
}

#[test]
fn a_job_with_a_minimum_time_or_a_node_range_takes_what_the_budget_affords() {
    let mut site = Site::with_nodes(8);
    site.account("general").budget = budget(3);

    let (id, plan) = site.trial(job().hours(10).time_min(hours(1)));
    assert_eq!(plan.start(id).terms.time_limit, hours(3));
    let (id, plan) = site.trial(job().hours(1).node_range(1, 8));
    assert_eq!(plan.nodes(id).len(), 3);
}

#[test]
fn a_spent_account_may_use_only_free_partitions_and_a_qos_that_ignores_the_budget() {
    let mut site = Site::with_nodes(1);
    site.account("general").budget = budget(10);
    charge(&mut site, "general", "user-a", 10);
    site.partition("serial").billing = Billing::Free;
    site.qos("lowprio").ignores_budget = true;

    assert_eq!(site.fate(job()), "refused: AssocGrpBillingMinutes");
    assert_eq!(rate(&site, job().partition("serial")), 0.0);
    assert_eq!(rate(&site, job().qos("lowprio")), 1.0);
}

#[test]
fn jobs_wait_for_an_accounts_first_day_and_are_refused_after_its_last() {
    let mut site = Site::with_nodes(1);
    let (start, end) = (date("2027-03-03"), date("2027-03-05"));
    site.account("general").budget = Some(Budget { start: Some(start), end: Some(end), ..Budget::default() });
    site.partition("serial").billing = Billing::Free;
    site.qos("lowprio").ignores_budget = true;
    let early = site.submit(job());

    let plan = site.step();
    assert_eq!((plan.waits_for(early), plan.review_at), (Some("AccountNotStarted"), Some(start)));
    site.snapshot.now = start;
    assert!(site.plan().starts(early));

    site.snapshot.now = end;
    assert_eq!(site.plan().waits_for(early), Some("AccountExpired"));
    assert_eq!(site.fate(job().qos("lowprio")), "refused: AccountExpired");
    assert_eq!(site.fate(job().partition("serial")), "starts");
}

#[test]
fn the_monthly_quota_is_thirty_days_worth_in_whole_core_hours() {
    let mut site = Site::with_nodes(1);
    let (total, start, end) = (Some(core_hours(39_000)), Some(date("2024-03-14")), Some(date("2024-09-01")));
    site.account("general").budget = Some(Budget { total, start, end, linearize: true, ..Budget::default() });
    assert_eq!(balance(&site).month_quota, Some(core_hours(6882)));

    site.account("general").budget = Some(Budget { total, start, end, linearize: false, ..Budget::default() });
    assert_eq!(balance(&site).month_quota, None);
}

#[test]
fn a_charge_is_split_exactly_over_the_months_that_it_spans() {
    let mut usage = Usage::default();

    usage.record(&"user-a".into(), date("2027-12-31") + hours(23), hours(1) + days(31) + Seconds(7), Rate(3), days(7));

    let months: Vec<_> = usage.months.iter().map(|(month, charge)| (month.as_str(), charge.0 / 3)).collect();
    assert_eq!(months, [("2027-12", 3600), ("2028-01", days(31).0), ("2028-02", 7)]);
    assert_eq!(usage.consumed, usage.months.values().fold(Charge(0), |sum, charge| sum + *charge));
    assert_eq!(usage.users["user-a"].consumed, usage.consumed);
}

#[test]
fn usage_decays_alike_in_whatever_order_it_is_recorded() {
    let record = |starts: [Instant; 2], half_life| {
        let mut usage = Usage::default();
        starts.into_iter().for_each(|start| usage.record(&"user-a".into(), start, hours(1), Rate(8000), half_life));
        usage.users["user-a"].decayed
    };
    let (earlier, later) = (date("2027-03-01"), date("2027-03-08"));

    assert_eq!(record([earlier, later], days(7)), core_hours(12));
    assert_eq!(record([later, earlier], days(7)), core_hours(12));
    assert_eq!(record([earlier, later], Seconds(0)), core_hours(16));
}
