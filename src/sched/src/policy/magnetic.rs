//! Magnetic reservations, in which a job may run without naming them.

use std::rc::Rc;

use hpcq_types::{Job, Reservation};

use super::Route;
use super::sizing::Sizer;
use crate::catalog::Catalog;
use crate::cluster::Cluster;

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
            all.extend(sizer.variant(cluster, route, Some(held), choice.prefers));
        }
        all.push(route.clone());
    }
    all.into()
}
