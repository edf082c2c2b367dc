//! A shape is a size on a pool of nodes. Jobs of one shape share all that a cycle learns about it.

mod arrange;
mod demand;
mod domains;
mod extent;
mod misfit;
mod packing;
pub mod placement;
mod seating;
mod shortfall;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

pub use arrange::Occasion;
pub use demand::{Demand, NodeBounds, Portion, Reach};
pub use extent::Extent;
use foldhash::HashMap;
use hpcq_types::{Instant, Memory, Seconds};
use placement::Offer;
use seating::IdleAnswer;

use crate::cluster::{Cluster, Member, Pool, View};
use crate::reason::{Breach, Exclusive, Measure, Misfit, Need};

/// A job's parts are bits of [`Offer::parts`].
pub const MOST_PARTS: usize = u16::BITS as usize;

pub struct Shape<'a> {
    id: usize,
    /// Of a heterogeneous job, only what its parts' nodes have in common.
    pub demand: Demand,
    pub pool: Rc<Pool<'a>>,
    /// Empty unless it is heterogeneous.
    pub parts: Vec<Rc<Shape<'a>>>,
    /// The shortest time limit that found no room now. Room only shrinks during a cycle.
    pub no_room_for: Cell<Seconds>,
    misfit: OnceCell<Option<Misfit>>,
    extent: OnceCell<Extent>,
    fewest_domains: OnceCell<u32>,
    last_idle: RefCell<Option<IdleAnswer>>,
}

impl Shape<'_> {
    pub fn misfit(&self, cluster: &Cluster) -> Option<&Misfit> {
        self.misfit.get_or_init(|| misfit::find(self, cluster)).as_ref()
    }

    pub fn extent(&self) -> &Extent {
        self.extent.get_or_init(|| Extent::of(self))
    }

    pub fn need(&self) -> Need {
        let together = |sum: Need, part: Need| Need {
            nodes: sum.nodes.zip(part.nodes).map(|(sum, part)| sum.saturating_add(part)),
            cpus: sum.cpus.saturating_add(part.cpus),
            gpus: sum.gpus.saturating_add(part.gpus),
            parts: sum.parts + 1,
            ..sum
        };
        self.parts.iter().map(|part| part.need()).reduce(together).unwrap_or_else(|| self.demand.need())
    }

    /// Notes in a breach that the job is past the limit only because it gets whole nodes.
    pub fn blame(&self, breach: Breach) -> Breach {
        if !self.demand.exclusive {
            return breach;
        }
        let need = self.need();
        let own = match (breach.measure, need.memory) {
            (Measure::Cores | Measure::Cpus, _) => need.cpus,
            (Measure::Gpus, _) => need.gpus,
            (Measure::Memory, Memory::WholeNode) => 0,
            (Measure::Memory, Memory::PerCpu(bytes)) => bytes.saturating_mul(need.cpus),
            (Measure::Memory, Memory::PerGpu(bytes)) => bytes.saturating_mul(need.gpus),
            _ => return breach,
        };
        let by = if self.pool.partition.gives_whole_nodes() { Exclusive::Partition } else { Exclusive::Job };
        Breach { exclusive: (own < breach.asked && own <= breach.limit).then_some(by), ..breach }
    }

    /// What a node has for this shape throughout the view's window.
    pub fn offer<'p>(&self, cluster: &Cluster, member: &'p Member, view: View) -> Option<Offer<'p>> {
        if self.parts.is_empty() {
            return self.offer_as(&self.demand, cluster, member, view).ok();
        }
        let mut offer = Offer::new(&self.demand, member, cluster.room(&self.pool, member, view), || Instant::NEVER)?;
        for (number, part) in self.parts.iter().enumerate() {
            let own = part.pool.position(member.host).map(|position| &part.pool.ready[position]);
            offer.parts |= u16::from(own.is_some_and(|own| part.offer(cluster, own, view).is_some())) << number;
        }
        (offer.parts != 0).then_some(offer)
    }

    /// Whether each part has as many offers as it needs nodes.
    pub fn parts_have_offers<'o>(&self, offers: impl Iterator<Item = &'o Offer<'o>> + Clone) -> bool {
        self.parts.iter().enumerate().all(|(number, part)| {
            let nodes = part.demand.fewest_nodes(&part.pool.kinds).max(1) as usize;
            offers.clone().filter(|offer| offer.parts >> number & 1 == 1).nth(nodes - 1).is_some()
        })
    }
}

#[derive(Default)]
pub struct Shapes<'a>(HashMap<(usize, Demand, Vec<usize>), Rc<Shape<'a>>>);

impl<'a> Shapes<'a> {
    pub fn get(&mut self, pool: Rc<Pool<'a>>, demand: Demand, parts: Vec<Rc<Shape<'a>>>) -> Rc<Shape<'a>> {
        let (id, key) = (self.0.len(), (pool.id, demand, parts.iter().map(|part| part.id).collect()));
        let shape = self.0.entry(key).or_insert_with(|| {
            Rc::new(Shape {
                id,
                demand: demand.tightened(&pool.kinds),
                pool,
                parts,
                no_room_for: Cell::new(Seconds(u64::MAX)),
                misfit: OnceCell::new(),
                extent: OnceCell::new(),
                fewest_domains: OnceCell::new(),
                last_idle: RefCell::new(None),
            })
        });
        shape.clone()
    }
}
