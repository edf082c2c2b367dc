//! The few calls of the Container Runtime Interface (`runtime.v1`) that the agent makes, with the fields that it uses.

use std::collections::HashMap;

use crate::grpc::Connection;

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
        let labels = [("io.kubernetes.container.name".into(), name.into())].into();
        let request = ContainerQuery { filter: Some(ContainerFilter { state: Some(RUNNING), labels }) };
        let list: ContainerList = self.0.call("/runtime.v1.RuntimeService/ListContainers", request).await?;
        Ok(list.containers)
    }

    pub async fn ready_sandboxes(&self) -> anyhow::Result<Vec<Sandbox>> {
        let request = SandboxQuery { filter: Some(SandboxFilter { state: Some(READY) }) };
        let list: SandboxList = self.0.call("/runtime.v1.RuntimeService/ListPodSandbox", request).await?;
        Ok(list.sandboxes)
    }

    pub async fn resources(&self, container: &str) -> anyhow::Result<Resources> {
        let answer: StatusAnswer =
            self.0.call("/runtime.v1.RuntimeService/ContainerStatus", container.to_owned()).await?;
        Ok(answer.status.and_then(|status| status.resources?.linux).unwrap_or_default())
    }

    /// A runtime leaves alone the limits that a request leaves out, as the kubelet's own CPU manager expects.
    pub async fn update(&self, container: &str, changes: Resources) -> anyhow::Result<()> {
        let request = Update { container: container.into(), linux: Some(changes) };
        self.0.call("/runtime.v1.RuntimeService/UpdateContainerResources", request).await
    }
}

// A bare bool, number or string travels as a message that has it as field 1.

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

#[derive(prost::Message)]
struct ContainerQuery {
    #[prost(message, optional, tag = "1")]
    filter: Option<ContainerFilter>,
}

#[derive(prost::Message)]
struct ContainerFilter {
    #[prost(message, optional, tag = "2")]
    state: Option<i32>,
    #[prost(map = "string, string", tag = "4")]
    labels: HashMap<String, String>,
}

#[derive(prost::Message)]
struct ContainerList {
    #[prost(message, repeated, tag = "1")]
    containers: Vec<Container>,
}

#[derive(prost::Message)]
pub struct Container {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox: String,
}

#[derive(prost::Message)]
struct SandboxQuery {
    #[prost(message, optional, tag = "1")]
    filter: Option<SandboxFilter>,
}

#[derive(prost::Message)]
struct SandboxFilter {
    #[prost(message, optional, tag = "2")]
    state: Option<i32>,
}

#[derive(prost::Message)]
struct SandboxList {
    #[prost(message, repeated, tag = "1")]
    sandboxes: Vec<Sandbox>,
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
struct StatusAnswer {
    #[prost(message, optional, tag = "1")]
    status: Option<ContainerStatus>,
}

#[derive(prost::Message)]
struct ContainerStatus {
    #[prost(message, optional, tag = "16")]
    resources: Option<ContainerResources>,
}

#[derive(prost::Message)]
struct ContainerResources {
    #[prost(message, optional, tag = "1")]
    linux: Option<Resources>,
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
    #[prost(message, optional, tag = "2")]
    linux: Option<Resources>,
}
