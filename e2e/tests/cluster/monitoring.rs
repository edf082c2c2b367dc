//! Metrics, dashboards and alerts, judged by Prometheus's own programs.

pub mod daemon;
mod prometheus;

use hpcq_e2e::{Controller, Job, Server, Tenant, cluster, kubectl, repository, try_run, until};
use prometheus::Prometheus;
use serde_json::Value;

const RULES: &str = "charts/hpcq/files/alerts/rules.yaml";
const DASHBOARDS: [&str; 3] = ["account.json", "cluster.json", "controller.json"];

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

fn dashboard(name: &str) -> Value {
    serde_json::from_str(&read(&format!("charts/hpcq/files/dashboards/{name}"))).unwrap()
}

fn each<'a>(object: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object[list].as_array().unwrap().iter()
}

fn rules() -> Value {
    serde_yaml::from_str(&read(RULES)).unwrap()
}

/// Its findings go to either stream.
fn promtool(arguments: &[&str], input: &str) {
    let outcome = try_run("sh", &[&["-c", r#"promtool "$@" >&2"#, "sh"], arguments].concat(), input);
    outcome.unwrap_or_else(|findings| panic!("promtool {arguments:?} failed:\n{findings}"));
}

#[test]
fn every_alert_passes_its_unit_test_and_has_a_runbook_entry() {
    cluster(&["install", "prometheus"]);
    let unit_tests = "e2e/tests/cluster/monitoring/alerts.yaml";

    promtool(&["check", "rules", "--lint-fatal", repository(RULES).to_str().unwrap()], "");
    promtool(&["test", "rules", repository(unit_tests).to_str().unwrap()], "");

    let (rules, runbook, unit_tests) = (rules(), read("docs/admin/runbook.md"), read(unit_tests));
    let alerts: Vec<_> = each(&rules["groups"][0], "rules").map(|rule| rule["alert"].as_str().unwrap()).collect();
    assert_eq!(runbook.lines().filter_map(|line| line.strip_prefix("### ")).collect::<Vec<_>>(), alerts);
    for alert in alerts {
        assert!(unit_tests.contains(&format!("- alertname: {alert}\n")), "{alert} has no unit test");
    }
}

#[test]
fn the_chart_ships_the_rules_the_dashboards_and_a_service_monitor_on_request() {
    let render = |values: &str| {
        let chart = repository("charts/hpcq");
        let arguments = ["template", "hpcq", chart.to_str().unwrap(), "--kube-version=1.33.0", "--values=-"];
        let text = try_run("helm", &arguments, values).unwrap();
        text.split("\n---\n").map(|object| serde_yaml::from_str::<Value>(object).unwrap()).collect::<Vec<_>>()
    };
    let on = "{enabled: true, labels: {release: site}}";

    let objects = render(&format!("monitoring: {{serviceMonitor: {on}, rules: {on}, dashboards: {on}}}"));

    assert_eq!(objects.len(), render("{}").len() + 7);
    let find = |kind: &str, name: &str| {
        objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
    };
    let (alerts, dashboards) = (find("PrometheusRule", "hpcq"), find("ConfigMap", "hpcq-dashboards"));
    assert!([alerts, dashboards].iter().all(|object| object["metadata"]["labels"]["release"] == "site"));
    assert_eq!(alerts["spec"], rules());
    for name in DASHBOARDS {
        let shipped = dashboards["data"][format!("hpcq-{name}")].as_str().unwrap();
        assert_eq!(serde_json::from_str::<Value>(shipped).unwrap(), dashboard(name));
    }
    assert_eq!(dashboards["data"].as_object().unwrap().len(), DASHBOARDS.len());
    for (monitor, service) in [("hpcq", "hpcq-metrics"), ("hpcq-history", "hpcq-history")] {
        let (monitor, service) = (find("ServiceMonitor", monitor), find("Service", service));
        assert_eq!(monitor["metadata"]["labels"]["release"], "site");
        let mut selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap().iter();
        assert!(selector.all(|(key, value)| service["metadata"]["labels"][key] == *value));
        assert!(each(&service["spec"], "ports").any(|port| port["name"] == monitor["spec"]["endpoints"][0]["port"]));
    }
}

struct Drained(&'static str);

impl Drained {
    fn node(name: &'static str) -> Self {
        kubectl(&["annotate", "--overwrite", "node", name, "hpcq.io/drain=a test of monitoring"]);
        Self(name)
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        kubectl(&["annotate", "node", self.0, "hpcq.io/drain-"]);
    }
}

#[test]
fn prometheus_sees_jobs_run_wait_and_be_preempted_and_answers_every_dashboard_query() {
    cluster(&["install", "prometheus", "curl"]);
    let user = Tenant::alone("watched");
    let (name, prometheus) = (&user.name, Prometheus::start(&user.name));
    let (low, high) = (format!("{name}-low"), format!("{name}-high"));
    let nodes =
        "nodeSelector: {matchLabels: {kubernetes.io/hostname: node-3}}, defaults: {image: 'localhost/busybox:1'}";
    user.declare("Partition", &low, &format!("{{{nodes}, priorityTier: 1, preemptMode: Requeue}}"));
    user.declare("Partition", &high, &format!("{{{nodes}, priorityTier: 2}}"));
    let budget = "{coreHours: 100000, gpuHours: 1000, start: '2020-01-01', end: '2099-12-31', linearize: true}";
    user.declare("Account", name, &format!("{{namespaces: [{name}], budget: {budget}}}"));
    let _drained = Drained::node("node-1");
    let whole_node = format!("cpusPerTask: 8\ngpus: {{perNode: 1}}\n{}", Job::GATED);
    user.submit("victim", &format!("partition: {low}\n{whole_node}")).reaches("Running");
    prometheus.has_data(&format!("hpcq_preemptions_total{{partition='{low}'}} == 0"));

    user.submit("owner", &format!("partition: {high}\n{whole_node}")).reaches("Running");

    let lost_work = format!("hpcq_preempted_core_seconds_total{{partition='{low}'}}");
    for fact in [
        format!("increase(hpcq_preemptions_total{{partition='{low}'}}[5m]) > 0"),
        format!("sum(hpcq_gpu_attempts_total{{partition='{low}'}}) == 1"),
        format!("hpcq_partition_allocated_cores{{partition='{low}'}} == 0"),
        format!("hpcq_partition_occupied_cores{{partition='{low}'}} == 8"),
        format!("hpcq_partition_allocated_gpus{{partition='{high}'}} == 1"),
        format!("hpcq_partition_waiting_jobs{{partition='{low}'}} == 1"),
        format!("hpcq_launch_duration_seconds_count{{partition='{high}'}} == 1"),
        format!("hpcq_account_committed_core_seconds{{account='{name}'}} == 8 * 600"),
        format!("sum(hpcq_account_consumed_core_seconds{{account='{name}'}}) == sum({lost_work})"),
        format!("hpcq_account_budget_gpu_seconds{{account='{name}'}} == 1000 * 3600"),
        format!("8 * sum(hpcq_account_consumed_gpu_seconds{{account='{name}'}}) == sum({lost_work})"),
        "hpcq_waiting_jobs{reason='Resources'} == 1".into(),
        "ALERTS{alertname='HpcqNodeDrained', node='node-1'}".into(),
    ] {
        prometheus.has_data(&fact);
    }
    for dashboard in DASHBOARDS.map(dashboard) {
        for target in each(&dashboard, "panels").flat_map(|panel| each(panel, "targets")) {
            let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
            prometheus.has_data(&query.replace("$partition", ".+").replace("$account", name));
        }
        for variable in each(&dashboard["templating"], "list").filter(|variable| variable["type"] == "query") {
            let query = variable["query"].as_str().unwrap().trim_start_matches("label_values(").trim_end_matches(')');
            let (metric, label) = query.split_once(", ").unwrap();
            prometheus.has_data(&format!("{metric}{{{label}!=''}}"));
        }
    }
    let metrics = [Controller::metrics(), Server::metrics()];
    metrics.iter().for_each(|metrics| promtool(&["check", "metrics"], metrics));
    let metrics = metrics.concat();
    for word in read(RULES).split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        let is_served = || metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(word));
        assert!(!word.starts_with("hpcq_") || is_served(), "an alert uses {word}, which is not served");
    }
    let evaluated = prometheus.ask("rules", &[]).unwrap();
    assert!(each(&evaluated["groups"][0], "rules").all(|rule| rule["health"] == "ok"), "{evaluated}");

    user.kubectl(&["delete", "hpcjobs", "--all"]);
    kubectl(&["delete", &format!("partition/{low}"), &format!("partition/{high}"), &format!("account/{name}")]);
    let left = || Controller::metrics().lines().filter(|line| line.contains(name)).count();
    until("the series of deleted objects to go", left, |left| *left == 0);
}
