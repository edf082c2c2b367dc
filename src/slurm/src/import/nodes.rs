//! Nodes and their generic resources. hpcq finds the hardware by itself, so what is left to say is labels.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use hpcq_types::hostlist::MAX_NAMES;
use hpcq_types::text::excerpt;
use hpcq_types::{FEATURE_LABEL_PREFIX, GRES_LABEL_PREFIX};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::keys::names::is_label;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::objects::Objects;
use crate::keys::record::{Pair, Record, with_defaults};
use crate::keys::spec::put;
use crate::keys::table;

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

/// Nodes are known by their places in `all`, since a thousand partitions may each have all of them.
#[derive(Default)]
pub(super) struct Nodes {
    /// Each is a group of one, under its host's name.
    pub all: Vec<NodeGroup>,
    /// By Slurm's name.
    places: HashMap<String, usize>,
    sets: BTreeMap<String, Vec<usize>>,
    /// The lists that have been read, by their text.
    selected: HashMap<String, Rc<[usize]>>,
    /// Each generic resource as a Partition's `genericResources` has it, with the nodes that have it, in order.
    generic: BTreeMap<String, (Value, Vec<usize>)>,
    /// Partitions' labels, by the nodes that get them.
    partition_labels: BTreeMap<Rc<[usize]>, Vec<String>>,
}

pub(super) fn read(lines: Vec<Record>, gres_lines: Vec<Record>, notes: &mut Notes) -> Result<Nodes, Error> {
    let mut nodes = Nodes::default();
    let (lines, others): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.kind() == "nodename");
    for (name, line) in with_defaults(lines, "NodeName") {
        nodes.add(&name, line, notes)?;
    }
    for mut line in others {
        if let Some(name) = line.take("NodeSet") {
            let mut members =
                line.take("Nodes").map(|list| nodes.select(&list)).transpose()?.unwrap_or_default().to_vec();
            if let Some(label) = line.take("Feature").map(|feature| format!("{FEATURE_LABEL_PREFIX}{}", feature.value))
            {
                members.extend(nodes.all.iter().positions(|node| node.labels.contains_key(&label)));
            }
            nodes.sets.insert(name.value.to_ascii_lowercase(), members);
            nodes.selected.clear();
        } else if let Some(list) = line.take("DownNodes") {
            let reason = drain(&mut line, true, notes);
            nodes.select(&list)?.iter().for_each(|place| nodes.all[*place].drain.clone_from(&reason));
        }
        line.finish(notes, Effect::Dropped);
    }
    gres_lines.into_iter().try_for_each(|line| nodes.add_devices(line, notes))?;
    Ok(nodes)
}

impl Nodes {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// Reads a list of nodes and sets of them, or `ALL`. The answer is in order.
    pub fn select(&mut self, list: &Pair) -> Result<Rc<[usize]>, Error> {
        if let Some(known) = self.selected.get(&list.value) {
            return Ok(known.clone());
        }
        let mut is_chosen = vec![false; self.all.len()];
        for name in list.hosts()? {
            match (self.find(&name), self.sets.get(&name)) {
                (Some(place), _) => is_chosen[place] = true,
                (None, Some(members)) => members.iter().for_each(|place| is_chosen[*place] = true),
                (None, None) if name == "all" => is_chosen.fill(true),
                (None, None) => return Err(list.error(format!("no NodeName or NodeSet line has {name}"))),
            }
        }
        let places: Rc<[usize]> = is_chosen.into_iter().positions(|is_chosen| is_chosen).collect();
        self.selected.insert(list.value.clone(), places.clone());
        Ok(places)
    }

    pub fn hosts(&self, places: &[usize]) -> Vec<&String> {
        places.iter().flat_map(|place| &self.all[*place].names).sorted().collect()
    }

    pub fn label_partition(&mut self, places: Rc<[usize]>, label: String) {
        self.partition_labels.entry(places).or_default().push(label);
    }

    /// The generic resources that any of these nodes has.
    pub fn generic_resources(&self, places: &[usize]) -> Vec<Value> {
        let is_held = |holders: &[usize]| holders.iter().any(|place| places.binary_search(place).is_ok());
        self.generic.values().filter(|(_, holders)| is_held(holders)).map(|(resource, _)| resource.clone()).collect()
    }

    pub fn into_groups(self) -> Vec<NodeGroup> {
        let (lists, labels): (Vec<_>, Vec<_>) = self.partition_labels.into_iter().unzip();
        let mut memberships = vec![Vec::new(); self.all.len()];
        for (list, places) in lists.iter().enumerate() {
            places.iter().for_each(|place| memberships[*place].push(list));
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (mut node, lists) in self.all.into_iter().zip(memberships) {
            let mut names = std::mem::take(&mut node.names);
            groups.entry((node, lists)).or_default().append(&mut names);
        }
        let finish = |((mut node, lists), mut names): ((NodeGroup, Vec<usize>), Vec<String>)| {
            node.labels
                .extend(lists.iter().flat_map(|list| &labels[*list]).map(|key| (key.clone(), "true".to_owned())));
            names.sort();
            NodeGroup { names, ..node }
        };
        groups.into_iter().map(finish).sorted().collect()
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
        let mut metadata = json!({});
        table::apply(&table::NODE, &mut line, &mut metadata, &Objects::default(), notes)?;
        node.labels = serde_json::from_value(metadata["labels"].take()).unwrap_or_default();
        if let Some(gres) = line.take("Gres") {
            gres.items().try_for_each(|item| self.add_gres(&gres, item, names.len(), &mut node, notes))?;
        }
        line.take("NodeAddr|BcastAddr|Port");
        if let Some(pair) = line.take("MemSpecLimit").filter(|pair| !pair.is(&["0"])) {
            pair.add(notes, Effect::Loosens, "keep that memory back with the kubelet's systemReserved");
        }
        if let Some(pair) = line.take("CpuSpecList") {
            pair.add(notes, Effect::Loosens, "give their number as CoreSpecCount");
        }
        line.finish(notes, Effect::Dropped);
        for (name, host) in names.into_iter().zip(hosts) {
            if !is_label(&host) {
                return Err(list.error(format!("{:?} is not a host's name", excerpt(&host))));
            } else if self.places.insert(name.clone(), self.all.len()).is_some() {
                return Err(list.error(format!("{name} is defined twice")));
            }
            self.all.push(NodeGroup { names: vec![host], ..node.clone() });
        }
        Ok(())
    }

    /// `name[:type][:no_consume][:count]`, for so many nodes that are about to be added.
    fn add_gres(
        &mut self,
        pair: &Pair,
        item: &str,
        added: usize,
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
                pair.add(
                    notes,
                    Effect::Loosens,
                    "a node has one type of GPU, so all would have the first's price and limits",
                );
            }
        } else {
            let mut resource = json!({"name": name});
            if ["mps", "shard"].contains(&name.as_str()) {
                resource["sharesGpu"] = true.into();
                pair.note(notes, "needs hpcq's device plugin, with the chart's agent.devicePlugin.sharesPerGpu set");
            } else {
                put(&mut resource, "consumed", (!consumed).then_some(false));
                node.labels.insert(format!("{GRES_LABEL_PREFIX}{key}"), count.to_ascii_uppercase());
            }
            let (declared, holders) = self.generic.entry(name).or_default();
            *declared = resource;
            holders.extend(self.all.len()..self.all.len() + added);
        }
        Ok(())
    }

    /// A line of gres.conf. The agent finds which cores and links a GPU has, so only its type is needed.
    fn add_devices(&mut self, mut line: Record, notes: &mut Notes) -> Result<(), Error> {
        // One gres.conf often serves several clusters, so it may name nodes that this one lacks.
        let places: Vec<_> = match line.take("NodeName") {
            Some(list) => list.hosts()?.iter().filter_map(|name| self.find(name)).collect(),
            None => (0..self.all.len()).collect(),
        };
        let (name, model, file) = (line.take("Name"), line.take("Type"), line.take("File|Files|MultipleFiles"));
        match (name, model, file) {
            (Some(name), Some(model), _) if name.is(&["gpu"]) && is_label(&model.value) => {
                for place in places {
                    let node = &mut self.all[place];
                    if node.gpus > 0 {
                        node.labels.entry(GPU_TYPE.to_owned()).or_insert_with(|| model.value.clone());
                    }
                }
            }
            (Some(name), _, Some(_)) if !name.is(&["gpu", "mps", "shard"]) => {
                let advice = "to give jobs its devices, name a device plugin's resource in genericResources";
                name.note(notes, &format!("is only counted; {advice}"));
            }
            _ => {}
        }
        line.take("AutoDetect|Cores|CPUs|Count|Flags|Links");
        line.finish(notes, Effect::Dropped);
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
        state.add(notes, Effect::Dropped, "a node is used once it joins the cluster");
    }
    let drained = state.map_or(is_down, |state| state.is(&["down", "drain", "fail", "failing"]));
    drained.then(|| reason.map_or_else(|| "down in slurm.conf".to_owned(), |reason| reason.value))
}
