//! hpcq's own device plugin. It has a resource for each GPU, so that a pod gets the very GPUs that were planned.

mod messages;
pub mod offer;
mod server;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub use self::server::Server;
use crate::host::architecture;
use crate::kubelet::{Resources, View};
use crate::options::{Options, PluginMode};
use crate::survey::Survey;

const LABEL: &str = "hpcq.io/device-plugin";
const CDI_FILE: &str = "hpcq.io-gpu.json";
/// For how many of the kubelet's answers a vendor's plugin must be missing to count as gone. A restart of either hides
/// it briefly.
const OTHER_PLUGIN_ABSENCE: u32 = 30;
const REGISTRATION: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Unwanted,
    Serves,
    /// hpcq's plugin is wanted, but a vendor's has the GPUs.
    Yields,
}

impl Choice {
    pub fn serves(self) -> bool {
        self == Self::Serves
    }
}

pub struct Plugin {
    options: Options,
    /// The answers still to wait for.
    other_plugin_absence: u32,
    servers: BTreeMap<String, Server>,
    last_start: Instant,
}

impl Plugin {
    pub fn new(options: &Options) -> Self {
        Self { options: options.clone(), other_plugin_absence: 0, servers: BTreeMap::new(), last_start: Instant::now() }
    }

    pub fn choose(&mut self, labels: &BTreeMap<String, String>, kubelet: &View) -> Choice {
        if !kubelet.resources.other_plugins_devices().is_empty() {
            self.other_plugin_absence = OTHER_PLUGIN_ABSENCE;
        } else if kubelet.answers {
            self.other_plugin_absence = self.other_plugin_absence.saturating_sub(1);
        }
        match is_wanted(self.options.device_plugin, labels.get(LABEL).map(String::as_str), architecture()) {
            false => Choice::Unwanted,
            true if self.other_plugin_absence > 0 => Choice::Yields,
            true => Choice::Serves,
        }
    }

    /// Starts, changes and withdraws resources to suit. Returns a warning.
    pub fn offer(&mut self, choice: Choice, survey: &Survey, has_cdi: bool) -> Option<String> {
        if !choice.serves() || !survey.cards.iter().any(offer::is_served) {
            self.servers.clear();
            return None;
        }
        // A runtime refuses a specification with no devices.
        let written =
            (has_cdi && survey.cards.iter().any(|card| card.device_file.is_some())).then(|| self.write_cdi(survey));
        let mut offers = offer::offers(survey, self.options.shares_per_gpu, matches!(written, Some(Ok(()))));
        if self.options.user_namespaces {
            offers.values_mut().for_each(|offer| offer.add_libraries_for_apptainer(survey));
        }
        self.servers.retain(|resource, _| offers.contains_key(resource));
        for (resource, offer) in offers {
            if let Some(server) = self.servers.get(&resource) {
                server.update(offer);
            } else {
                self.servers.insert(resource.clone(), Server::start(&self.options.plugin_directory, &resource, offer));
                self.last_start = Instant::now();
            }
        }
        let error = written?.err()?;
        Some(format!("GPUs are delivered without CDI, since {CDI_FILE} cannot be written: {error}"))
    }

    /// Whether the kubelet is about to list resources that were offered a moment ago.
    pub fn is_registering(&self, kubelet: &Resources) -> bool {
        let awaited =
            |(resource, server): (&String, &Server)| server.is_healthy() && !kubelet.offered.contains_key(resource);
        self.last_start.elapsed() < REGISTRATION && self.servers.iter().any(awaited)
    }

    fn write_cdi(&self, survey: &Survey) -> std::io::Result<()> {
        let path = self.options.cdi_directory.join(CDI_FILE);
        let text = offer::cdi_specification(survey).to_string();
        if std::fs::read_to_string(&path).is_ok_and(|stored| stored == text) {
            return Ok(());
        }
        // The runtime watches the directory, and must never read half a file.
        let draft = path.with_extension("draft");
        std::fs::write(&draft, text)?;
        std::fs::rename(draft, path)
    }
}

fn is_wanted(mode: PluginMode, label: Option<&str>, architecture: &str) -> bool {
    match (mode, label) {
        (PluginMode::Never, _) | (_, Some("false")) => false,
        (PluginMode::Always, _) | (_, Some("true")) => true,
        // NVIDIA builds no plugin for it.
        (PluginMode::Auto, _) => architecture == "ppc64le",
    }
}
