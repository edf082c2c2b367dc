//! Finding room now.

use hpcq_types::Seconds;

use super::Cycle;
use super::fit::{Miss, Placement};
use crate::cluster::{OpenMember, Pool, View, Window};
use crate::policy::Choice;

impl<'a> Cycle<'a> {
    /// With the full time limit, or else the longest that the job would settle for.
    pub(super) fn find_start(&self, choice: &Choice<'a>, recall: Recall) -> Result<Placement, Miss> {
        let full = self.find_start_for(choice, choice.time_limit, recall);
        if full.is_ok() || choice.shortest == choice.time_limit {
            return full;
        }
        let mut best = self.find_start_for(choice, choice.shortest, recall)?;
        let mut too_long = choice.time_limit;
        while too_long.0 - best.time_limit.0 > 1 {
            let middle = Seconds(best.time_limit.0.midpoint(too_long.0));
            match self.find_start_for(choice, middle, recall) {
                Ok(longer) => best = longer,
                Err(_) => too_long = middle,
            }
        }
        Ok(best)
    }

    fn find_start_for(&self, choice: &Choice<'a>, time_limit: Seconds, recall: Recall) -> Result<Placement, Miss> {
        let (shape, now) = (&choice.shape, self.cluster.now);
        let outside = shape.pool.reservation.is_some_and(|own| now < own.start || now + time_limit > own.end);
        if outside || recall == Recall::Trusted && time_limit >= shape.no_room_for.get() {
            return Err(Miss::NoRoom);
        }

        let (mut open, nodes) = (shape.pool.open.borrow_mut(), shape.demand.min_nodes as usize);
        if open.len() >= nodes {
            open.retain_mut(|member| self.is_still_open(&shape.pool, member));
        }
        let (view, gpus) = (View::of(self.cluster.window(now, time_limit)), shape.demand.fewest_gpus_on_a_node());
        let likely = open.iter().filter(|member| member.free_gpus >= gpus);
        let mut offers = Vec::new();
        if likely.clone().take(nodes).count() == nodes {
            offers.extend(likely.filter_map(|it| shape.offer(&self.cluster, &shape.pool.ready[it.position], view)));
        }
        self.favour_promised(&mut offers, now);
        let found = self.fit(choice, &mut offers, (view, time_limit));
        if matches!(found, Err(Miss::NoRoom)) {
            shape.no_room_for.set(shape.no_room_for.get().min(time_limit));
        }
        found
    }

    fn is_still_open(&self, pool: &Pool, member: &mut OpenMember) -> bool {
        let version = self.cluster.versions[member.host];
        if member.version.replace(version) == Some(version) {
            return true;
        }
        let instant = Window { start: self.cluster.now, end: self.cluster.now + Seconds(1) };
        let room = self.cluster.room(pool, &pool.ready[member.position], View::of(instant));
        member.free_gpus = room.gpus;
        (room.cpus > 0 || room.sharable) && room.pods > 0
    }
}

/// Whether earlier failures of the same shape still hold. They do not while a job's own booking is lifted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recall {
    Trusted,
    Stale,
}
