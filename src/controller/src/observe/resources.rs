//! Resource lists, and what a pod takes from its node.

use std::collections::BTreeMap;

use hpcq_sched::Capacity;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::quantity;

pub fn capacity(list: Option<&BTreeMap<String, Quantity>>) -> Capacity {
    let mut capacity = Capacity::default();
    let count = |amount| u32::try_from(quantity::whole(amount)).unwrap_or(u32::MAX);
    for (resource, amount) in list.into_iter().flatten() {
        match resource.as_str() {
            "cpu" => capacity.millicpus = quantity::thousandths(amount),
            "memory" => capacity.memory_bytes = quantity::whole(amount),
            "ephemeral-storage" => capacity.tmp_bytes = quantity::whole(amount),
            "pods" => capacity.pods = count(amount),
            extended if extended.contains('/') => drop(capacity.devices.insert(extended.into(), count(amount))),
            _ => {}
        }
    }
    capacity
}

/// As the kubelet counts when it admits another pod.
pub fn requested(pod: &PodSpec) -> Capacity {
    let of = |container: &Container| capacity(container.resources.as_ref().and_then(|all| all.requests.as_ref()));
    let (mut sidecars, mut while_starting) = (Capacity::default(), Capacity::default());
    for container in pod.init_containers.iter().flatten() {
        let together = sum(of(container), &sidecars);
        while_starting = largest(while_starting, &together);
        if container.restart_policy.as_deref() == Some("Always") {
            sidecars = together;
        }
    }
    let running = pod.containers.iter().fold(sidecars, |total, container| sum(total, &of(container)));
    let pod_level = capacity(pod.resources.as_ref().and_then(|all| all.requests.as_ref()));
    let peak = largest(largest(running, &while_starting), &pod_level);
    Capacity { pods: 1, ..sum(peak, &capacity(pod.overhead.as_ref())) }
}

pub fn sum(total: Capacity, other: &Capacity) -> Capacity {
    combine(total, other, u64::saturating_add)
}

pub fn largest(total: Capacity, other: &Capacity) -> Capacity {
    combine(total, other, u64::max)
}

fn combine(mut total: Capacity, other: &Capacity, operation: fn(u64, u64) -> u64) -> Capacity {
    let narrow = |left: u32, right: u32| u32::try_from(operation(left.into(), right.into())).unwrap_or(u32::MAX);
    total.millicpus = operation(total.millicpus, other.millicpus);
    total.memory_bytes = operation(total.memory_bytes, other.memory_bytes);
    total.tmp_bytes = operation(total.tmp_bytes, other.tmp_bytes);
    total.pods = narrow(total.pods, other.pods);
    for (resource, count) in &other.devices {
        let entry = total.devices.entry(resource.clone()).or_default();
        *entry = narrow(*entry, *count);
    }
    total
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_takes_its_peak_of_each_resource_and_its_overhead() {
        let asking = |requests| json!({"name": "any", "resources": {"requests": requests}});
        let mut sidecar = asking(json!({"cpu": "100m", "memory": "1Mi"}));
        sidecar["restartPolicy"] = json!("Always");
        let pod = json!({
            "initContainers": [sidecar, asking(json!({"cpu": "4"}))],
            "containers": [asking(json!({"cpu": "1", "memory": "2Mi", "nvidia.com/gpu": "2"}))],
            "overhead": {"cpu": "10m"},
        });

        let taken = requested(&serde_json::from_value(pod).unwrap());

        assert_eq!((taken.millicpus, taken.memory_bytes, taken.pods), (4110, 3 << 20, 1));
        assert_eq!(taken.devices["nvidia.com/gpu"], 2);
    }
}
