//! What a job costs while it runs.

use hpcq_types::{Billing, Qos, Rate, Share, scale};

use crate::cluster::Hardware;

const THOUSANDTHS: u64 = 1000;

/// The rate for one node's share.
pub fn rate(billing: Billing, hardware: &Hardware, share: &Share, exclusive: bool) -> Rate {
    let threads = u64::from(hardware.threads_per_core);
    let (cpus, memory_bytes, gpus): (u64, u64, u64) = match exclusive {
        true => (u64::from(hardware.cores) * threads, hardware.memory_bytes, hardware.gpus.into()),
        false => (share.cpus.into(), share.memory_bytes, share.gpus.into()),
    };
    let for_shares = |all_gpus: u64| scale(all_gpus, share.gpu_shares.into(), hardware.gpu_shares.into());
    Rate(match billing {
        Billing::Free => 0,
        Billing::LargestShare => {
            let node = u64::from(hardware.cores) * THOUSANDTHS;
            let memory = scale(node, memory_bytes, hardware.memory_bytes);
            scale(THOUSANDTHS, cpus, threads)
                .max(memory)
                .max(scale(node, gpus, hardware.gpus.into()))
                .max(for_shares(node))
        }
        Billing::Weighted { core, memory_gibibyte, gpu, largest_only } => {
            let memory = scale(memory_gibibyte, memory_bytes, 1 << 30);
            let shares = for_shares(gpu.saturating_mul(hardware.gpus.max(1).into()));
            let parts = [scale(core, cpus, threads), memory, gpu.saturating_mul(gpus).saturating_add(shares)];
            parts.into_iter().fold(0, if largest_only { u64::max } else { u64::saturating_add })
        }
    })
}

pub fn with_usage_factor(rate: Rate, qos: Option<&Qos>) -> Rate {
    qos.and_then(|qos| qos.usage_factor).map_or(rate, |factor| Rate(scale(rate.0, factor, THOUSANDTHS)))
}
