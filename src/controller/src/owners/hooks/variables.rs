//! What a prolog or an epilog is told of the job, under Slurm's names.
//!
//! Each name is always set, so that no job can make a script with `set -u` fail. None of the job's own variables is.

use std::collections::BTreeMap;

use hpcq_types::{Share, short_name};
use itertools::Itertools;

use crate::attempt::{Attempt, verdict};
use crate::describe::names;
use crate::job::JobRecord;
use crate::owners::Context;
use crate::pod::{HookKind, node_list};
use crate::tenancy::Tenancy;

pub type Variables = BTreeMap<String, String>;

/// For a user whose uid is not known. A script that kills or removes what that uid owns then harms nobody.
const NOBODY: u32 = 65534;
/// Linux starts no program that has a variable of over 128 KiB.
const LONGEST_LIST: usize = 100 << 10;

pub fn of_job(attempt: &Attempt, job: Option<&JobRecord>, tenancy: &Tenancy, context: &Context) -> Variables {
    let (snapshot, terms, task) = (context.snapshot(), &attempt.record.terms, attempt.record.id.task);
    let (identity, spec) = (tenancy.identity(&attempt.user), job.map(|job| &job.spec));
    // A pod's name holds its task's id, which is otherwise lost with a deleted job.
    let named = || attempt.slots().next()?.name.rsplit('-').nth(2)?.parse().ok();
    let id = job.map(|job| job.task_id(task.index)).or_else(named).unwrap_or(task.job.0);
    let is_array = job.map_or(task.index > 0, |job| job.parsed().array.is_some());
    let of_array = |number: u64| if is_array { number.to_string() } else { String::new() };
    let directory =
        spec.and_then(|spec| spec.working_dir.clone().or_else(|| spec.submitter.as_ref()?.directory.clone()));
    let variables = [
        ("HPCQ_JOB_NAMESPACE", attempt.user.to_string()),
        ("SLURM_CLUSTER_NAME", context.settings.cluster_name.clone()),
        ("SLURM_JOB_ID", id.to_string()),
        ("SLURM_JOBID", id.to_string()),
        ("SLURM_ARRAY_JOB_ID", of_array(task.job.0)),
        ("SLURM_ARRAY_TASK_ID", of_array(task.index.into())),
        ("SLURM_JOB_USER", identity.map_or_else(|| attempt.user.to_string(), |it| it.login.clone())),
        ("SLURM_JOB_UID", identity.map_or(NOBODY, |it| it.uid).to_string()),
        ("SLURM_JOB_GID", identity.map_or(NOBODY, |it| it.gid).to_string()),
        ("SLURM_JOB_PARTITION", names::partition(snapshot, &terms.partition)),
        ("SLURM_JOB_ACCOUNT", names::account(snapshot, &terms.account)),
        ("SLURM_JOB_QOS", terms.qos.as_ref().map(|name| names::qos(snapshot, name)).unwrap_or_default()),
        ("SLURM_JOB_RESERVATION", terms.reservation.as_deref().unwrap_or_default().into()),
        (
            "SLURM_JOB_NODELIST",
            Some(node_list(&attempt.shares())).filter(|list| list.len() <= LONGEST_LIST).unwrap_or_default(),
        ),
        ("SLURM_JOB_NUM_NODES", attempt.record.pods.to_string()),
        ("SLURM_JOB_RESTART_COUNT", job.map_or(0, |job| job.progress.history(task.index).restarts).to_string()),
        ("SLURM_JOB_NAME", text(job.map(|job| &*job.parsed().job_name))),
        ("SLURM_JOB_COMMENT", text(spec.and_then(|spec| spec.comment.as_deref()))),
        ("SLURM_JOB_CONSTRAINTS", text(spec.and_then(|spec| spec.constraint.as_deref()))),
        ("SLURM_JOB_WORK_DIR", text(directory.as_deref())),
    ];
    variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// What differs by node, and between the two. An epilog's attempt is `None` if its job never ran.
pub fn of_hook(of_job: &Variables, kind: HookKind, share: &Share, attempt: Option<&Attempt>) -> Variables {
    let mut own = vec![
        ("SLURM_SCRIPT_CONTEXT", format!("{kind}_slurmd")),
        ("SLURMD_NODENAME", short_name(&share.node).into()),
        ("SLURM_JOB_GPUS", share.layout.iter().flat_map(|layout| layout.gpus.iter()).join(",")),
    ];
    if kind == HookKind::Epilog {
        // On a node that left early, the job has no exit code yet.
        let ended = attempt.filter(|attempt| attempt.ended.is_some());
        let code = ended.and_then(|attempt| verdict::of(attempt).exit_code).unwrap_or(0).clamp(0, 255);
        own.extend([("SLURM_JOB_EXIT_CODE", (code << 8).to_string()), ("SLURM_JOB_EXIT_CODE2", format!("{code}:0"))]);
    }
    of_job.clone().into_iter().chain(own.into_iter().map(|(name, value)| (name.into(), value))).collect()
}

/// A user's text. A NUL, or enough of it, would keep the container from starting.
fn text(text: Option<&str>) -> String {
    text.unwrap_or_default().chars().filter(|character| !character.is_control()).take(4096).collect()
}
