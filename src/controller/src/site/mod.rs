//! A site as a directory of files, for trying a policy with no cluster.
//!
//! The directory holds manifests, a `nodes.toml` that stands in for the cluster's nodes and, if the site has settings
//! of its own, the chart's values as `helm.values`. kubectl passes over those two.

mod error;
mod manifests;
mod nodes;
mod survey;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use error::{Cause, SiteError};
use hpcq_api::{Invalid, Settings};
use hpcq_sched::Snapshot;

const NODES_FILE: &str = "nodes.toml";
const VALUES_FILE: &str = "helm.values";
/// What `kubectl apply -f DIRECTORY` reads.
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The site with no job and no usage, at time zero.
pub fn load(directory: &Path) -> Result<Snapshot, SiteError> {
    let mut site = Snapshot::default();
    let files = list(directory).map_err(|error| SiteError { file: directory.to_owned(), cause: error.into() })?;
    for file in &files {
        if file.extension().is_some_and(|extension| MANIFEST_EXTENSIONS.iter().any(|known| extension == *known)) {
            read(file, |text| manifests::add(&mut site, text))?;
        } else if file.ends_with(VALUES_FILE) {
            site.settings = read(file, settings)?.planner;
        }
    }
    if site.partitions.is_empty() {
        return Err(SiteError { file: directory.to_owned(), cause: Cause::NoPartition });
    }
    site.nodes = read(&directory.join(NODES_FILE), nodes::parse)?;
    Ok(site)
}

fn list(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| !file.is_dir());
    files.sort();
    Ok(files)
}

fn read<Output>(file: &Path, parse: impl FnOnce(&str) -> Result<Output, Cause>) -> Result<Output, SiteError> {
    let text = fs::read_to_string(file).map_err(Cause::from);
    text.and_then(|text| parse(text.trim_start_matches('\u{feff}')))
        .map_err(|cause| SiteError { file: file.to_owned(), cause })
}

/// The chart's other values are for Helm to judge.
fn settings(values: &str) -> Result<Settings, Cause> {
    let mut values: serde_yaml::Value = serde_yaml::from_str(values)?;
    values.apply_merge()?;
    let missing = || Invalid::new("settings", "is required, such as settings: {scheduling: {order: Priority}}");
    Ok(Settings::from_value(values.get("settings").ok_or_else(missing)?.clone())?)
}
