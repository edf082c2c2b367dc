//! Watches the node's hardware, on a thread of its own because a sick GPU can hang any call to its driver.

mod card;
mod driver;
mod nvml;
mod read;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
pub use card::Card;
pub use driver::File;
use nvml_wrapper::Nvml;
pub use read::Survey;
use tokio::sync::watch;

use self::driver::Driver;
use self::nvml::FaultWatch;
use crate::host::Host;

const CHECK: Duration = Duration::from_secs(1);
/// How soon the hardware is read again after a reading that had a fault.
const RETRY_AFTER: Duration = Duration::from_secs(60);
const HUNG: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SurveyOptions {
    /// NVML stays open only for hpcq's own plugin. Elsewhere that would block a vendor's upgrades and changes to MIG.
    pub serving: bool,
    /// The devices that a vendor's plugin offers. When they change, MIG instances may have changed too.
    pub other_plugins_devices: BTreeSet<String>,
}

pub struct Surveyor {
    survey_options: watch::Sender<Option<SurveyOptions>>,
    latest: watch::Receiver<Option<(Survey, Instant)>>,
}

impl Surveyor {
    pub fn start(host: Host) -> anyhow::Result<Self> {
        // Without the CPUs there is nothing to report, and the node is better off as one that has no agent.
        hpcq_hardware::Topology::read(&host.root).context("cannot read the node's hardware")?;
        let ((survey_options, asked), (sender, latest)) = (watch::channel(None), watch::channel(None));
        std::thread::Builder::new().name("survey".into()).spawn(move || run(&host, &asked, &sender))?;
        Ok(Self { survey_options, latest })
    }

    /// The latest survey, or `None` until the first is done.
    pub fn ask(&self, survey_options: SurveyOptions) -> anyhow::Result<Option<Survey>> {
        self.survey_options.send_replace(Some(survey_options));
        ensure!(self.latest.has_changed().is_ok(), "the survey of the hardware stopped");
        let Some((mut survey, made)) = self.latest.borrow().clone() else { return Ok(None) };
        if made.elapsed() > HUNG {
            survey.cards.iter_mut().for_each(|card| card.problem = Some("its driver does not answer".into()));
        }
        Ok(Some(survey))
    }
}

/// NVML, for a caller that keeps it open only while it needs it.
pub fn open_nvml(host: &Host) -> anyhow::Result<Nvml> {
    let library = Driver::find(host).and_then(|driver| driver.nvml(host)).context("the node has no NVML")?;
    Ok(nvml::open(&host.path(library))?)
}

/// What is cheap to look at, and changes when the hardware should be read again.
fn fingerprint(host: &Host) -> impl PartialEq + use<> {
    let lists = ["/sys/devices/system/cpu/online", "/sys/devices/system/node/online"];
    let texts: Vec<_> = lists.iter().chain(&read::MATRIX_FILES).map(|name| host.text(name)).collect();
    (texts, host.names("/sys/bus/pci/devices"), host.names("/proc/driver/nvidia/gpus"), Driver::find(host))
}

fn run(
    host: &Host,
    survey_options: &watch::Receiver<Option<SurveyOptions>>,
    latest: &watch::Sender<Option<(Survey, Instant)>>,
) {
    let mut last: Option<Survey> = None;
    // By PCI address. A fault stays until the agent restarts.
    let mut faults = BTreeMap::new();
    while !latest.is_closed() {
        let Some(asked) = survey_options.borrow().clone() else {
            std::thread::sleep(CHECK / 10);
            continue;
        };
        let (seen, began) = (fingerprint(host), Instant::now());
        let (survey, nvml, is_sound) = match (Survey::read(host, last.as_ref()), &last) {
            (Ok((survey, nvml)), _) => {
                let is_sound = !survey.nvml_failed && survey.cards.iter().all(|card| card.problem.is_none());
                (last.insert(survey).clone(), nvml.filter(|_| asked.serving), is_sound)
            }
            (Err(error), Some(last)) => {
                let mut survey = last.clone();
                survey.topology.warnings.push(format!("the hardware may have changed, and cannot be read: {error}"));
                (survey, None, false)
            }
            (Err(error), None) => return tracing::error!(%error, "cannot read the node's hardware"),
        };
        let watch = |card: &Card| Some((card.address.clone(), FaultWatch::start(nvml.as_ref()?, &card.address)?));
        let fault_watches: Vec<_> = survey.cards.iter().filter(|card| card.is_nvidia).filter_map(watch).collect();
        loop {
            for (address, fault_watch) in &fault_watches {
                if let Some(fault) = fault_watch.fault() {
                    faults.entry(address.clone()).or_insert(fault);
                }
            }
            let mut checked = survey.checked(host);
            for card in &mut checked.cards {
                card.problem = faults.get(&card.address).cloned().or(card.problem.take());
            }
            latest.send_replace(Some((checked, Instant::now())));
            std::thread::sleep(CHECK);
            let stale =
                survey_options.borrow().as_ref() != Some(&asked) || (!is_sound && began.elapsed() > RETRY_AFTER);
            if stale || latest.is_closed() || fingerprint(host) != seen {
                break;
            }
        }
    }
}
