//! A node that a test has to itself.

use hpcq_e2e::{Job, Tenant, eventually, repository, try_kubectl, try_run};
use hpcq_hardware::IdSet;
use hpcq_kubelet::BitSet;
use serde_json::Value;

/// Removed when dropped.
pub struct ExtraNode<'a> {
    pub name: &'static str,
    pub tenant: &'a Tenant,
}

/// The CPUs and GPUs that a kubelet has given out, from its own files.
pub struct Grants {
    cpus: Value,
    devices: Value,
}

#[track_caller]
fn cluster(words: &str) {
    hpcq_e2e::cluster(&words.split_whitespace().collect::<Vec<_>>());
}

/// Reads a list such as `0-3,8`. A missing one is empty.
#[track_caller]
pub fn ids(list: &Value) -> BitSet {
    list.as_str().unwrap_or_default().parse::<IdSet>().unwrap().iter().collect()
}

/// What the controller planned for a pod.
#[track_caller]
pub fn share(pod: &Value) -> Value {
    serde_json::from_str::<Value>(pod["metadata"]["annotations"]["hpcq.io/record"].as_str().unwrap()).unwrap()["share"]
        .take()
}

/// Waits until the agent has read back what a job of one node really got.
#[track_caller]
pub fn observed(job: &Job) -> Value {
    let is_read = |status: &Value| status["state"] == "Running" && status["placement"][0]["source"] == "Observed";
    job.shows("what it really got", is_read)["placement"][0].take()
}

/// Waits until a node's agent reports this topology policy, and this many GPUs to give.
#[track_caller]
pub fn await_report(node: &str, policy: &str, gpus: u32) {
    eventually("the agent's report", || {
        let fields = "-o=jsonpath={.spec.kubelet.topologyPolicy} {.spec.counts.healthyGpus}";
        let seen = try_kubectl(&["get", "nodereport", node, fields])?;
        if seen == format!("{policy} {gpus}") { Ok(()) } else { Err(seen) }
    });
}

/// Declares a partition of one tainted node, named like the tenant.
pub fn declare_partition(tenant: &Tenant, node: &str) {
    let spec = format!(
        "nodeSelector: {{matchLabels: {{kubernetes.io/hostname: {node}}}}}\n\
         tolerations: [{{key: lab.hpcq.io/extra, operator: Exists}}]\n\
         defaults: {{image: 'localhost/busybox:1'}}"
    );
    tenant.declare("Partition", &tenant.name, &spec);
}

/// Submits a job to that partition, which runs until it is cancelled. `fields` are YAML, joined by commas.
#[track_caller]
pub fn submit<'a>(tenant: &'a Tenant, name: &str, fields: &str) -> Job<'a> {
    tenant.submit(name, &format!("{{partition: {}, script: 'exec sleep 600', {fields}}}", tenant.name))
}

impl<'a> ExtraNode<'a> {
    pub fn add(tenant: &'a Tenant, name: &'static str, options: &str) -> Self {
        let node = Self { name, tenant };
        cluster(&format!("add-node {name} {options}"));
        node
    }

    pub fn set_kubelet(&self, options: &str) {
        cluster(&format!("set-kubelet {} {options}", self.name));
        // Until it has first listed its pods, a kubelet counts the GPUs of deleted ones as taken.
        eventually("the kubelet to list its pods", || {
            let pods = try_kubectl(&["get", "--raw", &format!("/api/v1/nodes/{}/proxy/pods", self.name)])?;
            if pods.contains("hpcq-agent") { Ok(()) } else { Err(pods) }
        });
    }

    /// Runs one of `tools/cluster`'s commands on it.
    pub fn undergo(&self, command: &str) {
        cluster(&format!("{command} {}", self.name));
    }

    pub fn grants(&self) -> Grants {
        // The second file is missing on a node with no device plugin.
        let files = ["cpu_manager_state", "device-plugins/kubelet_internal_checkpoint"];
        let read = format!("cd /var/lib/kubelet; cat {}; true", files.join(" "));
        let text = hpcq_e2e::cluster(&["on", self.name, "sh", "-c", &read]);
        let mut documents = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap);
        Grants { cpus: documents.next().unwrap(), devices: documents.next().unwrap_or_default() }
    }
}

impl Drop for ExtraNode<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let jobs = try_kubectl(&["get", "hpcjobs,events", "-o=wide", "-n", &self.tenant.name]);
            eprintln!("{}", jobs.unwrap_or_else(|error| error));
        }
        // The kubelet must still be there to end the jobs, or their pods would wait for it.
        let _ = try_kubectl(&["delete", "hpcjobs", "--all", "-n", &self.tenant.name]);
        let _ = try_kubectl(&["delete", "pods", "--all", "--timeout=60s", "-n", &self.tenant.name]);
        let removed = try_run(&repository("tools/cluster").to_string_lossy(), &["remove-node", self.name], "");
        assert!(std::thread::panicking() || removed.is_ok(), "{removed:?}");
    }
}

impl Grants {
    pub fn cpus(&self, pod: &Value) -> BitSet {
        ids(&self.cpus["entries"][pod["metadata"]["uid"].as_str().unwrap()]["job"])
    }

    /// The indexes of the stand-in plugin's.
    pub fn gpus(&self, pod: &Value) -> BitSet {
        let entries = self.devices["Data"]["PodDeviceEntries"].as_array().into_iter().flatten();
        let own = entries
            .filter(|entry| entry["PodUID"] == pod["metadata"]["uid"] && entry["ResourceName"] == "nvidia.com/gpu");
        let by_numa_node = own.flat_map(|entry| entry["DeviceIDs"].as_object().unwrap().values());
        let index = |id: &Value| id.as_str().unwrap().strip_prefix("gpu-").unwrap().parse::<u32>().unwrap();
        by_numa_node.flat_map(|ids| ids.as_array().unwrap()).map(index).collect()
    }
}
