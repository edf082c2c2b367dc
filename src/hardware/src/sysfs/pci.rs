//! GPUs and the PCIe paths between them, from `bus/pci/devices`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::file;
use crate::{Gpu, GpuLink, IdSet, Link, MOST_GPUS, Topology, Vendor, quoted};

// PCI classes, without the programming interface.
const VGA: u32 = 0x0300;
const THREE_D: u32 = 0x0302;
const OTHER_DISPLAY: u32 = 0x0380;
const ACCELERATOR: u32 = 0x1200;

/// The Rage XL, Radeon 7000 and ES1000 drive the consoles of older servers, and have AMD's vendor id.
const AMD_CONSOLES: [u32; 3] = [0x4752, 0x5159, 0x515e];
const INTEL_INTEGRATED: Address = [0, 0, 2, 0];

/// Domain, bus, device and function.
type Address = [u32; 4];

struct Device {
    address: Address,
    path: PathBuf,
    vendor: Option<Vendor>,
}

pub fn add_gpus(directory: &Path, topology: &mut Topology) -> Result<()> {
    let Some(paths) = file::optional(directory, file::entries)? else {
        topology.warnings.push(format!("{} is missing, so sysfs shows no GPUs", directory.display()));
        return Ok(());
    };
    let mut devices: Vec<Device> = paths.into_iter().map(gpu_at).flatten_ok().try_collect()?;
    ensure!(devices.len() <= MOST_GPUS, file::error(directory, format!("more than {MOST_GPUS} GPUs")));
    devices.sort_by_key(|device| device.address);
    if let Some(device) = devices.iter().find(|device| device.vendor.is_none()) {
        topology.warnings.push(format!(
            "{} is missing: display devices with no vendor count as GPUs, though one could be a BMC's",
            device.path.join("vendor").display()
        ));
    }
    for device in &devices {
        let gpu = describe(device, topology)?;
        topology.gpus.push(gpu);
    }

    let routes: Vec<_> = devices.iter().map(|device| route(&device.path)).collect();
    for (one, other) in (0..devices.len()).tuple_combinations() {
        let nodes = topology.gpus[one].numa_node.zip(topology.gpus[other].numa_node);
        let two_domains = devices[one].address[0] != devices[other].address[0];
        let link = match (routes[one].as_ref().zip(routes[other].as_ref()), nodes) {
            (Some((one, other)), _) if one.first() == other.first() => link_under_one_host_bridge(one, other),
            (_, Some((one, other))) if one != other => Link::AcrossNumaNodes,
            (routes, Some(_)) if routes.is_some() || two_domains => Link::WithinNumaNode,
            _ => continue,
        };
        topology.gpu_links.push(GpuLink { gpus: [one, other], link });
    }
    Ok(())
}

fn gpu_at(path: PathBuf) -> Result<Option<Device>> {
    let class = hexadecimal::<u32>(&path.join("class"), "a PCI class such as 0x030200", 6)? >> 8;
    // A virtual function is a slice of a GPU that is counted already.
    if ![VGA, THREE_D, OTHER_DISPLAY, ACCELERATOR].contains(&class) || path.join("physfn").is_symlink() {
        return Ok(None);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let address =
        address(&name).ok_or_else(|| file::error(&path, format!("{} is not a PCI address", quoted(&name))))?;
    let id = |name| file::optional(&path.join(name), |path| hexadecimal::<u16>(path, "a PCI id such as 0x10de", 4));
    let vendor = id("vendor")?.map(Vendor);
    // BMCs and hypervisors have display adapters of many makes, so it is the makers of GPUs that are listed.
    let is_gpu = match vendor {
        Some(Vendor::AMD) => !id("device")?.is_some_and(|device| AMD_CONSOLES.contains(&device.into())),
        Some(Vendor::INTEL) => class != ACCELERATOR && address != INTEL_INTEGRATED,
        Some(Vendor::NVIDIA) | None => class != ACCELERATOR,
        Some(_) => class == THREE_D,
    };
    Ok(is_gpu.then_some(Device { address, path, vendor }))
}

fn describe(device: &Device, topology: &mut Topology) -> Result<Gpu> {
    let cpus = match file::optional(&device.path.join("local_cpulist"), file::list)? {
        None => file::optional(&device.path.join("local_cpus"), |path| file::parse(path, IdSet::from_mask))?,
        listed => listed,
    };
    let cpus = cpus.unwrap_or_default();
    let path = device.path.join("numa_node");
    let mut node = file::optional(&path, file::id)?.flatten();
    if let Some(id) = node.filter(|id| topology.numa_nodes.iter().all(|node| node.id != *id)) {
        let is_online = topology.cpuless_numa_nodes.iter().any(|node| node.id == id);
        ensure!(is_online, file::error(&path, format!("NUMA node {id} is not online")));
        // A node without CPUs says nothing of which are near, so the device's own list must.
        node = node.filter(|_| cpus.is_empty());
    }
    let (numa_node, nearby_cpus) = topology.locate(&node.into_iter().collect(), &cpus).unwrap_or_else(|| {
        topology.warnings.push(format!(
            "{}: no online CPU is both local to it and on its NUMA node, so its place is unknown",
            device.path.display()
        ));
        Default::default()
    });
    let [domain, bus, slot, function] = device.address;
    let pci_address = Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"));
    Ok(Gpu { pci_address, vendor: device.vendor, numa_node, nearby_cpus })
}

fn hexadecimal<Number: TryFrom<u32>>(path: &Path, expected: &str, digits: usize) -> Result<Number> {
    file::value(path, expected, |text| {
        let text = text.strip_prefix("0x").filter(|text| text.len() == digits)?;
        u32::from_str_radix(text, 16).ok()?.try_into().ok()
    })
}

fn address(name: &str) -> Option<Address> {
    let parts = name.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    parts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The host bridge, each bridge below it, and the device. None in a copy of sysfs that has lost its symbolic links.
fn route(device: &Path) -> Option<Vec<String>> {
    let target = fs::read_link(device).ok()?;
    let names = target.iter().map(|name| name.to_string_lossy().into_owned());
    let route: Vec<String> = names.skip_while(|name| !(name.starts_with("pci") && name.contains(':'))).collect();
    (!route.is_empty()).then_some(route)
}

fn link_under_one_host_bridge(one: &[String], other: &[String]) -> Link {
    let shared = one.iter().zip(other).take_while(|(one, other)| one == other).count();
    // Below the switch that they share, each has a downstream port and then the GPU itself.
    match (shared, one.len().max(other.len()) - shared) {
        (1, _) => Link::HostBridge,
        (_, ..=2) => Link::PcieSwitch,
        _ => Link::PcieSwitches,
    }
}
