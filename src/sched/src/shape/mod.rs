//! A shape is a size on a pool of nodes. Jobs of one shape share all that a cycle learns about it.

mod demand;
mod extent;
mod misfit;
pub mod placement;
mod shortfall;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub use demand::{Demand, NodeBounds, Portion};
pub use extent::Extent;
use foldhash::HashMap;
use placement::Offer;

use crate::cluster::{Cluster, HolderId, Member, Pool, Room, Window};
use crate::model::{Memory, Seconds};
use crate::reason::{Breach, Exclusive, Measure, Misfit};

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

    /// Notes in a breach that the job is past the limit only because it gets whole nodes.
    pub fn blame(&self, breach: Breach) -> Breach {
        if !self.demand.exclusive {
            return breach;
        }
        let need = self.demand.need();
        let own = match (breach.measure, need.memory) {
            (Measure::Cores | Measure::Cpus, _) => need.cpus,
            (Measure::Gpus, _) => need.gpus,
            (Measure::Memory, Memory::WholeNode) => 0,
            (Measure::Memory, Memory::PerCpu(bytes)) => bytes.saturating_mul(need.cpus),
            (Measure::Memory, Memory::PerGpu(bytes)) => bytes.saturating_mul(need.gpus),
            _ => return breach,
        };
        let by = if self.pool.partition.exclusive { Exclusive::Partition } else { Exclusive::Job };
        Breach { exclusive: (own < breach.asked && own <= breach.limit).then_some(by), ..breach }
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
