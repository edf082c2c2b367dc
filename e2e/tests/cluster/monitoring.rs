//! Metrics, dashboards and alerts in a real Prometheus.
