//! A shape is a size on a pool of nodes. Jobs of one shape share all that a cycle learns about it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;
use hpcq_types::{Memory, Seconds};

use super::extent::Extent;
use super::{Demand, Portion};
use crate::assign::{Assignment, Machine};
use crate::cluster::{Hardware, Pool};
use crate::reason::{ExceededLimit, Exclusive, Measure, Misfit, Need};

/// An offer has one bit of a `u16` for each part of a heterogeneous job.
pub const MOST_PARTS: usize = u16::BITS as usize;

pub struct Shape<'a> {
    id: usize,
    /// For a heterogeneous job, only what its parts' nodes have in common.
    pub demand: Demand,
    pub pool: Rc<Pool<'a>>,
    /// Empty unless it is heterogeneous.
    pub parts: Vec<Rc<Shape<'a>>>,
    /// The shortest time limit that found no room now. Room only shrinks during a cycle.
    pub no_room_for: Cell<Seconds>,
    /// The longest time limit that is known to fit between the occurrences of repeating reservations.
    pub(super) fits_between_repeats: Cell<Seconds>,
    pub(super) misfit: OnceCell<Option<Misfit>>,
    extent: OnceCell<Extent>,
    pub(super) fewest_domains: OnceCell<u32>,
    pub(super) last_idle: RefCell<Option<IdleAnswer>>,
}

/// The offer of the last idle node, kept because most idle nodes of a large cluster are alike.
pub struct IdleAnswer {
    pub key: (*const Machine, Hardware, Demand),
    pub answer: Option<(Portion, Rc<Assignment>)>,
}

impl Shape<'_> {
    pub fn extent(&self) -> &Extent {
        self.extent.get_or_init(|| {
            let of_parts = self.parts.iter().map(|part| *part.extent()).reduce(Extent::plus);
            of_parts.unwrap_or_else(|| Extent::of(&self.demand, &self.pool))
        })
    }

    /// The job's size, as reasons quote it.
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

    /// Marks a limit that is exceeded only because the job gets whole nodes, so that its sentence can say so.
    pub fn mark_exclusive(&self, exceeded: ExceededLimit) -> ExceededLimit {
        if !self.demand.exclusive {
            return exceeded;
        }
        let need = self.need();
        let own = match (exceeded.measure, need.memory) {
            (Measure::Cores | Measure::Cpus, _) => need.cpus,
            (Measure::Gpus, _) => need.gpus,
            (Measure::Memory, Memory::WholeNode) => 0,
            (Measure::Memory, Memory::PerCpu(bytes)) => bytes.saturating_mul(need.cpus),
            (Measure::Memory, Memory::PerGpu(bytes)) => bytes.saturating_mul(need.gpus),
            _ => return exceeded,
        };
        let by = if self.pool.partition.gives_whole_nodes() { Exclusive::Partition } else { Exclusive::Job };
        ExceededLimit { exclusive: (own < exceeded.asked && own <= exceeded.limit).then_some(by), ..exceeded }
    }
}

/// Makes each distinct shape once in a cycle.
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
                fits_between_repeats: Cell::new(Seconds(0)),
                misfit: OnceCell::new(),
                extent: OnceCell::new(),
                fewest_domains: OnceCell::new(),
                last_idle: RefCell::new(None),
            })
        });
        shape.clone()
    }
}
