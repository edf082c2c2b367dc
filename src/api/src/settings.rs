//! The cluster-wide settings file, which the chart makes from its `settings` value.

use hpcq_types::{self as types, Seconds};
use serde::Deserialize;

use crate::form::{text, time};
use crate::invalid::{require, section};
use crate::mail::MailSettings;
use crate::{Environment, IntOrString, Invalid};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "File")]
pub struct Settings {
    pub cluster_name: String,
    pub planner: types::Settings,
    /// How long a job's pods have to come up.
    pub start_deadline: Seconds,
    /// How long a node may be silent before its jobs count as lost.
    pub node_lost_after: Seconds,
    pub keep_finished_for: Seconds,
    pub keep_finished_count: usize,
    pub keep_finished_pods_per_node: usize,
    pub queue_limits: QueueLimits,
    /// Threads count too.
    pub processes_per_cpu: u64,
    /// What tasks are bound to when neither job, nodes nor partition say.
    pub cpu_bind: Option<String>,
    pub environment: Environment,
    /// Starts that fail in a row on one node, and not elsewhere, before it is drained. Zero is never.
    pub drain_after_failures: u32,
    /// Node conditions that keep new jobs off while they are true.
    pub drain_on_conditions: Vec<String>,
    pub mail: MailSettings,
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
        Self {
            cluster_name: "hpcq".to_owned(),
            planner: types::Settings::default(),
            start_deadline: Seconds(600),
            node_lost_after: Seconds(300),
            keep_finished_for: time::DAY,
            keep_finished_count: 10_000,
            keep_finished_pods_per_node: 500,
            queue_limits: QueueLimits {
                jobs: 150_000,
                jobs_per_user: 25_000,
                bytes: 1 << 30,
                bytes_per_user: 256 << 20,
            },
            processes_per_cpu: 4096,
            cpu_bind: None,
            environment: Environment::default(),
            drain_after_failures: 3,
            drain_on_conditions: Vec::new(),
            mail: MailSettings::default(),
        }
    }
}

impl Settings {
    /// An empty text gives the defaults.
    pub fn from_yaml(text: &str) -> Result<Self, Invalid> {
        Self::from_value(serde_yaml::from_str(text).map_err(|error| Invalid::new("settings", error))?)
    }

    pub fn from_value(value: serde_yaml::Value) -> Result<Self, Invalid> {
        let file = serde_path_to_error::deserialize::<_, Option<File>>(value).map_err(|error| Invalid::at_path(&error));
        file.and_then(|file| Self::try_from(file.unwrap_or_default())).map_err(|error| error.within("settings"))
    }
}

#[derive(Default, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a map with clusterName, scheduling, jobs, nodes, environment or mail"
)]
struct File {
    cluster_name: Option<String>,
    scheduling: Option<Scheduling>,
    jobs: Option<Jobs>,
    nodes: Option<Nodes>,
    environment: Option<serde_yaml::Value>,
    mail: Option<MailSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {order: Priority}")]
struct Scheduling {
    order: Option<Order>,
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

#[derive(Clone, Copy, Deserialize)]
enum Order {
    ShortFirst,
    Priority,
    Arrival,
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {killGrace: 30s}")]
struct Jobs {
    kill_grace: Option<IntOrString>,
    start_deadline: Option<IntOrString>,
    node_lost_after: Option<IntOrString>,
    keep_finished_for: Option<IntOrString>,
    keep_finished_count: Option<usize>,
    keep_finished_pods_per_node: Option<usize>,
    max_count: Option<u64>,
    max_count_per_user: Option<u64>,
    max_size: Option<String>,
    max_size_per_user: Option<String>,
    processes_per_cpu: Option<u64>,
    cpu_bind: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {drainAfterFailures: 3}")]
struct Nodes {
    drain_after_failures: Option<u32>,
    drain_on_conditions: Option<Vec<String>>,
}

/// A resource may have fields of a later release, so its type lets them pass. In this file they are mistakes.
fn environment(value: &serde_yaml::Value) -> Result<Environment, Invalid> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string().replace(".?", ""));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value.clone(), &mut note));
    let environment: Environment = read.map_err(|error| Invalid::at_path(&error))?;
    match unknown {
        Some(path) => Err(Invalid::new(&path, "is no field; see `kubectl explain partition.spec.environment`")),
        None => environment.check().map(|()| environment),
    }
}

fn set<Value>(setting: &mut Value, value: Option<Value>) {
    if let Some(value) = value {
        *setting = value;
    }
}

impl Scheduling {
    fn apply(&self, planner: &mut types::Settings) -> Result<(), Invalid> {
        let order = self.order.map(|order| match order {
            Order::ShortFirst => types::Order::ShortFirst,
            Order::Priority => types::Order::Priority,
            Order::Arrival => types::Order::Arrival,
        });
        set(&mut planner.order, order);
        if let Some(weights) = &self.weights {
            set(&mut planner.weights.age, weights.age);
            set(&mut planner.weights.size, weights.size);
            set(&mut planner.weights.partition, weights.partition);
            set(&mut planner.weights.qos, weights.qos);
            set(&mut planner.weights.fair_share, weights.fair_share);
            set(&mut planner.weights.quota, weights.quota);
            set(&mut planner.weights.brevity, weights.brevity);
        }
        set(&mut planner.max_age, time::span_with_unit("maxAge", &self.max_age)?);
        set(&mut planner.starvation_age, time::span_with_unit("starvationAge", &self.starvation_age)?);
        set(&mut planner.seniority_age, time::span_with_unit("seniorityAge", &self.seniority_age)?);
        set(&mut planner.half_life, time::span_with_unit("halfLife", &self.half_life)?);
        set(&mut planner.reservation_depth, self.reservation_depth);
        set(&mut planner.backfill_depth, self.backfill_depth);
        set(&mut planner.stuck_after, time::span_with_unit("stuckAfter", &self.stuck_after)?);
        set(&mut planner.topology_labels, text::TOPOLOGY_LABELS.read("topologyLabels", &self.topology_labels)?);
        set(&mut planner.locality_wait, time::span_with_unit("localityWait", &self.locality_wait)?);
        Ok(())
    }
}

impl Jobs {
    fn apply(&self, settings: &mut Settings) -> Result<(), Invalid> {
        set(&mut settings.planner.kill_grace, time::span_with_unit("killGrace", &self.kill_grace)?);
        set(&mut settings.start_deadline, time::span_with_unit("startDeadline", &self.start_deadline)?);
        set(&mut settings.node_lost_after, time::span_with_unit("nodeLostAfter", &self.node_lost_after)?);
        set(&mut settings.keep_finished_for, time::span_with_unit("keepFinishedFor", &self.keep_finished_for)?);
        set(&mut settings.keep_finished_count, self.keep_finished_count);
        set(&mut settings.keep_finished_pods_per_node, self.keep_finished_pods_per_node);
        let is_safe = settings.keep_finished_pods_per_node <= MOST_FINISHED_PODS;
        require(is_safe, "keepFinishedPodsPerNode", "must be at most 1500, or a kubelet may fail to list its pods")?;
        set(&mut settings.processes_per_cpu, self.processes_per_cpu);
        require(settings.processes_per_cpu >= 64, "processesPerCpu", "must be at least 64, such as 4096")?;
        let limits = &mut settings.queue_limits;
        set(&mut limits.jobs, self.max_count);
        set(&mut limits.jobs_per_user, self.max_count_per_user);
        set(&mut limits.bytes, crate::size_bytes("maxSize", &self.max_size)?);
        set(&mut limits.bytes_per_user, crate::size_bytes("maxSizePerUser", &self.max_size_per_user)?);
        require(limits.jobs > 0, "maxCount", "must allow a job, such as 150000")?;
        require(limits.jobs_per_user > 0, "maxCountPerUser", "must allow a job, such as 25000")?;
        settings.cpu_bind = self.cpu_bind.clone().filter(|text| !text.is_empty());
        text::CPU_BIND.read("cpuBind", &settings.cpu_bind, str::parse::<hpcq_types::binding::CpuBind>)?;
        require(settings.start_deadline.0 > 0, "startDeadline", "must leave pods time to come up, such as 10m")
    }
}

impl TryFrom<File> for Settings {
    type Error = Invalid;

    fn try_from(file: File) -> Result<Self, Invalid> {
        let mut settings = Self::default();
        text::NAME.name("clusterName", &file.cluster_name)?;
        set(&mut settings.cluster_name, file.cluster_name);
        section("scheduling", &file.scheduling, |scheduling| scheduling.apply(&mut settings.planner))?;
        section("jobs", &file.jobs, |jobs| jobs.apply(&mut settings))?;
        if let Some(nodes) = file.nodes {
            set(&mut settings.drain_after_failures, nodes.drain_after_failures);
            set(&mut settings.drain_on_conditions, nodes.drain_on_conditions);
        }
        settings.environment = section("environment", &file.environment, environment)?;
        set(&mut settings.mail, file.mail);
        Ok(settings)
    }
}
