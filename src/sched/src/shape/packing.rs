//! How tasks lie on cores and sockets, and what the partition's unit of allocation rounds that up to.

use hpcq_types::counts::MAX_TASKS_ON_A_NODE;
use hpcq_types::{AllocationUnit, Hint, Request};

use crate::cluster::{Hardware, Room};
use crate::model::Pinning;
use crate::number::to_u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub unit: AllocationUnit,
    pub cpus_per_task: u32,
    /// The most of a core's threads that tasks use.
    threads: u32,
    /// `None` lays tasks end to end, across cores.
    tasks_per_core: Option<u32>,
    pub tasks_per_socket: u32,
    /// The fewest threads that tasks may run on, on each node.
    min_cpus: u32,
    /// All of a node's tasks share the CPUs of one.
    overcommit: bool,
}

impl Packing {
    pub fn new(unit: AllocationUnit, request: &Request) -> Self {
        let Request { cpus_per_task, shape, min_cpus, overcommit, .. } = *request;
        let is_multithread = shape.hint == Some(Hint::Multithread);
        let hinted = shape.hint.filter(|_| !is_multithread).map(|_| 1);
        let end_to_end = is_multithread || matches!(unit, AllocationUnit::Thread | AllocationUnit::Memory);
        let one_to_a_socket = (shape.hint == Some(Hint::MemoryBound)).then_some(1);
        Self {
            unit,
            cpus_per_task: cpus_per_task.unwrap_or(1).max(1),
            threads: shape.threads_per_core.or(hinted).unwrap_or(u32::MAX).max(1),
            tasks_per_core: shape.tasks_per_core.or((!end_to_end).then_some(1)).map(|tasks| tasks.max(1)),
            tasks_per_socket: shape
                .tasks_per_socket
                .or(one_to_a_socket)
                .filter(|_| !overcommit)
                .unwrap_or(u32::MAX)
                .max(1),
            min_cpus: min_cpus.unwrap_or(0),
            overcommit,
        }
    }

    pub fn with_at_least(self, cpus: u32) -> Self {
        Self { min_cpus: self.min_cpus.max(cpus), ..self }
    }

    pub fn for_tasks_alone(self) -> Self {
        Self { min_cpus: 0, ..self }
    }

    /// How many of so many tasks get CPUs of their own.
    fn served(&self, tasks: u64) -> u64 {
        if self.overcommit { tasks.min(1) } else { tasks }
    }

    /// The threads that these tasks of one node ask for, before any rounding.
    pub fn asked_for(&self, tasks: u64) -> u64 {
        self.served(tasks).saturating_mul(self.cpus_per_task.into()).max(self.min_cpus.into())
    }

    /// What [`Packing::min_cpus`] comes to, counting so many threads in a core.
    fn floor(&self, hardware: &Hardware, in_a_core: u32) -> u64 {
        match self.min_cpus == 0 || self.splits_cores(hardware) {
            true => self.min_cpus.into(),
            false => u64::from(self.min_cpus.div_ceil(self.threads(hardware))) * u64::from(in_a_core),
        }
    }

    pub fn on_any_sockets(self) -> Self {
        Self { tasks_per_socket: u32::MAX, ..self }
    }

    pub fn threads(&self, hardware: &Hardware) -> u32 {
        self.threads.min(hardware.threads_per_core)
    }

    /// Whether the job gets single threads there, and leaves the rest of a core to others.
    pub fn splits_cores(&self, hardware: &Hardware) -> bool {
        let uses_all = self.tasks_per_core.is_none() && self.threads >= hardware.threads_per_core;
        self.unit == AllocationUnit::Thread && hardware.splits_cores && uses_all
    }

    pub fn cores_for(&self, hardware: &Hardware, tasks: u64) -> u64 {
        let (threads, each) = (u64::from(self.threads(hardware)), u64::from(self.cpus_per_task));
        let tasks = self.served(tasks);
        match self.tasks_per_core.map(|most| (threads / each).min(most.into())) {
            None => tasks.saturating_mul(each).div_ceil(threads),
            Some(0) => tasks.saturating_mul(each.div_ceil(threads)),
            Some(together) => tasks.div_ceil(together),
        }
    }

    /// The fewest cores that these tasks need on any hardware.
    pub fn fewest_cores(&self, tasks: u64) -> u64 {
        match self.tasks_per_core {
            _ if self.unit == AllocationUnit::Memory => 0,
            Some(most) => self.served(tasks).div_ceil(most.into()),
            None => 1,
        }
    }

    /// The threads that these tasks keep from other jobs, before any rounding to sockets.
    pub fn cpus_for(&self, hardware: &Hardware, tasks: u64) -> u64 {
        self.threads_for(hardware, tasks, hardware.threads_per_core)
    }

    /// The threads that they may run on, which is what memory for each CPU is counted by.
    pub fn usable_for(&self, hardware: &Hardware, tasks: u64) -> u64 {
        self.threads_for(hardware, tasks, self.threads(hardware))
    }

    /// Counts socket by socket, since tasks on different sockets cannot share a core.
    fn threads_for(&self, hardware: &Hardware, tasks: u64, in_a_core: u32) -> u64 {
        let on_a_socket = |tasks: u64| match self.splits_cores(hardware) {
            true => tasks.saturating_mul(self.cpus_per_task.into()),
            false => self.cores_for(hardware, tasks).saturating_mul(in_a_core.into()),
        };
        let (tasks, most) = (self.served(tasks), u64::from(self.tasks_per_socket));
        let own = match tasks <= most {
            true => on_a_socket(tasks),
            false => on_a_socket(most).saturating_mul(tasks / most).saturating_add(on_a_socket(tasks % most)),
        };
        own.max(self.floor(hardware, in_a_core))
    }

    /// The inverse of [`Packing::usable_for`].
    pub fn tasks_on(&self, hardware: &Hardware, usable: u32) -> u32 {
        let together = self.tasks_together(hardware, usable);
        if together == 0 || u64::from(usable) < self.floor(hardware, self.threads(hardware)) {
            return 0;
        } else if self.overcommit {
            return MAX_TASKS_ON_A_NODE;
        } else if together <= self.tasks_per_socket {
            return together;
        }
        let socket = to_u32(self.for_tasks_alone().usable_for(hardware, self.tasks_per_socket.into()));
        let on_full_sockets = (usable / socket).saturating_mul(self.tasks_per_socket);
        on_full_sockets.saturating_add(self.tasks_together(hardware, usable % socket))
    }

    fn tasks_together(&self, hardware: &Hardware, usable: u32) -> u32 {
        let (threads, each) = (self.threads(hardware), self.cpus_per_task);
        let cores = usable / threads;
        match self.tasks_per_core.map(|most| (threads / each).min(most)) {
            None if self.splits_cores(hardware) => usable / each,
            None => cores * threads / each,
            Some(0) => cores / each.div_ceil(threads),
            Some(together) => cores * together,
        }
    }

    /// How many tasks fit in this room.
    pub fn tasks_in(&self, hardware: &Hardware, room: Room) -> u32 {
        let is_whole = room.cores >= hardware.usable.cores;
        let mut sockets = hardware.sockets;
        let cores = match self.unit {
            AllocationUnit::Memory if room.sharable => room.cores.max(hardware.usable.cores),
            AllocationUnit::Memory => 0,
            AllocationUnit::Board if !is_whole => 0,
            AllocationUnit::Socket if !is_whole && hardware.pinning == Pinning::None => {
                sockets = room.cores / hardware.socket_cores.1;
                sockets * hardware.socket_cores.1
            }
            _ => room.cores,
        };
        let usable = if self.splits_cores(hardware) { room.cpus } else { cores.saturating_mul(self.threads(hardware)) };
        self.tasks_on(hardware, usable).min(self.tasks_per_socket.saturating_mul(sockets))
    }

    /// The fewest threads that a share of these tasks holds.
    pub fn held_for(&self, hardware: &Hardware, tasks: u32) -> u64 {
        let (threads, (smallest, largest)) = (u64::from(hardware.threads_per_core), hardware.socket_cores);
        let (cpus, all) = (self.cpus_for(hardware, tasks.into()), u64::from(hardware.usable.cores) * threads);
        match self.unit {
            AllocationUnit::Memory => 0,
            AllocationUnit::Board => all,
            AllocationUnit::Socket => {
                let sockets = cpus.div_ceil(u64::from(largest) * threads).max(self.fewest_sockets(tasks).into());
                sockets.saturating_mul(u64::from(smallest) * threads).min(all).max(cpus)
            }
            _ => cpus,
        }
    }

    /// How many sockets these tasks need under the limit for each. Zero if any number will do.
    pub fn fewest_sockets(&self, tasks: u32) -> u32 {
        if tasks > self.tasks_per_socket { tasks.div_ceil(self.tasks_per_socket) } else { 0 }
    }
}
