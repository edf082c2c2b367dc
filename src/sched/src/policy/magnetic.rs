//! Magnetic reservations, in which a job may run without naming them.

use std::rc::Rc;

use hpcq_types::{Job, Reservation};

use super::route::gpu_type_bounds;
use super::sizing::{PartitionRequest, Sizer};
use super::{Choice, Route};
use crate::catalog::Catalog;
use crate::cluster::Cluster;
use crate::shape::find_misfit;

/// Puts before each route a copy of it for each magnetic reservation that is under way and could hold the job. So the
/// job is tried there first, and is otherwise like one that lists several partitions.
pub fn add_routes<'a>(
    catalog: Catalog<'a>,
    sizer: &mut Sizer<'a>,
    cluster: &mut Cluster<'a>,
    job: &'a Job,
    routes: Rc<[Route<'a>]>,
) -> Rc<[Route<'a>]> {
    let (now, request) = (cluster.now, &*job.request);
    let magnetic = cluster.reservations.iter().map(|held| held.reservation).filter(|held| held.magnetic);
    let magnetic: Vec<&Reservation> = magnetic.collect();
    if magnetic.is_empty() || request.reservation.is_some() {
        return routes;
    }
    let mut all = Vec::new();
    for route in routes.iter() {
        for &held in &magnetic {
            let Ok(choice) = &route.choice else { continue };
            if !held.spans(now, choice.shortest) || !catalog.may_use(held, &job.user, choice.account) {
                continue;
            }
            let bounds = choice.limits.node_bounds();
            let asked = PartitionRequest { request, partition: choice.partition, reservation: Some(held), bounds };
            let gpu_caps = gpu_type_bounds(&choice.limits, &choice.groups).map(|(model, most)| (model.clone(), *most));
            let shape = sizer.shape(cluster, asked, &gpu_caps.collect::<Vec<_>>());
            if find_misfit(&shape, cluster).is_none() {
                let drawn = |shape| Choice { shape, preferred: None, ..choice.clone() };
                let preferred = choice.preferred.as_ref().and_then(|_| sizer.preferred(cluster, asked, &shape));
                let choice = Choice { preferred: preferred.map(|shape| Box::new(drawn(shape))), ..drawn(shape) };
                all.push(Route { choice: Ok(choice), ..route.clone() });
            }
        }
        all.push(route.clone());
    }
    all.into()
}
