//! Every option of sbatch, srun and salloc, inside and outside a job, with what hpcq does about it.
//!
//! A row is all that a new option needs in this crate. `.field("name")` sends its value to that field of the HpcJob,
//! and `.in_job()` offers it to srun inside a job. An option has two rows only where it differs between commands.
//! docs/reference/options.md is generated from here, by tests/reference.rs.

use hpcq_types::binding::{CpuBind, GpuBind};
use hpcq_types::distribution::Distribution;

use super::definition::{ignored, option, refused};
use super::{Definition, gres, step, values};

/// In the order of each command's help.
pub const TABLE: &[Section] = &[
    STEP,
    EXISTING_JOB,
    SRUN,
    MPI_LAUNCHERS,
    SALLOC,
    GENERAL,
    TIME,
    TASKS,
    GPUS,
    NODES,
    MESSAGES,
    UNSUPPORTED,
    SBATCH,
];

pub struct Section {
    pub title: &'static str,
    pub scope: Scope,
    pub options: &'static [Definition],
}

/// Which commands take a section's options, and what for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// All three commands, for a new job.
    Job,
    Sbatch,
    Salloc,
    /// srun, for its step, whether the job is new or not.
    Step,
    /// srun, for a step of a job that exists.
    ExistingJob,
    /// srun, for itself.
    Srun,
    /// srun, only inside a job.
    InJob,
}

/// The options of these scopes, in the table's order.
pub fn options(scopes: &[Scope]) -> impl Iterator<Item = &'static Definition> {
    TABLE.iter().filter(|section| scopes.contains(&section.scope)).flat_map(|section| section.options)
}

const fn section(title: &'static str, scope: Scope, options: &'static [Definition]) -> Section {
    Section { title, scope, options }
}

const FOR_A_NEW_JOB: &str = "it is for a new job, and this is a step";
const SHARED_MEMORY: &str = "steps share all of the job's memory";
const OWN_VARIABLES: &str = "a task's variables describe its step";
const NO_HOOKS: &str = "run it from a script that srun starts";
const NO_COPIES: &str = "put the program in the image or on a volume";

#[rustfmt::skip]
const GENERAL: Section = section("Name, account and image", Scope::Job, &[
    option("job-name", "The job's name").short('J').takes("NAME", values::text).variable("JOB_NAME").field("jobName")
        .in_job_as(values::anything),
    option("comment", "A note on the job").takes("TEXT", values::text).field("comment").ignored_in_job(FOR_A_NEW_JOB),
    option("partition", "The partition, or several").short('p')
        .takes("NAMES", values::partitions).variable("PARTITION").field("partition").ignored_in_job(FOR_A_NEW_JOB),
    option("account", "The account to charge").short('A')
        .takes("NAME", values::account).variable("ACCOUNT").field("account").ignored_in_job(FOR_A_NEW_JOB),
    option("qos", "The quality of service").short('q')
        .takes("NAME", values::qos).variable("QOS").field("qos").ignored_in_job(FOR_A_NEW_JOB),
    option("reservation", "The reservation to run in")
        .takes("NAME", values::reservation).variable("RESERVATION").field("reservation").ignored_in_job(FOR_A_NEW_JOB),
    option("container-image", "The image to run in").exact().takes("IMAGE", values::image).field("image"),
    option("container", "The same as --container-image")
        .takes("IMAGE", values::image).variable("CONTAINER").field("image"),
    option("chdir", "The working directory").short('D').takes("DIRECTORY", values::text).key("workingDir")
        .in_job_as(values::anything).step_variables(&["SLURM_REMOTE_CWD", "SLURM_WORKING_DIR"]),
    option("container-workdir", "The same as --chdir").exact().takes("DIRECTORY", values::text).key("workingDir"),
]);

#[rustfmt::skip]
const TIME: Section = section("Time, order and mail", Scope::Job, &[
    option("time", "The time limit").short('t').takes("TIME", values::time_limit).variable("TIMELIMIT").field("time")
        .in_job_as(step::time_limit).step_variables(&["SLURM_TIMELIMIT"]),
    option("time-min", "The shortest limit that will do").takes("TIME", values::time_limit).field("timeMin"),
    option("begin", "The earliest start").short('b').takes("WHEN", values::text),
    option("dependency", "Jobs to wait for").short('d').takes("LIST", values::dependency).field("dependency"),
    option("hold", "Submit the job held").short('H').field("hold"),
    option("nice", "Lower the priority, by default by 100").may_take("N", values::nice).field("nice"),
    option("signal", "A warning before the time limit")
        .takes("[B:]SIGNAL[@SECONDS]", values::warning_signal).variable("SIGNAL").field("signal"),
    option("mail-type", "Events to send mail about").takes("EVENTS", values::mail_types).field("mailType"),
    option("mail-user", "Where to send mail").takes("ADDRESS", values::text).field("mailUser"),
]);

#[rustfmt::skip]
const TASKS: Section = section("Tasks, CPUs and memory", Scope::Job, &[
    option("nodes", "How many nodes").short('N').takes("LEAST[-MOST]", values::nodes).field("nodes")
        .in_job_as(step::nodes),
    option("ntasks", "How many tasks").short('n').takes_count().field("tasks").in_job_as(step::count),
    option("ntasks-per-node", "Tasks on each node").takes_count().field("tasksPerNode").in_job_as(step::count),
    option("tasks-per-node", "The same as --ntasks-per-node").takes_count().field("tasksPerNode")
        .in_job_as(step::count),
    option("ntasks-per-socket", "The most tasks on a socket").takes_count().field("tasksPerSocket")
        .in_job_as(step::count),
    option("ntasks-per-core", "The most tasks on a core").takes_count().field("tasksPerCore").in_job_as(step::count),
    option("cpus-per-task", "CPUs for each task").short('c').takes_count().field("cpusPerTask")
        .in_job_as(step::count).step_variables(&["SRUN_CPUS_PER_TASK"]),
    option("mincpus", "The fewest CPUs on each node").takes_count(),
    option("sockets-per-node", "Sockets that a node must have").takes("N", values::least).field("socketsPerNode"),
    option("cores-per-socket", "Cores that a socket must have").takes("N", values::least).field("coresPerSocket"),
    option("threads-per-core", "Threads to use on each core")
        .takes("N", values::least).variable("THREADS_PER_CORE").field("threadsPerCore")
        .in_job_as(step::count).step_variables(&["SLURM_THREADS_PER_CORE"]),
    option("extra-node-info", "The three above at once").short('B')
        .takes("SOCKETS[:CORES[:THREADS]]", values::node_shape),
    option("hint", "compute_bound, memory_bound, multithread or nomultithread")
        .takes("HINT", values::hint).variable("HINT").field("hint")
        .in_job_as(step::hint).step_variables(&["SLURM_HINT"]),
    option("distribution", "How ranks are laid over nodes and sockets").short('m')
        .takes("ORDER", values::distribution).variable("DISTRIBUTION").field("distribution")
        .in_job_as(values::written_in::<Distribution>).step_variables(&["SLURM_DISTRIBUTION"]),
    option("cpu-bind", "How tasks are bound to CPUs").exact()
        .takes("BINDING", values::written_in::<CpuBind>).field("cpuBind").in_job().step_variables(&["SLURM_CPU_BIND"]),
    option("mem", "Memory on each node; 0 for all of it")
        .takes("SIZE", values::megabytes).variable("MEM_PER_NODE").ignored_in_job(SHARED_MEMORY),
    option("mem-per-cpu", "Memory for each CPU")
        .takes("SIZE", values::megabytes).variable("MEM_PER_CPU").ignored_in_job(SHARED_MEMORY),
    option("mem-per-gpu", "Memory for each GPU")
        .takes("SIZE", values::megabytes).variable("MEM_PER_GPU").ignored_in_job(SHARED_MEMORY),
]);

#[rustfmt::skip]
const GPUS: Section = section("GPUs", Scope::Job, &[
    option("gres", "Generic resources on each node").takes("NAME[:TYPE][:N],...", gres::list).variable("GRES")
        .in_job_as(values::anything).step_variables(&["SLURM_GRES"]),
    option("gpus", "GPUs in all").short('G').takes("[TYPE:]N", gres::gpus).variable("GPUS").in_job_as(step::gpus),
    option("gpus-per-node", "GPUs on each node").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_NODE")
        .in_job_as(step::gpus),
    option("gpus-per-socket", "GPUs on each socket").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_SOCKET"),
    option("gpus-per-task", "GPUs for each task").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_TASK")
        .in_job_as(step::gpus),
    option("cpus-per-gpu", "CPUs for each GPU").takes_count().variable("CPUS_PER_GPU").in_job_as(step::count),
    option("ntasks-per-gpu", "Tasks for each GPU").takes_count(),
    option("gpu-bind", "How tasks are bound to GPUs")
        .takes("BINDING", values::written_in::<GpuBind>).variable("GPU_BIND").field("gpuBind")
        .in_job().step_variables(&["SLURM_GPU_BIND"]),
    option("tres-per-task", "The same as --cpus-per-task and --gpus-per-task").exact()
        .takes("cpu=N,gres/gpu=N", values::anything).variable("TRES_PER_TASK").in_job(),
    option("tres-bind", "The same as --gpu-bind").exact()
        .takes("gres/gpu:BINDING", values::anything).variable("TRES_BIND").in_job(),
    option("gres-flags", "enforce-binding keeps cores beside their GPUs")
        .takes("FLAG", values::gres_flags).variable("GRES_FLAGS"),
]);

#[rustfmt::skip]
const NODES: Section = section("Choice of nodes", Scope::Job, &[
    option("constraint", "Features that nodes must have").short('C')
        .takes("FEATURES", values::constraint).variable("CONSTRAINT").field("constraint").ignored_in_job(FOR_A_NEW_JOB),
    option("licenses", "Licences to hold while it runs, such as matlab:2,ansys").short('L')
        .takes("NAME[:COUNT],...", values::licenses).field("licenses").ignored_in_job(FOR_A_NEW_JOB),
    option("nodelist", "Nodes that the job must have").short('w').takes("NODES", values::text).key("nodeList").in_job(),
    option("nodefile", "The same, from a file").short('F').takes("FILE", values::text).key("nodeList"),
    option("exclude", "Nodes that it must not have").short('x')
        .takes("NODES", values::text).key("excludeNodes").in_job(),
    option("exclusive", "Take whole nodes").may_take("", values::exclusive).variable("EXCLUSIVE").field("exclusive")
        .in_job_as(step::switch).step_variables(&["SLURM_EXCLUSIVE"]),
    option("switches", "Prefer nodes under this few switches").takes("N", values::switches).variable("REQ_SWITCH"),
]);

#[rustfmt::skip]
const MESSAGES: Section = section("Messages", Scope::Job, &[
    option("quiet", "Print only errors").short('Q').in_job(),
    option("verbose", "Print the options as they were read").short('v').variable("DEBUG")
        .in_job().step_variables(&["SLURM_DEBUG"]),
    option("help", "Print this help").short('h').in_job(),
    option("usage", "The same as --help").key("help"),
    option("version", "Print the version").short('V').in_job(),
]);

#[rustfmt::skip]
const UNSUPPORTED: Section = section("What hpcq lacks", Scope::Job, &[
    ignored("oversubscribe", "the partition decides whether jobs share CPUs").short('s')
        .key("exclusive").ignored_in_job("--overlap shares CPUs with other steps"),
    ignored("acctg-freq", "jobs are charged for what they hold, and not sampled").takes_text().variable("ACCTG_FREQ"),
    ignored("profile", "jobs are not profiled").takes_text().variable("PROFILE"),
    ignored("wckey", "usage is kept by account only").takes_text().variable("WCKEY"),
    ignored("contiguous", "nodes are chosen by topology, not by name"),
    ignored("spread-job", "ask for the number of nodes with --nodes").variable("SPREAD_JOB"),
    ignored("use-min-nodes", "ask for the number of nodes with --nodes").variable("USE_MIN_NODES"),
    ignored("prefer", "features are either required, with --constraint, or not looked at").takes_text(),
    ignored("cpu-freq", "clock speeds are left as the node has them").takes_text(),
    ignored("gpu-freq", "clock speeds are left as the node has them").takes_text().variable("GPU_FREQ"),
    ignored("power", "there is no power management").takes_text().variable("POWER"),
    ignored("delay-boot", "nodes are never rebooted for a job").takes_text().variable("DELAY_BOOT"),
    ignored("mem-bind", "memory follows the node's own policy")
        .takes_text().variable("MEM_BIND").ignored_in_job(SHARED_MEMORY),
    ignored("network", "the partition sets up the network").takes_text().variable("NETWORK"),
    ignored("tmp", "nodes are not chosen by their disks").takes("SIZE", values::megabytes),
    ignored("no-kill", "a job that loses a node ends, or is requeued").short('k')
        .may_take("off", values::bare_switch).variable("NO_KILL").ignored_in_job(FOR_A_NEW_JOB),
    ignored("get-user-env", "the job gets the exported variables and the site's profile, and no login shell is run")
        .may_take("MODE", values::anything).variable("GET_USER_ENV"),

    refused("overcommit", "each task gets CPUs of its own; ask for fewer tasks, or leave it out").short('O')
        .variable("OVERCOMMIT").in_job().step_variables(&["SLURM_OVERCOMMIT"]),
    refused("deadline", "a job waits until it starts or is cancelled; leave it out").takes_text(),
    option("clusters", "This cluster's name, or all; choose another with KUBECONFIG").short('M').takes_text().variable("CLUSTERS"),
    option("cluster", "The same as --clusters").exact().takes_text().key("clusters"),
    refused("cluster-constraint", "choose the cluster with KUBECONFIG").takes_text(),
    refused("core-spec", "only the site keeps cores back; leave it out").short('S').takes_text().variable("CORE_SPEC"),
    refused("thread-spec", "only the site keeps cores back; leave it out").takes_text().variable("THREAD_SPEC"),
    refused("bb", "there are no burst buffers; copy the data in the script").takes_text().variable("BURST_BUFFER"),
    refused("bbf", "there are no burst buffers; copy the data in the script").takes_text(),
    refused("priority", "priority follows policy; use --qos or --nice").takes_text(),
    refused("reboot", "nodes are never rebooted for a job; leave it out"),
    refused("mcs-label", "there are no security categories; use --exclusive").takes_text(),
    refused("uid", "a job runs as its namespace's user; submit it in that user's namespace").takes_text(),
    refused("gid", "a job runs with its namespace's groups; leave it out").takes_text(),
    refused("container-mounts", "the site sets the mounts; add others to spec.mounts after hpcq convert").exact()
        .takes_text(),
]);

#[rustfmt::skip]
const SBATCH: Section = section("Batch jobs", Scope::Sbatch, &[
    option("array", "Make it an array").short('a').takes("INDEXES", values::array).variable("ARRAY_INX").field("array"),
    option("output", "The file for standard output").short('o')
        .takes("PATTERN", values::text).variable("OUTPUT").field("output"),
    option("error", "The file for standard error").short('e')
        .takes("PATTERN", values::text).variable("ERROR").field("error"),
    option("input", "The file for standard input").short('i')
        .takes("PATTERN", values::text).variable("INPUT").field("input"),
    option("open-mode", "append or truncate").takes("MODE", values::open_mode).variable("OPEN_MODE").field("openMode"),
    option("export", "The variables that the job gets")
        .takes("ALL|NONE|[ALL,]NAME[=VALUE],...", values::text).variable("EXPORT"),
    option("export-file", "Variables from a file, separated by NUL").takes("FILE|DESCRIPTOR", values::text),
    option("propagate", "The resource limits that carry over, by default all").may_take("LIMITS", values::limits),
    option("requeue", "Requeue the job if it is preempted or loses a node").variable("REQUEUE").field("requeue"),
    option("no-requeue", "Never requeue it").variable("NO_REQUEUE").field("requeue").negates(),
    option("wrap", "Run this command in place of a script").takes("COMMAND", values::anything),
    option("ignore-pbs", "Do not read #PBS lines").variable("IGNORE_PBS"),
    option("parsable", "Print only the job's id"),
    option("test-only", "Say when and where it would start, and submit nothing"),
    option("wait", "Wait for the job to end, and exit as it did").short('W').variable("WAIT"),
    option("wait-all-nodes", "A script always waits for all its nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),

    ignored("kill-on-invalid-dep", "a job whose dependency fails stays in the queue until it is cancelled")
        .takes("yes|no", values::switch),

    refused("batch", "the script runs on the job's first node; use --constraint").takes_text().variable("BATCH"),
]);

#[rustfmt::skip]
const SALLOC: Section = section("Allocations", Scope::Salloc, &[
    option("immediate", "Fail rather than wait longer than this").short('I')
        .may_take("SECONDS", values::seconds).variable("IMMEDIATE"),
    option("no-shell", "Leave the job running, with no command, until it is cancelled or its time is up"),
    option("kill-command", "Signal the command if the job ends first, by default with TERM").short('K')
        .may_take("SIGNAL", values::kill_signal).variable("KILL_CMD"),
    option("bell", "Ring the terminal's bell when the job starts").variable("BELL"),
    option("no-bell", "Never ring it").variable("NO_BELL").key("bell").negates(),
    option("wait-all-nodes", "The command always waits for all nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),
    refused("container-workdir", "give it to srun").exact().takes_text(),
]);

#[rustfmt::skip]
const STEP: Section = section("Steps", Scope::Step, &[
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
    option("mpi", "none, pmi1, pmi2 or list").takes("TYPE", values::mpi)
        .in_job_as(step::mpi).step_variables(&["SLURM_MPI_TYPE"]),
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
const EXISTING_JOB: Section = section("Steps of a job that exists", Scope::ExistingJob, &[
    option("jobid", "Start a step in this job, or in this task of an array").takes("ID", values::job_id)
        .in_job_as(values::anything),
    option("relative", "With --jobid, skip this many of the job's nodes").short('r').takes("N", values::anything)
        .in_job_as(step::number),
    option("het-group", "With --jobid, the parts of a heterogeneous job to use").takes("LIST", values::anything)
        .in_job_as(step::components),
    option("pack-group", "The same as --het-group").takes("LIST", values::anything).in_job_as(step::components),
]);

#[rustfmt::skip]
const SRUN: Section = section("Other options of srun", Scope::Srun, &[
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
const MPI_LAUNCHERS: Section = section("For MPI launchers", Scope::InJob, &[
    option("external-launcher", "The same as --overlap").in_job(),
]);
