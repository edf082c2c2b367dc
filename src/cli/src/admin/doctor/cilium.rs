//! Cilium makes an identity for each set of pod labels, and has room for 65,535. Unless it is told to leave some out,
//! every pod of every job has a set of its own.

use anyhow::Result;
use hpcq_client::cluster::plain;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use regex::Regex;

use super::findings::Findings;
use crate::admin::cluster::Cluster;

const OF_ONE_POD: [&str; 4] = ["hpcq.io/job-id", "hpcq.io/attempt", "hpcq.io/node-rank", "hpcq.io/array-index"];
/// The label that users' network policies select by, so Cilium must keep it.
const OF_THE_JOB: &str = "hpcq.io/job";
const PATTERN: &str = r"!hpcq\.io/(job-id|attempt|node-rank|array-index)";

pub async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let by_name = ListParams::default().fields("metadata.name=cilium-config");
    for map in cluster.all::<ConfigMap>().list(&by_name).await.map_err(plain)? {
        // A user may make a ConfigMap of any name, but not in these.
        if !matches!(map.metadata.namespace.as_deref(), Some("kube-system" | "cilium" | "cilium-system")) {
            continue;
        }
        let patterns = map.data.unwrap_or_default().remove("labels").unwrap_or_default();
        if !counts(&patterns, OF_THE_JOB) {
            let message = format!("Cilium ignores the label {OF_THE_JOB}, so users' network policies select no pod");
            let remedy = format!(r"add `hpcq\.io/job$` to Cilium's value `labels`, or exclude only `{PATTERN}`");
            findings.error(message, remedy);
        } else if OF_ONE_POD.iter().any(|label| counts(&patterns, label)) {
            let message = "Cilium makes an identity for each pod of a job, and a large array would use them all up";
            findings.error(message, format!("add `{PATTERN}` to Cilium's value `labels`, and restart Cilium"));
        }
    }
    Ok(())
}

/// Whether Cilium counts a label. Patterns match from the start, and one with `!` excludes unless an including one
/// matches more.
fn counts(patterns: &str, label: &str) -> bool {
    let patterns = patterns.split([' ', ',', '\n']).filter(|pattern| !pattern.is_empty());
    let patterns = patterns.map(|pattern| pattern.trim_start_matches("k8s:").trim_start_matches("any:"));
    let (excluding, including): (Vec<_>, Vec<_>) = patterns.partition(|pattern| pattern.starts_with('!'));
    let length = |pattern: &&str| {
        let found = Regex::new(pattern.trim_start_matches('!')).ok()?.find(label)?;
        (found.start() == 0).then_some(found.end())
    };
    let (excluded, included) = (excluding.iter().filter_map(length).min(), including.iter().filter_map(length).max());
    included > excluded || (including.is_empty() && excluded.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedies_keep_the_jobs_label_and_drop_the_pods() {
        let verdicts = |patterns: &str| [OF_THE_JOB, OF_ONE_POD[0], OF_ONE_POD[3]].map(|label| counts(patterns, label));

        assert_eq!(verdicts(""), [true; 3]);
        assert_eq!(verdicts(&format!("!job-name k8s:{PATTERN}")), [true, false, false]);
        assert_eq!(verdicts("!hpcq"), [false; 3]);
        assert_eq!(verdicts("app team"), [false; 3]);
        assert_eq!(verdicts(r"app hpcq\.io/job$"), [true, false, false]);
    }
}
