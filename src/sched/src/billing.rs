//! What a job costs while it runs.

use hpcq_kubelet::indexes;
use hpcq_types::{Billing, Cost, Name, Partition, Qos, Rate, Seconds, Share, scale};

use crate::cluster::{Hardware, Member, Pool};

const THOUSANDTHS: u64 = 1000;

/// What a job counts against budgets in core-hours, and against those in GPU-hours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub cores: Rate,
    pub gpus: Rate,
}

impl Rates {
    pub fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self { cores: Rate(with(self.cores.0, other.cores.0)), gpus: Rate(with(self.gpus.0, other.gpus.0)) }
    }

    pub fn over(self, span: Seconds) -> Cost {
        Cost { cores: self.cores.over(span), gpus: self.gpus.over(span) }
    }

    pub fn with_usage_factor(self, qos: Option<&Qos>) -> Self {
        let Some(factor) = qos.and_then(|qos| qos.usage_factor) else { return self };
        let scaled = |rate: Rate| Rate(scale(rate.0, factor, THOUSANDTHS));
        Self { cores: scaled(self.cores), gpus: scaled(self.gpus) }
    }
}

/// The rates for a share of one node of a pool.
pub fn rates(pool: &Pool, member: &Member, share: &Share, exclusive: bool) -> Rates {
    let partition = pool.partition;
    let billing = with_weights(partition, member.hardware.threads_per_core.into(), |plain| {
        gpu_weight(pool, member, exclusive, plain)
    });
    let cores = rate(billing, &member.hardware, share, exclusive);
    Rates { cores, gpus: gpu_rate(billing, &member.hardware, share, exclusive) }
}

/// The partition's prices with the cheapest type of GPU, for a bound that holds on any node.
pub fn cheapest(partition: &Partition) -> Billing {
    with_weights(partition, 1, |plain| partition.gpu_weights.values().copied().fold(plain, u64::min))
}

/// The partition's prices on a node whose cores have so many threads.
fn with_weights(partition: &Partition, threads: u64, weight: impl FnOnce(u64) -> u64) -> Billing {
    match partition.billing {
        Billing::Weighted { core, memory_gibibyte, gpu, largest_only } => {
            let core = core.saturating_add(partition.cpu_weight.saturating_mul(threads));
            let gpu = if partition.gpu_weights.is_empty() { gpu } else { weight(gpu) };
            Billing::Weighted { core, memory_gibibyte, gpu, largest_only }
        }
        billing => billing,
    }
}

/// The dearest GPU that the job could get on a node, or their mean if it has the whole node. `plain` is for a type
/// with no weight of its own.
fn gpu_weight(pool: &Pool, Member { node, hardware, .. }: &Member, exclusive: bool, plain: u64) -> u64 {
    let partition = pool.partition;
    let weight_where = |has_type: &dyn Fn(&Name) -> bool| {
        let own = partition.gpu_weights.iter().filter(|(model, _)| has_type(model));
        own.map(|(_, weight)| *weight).max()
    };
    let is_resource = |model: &Name| partition.resources_of_type(model).iter().any(|name| **name == **pool.gpu_name);
    if *pool.gpu_name != partition.gpu_resource
        && let Some(weight) = weight_where(&is_resource)
    {
        return weight;
    }
    let weights: Vec<_> = if hardware.reported_gpus == 0 {
        let gpus = node.topology.gpus.iter().filter(|gpu| gpu.resource == *pool.gpu_name);
        gpus.map(|gpu| weight_where(&|model| gpu.is_model(model)).unwrap_or(plain)).collect()
    } else {
        let gpus = indexes(if exclusive { hardware.reported_gpus } else { hardware.eligible_gpus });
        gpus.map(|index| weight_where(&|model| node.gpu_has_type(index, model)).unwrap_or(plain)).collect()
    };
    let mean = || weights.iter().copied().fold(0, u64::saturating_add).checked_div(weights.len() as u64);
    if exclusive { mean() } else { weights.iter().copied().max() }.unwrap_or(plain)
}

/// The GPUs of one node's share, in thousandths.
pub fn gpu_rate(billing: Billing, hardware: &Hardware, share: &Share, exclusive: bool) -> Rate {
    let all = u64::from(hardware.gpus) * THOUSANDTHS;
    Rate(match billing {
        Billing::Free => 0,
        _ if exclusive => all,
        _ if share.gpu_shares > 0 => scale(all.max(THOUSANDTHS), share.gpu_shares.into(), hardware.gpu_shares.into()),
        _ => u64::from(share.gpus) * THOUSANDTHS,
    })
}

/// The rate for one node's share, in cores.
pub fn rate(billing: Billing, hardware: &Hardware, share: &Share, exclusive: bool) -> Rate {
    let threads = u64::from(hardware.threads_per_core);
    let (cpus, memory_bytes, gpus): (u64, u64, u64) = match exclusive {
        true => (u64::from(hardware.cores) * threads, hardware.memory_bytes, hardware.gpus.into()),
        false => (share.cpus_given().into(), share.memory_bytes, share.gpus.into()),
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
