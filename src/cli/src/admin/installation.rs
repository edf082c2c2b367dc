//! The installation of hpcq that a command works on.

use anyhow::Context;
use hpcq_api::Settings;
use hpcq_client::cluster::{list, plain};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client, ResourceExt};

/// The name of the controller's Deployment and of its Lease.
pub const CONTROLLER: &str = "hpcq-controller";

/// Requests that a command has on their way at once.
pub const AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Installation {
    /// Where hpcq is installed
    #[arg(long, env = "HPCQ_NAMESPACE", default_value = "hpcq-system", value_name = "NAMESPACE")]
    pub controller_namespace: String,
}

impl Installation {
    pub fn api<Kind>(&self, client: &Client) -> Api<Kind>
    where
        Kind: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(client.clone(), &self.controller_namespace)
    }

    /// `None` without the chart.
    pub async fn settings(&self, client: &Client) -> anyhow::Result<Option<Settings>> {
        let object = self.api::<ConfigMap>(client).get_opt("hpcq-settings").await.map_err(plain)?;
        let text = object.and_then(|object| object.data?.remove("settings.yaml"));
        text.map(|text| Settings::from_yaml(&text)).transpose().context("the installed settings cannot be used")
    }

    pub fn absent(&self) -> String {
        format!("hpcq is not installed in namespace {}; set --controller-namespace", self.controller_namespace)
    }
}

/// The job pods that the controller has not yet charged and let go.
pub async fn unreleased_pods(client: &Client) -> anyhow::Result<Vec<Pod>> {
    let mut pods = list(&Api::<Pod>::all(client.clone()), "hpcq.io/job").await?;
    pods.retain(|pod| pod.finalizers().iter().any(|name| name == hpcq_controller::FINALIZER));
    Ok(pods)
}
