//! The NodeReport kind. Sets of CPUs, NUMA nodes and GPUs are lists in the kernel's form, such as `0-3,8`.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The path of jobs' profile, within the kubelet's directory of seccomp profiles.
pub const SECCOMP_PROFILE: &str = "hpcq/job.json";
/// Beside it, the profile that also allows user namespaces.
pub const NAMESPACES_SECCOMP_PROFILE: &str = "hpcq/job-user-namespaces.json";
/// The resource by which the agent gives a pod `/dev/fuse`.
pub const FUSE_RESOURCE: &str = "hpcq.io/fuse";

/// What a node is made of, how its kubelet is set up, and what its pods hold.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "NodeReport", shortname = "nr")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "What the agent found on the node of the same name. Only that node's agent writes it.")]
#[serde(rename_all = "camelCase", default)]
pub struct NodeReportSpec {
    /// As in the label `kubernetes.io/arch`.
    pub architecture: String,
    /// Totals, for `kubectl get`.
    pub counts: Counts,
    /// The NUMA nodes that have CPUs, by id.
    pub numa_nodes: Vec<NumaNode>,
    /// The ids of NUMA nodes without CPUs, such as an AC922's GPU memory.
    pub cpuless_numa_nodes: Option<String>,
    /// In order of PCI address.
    pub gpus: Vec<Gpu>,
    /// Each pair of GPUs once. A pair whose link is unknown is left out.
    pub links: Vec<Link>,
    /// Where the links come from: `Nvml`, `Matrix`, or `Sysfs`, which does not show NVLink.
    pub link_source: LinkSource,
    /// The kubelet's settings. Left out if they could not be read.
    pub kubelet: Option<Kubelet>,
    /// Who holds a job to its CPUs: `Kubelet`, `Agent` or `None`.
    pub pinning: Pinning,
    /// Whether the agent limits each job's processes, and has the kernel kill only one of them when memory runs out.
    pub limits_jobs: bool,
    /// Whether the agent can freeze jobs, which suspending them takes.
    pub suspends_jobs: bool,
    /// The uids of the pods that it keeps frozen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub frozen_pods: Vec<String>,
    /// The seccomp profile that the agent has installed for jobs. Left out if they get the runtime's default.
    pub seccomp_profile: Option<String>,
    /// Whether it has also installed a profile that allows user namespaces, for containers inside jobs.
    pub user_namespaces: bool,
    /// Whether it offers `/dev/fuse`, as the resource `hpcq.io/fuse`.
    pub offers_fuse: bool,
    /// The groups that own the GPUs' device files, such as `render`. A job with GPUs is put in them.
    pub gpu_groups: Vec<u32>,
    /// What may crash the kubelet or misplace jobs, and what could not be found out.
    pub warnings: Vec<String>,
    /// Why the health check fails. Left out while it passes.
    pub unhealthy: Option<String>,
    /// Every pod that holds CPUs of its own or devices, by namespace and name.
    pub pods: Vec<Pod>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Counts {
    /// Sockets with an online CPU.
    pub sockets: u32,
    /// Physical cores, reserved ones included.
    pub cores: u32,
    /// Hardware threads, reserved ones included.
    pub cpus: u32,
    /// GPUs, healthy or not.
    pub gpus: u32,
    /// GPUs that can be given out.
    pub healthy_gpus: u32,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NumaNode {
    /// The kernel's id.
    pub id: u32,
    /// Its memory. Left out if unknown.
    pub memory_bytes: Option<u64>,
    /// Its cores, by lowest CPU.
    pub cores: Vec<Core>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Core {
    /// The socket's id.
    pub socket: u32,
    /// Its hardware threads, such as `0-3`.
    pub cpus: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Gpu {
    /// Its position in this list.
    pub index: u32,
    /// The driver's name for it, such as `GPU-8f6c...`.
    pub uuid: Option<String>,
    /// Such as `Tesla V100-SXM2-16GB`.
    pub model: Option<String>,
    /// Such as `NVIDIA`.
    pub vendor: Option<String>,
    /// Such as `0004:04:00.0`.
    pub pci_address: Option<String>,
    /// The NUMA node that it hangs from, if there is just one.
    pub numa_node: Option<u32>,
    /// The CPUs near it, if known.
    pub cpus: Option<String>,
    /// Whether a device plugin offers it, whole or in parts, as healthy.
    pub healthy: bool,
    /// Why it is not healthy.
    pub problem: Option<String>,
    /// Its device plugin's name for the whole GPU. Left out if no plugin offers it whole.
    pub device_id: Option<String>,
    /// The resource that it counts as, such as `nvidia.com/gpu`, under hpcq's device plugin too.
    pub resource: String,
    /// Under hpcq's device plugin, the resource that a pod requests to get this very GPU: `hpcq.io/gpu-N`.
    pub exact_resource: Option<String>,
    /// Under hpcq's device plugin, the resource that gives shares of this GPU: `hpcq.io/gpu-N-share`.
    pub share_resource: Option<String>,
    /// How many shares it has.
    pub shares: Option<u32>,
    /// The MIG instances or replicas that a vendor's plugin offers in its place, as device ids by resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Link {
    /// The two GPUs' indexes, the lower first.
    pub gpus: [u32; 2],
    /// As `nvidia-smi topo -m` names it: `NV3`, `PIX`, `PXB`, `PHB`, `NODE` or `SYS`.
    pub link: String,
    /// How many NVLinks join them.
    pub nvlinks: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LinkSource {
    #[default]
    Sysfs,
    Matrix,
    Nvml,
}

/// Policies are text, as the kubelet spells them, so that a later kubelet's new one does not break a report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Kubelet {
    /// `none` or `static`.
    pub cpu_policy: String,
    /// Such as `strict-cpu-reservation: "true"`.
    pub cpu_policy_options: BTreeMap<String, String>,
    /// `none`, `best-effort`, `restricted` or `single-numa-node`.
    pub topology_policy: String,
    /// `container` or `pod`.
    pub topology_scope: String,
    /// Such as `prefer-closest-numa-nodes: "true"`.
    pub topology_policy_options: BTreeMap<String, String>,
    /// `None` or `Static`.
    pub memory_policy: String,
    /// The CPUs that it keeps for the system. May be empty.
    pub reserved_cpus: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Pinning {
    Kubelet,
    Agent,
    #[default]
    None,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The CPUs that the kubelet gave it alone, or that the agent confined it to.
    pub cpus: Option<String>,
    /// The NUMA nodes that its memory is held to. Left out if it may use any.
    pub memory_nodes: Option<String>,
    /// The indexes of the GPUs that it holds, whole or in part.
    pub gpus: Option<String>,
    /// The ids of all its devices, by resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Vec<String>>,
}

impl Kubelet {
    /// Whether an option of the CPU manager is on, in any spelling that the kubelet takes.
    pub fn has_cpu_option(&self, name: &str) -> bool {
        let value = self.cpu_policy_options.get(name).map(String::as_str);
        matches!(value, Some("1" | "t" | "T" | "true" | "TRUE" | "True"))
    }
}
