//! The kubelet's PodResources API: what it can give out, and what each pod got.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::node_report::FUSE_RESOURCE;
use hpcq_hardware::IdSet;

use crate::grpc::{Connection, List, TopologyInfo};

/// Ids by resource.
pub type Devices = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// The CPUs that the static CPU manager may give to a pod alone.
    pub allocatable_cpus: IdSet,
    /// The healthy ones, held or not.
    pub offered: Devices,
    /// What each pod holds, by namespace and name. Pods that hold nothing are left out.
    pub pods: BTreeMap<(String, String), Holding>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub cpus: IdSet,
    pub memory_nodes: IdSet,
    pub devices: Devices,
}

impl Resources {
    pub(super) async fn read(kubelet: &Connection) -> anyhow::Result<Self> {
        let (list, allocatable): (List<Pod>, Allocatable) = tokio::try_join!(
            kubelet.call("/v1.PodResourcesLister/List", ()),
            kubelet.call("/v1.PodResourcesLister/GetAllocatableResources", ()),
        )?;
        let pods = list.0.into_iter().map(|pod| {
            let containers = || pod.containers.iter();
            let memory = containers().flat_map(|container| &container.memory);
            // Every job holds that one, so it would make each start a change of the report.
            let devices = containers().flat_map(|it| &it.devices).filter(|group| group.resource != FUSE_RESOURCE);
            let holding = Holding {
                cpus: ids(containers().flat_map(|container| container.cpu_ids.iter().copied())),
                memory_nodes: ids(memory.flat_map(|memory| memory.numa_nodes.0.iter().copied())),
                devices: by_resource(devices),
            };
            ((pod.namespace, pod.name), holding)
        });
        Ok(Self {
            allocatable_cpus: ids(allocatable.cpu_ids.into_iter()),
            offered: by_resource(allocatable.devices.iter()),
            pods: pods.filter(|(_, holding)| *holding != Holding::default()).collect(),
        })
    }

    /// Each device that is offered or held, as its resource and id.
    pub fn devices(&self) -> BTreeSet<(&str, &str)> {
        let all = self.pods.values().flat_map(|pod| &pod.devices).chain(&self.offered);
        all.flat_map(|(resource, ids)| ids.iter().map(move |id| (resource.as_str(), id.as_str()))).collect()
    }

    pub fn offers(&self, resource: &str, id: &str) -> bool {
        self.offered.get(resource).is_some_and(|ids| ids.contains(id))
    }

    /// The ids under which another plugin offers, or has given out, NVIDIA's GPUs.
    pub fn other_plugins_devices(&self) -> BTreeSet<String> {
        // NVIDIA's network operator has resources under nvidia.com too, and its GPU plugin can rename its own.
        let is_other_plugins = |(resource, id): &(&str, &str)| {
            ["nvidia.com/gpu", "nvidia.com/mig-"].iter().any(|start| resource.starts_with(start))
                || ["GPU-", "MIG-"].iter().any(|start| id.starts_with(start))
        };
        self.devices().into_iter().filter(is_other_plugins).map(|(_, id)| id.to_owned()).collect()
    }
}

fn ids(numbers: impl Iterator<Item = i64>) -> IdSet {
    numbers.filter_map(|number| u32::try_from(number).ok()).collect()
}

/// The kubelet lists a resource once for each NUMA node, in no fixed order.
fn by_resource<'a>(groups: impl Iterator<Item = &'a DeviceGroup>) -> Devices {
    let mut devices = Devices::new();
    for group in groups.filter(|group| !group.ids.is_empty()) {
        devices.entry(group.resource.clone()).or_default().extend(group.ids.iter().cloned());
    }
    devices
}

#[derive(prost::Message)]
struct Allocatable {
    #[prost(message, repeated, tag = "1")]
    devices: Vec<DeviceGroup>,
    #[prost(int64, repeated, tag = "2")]
    cpu_ids: Vec<i64>,
}

#[derive(prost::Message)]
struct Pod {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<Container>,
}

#[derive(prost::Message)]
struct Container {
    #[prost(message, repeated, tag = "2")]
    devices: Vec<DeviceGroup>,
    #[prost(int64, repeated, tag = "3")]
    cpu_ids: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    memory: Vec<Memory>,
}

#[derive(prost::Message)]
struct DeviceGroup {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

#[derive(prost::Message)]
struct Memory {
    #[prost(message, required, tag = "3")]
    numa_nodes: TopologyInfo,
}
