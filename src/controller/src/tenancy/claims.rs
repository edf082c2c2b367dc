//! Where a job's claims let it run. A pod that names its node skips kube-scheduler, whose work this otherwise is.

use std::collections::{BTreeMap, HashMap};

use hpcq_sched::Node;
use hpcq_types::{Name, NodeRange, Request, Requirement, Selector};

use super::{Blocked, Mount};
use crate::observe::storage::{ClaimView, ClassView, HOSTNAME_LABEL, VolumeView};

#[derive(Default)]
pub struct Storage {
    /// By namespace, then by name.
    claims: HashMap<Name, HashMap<String, ClaimView>>,
    claim_names: HashMap<String, (Name, String)>,
    pub volumes: BTreeMap<String, VolumeView>,
    pub classes: HashMap<String, ClassView>,
}

/// What a job's user and volumes add to its request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restrictions {
    pub blocked: Option<Blocked>,
    pub node_filters: Vec<Vec<Selector>>,
    pub one_node: bool,
}

/// What makes a late-binding claim bind.
#[derive(Debug, PartialEq)]
pub enum Binding<'a> {
    /// Its provisioner is told the node.
    Provision,
    Volume(&'a VolumeView),
}

impl Restrictions {
    pub fn apply(&self, request: &mut Request) {
        request.node_filters.clone_from(&self.node_filters);
        if self.one_node {
            request.nodes = Some(NodeRange { min: 1, max: 1 });
        }
    }
}

impl Storage {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&ClaimView> {
        self.claims.get(namespace)?.get(name)
    }

    pub fn claims_of(&self, namespace: &str) -> impl Iterator<Item = &ClaimView> {
        self.claims.get(namespace).into_iter().flat_map(HashMap::values)
    }

    pub fn claim_by_uid(&mut self, uid: &str) -> Option<&mut ClaimView> {
        let (namespace, name) = self.claim_names.get(uid)?;
        self.claims.get_mut(namespace)?.get_mut(name).filter(|claim| claim.uid == uid)
    }

    pub fn see_claim(&mut self, claim: ClaimView) {
        self.claim_names.insert(claim.uid.clone(), (claim.namespace.clone(), claim.name.clone()));
        self.claims.entry(claim.namespace.clone()).or_default().insert(claim.name.clone(), claim);
    }

    /// Returns its namespace.
    pub fn forget_claim(&mut self, uid: &str) -> Option<Name> {
        let (namespace, _) = self.claim_names.remove(uid)?;
        let claims = self.claims.get_mut(&namespace)?;
        claims.retain(|_, claim| claim.uid != uid);
        if claims.is_empty() {
            self.claims.remove(&namespace);
        }
        Some(namespace)
    }

    /// Adds what one mount calls for. `holder` is the node where a job of the user has that claim mounted.
    pub fn restrict<'n>(
        &self,
        restrictions: &mut Restrictions,
        (user, request): (&str, &Request),
        mount: &Mount,
        holder: impl FnOnce(&ClaimView) -> Option<&'n Node>,
    ) -> Result<(), Blocked> {
        let Some(name) = mount.claim() else { return Ok(()) };
        let Some(claim) = self.claim(user, name).filter(|claim| !claim.deleting) else {
            if mount.provision.is_some() {
                let message = format!("claim {name} is being made; if this lasts, tell an administrator");
                return Err(Blocked("ClaimNotBound", message));
            }
            let by_administrator = format!("an administrator can make it with `hpcq user add {user}`");
            let remedy = if mount.granted { &by_administrator } else { "create it" };
            return Err(Blocked("ClaimNotFound", format!("it mounts claim {name}, which does not exist; {remedy}")));
        };
        let mut filters = vec![self.reach(claim)?];
        if claim.is_for_one_node() {
            if needs_several_nodes(request) {
                let message =
                    format!("claim {name} can be mounted on one node only; ask for one, or use a ReadWriteMany claim");
                return Err(Blocked("InvalidMount", message));
            }
            restrictions.one_node = true;
            let holder = holder(claim);
            if holder.is_some() && claim.modes.iter().any(|mode| mode == "ReadWriteOncePod") {
                let message = format!("claim {name} takes one pod at a time; wait for the job that has it");
                return Err(Blocked("ClaimInUse", message));
            }
            let only = |host: &String| Selector(vec![Requirement::In(HOSTNAME_LABEL.into(), vec![host.clone()])]);
            filters.extend(holder.and_then(|node| node.labels.get(HOSTNAME_LABEL)).map(|host| vec![only(host)]));
        }
        for filter in filters {
            if !filter.is_empty() && !restrictions.node_filters.contains(&filter) {
                restrictions.node_filters.push(filter);
            }
        }
        Ok(())
    }

    /// The nodes that can mount the claim, once it is bound. None listed is all.
    fn reach(&self, claim: &ClaimView) -> Result<Vec<Selector>, Blocked> {
        let unbound = |cause: &str| {
            let name = &claim.name;
            Blocked("ClaimNotBound", format!("claim {name} has no volume{cause}; see `kubectl describe pvc {name}`"))
        };
        let class = self.late_class(claim);
        if let Some(volume) = self.volume_of(claim).filter(|_| claim.bound || class.is_some()) {
            return Ok(volume.nodes.clone());
        }
        let class = class.ok_or_else(|| unbound(" yet"))?;
        let mut reaches: Vec<_> =
            self.volumes.values().filter(|volume| volume.suits(claim)).map(|volume| &volume.nodes).collect();
        reaches.extend(class.provisions.then_some(&class.nodes));
        match reaches.iter().any(|nodes| nodes.is_empty()) {
            _ if reaches.is_empty() => Err(unbound(", and no free one suits it")),
            true => Ok(Vec::new()),
            false => Ok(reaches.into_iter().flatten().cloned().collect()),
        }
    }

    pub fn keeps_owners(&self, claim: &ClaimView) -> bool {
        self.volume_of(claim).is_some_and(|volume| volume.keeps_owners)
    }

    fn volume_of(&self, claim: &ClaimView) -> Option<&VolumeView> {
        match &claim.volume {
            Some(name) => self.volumes.get(name).filter(|volume| volume.is_meant_for(claim)),
            None => self.volumes.values().find(|volume| volume.available && volume.is_meant_for(claim)),
        }
    }

    fn late_class(&self, claim: &ClaimView) -> Option<&ClassView> {
        self.classes.get(claim.class.as_ref()?).filter(|class| class.binds_late && claim.volume.is_none())
    }

    /// What is still to do for a claim whose first consumer is on `node`. The smallest free volume goes first.
    pub fn binding(&self, claim: &ClaimView, node: &Node) -> Option<Binding<'_>> {
        let class =
            self.late_class(claim).filter(|_| claim.selected_node.is_none() && self.volume_of(claim).is_none())?;
        let reaches = |nodes: &[Selector]| nodes.is_empty() || nodes.iter().any(|nodes| nodes.matches(&node.labels));
        let free = self.volumes.values().filter(|volume| volume.suits(claim) && reaches(&volume.nodes));
        free.min_by_key(|volume| volume.bytes).map(Binding::Volume).or(class.provisions.then_some(Binding::Provision))
    }
}

fn needs_several_nodes(request: &Request) -> bool {
    let spills = request.tasks.zip(request.tasks_per_node).is_some_and(|(tasks, each)| tasks > each);
    let named = request.nodes.is_some_and(|nodes| nodes.min > 1) || request.required_nodes.len() > 1;
    spills || named || !request.components.is_empty()
}
