//! The share that a node gives for its part of a job, by count.

use hpcq_types::{Name, Oversubscribed, Share};

use super::{Demand, Portion};
use crate::cluster::Hardware;
use crate::number::to_u32;

impl Demand {
    /// What a node gives for the portion that it was dealt, by count.
    pub fn share(&self, node: Name, hardware: &Hardware, portion: Portion) -> Share {
        let (tasks, packing) = (portion.tasks, self.packing_beside(self.gpus_asked(hardware.sockets, portion)));
        let (all_threads, threads) = (hardware.threads_per_core, packing.threads(hardware));
        let all = |threads: u32| u64::from(hardware.usable.cores) * u64::from(threads);
        let cpus = to_u32(if self.exclusive { all(all_threads) } else { packing.held_for(hardware, tasks) });
        let usable = if self.exclusive { all(threads) } else { packing.usable_for(hardware, tasks.into()) };
        let gpus = if self.exclusive { hardware.usable.gpus } else { self.gpus_asked(hardware.sockets, portion) };
        let oversubscribed = self.oversubscribe.map(|jobs_per_cpu| Oversubscribed { cpus, jobs_per_cpu });
        Share {
            node,
            tasks,
            cores: cpus.div_ceil(all_threads),
            cpus: if oversubscribed.is_some() { 0 } else { cpus },
            oversubscribed,
            millicpus: oversubscribed.map(|shared| hardware.request_for(shared)),
            cpus_asked: if self.exclusive { cpus } else { to_u32(packing.asked_for(tasks.into())) },
            memory_bytes: if self.holds_memory(hardware) { self.memory_bytes(hardware, usable, gpus) } else { 0 },
            gpus,
            threads_per_core: (threads < all_threads).then_some(threads),
            fewest_sockets: packing.fewest_sockets(tasks),
            gpu_shares: self.gpu_shares,
            overhead: hardware.overhead,
            ..Share::default()
        }
    }
}
