//! The options that srun and salloc have besides those of any allocation.

use hpcq_types::text::{excerpt, number};
use serde_json::Value;

use crate::options::Spec;
use crate::options::table::{ignored, option, refused};
use crate::options::values::{self, Bad, Parsed, anything};

pub const MPI_TYPES: &str = "MPI plugin types are...\n\tnone\n\tpmi1\n\tpmi2\n";
const NO_HOOKS: &str = "run it from a script that srun starts";
const NO_COPIES: &str = "put the program in the image or on a volume";

/// Those that go to the step. Each value stays as it was typed.
#[rustfmt::skip]
pub const STEP: &[Spec] = &[
    option("pty", "Give the first task a terminal"),
    option("label", "Begin each line with its task's rank").short('l'),
    option("unbuffered", "Pass output on at once").short('u'),
    option("output", "The file for standard output").short('o').takes("PATTERN", anything),
    option("error", "The file for standard error").short('e').takes("PATTERN", anything),
    option("input", "all, none, a rank, or a file").short('i').takes("SOURCE", anything),
    option("open-mode", "append or truncate").takes("MODE", values::open_mode),
    option("export", "The variables that tasks get").takes("ALL|NONE|[ALL,]NAME[=VALUE],...", anything),
    option("propagate", "The resource limits that carry over, by default all").may_take("LIMITS", values::limits),
    option("mpi", "none, pmi1, pmi2 or list").takes("TYPE", mpi),
    option("kill-on-bad-exit", "A failed task kills the others").short('K').may_take("0|1", anything),
    option("wait", "Kill the others this long after the first task ends").short('W').takes("SECONDS", seconds),
    option("exact", "Run only on the CPUs that the step holds"),
    option("whole", "Run on the job's idle CPUs too"),
    option("overlap", "Share CPUs and GPUs with other steps"),
    option("disable-status", "An interrupt goes straight to the tasks, as it always does").short('X'),
    option("quit-on-interrupt", "The same as --disable-status"),
];

/// Those that mean something only in a job that exists.
#[rustfmt::skip]
pub const WITHIN: &[Spec] = &[
    option("jobid", "Start a step in this job, or in this task of an array").takes("ID", job_id),
    option("relative", "With --jobid, skip this many of the job's nodes").short('r').takes("N", anything),
    option("het-group", "With --jobid, the parts of a heterogeneous job to use").takes("LIST", anything),
    option("pack-group", "The same as --het-group").takes("LIST", anything),
];

#[rustfmt::skip]
pub const SRUN: &[Spec] = &[
    option("immediate", "Fail rather than wait longer than this").short('I').may_take("SECONDS", seconds),
    option("cpu_bind", "The same as --cpu-bind").exact().takes("BINDING", anything).key("cpuBind"),

    ignored("preserve-env", "a task's variables describe its step").short('E'),
    ignored("resv-ports", "a pod has all its ports to itself").may_take("N", anything),
    ignored("slurmd-debug", "hpcq logs has the launchers' messages").valued(),
    ignored("threads", "all nodes are called at once").short('T').valued(),

    refused("multi-prog", "start a script that chooses by SLURM_PROCID"),
    refused("bcast", NO_COPIES).may_take("PATH", anything),
    refused("bcast-exclude", NO_COPIES).valued(),
    refused("compress", NO_COPIES).may_take("TYPE", anything),
    refused("send-libs", NO_COPIES).may_take("yes|no", anything),
    refused("prolog", "run it before srun").valued(),
    refused("epilog", "run it after srun").valued(),
    refused("task-prolog", NO_HOOKS).valued(),
    refused("task-epilog", NO_HOOKS).valued(),
    refused("no-allocate", "every task runs in a job; leave it out").short('Z'),
    refused("test-only", "only a job in the queue has an estimate; use --immediate, or hpcq why"),
];

#[rustfmt::skip]
pub const SALLOC: &[Spec] = &[
    option("immediate", "Fail rather than wait longer than this").short('I')
        .may_take("SECONDS", seconds).variable("IMMEDIATE"),
    option("no-shell", "Leave the job running, with no command, until it is cancelled or its time is up"),
    option("kill-command", "Signal the command if the job ends first, by default with TERM").short('K')
        .may_take("SIGNAL", signal).variable("KILL_CMD"),
    option("bell", "Ring the terminal's bell when the job starts").variable("BELL"),
    Spec { parse: values::no, ..option("no-bell", "Never ring it").variable("NO_BELL").key("bell") },
    option("wait-all-nodes", "The command always waits for all nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),
    refused("container-workdir", "give it to srun").exact().valued(),
];

/// srun's variables for a new job, where sbatch has none of that name.
pub const JOB_VARIABLES: &[(&str, &str)] = &[
    ("SLURM_NNODES", "nodes"),
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NPROCS", "ntasks"),
    ("SLURM_NTASKS", "ntasks"),
    ("SLURM_NTASKS_PER_NODE", "ntasks-per-node"),
    ("SLURM_NTASKS_PER_CORE", "ntasks-per-core"),
    ("SLURM_NTASKS_PER_SOCKET", "ntasks-per-socket"),
    ("SLURM_CPUS_PER_TASK", "cpus-per-task"),
    ("SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"),
    ("SLURM_DEPENDENCY", "dependency"),
    ("SRUN_CONTAINER", "container"),
];

fn seconds(text: &str) -> Parsed {
    let is_valid = text.is_empty() || number(text).is_some_and(|seconds| seconds <= u32::MAX.into());
    is_valid.then(|| text.into()).ok_or_else(|| Bad::Specification("write a whole number of seconds".into()))
}

fn job_id(text: &str) -> Parsed {
    let is_valid = text.splitn(2, '_').all(|part| number(part).is_some());
    is_valid.then(|| text.into()).ok_or_else(|| Bad::Specification("write an id such as 41, or 41_3".into()))
}

fn mpi(text: &str) -> Parsed {
    match text.to_ascii_lowercase() {
        known if ["none", "pmi1", "pmi2", "list"].contains(&known.as_str()) => Ok(known.into()),
        other if other.starts_with("pmix") => Err(Bad::Unsupported(
            "srun does not serve PMIx; start the program with mpirun, which finds the job's nodes".into(),
        )),
        _ => Err(Bad::Specification(format!("{:?} is not one of none, pmi1, pmi2, list", excerpt(text)))),
    }
}

fn signal(text: &str) -> Parsed {
    hpcq_types::signal::parse(if text.is_empty() { "TERM" } else { text }).map(Value::from).map_err(Bad::Specification)
}
