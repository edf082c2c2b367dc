//! A Slurm cluster's configuration, as hpcq's manifests, settings and node labels.
//!
//! `conf` and `dump` read the files into `record`s. `cluster`, `nodes`, `topology`, `accounts` and `partitions` then
//! take from those what hpcq has a place for, in that order, and note what is left.

mod accounts;
mod cluster;
mod conf;
mod dump;
mod input;
mod limits;
mod names;
mod nodes;
mod output;
mod partitions;
mod qoses;
mod record;
mod topology;

use std::path::PathBuf;

use serde_json::Value;

pub use self::input::{MAX_BYTES, Reader, Sources};
pub use self::names::object_name;
pub use self::nodes::NodeGroup;
pub use self::output::{Error, Manifest};
use self::output::{Notes, put};
use self::record::Record;
use crate::options::{Origin, Warning};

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
