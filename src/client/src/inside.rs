//! What differs when a command is run by a job.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hpcq_api::HpcJobSpec;
use hpcq_protocol::launch::{INPUT_DIRECTORY, LAUNCH_FILE, Launch, POD_ADDRESS_VARIABLE, SHARED_DIRECTORY};
use hpcq_protocol::payload::read_variables;
use hpcq_slurm::options::Settings;
use itertools::Itertools;

const MOST_PORTS: usize = 32;

pub fn is_in_a_job() -> bool {
    Path::new(INPUT_DIRECTORY).is_dir()
}

/// Gives a job that is submitted by another that one's image, and keeps that one's pod out of its variables.
pub fn adopt(spec: &mut HpcJobSpec, inherited: &mut BTreeMap<String, String>, settings: &Settings) {
    let json = fs::read(Path::new(SHARED_DIRECTORY).join(LAUNCH_FILE)).unwrap_or_default();
    let Ok(parent) = serde_json::from_slice::<Launch>(&json) else { return };
    // A job that submits itself again will want the same ports for its own.
    let ports =
        Some(listening_ports()).filter(|ports| !ports.is_empty() && spec.job_name.as_ref() != Some(&parent.job_name));
    let submitter = spec.submitter.get_or_insert_default();
    (submitter.address, submitter.ports) = (variables_of_pod().remove(POD_ADDRESS_VARIABLE), ports);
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

/// The TCP ports of this pod that other pods can call.
fn listening_ports() -> Vec<u16> {
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(Path::new("/proc/net").join(name)).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(open_port).unique().take(MOST_PORTS).collect()
}

/// From a line such as `0: 00000000:2252 00000000:0000 0A ...`, in which `0A` means listening.
fn open_port(line: &str) -> Option<u16> {
    let [_, local, _, "0A"] = line.split_whitespace().next_array()? else { return None };
    let (address, port) = local.split_once(':')?;
    let is_loopback = address.ends_with("7F") && address.len() == 8 || address == "00000000000000000000000001000000";
    u16::from_str_radix(port, 16).ok().filter(|_| !is_loopback)
}
