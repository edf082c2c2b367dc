//! A shape is a size on a pool of nodes. Jobs of one shape share all that a cycle learns about it.

mod demand;
mod extent;
mod misfit;
pub mod placement;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub use demand::{Demand, NodeBounds, Portion};
pub use extent::Extent;
use foldhash::HashMap;
use placement::Offer;

use crate::cluster::{Cluster, HolderId, Member, Pool, Room, Window};
use crate::model::Seconds;
use crate::reason::Misfit;

pub struct Shape<'a> {
    pub demand: Demand,
    pub pool: Rc<Pool<'a>>,
    /// The shortest time limit that found no room now. Room only shrinks during a cycle.
    pub no_room_for: Cell<Seconds>,
    misfit: OnceCell<Option<Misfit>>,
    extent: OnceCell<Extent>,
}

impl Shape<'_> {
    pub fn misfit(&self, cluster: &Cluster) -> Option<&Misfit> {
        self.misfit.get_or_init(|| misfit::find(self, cluster)).as_ref()
    }

    pub fn extent(&self) -> &Extent {
        self.extent.get_or_init(|| Extent::of(self))
    }

    /// What a node has for this shape throughout the window, as if the `gone` were not there.
    pub fn offer<'p>(
        &self,
        cluster: &Cluster,
        member: &'p Member,
        window: Window,
        gone: impl Fn(HolderId) -> bool,
    ) -> Option<Offer<'p>> {
        let room: Room = cluster.room(&self.pool, member, window, gone);
        Offer::new(&self.demand, member, room, || {
            let host = &cluster.hosts[member.host];
            let reserved = self.pool.foreign_reservations(host).map(|held| held.start).filter(|at| *at >= window.end);
            reserved.fold(host.timeline.next_taking(window.end), Ord::min)
        })
    }
}

#[derive(Default)]
pub struct Shapes<'a>(HashMap<(usize, Demand), Rc<Shape<'a>>>);

impl<'a> Shapes<'a> {
    pub fn get(&mut self, pool: Rc<Pool<'a>>, demand: Demand) -> Rc<Shape<'a>> {
        let shape = self.0.entry((pool.id, demand)).or_insert_with(|| {
            Rc::new(Shape {
                demand: demand.tightened(&pool.kinds),
                pool,
                no_room_for: Cell::new(Seconds(u64::MAX)),
                misfit: OnceCell::new(),
                extent: OnceCell::new(),
            })
        });
        shape.clone()
    }
}
