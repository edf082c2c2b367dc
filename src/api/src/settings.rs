//! The cluster-wide settings file, which the chart makes from its `settings` value.

use std::collections::BTreeMap;

use hpcq_protocol::history::PrivateData;
use hpcq_types::{self as types, Seconds};
use k8s_openapi::api::rbac::v1::Subject;
use serde::Deserialize;

use crate::history_settings::{HistoryFile, HistorySettings};
use crate::invalid::{deserialize, require, section};
use crate::mail::MailSettings;
use crate::validation::number::LIMIT;
use crate::validation::{text, time};
use crate::{Environment, IntOrString, Invalid, size_bytes};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub cluster_name: String,
    pub planner: types::Settings,
    /// How long a job's pods have to come up.
    pub start_deadline: Seconds,
    /// How long a node may be silent before its jobs count as lost.
    pub node_lost_after: Seconds,
    /// An attempt that a node failed under costs nothing.
    pub refund_node_failures: bool,
    pub keep_finished_for: Seconds,
    pub keep_finished_count: usize,
    pub keep_finished_pods_per_node: usize,
    pub queue_limits: QueueLimits,
    /// Threads count too.
    pub processes_per_cpu: u64,
    /// Jobs may make user namespaces, as containers inside them need.
    pub user_namespaces: bool,
    /// What tasks are bound to when neither job, nodes nor partition say.
    pub cpu_bind: Option<String>,
    pub environment: Environment,
    /// Starts that fail in a row on one node, and not elsewhere, before it is drained. Zero is never.
    pub drain_after_failures: u32,
    /// Node conditions that keep new jobs off while they are true.
    pub drain_on_conditions: Vec<String>,
    pub mail: MailSettings,
    pub history: HistorySettings,
    pub private_data: PrivateData,
    /// By the Account's name. The chart copies them from `rbac.accountManagers`.
    pub account_managers: BTreeMap<String, Vec<Subject>>,
}

/// What may be in etcd, whatever QOSes and Accounts allow.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueLimits {
    /// Unfinished HpcJobs.
    pub jobs: u64,
    pub jobs_per_user: u64,
    /// The most bytes of HpcJobs and their Secrets.
    pub bytes: u64,
    pub bytes_per_user: u64,
}

/// The highest `keepFinishedPodsPerNode`. A kubelet's list of so many pods is half of the longest that it can read.
const MOST_FINISHED_PODS: usize = 1500;

impl Default for Settings {
    fn default() -> Self {
        File::default().read().expect("the defaults are valid")
    }
}

impl Settings {
    /// An empty text gives the defaults.
    pub fn from_yaml(text: &str) -> Result<Self, Invalid> {
        Self::from_value(serde_yaml::from_str(text).map_err(|error| Invalid::new("settings", error))?)
    }

    pub fn from_value(value: serde_yaml::Value) -> Result<Self, Invalid> {
        let read = deserialize::<Option<File>>(value).and_then(|(file, _)| file.unwrap_or_default().read());
        read.map_err(|error| error.within("settings"))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[serde(
    expecting = "a map with clusterName, scheduling, jobs, nodes, licenses, environment, mail, history or privateData"
)]
struct File {
    cluster_name: Option<String>,
    scheduling: Option<Scheduling>,
    jobs: Option<Jobs>,
    nodes: Option<Nodes>,
    licenses: Option<BTreeMap<String, u32>>,
    environment: Option<serde_yaml::Value>,
    mail: Option<MailSettings>,
    history: Option<HistoryFile>,
    private_data: Option<PrivateData>,
    account_managers: Option<BTreeMap<String, Vec<Subject>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {order: Priority}")]
struct Scheduling {
    order: Option<types::Order>,
    weights: Option<Weights>,
    max_age: Option<IntOrString>,
    starvation_age: Option<IntOrString>,
    seniority_age: Option<IntOrString>,
    half_life: Option<IntOrString>,
    reservation_depth: Option<u32>,
    backfill_depth: Option<u32>,
    stuck_after: Option<IntOrString>,
    topology_labels: Option<Vec<String>>,
    locality_wait: Option<IntOrString>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {age: 1000}")]
struct Weights {
    age: Option<u32>,
    size: Option<u32>,
    partition: Option<u32>,
    qos: Option<u32>,
    fair_share: Option<u32>,
    quota: Option<u32>,
    brevity: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {killGrace: 30s}")]
struct Jobs {
    kill_grace: Option<IntOrString>,
    start_deadline: Option<IntOrString>,
    node_lost_after: Option<IntOrString>,
    refund_node_failures: Option<bool>,
    keep_finished_for: Option<IntOrString>,
    keep_finished_count: Option<usize>,
    keep_finished_pods_per_node: Option<usize>,
    max_count: Option<u64>,
    max_count_per_user: Option<u64>,
    max_size: Option<String>,
    max_size_per_user: Option<String>,
    processes_per_cpu: Option<u64>,
    user_namespaces: Option<bool>,
    cpu_bind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {drainAfterFailures: 3}")]
struct Nodes {
    drain_after_failures: Option<u32>,
    drain_on_conditions: Option<Vec<String>>,
}

impl File {
    fn read(self) -> Result<Settings, Invalid> {
        text::NAME.name("clusterName", &self.cluster_name)?;
        let mut planner = self.scheduling.unwrap_or_default().read().map_err(|error| error.within("scheduling"))?;
        let jobs = self.jobs.unwrap_or_default();
        let nodes = self.nodes.unwrap_or_default();
        planner.kill_grace = span("jobs.killGrace", &jobs.kill_grace, planner.kill_grace)?;
        planner.licenses = licenses(self.licenses.unwrap_or_default())?;
        let settings = Settings {
            cluster_name: self.cluster_name.unwrap_or_else(|| "hpcq".into()),
            planner,
            start_deadline: span("jobs.startDeadline", &jobs.start_deadline, Seconds(600))?,
            node_lost_after: span("jobs.nodeLostAfter", &jobs.node_lost_after, Seconds(300))?,
            refund_node_failures: jobs.refund_node_failures.unwrap_or(true),
            keep_finished_for: span("jobs.keepFinishedFor", &jobs.keep_finished_for, time::DAY)?,
            keep_finished_count: jobs.keep_finished_count.unwrap_or(10_000),
            keep_finished_pods_per_node: jobs.keep_finished_pods_per_node.unwrap_or(500),
            queue_limits: QueueLimits {
                jobs: jobs.max_count.unwrap_or(150_000),
                jobs_per_user: jobs.max_count_per_user.unwrap_or(25_000),
                bytes: size_bytes("jobs.maxSize", &jobs.max_size)?.unwrap_or(1 << 30),
                bytes_per_user: size_bytes("jobs.maxSizePerUser", &jobs.max_size_per_user)?.unwrap_or(256 << 20),
            },
            processes_per_cpu: jobs.processes_per_cpu.unwrap_or(4096),
            user_namespaces: jobs.user_namespaces.unwrap_or(false),
            cpu_bind: jobs.cpu_bind.filter(|text| !text.is_empty()),
            environment: section("environment", &self.environment, environment)?,
            drain_after_failures: nodes.drain_after_failures.unwrap_or(3),
            drain_on_conditions: nodes.drain_on_conditions.unwrap_or_default(),
            mail: self.mail.unwrap_or_default(),
            history: self.history.unwrap_or_default().read().map_err(|error| error.within("history"))?,
            private_data: self.private_data.unwrap_or_default(),
            account_managers: self.account_managers.unwrap_or_default(),
        };
        check_jobs(&settings).map_err(|error| error.within("jobs"))?;
        settings.mail.check().map_err(|error| Invalid::new("mail", error))?;
        Ok(settings)
    }
}

impl Scheduling {
    fn read(self) -> Result<types::Settings, Invalid> {
        let default = types::Settings::default();
        let weights = self.weights.unwrap_or_default();
        Ok(types::Settings {
            order: self.order.unwrap_or(default.order),
            weights: types::Weights {
                age: weights.age.unwrap_or(default.weights.age),
                size: weights.size.unwrap_or(default.weights.size),
                partition: weights.partition.unwrap_or(default.weights.partition),
                qos: weights.qos.unwrap_or(default.weights.qos),
                fair_share: weights.fair_share.unwrap_or(default.weights.fair_share),
                quota: weights.quota.unwrap_or(default.weights.quota),
                brevity: weights.brevity.unwrap_or(default.weights.brevity),
            },
            max_age: span("maxAge", &self.max_age, default.max_age)?,
            starvation_age: span("starvationAge", &self.starvation_age, default.starvation_age)?,
            seniority_age: span("seniorityAge", &self.seniority_age, default.seniority_age)?,
            half_life: span("halfLife", &self.half_life, default.half_life)?,
            reservation_depth: self.reservation_depth.unwrap_or(default.reservation_depth),
            backfill_depth: self.backfill_depth.unwrap_or(default.backfill_depth),
            stuck_after: span("stuckAfter", &self.stuck_after, default.stuck_after)?,
            topology_labels: text::TOPOLOGY_LABELS.read("topologyLabels", &self.topology_labels)?.unwrap_or_default(),
            locality_wait: span("localityWait", &self.locality_wait, default.locality_wait)?,
            ..default
        })
    }
}

fn licenses(counts: BTreeMap<String, u32>) -> Result<types::Licenses, Invalid> {
    const NAME: &str = "must be up to 63 letters, digits and the signs _ - . @ +, such as matlab";
    let read = |(name, count): (String, u32)| {
        if !types::licenses::is_name(&name) {
            return Err(Invalid::value("licenses", &name, NAME));
        }
        LIMIT.read(&format!("licenses.{name}"), Some(count))?;
        Ok((name.into(), count))
    };
    counts.into_iter().map(read).collect()
}

fn span(field: &str, value: &Option<IntOrString>, default: Seconds) -> Result<Seconds, Invalid> {
    Ok(time::span_with_unit(field, value)?.unwrap_or(default))
}

fn check_jobs(settings: &Settings) -> Result<(), Invalid> {
    let is_safe = settings.keep_finished_pods_per_node <= MOST_FINISHED_PODS;
    require(is_safe, "keepFinishedPodsPerNode", "must be at most 1500, or a kubelet may fail to list its pods")?;
    require(settings.processes_per_cpu >= 64, "processesPerCpu", "must be at least 64, such as 4096")?;
    require(settings.queue_limits.jobs > 0, "maxCount", "must allow a job, such as 150000")?;
    require(settings.queue_limits.jobs_per_user > 0, "maxCountPerUser", "must allow a job, such as 25000")?;
    text::CPU_BIND.read("cpuBind", &settings.cpu_bind, str::parse::<types::binding::CpuBind>)?;
    require(settings.start_deadline.0 > 0, "startDeadline", "must leave pods time to come up, such as 10m")
}

/// `Environment` ignores unknown fields, since a Partition may have those of a later release. Here they are mistakes.
fn environment(value: &serde_yaml::Value) -> Result<Environment, Invalid> {
    let (environment, unknown) = deserialize::<Environment>(value.clone())?;
    match unknown.last() {
        Some(path) => Err(Invalid::new(path, "is no field; see `kubectl explain partition.spec.environment`")),
        None => environment.check().map(|()| environment),
    }
}
