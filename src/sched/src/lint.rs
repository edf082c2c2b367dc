//! Administrators' likely mistakes: objects that are valid on their own, and do not do what they seem to.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_types::{Account, Name, Partition, Qos, Reservation, WEIGHT_LABEL, short_name, time};
use itertools::Itertools;

use crate::catalog::{Catalog, Named, find};
use crate::cluster::{covers, untolerated};
use crate::model::{Node, Snapshot};
use crate::reason::some_of;

/// Something about one object that is probably not meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Concern {
    /// `Partition`, `QOS`, `Account` or `Reservation`.
    pub kind: &'static str,
    pub name: Name,
    /// Says what happens instead.
    pub message: String,
}

/// In order of kind, as listed in [`Concern::kind`], and then of name.
pub fn lint(snapshot: &Snapshot) -> Vec<Concern> {
    let partitions = each("Partition", &snapshot.partitions, |it| partition(snapshot, it));
    let qoses = each("QOS", &snapshot.qoses, |it| qos(snapshot, it));
    let mut first_defaults = BTreeMap::new();
    for account in snapshot.accounts.values().rev() {
        first_defaults
            .extend(account.members.iter().filter(|(_, it)| it.default).map(|(user, _)| (user, &account.name)));
    }
    let accounts = each("Account", &snapshot.accounts, |it| account(snapshot, it, &first_defaults));
    let reservations = each("Reservation", &snapshot.reservations, |it| reservation(snapshot, it));
    [partitions, qoses, accounts, reservations].concat()
}

fn each<T: Named>(kind: &'static str, objects: &BTreeMap<Name, T>, check: impl Fn(&T) -> Vec<String>) -> Vec<Concern> {
    let (mut concerns, mut slurm_names) = (Vec::new(), BTreeMap::new());
    for (name, object) in objects {
        let shadowed = object.names().1.and_then(|alias| {
            let first = *slurm_names.entry(alias).or_insert(name);
            let winner = if objects.contains_key(alias) { alias } else { first };
            (winner != name)
                .then(|| format!("slurmName {alias} also names {} {winner}, so a job that gives it gets that", T::KIND))
        });
        let messages = shadowed.into_iter().chain(check(object));
        concerns.extend(messages.map(|message| Concern { kind, name: name.clone(), message }));
    }
    concerns
}

fn absent<'a, T: Named>(
    objects: &BTreeMap<Name, T>,
    references: impl IntoIterator<Item = &'a Name>,
    role: &str,
    effect: &str,
) -> Vec<String> {
    let absent = references.into_iter().filter(|reference| find(objects, reference).is_err()).unique();
    absent.map(|name| format!("{} {name}, {role}, does not exist, so {effect}", T::KIND)).collect()
}

fn unknown_accounts<'a>(snapshot: &Snapshot, listed: impl IntoIterator<Item = &'a Name>) -> Vec<String> {
    absent(&snapshot.accounts, listed, "which it allows", "that entry admits nobody")
}

fn partition(snapshot: &Snapshot, partition: &Partition) -> Vec<String> {
    let (qoses, defaults) = (&snapshot.qoses, &partition.defaults);
    let mut messages = [
        absent(qoses, &defaults.qos, "its default", "jobs that name no QOS wait"),
        absent(qoses, &partition.qos, "its qos", "its jobs wait"),
        absent(&snapshot.partitions, &partition.interactive_twin, "its interactivePartition", "interactive jobs wait"),
        absent(qoses, partition.allowed_qoses.iter().flatten(), "which it allows", "that entry admits no job"),
        unknown_accounts(snapshot, partition.access.accounts.iter().flatten()),
    ]
    .concat();
    let first_default = snapshot.partitions.values().find(|other| other.default).map(|first| &first.name);
    if let Some(first) = first_default.filter(|first| partition.default && **first != partition.name) {
        messages
            .push(format!("partition {first} is a default too and is first by name, so jobs that name none go there"));
    }
    if let Some((time, most)) = defaults.time.zip(partition.job_limits.max_time).filter(|(time, most)| time > most) {
        let (time, most) = (time::format(time.0), time::format(most.0));
        messages.push(format!("its default time, {time}, is above its maximum, so jobs that give none get {most}"));
    }
    let nodes: Vec<_> = snapshot.nodes.values().filter(|node| partition.selector.matches(&node.labels)).collect();
    messages.extend(no_usable_node(&nodes, partition));
    let is_misweighed = |node: &&&Node| node.labels.get(WEIGHT_LABEL).is_some_and(|it| it.parse::<u32>().is_err());
    if let Some(Node { name, .. }) = nodes.iter().find(is_misweighed) {
        messages.push(format!("the label {WEIGHT_LABEL} of node {name} is not a whole number, so its weight is 1"));
    }
    let levels = &snapshot.settings.topology_labels;
    if let Some(level) = defaults.locality.level.as_ref().filter(|level| !levels.contains(level)) {
        messages.push(format!("its default locality.level, {level}, is not in topologyLabels, so its jobs wait"));
    }
    if !nodes.is_empty() {
        messages.extend(lacking_hardware(&nodes, partition));
    }
    messages
}

fn no_usable_node(nodes: &[&Node], partition: &Partition) -> Option<String> {
    let Some(Node { name, .. }) = nodes.first() else { return Some("it selects no node, so its jobs wait".into()) };
    let taint = nodes.iter().map(|node| untolerated(node, partition)).collect::<Option<Vec<_>>>()?[0];
    Some(format!(
        "each of its nodes has a taint that it does not tolerate, such as {taint} on {name}, so its jobs wait"
    ))
}

fn lacking_hardware(nodes: &[&Node], partition: &Partition) -> Vec<String> {
    let (defaults, mut messages) = (&partition.defaults, Vec::new());
    let runs_image = |node: &&Node| defaults.architectures.iter().any(|name| Some(&**name) == node.architecture());
    if !defaults.architectures.is_empty() && !nodes.iter().any(runs_image) {
        messages.push("none of its nodes is of defaults.architectures, so jobs with no image of their own wait".into());
    }
    // Nodes without GPUs are no mistake, so only a resource that was spelled out is looked for.
    let gpus = Some(&partition.gpu_resource).filter(|name| !["", "nvidia.com/gpu"].contains(&&***name));
    let generic = partition.generic_resources.iter().flat_map(|generic| &generic.resource);
    let offers = |node: &Node, name: &Name| {
        let mut reported = node.report.iter().flat_map(|report| &report.gpus);
        node.allocatable.devices.contains_key(name) || reported.any(|gpu| gpu.gpu.resource == *name)
    };
    let named = gpus.into_iter().chain(generic).chain(partition.pod_resources.keys()).unique();
    let lacking = named.filter(|name| !nodes.iter().any(|node| offers(node, name)));
    messages.extend(lacking.map(|name| format!("none of its nodes offers {name}, so jobs that need it wait")));
    messages
}

fn qos(snapshot: &Snapshot, qos: &Qos) -> Vec<String> {
    let victims = absent(&snapshot.qoses, &qos.preempts, "which it preempts", "that entry preempts nothing");
    [unknown_accounts(snapshot, qos.access.accounts.iter().flatten()), victims].concat()
}

/// `first_defaults` has, for each user, the first account that their own entry marks as their default.
fn account(snapshot: &Snapshot, account: &Account, first_defaults: &BTreeMap<&Name, &Name>) -> Vec<String> {
    let catalog = Catalog(snapshot);
    let mut messages =
        absent(&snapshot.accounts, &account.parent, "its parent", "fair share counts it as a top-level account");
    let above = std::iter::successors(catalog.parent(account), |child| catalog.parent(child));
    if above.take(snapshot.accounts.len()).any(|above| above.name == account.name) {
        messages.push("its parents lead back to itself, so fair share counts it as a top-level account".to_owned());
    }
    let (members, partitions) = (|| account.members.values(), &snapshot.partitions);
    let entries = || members().flat_map(|member| &member.partitions);
    let defaults =
        members().map(|it| &it.default_qos).chain(entries().map(|it| &it.default_qos)).chain([&account.default_qos]);
    messages.extend(absent(&snapshot.qoses, defaults.flatten(), "a defaultQos", "jobs that would get it wait"));
    let grants = members().map(|it| &it.qoses).chain(entries().map(|it| &it.qoses)).chain([&account.qoses]);
    messages.extend(absent(
        &snapshot.qoses,
        grants.flatten().map(|(name, _)| name),
        "in qoses",
        "that entry does nothing",
    ));
    let named =
        members().flat_map(|it| it.allowed_partitions.iter().flatten()).chain(entries().map(|it| &it.partition));
    messages.extend(absent(partitions, named, "which a user's entry names", "that entry applies to no job"));
    for (user, _) in account.members.iter().filter(|(_, member)| member.default) {
        if let Some(first) = first_defaults.get(user).filter(|first| ***first != account.name) {
            messages.push(format!("account {first} is the default of {user} too and is first by name, so it wins"));
        }
    }
    messages
}

fn reservation(snapshot: &Snapshot, reservation: &Reservation) -> Vec<String> {
    let mut messages = unknown_accounts(snapshot, &reservation.accounts);
    if let Some(listed) = &reservation.nodes {
        let known: BTreeSet<&str> = snapshot.nodes.keys().flat_map(|name| [&**name, short_name(name)]).collect();
        let unknown: Vec<_> = listed.iter().filter(|name| !known.contains(&***name)).collect();
        if !unknown.is_empty() {
            messages.push(format!("no node is named {}, so it holds fewer nodes than it lists", some_of(&unknown)));
        }
    }
    if let Some(count) = &reservation.count {
        messages.extend(absent(&snapshot.partitions, &count.partition, "which it chooses from", "it has no node"));
        if reservation.next_occurrence(snapshot.now).is_some() {
            messages.extend(crate::reserve::shortfall(snapshot, count));
        }
    } else if !snapshot.nodes.values().any(|node| covers(reservation, node)) {
        messages.push("it covers no node, so it sets nothing aside and jobs that name it wait".to_owned());
    }
    messages
}
