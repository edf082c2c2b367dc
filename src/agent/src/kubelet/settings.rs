//! The kubelet's policies.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hpcq_api::node_report;
use serde::Deserialize;

use crate::host::Host;
use crate::runtime::USUAL_SOCKET;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub policies: node_report::Kubelet,
    pub runtime_socket: String,
    pub has_pod_cgroups: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Configuration {
    cpu_manager_policy: Option<String>,
    cpu_manager_policy_options: Option<BTreeMap<String, String>>,
    topology_manager_policy: Option<String>,
    topology_manager_scope: Option<String>,
    topology_manager_policy_options: Option<BTreeMap<String, String>>,
    memory_manager_policy: Option<String>,
    #[serde(rename = "reservedSystemCPUs")]
    reserved_system_cpus: Option<String>,
    container_runtime_endpoint: Option<String>,
    #[serde(rename = "cgroupsPerQOS")]
    cgroups_per_qos: Option<bool>,
}

impl Settings {
    /// What is in force, whichever of flags, file and drop-ins set it. This needs `nodes/configz` and no more.
    pub async fn ask(mut config: kube::Config, address: SocketAddr) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Answer {
            kubeletconfig: Configuration,
        }
        config.cluster_url = format!("https://{address}").parse()?;
        // Most kubelets sign their own certificates. The address is this node's, so the call never leaves it.
        (config.accept_invalid_certs, config.proxy_url) = (true, None);
        let client = kube::Client::try_from(config)?;
        let answer = client.request::<Answer>(http::Request::get("/configz").body(Vec::new())?);
        match tokio::time::timeout(TIMEOUT, answer).await.context("no answer")? {
            Ok(answer) => Ok(answer.kubeletconfig.into()),
            Err(kube::Error::Api(status)) => Err(anyhow!("status {}", status.code)),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads the settings from the kubelet's files, for one without debugging handlers, which has no `/configz`.
    pub fn from_files(host: &Host, directory: &Path) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Checkpoint {
            policy_name: String,
        }
        fn read<Content: serde::de::DeserializeOwned>(host: &Host, path: &Path) -> anyhow::Result<Content> {
            let parse = || anyhow::Ok(serde_yaml::from_slice(&std::fs::read(host.path(path))?)?);
            parse().with_context(|| path.display().to_string())
        }
        let configuration: Configuration = read(host, &directory.join("config.yaml"))?;
        // The agent must never confine where the kubelet pins, so this one policy is read from the kubelet's checkpoint.
        let checkpoint: Checkpoint = read(host, &directory.join("cpu_manager_state"))?;
        Ok(Configuration { cpu_manager_policy: Some(checkpoint.policy_name), ..configuration }.into())
    }
}

impl From<Configuration> for Settings {
    fn from(given: Configuration) -> Self {
        let or = |value: Option<String>, usual: &str| value.filter(|text| !text.is_empty()).unwrap_or(usual.into());
        let policies = node_report::Kubelet {
            cpu_policy: or(given.cpu_manager_policy, "none"),
            cpu_policy_options: given.cpu_manager_policy_options.unwrap_or_default(),
            topology_policy: or(given.topology_manager_policy, "none"),
            topology_scope: or(given.topology_manager_scope, "container"),
            topology_policy_options: given.topology_manager_policy_options.unwrap_or_default(),
            memory_policy: or(given.memory_manager_policy, "None"),
            reserved_cpus: given.reserved_system_cpus.unwrap_or_default().replace(' ', ""),
        };
        Self {
            policies,
            has_pod_cgroups: given.cgroups_per_qos.unwrap_or(true),
            runtime_socket: or(given.container_runtime_endpoint, USUAL_SOCKET),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Machine;

    #[test]
    fn from_files_the_checkpoint_decides_the_cpu_policy_and_a_missing_one_is_named() {
        let machine = Machine::empty();
        let read = || Settings::from_files(&machine.host(), Path::new("/kubelet"));
        machine.write("kubelet/config.yaml", "topologyManagerPolicy: restricted\nreservedSystemCPUs: 0, 4\nport: 1");
        assert!(format!("{:#}", read().unwrap_err()).starts_with("/kubelet/cpu_manager_state: No such file"));

        machine.write("kubelet/cpu_manager_state", r#"{"policyName":"static","defaultCpuSet":"0-7","checksum":1}"#);

        let found = read().unwrap().policies;
        let found = [found.cpu_policy, found.topology_policy, found.topology_scope, found.reserved_cpus];
        assert_eq!(found, ["static", "restricted", "container", "0,4"]);
    }
}
