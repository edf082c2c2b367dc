//! Features that a job prefers, but does not wait for.

use std::rc::Rc;

use hpcq_types::Job;

use super::Route;
use super::sizing::Sizer;
use crate::cluster::Cluster;

/// Puts before each route a copy with the features that the job prefers. So the job is tried with those first, and is
/// otherwise like one that lists several partitions: it takes whichever starts it sooner.
pub fn add_routes<'a>(
    sizer: &mut Sizer<'a>,
    cluster: &mut Cluster<'a>,
    job: &Job,
    routes: Rc<[Route<'a>]>,
) -> Rc<[Route<'a>]> {
    if job.request.rules.prefer.is_none() {
        return routes;
    }
    let both = |route: &Route<'a>| {
        let reservation = route.choice.as_ref().ok().and_then(|choice| choice.shape.pool.reservation);
        [sizer.variant(cluster, route, reservation, true), Some(route.clone())]
    };
    routes.iter().flat_map(both).flatten().collect()
}
