//! A request's shape in one partition, with the locality that it requires, and again with what it prefers.

use std::rc::Rc;

use hpcq_types::{Insistence, Partition, Request, Reservation};

use crate::cluster::{Cluster, Filter, Pools};
use crate::model::Pinning;
use crate::shape::{Demand, MOST_PARTS, NodeBounds, Reach, Shape, Shapes};

#[derive(Default)]
pub struct Sizer<'a> {
    pools: Pools<'a>,
    shapes: Shapes<'a>,
}

/// A request in a partition.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub request: &'a Request,
    pub partition: &'a Partition,
    pub reservation: Option<&'a Reservation>,
    pub bounds: NodeBounds,
}

impl<'a> Sizer<'a> {
    pub fn shape(&mut self, cluster: &mut Cluster<'a>, subject: Subject<'a>) -> Rc<Shape<'a>> {
        let Subject { request, partition, reservation, bounds } = subject;
        let common = Filter::common(request, partition);
        let exclusive = request.exclusive || partition.gives_whole_nodes();
        let (aligned, reach) = locality(cluster, subject, Insistence::Required);
        let is_heterogeneous = !request.components.is_empty();
        let mut part = |part: &'a Request| {
            let pool = self.pools.get(cluster, partition, reservation, common.clone().for_part(part));
            // Limits on nodes are for the whole job, and a part that took all that it could would leave the others none.
            let demand = Demand::new(part, exclusive, &pool, if is_heterogeneous { NodeBounds::NONE } else { bounds });
            let demand = Demand { aligned, reach, widest: demand.widest && !is_heterogeneous, ..demand };
            self.shapes.get(pool, demand, Vec::new())
        };
        if !is_heterogeneous {
            return part(request);
        }
        let parts: Vec<_> = [request].into_iter().chain(&request.components).take(MOST_PARTS).map(part).collect();
        let pool = self.pools.get(cluster, partition, reservation, common);
        let demand = Demand::of_parts(parts.iter().map(|part| &part.demand), &pool);
        self.shapes.get(pool, demand, parts)
    }

    /// The same shape held to the locality that the job prefers, if that asks more of it.
    pub fn keen(&mut self, cluster: &Cluster<'a>, subject: Subject<'a>, shape: &Shape<'a>) -> Option<Rc<Shape<'a>>> {
        let (node, reach) = locality(cluster, subject, Insistence::Preferred);
        let is_unsaid = subject.request.locality.node.or(subject.partition.defaults.locality.node).is_none();
        let mut stricter = |shape: &Shape<'a>| {
            let (demand, kinds) = (shape.demand, &shape.pool.kinds);
            let is_known = kinds.iter().any(|kind| kind.pinning != Pinning::None || kind.surveyed_gpus != 0);
            let has_gpus = demand.gpus.is_some() || demand.gpu_shares > 0;
            let aligned = demand.aligned || is_known && !demand.exclusive && (node || is_unsaid && has_gpus);
            let reach = demand.reach.or(reach.filter(|_| demand.max_nodes > 1));
            let is_stricter = (aligned, reach) != (demand.aligned, demand.reach);
            // More nodes than it needs are no way to be close together.
            let most = if demand.widest || !is_stricter { u32::MAX } else { demand.fewest_nodes(kinds) };
            let demand = Demand { aligned, reach, max_nodes: demand.max_nodes.min(most), ..demand };
            is_stricter.then(|| self.shapes.get(shape.pool.clone(), demand, Vec::new()))
        };
        if shape.parts.is_empty() {
            return stricter(shape);
        }
        let parts: Vec<_> = shape.parts.iter().map(|part| stricter(part)).collect();
        parts.iter().any(Option::is_some).then(|| {
            let parts = parts.into_iter().zip(&shape.parts).map(|(keen, usual)| keen.unwrap_or_else(|| usual.clone()));
            self.shapes.get(shape.pool.clone(), shape.demand, parts.collect())
        })
    }
}

/// What the job asks for with this insistence: alignment in a node, and a reach in the network.
fn locality(cluster: &Cluster, subject: Subject, insistence: Insistence) -> (bool, Option<Reach>) {
    let (own, default) = (&subject.request.locality, &subject.partition.defaults.locality);
    let (label, domains) = (own.level.as_ref().or(default.level.as_ref()), own.domains.or(default.domains));
    let implied = (label.is_some() || domains.is_some()).then_some(Insistence::Preferred);
    let level = cluster.topology_labels.iter().rposition(|known| label.is_none_or(|label| label == known));
    let level = level.filter(|_| own.network.or(default.network).or(implied) == Some(insistence));
    let reach = level.map(|level| Reach { level, domains: domains.map(|domains| domains.max(1)) });
    (own.node.or(default.node) == Some(insistence), reach)
}
