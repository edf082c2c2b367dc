//! What the controller and the history server both know of a job's pods.

/// Holds the controller's record of the pod's attempt. Only the controller makes a pod that has it.
pub const RECORD_ANNOTATION: &str = "hpcq.io/record";
/// The container that runs the job.
pub const MAIN_CONTAINER: &str = "job";

/// Unique to an attempt, so that a pod of an earlier one is never taken for it. `job` is the HpcJob's name.
pub fn pod_name(job: &str, task_id: u64, attempt: u32, rank: u32) -> String {
    let job = job[..job.floor_char_boundary(40)].trim_end_matches(['-', '.']);
    format!("{job}-{task_id}-{attempt}-{rank}")
}
