//! Holds each job's container to the CPUs and memory nodes that its pod's annotation names, and lets the kernel kill
//! its processes one at a time when it runs out of memory, as under Slurm.
//!
//! The annotation is read from the runtime, so the agent needs no right to read pods, which hold users' scripts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::join_all;
use hpcq_api::nodes::{CONFINE, PROCESSES};
use hpcq_hardware::IdSet;

use super::cri::{Cri, Resources, Sandbox};

pub const CONTAINER: &str = "job";
/// On cgroup v2 the kubelet sets this to 1, which kills all of a container's processes together.
const OOM_GROUP: &str = "memory.oom.group";
const RETRY: Duration = Duration::from_secs(1);
/// How often a confined container is checked again, since the kubelet resets its cpuset if it resizes it.
const RECHECK: Duration = Duration::from_secs(10);
/// Failures that pass without a warning, since the first try fails for a job that ends at once.
const TRIES_BEFORE_WARNING: u32 = 3;
const MOST_WARNINGS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    pub cpus: IdSet,
    /// The NUMA nodes for its memory; empty for any.
    pub memory_nodes: IdSet,
}

/// Confines containers to their CPUs, and remembers each by its id.
#[derive(Default)]
pub struct Confiner(BTreeMap<String, Record>);

#[derive(Default)]
struct Record {
    /// Namespace and name.
    pod: (String, String),
    confinement: Option<Confinement>,
    /// When to check it again. `None` if the pod asks for no confinement.
    next_look: Option<Instant>,
    failures: u32,
    error: String,
}

impl Confiner {
    /// An error means that the runtime does not answer.
    pub async fn sweep(&mut self, cri: &Cri, jobs: &[Sandbox], pins: bool) -> anyhow::Result<()> {
        let running = if jobs.is_empty() { Vec::new() } else { cri.running_containers(CONTAINER).await? };
        let (mut before, now) = (std::mem::take(&mut self.0), Instant::now());
        let looks = running.into_iter().filter_map(|container| {
            let sandbox = jobs.iter().find(|sandbox| sandbox.id == container.sandbox)?;
            let pod = (sandbox.pod.namespace.clone(), sandbox.pod.name.clone());
            let record = before.remove(&container.id);
            let mut record = record.unwrap_or_else(|| Record { pod, next_look: Some(now), ..Record::default() });
            Some(async move {
                if record.next_look.is_some_and(|due| due <= now) {
                    record.note(confine(cri, &container.id, sandbox, pins).await);
                }
                (container.id, record)
            })
        });
        self.0 = join_all(looks).await.into_iter().collect();
        Ok(())
    }

    pub fn confined(&self) -> BTreeMap<(String, String), Confinement> {
        self.0.values().filter_map(|record| Some((record.pod.clone(), record.confinement.clone()?))).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let failed = self.0.values().filter(|record| record.failures >= TRIES_BEFORE_WARNING);
        let warning =
            |Record { pod, error, .. }: &Record| format!("cannot confine the pod {}/{}: {error}", pod.0, pod.1);
        failed.take(MOST_WARNINGS).map(warning).collect()
    }
}

impl Record {
    fn note(&mut self, outcome: anyhow::Result<Option<Confinement>>) {
        match outcome {
            Ok(confinement) => {
                self.next_look = confinement.is_some().then(|| Instant::now() + RECHECK);
                (self.confinement, self.failures) = (confinement, 0);
            }
            Err(error) => {
                self.failures = self.failures.saturating_add(1);
                self.next_look =
                    Some(Instant::now() + if self.failures < TRIES_BEFORE_WARNING { RETRY } else { RECHECK });
                // The runtime's messages have times in them, and each new one would be a write.
                if self.failures <= TRIES_BEFORE_WARNING {
                    self.error = format!("{error:#}").chars().take(400).collect();
                }
            }
        }
    }
}

async fn confine(cri: &Cri, container: &str, sandbox: &Sandbox, pins: bool) -> anyhow::Result<Option<Confinement>> {
    let annotation = sandbox.annotations.get(CONFINE).filter(|_| pins);
    let wanted = annotation.map(|text| Confinement::parse(text)).transpose();
    let wanted = wanted.with_context(|| format!("its annotation {CONFINE} is wrong"))?;
    let (present, mut changes) = (cri.resources(container).await?, Resources::default());
    // Setting it again could undo the binding of tasks that are running already.
    let cpuset = wanted.as_ref().map(|wanted| (wanted.cpus.to_string(), wanted.memory_nodes.to_string()));
    if let Some(cpuset) = cpuset.filter(|(cpus, mems)| (cpus, mems) != (&present.cpus, &present.mems)) {
        (changes.cpus, changes.mems) = cpuset;
    }
    // Only the launcher of a pod with this annotation waits for the change, and goes on after a kill.
    if sandbox.annotations.contains_key(PROCESSES) && present.unified.get(OOM_GROUP).is_some_and(|flag| flag == "1") {
        changes.unified.insert(OOM_GROUP.into(), "0".into());
    }
    if changes != Resources::default() {
        cri.update(container, changes.clone()).await?;
        let (namespace, pod) = (&sandbox.pod.namespace, &sandbox.pod.name);
        tracing::info!(namespace, pod, cpus = changes.cpus, mems = changes.mems, "confined");
    }
    Ok(wanted)
}

impl Confinement {
    fn parse(annotation: &str) -> anyhow::Result<Self> {
        /// A mask stands in for a list that would be too long.
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Annotation {
            cpus: Option<String>,
            cpus_mask: Option<String>,
            mems: Option<String>,
            mems_mask: Option<String>,
        }
        let Annotation { cpus, cpus_mask, mems, mems_mask } = serde_json::from_str(annotation)?;
        let read = |list: Option<String>, mask: Option<String>| {
            mask.map_or_else(|| list.unwrap_or_default().parse(), |mask| IdSet::from_mask(&mask))
        };
        let (cpus, memory_nodes) = (read(cpus, cpus_mask)?, read(mems, mems_mask)?);
        ensure!(!cpus.is_empty(), "it names no CPU");
        Ok(Self { cpus, memory_nodes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_must_name_cpus_in_the_kernels_form() {
        let parsed = Confinement::parse(r#"{"cpus":"4,5,6,0","mems":"8"}"#).unwrap();
        assert_eq!([parsed.cpus.to_string(), parsed.memory_nodes.to_string()], ["0,4-6", "8"]);
        assert_eq!(Confinement::parse(r#"{"cpusMask":"71","memsMask":"100"}"#).unwrap(), parsed);

        for (annotation, cause) in [
            ("0-7", "expected struct"),
            (r#"{"mems":"0"}"#, "names no CPU"),
            (r#"{"cpus":""}"#, "names no CPU"),
            (r#"{"cpus":"0-99999999"}"#, "is not a list"),
            (r#"{"cpus":"0","mems":"all"}"#, "is not a list"),
        ] {
            let error = Confinement::parse(annotation).unwrap_err().to_string();
            assert!(error.contains(cause), "{annotation}: {error}");
        }
    }
}
