//! Budgets' periods, subtrees, caps and GPU-hours.

use crate::*;

const SHORT: &str = "AssocGrpBillingMinutes";

fn statement(site: &Site, account: &str) -> Statement {
    statements(&site.snapshot).remove(account).unwrap()
}

fn consumed(site: &Site, account: &str) -> f64 {
    statement(site, account).balance.consumed.core_hours()
}

fn site_on(day: &str) -> Site {
    let mut site = Site::with(4, node().cores(10));
    site.snapshot.now = date(day);
    site
}

/// Runs a job to its end.
fn spend(site: &mut Site, job: JobBuilder, length: u64) {
    let id = site.run(job.hours(length));
    site.advance(hours(length));
    site.finish(id);
}

fn between(hours: u64, start: &str, end: &str) -> Option<Budget> {
    Some(Budget { start: Some(date(start)), end: Some(date(end)), ..budget(hours)? })
}

fn monthly(hours: u64, start: &str, carry_over: bool) -> Option<Budget> {
    Some(Budget { start: Some(date(start)), renew: Some(Renewal::Monthly), carry_over, ..budget(hours)? })
}

/// `chem` and `physics` are below `science`, which has 100 core-hours and is below `centre`.
fn faculty() -> Site {
    let mut site = site_on("2027-03-02");
    site.account("centre");
    (site.account("science").budget, site.account("science").parent) = (budget(100), Some("centre".into()));
    site.account("chem").parent = Some("science".into());
    site.account("physics").parent = Some("science".into());
    site
}

#[test]
fn new_dates_start_from_zero_and_no_edit_of_them_loses_or_doubles_usage() {
    let mut site = site_on("2026-12-31");
    site.account("general").budget = between(300, "2026-01-01", "2027-01-01");
    spend(&mut site, job().cpus(10), 30);
    assert_eq!((consumed(&site, "general"), site.fate(job())), (240.0, "refused: AccountExpired".into()));

    let edits =
        [("2027-01-01", "2028-01-01", 60.0), ("2026-01-01", "2028-01-01", 300.0), ("2026-01-01", "2027-01-01", 240.0)];
    for (start, end, expected) in edits {
        site.account("general").budget = between(300, start, end);
        assert_eq!(consumed(&site, "general"), expected, "from {start} to {end}");
    }

    site.snapshot.usage.get_mut("general").unwrap().note_budget(between(300, "2026-01-01", "2027-01-01").unwrap());
    site.account("general").budget = between(70, "2027-01-01", "2028-01-01");
    assert_eq!([10, 11].map(|length| site.fate(job().hours(length)) == "starts"), [true, false]);
    let [earlier] = statement(&site, "general").earlier[..] else { panic!("one earlier period was expected") };
    assert_eq!((earlier.total.cores, earlier.consumed.cores), (Some(core_hours(300)), core_hours(240)));
}

#[test]
fn a_parents_budget_binds_all_below_it_together() {
    let mut site = faculty();
    let jobs = ["chem", "physics", "chem"].map(|account| site.submit(job().account(account).cpus(10).hours(4)));

    let plan = site.step();

    assert_eq!((plan.started_jobs(), plan.waits_for(jobs[2])), (jobs[..2].to_vec(), Some(SHORT)));
    assert_eq!(
        plan.message(jobs[2]),
        "could cost 40.00 core-hours, more than account science, which is above chem, has left; lower its time limit \
         or size, or wait for running jobs to return unused time"
    );
    assert_eq!(statement(&site, "centre").balance.committed, core_hours(80));
    site.account("centre").budget = between(1000, "2026-01-01", "2027-01-01");
    assert_eq!(site.fate(job().account("chem")), "refused: AccountExpired");
}

#[test]
fn what_was_spent_or_promised_stays_with_the_parent_of_that_time() {
    let mut site = faculty();
    spend(&mut site, job().account("chem").cpus(10), 6);
    let running = site.run(job().account("chem").cpus(10).hours(4));

    site.account("arts").budget = budget(10);
    site.account("chem").parent = Some("arts".into());

    assert_eq!(site.fate(job().account("chem").cpus(10).hours(1)), "starts");
    told(&site, job().account("physics"), "account science");
    site.advance(hours(4));
    site.finish(running);
    site.snapshot.accounts.remove("chem");
    assert_eq!([consumed(&site, "science"), consumed(&site, "arts")], [100.0, 0.0]);
    assert_eq!(site.fate(job().account("physics")), format!("refused: {SHORT}"));
}

#[test]
fn parents_that_form_a_circle_are_each_charged_once() {
    let mut site = faculty();
    site.account("centre").parent = Some("science".into());

    spend(&mut site, job().account("chem"), 3);
    spend(&mut site, job().account("science"), 1);

    assert_eq!(["chem", "science", "centre"].map(|account| consumed(&site, account)), [3.0, 4.0, 4.0]);
}

#[test]
fn a_parents_monthly_quota_lowers_the_priority_of_all_below_it() {
    let mut site = faculty();
    site.account("science").budget =
        Some(Budget { linearize: true, ..between(120, "2027-01-01", "2028-01-01").unwrap() });
    let is_over_quota = |site: &Site| {
        let (id, plan) = site.trial(job().account("physics").hours(1000));
        plan.waiting(id).priority.over_quota
    };
    assert!(!is_over_quota(&site));

    spend(&mut site, job().account("chem"), 9);

    assert!(is_over_quota(&site));
}

#[test]
fn a_cap_binds_one_user_and_starts_again_with_the_nearest_budget() {
    let mut site = faculty();
    site.account("science").budget = monthly(100, "2027-01-01", true);
    site.account("chem").caps.insert("user-a".into(), Cap { cores: Some(core_hours(5)), gpus: None });
    let of = |user| job().account("chem").user(user);
    let jobs = [(); 2].map(|()| site.submit(of("user-a").hours(3)));

    let plan = site.step();
    assert_eq!(plan.started_jobs(), jobs[..1]);
    assert!(plan.message(jobs[1]).contains("more than user user-a's cap in account chem has left"));
    site.advance(hours(3));
    site.finish(jobs[0]);
    assert!(site.plan().message(jobs[1]).ends_with("or ask the account's manager for a higher cap"));
    assert_eq!(site.fate(of("user-b").hours(50)), "starts");

    site.snapshot.now = date("2027-04-01");
    assert!(site.step().starts(jobs[1]));
    assert_eq!(statement(&site, "chem").caps["user-a"].remaining().cores, Some(core_hours(2)));
}

#[test]
fn a_spent_budget_that_renews_keeps_jobs_waiting_until_it_does() {
    let mut site = site_on("2027-02-10");
    site.account("general").budget =
        Some(Budget { end: Some(date("2027-03-31")), ..monthly(10, "2027-01-31", false).unwrap() });
    spend(&mut site, job(), 10);
    let waiting = site.submit(job().hours(10));

    let plan = site.step();
    assert!(plan.message(waiting).contains("until it is renewed at 2027-02-28 00:00 UTC"));
    site.snapshot.now = date("2027-02-27") + hours(23);
    assert_eq!(site.plan().review_at, Some(date("2027-02-28")));
    site.snapshot.now = date("2027-02-28");
    assert!(site.step().starts(waiting));

    site.advance(hours(10));
    site.finish(waiting);
    assert_eq!(site.fate(job()), format!("refused: {SHORT}"), "that was the last period");
}

#[test]
fn carry_over_keeps_what_is_unspent_but_not_what_a_running_job_has_used() {
    for (carry_over, left) in [(false, 94), (true, 94 + 200 - 24)] {
        let mut site = site_on("2027-02-28");
        site.account("general").budget = monthly(100, "2027-01-01", carry_over);
        let running = site.run(job().hours(30));

        site.advance(hours(25));
        assert_eq!(statement(&site, "general").balance.remaining, Some(core_hours(left)));
        assert_eq!([left, left + 1].map(|length| site.fate(job().hours(length)) == "starts"), [true, false]);
        site.advance(hours(5));
        site.finish(running);

        let Statement { balance, earlier, .. } = statement(&site, "general");
        assert_eq!((balance.consumed, balance.remaining), (core_hours(6), Some(core_hours(left))));
        assert_eq!(Vec::from_iter(earlier.iter().map(|it| it.consumed.cores)), [Charge(0), core_hours(24)]);
    }
}

#[test]
fn a_new_amount_changes_no_period_that_is_over() {
    let mut site = site_on("2027-01-10");
    for (day, hours, left) in
        [("2027-01-10", 10, 10), ("2027-03-05", 30, 50), ("2027-03-06", 20, 40), ("2027-05-01", 5, 65)]
    {
        let budget = monthly(hours, "2027-01-01", true).unwrap();
        (site.snapshot.now, site.account("general").budget) = (date(day), Some(budget));

        for _before_and_after_the_ledger_has_it in 0..2 {
            let starts = [left, left + 1].map(|length| site.fate(job().hours(length)) == "starts");
            assert_eq!(starts, [true, false], "on {day}");
            let usage = site.snapshot.usage.entry("general".into()).or_default();
            usage.keep_grants(&budget, date(day));
            usage.note_budget(budget);
        }
    }
    let earlier = statement(&site, "general").earlier.into_iter().map(|it| it.total.cores.unwrap() - it.carried.cores);
    assert_eq!(Vec::from_iter(earlier), [10, 10, 20, 20].map(core_hours));
}

#[test]
fn a_renewal_is_advised_only_if_it_could_pay_for_the_job() {
    let mut site = site_on("2027-01-10");
    site.account("general").budget = monthly(10, "2027-01-01", false);
    assert!(!told(&site, job().hours(11), "more than account general has left").contains("renewal"));

    site.account("general").budget = monthly(10, "2027-01-01", true);
    told(&site, job().hours(11), "wait for the renewal at 2027-02-01");
}

#[test]
fn gpu_hours_stop_only_jobs_with_gpus_even_where_gpus_cost_no_core_hours() {
    let mut site = Site::with(2, node().cores(8).gpus(4));
    site.partition("main").billing = Billing::Weighted { core: 0, memory_gibibyte: 0, gpu: 0, largest_only: false };
    site.account("general").budget = Some(Budget { gpu_total: Some(core_hours(10)), ..Budget::default() });
    site.qos("half").usage_factor = Some(500);
    let running = site.run(job().gpus(4).hours(2));

    let (id, plan) = site.trial(job().gpus(1).hours(3));
    assert_eq!(plan.waits_for(id), Some("AssocGrpGRESMinutes"));
    assert!(plan.message(id).starts_with("could cost 3.00 GPU-hours"));
    told(&site, job().exclusive().hours(1), "could cost 4.00 GPU-hours");
    assert_eq!([site.fate(job().hours(99)), site.fate(job().gpus(1).hours(3).qos("half"))], ["starts"; 2]);
    site.advance(hours(1));
    site.finish(running);
    assert_eq!(statement(&site, "general").present.remaining().gpus, Some(core_hours(6)));
}

#[test]
fn each_type_of_gpu_has_its_price_and_a_job_that_names_none_pays_for_the_dearest_that_it_could_get() {
    let mut site = Site::with(1, node().cores(8).gpus_of(2, "Tesla-T4"));
    site.add_nodes("plain", 1, node().cores(8).gpus_of(2, "v100"));
    site.add_nodes("mixed", 1, node().cores(8).agent_pins().exact_gpus(&["a100", "t4"]));
    site.partition("main").billing = Billing::Weighted { core: 0, memory_gibibyte: 0, gpu: 5000, largest_only: false };
    site.partition("main").gpu_weights = [("a100".into(), 20_000), ("t4".into(), 2000)].into();
    let rate = |site: &Site, job: JobBuilder, node| {
        let (id, plan) = site.trial(job.on(&[node]).hours(1));
        plan.start(id).terms.rate.cores()
    };

    assert_eq!([rate(&site, job().gpus(2), "n1"), rate(&site, job().gpus(1), "plain1")], [4.0, 5.0]);
    let jobs = [job().gpus_of(1, "t4"), job().gpus(1), job().gpus_of(1, "t4").exclusive()];
    assert_eq!(jobs.map(|job| rate(&site, job, "mixed1")), [2.0, 20.0, 22.0]);
    site.account("general").budget = budget(2);
    assert_eq!(site.fate(job().gpus(1).hours(1)), "starts", "a cheap type is affordable");
}
