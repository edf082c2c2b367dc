//! Tells the history server how busy each job keeps its GPUs, and how much of their memory it uses.
//!
//! It has a thread of its own, because a sick GPU can hang any call to its driver.

mod post;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{io, thread};

use hpcq_protocol::history::{GpuReport, GpuUse, TOKEN_PATH};
use itertools::Itertools;
use jiff::Timestamp;
use nvml_wrapper::Nvml;
use tokio::sync::watch;

use self::post::Poster;
use crate::host::Host;
use crate::kubelet::Resources;
use crate::report::gpus::{is_part, owner};
use crate::survey::{self, Survey};

const SAMPLE_EVERY: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_secs(15);
const OPEN_AGAIN_AFTER: Duration = Duration::from_secs(60);

/// A namespace and a name.
type PodName = (String, String);
/// The PCI addresses of the GPUs that each job's pod has to itself.
pub type Holders = BTreeMap<PodName, BTreeSet<String>>;

/// A pod with a part of a GPU is left out, since the GPU's figures would include other jobs' work.
pub fn holders(survey: &Survey, resources: &Resources, jobs: &BTreeSet<PodName>) -> Holders {
    // Each pod, with a GPU's index and whether it has all of that GPU.
    let mut held = Vec::new();
    for (pod, holding) in resources.pods.iter().filter(|(pod, _)| jobs.contains(*pod)) {
        for (resource, id) in holding.devices.iter().flat_map(|(name, ids)| ids.iter().map(move |id| (name, id))) {
            let gpu = owner(survey, resource, id).filter(|gpu| survey.cards[*gpu].is_nvidia);
            held.extend(gpu.map(|gpu| (pod, gpu, !is_part(&survey.cards[gpu], resource, id))));
        }
    }
    let users = held.iter().counts_by(|(_, gpu, _)| *gpu);
    let mut holders = Holders::new();
    for (pod, gpu, _) in held.into_iter().filter(|(_, gpu, is_whole)| *is_whole && users[gpu] == 1) {
        holders.entry(pod.clone()).or_default().insert(survey.cards[gpu].address.clone());
    }
    holders
}

/// Runs until the sender of `holders` is gone.
pub fn start(host: Host, address: &str, holders: watch::Receiver<Holders>) -> io::Result<()> {
    let (mut sampler, mut poster) = (Sampler::new(host), Poster::new(address, TOKEN_PATH.into()));
    let run = move || {
        while holders.has_changed().is_ok() {
            let current = holders.borrow().clone();
            poster.post(sampler.sample(&current, Instant::now()));
            thread::sleep(SAMPLE_EVERY);
        }
    };
    thread::Builder::new().name("gpu-use".into()).spawn(run).map(drop)
}

/// A pod's samples since its last report.
struct Tally {
    since: Instant,
    /// One for each GPU and sample.
    busy_percents: Vec<u32>,
    peak_bytes: u64,
}

struct Sampler {
    host: Host,
    /// Open only while a job holds a GPU, since that blocks a driver's upgrade and changes to MIG.
    nvml: Option<Nvml>,
    failed_to_open: Option<Instant>,
    tallies: BTreeMap<PodName, Tally>,
    last_reports: Instant,
}

impl Sampler {
    fn new(host: Host) -> Self {
        Self { host, nvml: None, failed_to_open: None, tallies: BTreeMap::new(), last_reports: Instant::now() }
    }

    /// Returns the reports that are due: all of them now and then, and a pod's last at once.
    fn sample(&mut self, holders: &Holders, now: Instant) -> Vec<GpuReport> {
        let is_time = now - self.last_reports >= REPORT_EVERY;
        if is_time {
            self.last_reports = now;
        }
        let due = self.tallies.extract_if(.., |pod, _| is_time || !holders.contains_key(pod));
        let reports = due.filter_map(|(pod, tally)| report(pod, &tally, now)).collect();
        self.open_nvml_if(!holders.is_empty(), now);
        let Some(nvml) = &self.nvml else { return reports };
        for (pod, addresses) in holders {
            let fresh = || Tally { since: now, busy_percents: Vec::new(), peak_bytes: 0 };
            let tally = self.tallies.entry(pod.clone()).or_insert_with(fresh);
            for device in addresses.iter().filter_map(|address| nvml.device_by_pci_bus_id(address.as_str()).ok()) {
                tally.busy_percents.extend(device.utilization_rates().ok().map(|rates| rates.gpu.min(100)));
                tally.peak_bytes = tally.peak_bytes.max(device.memory_info().map_or(0, |memory| memory.used));
            }
        }
        reports
    }

    fn open_nvml_if(&mut self, is_needed: bool, now: Instant) {
        if !is_needed {
            self.nvml = None;
        } else if self.nvml.is_none() && self.failed_to_open.is_none_or(|then| now - then >= OPEN_AGAIN_AFTER) {
            match survey::open_nvml(&self.host) {
                Ok(nvml) => (self.nvml, self.failed_to_open) = (Some(nvml), None),
                Err(error) if self.failed_to_open.replace(now).is_none() => {
                    tracing::warn!(%error, "cannot measure jobs' use of GPUs");
                }
                Err(_) => {}
            }
        }
    }
}

/// None if no GPU gave a figure.
fn report((namespace, pod): PodName, tally: &Tally, now: Instant) -> Option<GpuReport> {
    let count = tally.busy_percents.len() as u32;
    let busy_percent = (tally.busy_percents.iter().sum::<u32>() + count / 2).checked_div(count)?;
    let seconds = (now - tally.since).as_secs_f64().round() as u32;
    let gpu_use = GpuUse { busy_percent, peak_bytes: tally.peak_bytes };
    Some(GpuReport { namespace, pod, gpu_use, at: Timestamp::now(), seconds })
}
