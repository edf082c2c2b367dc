//! What differs when a command is run by a job.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hpcq_api::HpcJobSpec;
use hpcq_protocol::launch::{INPUT_DIRECTORY, LAUNCH_FILE, Launch, SHARED_DIRECTORY};
use hpcq_protocol::payload::read_variables;
use hpcq_slurm::options::Settings;

pub fn is_in_a_job() -> bool {
    Path::new(INPUT_DIRECTORY).is_dir()
}

/// Gives a job that is submitted by another that one's image, and keeps that one's pod out of its variables.
pub fn adopt(spec: &mut HpcJobSpec, inherited: &mut BTreeMap<String, String>, settings: &Settings) {
    let json = fs::read(Path::new(SHARED_DIRECTORY).join(LAUNCH_FILE)).unwrap_or_default();
    let Ok(parent) = serde_json::from_slice::<Launch>(&json) else { return };
    if spec.image.is_none() && !parent.image.is_empty() {
        spec.image = Some(parent.image);
    }
    if spec.image_pull_secrets.is_none() && !parent.image_pull_secrets.is_empty() {
        spec.image_pull_secrets = Some(parent.image_pull_secrets);
    }
    // The new job gets its own of these, which may name other devices, or a directory with its own id.
    let (of_pod, of_site) = (variables_of_pod(), parent.site_variables);
    let named: Vec<_> = settings.get("export").map_or("", |list| list.text()).split(',').map(str::trim).collect();
    inherited.retain(|name, value| {
        named.contains(&name.as_str()) || [&of_pod, &of_site].iter().all(|given| given.get(name) != Some(value))
    });
}

/// The variables from the image, the kubelet and device plugins. The launcher, as process 1, has just those.
fn variables_of_pod() -> BTreeMap<String, String> {
    read_variables(&fs::read("/proc/1/environ").unwrap_or_default())
}
