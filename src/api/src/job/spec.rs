//! The HpcJob kind and its spec.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::actions::{self, Action};
use super::admin::Admin;
use super::container::JobContainer;
use super::files::{self, JobMount, OpenMode, Submitter};
use super::rules;
use super::shape::{self, Component, Gpus, Hint, Locality};
use super::task_changes::{MOST_TASK_TIMES, TaskTime};
use crate::IntOrString;
use crate::payload::Payload;
use crate::status::HpcJobStatus;
use crate::validation::number::{COUNT, LIMIT, RANK, SERIAL};
use crate::validation::{memory, text, time};

/// How the script of `srun` and `salloc` begins.
const KEEPALIVE_SCRIPT: &str = "#!/.hpcq/shared/launcher ";

/// What to run, and what it needs. `hold`, `heldTasks`, `taskTimes`, `cancel`, `actions`, `nice`, `top`, `admin`, `jobName`,
/// `comment`, `wckey`, `extra`, `cron`, `mailType`, `mailUser` and `arrayThrottle` can be changed at any time. Its times,
/// `dependency`, `requeue`, `partition`, `qos`, `account`, its files and most fields for its size and nodes can be while it waits.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "HpcJob", namespaced, shortname = "hj", category = "hpcq")]
#[kube(status = "HpcJobStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "A batch job, or an array of them. It waits in the queue, then runs as one pod on each of its nodes.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::spec)]
pub struct HpcJobSpec {
    /// A script of at most 128 KiB, run once, on the first node. `#SBATCH` lines in it are comments here. Set this,
    /// `payload.script` or `command`.
    #[schemars(length(max = rules::SCRIPT_BYTES), transform = rules::script)]
    pub script: Option<String>,
    /// A program and its arguments, run as every task, with no shell. Set this or `script`.
    #[schemars(length(max = rules::MOST_WORDS), transform = rules::command)]
    pub command: Option<Vec<String>>,
    /// Arguments for `script`.
    #[schemars(length(max = rules::MOST_WORDS), transform = rules::arguments)]
    pub arguments: Option<Vec<String>>,
    /// The container image. Left out, the partition's default.
    #[schemars(transform = &text::IMAGE)]
    pub image: Option<String>,
    /// Environment variables, as a map of names to strings. With `command` or `arguments`, at most
    /// 64 KiB.
    #[schemars(extend("maxProperties" = rules::MOST_VARIABLES), transform = rules::env)]
    pub env: Option<BTreeMap<String, String>>,
    /// The directory that the job starts in, as an absolute path.
    #[schemars(transform = &text::DIRECTORY)]
    pub working_dir: Option<String>,
    /// Slurm's job name: free text, which a `singleton` dependency compares. Left out, the object's name.
    #[schemars(transform = &text::JOB_NAME)]
    pub job_name: Option<String>,
    /// A note, which jobs and people may read and hpcq does not.
    #[schemars(transform = &text::LINE)]
    pub comment: Option<String>,
    /// Slurm's workload characterization key: a label for reports, such as a project's name.
    #[schemars(transform = &text::LINE)]
    pub wckey: Option<String>,
    /// A second note, for other programs.
    #[schemars(transform = &text::LINE)]
    pub extra: Option<String>,
    /// Where `sbatch` ran. It fills this in.
    pub submitter: Option<Submitter>,
    /// The Secrets, in the job's namespace, in which `sbatch` put the script and the variables. It fills this in.
    pub payload: Option<Payload>,
    /// Whether its pods are given `hpcq`, `sbatch`, `squeue` and the other commands that reach the cluster. Left out,
    /// they are for a `script` and not for a `command`.
    pub slurm_commands: Option<bool>,

    /// The job's own claims, secrets and config maps, beside the mounts that the site gives it.
    #[schemars(length(max = files::MOST_MOUNTS))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["mountPath"]))]
    pub mounts: Option<Vec<JobMount>>,
    /// What Pyxis's options ask for: an image from a file, further places for mounts, and how the job runs in the image.
    pub container: Option<JobContainer>,
    /// Secrets in the job's namespace with which to pull `image`.
    #[schemars(transform = &text::REFERENCES)]
    pub image_pull_secrets: Option<Vec<String>>,
    /// A file for the job's output, beside the pod's log, with Slurm's patterns such as `%j`. Left out,
    /// `slurm-%j.out`, if the working directory is on a mounted volume.
    #[schemars(transform = &text::FILE_PATTERN)]
    pub output: Option<String>,
    /// A file for its standard error. Left out, the same as `output`.
    #[schemars(transform = &text::FILE_PATTERN)]
    pub error: Option<String>,
    /// A file for its standard input. Left out, none.
    #[schemars(transform = &text::FILE_PATTERN)]
    pub input: Option<String>,
    /// Whether `output` and `error` are added to (`append`) or emptied first (`truncate`, the default).
    pub open_mode: Option<OpenMode>,
    /// The events to send mail about, joined by commas, such as `END,FAIL`.
    #[schemars(transform = &text::LINE)]
    pub mail_type: Option<String>,
    /// Where that mail goes. Left out, to the user's own address.
    #[schemars(transform = &text::LINE)]
    pub mail_user: Option<String>,

    /// The Partition, or several joined by commas, of which the job takes the first that can start it. Left out, the
    /// default Partition.
    #[schemars(transform = &text::PARTITIONS)]
    pub partition: Option<String>,
    /// The QOS. Left out, the user's or the account's default, else the partition's, or none.
    #[schemars(transform = &text::NAME)]
    pub qos: Option<String>,
    /// The Account to charge. Left out, the only or default Account that is open to the namespace.
    #[schemars(transform = &text::NAME)]
    pub account: Option<String>,
    /// The Reservation to run in.
    #[schemars(transform = &text::NAME)]
    pub reservation: Option<String>,

    /// The time limit, of at most 365 days: minutes (`90`), `MM:SS`, `H:MM:SS`, `D-H`, `D-H:MM`, `D-H:MM:SS`, or units
    /// (`1h30m`). `0` or `unlimited` asks for the most allowed. Left out, the partition's default, else the tightest
    /// maximum that applies, else 1 hour.
    #[schemars(transform = &time::LIMIT)]
    pub time: Option<IntOrString>,
    /// The shortest time limit that the job would take in order to start sooner.
    #[schemars(transform = &time::LIMIT)]
    pub time_min: Option<IntOrString>,
    /// The earliest start: a time such as `2027-03-02T14:00:00Z`, or a span from the job's creation, such as `now+2h`.
    #[schemars(transform = &time::BEGIN)]
    pub begin: Option<String>,
    /// The latest end, written as `begin` is. A job that can no longer end by then leaves the queue in the state Deadline.
    #[schemars(transform = &time::BEGIN)]
    pub deadline: Option<String>,
    /// Runs it again and again, at the times of a crontab's five fields, such as `30 2 * * mon-fri`. Each run is queued
    /// when the last has ended. Remove this, and the present run is the last.
    #[schemars(transform = &text::LINE)]
    pub cron: Option<String>,
    /// The zone of `cron`, such as `Europe/Rome`. Left out, UTC.
    #[schemars(length(max = 64))]
    pub cron_time_zone: Option<String>,

    /// How many nodes: a count, or a range such as `2-4`. Left out, 1, or as many as the tasks need.
    #[schemars(transform = &text::NODES)]
    pub nodes: Option<IntOrString>,
    /// The only counts of nodes that it takes, such as `2,4,8` or `1-15:4`. `nodes` then bounds them, if it is set.
    #[schemars(transform = &text::NODE_COUNTS)]
    pub node_counts: Option<String>,
    /// Of a range of nodes it takes the fewest that will do, and not the most that are free.
    pub use_min_nodes: Option<bool>,
    /// It takes as many nodes as it can, up to one for each task, and loads them evenly.
    pub spread_job: Option<bool>,
    /// How many tasks in all. Left out, `tasksPerNode` on each node, or 1.
    #[schemars(transform = &COUNT)]
    pub tasks: Option<u32>,
    /// How many tasks on each node, up to 4,096. With `tasks`, the most on any node.
    #[schemars(transform = &COUNT)]
    pub tasks_per_node: Option<u32>,
    /// Hardware threads for each task, rounded up to whole cores. Left out, 1.
    #[schemars(transform = &COUNT)]
    pub cpus_per_task: Option<u32>,
    /// The fewest hardware threads on each node, however few its tasks there need.
    #[schemars(transform = &COUNT)]
    pub min_cpus: Option<u32>,
    /// Each node gives it the CPUs of one task, and all its tasks there share them. Other jobs' CPUs are not touched.
    pub overcommit: Option<bool>,
    /// Memory on each node, with a unit, and at least `16Mi`. `K`, `M`, `G` and `T` are powers of 1024 as in Slurm, so
    /// `4G` is `4Gi`. `0` or `all` is the whole node's. With none of the three forms, the partition's default, or 1Gi.
    #[schemars(transform = &memory::PER_NODE)]
    pub memory: Option<IntOrString>,
    /// Memory for each hardware thread of the cores held, in place of `memory`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_cpu: Option<IntOrString>,
    /// Memory for each GPU, in place of `memory`.
    #[schemars(transform = &memory::AMOUNT)]
    pub memory_per_gpu: Option<IntOrString>,
    /// GPUs, by exactly one count. Left out, none.
    pub gpus: Option<Gpus>,
    /// Splits the count in `gpus` among several types, such as `a100:1,v100:2` with `gpus: {perNode: 3}`. Every node
    /// has each type, so the counts of a `total` must be multiples of `nodes`.
    #[schemars(transform = &text::GPU_TYPES)]
    pub gpu_types: Option<String>,
    /// The fewest hardware threads on a node for each GPU that it has there.
    #[schemars(transform = &COUNT)]
    pub cpus_per_gpu: Option<u32>,
    /// So many tasks on a node for each GPU that it has there. It goes with `gpus.total`, and `tasks` must be the two
    /// multiplied.
    #[schemars(transform = &COUNT)]
    pub tasks_per_gpu: Option<u32>,
    /// Scratch space on each node, with a unit, such as `100G`. It waits for nodes with that much ephemeral storage free.
    #[schemars(transform = &memory::AMOUNT)]
    pub tmp: Option<IntOrString>,
    /// Other resources on each node, by the names in the partition's `genericResources`, such as `mic:1`, `mps:50` or
    /// `bandwidth:lustre:4G`.
    #[schemars(transform = &text::GENERIC_RESOURCES)]
    pub gres: Option<String>,
    /// Licences that it holds while it runs, by the names in the cluster's settings, such as `matlab:2,ansys`. Each
    /// task of an array holds its own.
    #[schemars(transform = &text::LICENSES)]
    pub licenses: Option<String>,
    /// No other job shares its nodes, and it pays for all of them.
    pub exclusive: Option<bool>,
    /// No other user's job shares its nodes. It takes and pays for only what it asks for.
    pub exclusive_user: Option<bool>,
    /// Only jobs with the same `mcsLabel` share its nodes. Without a label, only its owner's do.
    pub exclusive_mcs: Option<bool>,
    /// A label of your choice, which `exclusiveMcs` compares. Anybody may use any label.
    #[schemars(transform = &text::MCS_LABEL)]
    pub mcs_label: Option<String>,
    /// Cores of each node that it leaves to the system. It makes the job `exclusive`, so it still pays for them.
    #[schemars(transform = &COUNT)]
    pub core_spec: Option<u32>,
    /// The same in hardware threads, rounded up to whole cores, in place of `coreSpec`.
    #[schemars(transform = &COUNT)]
    pub thread_spec: Option<u32>,
    /// It shares its CPUs with other jobs, in a partition that has `oversubscribeOnRequest`.
    pub oversubscribe: Option<bool>,
    /// Features that its nodes must have, such as `ib&(intel|amd)`. With `[rack1|rack2]` all have the same one of them,
    /// and with `[intel*2&amd*1]` so many have each. A node has the feature `ib` if it has the label
    /// `feature.hpcq.io/ib: "true"`.
    #[schemars(transform = &text::CONSTRAINT)]
    pub constraint: Option<String>,
    /// Features that take the place of `constraint` if the job can start with them when its turn comes.
    #[schemars(transform = &text::CONSTRAINT)]
    pub prefer: Option<String>,
    /// Features of the node that runs its script, if any of its nodes has them.
    #[schemars(transform = &text::CONSTRAINT)]
    pub batch_constraint: Option<String>,
    /// Its nodes follow one another in order of name.
    pub contiguous: Option<bool>,
    /// Its nodes come in groups of this many, each within one domain of the narrowest of the cluster's `topologyLabels`.
    #[schemars(transform = &COUNT)]
    pub segment: Option<u32>,
    /// No two of its segments are in one domain.
    pub spread_segments: Option<bool>,
    /// All its segments are within one domain of the next wider label.
    pub consolidate_segments: Option<bool>,
    /// Nodes that must all be among its own, as a Slurm host list such as `node[01-04]`. If `nodes` allows fewer, it
    /// chooses among them. With `distribution: arbitrary`, each task's node in order of rank.
    #[schemars(transform = &text::HOST_LIST)]
    pub node_list: Option<String>,
    /// Nodes that it must not run on, as a Slurm host list.
    #[schemars(transform = &text::HOST_LIST)]
    pub exclude_nodes: Option<String>,
    /// Its nodes' architecture, such as `amd64` or `ppc64le`. Left out, any one, of those that the partition's default
    /// image has if the job uses that image.
    #[schemars(transform = &text::ARCHITECTURE)]
    pub architecture: Option<String>,
    /// Further parts of a heterogeneous job, which start together with it on nodes of their own.
    #[schemars(length(max = shape::MOST_COMPONENTS))]
    pub components: Option<Vec<Component>>,

    /// Only nodes with at least this many sockets.
    #[schemars(transform = &COUNT)]
    pub sockets_per_node: Option<u32>,
    /// Only nodes with at least this many cores in a socket.
    #[schemars(transform = &COUNT)]
    pub cores_per_socket: Option<u32>,
    /// Only nodes with at least this many threads in a core, and tasks use no more of each core than that.
    #[schemars(transform = &COUNT)]
    pub threads_per_core: Option<u32>,
    /// The most tasks on one core. Left out, 1, unless the partition allocates threads.
    #[schemars(transform = &COUNT)]
    pub tasks_per_core: Option<u32>,
    /// The most tasks on one socket.
    #[schemars(transform = &COUNT)]
    pub tasks_per_socket: Option<u32>,
    /// `nomultithread` and `compute_bound` use one thread of each core, and so does `memory_bound`, with one
    /// task to a socket. `multithread` uses every thread.
    pub hint: Option<Hint>,
    /// How close together its resources must be. Left out, the partition's default.
    pub locality: Option<Locality>,
    /// What each task is bound to, as Slurm's `--cpu-bind`, such as `cores` or `verbose,map_cpu:0,4`. Left out, its
    /// nodes' choice if they agree, then the partition's, then the cluster's.
    #[schemars(transform = &text::CPU_BIND)]
    pub cpu_bind: Option<String>,
    /// Which GPUs each task sees, as Slurm's `--gpu-bind`, such as `closest`.
    #[schemars(transform = &text::GPU_BIND)]
    pub gpu_bind: Option<String>,
    /// How tasks are dealt to nodes and sockets, as Slurm's `--distribution`, such as `cyclic:block`.
    #[schemars(transform = &text::DISTRIBUTION)]
    pub distribution: Option<String>,

    /// Makes it an array with these indexes, such as `0-99`, `1,3,5` or `0-20:4`; `0-99%10` runs at most 10 at once. A
    /// bare number is that one index. At most 100,000 tasks, with no index above 4,000,000.
    #[schemars(transform = &text::ARRAY)]
    pub array: Option<IntOrString>,
    /// The most tasks of the array that may run at once, in place of its `%`. `0` is no limit.
    #[schemars(transform = &LIMIT)]
    pub array_throttle: Option<u32>,
    /// What it waits for, such as `afterok:41`: `after`, `afterany`, `afterok`, `afternotok` or `aftercorr`, with ids
    /// or names of jobs, or `singleton`. Terms joined by `,` must all hold; with `?`, one is enough.
    #[schemars(transform = &text::DEPENDENCY)]
    pub dependency: Option<String>,
    /// Cancels it once its dependency can never hold. Left out, it then waits until somebody cancels it.
    pub kill_on_invalid_dependency: Option<bool>,
    /// Whether it goes back to the queue when it is preempted or loses a node. Left out, the partition's default, or
    /// true.
    pub requeue: Option<bool>,
    /// If a node other than its first fails, it goes on with the rest, and pays for that node only until then.
    pub no_kill: Option<bool>,
    /// Sends it to the partition's `interactivePartition`, if there is one.
    pub interactive: Option<bool>,
    /// A warning some seconds before the time limit, such as `USR1@60`. With `B:` in front it goes to the script's
    /// shell and not to the tasks.
    #[schemars(transform = &text::SIGNAL)]
    pub signal: Option<String>,
    /// Lowers its priority by this much.
    #[schemars(transform = &RANK)]
    pub nice: Option<u32>,
    /// Puts its owner's other waiting jobs of the same partition, QOS and account behind it, except those with a higher
    /// number here. It does not move up itself.
    #[schemars(transform = &SERIAL)]
    pub top: Option<u64>,
    /// Keeps it from starting, until this is set back to false. Its owner may do that, whoever set it.
    pub hold: Option<bool>,
    /// Keeps these tasks of an array from starting, such as `3` or `3-7,9`, until they are taken off the list.
    #[schemars(transform = &text::MANY_TASKS)]
    pub held_tasks: Option<String>,
    /// Time limits for some tasks of an array in place of `time`, such as `[{tasks: 3-7, time: 2h}]`. Of two for one task,
    /// the later holds. A task that has started keeps its limit.
    #[schemars(length(max = MOST_TASK_TIMES))]
    pub task_times: Option<Vec<TaskTime>>,
    /// What only an administrator may set or undo.
    pub admin: Option<Admin>,
    /// Cancels it and keeps its record. This cannot be undone.
    pub cancel: Option<bool>,
    /// Requeues, signals, nodes to give up, and cancellations of some tasks, each under a name of your choice, such as
    /// `again: {type: Requeue, attempt: 1}`. Each is carried out once, and may then be removed.
    #[schemars(extend("maxProperties" = actions::MOST_ACTIONS), transform = rules::actions)]
    pub actions: Option<BTreeMap<String, Action>>,
}

impl HpcJobSpec {
    pub fn has_slurm_commands(&self) -> bool {
        self.slurm_commands.unwrap_or(self.has_script())
    }

    /// By its owner or by an administrator.
    pub fn is_held(&self) -> bool {
        self.hold == Some(true) || self.is_held_by_administrator()
    }

    pub fn is_held_by_administrator(&self) -> bool {
        self.admin.as_ref().is_some_and(|admin| admin.hold == Some(true))
    }

    /// Inline or in Secrets.
    pub fn has_script(&self) -> bool {
        self.script.is_some() || self.payload.as_ref().is_some_and(|payload| payload.script.is_some())
    }

    /// Whether it runs a script of its user's. That of `srun` and `salloc` is the launcher, and only holds the nodes.
    pub fn is_batch(&self) -> bool {
        self.has_script() && !self.script.as_ref().is_some_and(|script| script.starts_with(KEEPALIVE_SCRIPT))
    }

    /// The names of the Secrets that it needs, in its own namespace. One may come twice.
    pub fn payload_secrets(&self) -> impl Iterator<Item = &str> {
        self.payload.iter().flat_map(Payload::secrets)
    }
}
