//! Holds each job's container to the CPUs and memory nodes that its pod's annotation names.
//!
//! The annotation is read from the runtime, so the agent needs no right to read pods, which hold users' scripts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::join_all;
use hpcq_api::nodes::CONFINE;
use hpcq_hardware::IdSet;

use super::cri::{Container, Cpuset, Cri};

const CONTAINER: &str = "job";
const RETRY: Duration = Duration::from_secs(1);
/// The kubelet resets a cpuset if it resizes the container.
const RECHECK: Duration = Duration::from_secs(10);
/// The first try fails for a job that ends at once.
const TRIES_BEFORE_WARNING: u32 = 3;
const MOST_WARNINGS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confinement {
    pub cpus: IdSet,
    /// Empty for any.
    pub memory_nodes: IdSet,
}

/// By container id.
#[derive(Default)]
pub struct Confiner(BTreeMap<String, Record>);

#[derive(Default)]
struct Record {
    /// Namespace and name.
    pod: (String, String),
    confinement: Option<Confinement>,
    /// None if the pod asks for nothing.
    next_look: Option<Instant>,
    failures: u32,
    error: String,
}

impl Confiner {
    /// An error means that the runtime does not answer.
    pub async fn sweep(&mut self, cri: &Cri) -> anyhow::Result<()> {
        let running = cri.running_containers(CONTAINER).await?;
        let (mut before, now) = (std::mem::take(&mut self.0), Instant::now());
        let looks = running.into_iter().map(|container| {
            let record = before.remove(&container.id);
            let mut record = record.unwrap_or_else(|| Record { next_look: Some(now), ..Record::default() });
            async move {
                if record.next_look.is_some_and(|due| due <= now) {
                    record.look(cri, &container).await;
                }
                (container.id, record)
            }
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
    async fn look(&mut self, cri: &Cri, container: &Container) {
        match self.confine(cri, container).await {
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

    async fn confine(&mut self, cri: &Cri, container: &Container) -> anyhow::Result<Option<Confinement>> {
        let sandbox = cri.sandbox(&container.sandbox).await?;
        self.pod = (sandbox.pod.namespace, sandbox.pod.name);
        let Some(annotation) = sandbox.annotations.get(CONFINE) else { return Ok(None) };
        let wanted = Confinement::parse(annotation).with_context(|| format!("its annotation {CONFINE} is wrong"))?;
        let cpuset = Cpuset { cpus: wanted.cpus.to_string(), mems: wanted.memory_nodes.to_string() };
        // Setting it again could undo the binding of tasks that are running already.
        if cri.cpuset(&container.id).await?.as_ref() != Some(&cpuset) {
            cri.set_cpuset(&container.id, cpuset.clone()).await?;
            let (namespace, pod) = &self.pod;
            tracing::info!(namespace, pod, cpus = cpuset.cpus, mems = cpuset.mems, "confined");
        }
        Ok(Some(wanted))
    }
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
