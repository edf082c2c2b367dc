//! Marconi100's billing, budgets and monthly quotas.

use hpcq_api::Account;
use hpcq_sched::testing::{JobBuilder, Site, core_hours, date, hours};
use hpcq_sched::{Balance, balances};
use hpcq_types::Charge;

use crate::marconi100::{prod, site};
use crate::{job, object};

fn chem(site: &Site) -> Balance {
    balances(&site.snapshot)["chem"]
}

fn cost_of_an_hour(job: JobBuilder) -> Charge {
    let mut site = site();
    let id = site.run(job.hours(1));
    site.advance(hours(1));
    site.finish(id);
    chem(&site).consumed
}

/// Charges chem for time in the current month.
fn spend(site: &mut Site, charge: Charge) {
    let now = site.now();
    let usage = site.snapshot.usage.entry("chem".into()).or_default();
    *usage = hpcq_types::Usage { consumed: charge, ..Default::default() };
    usage.under(&[]).charged.add_on(now, hpcq_types::Cost { cores: charge, ..Default::default() }.into());
}

#[test]
fn one_core_with_one_gpu_for_an_hour_costs_8_core_hours() {
    assert_eq!(cost_of_an_hour(prod("user-a", "gpus: {perNode: 1}")), core_hours(8));
}

#[test]
fn twenty_four_cores_with_one_gpu_cost_24() {
    assert_eq!(cost_of_an_hour(prod("user-a", "nodes: 1, tasks: 24, gpus: {perNode: 1}")), core_hours(24));
}

#[test]
fn one_core_with_half_the_memory_costs_16() {
    assert_eq!(cost_of_an_hour(prod("user-a", "memory: 123000M")), core_hours(16));
}

#[test]
fn an_exclusive_node_costs_32() {
    assert_eq!(cost_of_an_hour(prod("user-a", "exclusive: true")), core_hours(32));
}

#[test]
fn the_cost_is_counted_on_each_node() {
    assert_eq!(cost_of_an_hour(prod("user-a", "nodes: 3, gpus: {perNode: 2}")), core_hours(48));
}

#[test]
fn the_serial_partition_is_free() {
    assert_eq!(cost_of_an_hour(job("user-a", "gpus: {perNode: 1}")), core_hours(0));
}

#[test]
fn a_spent_account_keeps_only_the_serial_partition_and_the_low_priority_qos() {
    let mut site = site();
    let total = chem(&site).total.unwrap();
    spend(&mut site, total);
    assert_eq!(site.fate(job("user-a", "")), "starts");
    assert_eq!(site.fate(prod("user-a", "qos: qos_lowprio")), "starts");
    assert_eq!(site.fate(prod("user-a", "")), "refused: AssocGrpBillingMinutes");
}

#[test]
fn an_expired_account_keeps_only_the_serial_partition() {
    let mut site = site();
    site.snapshot.now = date("2029-12-31") + hours(23);
    assert_eq!(site.fate(prod("user-a", "")), "starts");
    site.advance(hours(1));
    assert_eq!(site.fate(job("user-a", "")), "starts");
    assert_eq!(site.fate(prod("user-a", "qos: qos_lowprio")), "refused: AccountExpired");
    assert_eq!(site.fate(prod("user-a", "")), "refused: AccountExpired");
}

#[test]
fn the_guides_39000_hours_give_a_monthly_quota_of_6882() {
    let mut site = site();
    let budget = "budget: {coreHours: 39000, start: 2024-03-14, end: 2024-08-31, linearize: true}";
    *site.account("chem") = object::<Account>("name: chem", budget);
    assert_eq!(chem(&site).month_quota, Some(core_hours(6882)));
}

#[test]
fn priority_falls_as_the_quota_is_used_and_is_full_again_on_the_first() {
    let mut site = site();
    let (quota, full) = (chem(&site).month_quota.unwrap(), site.snapshot.settings.weights.quota);
    let id = site.submit(prod("user-a", "hold: true"));
    for quarters in 0..=4 {
        spend(&mut site, Charge(quota.0 / 4 * u64::from(quarters)));
        assert_eq!(site.plan().waiting(id).priority.quota, full / 4 * (4 - quarters));
    }
    site.snapshot.now = date("2027-04-01");
    assert_eq!(site.plan().waiting(id).priority.quota, full);
}

#[test]
fn past_its_quota_an_account_still_runs_but_behind_all_that_have_some_left() {
    let mut site = site();
    let quota = chem(&site).month_quota.unwrap();
    spend(&mut site, quota);
    let urgent = site.submit(prod("user-a", "qos: m100_qos_bprod, nodes: 17, nodeList: r01n01, exclusive: true"));
    assert!(site.plan().starts(urgent));

    site.advance(hours(240));
    let ordinary = site.submit(prod("user-c", "nodeList: r01n01"));
    assert_eq!(site.plan().started_jobs(), [ordinary]);
}

#[test]
fn a_balance_shows_finished_jobs_apart_from_what_running_ones_have_committed() {
    let mut site = site();
    let finished = site.run(prod("user-a", "exclusive: true, time: 10h"));
    site.run(prod("user-b", "gpus: {perNode: 1}, time: 5h"));
    site.advance(hours(2));
    site.finish(finished);

    let expected = Balance {
        total: Some(core_hours(480_000)),
        consumed: core_hours(64),
        committed: core_hours(40),
        remaining: Some(core_hours(479_896)),
        month_quota: Some(core_hours(9863)),
        month_consumed: core_hours(64),
        gpu_total: None,
        gpu_consumed: core_hours(8),
    };
    assert_eq!(chem(&site), expected);
}
