//! Usage by day: how it is split, kept small, and made from an earlier release's months.

use crate::*;

fn period(start: &str, end: &str) -> Period {
    Period { start: Some(date(start)), end: Some(date(end)) }
}

fn within(usage: &Usage, period: Period) -> i64 {
    usage.places.iter().map(|place| place.spending.within(period).cores).sum()
}

#[test]
fn an_amount_is_spread_over_its_days_to_the_last_unit() {
    let mut all = Days::default();

    all.spread(date("2027-03-01") + hours(12), date("2027-03-04"), NetCost { cores: -1001, gpus: 7 });

    let parts = [period("2027-01-01", "2027-03-02"), period("2027-03-02", "2027-03-03"), Period::default()];
    assert_eq!(parts.map(|period| all.within(period).cores), [-200, -400, -1001]);
    assert_eq!(all.total().gpus, 7);
}

#[test]
fn years_of_daily_use_stay_small_and_exact_for_every_period_and_month() {
    let budget = Budget { start: Some(date("2020-01-20")), renew: Some(Renewal::Quarterly), ..Budget::default() };
    let (account, mut usage) = (Account { budget: Some(budget), ..Account::default() }, Usage::default());
    let now = date("2020-01-01") + days(2000);
    for day in 0..2000 {
        let user = format!("user-{}", day % 50).into();
        usage.record(&user, date("2020-01-01") + days(day), hours(1), Rate(day + 1), Seconds(0));
    }
    let whole = usage.clone();

    usage.fold_days(&[&account], now);

    for period in
        budget.periods_before(now).chain([period("2021-02-01", "2021-03-01"), period("2025-01-07", "2025-01-09")])
    {
        assert_eq!(within(&usage, period), within(&whole, period), "{period:?}");
    }
    let present = |usage: &Usage| Vec::from_iter(usage.members.values().map(|it| it.within(budget.period_at(now))));
    assert_eq!(present(&usage), present(&whole));
    let has_any = |day: &u64| {
        let start = date("2020-01-01") + days(*day);
        within(&usage, Period { start: Some(start), end: Some(start + days(1)) }) != 0
    };
    assert!((0..2000).filter(has_any).count() < 400 + 53 + 20);
}

#[test]
fn charges_that_are_known_only_by_month_keep_their_totals_and_count_for_the_budget_that_they_were_made_under() {
    let mut old = Usage::default();
    for (start, rate) in [("2026-03-20", 1), ("2026-08-03", 10), ("2026-11-05", 100)] {
        old.record(&"user-a".into(), date(start), Seconds(1), Rate(rate), Seconds(0));
    }
    let mut usage = Usage { places: Vec::new(), members: Default::default(), ..old.clone() };
    let Period { start, end } = period("2026-03-14", "2026-08-16");

    for _ in 0..2 {
        usage.fill_in_days(Some(Budget { start, end, ..Budget::default() }), &["science".into()]);
    }

    let periods = [Period { start, end }, period("2026-08-16", "2026-11-06"), period("2026-11-06", "2027-01-01")];
    assert_eq!(periods.map(|period| within(&usage, period)), [11, 100, 0]);
    assert_eq!((usage.consumed, &usage.months, &usage.users), (old.consumed, &old.months, &old.users));
    assert_eq!((usage.members["user-a"].charged.total().cores, &*usage.places[0].above[0]), (111, "science"));
    assert_eq!(usage.members["user-a"].charged.within(period("2026-11-01", "2026-12-01")).cores, 100);
}

#[test]
fn an_adjustment_of_fair_share_that_ends_in_the_future_takes_nothing_from_the_users_usage() {
    let (mut usage, user, start) = (Usage::default(), Name::from("user-a"), date("2026-03-20"));
    usage.record(&user, start, Seconds(1), Rate(1000), days(7));
    let (now, end) = (start + Seconds(1), date("2026-06-20"));

    let adjustment =
        Adjustment { user: Some(user.clone()), above: None, start: now, end, cores: 0, gpus: 0, fair_share: 1 };
    usage.adjust(&adjustment, now, days(7));

    assert_eq!(usage.users[&user].decayed_by(now, days(7)), Charge(1001));
}
