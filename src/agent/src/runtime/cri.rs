//! The few calls of the Container Runtime Interface (`runtime.v1`) that the agent makes, with the fields that it uses.

use std::collections::HashMap;

use crate::grpc::{Connection, List, One};

const RUNNING: i32 = 1;
const READY: i32 = 0;

pub struct Cri(pub Connection);

impl Cri {
    /// Whether the runtime takes devices by their names in the Container Device Interface.
    pub async fn has_cdi(&self) -> anyhow::Result<bool> {
        let version: Version = self.0.call("/runtime.v1.RuntimeService/Version", ()).await?;
        if version.runtime_name == "cri-o" {
            return Ok(true);
        }
        // containerd shows its settings only when asked to be verbose.
        let status: Status = self.0.call("/runtime.v1.RuntimeService/Status", true).await?;
        let settings = status.info.get("config").and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
        Ok(settings.is_some_and(|settings| settings["enableCDI"] == true))
    }

    pub async fn running_containers(&self, name: &str) -> anyhow::Result<Vec<Container>> {
        let container_labels = [("io.kubernetes.container.name".into(), name.into())].into();
        let filter = One(Filter { state: RUNNING, container_labels });
        let List(containers) = self.0.call("/runtime.v1.RuntimeService/ListContainers", filter).await?;
        Ok(containers)
    }

    pub async fn ready_sandboxes(&self) -> anyhow::Result<Vec<Sandbox>> {
        let filter = One(Filter { state: READY, ..Filter::default() });
        let List(sandboxes) = self.0.call("/runtime.v1.RuntimeService/ListPodSandbox", filter).await?;
        Ok(sandboxes)
    }

    pub async fn resources(&self, container: &str) -> anyhow::Result<Resources> {
        let One(ContainerStatus { resources: One(linux) }) =
            self.0.call("/runtime.v1.RuntimeService/ContainerStatus", container.to_owned()).await?;
        Ok(linux)
    }

    /// Sends KILL at once, and waits for the container to exit.
    pub async fn kill(&self, container: &str) -> anyhow::Result<()> {
        self.0.call("/runtime.v1.RuntimeService/StopContainer", container.to_owned()).await
    }

    /// A runtime leaves alone the limits that a request leaves out, as the kubelet's own CPU manager expects.
    pub async fn update(&self, container: &str, changes: Resources) -> anyhow::Result<()> {
        let request = Update { container: container.into(), linux: changes };
        self.0.call("/runtime.v1.RuntimeService/UpdateContainerResources", request).await
    }
}

#[derive(prost::Message)]
struct Version {
    #[prost(string, tag = "2")]
    runtime_name: String,
}

#[derive(prost::Message)]
struct Status {
    #[prost(map = "string, string", tag = "2")]
    info: HashMap<String, String>,
}

/// Chooses containers or sandboxes.
#[derive(prost::Message)]
struct Filter {
    #[prost(message, required, tag = "2")]
    state: i32,
    #[prost(map = "string, string", tag = "4")]
    container_labels: HashMap<String, String>,
}

#[derive(prost::Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox: String,
}

#[derive(prost::Message)]
pub struct Sandbox {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(message, required, tag = "2")]
    pub pod: PodName,
    /// The pod's, as they were when it started.
    #[prost(map = "string, string", tag = "6")]
    pub annotations: HashMap<String, String>,
}

#[derive(prost::Message)]
pub struct PodName {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub uid: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
}

#[derive(prost::Message)]
struct ContainerStatus {
    #[prost(message, required, tag = "16")]
    resources: One<Resources>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Resources {
    #[prost(string, tag = "6")]
    pub cpus: String,
    #[prost(string, tag = "7")]
    pub mems: String,
    /// Files of cgroup v2, and their values.
    #[prost(map = "string, string", tag = "9")]
    pub unified: HashMap<String, String>,
}

#[derive(prost::Message)]
struct Update {
    #[prost(string, tag = "1")]
    container: String,
    #[prost(message, required, tag = "2")]
    linux: Resources,
}
