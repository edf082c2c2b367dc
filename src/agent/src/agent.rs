//! Gathers what the agent's parts know into a report, twice a second.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use hpcq_api::node_report::{NodeReport, NodeReportSpec, SECCOMP_PROFILE};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Resource, ResourceExt};
use tokio::sync::watch;

use crate::channel::set;
use crate::containers::Containers;
use crate::gpu_use::{self, Holders};
use crate::health::{self, Health};
use crate::kubelet::{Kubelet, View};
use crate::options::Options;
use crate::plugin::Plugin;
use crate::report::facts::Facts;
use crate::runtime::{self, Runtime, RuntimeSettings};
use crate::survey::{SurveyOptions, Surveyor};
use crate::{publish, report, seccomp};

/// How often the kubelet is asked what pods hold, since that cannot be watched.
const POLL: Duration = Duration::from_millis(500);

/// What the parts tell each other. Each value has one writer, and is none until that has something to say.
#[derive(Default)]
struct Latest {
    node: watch::Sender<Option<Node>>,
    stored: watch::Sender<Option<NodeReport>>,
    wanted: watch::Sender<Option<NodeReport>>,
    health: watch::Sender<Option<Health>>,
    runtime: watch::Sender<Option<Runtime>>,
    runtime_settings: watch::Sender<Option<RuntimeSettings>>,
    gpu_holders: watch::Sender<Holders>,
}

pub async fn run(options: Options) -> Result<()> {
    let config = kube::Config::infer().await.context("cannot find a cluster")?;
    let client = Client::try_from(config.clone())?;
    let (nodes, reports) = (Api::all(client.clone()), Api::all(client));
    let latest = Latest::default();
    let ended = tokio::select! {
        biased;
        outcome = gather(&options, Kubelet::new(&options, config), &latest) => return outcome,
        () = publish::follow(nodes, &options.node_name, &latest.node) => "the watch of its Node",
        () = publish::follow(reports.clone(), &options.node_name, &latest.stored) => "the watch of its report",
        () = publish::run(reports, latest.wanted.subscribe(), latest.stored.subscribe()) => "the writer of its report",
        () = runtime::run(options.host(), latest.runtime_settings.subscribe(), latest.node.subscribe(), &latest.runtime) => "confinement",
        () = health::run(&options, &latest.health) => "the health check",
    };
    bail!("{ended} stopped")
}

/// It publishes nothing before every part has answered, so that a restart of the agent changes nothing.
async fn gather(options: &Options, mut kubelet: Kubelet<'_>, latest: &Latest) -> Result<()> {
    let seccomp_profile =
        options.seccomp_directory.as_deref().map(|directory| seccomp::install(directory, options.user_namespaces));
    let mut containers = options.user_namespaces.then(|| Containers::new(options));
    let surveyor = Surveyor::start(options.host())?;
    if let Some(address) = &options.report_address {
        gpu_use::start(options.host(), address, latest.gpu_holders.subscribe())?;
    }
    let mut plugin = Plugin::new(options);
    // Wait for the stored report: until the health check has run again, the node's health is taken from there.
    latest.stored.subscribe().changed().await?;
    loop {
        let node = latest.node.borrow().clone();
        if let Some(node) = node
            && let Some(kubelet) = kubelet.look(&node).await
            && let Some(mut spec) = describe(options, &node, kubelet, &surveyor, &mut plugin, latest)?
        {
            match &seccomp_profile {
                // Unless its socket has been found there, the directory may not be the kubelet's, and no job would start.
                Some(Ok(())) if kubelet.has_answered => spec.seccomp_profile = Some(SECCOMP_PROFILE.into()),
                Some(Err(error)) => {
                    spec.warnings.push(format!("cannot install the seccomp profile, so numactl fails in jobs: {error}"))
                }
                _ => {}
            }
            if let Some(containers) = containers.as_mut().filter(|_| spec.seccomp_profile.is_some()) {
                spec.offers_fuse = latest.stored.borrow().as_ref().is_some_and(|stored| stored.spec.offers_fuse);
                containers.describe(&node, &kubelet.resources, &mut spec);
            }
            log_new_warnings(latest.wanted.borrow().as_ref(), &spec);
            let mut report = NodeReport::new(&options.node_name, spec);
            report.metadata.owner_references = node.owner_ref(&()).map(|owner| vec![owner]);
            set(&latest.wanted, Some(report));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Tells the other parts what the kubelet said, and joins their answers. None while one of them has yet to answer.
fn describe(
    options: &Options,
    node: &Node,
    kubelet: &View,
    surveyor: &Surveyor,
    plugin: &mut Plugin,
    latest: &Latest,
) -> Result<Option<NodeReportSpec>> {
    let settings = kubelet.settings.as_ref();
    let socket = options.runtime_socket.as_ref().or(settings.map(|settings| &settings.runtime_socket));
    let runtime_settings = RuntimeSettings {
        socket: socket.map_or(runtime::USUAL_SOCKET.into(), String::clone),
        confine: settings.is_some_and(|settings| settings.policies.cpu_policy == "none"),
        cgroups: options.cgroup_directory.clone(),
        has_pod_cgroups: settings.is_none_or(|settings| settings.has_pod_cgroups),
    };
    set(&latest.runtime_settings, Some(runtime_settings));

    let choice = plugin.choose(node.labels(), kubelet);
    let survey_options =
        SurveyOptions { serving: choice.serves(), other_plugins_devices: kubelet.resources.other_plugins_devices() };
    let Some(survey) = surveyor.ask(survey_options)? else { return Ok(None) };
    let Some(runtime) = latest.runtime.borrow().clone() else { return Ok(None) };
    set(&latest.gpu_holders, gpu_use::holders(&survey, &kubelet.resources, &runtime.jobs));
    let plugin_warning = plugin.offer(choice, &survey, runtime.has_cdi);
    if plugin.is_registering(&kubelet.resources) {
        return Ok(None);
    }

    let facts = Facts { survey: &survey, kubelet, runtime: &runtime, choice, shares: options.shares_per_gpu };
    let mut spec = report::describe(&facts);
    spec.warnings.extend(plugin_warning);
    spec.unhealthy = match latest.health.borrow().clone() {
        Some(Health::Passes) => None,
        Some(Health::Fails(reason)) => Some(reason),
        None => latest.stored.borrow().as_ref().and_then(|stored| stored.spec.unhealthy.clone()),
    };
    Ok(Some(spec))
}

fn log_new_warnings(before: Option<&NodeReport>, now: &NodeReportSpec) {
    let is_new = |warning: &&String| before.is_none_or(|before| !before.spec.warnings.contains(warning));
    for warning in now.warnings.iter().filter(is_new) {
        tracing::warn!("{warning}");
    }
}
