//! The variables in which Slurm describes a job to its processes.

use std::env;

use hpcq_protocol::launch::Asked;
use hpcq_types::{counts, hostlist};

use super::variables::{Variables, comma_list};
use crate::job::{Job, Part};

/// The variables that are the same on all nodes, and then this node's.
pub fn of_job(job: &Job) -> Variables {
    let mut variables = Variables::default();
    set_identity(&mut variables, job);
    set_options(&mut variables, job);
    if job.parts.len() > 1 {
        variables.set("SLURM_HET_SIZE", job.parts.len());
        for (index, part) in job.parts.iter().enumerate() {
            let named = of_part(job, part).0.into_iter();
            variables.0.extend(named.map(|(name, value)| (format!("{name}_HET_GROUP_{index}"), value)));
        }
    }
    variables.0.extend(of_node(job).0);
    variables
}

/// What differs from node to node.
pub fn of_node(job: &Job) -> Variables {
    let (launch, mut variables) = (&job.launch, of_part(job, job.own_part()));
    variables.set("SLURM_NODEID", job.own_rank() - job.own_part().nodes.start);
    variables.set_each(&["SLURMD_NODENAME", "SLURM_TOPOLOGY_ADDR"], &job.own_node);
    variables.set("SLURM_CPUS_ON_NODE", job.usable_cpus[job.own_rank()]);
    if launch.node.gpus > 0 {
        let all = Vec::from_iter(0..launch.node.gpus);
        set_visible_gpus(&mut variables, job, &all);
        variables.set("SLURM_GPUS_ON_NODE", launch.node.gpus);
        variables.set("SLURM_JOB_GPUS", gpu_indexes(job, &all));
        variables.set_if("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", launch.node.gpu_share_percent);
    }
    variables
}

pub fn of_script(job: &Job) -> Variables {
    let mut variables = Variables::default();
    variables.set("ENVIRONMENT", "BATCH");
    variables.set("HOSTNAME", &job.own_node);
    variables.set_each(&["SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS"], 0);
    variables
}

pub fn set_per_task(variables: &mut Variables, cpus: Option<u32>, gpus: Option<u32>) {
    variables.set_if("SLURM_CPUS_PER_TASK", cpus);
    variables.set_if("SLURM_GPUS_PER_TASK", gpus);
    let each = [cpus.map(|cpus| format!("cpu={cpus}")), gpus.map(|gpus| format!("gres/gpu={gpus}"))];
    variables.set_if("SLURM_TRES_PER_TASK", each.into_iter().flatten().reduce(|cpus, gpus| format!("{cpus},{gpus}")));
}

/// The `--cpus-per-task` that the user gave. None if sbatch worked it out from `--cpus-per-gpu`, which
/// says nothing of a task's size.
pub fn typed_cpus_per_task(job: &Job, asked: &Asked) -> Option<u32> {
    asked.cpus_per_task.filter(|_| !job.launch.variables.contains_key("SLURM_CPUS_PER_GPU"))
}

/// The size of a plane has a variable of its own.
pub fn set_distribution(variables: &mut Variables, distribution: &str) {
    match distribution.strip_prefix("plane=").filter(|size| size.parse::<u32>().is_ok()) {
        Some(size) => {
            variables.set("SLURM_DISTRIBUTION", "plane");
            variables.set("SLURM_DIST_PLANESIZE", size);
        }
        None => variables.set("SLURM_DISTRIBUTION", distribution),
    }
}

fn of_part(job: &Job, Part { nodes, memory_mebibytes, asked }: &Part) -> Variables {
    let (launch, mut variables) = (&job.launch, Variables::default());
    let (node_list, tasks) = (hostlist::compress(&job.nodes[nodes.clone()]), &job.tasks[nodes.clone()]);
    let cpus = &job.usable_cpus[nodes.clone()];
    variables.set("SLURM_JOB_ID", launch.job_id);
    variables.set("SLURM_JOB_NAME", &launch.job_name);
    variables.set("SLURM_JOB_PARTITION", &launch.partition);
    variables.set("SLURM_JOB_ACCOUNT", &launch.account);
    variables.set_if("SLURM_JOB_QOS", launch.qos.as_ref());
    variables.set_each(&["SLURM_JOB_NODELIST", "SLURM_NODELIST"], &node_list);
    variables.set_each(&["SLURM_JOB_NUM_NODES", "SLURM_NNODES"], nodes.len());
    variables.set("SLURM_JOB_CPUS_PER_NODE", counts::compress(cpus));
    if asked.has_task_count() {
        variables.set("SLURM_TASKS_PER_NODE", counts::compress(tasks));
        variables.set_each(&["SLURM_NTASKS", "SLURM_NPROCS"], tasks.iter().sum::<u32>());
    } else {
        // As many as the CPUs have room for. These are the slots that mpirun fills.
        let slots = cpus.iter().map(|cpus| (cpus / typed_cpus_per_task(job, asked).unwrap_or(1).max(1)).max(1));
        variables.set("SLURM_TASKS_PER_NODE", counts::compress(&Vec::from_iter(slots)));
    }
    variables.set_if("SLURM_NTASKS_PER_NODE", asked.tasks_per_node);
    set_per_task(&mut variables, asked.cpus_per_task, asked.gpus_per_task);
    variables.set_if("SLURM_MEM_PER_GPU", asked.mebibytes_per_gpu);
    match asked.mebibytes_per_cpu {
        Some(mebibytes) => variables.set("SLURM_MEM_PER_CPU", mebibytes),
        None => variables.set("SLURM_MEM_PER_NODE", memory_mebibytes),
    }
    variables
}

fn set_options(variables: &mut Variables, job: &Job) {
    let (launch, binding) = (&job.launch, &job.launch.binding);
    binding.distribution.iter().for_each(|distribution| set_distribution(variables, distribution));
    let implied = launch.asked.gpus_per_task.map(|gpus| format!("per_task:{gpus}"));
    variables.set_if("SLURM_TRES_BIND", binding.gpu_bind.clone().or(implied).map(|how| format!("gres/gpu:{how}")));
    variables.set_if("SLURM_GPU_BIND", binding.gpu_bind.as_ref());
    variables.set_if("SLURM_HINT", binding.hint.as_ref());
    variables.set_if("SLURM_THREADS_PER_CORE", binding.threads_per_core);
    variables.set_if("SLURM_NTASKS_PER_CORE", binding.tasks_per_core);
    variables.set_if("SLURM_NTASKS_PER_SOCKET", binding.tasks_per_socket);
    variables.set("SLURM_JOB_EXCLUSIVE", if launch.exclusive { "NODE" } else { "NO" });
    variables.set_if("SLURM_OOM_KILL_STEP", (!launch.variables.contains_key("SLURM_OOM_KILL_STEP")).then_some(0));
    variables.0.extend(launch.option_variables.clone());
}

fn set_identity(variables: &mut Variables, job: &Job) {
    let (launch, submitter) = (&job.launch, job.launch.submitter.as_ref());
    variables.set("SLURM_CLUSTER_NAME", &launch.cluster);
    variables.set("SLURM_JOBID", launch.job_id);
    variables.set_if("SLURM_JOB_RESERVATION", launch.reservation.as_ref());
    variables.set_if("SLURM_JOB_LICENSES", launch.licenses.as_ref());
    variables.set("SLURM_JOB_USER", &launch.user.name);
    variables.set("SLURM_JOB_UID", launch.user.uid);
    variables.set("SLURM_JOB_GID", launch.user.gid);
    variables.set_if("SLURM_SUBMIT_HOST", submitter.and_then(|submitter| submitter.host.as_ref()));
    variables.set("SLURM_NODE_ALIASES", "(null)");
    variables.set("SLURM_TOPOLOGY_ADDR_PATTERN", "node");
    variables.set("SLURM_PRIO_PROCESS", submitter.map_or(0, |submitter| submitter.nice));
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

/// Shows a process only these GPUs.
///
/// It sets one vendor's variable only: AMD's libraries obey NVIDIA's too, and would apply the choice twice.
pub fn set_visible_gpus(variables: &mut Variables, job: &Job, gpus: &[u32]) {
    if job.launch.node.gpus == 0 {
        return;
    }
    let name = match job.launch.gpu_resource.split('/').next() {
        Some("amd.com") => "ROCR_VISIBLE_DEVICES",
        Some("gpu.intel.com") => "ZE_AFFINITY_MASK",
        _ => "CUDA_VISIBLE_DEVICES",
    };
    // A container holds only the job's GPUs, so they count from 0 unless their plugin has named them.
    let of_plugin = env::var(name).unwrap_or_default();
    let of_plugin: Vec<_> = of_plugin.split_terminator(',').collect();
    let spell = |gpu: &u32| of_plugin.get(*gpu as usize).map_or_else(|| gpu.to_string(), |name| (*name).to_owned());
    variables.set(name, comma_list(gpus.iter().map(spell)));
}

/// Lists the container's GPUs by their numbers on the node, where those are known.
pub fn gpu_indexes(job: &Job, gpus: &[u32]) -> String {
    comma_list(
        gpus.iter().map(|gpu| job.launch.node.gpu_devices.get(*gpu as usize).map_or(*gpu, |device| device.index)),
    )
}
