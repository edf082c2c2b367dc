//! The resources that hpcq's plugin offers, and what a container gets for each.
//!
//! The kubelet joins the grants of a container's resources, and keeps just one value of a variable and one file at a
//! path. So whatever two grants have in common is equal in both, and no variable lists GPUs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::messages::{Device, DeviceFile, Grant, Mount};
use crate::grpc::List;
use crate::survey::{Card, File, Survey};

const CDI_KIND: &str = "hpcq.io/gpu";
/// Where a driver's libraries are mounted. Debian's loader searches the first and Red Hat's the second, so no variable
/// is needed.
const LIBRARY_DIRECTORIES: [&str; 2] = ["/usr/lib", "/usr/lib64"];
/// `apptainer --nv` looks for libraries in the loader's cache, which lacks those that were mounted, and here.
const APPTAINER_LIBRARY_DIRECTORY: &str = "/.singularity.d/libs";

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub devices: Vec<Device>,
    /// What a container gets, or why the GPU cannot be had.
    pub grant: Result<Grant, String>,
}

impl Offer {
    pub fn add_libraries_for_apptainer(&mut self, survey: &Survey) {
        if let Ok(grant) = &mut self.grant {
            grant.mounts.extend(survey.libraries.iter().map(|file| mount(APPTAINER_LIBRARY_DIRECTORY, file)));
        }
    }
}

/// One device file, which so many pods may have at once.
pub fn for_all(path: &str, pods: usize) -> Offer {
    let device = |number: usize| Device { id: number.to_string(), health: "Healthy".into(), topology: None };
    let file = DeviceFile { container_path: path.into(), host_path: path.into(), permissions: "rw".into() };
    Offer {
        devices: (0..pods).map(device).collect(),
        grant: Ok(Grant { device_files: vec![file], ..Grant::default() }),
    }
}

pub fn exact_resource(index: usize) -> String {
    format!("hpcq.io/gpu-{index}")
}

pub fn share_resource(index: usize) -> String {
    format!("hpcq.io/gpu-{index}-share")
}

/// Whether hpcq's plugin has a resource for it.
pub fn is_served(card: &Card) -> bool {
    card.is_nvidia && !card.address.is_empty()
}

/// Why hpcq's plugin cannot give it out.
pub fn obstacle(card: &Card) -> Option<String> {
    let mig = || card.mig.as_ref().map(|_| "it is in MIG mode, which only NVIDIA's device plugin serves".to_owned());
    card.problem.clone().or_else(mig)
}

/// What to offer, by resource. A GPU's id is its PCI address, which stays the same with or without NVML.
pub fn offers(survey: &Survey, shares: u32, through_cdi: bool) -> BTreeMap<String, Offer> {
    let mut offers = BTreeMap::new();
    for (index, (card, gpu)) in survey.cards.iter().zip(&survey.topology.gpus).enumerate() {
        if !is_served(card) {
            continue;
        }
        let grant = obstacle(card).map_or_else(|| Ok(grant(survey, index, card, through_cdi)), Err);
        let device = |id| Device {
            id,
            health: if grant.is_ok() { "Healthy" } else { "Unhealthy" }.into(),
            topology: gpu.numa_node.map(|id| List(vec![id.into()])),
        };
        let offer = |devices| Offer { devices, grant: grant.clone() };
        offers.insert(exact_resource(index), offer(vec![device(card.address.clone())]));
        if shares > 0 {
            let devices = (0..shares).map(|share| device(format!("{}::{share}", card.address)));
            offers.insert(share_resource(index), offer(devices.collect()));
        }
    }
    offers
}

fn grant(survey: &Survey, index: usize, card: &Card, through_cdi: bool) -> Grant {
    let variables = BTreeMap::from([
        (format!("HPCQ_GPU_{index}"), card.uuid.clone().unwrap_or_else(|| card.address.clone())),
        // CUDA's images set this to `all`, and NVIDIA's runtime, if the node has it, would obey.
        ("NVIDIA_VISIBLE_DEVICES".into(), "void".into()),
    ]);
    if through_cdi {
        return Grant { variables, cdi_devices: vec![format!("{CDI_KIND}=gpu-{index}")], ..Grant::default() };
    }
    let device_files = card.device_file.iter().chain(&survey.device_files).map(device_file).collect();
    Grant { variables, device_files, mounts: mounts(survey), ..Grant::default() }
}

fn device_file((name, path): &File) -> DeviceFile {
    DeviceFile {
        container_path: format!("/dev/{name}"),
        host_path: path.display().to_string(),
        permissions: "rw".into(),
    }
}

fn mount(directory: &str, (name, path): &File) -> Mount {
    Mount { container_path: format!("{directory}/{name}"), host_path: path.display().to_string(), read_only: true }
}

fn mounts(survey: &Survey) -> Vec<Mount> {
    let libraries = survey.libraries.iter().flat_map(|file| LIBRARY_DIRECTORIES.map(|each| mount(each, file)));
    libraries.chain(survey.programs.iter().map(|file| mount("/usr/bin", file))).collect()
}

/// The same files, for a runtime that has the Container Device Interface.
pub fn cdi_specification(survey: &Survey) -> Value {
    let node = |file: &File| {
        let file = device_file(file);
        json!({ "path": file.container_path, "hostPath": file.host_path, "permissions": file.permissions })
    };
    let devices = survey.cards.iter().enumerate().filter_map(|(index, card)| {
        let edits = json!({ "deviceNodes": [node(card.device_file.as_ref()?)] });
        Some(json!({ "name": format!("gpu-{index}"), "containerEdits": edits }))
    });
    let mounts = mounts(survey).into_iter().map(|mount| {
        let options = ["ro", "nosuid", "nodev", "bind"];
        json!({ "containerPath": mount.container_path, "hostPath": mount.host_path, "options": options })
    });
    json!({
        "cdiVersion": "0.5.0",
        "kind": CDI_KIND,
        "devices": devices.collect::<Value>(),
        "containerEdits": {
            "deviceNodes": survey.device_files.iter().map(node).collect::<Value>(),
            "mounts": mounts.collect::<Value>(),
        },
    })
}
