//! A site as a directory of files, for trying a policy with no cluster.
//!
//! The directory holds manifests, a `nodes.toml` that stands in for the cluster's nodes and, if the site has settings
//! of its own, the chart's values as `helm.values`. kubectl passes over those two.

mod manifests;
mod nodes;
mod replay;
mod report;
mod rules;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use hpcq_api::{Invalid, Settings};
use hpcq_sched::Snapshot;
use itertools::Itertools;

pub use self::replay::ReplayPolicy;
pub use self::rules::RuleTrial;

const NODES_FILE: &str = "nodes.toml";
const VALUES_FILE: &str = "helm.values";
/// What `kubectl apply -f DIRECTORY` reads.
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct SiteError {
    file: PathBuf,
    cause: Box<dyn Error>,
}

/// The site with no job and no usage, at time zero.
pub fn load(directory: &Path) -> Result<Snapshot, SiteError> {
    let mut site = Snapshot::default();
    let blame_directory = |cause| SiteError { file: directory.to_owned(), cause };
    for file in &list(directory).map_err(blame_directory)? {
        if is_manifest(file) {
            read(file, |text| manifests::add(&mut site, text))?;
        } else if file.ends_with(VALUES_FILE) {
            site.settings = read(file, settings)?.planner;
        }
    }
    if site.partitions.is_empty() {
        return Err(blame_directory("no manifest here has a Partition; a site needs at least one".into()));
    }
    site.nodes = read(&directory.join(NODES_FILE), nodes::parse)?;
    Ok(site)
}

/// The site's submission rules and Adjustments, which [`load`] only checks.
pub fn load_replay_policy(directory: &Path) -> Result<ReplayPolicy, SiteError> {
    let mut policy = ReplayPolicy::default();
    let files = list(directory).map_err(|cause| SiteError { file: directory.to_owned(), cause })?;
    files.iter().filter(|file| is_manifest(file)).try_for_each(|file| read(file, |text| policy.add(text)))?;
    Ok(policy)
}

/// Reads files of rules and jobs, with the policy and the Namespaces that those are to be judged under.
pub fn load_rule_trial(files: &[PathBuf]) -> Result<RuleTrial, SiteError> {
    let mut trial = RuleTrial::default();
    files.iter().try_for_each(|file| read(file, |text| trial.add(text)))?;
    Ok(trial)
}

fn is_manifest(file: &Path) -> bool {
    file.extension().is_some_and(|extension| MANIFEST_EXTENSIONS.iter().any(|known| extension == *known))
}

fn list(directory: &Path) -> Result<Vec<PathBuf>, Box<dyn Error>> {
    let entries: Vec<_> = fs::read_dir(directory)?.try_collect()?;
    Ok(entries.iter().map(|entry| entry.path()).filter(|file| !file.is_dir()).sorted().collect())
}

fn read<Output>(file: &Path, parse: impl FnOnce(&str) -> Result<Output, Box<dyn Error>>) -> Result<Output, SiteError> {
    let read = || parse(fs::read_to_string(file)?.trim_start_matches('\u{feff}'));
    read().map_err(|cause| SiteError { file: file.to_owned(), cause })
}

/// The chart's other values are for Helm to judge.
fn settings(values: &str) -> Result<Settings, Box<dyn Error>> {
    let mut values: serde_yaml::Value = serde_yaml::from_str(values)?;
    values.apply_merge()?;
    let missing = || Invalid::new("settings", "is required, such as settings: {scheduling: {order: Priority}}");
    Ok(Settings::from_value(values.get("settings").ok_or_else(missing)?.clone())?)
}
