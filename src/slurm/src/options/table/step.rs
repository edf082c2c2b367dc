//! The options for steps and the binding of their tasks.

use hpcq_types::binding::CpuBind;

use super::section::{Scope, Section, section};
use crate::options::definition::{ignored, option, refused};
use crate::options::{size, step, values};

const ALL_AT_ONCE: &str = "all nodes are called at once";
const OWN_PORTS: &str = "a pod has all its ports to itself";
const LOGS: &str = "hpcq logs has the launchers' messages";
const NO_TIMEOUT: &str = "srun waits for a node for as long as that is in the job";
const AS_IT_IS: &str = "the program travels as it is";

#[rustfmt::skip]
pub const BINDING: Section = section("Binding, and defaults for steps", Scope::Job, &[
    option("cpu-bind", "How tasks are bound to CPUs").exact()
        .takes("BINDING", values::written_in::<CpuBind>).field("cpuBind").in_job().step_variables(&["SLURM_CPU_BIND"]),
    option("gpu-bind", "How tasks are bound to GPUs")
        .takes("BINDING", size::gpu_bind).variable("GPU_BIND").field("gpuBind")
        .in_job().step_variables(&["SLURM_GPU_BIND"]),
    option("tres-bind", "The same as --gpu-bind").exact()
        .takes("gres/gpu:BINDING", values::anything).variable("TRES_BIND").in_job(),
    option("mem-bind", "Which NUMA nodes a task's memory is on").takes("BINDING", step::memory_bind)
        .variable("MEM_BIND").repeated_in("SLURM_MEM_BIND").in_job().step_variables(&["SLURM_MEM_BIND"]),
    option("oom-kill-step", "A task that runs out of memory ends its whole step").may_take("0|1", step::zero_or_one)
        .repeated_in("SLURM_OOM_KILL_STEP").in_job().step_variables(&["SLURM_OOM_KILL_STEP", "SLURM_OOMKILLSTEP"]),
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
    option("preserve-env", "Tasks see the job's counts of nodes and tasks, not the step's").short('E').in_job(),
    option("propagate", "The resource limits that carry over, by default all")
        .may_take("LIMITS", values::limits).in_job(),
    option("mpi", "none, pmi1, pmi2, pmix or list").takes("TYPE", step::mpi).in_job().step_variables(&["SLURM_MPI_TYPE"]),
    option("multi-prog", "The program is a file that names one for each rank").in_job(),
    option("bcast", "Copy the program to each node, and run the copy").may_take("PATH", values::anything)
        .in_job().step_variables(&["SLURM_BCAST"]),
    option("send-libs", "With --bcast, copy its libraries too").may_take("yes|no", step::yes_or_no)
        .in_job().step_variables(&["SLURM_SEND_LIBS"]),
    option("bcast-exclude", "Directories whose libraries are not copied").takes("NONE|PATH,...", values::text)
        .in_job().step_variables(&["SLURM_BCAST_EXCLUDE"]),
    option("task-prolog", "A program that runs before each task, and may set its variables")
        .takes("PROGRAM", values::text).in_job().step_variables(&["SLURM_TASK_PROLOG"]),
    option("task-epilog", "A program that runs after each task").takes("PROGRAM", values::text)
        .in_job().step_variables(&["SLURM_TASK_EPILOG"]),
    option("kill-on-bad-exit", "A failed task kills the others").short('K').may_take("0|1", values::anything)
        .in_job_as(step::switch).step_variables(&["SLURM_KILL_BAD_EXIT"]),
    option("wait", "Kill the others this long after the first task ends").short('W').takes("SECONDS", values::seconds)
        .in_job_as(step::number).step_variables(&["SLURM_WAIT"]),
    option("wait-for-children", "The step lasts until all that its tasks started has ended").in_job(),
    option("exact", "Run only on the CPUs that the step holds").in_job().step_variables(&["SLURM_EXACT"]),
    option("whole", "Run on the job's idle CPUs too").in_job(),
    option("overlap", "Share CPUs, GPUs and memory with other steps").in_job().step_variables(&["SLURM_OVERLAP"]),
    option("external-launcher", "The same as --overlap, for the daemons of mpirun").in_job(),
    option("ignore-signals", "Signals that srun neither obeys nor passes on").takes("SIGNAL,...", step::signals).in_job(),
    option("disable-status", "An interrupt goes straight to the tasks, as it always does").short('X').in_job(),
    option("quit-on-interrupt", "One interrupt kills the tasks").in_job(),
]);

#[rustfmt::skip]
pub const EXISTING_JOB: Section = section("Steps of a job that exists", Scope::ExistingJob, &[
    option("jobid", "Start a step in this job, or in this task of an array").takes("ID", values::job_id)
        .in_job_as(values::anything),
    option("relative", "Skip this many of the job's nodes").short('r').takes("N", values::anything)
        .in_job_as(step::number),
    option("het-group", "The parts of a heterogeneous job to use").takes("LIST", values::anything)
        .in_job_as(step::components),
    option("pack-group", "The same as --het-group").takes("LIST", values::anything).in_job_as(step::components),
    option("async", "Print the step's id and return, while it waits and runs; see swait").in_job(),
    option("parsable", "With --async, print only the id").in_job(),
]);

#[rustfmt::skip]
pub const SRUN: Section = section("Other options of srun", Scope::Srun, &[
    option("immediate", "Fail rather than wait longer than this").short('I').may_take("SECONDS", values::seconds)
        .in_job_as(step::seconds).step_variables(&["SLURM_IMMEDIATE"]),
    option("prolog", "A program that srun runs before the step").takes("PROGRAM", values::text)
        .in_job().step_variables(&["SLURM_PROLOG"]),
    option("epilog", "A program that srun runs after the step").takes("PROGRAM", values::text)
        .in_job().step_variables(&["SLURM_EPILOG"]),
    option("test-only", "Say when and where a new job would start, and submit nothing").in_job(),
    option("cpu_bind", "The same as --cpu-bind").exact().takes("BINDING", values::anything).key("cpuBind")
        .in_job_as(values::written_in::<CpuBind>),

    ignored("compress", AS_IT_IS).may_take("TYPE", values::anything).ignored_in_job(AS_IT_IS),
    ignored("resv-ports", OWN_PORTS).may_take("N", values::anything).ignored_in_job(OWN_PORTS),
    ignored("slurmd-debug", LOGS).takes_text().ignored_in_job(LOGS),
    ignored("msg-timeout", NO_TIMEOUT).takes_text().ignored_in_job(NO_TIMEOUT),
    ignored("threads", ALL_AT_ONCE).short('T').takes_text().ignored_in_job(ALL_AT_ONCE),
    ignored("treewidth", ALL_AT_ONCE).takes_text().ignored_in_job(ALL_AT_ONCE),

    refused("no-allocate", "every task runs in a job; leave it out").short('Z'),
]);
