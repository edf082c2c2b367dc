//! A Slurm cluster's configuration, as hpcq's manifests, settings and node labels.
//!
//! `conf` and `dump` read the files into `record`s. `cluster`, `nodes`, `topology`, `accounts` and `partitions` then
//! take from those what hpcq has a place for, in that order, and note what is left. [`history`] stands alone: it reads
//! the cluster's past jobs.

mod accounts;
mod cluster;
mod conf;
mod dump;
pub mod history;
mod limits;
mod names;
mod nodes;
mod output;
mod partitions;
mod qoses;
mod record;
mod topology;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::Value;

pub use self::conf::{MAX_BYTES, Reader};
pub use self::names::object_name;
pub use self::nodes::NodeGroup;
pub use self::output::{Error, Manifest};
use self::output::{Notes, put};
use self::record::Record;
use crate::options::{Origin, Warning};

/// The files to import, and the choices of the command line.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub slurm_conf: PathBuf,
    pub gres_conf: Option<PathBuf>,
    pub topology_conf: Option<PathBuf>,
    /// sacctmgr's dumps, commands and tables of QOSes.
    pub accounting: Vec<PathBuf>,
    /// The default image of every partition.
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
    if !levels.is_empty() {
        cluster.settings["scheduling"]["topologyLabels"] = levels.into();
    } else if let Some(file) = sources.topology_conf.as_deref().map(Path::display) {
        notes.general(format!("{file} has no switches or blocks, so jobs are placed with no regard to the network"));
    }

    let mut database = dump::Database::default();
    for path in &sources.accounting {
        database.read(path, &conf::text(path, &Origin::CommandLine, read)?, &mut notes)?;
    }
    let accounting = accounts::read(database, &cluster, &mut notes)?;
    put(&mut cluster.partition, "defaults.image", sources.image.clone());
    let mut manifests =
        partitions::read(partition_lines, sources.by_label, &cluster, &mut nodes, &accounting, &mut notes)?;
    if manifests.is_empty() {
        return Err(Error(format!("{} has no PartitionName line; is it a slurm.conf?", sources.slurm_conf.display())));
    }
    manifests.extend(accounting.qoses.into_values().chain(accounting.accounts));
    if sources.image.is_none() {
        notes.general("no partition has a default image, so every job must name one; give one with --image");
    }

    // A line of defaults is met once for each line that inherits it.
    let notes = notes.0.into_iter().unique_by(Warning::to_string).collect();
    Ok(Site { manifests, settings: cluster.settings, nodes: nodes.into_groups(), notes })
}
