//! The options for steps and the binding of their tasks.

use hpcq_types::binding::{CpuBind, GpuBind};

use super::section::{Scope, Section, section};
use crate::options::definition::{ignored, option, refused};
use crate::options::{step, values};

const OWN_VARIABLES: &str = "a task's variables describe its step";
const NO_HOOKS: &str = "run it from a script that srun starts";
const NO_COPIES: &str = "put the program in the image or on a volume";

#[rustfmt::skip]
pub const BINDING: Section = section("Binding", Scope::Job, &[
    option("cpu-bind", "How tasks are bound to CPUs").exact()
        .takes("BINDING", values::written_in::<CpuBind>).field("cpuBind").in_job().step_variables(&["SLURM_CPU_BIND"]),
    option("gpu-bind", "How tasks are bound to GPUs")
        .takes("BINDING", values::written_in::<GpuBind>).variable("GPU_BIND").field("gpuBind")
        .in_job().step_variables(&["SLURM_GPU_BIND"]),
    option("tres-bind", "The same as --gpu-bind").exact()
        .takes("gres/gpu:BINDING", values::anything).variable("TRES_BIND").in_job(),
    ignored("mem-bind", "memory follows the node's own policy")
        .takes_text().variable("MEM_BIND"),
]);

#[rustfmt::skip]
pub const STEP: Section = section("Steps", Scope::Step, &[
    option("pty", "Give the first task a terminal").in_job(),
    option("label", "Begin each line with its task's rank").short('l').in_job().step_variables(&["SLURM_LABELIO"]),
    option("unbuffered", "Pass output on at once").short('u').in_job().step_variables(&["SLURM_UNBUFFEREDIO"]),
    option("output", "The file for standard output").short('o').takes("PATTERN", values::anything)
        .in_job().step_variables(&["SLURM_STDOUTMODE", "SRUN_OUTPUT"]),
    option("error", "The file for standard error").short('e').takes("PATTERN", values::anything)
        .in_job().step_variables(&["SLURM_STDERRMODE", "SRUN_ERROR"]),
    option("input", "all, none, a rank, or a file").short('i').takes("SOURCE", values::anything)
        .in_job().step_variables(&["SLURM_STDINMODE", "SRUN_INPUT"]),
    option("open-mode", "append or truncate").takes("MODE", values::open_mode)
        .in_job_as(step::open_mode).step_variables(&["SLURM_OPEN_MODE"]),
    option("export", "The variables that tasks get").takes("ALL|NONE|[ALL,]NAME[=VALUE],...", values::anything)
        .in_job().step_variables(&["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"]),
    option("propagate", "The resource limits that carry over, by default all")
        .may_take("LIMITS", values::limits).in_job(),
    option("mpi", "none, pmi1, pmi2, pmix or list").takes("TYPE", step::mpi)
        .in_job().step_variables(&["SLURM_MPI_TYPE"]),
    option("kill-on-bad-exit", "A failed task kills the others").short('K').may_take("0|1", values::anything)
        .in_job_as(step::switch).step_variables(&["SLURM_KILL_BAD_EXIT"]),
    option("wait", "Kill the others this long after the first task ends").short('W').takes("SECONDS", values::seconds)
        .in_job_as(step::number).step_variables(&["SLURM_WAIT"]),
    option("exact", "Run only on the CPUs that the step holds").in_job().step_variables(&["SLURM_EXACT"]),
    option("whole", "Run on the job's idle CPUs too").in_job(),
    option("overlap", "Share CPUs and GPUs with other steps").in_job().step_variables(&["SLURM_OVERLAP"]),
    option("disable-status", "An interrupt goes straight to the tasks, as it always does").short('X').in_job(),
    option("quit-on-interrupt", "The same as --disable-status").in_job(),
]);

#[rustfmt::skip]
pub const EXISTING_JOB: Section = section("Steps of a job that exists", Scope::ExistingJob, &[
    option("jobid", "Start a step in this job, or in this task of an array").takes("ID", values::job_id)
        .in_job_as(values::anything),
    option("relative", "With --jobid, skip this many of the job's nodes").short('r').takes("N", values::anything)
        .in_job_as(step::number),
    option("het-group", "With --jobid, the parts of a heterogeneous job to use").takes("LIST", values::anything)
        .in_job_as(step::components),
    option("pack-group", "The same as --het-group").takes("LIST", values::anything).in_job_as(step::components),
]);

#[rustfmt::skip]
pub const SRUN: Section = section("Other options of srun", Scope::Srun, &[
    option("immediate", "Fail rather than wait longer than this").short('I').may_take("SECONDS", values::seconds)
        .in_job_as(step::seconds).step_variables(&["SLURM_IMMEDIATE"]),
    option("cpu_bind", "The same as --cpu-bind").exact().takes("BINDING", values::anything).key("cpuBind"),

    ignored("preserve-env", OWN_VARIABLES).short('E').ignored_in_job(OWN_VARIABLES),
    ignored("resv-ports", "a pod has all its ports to itself").may_take("N", values::anything),
    ignored("slurmd-debug", "hpcq logs has the launchers' messages").takes_text(),
    ignored("threads", "all nodes are called at once").short('T').takes_text(),

    refused("multi-prog", "start a script that chooses by SLURM_PROCID"),
    refused("bcast", NO_COPIES).may_take("PATH", values::anything).step_variables(&["SLURM_BCAST"]),
    refused("bcast-exclude", NO_COPIES).takes_text(),
    refused("compress", NO_COPIES).may_take("TYPE", values::anything),
    refused("send-libs", NO_COPIES).may_take("yes|no", values::anything),
    refused("prolog", "run it before srun").takes_text().step_variables(&["SLURM_PROLOG"]),
    refused("epilog", "run it after srun").takes_text().step_variables(&["SLURM_EPILOG"]),
    refused("task-prolog", NO_HOOKS).takes_text().step_variables(&["SLURM_TASK_PROLOG"]),
    refused("task-epilog", NO_HOOKS).takes_text().step_variables(&["SLURM_TASK_EPILOG"]),
    refused("no-allocate", "every task runs in a job; leave it out").short('Z'),
    refused("test-only", "only a job in the queue has an estimate; use --immediate, or hpcq why"),
]);

#[rustfmt::skip]
pub const MPI_LAUNCHERS: Section = section("For MPI launchers", Scope::InJob, &[
    option("external-launcher", "The same as --overlap").in_job(),
]);
