//! The variables that the user's processes get on top of the image's own.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use crate::job::Job;

pub const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";

/// What the launcher found in its pod.
#[derive(Clone, Debug)]
pub struct Surroundings {
    pub working_directory: PathBuf,
    pub temporary_directory: PathBuf,
    pub head_address: IpAddr,
    /// [`VISIBLE_GPUS`] as a device plugin set it, or empty.
    pub plugin_gpus: String,
    pub umask: u32,
}

#[derive(Default)]
struct Variables(BTreeMap<String, String>);

impl Variables {
    fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    fn set_if(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }
}

/// For the task of that rank, or with none for the script. Later values win: defaults, the user's, then Slurm's.
pub fn variables(job: &Job, surroundings: &Surroundings, task: Option<u32>) -> BTreeMap<String, String> {
    let mut variables = Variables::default();
    set_defaults(&mut variables, job, surroundings);
    variables.0.extend(job.launch.variables.clone());
    set_identity(&mut variables, job);
    set_allocation(&mut variables, job);
    if task.is_some() || job.launch.asked.tasks || job.launch.asked.tasks_per_node.is_some() {
        variables.set("SLURM_NTASKS", job.task_count);
        variables.set("SLURM_NPROCS", job.task_count);
    }
    let local_id = task.map(|rank| rank - job.own_tasks.start);
    variables.set("SLURM_PROCID", task.unwrap_or(0));
    variables.set("SLURM_LOCALID", local_id.unwrap_or(0));
    if task.is_some() {
        set_step(&mut variables, job, surroundings);
    } else {
        variables.set("ENVIRONMENT", "BATCH");
        variables.set("HOSTNAME", &job.own_node);
        variables.set("SLURM_GTIDS", 0);
    }
    if job.launch.gpus > 0 {
        set_gpus(&mut variables, job, surroundings, local_id);
    }
    variables.0
}

fn set_defaults(variables: &mut Variables, job: &Job, surroundings: &Surroundings) {
    let user = &job.launch.user;
    variables.set("USER", &user.name);
    variables.set("LOGNAME", &user.name);
    variables.set("HOME", &user.home);
    variables.set("TMPDIR", surroundings.temporary_directory.display());
    variables.set("PWD", surroundings.working_directory.display());
    // Many scripts begin with `cd $SLURM_SUBMIT_DIR`. A submitter that knows better passes it as a variable.
    variables.set("SLURM_SUBMIT_DIR", surroundings.working_directory.display());
}

fn set_identity(variables: &mut Variables, job: &Job) {
    let launch = &job.launch;
    variables.set("SLURM_CLUSTER_NAME", &launch.cluster);
    variables.set("SLURM_JOB_ID", launch.job_id);
    variables.set("SLURM_JOBID", launch.job_id);
    variables.set("SLURM_JOB_NAME", &launch.job_name);
    variables.set("SLURM_JOB_PARTITION", &launch.partition);
    variables.set("SLURM_JOB_ACCOUNT", &launch.account);
    variables.set_if("SLURM_JOB_QOS", launch.qos.as_ref());
    variables.set_if("SLURM_JOB_RESERVATION", launch.reservation.as_ref());
    variables.set("SLURM_JOB_USER", &launch.user.name);
    variables.set("SLURM_JOB_UID", launch.user.uid);
    variables.set("SLURM_JOB_GID", launch.user.gid);
    variables.set("SLURM_PRIO_PROCESS", 0);
    variables.set_if("SLURM_RESTART_COUNT", Some(launch.restart_count).filter(|count| *count > 0));
    if let Some(array) = &launch.array {
        variables.set("SLURM_ARRAY_JOB_ID", array.job_id);
        variables.set("SLURM_ARRAY_TASK_ID", array.index);
        variables.set("SLURM_ARRAY_TASK_COUNT", array.count);
        variables.set("SLURM_ARRAY_TASK_MIN", array.min);
        variables.set("SLURM_ARRAY_TASK_MAX", array.max);
        variables.set("SLURM_ARRAY_TASK_STEP", array.step);
    }
}

fn set_allocation(variables: &mut Variables, job: &Job) {
    let launch = &job.launch;
    variables.set("SLURM_JOB_NODELIST", &launch.node_list);
    variables.set("SLURM_NODELIST", &launch.node_list);
    variables.set("SLURM_JOB_NUM_NODES", job.nodes.len());
    variables.set("SLURM_NNODES", job.nodes.len());
    variables.set("SLURM_NODE_ALIASES", "(null)");
    variables.set("SLURM_NODEID", launch.node_rank);
    variables.set("SLURMD_NODENAME", &job.own_node);
    variables.set("SLURM_TOPOLOGY_ADDR", &job.own_node);
    variables.set("SLURM_TOPOLOGY_ADDR_PATTERN", "node");
    variables.set("SLURM_TASKS_PER_NODE", &launch.tasks_per_node);
    variables.set_if("SLURM_NTASKS_PER_NODE", launch.asked.tasks_per_node);
    variables.set("SLURM_JOB_CPUS_PER_NODE", &launch.cpus_per_node);
    variables.set("SLURM_CPUS_ON_NODE", job.own_cpus);
    variables.set_if("SLURM_CPUS_PER_TASK", launch.asked.cpus_per_task);
    match launch.asked.mebibytes_per_cpu {
        Some(mebibytes) => variables.set("SLURM_MEM_PER_CPU", mebibytes),
        None => variables.set("SLURM_MEM_PER_NODE", launch.memory_mebibytes),
    }
}

fn set_step(variables: &mut Variables, job: &Job, surroundings: &Surroundings) {
    variables.set("SLURM_STEP_ID", 0);
    variables.set("SLURM_STEPID", 0);
    variables.set("SLURM_STEP_NODELIST", &job.launch.node_list);
    variables.set("SLURM_STEP_NUM_NODES", job.nodes.len());
    variables.set("SLURM_STEP_NUM_TASKS", job.task_count);
    variables.set("SLURM_STEP_TASKS_PER_NODE", &job.launch.tasks_per_node);
    variables.set("SLURM_DISTRIBUTION", "block");
    variables.set("SLURM_GTIDS", comma_list(job.own_tasks.clone()));
    variables.set("SLURM_LAUNCH_NODE_IPADDR", surroundings.head_address);
    variables.set("SLURM_UMASK", format!("{:04o}", surroundings.umask));
}

fn set_gpus(variables: &mut Variables, job: &Job, surroundings: &Surroundings, local_id: Option<u32>) {
    let all = match surroundings.plugin_gpus.as_str() {
        "" => comma_list(0..job.launch.gpus),
        listed => listed.to_owned(),
    };
    let visible = match local_id.zip(job.launch.asked.gpus_per_task) {
        Some((local_id, each)) => {
            comma_list(all.split(',').skip(local_id.saturating_mul(each) as usize).take(each as usize))
        }
        None => all.clone(),
    };
    variables.set(VISIBLE_GPUS, visible);
    variables.set("SLURM_GPUS_ON_NODE", job.launch.gpus);
    variables.set_if("SLURM_GPUS_PER_TASK", job.launch.asked.gpus_per_task);
    variables.set("SLURM_JOB_GPUS", &all);
    variables.set_if("SLURM_STEP_GPUS", local_id.map(|_| &all));
}

fn comma_list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
