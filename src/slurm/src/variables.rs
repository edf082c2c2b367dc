//! Slurm's variables: those that describe a job, and those that stand for options.

use std::sync::LazyLock;

use crate::options::commands::{SBATCH, SRUN};
use crate::options::{Argument, Context, Definition, Error, Origin, Setting, Syntax};

/// Names the image for jobs that name none.
pub const IMAGE_VARIABLE: &str = "HPCQ_IMAGE";

/// A job or a step sets these, whatever its submitter had.
const JOB_NAMES: &str = "SLURM_JOBID SLURM_STEPID SLURM_NODELIST SLURM_NNODES SLURM_NPROCS SLURM_NODEID SLURM_PROCID \
    SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_TASKS_PER_NODE SLURM_PRIO_PROCESS SLURM_CLUSTER_NAME \
    SLURM_RESTART_COUNT SLURM_LAUNCH_NODE_IPADDR SLURM_NODE_ALIASES SLURM_SHARDS_ON_NODE SLURM_CONTAINER \
    SLURM_OOM_KILL_STEP SLURM_TRES_PER_TASK SLURM_WORKING_CLUSTER SLURM_STEP_ID SLURM_STEP_GPUS SLURM_STEP_NODELIST \
    SLURM_STEP_TASKS_PER_NODE SLURM_STEP_LAUNCHER_PORT SLURM_HET_SIZE SLURM_PACK_SIZE SLURMD_NODENAME SRUN_DEBUG \
    SLURM_ARBITRARY_NODELIST SLURM_TMPDIR SLURM_CONTAINER_ID SLURM_CONTAINER_TYPE";
const JOB_PREFIXES: &str = "SLURM_JOB_ SLURM_STEP_NUM_ SLURM_ARRAY_ SLURM_SUBMIT_ SLURM_TOPOLOGY_ \
    SLURM_SRUN_COMM_ SLURM_NTASKS SLURM_CPUS_ SLURM_GPUS SLURM_MEM_PER_ SLURM_CPU_BIND_ SLURM_MEM_BIND_";
/// A user may set these for `srun`, and a job or a step sets them if it was given the option.
const SETTINGS: &str = "SLURM_CPU_BIND SLURM_GPU_BIND SLURM_TRES_BIND SLURM_HINT SLURM_DISTRIBUTION \
    SLURM_DIST_PLANESIZE SLURM_THREADS_PER_CORE SLURM_OPEN_MODE SLURM_EXPORT_ENV SLURM_UMASK SLURM_MEM_BIND";

/// srun's variables for a new job, each with its option, besides those that the table of options names.
pub const OF_NEW_JOB: &[(&str, &str)] = &[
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

/// srun's variables for any step. In each of these lists, of two that bear on one thing the later wins.
pub static OF_STEP: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    SRUN.options().flat_map(|option| option.step_variables.iter().map(move |name| (*name, option.long))).collect()
});

/// srun's variables for a step's size. A job sets most of these too, so only the srun in its pod can tell which a user
/// has changed.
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
    ("SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"),
    ("SLURM_MEM_PER_NODE", "mem"),
    ("SLURM_MEM_PER_CPU", "mem-per-cpu"),
    ("SLURM_MEM_PER_GPU", "mem-per-gpu"),
];

/// An option that a variable asks for.
pub struct Asked {
    pub variable: &'static str,
    pub option: &'static Definition,
    pub text: String,
}

/// Whether a job sets this variable. In a submitter's environment it is left from another job, and would mislead the
/// new one.
pub fn describes_a_job(name: &str) -> bool {
    JOB_NAMES.split(' ').any(|known| known == name)
        || JOB_PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
        || name.starts_with("SLURM_") && name.contains("_HET_GROUP_")
}

/// The same, for a submitter that is in a job.
pub fn may_describe_a_job(name: &str) -> bool {
    describes_a_job(name) || SETTINGS.split(' ').any(|setting| setting == name)
}

/// Whether a variable for an option with no value turns it on. An empty one does, and a number but 0.
pub fn is_on(text: &str) -> bool {
    let text = text.trim();
    text.is_empty() || text.eq_ignore_ascii_case("yes") || text.parse::<i64>().is_ok_and(|number| number != 0)
}

/// The text that a variable gives its option, unless the variable is unset or asks for nothing.
pub(crate) fn text_for(
    option: &Definition,
    variable: &str,
    value_of: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    match value_of(variable)? {
        text if option.argument == Argument::None => is_on(&text).then(String::new),
        text if option.long == "distribution" && text == "plane" => {
            Some(value_of("SLURM_DIST_PLANESIZE").map_or(text, |size| format!("plane={size}")))
        }
        text => Some(text).filter(|text| !text.is_empty() || matches!(option.argument, Argument::Optional(_))),
    }
}

/// What the variables of one of srun's lists ask for, in its order.
pub fn options(list: &[(&'static str, &'static str)], value_of: impl Fn(&str) -> Option<String>) -> Vec<Asked> {
    let read = |&(variable, long): &(&'static str, &'static str)| {
        let option = SRUN.named(long)?;
        let text = text_for(option, variable, &value_of)?;
        (!text.is_empty() || option.argument == Argument::None).then_some(Asked { variable, option, text })
    };
    list.iter().filter_map(read).collect()
}

/// The same, as settings of srun outside a job.
pub(crate) fn srun_settings(list: &[(&'static str, &'static str)], context: &Context) -> Result<Vec<Setting>, Error> {
    let asked = options(list, |name| context.variables.get(name).cloned());
    asked.iter().map(|it| Setting::read(it.option, &it.text, &Origin::Variable(it.variable.to_owned()))).collect()
}

/// What a command's variables ask for, by the names that the table of options gives them.
pub(crate) fn settings(syntax: &Syntax, context: &Context) -> Result<Vec<Setting>, Error> {
    let mut settings = Vec::new();
    for option in syntax.options() {
        let Some(mut name) = syntax.variable(option) else { continue };
        // Every command takes this name too, unless it only describes the job that the command runs in.
        if option.long == "hint" && [&name, "SLURM_JOB_ID"].iter().all(|it| !context.variables.contains_key(*it)) {
            name = "SLURM_HINT".into();
        }
        if option.long == "clusters" && !context.variables.contains_key(&name) {
            name = "SLURM_CLUSTERS".into();
        }
        if let Some(mut text) = text_for(option, &name, |name| context.variables.get(name).cloned()) {
            if let ("switches", Some(wait)) =
                (option.long, context.variables.get(&format!("{}WAIT4SWITCH", syntax.prefix)))
            {
                text = format!("{}@{wait}", text.split('@').next().unwrap_or_default());
            }
            settings.extend(Setting::expand(syntax, option, &text, &Origin::Variable(name))?);
        }
    }
    Ok(settings)
}

pub(crate) fn default_image(context: &Context) -> Result<Option<Setting>, Error> {
    let given = SBATCH.named("container-image").zip(context.variables.get(IMAGE_VARIABLE));
    given.map(|(option, image)| Setting::read(option, image, &Origin::Variable(IMAGE_VARIABLE.to_owned()))).transpose()
}

/// The exit code that a variable such as `SLURM_EXIT_ERROR` chooses.
/// By it a script tells a command's own failure from its program's.
pub fn exit_code(value: Option<String>) -> u8 {
    value.and_then(|code| code.parse().ok()).filter(|code| *code > 0).unwrap_or(1)
}
