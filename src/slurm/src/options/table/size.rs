//! The options for a job's size, and for its choice of nodes.

use hpcq_types::distribution::Distribution;

use super::section::{Scope, Section, section};
use crate::options::definition::option;
use crate::options::{gres, size, step, values};

#[rustfmt::skip]
pub const TASKS: Section = section("Tasks, CPUs and memory", Scope::Job, &[
    option("nodes", "How many nodes: a count, a range, or a list such as 2,4,8 or 1-15:4").short('N').takes("LEAST[-MOST]", size::nodes).field("nodes")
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
    option("mincpus", "The fewest CPUs on each node").takes_count().field("minCpus"),
    option("sockets-per-node", "Sockets that a node must have").takes("N", size::least).field("socketsPerNode"),
    option("cores-per-socket", "Cores that a socket must have").takes("N", size::least).field("coresPerSocket"),
    option("threads-per-core", "Threads to use on each core")
        .takes("N", size::least).variable("THREADS_PER_CORE").field("threadsPerCore")
        .in_job_as(step::count).step_variables(&["SLURM_THREADS_PER_CORE"]),
    option("extra-node-info", "The three above at once").short('B')
        .takes("SOCKETS[:CORES[:THREADS]]", size::node_shape),
    option("hint", "compute_bound, memory_bound, multithread or nomultithread")
        .takes("HINT", size::hint).variable("HINT").field("hint")
        .in_job_as(step::hint).step_variables(&["SLURM_HINT"]),
    option("distribution", "How ranks are laid over nodes and sockets").short('m')
        .takes("ORDER", values::written_in::<Distribution>).variable("DISTRIBUTION").field("distribution")
        .in_job_as(values::written_in::<Distribution>).step_variables(&["SLURM_DISTRIBUTION"]),
    option("mem", "Memory on each node; 0 for all of it")
        .takes("SIZE", values::megabytes).variable("MEM_PER_NODE").in_job(),
    option("mem-per-cpu", "Memory for each CPU")
        .takes("SIZE", values::megabytes).variable("MEM_PER_CPU").in_job(),
    option("mem-per-gpu", "Memory for each GPU")
        .takes("SIZE", values::megabytes).variable("MEM_PER_GPU").in_job(),
    option("overcommit", "A node's tasks share the CPUs of one").short('O').field("overcommit")
        .variable("OVERCOMMIT").in_job().step_variables(&["SLURM_OVERCOMMIT"]),
]);

#[rustfmt::skip]
pub const GPUS: Section = section("GPUs", Scope::Job, &[
    option("gres", "Generic resources on each node").takes("NAME[:TYPE][:N],...", gres::list).variable("GRES")
        .in_job_as(values::anything).step_variables(&["SLURM_GRES"]),
    option("gpus-per-task", "GPUs for each task").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_TASK")
        .in_job_as(step::gpus),
    option("tres-per-task", "CPUs, GPUs, generic resources and licences for each task").exact()
        .takes("cpu=N,gres/NAME=N,license/NAME=N", values::anything).variable("TRES_PER_TASK").in_job(),
    option("gres-flags", "enforce-binding keeps cores beside their GPUs")
        .takes("FLAG,...", size::gres_flags).variable("GRES_FLAGS"),
    option("gpus", "GPUs in all").short('G').takes("[TYPE:]N", gres::gpus).variable("GPUS").in_job_as(step::gpus)
        .repeated_in("SLURM_GPUS"),
    option("gpus-per-node", "GPUs on each node").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_NODE")
        .in_job_as(step::gpus)
        .repeated_in("SLURM_GPUS_PER_NODE"),
    option("gpus-per-socket", "GPUs on each socket").takes("[TYPE:]N", gres::gpus).variable("GPUS_PER_SOCKET")
        .in_job().repeated_in("SLURM_GPUS_PER_SOCKET"),
    option("cpus-per-gpu", "CPUs for each GPU").takes_count().variable("CPUS_PER_GPU").in_job_as(step::count)
        .repeated_in("SLURM_CPUS_PER_GPU"),
    option("ntasks-per-gpu", "Tasks for each GPU").takes_count()
        .in_job().repeated_in("SLURM_NTASKS_PER_GPU"),
    option("ntasks-per-tres", "The same as --ntasks-per-gpu").takes_count().key("ntasks-per-gpu")
        .in_job().repeated_in("SLURM_NTASKS_PER_GPU"),
]);

#[rustfmt::skip]
pub const NODES: Section = section("Choice of nodes", Scope::Job, &[
    option("constraint", "Features that nodes must have").short('C')
        .takes("FEATURES", size::constraint).variable("CONSTRAINT").field("constraint"),
    option("prefer", "Features to take in place of --constraint, if they are free")
        .takes("FEATURES", size::preferred).field("prefer"),
    option("batch", "Features of the node that runs the script")
        .takes("FEATURES", size::constraint).variable("BATCH").field("batchConstraint"),
    option("tmp", "Scratch space on each node").takes("SIZE", values::megabytes),
    option("resources", "The same as --licenses: the cluster counts them as a whole")
        .takes("NAME[:COUNT],...", values::licenses),
    option("licenses", "Licences to hold while it runs, such as matlab:2,ansys").short('L')
        .takes("NAME[:COUNT],...", values::licenses).field("licenses"),
    option("nodelist", "Nodes that the job must have, or chooses among if it takes fewer").short('w').takes("NODES", values::text).key("nodeList").in_job(),
    option("nodefile", "The same, from a file").short('F').takes("FILE", values::text).key("nodeList").in_job(),
    option("exclude", "Nodes that it must not have").short('x')
        .takes("NODES", values::text).key("excludeNodes").in_job(),
    option("exclusive", "Take whole nodes, or share them only with the same user or MCS label")
        .may_take("user|mcs", size::exclusive).variable("EXCLUSIVE").field("exclusive")
        .in_job_as(step::switch).step_variables(&["SLURM_EXCLUSIVE"]),
    option("switches", "Prefer nodes under this few switches, for up to that time")
        .takes("N[@TIME]", size::switches).variable("REQ_SWITCH"),
    option("oversubscribe", "Share CPUs with other jobs, if the partition leaves that to the job").short('s')
        .field("oversubscribe").ignored_in_job("--overlap shares CPUs with other steps"),
    option("mcs-label", "The label that --exclusive=mcs compares").takes_text().field("mcsLabel"),
    option("contiguous", "Nodes that follow one another by name").field("contiguous"),
    option("spread-job", "As many nodes as it can get, evenly loaded").variable("SPREAD_JOB").field("spreadJob"),
    option("use-min-nodes", "The fewest nodes of a range").variable("USE_MIN_NODES").field("useMinNodes"),
    option("segment", "Nodes in groups of this many, each within one rack")
        .takes("N", size::segment).variable("SEGMENT_SIZE").field("segment"),
    option("spread-segments", "No two segments in one rack").field("spreadSegments"),
    option("consolidate-segments", "All segments under one switch").field("consolidateSegments"),
    option("core-spec", "Take whole nodes, and leave this many cores of each to the system").short('S')
        .takes("N", size::count_or_none).variable("CORE_SPEC").field("coreSpec"),
    option("thread-spec", "The same in threads")
        .takes("N", size::count_or_none).variable("THREAD_SPEC").field("threadSpec"),
]);
