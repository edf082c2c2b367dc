//! What `/metrics` gives. They are totals, so the port asks nobody who they are.

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

pub struct Metrics {
    registry: Registry,
    pub database_up: IntGauge,
    pub database_bytes: IntGauge,
    pub disk_free_bytes: IntGauge,
    pub disk_bytes: IntGauge,
    pub entries_stored: IntCounter,
    pub unreadable_batches: IntGauge,
    pub output_bytes: IntGauge,
    pub reports: IntCounterVec,
    pub pod_logs: IntCounterVec,
}

fn register<Metric: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<Metric>) -> Metric {
    let metric = metric.expect("the names are valid");
    registry.register(Box::new(metric.clone())).expect("the names are distinct");
    metric
}

impl Metrics {
    /// Only SQLite's disk is known.
    pub fn new(has_disk: bool) -> Self {
        let (registry, hidden) = (Registry::new(), Registry::new());
        let of_disk = if has_disk { &registry } else { &hidden };
        let options = |name: &str, help: &str| Opts::new(format!("hpcq_history_{name}"), help);
        let gauge = |registry, name, help| register(registry, IntGauge::with_opts(options(name, help)));
        let results = |name, help, results: &[&str]| {
            let counters = register(&registry, IntCounterVec::new(options(name, help), &["result"]));
            results.iter().for_each(|result| counters.with_label_values(&[result]).reset());
            counters
        };
        Self {
            database_up: gauge(&registry, "database_up", "Whether the database answers, and took the latest batch"),
            database_bytes: gauge(&registry, "database_bytes", "The database's size on disk"),
            disk_free_bytes: gauge(of_disk, "disk_free_bytes", "The free bytes of SQLite's file system"),
            disk_bytes: gauge(of_disk, "disk_bytes", "The size of SQLite's file system"),
            entries_stored: register(
                &registry,
                IntCounter::with_opts(options("entries_stored_total", "Entries that were new")),
            ),
            unreadable_batches: gauge(
                &registry,
                "unreadable_batches",
                "Secrets that cannot be stored, and are left in place",
            ),
            output_bytes: gauge(&registry, "output_bytes", "The stored bytes of all output"),
            reports: results(
                "reports_total",
                "Posts of launchers and agents",
                &["stored", "refused", "throttled", "failed"],
            ),
            pod_logs: results("pod_logs_total", "Outputs that their launchers did not end", &["fetched", "lost"]),
            registry: registry.clone(),
        }
    }

    pub fn text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
