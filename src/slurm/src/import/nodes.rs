//! Nodes and their generic resources. hpcq finds the hardware by itself, so what is left to say is labels.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::hostlist::MAX_NAMES;
use hpcq_types::text::excerpt;
use itertools::Itertools;
use serde_json::{Value, json};

use super::names::is_label;
use super::output::{Error, Notes, put};
use super::record::{Pair, Record, with_defaults};

const FEATURE: &str = "feature.hpcq.io/";
const GRES: &str = "gres.hpcq.io/";
const GPU_TYPE: &str = "hpcq.io/gpu-type";

/// Nodes that are alike. Every name and label is one that Kubernetes allows.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeGroup {
    pub names: Vec<String>,
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
    pub megabytes: Option<u64>,
    pub gpus: u32,
    pub labels: BTreeMap<String, String>,
    /// Why they take no jobs.
    pub drain: Option<String>,
}

#[derive(Default)]
pub(super) struct Nodes {
    /// By Slurm's name. Each is a group of one, under its host's name.
    pub all: BTreeMap<String, NodeGroup>,
    sets: BTreeMap<String, Vec<String>>,
    /// Each generic resource as a Partition's `genericResources` has it, with the nodes that have it.
    generic: BTreeMap<String, (Value, BTreeSet<String>)>,
}

pub(super) fn read(lines: Vec<Record>, gres_lines: Vec<Record>, notes: &mut Notes) -> Result<Nodes, Error> {
    let mut nodes = Nodes::default();
    let (lines, others): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.kind() == "nodename");
    for (name, line) in with_defaults(lines, "NodeName") {
        nodes.add(&name, line, notes)?;
    }
    for mut line in others {
        if let Some(name) = line.take("NodeSet") {
            let mut members = line.take("Nodes").map_or(Ok(Vec::new()), |list| nodes.select(&list))?;
            if let Some(label) = line.take("Feature").map(|feature| format!("{FEATURE}{}", feature.value)) {
                let with_feature = nodes.all.iter().filter(|(_, node)| node.labels.contains_key(&label));
                members.extend(with_feature.map(|(name, _)| name.clone()));
            }
            nodes.sets.insert(name.value.to_ascii_lowercase(), members);
        } else if let Some(list) = line.take("DownNodes") {
            let reason = drain(&mut line, true, notes);
            nodes.change(&nodes.select(&list)?, |node| node.drain.clone_from(&reason));
        }
        line.finish(notes);
    }
    gres_lines.into_iter().try_for_each(|line| nodes.add_devices(line, notes))?;
    Ok(nodes)
}

impl Nodes {
    /// Reads a list of nodes and sets of them, or `ALL`.
    pub fn select(&self, list: &Pair) -> Result<Vec<String>, Error> {
        let mut names = BTreeSet::new();
        for name in BTreeSet::from_iter(list.hosts()?) {
            match self.sets.get(&name) {
                _ if self.all.contains_key(&name) => drop(names.insert(name)),
                Some(members) => names.extend(members.iter().cloned()),
                None if name == "all" => names.extend(self.all.keys().cloned()),
                None => return Err(list.error(format!("no NodeName or NodeSet line has {name}"))),
            }
        }
        Ok(names.into_iter().collect())
    }

    pub fn change(&mut self, names: &[String], change: impl Fn(&mut NodeGroup)) {
        for name in names {
            self.all.get_mut(name).into_iter().for_each(&change);
        }
    }

    /// The generic resources that any of these nodes has.
    pub fn generic_resources(&self, names: &[String]) -> Vec<Value> {
        let held = self.generic.values().filter(|(_, holders)| names.iter().any(|name| holders.contains(name)));
        held.map(|(resource, _)| resource.clone()).collect()
    }

    pub fn into_groups(self) -> Vec<NodeGroup> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for mut node in self.all.into_values() {
            let mut names = std::mem::take(&mut node.names);
            groups.entry(node).or_default().append(&mut names);
        }
        groups.into_iter().map(|(node, names)| NodeGroup { names, ..node }).sorted().collect()
    }

    fn add(&mut self, list: &Pair, mut line: Record, notes: &mut Notes) -> Result<(), Error> {
        let names = list.hosts()?;
        let hosts = line.take("NodeHostname").map_or(Ok(names.clone()), |hosts| hosts.hosts())?;
        if hosts.len() != names.len() {
            return Err(list.error("NodeHostname must have one name for each node"));
        } else if self.all.len() + names.len() > MAX_NAMES {
            return Err(list.error(format!("there are more than {MAX_NAMES} nodes")));
        }
        let mut node = hardware(&mut line)?;
        node.drain = drain(&mut line, false, notes);
        if let Some(features) = line.take("Features|Feature") {
            for feature in features.items() {
                if is_label(feature) {
                    node.labels.insert(format!("{FEATURE}{feature}"), "true".to_owned());
                } else {
                    features.skip(notes, feature);
                }
            }
        }
        let system_cores = line.number("CoreSpecCount")?.filter(|count| *count > 0);
        node.labels.extend(system_cores.map(|count| ("hpcq.io/system-cores".to_owned(), count.to_string())));
        node.labels.extend(cpu_bind(&mut line)?.map(|binding| ("hpcq.io/cpu-bind".to_owned(), binding)));
        if let Some(gres) = line.take("Gres") {
            gres.items().try_for_each(|item| self.add_gres(&gres, item, &names, &mut node, notes))?;
        }
        line.take("NodeAddr|BcastAddr|Port");
        line.finish(notes);
        for (name, host) in names.into_iter().zip(hosts) {
            if !is_label(&host) {
                return Err(list.error(format!("{:?} is not a host's name", excerpt(&host))));
            } else if self.all.insert(name.clone(), NodeGroup { names: vec![host], ..node.clone() }).is_some() {
                return Err(list.error(format!("{name} is defined twice")));
            }
        }
        Ok(())
    }

    /// `name[:type][:no_consume][:count]`
    fn add_gres(
        &mut self,
        pair: &Pair,
        item: &str,
        names: &[String],
        node: &mut NodeGroup,
        notes: &mut Notes,
    ) -> Result<(), Error> {
        let mut parts: Vec<_> = item.split('(').next().unwrap_or(item).split(':').collect();
        let consumed = parts.extract_if(.., |part| part.eq_ignore_ascii_case("no_consume")).count() == 0;
        let is_count = |part: &str| part.trim_end_matches(|unit| "KMGTPkmgtp".contains(unit)).parse::<u32>().is_ok();
        let (name, model, count) = match *parts {
            [name] => (name, None, "1"),
            [name, count] if is_count(count) => (name, None, count),
            [name, model] => (name, Some(model), "1"),
            [name, model, count] if is_count(count) => (name, Some(model), count),
            _ => return Err(pair.error("write each as NAME[:TYPE][:no_consume][:COUNT], such as gpu:v100:4")),
        };
        let name = name.to_ascii_lowercase();
        let key = model.map_or(name.clone(), |model| format!("{name}.{model}"));
        if !is_label(&key) || !is_label(count) || name.contains('.') || model.is_some_and(|model| !is_label(model)) {
            pair.skip(notes, item);
        } else if name == "gpu" {
            node.gpus = node.gpus.saturating_add(count.parse().map_err(|_| pair.error("a count of GPUs has no unit"))?);
            if let Some(model) = model
                && node.labels.entry(GPU_TYPE.to_owned()).or_insert_with(|| model.to_owned()) != model
            {
                pair.note(notes, "has several types of GPU, and the node's label names only the first");
            }
        } else {
            let mut resource = json!({"name": name});
            if ["mps", "shard"].contains(&name.as_str()) {
                resource["sharesGpu"] = true.into();
                pair.note(notes, "needs hpcq's device plugin, with the chart's agent.devicePlugin.sharesPerGpu set");
            } else {
                put(&mut resource, "consumed", (!consumed).then_some(false));
                node.labels.insert(format!("{GRES}{key}"), count.to_ascii_uppercase());
            }
            let (declared, holders) = self.generic.entry(name).or_default();
            *declared = resource;
            holders.extend(names.iter().cloned());
        }
        Ok(())
    }

    /// A line of gres.conf. The agent finds which cores and links a GPU has, so only its type is needed.
    fn add_devices(&mut self, mut line: Record, notes: &mut Notes) -> Result<(), Error> {
        // One gres.conf often serves several clusters, so it may name nodes that this one lacks.
        let names =
            line.take("NodeName").map_or_else(|| Ok(self.all.keys().cloned().collect()), |list| list.hosts())?;
        let (name, model, file) = (line.take("Name"), line.take("Type"), line.take("File|Files|MultipleFiles"));
        match (name, model, file) {
            (Some(name), Some(model), _) if name.is(&["gpu"]) && is_label(&model.value) => {
                self.change(&names, |node| {
                    if node.gpus > 0 {
                        node.labels.entry(GPU_TYPE.to_owned()).or_insert_with(|| model.value.clone());
                    }
                })
            }
            (Some(name), _, Some(_)) if !name.is(&["gpu", "mps", "shard"]) => {
                let advice = "to give jobs its devices, name a device plugin's resource in genericResources";
                name.note(notes, &format!("is only counted; {advice}"));
            }
            _ => {}
        }
        line.take("AutoDetect|Cores|CPUs|Count|Flags|Links");
        line.finish(notes);
        Ok(())
    }
}

fn hardware(line: &mut Record) -> Result<NodeGroup, Error> {
    let mut count = |keys| Ok::<_, Error>(line.number(keys)?.filter(|count| *count > 0));
    let (cpus, boards, per_board) = (count("CPUs|Procs")?, count("Boards")?, count("SocketsPerBoard")?);
    let (sockets, cores, threads) =
        (count("Sockets")?, count("CoresPerSocket")?, count("ThreadsPerCore")?.unwrap_or(1));
    let sockets = per_board.map(|each| each.saturating_mul(boards.unwrap_or(1))).or(sockets);
    let all_cores = (cpus.unwrap_or(1) / threads).max(1);
    let cores_per_socket = cores.unwrap_or((all_cores / sockets.unwrap_or(1)).max(1));
    Ok(NodeGroup {
        sockets: sockets.unwrap_or((all_cores / cores_per_socket).max(1)),
        cores_per_socket,
        threads_per_core: threads,
        megabytes: line.take("RealMemory").map_or(Ok(None), |pair| pair.memory())?,
        ..NodeGroup::default()
    })
}

fn drain(line: &mut Record, is_down: bool, notes: &mut Notes) -> Option<String> {
    let (state, reason) = (line.take("State"), line.take("Reason"));
    if let Some(state) = state.as_ref().filter(|state| state.is(&["cloud", "future"])) {
        state.note(notes, "is not carried over: a node is used once it joins the cluster");
    }
    let drained = state.map_or(is_down, |state| state.is(&["down", "drain", "fail", "failing"]));
    drained.then(|| reason.map_or_else(|| "down in slurm.conf".to_owned(), |reason| reason.value))
}

pub(super) fn cpu_bind(line: &mut Record) -> Result<Option<String>, Error> {
    let Some(pair) = line.take("CpuBind") else { return Ok(None) };
    match pair.value.to_ascii_lowercase().as_str() {
        unit @ ("board" | "socket" | "ldom" | "core" | "thread") => Ok(Some(format!("{unit}s"))),
        "none" => Ok(Some("none".to_owned())),
        "off" => Ok(None),
        _ => Err(pair.error("write none, socket, ldom, core or thread")),
    }
}
