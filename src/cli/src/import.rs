//! `hpcq import`

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hpcq_api::{Account, Adjustment, Partition, Qos, Reservation, Settings, Validate, nodes};
use hpcq_client::console::{print, read_text, say, yaml};
use hpcq_slurm::import::{self, MAX_BYTES, Manifest, NodeGroup, Sources};
use hpcq_types::{hostlist, memory};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const NODES_IN_A_COMMAND: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The cluster's slurm.conf
    slurm_conf: PathBuf,
    /// By default gres.conf beside slurm.conf, if there is one
    #[arg(long, value_name = "FILE")]
    gres: Option<PathBuf>,
    /// By default topology.conf beside slurm.conf, if there is one
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// The output of `sacctmgr dump` or of `sacctmgr -P show qos`, or sacctmgr commands; may be repeated. By default
    /// sacctmgr.txt, sacctmgr.dump and qoses.txt beside slurm.conf
    #[arg(long, value_name = "FILE")]
    accounts: Vec<PathBuf>,
    /// The output of `scontrol show reservation`, whose times are in the zone that TZ names. By default
    /// reservations.txt beside slurm.conf
    #[arg(long, value_name = "FILE")]
    reservations: Option<PathBuf>,
    /// The output of `scontrol show licenses`. By default licenses.txt beside slurm.conf
    #[arg(long, value_name = "FILE")]
    licenses: Option<PathBuf>,
    /// The output of `sshare -a -P -o Account,User,RawUsage,GrpTRESRaw`. By default sshare.txt beside slurm.conf
    #[arg(long, visible_alias = "sshare", value_name = "FILE")]
    usage: Option<PathBuf>,
    /// Go on although these of Slurm's keys are lost, and some jobs are then cheaper or less limited
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    accept: Vec<String>,
    /// The image of jobs that name none, and of the prolog and the epilog
    #[arg(long)]
    image: Option<String>,
    /// Make partitions choose their nodes by a label, not by host name
    #[arg(long)]
    by_label: bool,
    /// Write site.yaml, helm.values, label-nodes.sh and nodes.toml into this new directory, in place of printing
    #[arg(long, value_name = "DIRECTORY")]
    out: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let slurm_conf = arguments.slurm_conf;
    ensure!(!slurm_conf.is_dir(), "{} is a directory; name the slurm.conf in it", slurm_conf.display());
    let beside = |name: &str| Some(slurm_conf.with_file_name(name)).filter(|path| path.exists());
    let mut accounting = arguments.accounts;
    if accounting.is_empty() {
        accounting.extend(["sacctmgr.txt", "sacctmgr.dump", "qoses.txt"].into_iter().filter_map(beside));
    }
    let sources = Sources {
        gres_conf: arguments.gres.or_else(|| beside("gres.conf")),
        topology_conf: arguments.topology.or_else(|| beside("topology.conf")),
        accounting,
        reservations: arguments.reservations.or_else(|| beside("reservations.txt")),
        licenses: arguments.licenses.or_else(|| beside("licenses.txt")),
        usage: arguments.usage.or_else(|| beside("sshare.txt")),
        accepted: arguments.accept,
        now: jiff::Timestamp::now().to_zoned(crate::time_zone::local()?),
        image: arguments.image,
        by_label: arguments.by_label,
        slurm_conf,
    };
    let site = import::import(&sources, &|path| read_text(path, MAX_BYTES))?;
    let manifests: String = site.manifests.iter().map(manifest).collect::<Result<_, _>>()?;
    Settings::from_yaml(&site.settings.to_string())?;
    let mut values = json!({"settings": site.settings});
    for (account, users) in &site.managers {
        values["rbac"]["accountManagers"][account] =
            users.iter().map(|name| json!({"kind": "User", "name": name})).collect();
    }
    let (values, labels) = (yaml(&values)?, label_commands(&site.nodes));
    site.notes.iter().for_each(|note| say("hpcq import", note));
    let Some(directory) = arguments.out else {
        let heading = comment("The chart's values:", &values) + &comment("The nodes' labels:", &labels);
        return Ok(print(&(heading + &manifests))?);
    };
    let files = [
        ("site.yaml", manifests),
        ("helm.values", values),
        ("label-nodes.sh", format!("#!/bin/sh\n{labels}")),
        ("nodes.toml", site.nodes.iter().map(node_group).join("\n")),
    ];
    write(&directory, &files).with_context(|| format!("cannot write to {}", directory.display()))
}

/// Checked as the controller would check it, so that what is printed can be applied.
fn manifest(Manifest { object, origin }: &Manifest) -> Result<String> {
    fn checked<Kind: DeserializeOwned + Serialize + Validate>(object: &Value) -> Result<String> {
        let typed: Kind = serde_json::from_value(object.clone())?;
        typed.validate()?;
        yaml(&typed)
    }
    let kind = object["kind"].as_str().unwrap_or_default();
    let text = match kind {
        "Partition" => checked::<Partition>(object),
        "QOS" => checked::<Qos>(object),
        "Reservation" => checked::<Reservation>(object),
        "Adjustment" => checked::<Adjustment>(object),
        _ => checked::<Account>(object),
    };
    let name = &object["metadata"]["name"];
    text.map(|text| format!("---\n{text}")).map_err(|error| anyhow!("{origin}{kind} {name} cannot be made: {error}"))
}

fn comment(title: &str, text: &str) -> String {
    let lines: String = text.lines().map(|line| format!("#   {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("# {title}\n{lines}") }
}

fn label_commands(groups: &[NodeGroup]) -> String {
    let mut changes = BTreeMap::<_, Vec<&str>>::new();
    for group in groups {
        let labels = group.labels.iter().map(|(key, value)| format!("{key}={value}")).join(" ");
        let labels = (!labels.is_empty()).then_some(("label", labels));
        let quoted = |reason: &String| reason.replace(char::is_control, " ").replace('\'', r"'\''");
        let drain = group.drain.as_ref().map(|reason| ("annotate", format!("'{}={}'", nodes::DRAIN, quoted(reason))));
        for change in labels.into_iter().chain(drain) {
            changes.entry(change).or_default().extend(group.names.iter().map(String::as_str));
        }
    }
    let mut commands = String::new();
    for ((verb, change), names) in changes {
        for names in names.chunks(NODES_IN_A_COMMAND) {
            commands += &format!("kubectl {verb} --overwrite node {} {change}\n", names.join(" "));
        }
    }
    commands
}

/// An entry of the `nodes.toml` that `hpcq simulate --site` reads.
fn node_group(group: &NodeGroup) -> String {
    let NodeGroup { sockets, cores_per_socket, threads_per_core, gpus, .. } = *group;
    // Without RealMemory, a GiB for each core stands in.
    let megabytes = group.megabytes.unwrap_or((u64::from(sockets) * u64::from(cores_per_socket)).saturating_mul(1024));
    format!(
        "[[nodes]]\nnames = {:?}\nsockets = {sockets}\ncoresPerSocket = {cores_per_socket}\n\
         threadsPerCore = {threads_per_core}\nmemory = {:?}\ngpus = {gpus}\nlabels = {{{}}}\n",
        hostlist::compress(&group.names),
        memory::quantity(megabytes),
        group.labels.iter().map(|(key, value)| format!("{key:?} = {value:?}")).join(", "),
    )
}

fn write(directory: &Path, files: &[(&str, String)]) -> Result<()> {
    fs::create_dir_all(directory)?;
    for (name, _) in files {
        ensure!(!directory.join(name).exists(), "it has a {name} already; name a new directory");
    }
    Ok(files.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?)
}
