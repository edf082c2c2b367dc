use hpcq_api::{Account, Partition, Qos, Reservation};
use hpcq_types::{self as types, Charge, Instant, Requirement, Seconds};

use crate::{assert_refused, read};

const DAY: i64 = 86_400;

#[test]
fn an_empty_partition_is_open_unlimited_and_in_the_first_tier() {
    let expected = types::Partition {
        name: "example".into(),
        priority_tier: 1,
        gpu_resource: "nvidia.com/gpu".into(),
        ..Default::default()
    };
    assert_eq!(read::<Partition>("").unwrap(), expected);
    assert_eq!(read::<Partition>("maxTime: unlimited").unwrap(), expected);
}

#[test]
fn an_empty_access_list_admits_nobody() {
    assert_eq!(read::<Partition>("allowUsers: []").unwrap().access.users, Some(Vec::new()));
}

#[test]
fn selectors_and_tolerations_mean_what_they_do_in_kubernetes() {
    let partition = read::<Partition>(
        "nodeSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [d]}]},
         tolerations: [{operator: Exists}, {key: k, effect: NoSchedule}]",
    )
    .unwrap();
    let requirements =
        [Requirement::In("a".into(), vec!["b".into()]), Requirement::NotIn("c".into(), vec!["d".into()])];
    assert_eq!(partition.selector.0, requirements);
    let empty_value =
        types::Toleration { key: Some("k".into()), value: Some(String::new()), effect: Some("NoSchedule".into()) };
    assert_eq!(partition.tolerations, [types::Toleration::default(), empty_value]);
}

#[test]
fn weights_and_factors_become_thousandths() {
    let partition = read::<Partition>("billing: {mode: WeightedMax, weights: {memoryGiB: 0.25, gpu: 8}}").unwrap();
    assert_eq!(
        partition.billing,
        types::Billing::Weighted { core: 0, memory_gibibyte: 250, gpu: 8000, largest_only: true }
    );
    assert_eq!(read::<Qos>("usageFactor: 0.1").unwrap().usage_factor, Some(100));
}

#[test]
fn a_qos_replaces_the_partitions_preemption_only_if_it_has_a_mode() {
    assert_eq!(read::<Qos>("").unwrap().preemption, None);
    let expected =
        types::Preemptibility { mode: types::PreemptMode::Cancel, grace: Seconds(20), minimum_run_time: Seconds(600) };
    assert_eq!(read::<Qos>("preemptMode: Cancel, graceTime: 20s, minRunTime: 10").unwrap().preemption, Some(expected));
}

#[test]
fn a_budget_includes_its_last_day() {
    let account = read::<Account>("budget: {coreHours: 1.5, start: 1970-01-02, end: '1970-01-02T00:00:00Z'}").unwrap();
    let (start, end) = (Some(Instant(DAY)), Some(Instant(2 * DAY)));
    assert_eq!(
        account.budget,
        Some(types::Budget {
            total: Some(Charge(5_400_000)),
            start,
            end,
            linearize: false,
            ..types::Budget::default()
        })
    );
}

#[test]
fn a_budget_may_end_on_the_last_day_of_the_calendar() {
    assert!(
        read::<Account>("budget: {end: 9999-12-31}").unwrap().budget.unwrap().end > Some(Instant(8000 * 365 * DAY))
    );
}

#[test]
fn a_users_unlimited_time_replaces_the_accounts_maximum() {
    let account = read::<Account>("namespaces: [a], maxTime: 1h, users: [{namespace: a, maxTime: unlimited}]").unwrap();
    assert_eq!(account.members["a"].job_limits.max_time, Some(Seconds::LONGEST));
}

#[test]
fn a_reservation_has_an_end_or_a_duration() {
    for end in ["end: '1970-01-03T00:00:00Z'", "duration: 1d"] {
        let reservation =
            read::<Reservation>(&format!("start: '1970-01-02T00:00:00Z', nodeList: 'n[1-2]', {end}")).unwrap();
        assert_eq!((reservation.start, reservation.end), (Instant(DAY), Instant(2 * DAY)));
        assert_eq!(reservation.nodes, Some(vec!["n1".into(), "n2".into()]));
    }
}

#[test]
fn a_wrong_value_is_named_with_an_example() {
    assert_refused(read::<Partition>("graceTime: 120"), "spec.graceTime", "120s");
    assert_refused(read::<Partition>("defaults: {memoryPerCpu: 1900}"), "spec.defaults.memoryPerCpu", "1900Mi");
    assert_refused(read::<Partition>("minPerJob: {memory: 2G}, perJob: {memory: 1G}"), "spec.minPerJob", "exceed");
    assert_refused(read::<Partition>("billing: {mode: WeightedSum}"), "spec.billing.weights", "{core: 1}");
    assert_refused(read::<Partition>("tolerations: [{value: a}]"), "spec.tolerations.operator", "Exists");
    assert_refused(read::<Qos>("minRunTime: 5m"), "spec.preemptMode", "Requeue");
    assert_refused(read::<Qos>("usageFactor: .nan"), "spec.usageFactor", "0.5");
    assert_refused(read::<Account>("budget: {start: 2027-02-30}"), "spec.budget.start", "2027-12-31");
    assert_refused(read::<Account>("budget: {start: 2027-01-02, end: 2027-01-01}"), "spec.budget.end", "before");
    assert_refused(read::<Account>("budget: {linearize: true}"), "spec.budget.linearize", "coreHours");
    assert_refused(read::<Account>("users: [{namespace: a}]"), "spec.users[0]", "namespaces");
    assert_refused(read::<Reservation>("start: '2027-01-01T00:00:00Z'"), "spec.end", "8h");
}

#[test]
fn an_account_has_terms_for_a_user_in_a_partition() {
    let entry = "{namespace: a, partition: p, defaultQos: q, perUser: {gpusByType: {A100: 2, a100: 3}}}";
    let account = read::<Account>(&format!("namespaces: [a], maxTime: unlimited, userPartitions: [{entry}]")).unwrap();
    let terms = &account.members["a"].partitions[0];

    assert!(account.lifts_max_time && terms.default_qos == Some("q".into()));
    assert_eq!(terms.per_user.amounts.gpus_by_type, [("a100".into(), 2)].into());
    let twice = format!("namespaces: [a], userPartitions: [{entry}, {entry}]");
    assert_refused(read::<Account>(&twice), "spec.userPartitions[1]", "one entry");
    assert_refused(read::<Account>(&format!("userPartitions: [{entry}]")), "spec.userPartitions[0]", "namespaces");
    assert_refused(read::<Qos>("minPerJob: {gpusByType: {a100: 1}}"), "spec.minPerJob", "gpusByType");
}

/// When a reservation's first occurrences begin, in UTC.
fn starts(spec: &str, count: usize) -> Vec<String> {
    let reservation = read::<Reservation>(&format!("duration: 1h, {spec}")).unwrap();
    reservation.occurrences(Instant(0)).take(count).map(|(start, _)| start.to_string()[5..16].to_owned()).collect()
}

#[test]
fn a_reservation_repeats_by_the_clocks_of_its_zone_or_else_by_the_offset_of_its_start() {
    // Rome's clocks go from 02:00 to 03:00 on Sunday 2027-03-28.
    let (nine, rome) = ("start: '2027-03-27T09:00:00+01:00'", "timeZone: Europe/Rome");
    assert_eq!(starts(&format!("{nine}, repeat: Daily, {rome}"), 2), ["03-27 08:00", "03-28 07:00"]);
    assert_eq!(starts(&format!("{nine}, repeat: Daily"), 2), ["03-27 08:00", "03-28 08:00"]);
    assert_eq!(starts(&format!("{nine}, repeat: Weekly, {rome}"), 2), ["03-27 08:00", "04-03 07:00"]);
    let skipped = format!("start: '2027-03-27T02:30:00+01:00', repeat: Daily, {rome}");
    assert_eq!(starts(&skipped, 3), ["03-27 01:30", "03-28 01:30", "03-29 00:30"]);
    // It is Friday where it was written, and still Thursday in UTC.
    let friday = "start: '2027-03-05T08:00:00+09:00'";
    assert_eq!(starts(&format!("{friday}, repeat: Weekdays"), 3), ["03-04 23:00", "03-07 23:00", "03-08 23:00"]);
    assert_eq!(starts(&format!("{friday}, repeat: Weekends"), 4)[1..], ["03-05 23:00", "03-06 23:00", "03-12 23:00"]);
    assert_eq!(starts("start: '9999-12-29T08:00:00Z', repeat: Daily", 9).len(), 2);
}

#[test]
fn fields_that_make_no_sense_together_are_refused() {
    let reservation = |spec: &str| read::<Reservation>(&format!("start: '2027-01-01T00:00:00Z', {spec}"));
    assert_refused(reservation("duration: 24h, repeat: Daily"), "spec.repeat", "under 24h");
    assert_refused(reservation("duration: 1h, repeat: Daily, timeZone: Mars/Gale"), "spec.timeZone", "Europe/Rome");
    assert_refused(reservation("duration: 1h, timeZone: UTC"), "spec.timeZone", "repeat");
    assert_refused(reservation("duration: 1h, nodeCount: 1, coreCount: 1"), "spec.coreCount", "at most one");
    assert_refused(reservation("duration: 1h, partition: a"), "spec.partition", "nodeCount");
    assert_refused(reservation("duration: 1h, magnetic: true"), "spec.magnetic", "accounts");
    assert_refused(read::<Partition>("oversubscribe: 2, exclusive: true"), "spec.oversubscribe", "exclusive");
    assert_refused(read::<Partition>("oversubscribe: 65"), "spec.oversubscribe", "64");
}
