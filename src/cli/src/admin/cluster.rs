//! The cluster that a command works on, and the installation of hpcq in it.

use std::fmt::Debug;

use anyhow::{Context, Result};
use hpcq_api::Settings;
use hpcq_client::cluster::{connect, list, plain};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

/// The name of the controller's Deployment and of its Lease.
pub const CONTROLLER: &str = "hpcq-controller";
/// The most requests that a command has in flight.
pub const AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Installation {
    /// Where hpcq is installed
    #[arg(long, env = "HPCQ_NAMESPACE", default_value = "hpcq-system", value_name = "NAMESPACE")]
    pub controller_namespace: String,
}

pub struct Cluster {
    pub client: Client,
    /// Where hpcq is installed.
    pub namespace: String,
}

impl Cluster {
    pub async fn connect(installation: &Installation) -> Result<Self> {
        Ok(Self { client: connect().await?, namespace: installation.controller_namespace.clone() })
    }

    /// Objects in any namespace, or in none.
    pub fn all<Kind: Resource<DynamicType = ()>>(&self) -> Api<Kind> {
        Api::all(self.client.clone())
    }

    pub fn within<Kind: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, name: &str) -> Api<Kind> {
        Api::namespaced(self.client.clone(), name)
    }

    /// Objects in hpcq's own namespace.
    pub fn own<Kind: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<Kind> {
        self.within(&self.namespace)
    }

    pub async fn list<Kind: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug>(&self) -> Result<Vec<Kind>> {
        list(&self.all(), "").await
    }

    /// `None` without the chart.
    pub async fn settings(&self) -> Result<Option<Settings>> {
        let object = self.own::<ConfigMap>().get_opt("hpcq-settings").await.map_err(plain)?;
        let text = object.and_then(|object| object.data?.remove("settings.yaml"));
        text.map(|text| Settings::from_yaml(&text)).transpose().context("the installed settings cannot be used")
    }

    pub fn not_installed(&self) -> String {
        format!("hpcq is not installed in namespace {}; set --controller-namespace", self.namespace)
    }

    /// The job pods that the controller has not yet charged and let go.
    pub async fn unreleased_pods(&self) -> Result<Vec<Pod>> {
        let mut pods = list(&self.all::<Pod>(), "hpcq.io/job").await?;
        pods.retain(|pod| pod.finalizers().iter().any(|name| name == hpcq_controller::FINALIZER));
        Ok(pods)
    }
}

/// The answer to a request, or `None` if its object does not exist.
pub fn if_found<Answer>(answer: kube::Result<Answer>) -> Result<Option<Answer>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => answer.map(Some).map_err(plain),
    }
}
