//! A Slurm cluster's configuration, as hpcq's manifests, settings and node labels.

mod accounts;
mod cluster;
mod conf;
mod dump;
mod limits;
mod names;
mod nodes;
mod partitions;
mod qoses;
mod record;
mod topology;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub use self::names::object_name;
pub use self::nodes::NodeGroup;
use self::record::Record;
use crate::options::{Origin, Warning};

/// The most that one file may hold, and the most that all of a configuration's includes may.
pub const MAX_BYTES: usize = 64 << 20;

/// Gives a file's text, or why not.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub slurm_conf: PathBuf,
    pub gres_conf: Option<PathBuf>,
    pub topology_conf: Option<PathBuf>,
    /// sacctmgr's dumps, commands and tables of QOSes.
    pub accounting: Vec<PathBuf>,
    /// Each partition's default.
    pub image: Option<String>,
    /// Partitions choose their nodes by a label of their own, not by name.
    pub by_label: bool,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub manifests: Vec<Manifest>,
    /// The chart's value `settings`.
    pub settings: Value,
    pub nodes: Vec<NodeGroup>,
    /// What was not carried over, or not exactly.
    pub notes: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    pub origin: Origin,
}

impl Manifest {
    fn new(kind: &str, name: &str, slurm_name: &str, mut spec: Value, origin: &Origin) -> Self {
        put(&mut spec, "slurmName", (name != slurm_name).then_some(slurm_name));
        let object = json!({"apiVersion": "hpcq.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        Self { object, origin: origin.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}{text}")]
pub struct Error {
    pub origin: Origin,
    pub text: String,
}

impl Error {
    fn new(origin: &Origin, text: impl Into<String>) -> Self {
        Self { origin: origin.clone(), text: text.into() }
    }
}

#[derive(Default)]
struct Notes(Vec<Warning>);

impl Notes {
    fn add(&mut self, origin: &Origin, text: impl Into<String>) {
        self.0.push(Warning::new(origin, text));
    }

    fn general(&mut self, text: impl Into<String>) {
        self.add(&Origin::CommandLine, text);
    }
}

/// Sets a field by its dotted path, if there is a value for it.
fn put(object: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        *path.split('.').fold(object, |object, key| &mut object[key]) = value.into();
    }
}

pub fn import(sources: &Sources, read: Reader) -> Result<Site, Error> {
    let mut notes = Notes::default();
    let optional = |path: &Option<PathBuf>| path.as_ref().map_or(Ok(Vec::new()), |path| conf::read(path, read));
    let (mut node_lines, mut partition_lines, mut globals) = (Vec::new(), Vec::new(), Record::default());
    for record in conf::read(&sources.slurm_conf, read)? {
        match record.kind().as_str() {
            "nodename" | "nodeset" | "downnodes" => node_lines.push(record),
            "partitionname" => partition_lines.push(record),
            _ => globals.absorb(record),
        }
    }
    let mut cluster = cluster::read(globals, &mut notes)?;
    let mut nodes = nodes::read(node_lines, optional(&sources.gres_conf)?, &mut notes)?;
    let levels = topology::label(optional(&sources.topology_conf)?, &mut nodes, &mut notes)?;
    if let Some(path) = sources.topology_conf.as_ref().filter(|_| levels.is_empty()) {
        notes.general(format!(
            "{} has no switches or blocks, so jobs are placed with no regard to the network",
            path.display()
        ));
    }
    put(&mut cluster.settings, "scheduling.topologyLabels", (!levels.is_empty()).then_some(levels));

    let mut database = dump::Database::default();
    for path in &sources.accounting {
        database.add(path, &conf::text(path, &Origin::CommandLine, read)?, &mut notes)?;
    }
    let accounting = accounts::read(database, &cluster, &mut notes)?;
    let mut manifests = partitions::read(partition_lines, sources, &cluster, &mut nodes, &accounting, &mut notes)?;
    if manifests.is_empty() {
        let file = sources.slurm_conf.display();
        return Err(Error::new(&Origin::CommandLine, format!("{file} has no PartitionName line; is it a slurm.conf?")));
    }
    manifests.extend(accounting.qoses.into_values().chain(accounting.accounts));
    if sources.image.is_none() {
        notes.general("no partition has a default image, so every job must name one; give one with --image");
    }

    // A line of defaults is met once for each line that inherits it.
    let mut seen = std::collections::BTreeSet::new();
    notes.0.retain(|note| seen.insert(note.to_string()));
    Ok(Site { manifests, settings: cluster.settings, nodes: nodes.into_groups(), notes: notes.0 })
}
