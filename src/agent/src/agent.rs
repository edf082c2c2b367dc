//! Gathers what the agent's parts know into a report, twice a second.

use std::time::Duration;

use anyhow::{Context, bail};
use hpcq_api::node_report::{NodeReport, NodeReportSpec, SECCOMP_PROFILE};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::watch;

use crate::channel::set;
use crate::health::{self, Health};
use crate::host::Host;
use crate::kubelet::Kubelet;
use crate::options::Options;
use crate::plugin::Plugin;
use crate::report::facts::Facts;
use crate::runtime::{self, Runtime, RuntimeSettings};
use crate::survey::{SurveyOptions, Surveyor};
use crate::{publish, report, seccomp};

/// How often the kubelet is asked what pods hold, since that cannot be watched.
const POLL: Duration = Duration::from_millis(500);

/// The gathering loop's ends of the channels to the other parts.
struct Parts {
    node: watch::Receiver<Option<Node>>,
    stored: watch::Receiver<Option<NodeReport>>,
    health: watch::Receiver<Health>,
    runtime: watch::Receiver<Option<Runtime>>,
    runtime_settings: watch::Sender<Option<RuntimeSettings>>,
    wanted: watch::Sender<Option<NodeReport>>,
    /// How installing the seccomp profile went, if one is wanted.
    seccomp_profile: Option<std::io::Result<()>>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let config = kube::Config::infer().await.context("cannot find a cluster")?;
    let client = Client::try_from(config.clone())?;
    let host = Host { root: options.host_root.clone() };
    let (nodes, reports) = (Api::<Node>::all(client.clone()), Api::<NodeReport>::all(client));

    let (node_sender, node) = watch::channel(None);
    let (stored_sender, stored) = watch::channel(None);
    let (health_sender, health) = watch::channel(Health::Unchecked);
    let (runtime_sender, runtime) = watch::channel(None);
    let (runtime_settings, runtime_settings_receiver) = watch::channel(None);
    let (wanted, wanted_receiver) = watch::channel(None);
    let seccomp_profile = options.seccomp_directory.as_deref().map(seccomp::install);
    let parts = Parts { node, stored: stored.clone(), health, runtime, runtime_settings, wanted, seccomp_profile };
    let kubelet = Kubelet::new(host.clone(), &options, config);

    let ended = tokio::select! {
        outcome = gather(&options, host.clone(), kubelet, parts) => return outcome,
        () = publish::follow(nodes, &options.node_name, node_sender) => "the watch of its Node",
        () = publish::follow(reports.clone(), &options.node_name, stored_sender) => "the watch of its report",
        () = publish::run(reports, wanted_receiver, stored) => "the writer of its report",
        () = runtime::run(host, runtime_settings_receiver, runtime_sender) => "confinement",
        () = health::run(&options, health_sender) => "the health check",
    };
    bail!("{ended} stopped")
}

async fn gather(options: &Options, host: Host, mut kubelet: Kubelet, mut parts: Parts) -> anyhow::Result<()> {
    let surveyor = Surveyor::start(host)?;
    let mut plugin = Plugin::new(options);
    // Until the health check has run, the stored report has its last result.
    parts.stored.changed().await?;
    loop {
        // Nothing is reported before every part has had its say, so that a restart of the agent changes nothing.
        if let Some(report) = look(options, &surveyor, &mut kubelet, &mut plugin, &parts).await? {
            log_new_warnings(parts.wanted.borrow().as_ref(), &report.spec);
            set(&parts.wanted, Some(report));
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn look(
    options: &Options,
    surveyor: &Surveyor,
    kubelet: &mut Kubelet,
    plugin: &mut Plugin,
    parts: &Parts,
) -> anyhow::Result<Option<NodeReport>> {
    let Some(node) = parts.node.borrow().clone() else { return Ok(None) };
    let Some(kubelet) = kubelet.look(&node).await else { return Ok(None) };
    let settings = kubelet.settings.as_ref();
    let socket = options.runtime_socket.clone().or_else(|| settings.map(|settings| settings.runtime_socket.clone()));
    let confine = settings.is_some_and(|settings| settings.policies.cpu_policy == "none");
    let pod_cgroups =
        settings.is_none_or(|settings| settings.has_pod_cgroups).then(|| options.cgroup_directory.clone());
    let socket = socket.unwrap_or_else(|| runtime::USUAL_SOCKET.into());
    set(&parts.runtime_settings, Some(RuntimeSettings { socket, confine, pod_cgroups }));

    let choice = plugin.choose(node.labels(), kubelet);
    let survey_options =
        SurveyOptions { serving: choice.serves(), other_plugins_devices: kubelet.resources.other_plugins_devices() };
    let Some(survey) = surveyor.ask(survey_options)? else { return Ok(None) };
    let Some(runtime) = parts.runtime.borrow().clone() else { return Ok(None) };
    let plugin_warning = plugin.offer(choice, &survey, runtime.has_cdi);
    if plugin.is_registering(&kubelet.resources) {
        return Ok(None);
    }

    let unhealthy = match parts.health.borrow().clone() {
        Health::Unchecked => parts.stored.borrow().as_ref().and_then(|stored| stored.spec.unhealthy.clone()),
        Health::Passes => None,
        Health::Fails(reason) => Some(reason),
    };
    let facts = Facts { survey: &survey, kubelet, runtime: &runtime, choice, shares: options.shares_per_gpu };
    let mut report = NodeReport::new(&options.node_name, NodeReportSpec { unhealthy, ..report::describe(&facts) });
    report.spec.warnings.extend(plugin_warning);
    match &parts.seccomp_profile {
        // Unless its socket has been found there, the directory may not be the kubelet's, and no job would start.
        Some(Ok(())) if kubelet.has_answered => report.spec.seccomp_profile = Some(SECCOMP_PROFILE.into()),
        Some(Err(error)) => {
            report.spec.warnings.push(format!("cannot install the seccomp profile, so numactl fails in jobs: {error}"))
        }
        _ => {}
    }
    report.metadata.owner_references = node.owner_ref(&()).map(|owner| vec![owner]);
    Ok(Some(report))
}

fn log_new_warnings(before: Option<&NodeReport>, now: &NodeReportSpec) {
    for warning in &now.warnings {
        if before.is_none_or(|before| !before.spec.warnings.contains(warning)) {
            tracing::warn!("{warning}");
        }
    }
}
