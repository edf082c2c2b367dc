//! The fields of the kubelet's device plugin API (`v1beta1`) that the agent uses.

use std::collections::BTreeMap;

use crate::grpc::TopologyInfo;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Registration {
    #[prost(string, tag = "1")]
    pub version: String,
    /// The socket's name in the kubelet's directory of plugins.
    #[prost(string, tag = "2")]
    pub endpoint: String,
    #[prost(string, tag = "3")]
    pub resource: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub health: String,
    #[prost(message, optional, tag = "3")]
    pub topology: Option<TopologyInfo>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ContainerRequest {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

/// What a container gets.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Grant {
    #[prost(btree_map = "string, string", tag = "1")]
    pub variables: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    pub mounts: Vec<Mount>,
    #[prost(message, repeated, tag = "3")]
    pub device_files: Vec<DeviceFile>,
    /// Their names in the Container Device Interface.
    #[prost(message, repeated, tag = "5")]
    pub cdi_devices: Vec<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Mount {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(bool, tag = "3")]
    pub read_only: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct DeviceFile {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(string, tag = "3")]
    pub permissions: String,
}
