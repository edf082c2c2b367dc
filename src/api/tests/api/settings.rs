use hpcq_api::{Environment, Settings};
use hpcq_types::{self as types, Seconds};

use crate::{assert_refused, repository};

#[test]
fn an_empty_file_gives_the_defaults() {
    for text in ["", "# nothing\n", "{}", "scheduling:\njobs: {}\n"] {
        assert_eq!(Settings::from_yaml(text), Ok(Settings::default()), "{text:?}");
    }
}

#[test]
fn the_charts_values_are_the_defaults() {
    let values = std::fs::read_to_string(repository().join("charts/hpcq/values.yaml")).unwrap();
    let values: serde_yaml::Value = serde_yaml::from_str(&values).unwrap();
    assert_eq!(Settings::from_value(values["settings"].clone()).unwrap(), Settings::default());
}

#[test]
fn every_key_sets_its_own_setting() {
    let text = "
clusterName: g2
scheduling:
  order: Arrival
  weights: {age: 1, size: 2, partition: 3, qos: 4, fairShare: 5, quota: 6, brevity: 17}
  seniorityAge: 18s
  maxAge: 1d
  starvationAge: 1:30:00
  halfLife: 0
  reservationDepth: 7
  backfillDepth: 8
  stuckAfter: 9m
  topologyLabels: [switch, rack]
  localityWait: 15s
nodes: {drainAfterFailures: 16, drainOnConditions: [KernelDeadlock]}
environment: {profile: module purge}
jobs: {killGrace: 10s, startDeadline: 11s, nodeLostAfter: 12s, keepFinishedFor: 13s, keepFinishedCount: 14,
  cpuBind: cores, refundNodeFailures: false}";
    let planner = types::Settings {
        order: types::Order::Arrival,
        weights: types::Weights { age: 1, size: 2, partition: 3, qos: 4, fair_share: 5, quota: 6, brevity: 17 },
        seniority_age: Seconds(18),
        max_age: Seconds(86_400),
        starvation_age: Seconds(5400),
        half_life: Seconds(0),
        reservation_depth: 7,
        backfill_depth: 8,
        kill_grace: Seconds(10),
        stuck_after: Seconds(540),
        topology_labels: vec!["switch".into(), "rack".into()],
        locality_wait: Seconds(15),
        ..types::Settings::default()
    };
    let expected = Settings {
        cluster_name: "g2".into(),
        planner,
        start_deadline: Seconds(11),
        node_lost_after: Seconds(12),
        refund_node_failures: false,
        keep_finished_for: Seconds(13),
        keep_finished_count: 14,
        cpu_bind: Some("cores".into()),
        environment: Environment { profile: Some("module purge".into()), ..Environment::default() },
        drain_after_failures: 16,
        drain_on_conditions: vec!["KernelDeadlock".into()],
        ..Settings::default()
    };
    assert_eq!(Settings::from_yaml(text), Ok(expected));
}

#[test]
fn a_wrong_setting_is_named() {
    let cases = [
        ("jobs: {killgrace: 30s}", "settings.jobs.killgrace", "killGrace"),
        ("jobs: {killGrace: soon}", "settings.jobs.killGrace", "120s"),
        ("jobs: {killGrace: 30}", "settings.jobs.killGrace", "with a unit"),
        ("jobs: {startDeadline: 0}", "settings.jobs.startDeadline", "10m"),
        ("scheduling: {order: fifo}", "settings.scheduling.order", "Arrival"),
        ("scheduling: {weights: {age: -1}}", "settings.scheduling.weights.age", "-1"),
        ("just text", "settings", "clusterName"),
        ("jobs: {", "settings", "line"),
    ];
    for (text, field, hint) in cases {
        assert_refused(Settings::from_yaml(text), field, hint);
    }
}

#[test]
fn licences_are_names_with_counts() {
    let settings = Settings::from_yaml("licenses: {ansys@server: 2, matlab: 0}").unwrap();
    assert_eq!(types::licenses::format(&settings.planner.licenses), "ansys@server:2,matlab:0");
    assert_refused(Settings::from_yaml("licenses: {'a:b': 1}"), "settings.licenses", "such as matlab");
    assert_refused(Settings::from_yaml("licenses: {a: 2000000000}"), "settings.licenses.a", "such as 16");
}
