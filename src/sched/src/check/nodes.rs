//! A claim's nodes are ones that its job may use, at a time when it may use them.

use std::collections::BTreeSet;

use hpcq_types::{Name, Requirement, Reservation, Selector, Share, Taint, Toleration, short_name};

use super::terms::lists_account;
use super::{Claim, Findings, Rule, Verdict, means, require};
use crate::model::{Gpu, Node, NodeState, Snapshot};

pub(super) fn check(snapshot: &Snapshot, claims: &[Claim], found: &mut Findings) {
    for claim in claims {
        found.note(claim, Rule::Node, suitable(snapshot, claim));
        found.note(claim, Rule::Reservation, reservation_is_right(snapshot, claim));
    }
    for reservation in snapshot
        .reservations
        .values()
        .filter(|reservation| reservation.end > snapshot.now || reservation.repeat.is_some())
    {
        let listed: Option<BTreeSet<&str>> = reservation.nodes.as_ref().map(|all| all.iter().map(|it| &**it).collect());
        let chosen: Option<BTreeSet<&Name>> = reservation.count.as_ref().map(|count| count.chosen.iter().collect());
        let covers = |name: &Name| {
            if let Some(chosen) = &chosen {
                return chosen.contains(name);
            }
            listed.as_ref().is_none_or(|listed| listed.contains(&**name) || listed.contains(short_name(name)))
                && snapshot.nodes.get(name).is_some_and(|node| selects(&reservation.selector, node))
        };
        for claim in claims {
            found.note(claim, Rule::Reservation, respects(claim, reservation, &covers));
        }
    }
}

fn suitable(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let (request, partition) = (&claim.job.request, claim.partition);
    let (excluded, named) = (&request.excluded_nodes, &request.required_nodes);
    let mut missing = BTreeSet::from_iter(named.names());
    let most = [request.nodes.map(|range| range.max), request.tasks].into_iter().flatten().min();
    let chooses = most.is_some_and(|most| missing.len() > most as usize) && request.rules.task_nodes.is_empty();
    for (part, share) in claim.parts().flat_map(|(part, shares)| shares.iter().map(move |share| (part, share))) {
        let node = snapshot.nodes.get(&share.node).ok_or_else(|| format!("is on {}, which is no node", share.node))?;
        let must = |holds: bool, otherwise: &str| require!(holds, "is on {}, which {otherwise}", node.name);
        must(node.state == NodeState::Ready, "is not ready")?;
        must(node.drain.is_none(), "is drained")?;
        let reaches = |any: &Vec<Selector>| any.iter().any(|selector| selects(selector, node));
        must(request.node_filters.iter().all(reaches), "cannot reach its volumes")?;
        must(selects(&partition.selector, node), "is outside its partition")?;
        must(node.taints.iter().all(|taint| tolerates(&partition.tolerations, taint)), "is tainted")?;
        must(!excluded.contains(&node.name) && !excluded.contains(short_name(&node.name)), "it excluded")?;
        let is_named = named.contains(&node.name) || named.contains(short_name(&node.name));
        must(is_named || !chooses || share.component > 0, "it did not name")?;
        if let Some(model) = part.gpus.as_ref().and_then(|gpus| gpus.model.as_ref()).filter(|_| share.gpus > 0) {
            must(is_of_type(claim, share, node, model), "has another kind of GPU")?;
        }
        missing.remove(&*node.name);
        missing.remove(short_name(&node.name));
    }
    missing.first().filter(|_| !chooses).map_or(Ok(()), |node| Err(format!("is not on {node}, which it requires")))
}

fn is_of_type(claim: &Claim, share: &Share, node: &Node, model: &str) -> bool {
    if let Some(resource) = &share.gpu_resource {
        return claim.partition.resources_of_type(model).iter().any(|name| **name == **resource);
    }
    if let Some(layout) = share.layout.as_ref().filter(|_| share.exact_gpus) {
        let mut verdicts = layout.gpus.iter().map(|index| node.gpu_has_type(index, model));
        return if claim.terms.exclusive { verdicts.any(|it| it) } else { verdicts.all(|it| it) };
    }
    // The device plugin may pick any of them.
    let resource = &claim.partition.gpu_resource;
    let surveyed = (0..).zip(node.report.iter().flat_map(|it| &it.gpus)).filter(|(_, it)| it.gpu.resource == *resource);
    let surveyed: Vec<_> = surveyed.map(|(index, _)| node.gpu_has_type(index, model)).collect();
    let counted = node.topology.gpus.iter().filter(|gpu| gpu.resource == *resource);
    let counted: Vec<_> = counted.map(|gpu| is_model(gpu, model)).collect();
    [surveyed, counted].iter().any(|verdicts| !verdicts.is_empty() && !verdicts.contains(&false))
}

pub(super) fn selects(selector: &Selector, node: &Node) -> bool {
    selector.0.iter().all(|requirement| match requirement {
        Requirement::In(key, values) => node.labels.get(key).is_some_and(|value| values.contains(value)),
        Requirement::NotIn(key, values) => node.labels.get(key).is_none_or(|value| !values.contains(value)),
        Requirement::Exists(key) => node.labels.contains_key(key),
        Requirement::DoesNotExist(key) => !node.labels.contains_key(key),
    })
}

fn tolerates(tolerations: &[Toleration], taint: &Taint) -> bool {
    let fits = |wanted: &Option<String>, actual: &String| wanted.as_ref().is_none_or(|wanted| wanted == actual);
    let Taint { key, value, effect } = taint;
    tolerations.iter().any(|it| fits(&it.key, key) && fits(&it.value, value) && fits(&it.effect, effect))
}

fn is_model(gpu: &Gpu, wanted: &str) -> bool {
    let (model, wanted) = (gpu.model.as_deref().unwrap_or_default().to_lowercase(), wanted.to_lowercase());
    model == wanted || model.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == wanted)
}

fn reservation_is_right(snapshot: &Snapshot, claim: &Claim) -> Verdict {
    let asked = claim.job.request.reservation.as_ref();
    let Some(given) = &claim.terms.reservation else {
        return require!(asked.is_none(), "does not have the reservation that it asked for");
    };
    let is_meant = |it: &&Reservation| asked.map_or(it.magnetic, |asked| means(asked, *it, &snapshot.reservations));
    let reservation = snapshot.reservations.get(given).filter(is_meant);
    let reservation = reservation.ok_or_else(|| format!("did not ask for reservation {given}"))?;
    let listed = reservation.users.contains(&claim.job.user)
        || lists_account(snapshot, &reservation.accounts, &claim.terms.account);
    require!(listed, "may not use reservation {given}")?;
    let mut begun = reservation.occurrences(claim.from).take_while(|(start, _)| *start <= claim.from);
    let inside = begun.any(|(_, end)| claim.from + claim.terms.time_limit <= end);
    require!(inside, "runs outside the time of reservation {given}")
}

fn respects(claim: &Claim, reservation: &Reservation, covers: &impl Fn(&Name) -> bool) -> Verdict {
    let name = &reservation.name;
    let mut nodes = claim.shares.iter().map(|share| &share.node);
    if claim.terms.reservation.as_ref() == Some(name) {
        return require!(nodes.all(covers), "has a node outside reservation {name}");
    }
    let overlaps = reservation.occurrences(claim.from).next().is_some_and(|(start, _)| start < claim.until);
    require!(!(overlaps && nodes.any(covers)), "has a node that reservation {name} sets aside")
}
