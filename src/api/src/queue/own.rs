//! What a client adds to the queue's records from its user's own HpcJobs and pods.

use std::collections::BTreeMap;

use hpcq_protocol::records::{Part, Private, Record};
use hpcq_types::array::{format_indexes, parse_indexes};
use hpcq_types::hostlist;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, Pod};
use kube::ResourceExt;

use crate::{HpcJobSpec, Submitter};

type ByRank<'a> = BTreeMap<u32, &'a Pod>;

/// The details of a job that only its owner may see, and that the queue API therefore lacks.
pub fn private(spec: &HpcJobSpec) -> Private {
    let submitter = |field: fn(&Submitter) -> &Option<String>| field(spec.submitter.as_ref()?).clone();
    Private {
        command: spec.command.as_ref().map(|words| words.join(" ")).or(submitter(|it| &it.script)),
        submit_line: submitter(|it| &it.command_line),
        directory: spec.working_dir.clone().or(submitter(|it| &it.directory)),
        comment: spec.comment.clone(),
        input: spec.input.clone(),
        error: spec.error.clone(),
        output: spec.output.clone(),
        extra: spec.extra.clone(),
        host: submitter(|it| &it.host),
        mail_type: spec.mail_type.clone(),
        mail_user: spec.mail_user.clone(),
        gpu_bind: spec.gpu_bind.clone(),
    }
}

/// Gives each finished task of an array a part of its own, with the times, nodes and exit code of its last attempt.
/// An array's status has no room for these, but its pods are kept as long as it is.
pub fn add_task_times<'a>(records: &mut [Record], pods: impl IntoIterator<Item = &'a Pod>) {
    let number = |pod: &Pod, label: &str| pod.labels().get(label)?.parse::<u32>().ok();
    // By the job's uid, the task's index and the attempt.
    let mut found: BTreeMap<&str, BTreeMap<u32, BTreeMap<u32, ByRank>>> = BTreeMap::new();
    for pod in pods {
        let place = ["hpcq.io/array-index", "hpcq.io/attempt", "hpcq.io/node-rank"].map(|label| number(pod, label));
        if let ([Some(index), Some(attempt), Some(rank)], Some(owner)) = (place, pod.owner_references().first()) {
            let attempts = found.entry(&owner.uid).or_default().entry(index).or_default();
            attempts.entry(attempt).or_default().insert(rank, pod);
        }
    }
    for record in records {
        let Some(tasks) = found.get(record.job.object_uid.as_str()) else { continue };
        let mut singles = Vec::new();
        record.parts.retain_mut(|part| {
            let indexes = part.indexes.as_deref().filter(|_| part.state.is_finished());
            let Some(all) = indexes.and_then(|text| parse_indexes(text).ok()) else { return true };
            let mut described = Vec::new();
            for (&index, attempts) in tasks.iter().filter(|(index, _)| all.contains(**index)) {
                if let Some(single) = attempts.values().next_back().and_then(|pods| as_run(part, index, pods)) {
                    singles.push(single);
                    described.push(index);
                }
            }
            let left = all - hpcq_types::IndexSet::from_iter(described);
            part.indexes = Some(format_indexes(&left));
            !left.is_empty()
        });
        record.parts.extend(singles);
    }
}

/// The part for one task, with what its pods show. `None` unless they all ran.
fn as_run(part: &Part, index: u32, pods: &ByRank) -> Option<Part> {
    let endings: Vec<_> = pods.values().map(|pod| ending(pod)).collect::<Option<_>>()?;
    let hosts: Vec<_> = pods.values().filter_map(|pod| pod.spec.as_ref()?.hostname.as_ref()).collect();
    let starts = endings.iter().filter_map(|ending| Some(ending.started_at.as_ref()?.0));
    Some(Part {
        indexes: Some(index.to_string()),
        node_list: Some(hostlist::compress(&hosts)),
        // A container that the runtime could not start is said to have started at the epoch.
        start: Some(starts.max().filter(|start| start.as_second() > 0)?),
        end: Some(endings.iter().filter_map(|ending| Some(ending.finished_at.as_ref()?.0)).max()?),
        exit_code: part.exit_code.or(endings.iter().map(|ending| ending.exit_code).max()),
        ..part.clone()
    })
}

fn ending(pod: &Pod) -> Option<&ContainerStateTerminated> {
    pod.status.as_ref()?.container_statuses.as_ref()?.first()?.state.as_ref()?.terminated.as_ref()
}
