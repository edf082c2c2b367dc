//! What NVIDIA's management library knows and sysfs does not.

use std::collections::BTreeMap;
use std::path::Path;

use hpcq_hardware::{GpuLink, Link, LinkSource, Topology};
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, EventSet, Nvml};

use super::Card;
use crate::host::Host;

const MOST_NVLINKS: u32 = 18;
/// The state of a link that saves power, and wakes when it is used.
const ASLEEP: u32 = 2;
const IBM: &str = "0x1014";
/// The errors that a program brings on itself, and that leave the GPU sound.
const PROGRAMS_XIDS: [u64; 6] = [13, 31, 43, 45, 68, 109];
const MOST_EVENTS_AT_ONCE: usize = 1000;

pub fn open(library: &Path) -> Result<Nvml, NvmlError> {
    Nvml::builder().lib_path(library.as_os_str()).init()
}

/// Where a GPU's NVLinks end.
#[derive(Default)]
struct Ends {
    /// The number of links to each other GPU, by its index.
    gpus: BTreeMap<usize, u8>,
    switches: u8,
}

/// Fills in the cards, and lays NVLinks over the PCIe paths.
pub fn describe(nvml: &Nvml, host: &Host, topology: &mut Topology, cards: &mut [Card]) {
    let mut all_ends = BTreeMap::new();
    for (index, card) in cards.iter_mut().enumerate().filter(|(_, card)| card.is_nvidia) {
        match nvml.device_by_pci_bus_id(card.address.as_str()) {
            Ok(device) => {
                describe_card(&device, card);
                all_ends.insert(index, ends(&device, host, topology));
            }
            Err(error) => card.problem = Some(format!("NVML cannot reach it: {error}")),
        }
    }
    let mut links: BTreeMap<_, _> = topology.gpu_links.iter().map(|pair| (pair.gpus, pair.link)).collect();
    for (one, near) in &all_ends {
        for (other, far) in all_ends.range(one + 1..) {
            // Behind switches, any GPU can use all of its links to reach any other.
            let count = near.gpus.get(other).copied().unwrap_or(near.switches.min(far.switches));
            links.extend((count > 0).then_some(([*one, *other], Link::NvLink(count))));
        }
    }
    topology.gpu_links = links.into_iter().map(|(gpus, link)| GpuLink { gpus, link }).collect();
    topology.gpu_link_source = LinkSource::Nvml;
}

fn describe_card(device: &Device, card: &mut Card) {
    card.uuid = device.uuid().ok().or(card.uuid.take());
    card.model = device.name().ok().or(card.model.take());
    card.minor = device.minor_number().ok().or(card.minor);
    // A GPU or driver from before MIG answers with an error.
    card.mig = device.mig_mode().is_ok_and(|mode| mode.current == 1).then(|| {
        let slots = 0..device.mig_device_count().unwrap_or_default();
        slots.filter_map(|slot| device.mig_device_by_index(slot).ok()?.uuid().ok()).collect()
    });
}

fn ends(device: &Device, host: &Host, topology: &Topology) -> Ends {
    let mut ends = Ends::default();
    let links = (0..MOST_NVLINKS).map(|number| device.link_wrapper_for(number));
    for link in links.filter(|link| matches!(link.is_active(), Ok(true) | Err(NvmlError::UnexpectedVariant(ASLEEP)))) {
        let remote = link.remote_pci_info().ok();
        let address = remote.map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device));
        let gpu = topology.gpus.iter().position(|gpu| address.is_some() && gpu.pci_address == address);
        // A switch often has no address that the node can see. Power's links to the CPU end at a bridge of IBM's.
        let vendor = || host.text(format!("/sys/bus/pci/devices/{}/vendor", address.as_ref()?));
        match gpu {
            Some(gpu) => *ends.gpus.entry(gpu).or_default() += 1,
            None if vendor().is_some_and(|vendor| vendor.trim() == IBM) => {}
            None => ends.switches += 1,
        }
    }
    // Neither Power nor a board that joins GPUs directly has switches, so there an end that is not known is a CPU.
    if cfg!(target_arch = "powerpc64") || !ends.gpus.is_empty() {
        ends.switches = 0;
    }
    ends
}

/// Listens for one GPU's faults.
pub struct FaultWatch<'nvml> {
    device: Device<'nvml>,
    /// NVML's events, for a GPU that sends any.
    events: Option<EventSet<'nvml>>,
}

impl<'nvml> FaultWatch<'nvml> {
    pub fn start(nvml: &'nvml Nvml, address: &str) -> Option<Self> {
        let device = nvml.device_by_pci_bus_id(address).ok()?;
        let events = nvml.create_event_set().ok();
        let events = events.and_then(|set| device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok());
        if events.is_none() {
            tracing::warn!(address, "this GPU does not report Xid errors");
        }
        Some(Self { device, events })
    }

    /// A fault that has come up since the last call.
    pub fn fault(&self) -> Option<String> {
        let mut events = std::iter::from_fn(|| self.events.as_ref()?.wait(0).ok()).take(MOST_EVENTS_AT_ONCE);
        let xid = events.find_map(|event| match event.event_data? {
            XidError::Value(xid) if PROGRAMS_XIDS.contains(&xid) => None,
            XidError::Value(xid) => Some(format!("the driver reported Xid {xid}")),
            XidError::Unknown => Some("the driver reported an unknown Xid".to_owned()),
        });
        let lost = || matches!(self.device.performance_state(), Err(NvmlError::GpuLost));
        xid.or_else(|| lost().then(|| "it has fallen off the bus".to_owned()))
    }
}
