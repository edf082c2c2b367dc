//! A Slurm cluster's configuration, as hpcq's manifests, settings and node labels.
//!
//! `conf` and `dump` read the files into records. `cluster`, `hooks`, `licenses`, `nodes`, `topology`, `partitions`,
//! `qoses`, `accounts`, `reservations` and `usage` then take from those what hpcq has a place for, mostly through the
//! table in `keys`, and note what is left. [`history`] stands alone: it reads the cluster's past jobs.

mod accounts;
mod cluster;
mod conf;
mod dump;
pub mod history;
mod hooks;
mod licenses;
mod nodes;
mod partitions;
mod qoses;
mod reservations;
mod sshare;
mod topology;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Zoned;
use serde_json::Value;

pub use self::conf::{MAX_BYTES, Reader};
pub use self::nodes::NodeGroup;
pub use crate::keys::names::object_name;
pub use crate::keys::notes::Error;
use crate::keys::notes::{Effect, Note, Notes};
use crate::keys::objects::{Kind, Objects};
use crate::keys::record::Record;
use crate::keys::spec::put;
use crate::options::{Origin, Warning};

/// The most lines of the error about what would be less limited.
const MOST_LOSSES_SHOWN: usize = 20;

/// The files to import, and the choices of the command line.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub slurm_conf: PathBuf,
    pub gres_conf: Option<PathBuf>,
    pub topology_conf: Option<PathBuf>,
    /// sacctmgr's dumps, commands and tables of QOSes.
    pub accounting: Vec<PathBuf>,
    /// What `scontrol show reservation` printed.
    pub reservations: Option<PathBuf>,
    /// What `scontrol show licenses` printed.
    pub licenses: Option<PathBuf>,
    /// What `sshare` printed.
    pub usage: Option<PathBuf>,
    /// The keys that may be lost even though jobs are then cheaper or less limited.
    pub accepted: Vec<String>,
    /// It decides the budgets' current period, and the files' times are in its zone.
    pub now: Zoned,
    /// The default image of every partition.
    pub image: Option<String>,
    /// Partitions choose their nodes by a label of their own, not by name.
    pub by_label: bool,
}

/// An object, and the line that it comes from.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub struct Site {
    pub manifests: Vec<Manifest>,
    /// The chart's value `settings`.
    pub settings: Value,
    /// The namespaces of each Account's coordinators.
    pub managers: BTreeMap<String, Vec<String>>,
    pub nodes: Vec<NodeGroup>,
    /// What was not carried over, or not exactly.
    pub notes: Vec<Warning>,
}

pub fn import(sources: &Sources, read: Reader) -> Result<Site, Error> {
    let (mut notes, mut objects) = (Notes::default(), Objects::empty(sources.now.clone()));
    let optional = |path: &Option<PathBuf>| path.as_ref().map_or(Ok(Vec::new()), |path| conf::read(path, read));
    let (mut node_lines, mut partition_lines, mut globals) = (Vec::new(), Vec::new(), Record::default());
    for record in conf::read(&sources.slurm_conf, read)? {
        match record.kind().as_str() {
            "nodename" | "nodeset" | "downnodes" => node_lines.push(record),
            "partitionname" => partition_lines.push(record),
            _ => globals.absorb(record),
        }
    }
    let (hooks, local_licenses) = (globals.split_off(hooks::KEYS), globals.take("Licenses"));
    let mut cluster = cluster::read(globals, &objects, &mut notes)?;
    hooks::read(hooks, sources.image.as_deref(), &sources.slurm_conf, read, &mut cluster, &mut notes)?;
    licenses::read(local_licenses, sources.licenses.as_deref(), read, &mut cluster.settings)?;
    let mut nodes = nodes::read(node_lines, optional(&sources.gres_conf)?, &mut notes)?;
    let levels = topology::label(optional(&sources.topology_conf)?, &mut nodes, &mut notes)?;
    if !levels.is_empty() {
        cluster.settings["scheduling"]["topologyLabels"] = levels.into();
    } else if let Some(file) = sources.topology_conf.as_deref().map(Path::display) {
        notes.general(format!("{file} has no switches or blocks, so jobs are placed with no regard to the network"));
    }

    let mut database = dump::Database::default();
    for path in &sources.accounting {
        database.read(path, &conf::text(path, &Origin::CommandLine, read)?)?;
    }
    // Partitions refer to accounts and QOSes, and what some keys of those mean depends on the partitions.
    accounts::create(&mut database, &mut objects, &mut notes)?;
    qoses::create(&mut database, &mut objects, &mut notes);
    put(&mut cluster.partition, "defaults.image", sources.image.clone());
    let partitions =
        partitions::read(partition_lines, sources.by_label, &cluster, &mut nodes, &mut objects, &mut notes)?;
    if partitions.is_empty() {
        return Err(Error(format!("{} has no PartitionName line; is it a slurm.conf?", sources.slurm_conf.display())));
    }
    let mut made = Vec::from_iter(partitions.iter().map(|it| (Kind::Partition, it.name.clone(), it.origin.clone())));
    made.extend(qoses::read(&mut database, &cluster, &mut objects, &mut notes)?);
    made.extend(accounts::read(&mut database, &cluster, &mut objects, &mut notes)?);
    partitions.iter().for_each(|partition| partition.price_cores(&mut objects));
    if let Some(path) = &sources.reservations {
        made.extend(reservations::read(path, read, &mut nodes, &mut objects, &mut notes)?);
    }
    let manifest =
        |(kind, name, origin): (Kind, String, Origin)| Manifest { object: objects.get(kind, &name).clone(), origin };
    let mut manifests: Vec<_> = made.into_iter().map(manifest).collect();
    let adjustments = usage::read(sources.usage.as_deref(), read, &objects, &mut notes)?;
    manifests.extend(adjustments.into_iter().map(|(object, origin)| Manifest { object, origin }));
    if sources.image.is_none() {
        notes.general("no partition has a default image, so every job must name one; give one with --image");
    }
    let managers = accounts::managers(&database, &objects, &mut notes);

    refuse_losses(&notes, &sources.accepted)?;
    // A line of defaults is met once for each line that inherits it.
    let notes = notes.0.iter().map(Note::warning).unique_by(Warning::to_string).collect();
    Ok(Site { manifests, settings: cluster.settings, managers, nodes: nodes.into_groups(), notes })
}

/// Fails if some job would be cheaper or less limited than in Slurm, by a key whose loss has not been accepted.
fn refuse_losses(notes: &Notes, accepted: &[String]) -> Result<(), Error> {
    let is_accepted = |note: &Note| accepted.iter().any(|key| key.eq_ignore_ascii_case(&note.key));
    let losses = Vec::from_iter(notes.0.iter().filter(|note| note.effect == Effect::Loosens && !is_accepted(note)));
    if losses.is_empty() {
        return Ok(());
    }
    let mut lines: Vec<_> = losses.iter().map(|note| note.warning().to_string()).unique().collect();
    if lines.len() > MOST_LOSSES_SHOWN {
        let rest = lines.split_off(MOST_LOSSES_SHOWN);
        lines.push(format!("and {} more", rest.len()));
    }
    let keys = losses.iter().map(|note| &note.key).unique().join(",");
    Err(Error(format!(
        "some jobs would be cheaper or less limited than in Slurm:\n  {}\nTo go on without these, add --accept {keys}",
        lines.join("\n  ")
    )))
}
