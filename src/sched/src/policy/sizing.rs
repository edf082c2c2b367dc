//! A request's shape in one partition, with the locality that it requires, and again with what it prefers.

use std::rc::Rc;

use hpcq_types::{Name, Partition, Request, Reservation, Strictness};

use super::route::{Choice, Route, gpu_type_bounds};
use crate::cluster::{Cluster, NodeCriteria, Pools, Tenant};
use crate::model::Pinning;
use crate::shape::{Demand, MOST_PARTS, NodeBounds, Shape, Shapes, SpanLimit, find_misfit};

/// Turns requests into shapes, and shares equal pools and shapes within a cycle.
#[derive(Default)]
pub struct Sizer<'a> {
    pools: Pools<'a>,
    shapes: Shapes<'a>,
}

/// A request in a partition.
#[derive(Clone, Copy)]
pub struct PartitionRequest<'a> {
    pub user: &'a str,
    pub request: &'a Request,
    /// The features that it prefers take the place of its constraint.
    pub prefers: bool,
    pub partition: &'a Partition,
    pub reservation: Option<&'a Reservation>,
    pub bounds: NodeBounds,
}

impl<'a> Sizer<'a> {
    /// `gpu_caps` are the limits on single types of GPU that bind the job.
    pub fn shape(
        &mut self,
        cluster: &mut Cluster<'a>,
        asked: PartitionRequest<'a>,
        gpu_caps: &[(Name, u64)],
    ) -> Rc<Shape<'a>> {
        let PartitionRequest { user, request, prefers, partition, reservation, bounds } = asked;
        let common =
            NodeCriteria::common(request, partition, Tenant::of_job(user, request).for_pool(&cluster.isolating));
        let consents = request.oversubscribe || !partition.oversubscribes_on_request;
        let sharing = |demand: Demand| Demand { oversubscribe: demand.oversubscribe.filter(|_| consents), ..demand };
        let exclusive = request.exclusive || partition.gives_whole_nodes();
        let (aligned, span_limit) = locality(cluster, asked, Strictness::Required);
        let is_heterogeneous = !request.components.is_empty();
        let mut part = |part: &'a Request| {
            let pool =
                self.pools.get(cluster, partition, reservation, common.clone().for_part(part, prefers, gpu_caps));
            // Limits on nodes apply to the whole job. No part takes all the nodes that it could, or others get none.
            let demand = Demand::new(part, exclusive, &pool, if is_heterogeneous { NodeBounds::NONE } else { bounds });
            let demand = Demand { aligned, span_limit, widest: demand.widest && !is_heterogeneous, ..demand };
            self.shapes.get(pool, sharing(demand), Vec::new())
        };
        if !is_heterogeneous {
            return part(request);
        }
        let parts: Vec<_> = [request].into_iter().chain(&request.components).take(MOST_PARTS).map(part).collect();
        let pool = self.pools.get(cluster, partition, reservation, common);
        let demand = Demand::of_parts(parts.iter().map(|part| &part.demand), &pool);
        self.shapes.get(pool, sharing(demand), parts)
    }

    /// A copy of a route in another reservation, or with other features. `None` if the job could never run that way.
    pub fn variant(
        &mut self,
        cluster: &mut Cluster<'a>,
        route: &Route<'a>,
        reservation: Option<&'a Reservation>,
        prefers: bool,
    ) -> Option<Route<'a>> {
        let choice @ &Choice { user, request, partition, .. } = route.choice.as_ref().ok()?;
        let asked =
            PartitionRequest { user, request, prefers, partition, reservation, bounds: choice.limits.node_bounds() };
        let gpu_caps = gpu_type_bounds(&choice.limits, &choice.groups).map(|(model, most)| (model.clone(), *most));
        let shape = self.shape(cluster, asked, &gpu_caps.collect::<Vec<_>>());
        find_misfit(&shape, cluster).is_none().then_some(())?;
        let with = |shape| Choice { shape, prefers, preferred: None, ..choice.clone() };
        let preferred = choice.preferred.as_ref().and_then(|_| self.preferred(cluster, asked, &shape));
        let choice = Choice { preferred: preferred.map(|shape| Box::new(with(shape))), ..with(shape) };
        Some(Route { choice: Ok(choice), ..route.clone() })
    }

    /// The same shape restricted to the locality that the job prefers. `None` if that is no stricter.
    pub fn preferred(
        &mut self,
        cluster: &Cluster<'a>,
        asked: PartitionRequest<'a>,
        shape: &Shape<'a>,
    ) -> Option<Rc<Shape<'a>>> {
        let (node, span_limit) = locality(cluster, asked, Strictness::Preferred);
        let is_unsaid = asked.request.locality.node.or(asked.partition.defaults.locality.node).is_none();
        let mut stricter = |shape: &Shape<'a>| {
            let (demand, kinds) = (shape.demand, &shape.pool.kinds);
            let is_known = kinds.iter().any(|kind| kind.pinning != Pinning::None || kind.reported_gpus != 0);
            let has_gpus = demand.gpus.is_some() || demand.gpu_shares > 0;
            let aligned = demand.aligned || is_known && !demand.exclusive && (node || is_unsaid && has_gpus);
            let span_limit = demand.span_limit.or(span_limit.filter(|_| demand.max_nodes > 1));
            let is_stricter = (aligned, span_limit) != (demand.aligned, demand.span_limit);
            // More nodes than it needs are no way to be close together.
            let most = if demand.widest || !is_stricter || shape.pool.rules.is_some() {
                u32::MAX
            } else {
                demand.fewest_nodes(kinds)
            };
            let demand = Demand { aligned, span_limit, max_nodes: demand.max_nodes.min(most), ..demand };
            is_stricter.then(|| self.shapes.get(shape.pool.clone(), demand, Vec::new()))
        };
        if shape.parts.is_empty() {
            return stricter(shape);
        }
        let parts: Vec<_> = shape.parts.iter().map(|part| stricter(part)).collect();
        let or_usual = |(preferred, usual): (&Option<Rc<Shape<'a>>>, _)| preferred.as_ref().unwrap_or(usual).clone();
        let all = || parts.iter().zip(&shape.parts).map(or_usual).collect();
        parts.iter().any(Option::is_some).then(|| self.shapes.get(shape.pool.clone(), shape.demand, all()))
    }
}

/// What the job asks for with this strictness: whether it must be aligned in a node, and how far it may span the
/// network.
fn locality(cluster: &Cluster, asked: PartitionRequest, strictness: Strictness) -> (bool, Option<SpanLimit>) {
    let (own, default) = (&asked.request.locality, &asked.partition.defaults.locality);
    let (label, domains) = (own.level.as_ref().or(default.level.as_ref()), own.domains.or(default.domains));
    let implied = (label.is_some() || domains.is_some()).then_some(Strictness::Preferred);
    let level = cluster.topology_labels.iter().rposition(|known| label.is_none_or(|label| label == known));
    let level = level.filter(|_| own.network.or(default.network).or(implied) == Some(strictness));
    let span_limit = level.map(|level| SpanLimit { level, domains: domains.map(|domains| domains.max(1)) });
    (own.node.or(default.node) == Some(strictness), span_limit)
}
