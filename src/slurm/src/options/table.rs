//! Every option, with what hpcq does about it.

use super::values::{self, Parser};
use super::{Argument, Effect, Spec};

impl Spec {
    /// An option with no value, which the command itself acts on.
    pub const fn new(long: &'static str, help: &'static str) -> Self {
        let (argument, effect) = (Argument::None, Effect::Indirect);
        Self { long, short: None, argument, variable: None, key: long, effect, help, exact: false, parse: values::yes }
    }

    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub const fn takes(self, name: &'static str, parse: Parser) -> Self {
        Self { argument: Argument::Required(name), parse, ..self }
    }

    pub const fn may_take(self, name: &'static str, parse: Parser) -> Self {
        Self { argument: Argument::Optional(name), parse, ..self }
    }

    pub const fn variable(self, suffix: &'static str) -> Self {
        Self { variable: Some(suffix), ..self }
    }

    pub const fn field(self, key: &'static str) -> Self {
        Self { key, effect: Effect::Field, ..self }
    }

    pub const fn key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub const fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    pub(crate) const fn valued(self) -> Self {
        self.takes("VALUE", values::text)
    }

    const fn counts(self) -> Self {
        self.takes("N", values::count)
    }
}

pub(crate) const fn option(long: &'static str, help: &'static str) -> Spec {
    Spec::new(long, help)
}

pub(crate) const fn ignored(long: &'static str, why: &'static str) -> Spec {
    Spec { effect: Effect::Ignored, ..Spec::new(long, why) }
}

pub(crate) const fn refused(long: &'static str, advice: &'static str) -> Spec {
    Spec { effect: Effect::Refused, ..Spec::new(long, advice) }
}

/// What every command that asks for an allocation takes.
#[rustfmt::skip]
pub const ALLOCATION: &[Spec] = &[
    option("job-name", "The job's name").short('J').takes("NAME", values::text).variable("JOB_NAME").field("jobName"),
    option("comment", "A note on the job").takes("TEXT", values::text).field("comment"),
    option("partition", "The partition, or several").short('p')
        .takes("NAMES", values::partitions).variable("PARTITION").field("partition"),
    option("account", "The account to charge").short('A')
        .takes("NAME", values::account).variable("ACCOUNT").field("account"),
    option("qos", "The quality of service").short('q').takes("NAME", values::qos).variable("QOS").field("qos"),
    option("reservation", "The reservation to run in")
        .takes("NAME", values::reservation).variable("RESERVATION").field("reservation"),
    option("container-image", "The image to run in").exact().takes("IMAGE", values::image).field("image"),
    option("container", "The same as --container-image")
        .takes("IMAGE", values::image).variable("CONTAINER").field("image"),
    option("chdir", "The working directory").short('D').takes("DIRECTORY", values::text).key("workingDir"),
    option("container-workdir", "The same as --chdir").exact().takes("DIRECTORY", values::text).key("workingDir"),

    option("time", "The time limit").short('t').takes("TIME", values::time_limit).variable("TIMELIMIT").field("time"),
    option("time-min", "The shortest limit that will do").takes("TIME", values::time_limit).field("timeMin"),
    option("begin", "The earliest start").short('b').takes("WHEN", values::text),
    option("dependency", "Jobs to wait for").short('d').takes("LIST", values::dependency).field("dependency"),
    option("hold", "Submit the job held").short('H').field("hold"),
    option("nice", "Lower the priority, by default by 100").may_take("N", values::nice).field("nice"),
    option("signal", "A warning before the time limit")
        .takes("[B:]SIGNAL[@SECONDS]", values::signal).variable("SIGNAL").field("signal"),
    option("mail-type", "Events to send mail about").takes("EVENTS", values::mail_types).field("mailType"),
    option("mail-user", "Where to send mail").takes("ADDRESS", values::text).field("mailUser"),

    option("nodes", "How many nodes").short('N').takes("LEAST[-MOST]", values::nodes).field("nodes"),
    option("ntasks", "How many tasks").short('n').counts().field("tasks"),
    option("ntasks-per-node", "Tasks on each node").counts().field("tasksPerNode"),
    option("tasks-per-node", "The same as --ntasks-per-node").counts().field("tasksPerNode"),
    option("ntasks-per-socket", "The most tasks on a socket").counts().field("tasksPerSocket"),
    option("ntasks-per-core", "The most tasks on a core").counts().field("tasksPerCore"),
    option("cpus-per-task", "CPUs for each task").short('c').counts().field("cpusPerTask"),
    option("mincpus", "The fewest CPUs on each node").counts(),
    option("sockets-per-node", "Sockets that a node must have").takes("N", values::least).field("socketsPerNode"),
    option("cores-per-socket", "Cores that a socket must have").takes("N", values::least).field("coresPerSocket"),
    option("threads-per-core", "Threads to use on each core")
        .takes("N", values::least).variable("THREADS_PER_CORE").field("threadsPerCore"),
    option("extra-node-info", "The three above at once").short('B')
        .takes("SOCKETS[:CORES[:THREADS]]", values::node_shape),
    option("hint", "compute_bound, memory_bound, multithread or nomultithread")
        .takes("HINT", values::hint).variable("HINT").field("hint"),
    option("distribution", "How ranks are laid over nodes and sockets").short('m')
        .takes("ORDER", values::distribution).variable("DISTRIBUTION").field("distribution"),
    option("cpu-bind", "How tasks are bound to CPUs").exact().takes("BINDING", values::cpu_bind).field("cpuBind"),
    option("mem", "Memory on each node; 0 for all of it").takes("SIZE", values::megabytes).variable("MEM_PER_NODE"),
    option("mem-per-cpu", "Memory for each CPU").takes("SIZE", values::megabytes).variable("MEM_PER_CPU"),
    option("mem-per-gpu", "Memory for each GPU").takes("SIZE", values::megabytes).variable("MEM_PER_GPU"),

    option("gres", "Generic resources on each node").takes("NAME[:TYPE][:N],...", values::gres).variable("GRES"),
    option("gpus", "GPUs in all").short('G').takes("[TYPE:]N", values::gpus).variable("GPUS"),
    option("gpus-per-node", "GPUs on each node").takes("[TYPE:]N", values::gpus).variable("GPUS_PER_NODE"),
    option("gpus-per-socket", "GPUs on each socket").takes("[TYPE:]N", values::gpus).variable("GPUS_PER_SOCKET"),
    option("gpus-per-task", "GPUs for each task").takes("[TYPE:]N", values::gpus).variable("GPUS_PER_TASK"),
    option("cpus-per-gpu", "CPUs for each GPU").counts().variable("CPUS_PER_GPU"),
    option("ntasks-per-gpu", "Tasks for each GPU").counts(),
    option("gpu-bind", "How tasks are bound to GPUs")
        .takes("BINDING", values::gpu_bind).variable("GPU_BIND").field("gpuBind"),
    option("tres-per-task", "The same as --cpus-per-task and --gpus-per-task").exact()
        .takes("cpu=N,gres/gpu=N", values::anything).variable("TRES_PER_TASK"),
    option("tres-bind", "The same as --gpu-bind").exact()
        .takes("gres/gpu:BINDING", values::anything).variable("TRES_BIND"),
    option("gres-flags", "enforce-binding keeps cores beside their GPUs")
        .takes("FLAG", values::gres_flags).variable("GRES_FLAGS"),

    option("constraint", "Features that nodes must have").short('C')
        .takes("FEATURES", values::constraint).variable("CONSTRAINT").field("constraint"),
    option("nodelist", "Nodes that the job must have").short('w').takes("NODES", values::text).key("nodeList"),
    option("nodefile", "The same, from a file").short('F').takes("FILE", values::text).key("nodeList"),
    option("exclude", "Nodes that it must not have").short('x').takes("NODES", values::text).key("excludeNodes"),
    option("exclusive", "Take whole nodes").may_take("", values::exclusive).variable("EXCLUSIVE").field("exclusive"),
    option("switches", "Prefer nodes under this few switches").takes("N", values::switches).variable("REQ_SWITCH"),

    option("quiet", "Print only errors").short('Q'),
    option("verbose", "Print the options as they were read").short('v').variable("DEBUG"),
    option("help", "Print this help").short('h'),
    option("usage", "The same as --help").key("help"),
    option("version", "Print the version").short('V'),

    ignored("oversubscribe", "no CPU is given to two jobs").short('s').key("exclusive"),
    ignored("acctg-freq", "jobs are charged for what they hold, and not sampled").valued().variable("ACCTG_FREQ"),
    ignored("profile", "jobs are not profiled").valued().variable("PROFILE"),
    ignored("wckey", "usage is kept by account only").valued().variable("WCKEY"),
    ignored("contiguous", "nodes are chosen by topology, not by name"),
    ignored("spread-job", "ask for the number of nodes with --nodes").variable("SPREAD_JOB"),
    ignored("use-min-nodes", "ask for the number of nodes with --nodes").variable("USE_MIN_NODES"),
    ignored("prefer", "features are either required, with --constraint, or not looked at").valued(),
    ignored("cpu-freq", "clock speeds are left as the node has them").valued(),
    ignored("gpu-freq", "clock speeds are left as the node has them").valued().variable("GPU_FREQ"),
    ignored("power", "there is no power management").valued().variable("POWER"),
    ignored("delay-boot", "nodes are never rebooted for a job").valued().variable("DELAY_BOOT"),
    ignored("mem-bind", "memory follows the node's own policy").valued().variable("MEM_BIND"),
    ignored("network", "the partition sets up the network").valued().variable("NETWORK"),
    ignored("tmp", "nodes are not chosen by their disks").takes("SIZE", values::megabytes),
    ignored("no-kill", "a job that loses a node ends, or is requeued").short('k')
        .may_take("off", values::bare_switch).variable("NO_KILL"),
    ignored("get-user-env", "the job gets the exported variables and the site's profile, and no login shell is run")
        .may_take("MODE", values::anything).variable("GET_USER_ENV"),

    refused("overcommit", "each task gets CPUs of its own; ask for fewer tasks, or leave it out").short('O')
        .variable("OVERCOMMIT"),
    refused("deadline", "a job waits until it starts or is cancelled; leave it out").valued(),
    refused("licenses", "licences are not counted; leave it out").short('L').valued(),
    refused("clusters", "choose the cluster with KUBECONFIG").short('M').valued().variable("CLUSTERS"),
    refused("cluster", "choose the cluster with KUBECONFIG").exact().valued(),
    refused("cluster-constraint", "choose the cluster with KUBECONFIG").valued(),
    refused("core-spec", "only the site keeps cores back; leave it out").short('S').valued().variable("CORE_SPEC"),
    refused("thread-spec", "only the site keeps cores back; leave it out").valued().variable("THREAD_SPEC"),
    refused("bb", "there are no burst buffers; copy the data in the script").valued().variable("BURST_BUFFER"),
    refused("bbf", "there are no burst buffers; copy the data in the script").valued(),
    refused("priority", "priority follows policy; use --qos or --nice").valued(),
    refused("reboot", "nodes are never rebooted for a job; leave it out"),
    refused("mcs-label", "there are no security categories; use --exclusive").valued(),
    refused("uid", "a job runs as its namespace's user; submit it in that user's namespace").valued(),
    refused("gid", "a job runs with its namespace's groups; leave it out").valued(),
    refused("container-mounts", "the site sets the mounts; add others to spec.mounts after hpcq convert")
        .exact().valued(),
];

/// What only sbatch takes.
#[rustfmt::skip]
pub const BATCH: &[Spec] = &[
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
    Spec { parse: values::no, ..option("no-requeue", "Never requeue it").variable("NO_REQUEUE").field("requeue") },
    option("wrap", "Run this command in place of a script").takes("COMMAND", values::anything),
    option("ignore-pbs", "Do not read #PBS lines").variable("IGNORE_PBS"),
    option("parsable", "Print only the job's id"),
    option("test-only", "Say when and where it would start, and submit nothing"),
    option("wait", "Wait for the job to end, and exit as it did").short('W').variable("WAIT"),
    option("wait-all-nodes", "A script always waits for all its nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),

    ignored("kill-on-invalid-dep", "a job whose dependency fails stays in the queue until it is cancelled")
        .takes("yes|no", values::switch),

    refused("batch", "the script runs on the job's first node; use --constraint").valued().variable("BATCH"),
];
