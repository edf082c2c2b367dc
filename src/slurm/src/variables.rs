//! Slurm's variables: those that describe a job, and those that stand for options of `srun`.

/// A job or a step sets these, whatever its submitter had.
const FACTS: &str = "SLURM_JOBID SLURM_STEPID SLURM_NODELIST SLURM_NNODES SLURM_NPROCS SLURM_NODEID SLURM_PROCID \
    SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_TASKS_PER_NODE SLURM_PRIO_PROCESS SLURM_CLUSTER_NAME \
    SLURM_RESTART_COUNT SLURM_LAUNCH_NODE_IPADDR SLURM_NODE_ALIASES SLURM_SHARDS_ON_NODE SLURM_CONTAINER \
    SLURM_OOM_KILL_STEP SLURM_TRES_PER_TASK SLURM_WORKING_CLUSTER SLURM_STEP_ID SLURM_STEP_GPUS SLURM_STEP_NODELIST \
    SLURM_STEP_TASKS_PER_NODE SLURM_STEP_LAUNCHER_PORT SLURM_HET_SIZE SLURM_PACK_SIZE SLURMD_NODENAME SRUN_DEBUG";
const PREFIXES_OF_FACTS: &str = "SLURM_JOB_ SLURM_STEP_NUM_ SLURM_ARRAY_ SLURM_SUBMIT_ SLURM_TOPOLOGY_ \
    SLURM_SRUN_COMM_ SLURM_NTASKS SLURM_CPUS_ SLURM_GPUS SLURM_MEM_PER_ SLURM_CPU_BIND_";
/// A user may set these for `srun`, and a job or a step sets them if it was given the option.
const SETTINGS: &str = "SLURM_CPU_BIND SLURM_GPU_BIND SLURM_TRES_BIND SLURM_HINT SLURM_DISTRIBUTION \
    SLURM_DIST_PLANESIZE SLURM_THREADS_PER_CORE SLURM_OPEN_MODE SLURM_EXPORT_ENV SLURM_UMASK";

/// For any step, with their options. Of two for one option, the later wins.
pub const OF_STEP: &[(&str, &str)] = &[
    ("SRUN_CPUS_PER_TASK", "cpus-per-task"),
    ("SLURM_CPU_BIND", "cpu-bind"),
    ("SLURM_GPU_BIND", "gpu-bind"),
    ("SLURM_HINT", "hint"),
    ("SLURM_THREADS_PER_CORE", "threads-per-core"),
    ("SLURM_DISTRIBUTION", "distribution"),
    ("SLURM_GRES", "gres"),
    ("SLURM_TIMELIMIT", "time"),
    ("SLURM_MPI_TYPE", "mpi"),
    ("SLURM_LABELIO", "label"),
    ("SLURM_UNBUFFEREDIO", "unbuffered"),
    ("SLURM_STDINMODE", "input"),
    ("SLURM_STDOUTMODE", "output"),
    ("SLURM_STDERRMODE", "error"),
    ("SRUN_INPUT", "input"),
    ("SRUN_OUTPUT", "output"),
    ("SRUN_ERROR", "error"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_EXPORT_ENV", "export"),
    ("SRUN_EXPORT_ENV", "export"),
    ("SLURM_REMOTE_CWD", "chdir"),
    ("SLURM_WORKING_DIR", "chdir"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_WAIT", "wait"),
    ("SLURM_OVERLAP", "overlap"),
    ("SLURM_OVERCOMMIT", "overcommit"),
    ("SLURM_EXACT", "exact"),
    ("SLURM_EXCLUSIVE", "exclusive"),
    ("SLURM_IMMEDIATE", "immediate"),
    ("SLURM_DEBUG", "verbose"),
    ("SLURM_BCAST", "bcast"),
    ("SLURM_PROLOG", "prolog"),
    ("SLURM_EPILOG", "epilog"),
    ("SLURM_TASK_PROLOG", "task-prolog"),
    ("SLURM_TASK_EPILOG", "task-epilog"),
];

/// For a step's size. A job sets most of these too, so only the `srun` in its pod can tell which a user has changed.
pub const OF_SIZE: &[(&str, &str)] = &[
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SLURM_NTASKS_PER_CORE", "ntasks-per-core"),
    ("SLURM_NTASKS_PER_SOCKET", "ntasks-per-socket"),
    ("SLURM_TRES_PER_TASK", "tres-per-task"),
    ("SLURM_CPUS_PER_GPU", "cpus-per-gpu"),
    ("SLURM_CPUS_PER_TASK", "cpus-per-task"),
    ("SLURM_GPUS_PER_NODE", "gpus-per-node"),
    ("SLURM_GPUS", "gpus"),
    ("SLURM_GPUS_PER_TASK", "gpus-per-task"),
    ("SLURM_STEP_GRES", "gres"),
    ("SLURM_TRES_BIND", "tres-bind"),
];

/// The options above that take no value.
const FLAGS: [&str; 6] = ["label", "unbuffered", "overlap", "overcommit", "exact", "verbose"];

/// An option that a variable asks for.
#[derive(Debug, PartialEq)]
pub struct Asked {
    pub variable: &'static str,
    pub option: &'static str,
    pub text: String,
}

/// Such a variable in a submitter's environment is left from another job, and would mislead the new one.
pub fn describes_a_job(name: &str) -> bool {
    FACTS.split(' ').any(|fact| fact == name)
        || PREFIXES_OF_FACTS.split(' ').any(|prefix| name.starts_with(prefix))
        || name.starts_with("SLURM_") && name.contains("_HET_GROUP_")
}

/// The same, for a submitter that is in a job.
pub fn may_describe_a_job(name: &str) -> bool {
    describes_a_job(name) || SETTINGS.split(' ').any(|setting| setting == name)
}

/// Whether a variable for an option with no value turns it on. An empty one does.
pub fn is_on(text: &str) -> bool {
    !["0", "no", "false", "off"].iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}

/// What the variables of a table ask for, in its order.
pub fn options(table: &[(&'static str, &'static str)], value_of: impl Fn(&str) -> Option<String>) -> Vec<Asked> {
    let read = |&(variable, option): &(&'static str, &'static str)| {
        let text = match value_of(variable)? {
            text if FLAGS.contains(&option) => is_on(&text).then(String::new)?,
            text if text.is_empty() => return None,
            text if option == "distribution" && text == "plane" => {
                format!("plane={}", value_of("SLURM_DIST_PLANESIZE").unwrap_or_default())
            }
            text => text,
        };
        Some(Asked { variable, option, text })
    };
    table.iter().filter_map(read).collect()
}

/// From a variable such as `SLURM_EXIT_ERROR`, by which a script tells a command's own failure from its program's.
pub fn exit_code(value: Option<String>) -> u8 {
    value.and_then(|code| code.parse().ok()).filter(|code| *code > 0).unwrap_or(1)
}
