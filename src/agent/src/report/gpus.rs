//! Joins the GPUs that the node has to the devices that its kubelet knows.

use hpcq_api::DEFAULT_GPU_RESOURCE;
use hpcq_api::node_report::Gpu;
use hpcq_hardware::Vendor;
use itertools::Itertools;

use super::facts::{Facts, count, list};
use crate::plugin::offer;
use crate::survey::{Card, Survey};

const OWN_RESOURCES: &str = "hpcq.io/gpu-";

/// Each vendor's usual resource, and how the names of all its GPUs' resources start.
const VENDORS: [(Vendor, &str, &[&str]); 3] = [
    (Vendor::NVIDIA, DEFAULT_GPU_RESOURCE, &["nvidia.com/gpu", "nvidia.com/mig-"]),
    (Vendor::AMD, "amd.com/gpu", &["amd.com/gpu"]),
    (Vendor::INTEL, "gpu.intel.com/i915", &["gpu.intel.com/i915", "gpu.intel.com/xe"]),
];

/// Whose GPUs a resource stands for, going by its name.
pub fn vendor_of(resource: &str) -> Option<Vendor> {
    let named = VENDORS.iter().find(|(.., starts)| starts.iter().any(|start| resource.starts_with(start)));
    named.map(|(vendor, ..)| *vendor).filter(|_| !resource.ends_with("_monitoring"))
}

/// The index of the GPU that a device is, or is part of.
pub fn owner(survey: &Survey, resource: &str, id: &str) -> Option<usize> {
    let whole = whole(id);
    let by_name = survey.cards.iter().position(|card| {
        let mut names = card.uuid.iter().chain(card.mig.iter().flatten()).chain([&card.address]);
        !whole.is_empty() && names.any(|name| name == whole)
    });
    by_name.or_else(|| {
        // Any plugin might number its devices, so a number counts only under a GPU's resource.
        let vendor = vendor_of(resource)?;
        let mut of_vendor = survey.topology.gpus.iter().positions(|gpu| gpu.vendor == Some(vendor));
        if let Some(minor) = whole.strip_prefix("nvidia") {
            let minor = minor.parse().ok()?;
            of_vendor.find(|index| survey.cards[*index].minor == Some(minor))
        } else if whole.starts_with("card") {
            of_vendor.find(|index| survey.cards[*index].drm_name.as_deref() == whole.split('-').next())
        } else {
            // NVIDIA's plugin, told to use indexes, writes a MIG instance as GPU:INSTANCE.
            let number = whole.trim_start_matches("gpu-").split(':').next()?.parse().ok()?;
            of_vendor.nth(number).filter(|_| !whole.contains('.'))
        }
    })
}

/// Whether a device is a share or a MIG instance of that GPU, and not all of it.
pub fn is_part(card: &Card, resource: &str, id: &str) -> bool {
    card.mig.is_some() || whole(id) != id || resource.contains("/mig-")
}

/// A device's id without the number of a replica or an instance, as in `GPU-8f6c::2` and `nvidia0/gi1`.
fn whole(id: &str) -> &str {
    let id = id.split("::").next().unwrap_or(id);
    id.split('/').next().unwrap_or(id)
}

pub fn describe(facts: &Facts) -> Vec<Gpu> {
    let survey = facts.survey;
    let devices = facts.kubelet.resources.devices().into_iter();
    let of_vendors = devices.filter(|(resource, _)| !resource.starts_with(OWN_RESOURCES));
    let mut by_gpu = of_vendors.into_group_map_by(|(resource, id)| owner(survey, resource, id));
    let gpus = survey.cards.iter().zip(&survey.topology.gpus).enumerate().map(|(index, (card, hardware))| {
        let usual = VENDORS.iter().find(|(vendor, ..)| hardware.vendor == Some(*vendor));
        let mut gpu = Gpu {
            index: count(index),
            uuid: card.uuid.clone(),
            model: card.model.clone(),
            vendor: hardware.vendor.map(|vendor| vendor.to_string()),
            pci_address: hardware.pci_address.clone(),
            numa_node: hardware.numa_node,
            cpus: list(&hardware.nearby_cpus),
            resource: usual.map_or(DEFAULT_GPU_RESOURCE, |(_, resource, _)| resource).into(),
            ..Gpu::default()
        };
        gpu.problem = if facts.choice.serves() && offer::is_served(card) {
            under_own_plugin(facts, index, card, &mut gpu)
        } else {
            under_vendors_plugin(facts, &by_gpu.remove(&Some(index)).unwrap_or_default(), card, &mut gpu)
        };
        gpu.healthy = gpu.problem.is_none();
        gpu
    });
    gpus.collect()
}

/// Fills in a GPU that hpcq's plugin serves, and returns its problem, if any.
fn under_own_plugin(facts: &Facts, index: usize, card: &Card, gpu: &mut Gpu) -> Option<String> {
    let resource = offer::exact_resource(index);
    let known = facts.kubelet.resources.offers(&resource, &card.address);
    (gpu.device_id, gpu.exact_resource) = (Some(card.address.clone()), Some(resource));
    if facts.shares > 0 {
        (gpu.share_resource, gpu.shares) = (Some(offer::share_resource(index)), Some(facts.shares));
    }
    offer::obstacle(card).or_else(|| (!known).then(|| "the kubelet has not taken it from hpcq's device plugin".into()))
}

/// The same under a vendor's plugin. That one judges its health, since the kubelet gives out whatever it offers.
fn under_vendors_plugin(facts: &Facts, devices: &[(&str, &str)], card: &Card, gpu: &mut Gpu) -> Option<String> {
    match devices {
        [(resource, id)] if !is_part(card, resource, id) => {
            (gpu.resource, gpu.device_id) = ((*resource).into(), Some((*id).into()))
        }
        _ => {
            for (resource, id) in devices {
                gpu.parts.entry((*resource).into()).or_default().push((*id).into());
            }
        }
    }
    let resources = &facts.kubelet.resources;
    let mut held =
        resources.pods.values().flat_map(|pod| &pod.devices).filter(|(name, _)| name.starts_with(OWN_RESOURCES));
    if held.any(|(_, ids)| ids.iter().any(|id| whole(id) == card.address)) {
        return Some("a pod still has it from hpcq's device plugin".into());
    }
    let offered = devices.iter().any(|(resource, id)| resources.offers(resource, id));
    (!offered).then(|| card.problem.clone().unwrap_or_else(|| "no device plugin offers it as healthy".into()))
}
