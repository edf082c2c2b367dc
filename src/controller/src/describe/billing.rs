//! Slurm's `billing` of a request or a node, for listings. What a job pays is the planner's to say.

use hpcq_protocol::records::Size;
use hpcq_types::{Billing, Partition};

const THOUSANDTHS: f64 = 1000.0;

/// On nodes whose cores have so many threads. `None` if it depends on which nodes the job will get.
pub fn of_request(partition: &Partition, size: Size, threads: usize) -> Option<f64> {
    let cores = size.cpus as f64 / threads.max(1) as f64;
    (partition.billing != Billing::LargestShare).then(|| of_whole(partition, size, cores))?
}

/// `None` if it depends on the types of the GPUs.
pub fn of_whole(partition: &Partition, size: Size, cores: f64) -> Option<f64> {
    match partition.billing {
        Billing::Free => Some(0.0),
        Billing::LargestShare => Some(cores),
        Billing::Weighted { .. } if size.gpus > 0 && !partition.gpu_weights.is_empty() => None,
        Billing::Weighted { core, memory_gibibyte, gpu, largest_only } => {
            let parts = [
                core as f64 * cores + partition.cpu_weight as f64 * size.cpus as f64,
                memory_gibibyte as f64 * size.memory_megabytes.unwrap_or(0) as f64 / 1024.0,
                gpu as f64 * size.gpus as f64,
            ];
            let weight = if largest_only { parts.into_iter().fold(0.0, f64::max) } else { parts.into_iter().sum() };
            Some(weight / THOUSANDTHS)
        }
    }
}
