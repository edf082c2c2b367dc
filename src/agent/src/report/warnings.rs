//! Set-ups that crash a kubelet or misplace jobs. Each warning says what to change.

use std::collections::BTreeSet;

use hpcq_api::node_report::Kubelet;
use hpcq_hardware::{IdSet, Topology};

use super::facts::{Facts, count};
use super::gpus;
use crate::plugin::{Choice, offer};

/// The topology manager keeps NUMA nodes in a mask of 64 bits.
const HIGHEST_NUMA_ID: u32 = 63;

/// The gravest first, since `kubectl get` shows one.
pub fn all(facts: &Facts, kubelet: Option<&Kubelet>) -> Vec<String> {
    let topology = &facts.survey.topology;
    let mut warnings = kubelet.map(|kubelet| of_kubelet(topology, kubelet)).unwrap_or_default();
    warnings.extend(facts.kubelet.resources_warning.iter().chain(&facts.kubelet.settings_warning).cloned());
    warnings.extend_from_slice(&facts.runtime.warnings);
    warnings.extend(of_gpus(facts));
    warnings.extend_from_slice(&topology.warnings);
    warnings
}

fn of_kubelet(topology: &Topology, kubelet: &Kubelet) -> Vec<String> {
    let mut warnings = Vec::new();
    let (is_static, aligns) = (kubelet.cpu_policy == "static", kubelet.topology_policy != "none");
    let ids = topology.numa_nodes.iter().chain(&topology.cpuless_numa_nodes).map(|node| node.id);
    let too_high: IdSet = ids.filter(|id| *id > HIGHEST_NUMA_ID).collect();
    let leave_to_agent = "set cpuManagerPolicy and topologyManagerPolicy to none, so that the agent pins jobs";
    if aligns && !too_high.is_empty() {
        let problem = format!("the kubelet will crash on the NUMA ids {too_high} under a topology policy");
        warnings.push(format!("{problem}; {leave_to_agent}"));
    }
    if is_static && !aligns && topology.numa_nodes.len() > 1 && !topology.gpus.is_empty() {
        let advice = if too_high.is_empty() { "set topologyManagerPolicy: best-effort" } else { leave_to_agent };
        warnings.push(format!("the kubelet picks cores without regard to GPUs; {advice}"));
    }
    if is_static && topology.cores().any(|core| core.cpus.len() > 1) && kubelet.has_cpu_option("full-pcpus-only") {
        // It admits running pods again, and counts their own cores as taken.
        let advice = "take full-pcpus-only out of cpuManagerPolicyOptions";
        warnings.push(format!("a restart of the kubelet may kill running jobs; {advice}"));
    }
    let reserved: IdSet = kubelet.reserved_cpus.parse().unwrap_or_default();
    let touched = topology.cores().filter(|core| !core.cpus.intersection(&reserved).is_empty());
    let whole: IdSet = touched.flat_map(|core| core.cpus.iter()).collect();
    if is_static && !whole.difference(&reserved).is_empty() {
        warnings.push(format!("the reserved CPUs {reserved} are not whole cores; set reservedSystemCPUs: \"{whole}\""));
    }
    if !is_static && ["restricted", "single-numa-node"].contains(&kubelet.topology_policy.as_str()) {
        warnings
            .push("the kubelet may reject pods whose devices span NUMA nodes; set topologyManagerPolicy: none".into());
    }
    let unmodelled = unmodelled(kubelet);
    if !unmodelled.is_empty() {
        warnings
            .push(format!("hpcq cannot predict the kubelet's choices under {}; turn that off", unmodelled.join(", ")));
    }
    warnings
}

fn unmodelled(kubelet: &Kubelet) -> Vec<String> {
    let mut model = hpcq_kubelet::Config::default();
    if kubelet.cpu_policy != "none" {
        let options = kubelet.cpu_policy_options.iter().chain(&kubelet.topology_policy_options);
        options.for_each(|(name, value)| model.set_option(name, value));
    }
    let mut settings = model.unmodelled;
    if kubelet.cpu_policy.parse::<hpcq_kubelet::CpuPolicy>().is_err() {
        settings.push(format!("cpuManagerPolicy: {}", kubelet.cpu_policy));
    }
    if kubelet.memory_policy != "None" {
        settings.push(format!("memoryManagerPolicy: {}", kubelet.memory_policy));
    }
    settings
}

fn of_gpus(facts: &Facts) -> Vec<String> {
    let (survey, mut warnings) = (facts.survey, Vec::new());
    if facts.choice == Choice::Yields {
        let advice = "remove that plugin from the node, or label the node hpcq.io/device-plugin=false";
        warnings.push(format!("a vendor's device plugin has the GPUs, so hpcq's stays off; {advice}"));
    }
    if facts.choice.serves() && survey.cards.iter().any(offer::is_served) {
        let has_uvm = survey.device_files.iter().any(|(name, _)| name == "nvidia-uvm");
        let has_driver = survey.cards.iter().any(|card| card.uuid.is_some());
        if has_driver && !has_uvm {
            warnings.push("CUDA needs /dev/nvidia-uvm; run `nvidia-modprobe -u -c 0` when the node boots".into());
        }
        if has_driver && survey.libraries.is_empty() {
            warnings.push("the driver's libraries are under neither /usr/lib nor /usr/lib64, so jobs get none".into());
        }
    }
    let devices = facts.kubelet.resources.devices().into_iter();
    let strays = devices
        .filter(|(resource, id)| gpus::vendor_of(resource).is_some() && gpus::owner(survey, resource, id).is_none());
    for resource in strays.map(|(resource, _)| resource).collect::<BTreeSet<_>>() {
        let problem = format!("some devices of {resource} match no GPU, so their place is unknown");
        warnings.push(format!("{problem}; MIG instances need NVML"));
    }
    let gpus = survey.topology.gpus.iter().enumerate();
    let unplaced: IdSet = gpus.filter(|(_, gpu)| gpu.numa_node.is_none()).map(|(index, _)| count(index)).collect();
    if !unplaced.is_empty() {
        warnings.push(format!("the firmware gives no single NUMA node for GPU {unplaced}, so no core counts as near"));
    }
    warnings
}
