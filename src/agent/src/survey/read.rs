//! One reading of the node's hardware.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use hpcq_hardware::{GpuMatrix, LinkSource, Topology, Vendor};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::card::Card;
use super::driver::{self, Driver, File};
use super::nvml;
use crate::host::Host;

/// Where a node without NVML may keep the output of `nvidia-smi topo -m`.
pub const MATRIX_FILES: [&str; 2] = ["/run/hpcq/gpu-matrix", "/etc/hpcq/gpu-matrix"];
const CONTROL_FILE: &str = "nvidiactl";
const COMMON_DEVICE_FILES: [&str; 4] = [CONTROL_FILE, "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"];

#[derive(Clone, Debug)]
pub struct Survey {
    pub topology: Topology,
    /// One for each of the topology's GPUs.
    pub cards: Vec<Card>,
    pub libraries: Vec<File>,
    pub programs: Vec<File>,
    /// The device files that every user of a GPU needs.
    pub device_files: Vec<File>,
    /// The groups that a user of AMD's or Intel's GPUs must be in.
    pub device_groups: BTreeSet<u32>,
    /// Whether the node has NVML and it could not be used.
    pub nvml_failed: bool,
}

impl Survey {
    /// Reads the hardware. It also returns NVML, if that could be opened.
    pub fn read(host: &Host, before: Option<&Survey>) -> anyhow::Result<(Self, Option<Nvml>)> {
        let mut topology = Topology::read(&host.root)?;
        // A GPU that leaves the bus keeps its index, or the others' resources would change under running jobs.
        if let Some(before) = before.map(|before| &before.topology) {
            let present = |address| topology.gpus.iter().any(|gpu| gpu.pci_address.as_ref() == Some(address));
            if !before.gpus.iter().filter_map(|gpu| gpu.pci_address.as_ref()).all(present) {
                (topology.gpus, topology.gpu_links) = (before.gpus.clone(), before.gpu_links.clone());
            }
        }
        let has_nvidia = topology.gpus.iter().any(|gpu| gpu.vendor == Some(Vendor::NVIDIA));
        let driver = Driver::find(host).filter(|_| has_nvidia);
        let opened = driver.as_ref().and_then(|driver| driver.nvml(host)).map(|path| nvml::open(&host.path(path)));
        if !matches!(opened, Some(Ok(_))) {
            add_matrix(host, &mut topology);
        }
        let mut cards = cards(host, &topology);
        match &opened {
            Some(Ok(nvml)) => nvml::describe(nvml, host, &mut topology, &mut cards),
            Some(Err(error)) => {
                topology.warnings.push(format!("NVML does not start, and needs agent.privileged: {error}"));
                // No program could use the GPUs either.
                if matches!(error, NvmlError::LibRmVersionMismatch) {
                    let nvidia = cards.iter_mut().filter(|card| card.is_nvidia);
                    nvidia.for_each(|card| card.problem = Some("the driver's libraries and module differ".into()));
                }
            }
            None => {}
        }
        if topology.gpu_link_source == LinkSource::Sysfs && cards.iter().filter(|card| card.is_nvidia).count() > 1 {
            let advice = format!("save the output of `nvidia-smi topo -m` as {}", MATRIX_FILES[1]);
            topology.warnings.push(format!("without NVML, NVLinks are unknown; {advice}"));
        }
        let survey = Self {
            topology,
            cards,
            libraries: driver.iter().flat_map(|driver| driver.libraries(host)).collect(),
            programs: driver.iter().flat_map(|driver| driver.programs(host)).collect(),
            device_files: Vec::new(),
            device_groups: BTreeSet::new(),
            nvml_failed: matches!(opened, Some(Err(_))),
        };
        Ok((survey, opened.and_then(Result::ok)))
    }

    /// The survey with the device files that exist now, and a problem for each GPU that lacks one.
    pub fn checked(&self, host: &Host) -> Self {
        let mut survey = self.clone();
        survey.device_files = COMMON_DEVICE_FILES.iter().filter_map(|name| driver::device_file(host, name)).collect();
        if self.cards.iter().any(|card| !card.is_nvidia) {
            let renderers = host.names("/dev/dri").into_iter().filter(|name| name.starts_with("renderD"));
            let files = renderers.map(|name| format!("/dev/dri/{name}")).chain(["/dev/kfd".into()]);
            let closed = files.flat_map(|file| host.path(file).metadata()).filter(|file| file.mode() & 0o006 != 0o006);
            survey.device_groups = closed.map(|file| file.gid()).filter(|gid| *gid != 0).collect();
        }
        let has_control = survey.device_files.iter().any(|(name, _)| name == CONTROL_FILE);
        for card in survey.cards.iter_mut().filter(|card| card.is_nvidia) {
            let name = card.minor.map(|minor| format!("nvidia{minor}"));
            card.device_file = name.as_ref().and_then(|name| driver::device_file(host, name));
            let on_bus = host.resolve(format!("/sys/bus/pci/devices/{}/class", card.address)).is_some();
            let problem = match name {
                _ if !on_bus => "it is not on the PCI bus".to_owned(),
                None => "NVIDIA's driver does not have it".to_owned(),
                Some(name) if card.device_file.is_none() => format!("/dev/{name} is missing"),
                Some(_) if !has_control => format!("/dev/{CONTROL_FILE} is missing"),
                Some(_) => continue,
            };
            card.problem = Some(problem);
        }
        survey
    }
}

fn add_matrix(host: &Host, topology: &mut Topology) {
    let Some(name) = MATRIX_FILES.iter().find(|name| host.resolve(name).is_some()) else { return };
    let matrix = std::fs::File::open(host.path(name)).map_err(Into::into).and_then(GpuMatrix::read);
    if let Err(error) = matrix.and_then(|matrix| topology.add_gpu_matrix(&matrix)) {
        topology.warnings.push(format!("{name} is ignored: {error}"));
    }
}

/// The GPUs as the kernel's modules describe them, which takes no privilege.
fn cards(host: &Host, topology: &Topology) -> Vec<Card> {
    let has_module = host.resolve("/proc/driver/nvidia/gpus").is_some();
    let mut positions = 0..;
    let cards = topology.gpus.iter().map(|gpu| {
        let (address, is_nvidia) = (gpu.pci_address.clone().unwrap_or_default(), gpu.vendor == Some(Vendor::NVIDIA));
        let information = host.text(format!("/proc/driver/nvidia/gpus/{address}/information")).unwrap_or_default();
        let field = |name: &str| {
            let value = information.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim();
            // The module knows these only once the GPU has been opened.
            (!value.contains("??") && value != "Unknown").then(|| value.to_owned())
        };
        let position = if is_nvidia { positions.next() } else { None };
        let directory = format!("/sys/bus/pci/devices/{address}");
        let product = || host.text(format!("{directory}/product_name")).map(|name| name.trim().to_owned());
        Card {
            is_nvidia,
            uuid: field("GPU UUID"),
            model: field("Model").or_else(product).filter(|model| !model.is_empty()),
            minor: if has_module { field("Device Minor").and_then(|minor| minor.parse().ok()) } else { position },
            drm_name: host.names(format!("{directory}/drm")).into_iter().find(|name| name.starts_with("card")),
            address,
            ..Card::default()
        }
    });
    cards.collect()
}
