//! The variables that the user's processes get on top of the image's own.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use hpcq_launcher::payload::{Kind, read_variables};
use hpcq_slurm::{bytes, counts, hostlist};

use crate::error::Error;
use crate::ids::comma_list;
use crate::job::{Job, Part};
use crate::places::Places;
use crate::{directories, pmi, submitter};

/// For an image that sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Debug, Default)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn set_if(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.set(name, value);
        }
    }

    /// The image's value counts until something replaces it.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned().or_else(|| env::var_os(name).map(bytes::os_to_text))
    }

    /// As a process gets them.
    pub fn to_os(&self) -> impl Iterator<Item = (OsString, OsString)> {
        self.0.iter().map(|(name, value)| (bytes::to_os(name), bytes::to_os(value)))
    }
}

/// What every process of the job gets. Later values win: defaults, the site's, the submitter's, the job's, Slurm's.
pub fn of_job(job: &Job, places: &Places, working_directory: &Path) -> Result<Variables, Error> {
    let (launch, mut variables) = (&job.launch, Variables::default());
    let stored = |secrets| Kind::Variables.unpack(&places.payload(), secrets).map(|content| read_variables(&content));
    let mut exported = launch.submitter.as_ref().map(|submitter| submitter.variables.clone()).unwrap_or_default();
    exported.extend(stored(&launch.payload.exported)?);
    variables.set("USER", &launch.user.name);
    variables.set("LOGNAME", &launch.user.name);
    variables.set("HOME", &launch.user.home);
    variables.set("TMPDIR", directories::temporary(places)?.display());
    variables.set("PWD", bytes::os_to_text(working_directory));
    variables.set("PATH", variables.get("PATH").unwrap_or_else(|| USUAL_PATH.into()));
    let (name, remote_shells) = pmi::REMOTE_SHELLS;
    variables.set(name, variables.get(name).unwrap_or_else(|| remote_shells.into()));
    // Many scripts begin with `cd $SLURM_SUBMIT_DIR`, so it must exist here.
    variables.set(
        "SLURM_SUBMIT_DIR",
        bytes::os_to_text(submitter::directory(launch).as_deref().unwrap_or(working_directory)),
    );
    variables.0.extend(launch.site_variables.clone());
    submitter::carry_over(&mut variables, &exported, launch);
    variables.0.extend(stored(&launch.payload.assigned)?);
    variables.0.extend(launch.variables.clone());
    variables.set("PATH", format!("{}:{}", places.commands().display(), variables.get("PATH").unwrap_or_default()));
    variables.0.extend(places.variables());
    variables.set_if("HPCQ_NAMESPACE", Some(&launch.controller_namespace).filter(|name| !name.is_empty()));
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
    Ok(variables)
}

/// What differs from node to node.
pub fn of_node(job: &Job) -> Variables {
    let (launch, mut variables) = (&job.launch, of_part(job, job.own_part()));
    variables.set("SLURM_NODEID", job.own_rank() - job.own_part().nodes.start);
    variables.set("SLURMD_NODENAME", &job.own_node);
    variables.set("SLURM_TOPOLOGY_ADDR", &job.own_node);
    variables.set("SLURM_CPUS_ON_NODE", job.own_cpus());
    if launch.gpus > 0 {
        let all = Vec::from_iter(0..launch.gpus);
        set_visible_gpus(&mut variables, job, &all);
        variables.set("SLURM_GPUS_ON_NODE", launch.gpus);
        variables.set("SLURM_JOB_GPUS", gpu_indexes(job, &all));
        variables.set_if("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", launch.gpu_share_percent);
    }
    variables
}

/// Whether a variable describes one pod or one step, so that `srun` must not carry it to another.
pub fn is_local(name: &str) -> bool {
    const PREFIXES: &str = "NVIDIA_ PCIDEVICE_ PMI_ FLUX_JOB_ID FLUX_PMI_ HPCQ_POD_ HPCQ_LAUNCHER_ ZE_AFFINITY_MASK \
        CUDA_MPS_ACTIVE_ SLURM_GPUS SLURM_JOB_GPUS SLURM_STEP_ SLURM_MEM_PER_ SLURM_CPUS_PER_TASK SLURM_NTASKS_PER_NODE";
    let has_prefix = PREFIXES.split(' ').any(|prefix| name.starts_with(prefix));
    has_prefix && !name.contains("_HET_GROUP_") || name.ends_with("_VISIBLE_DEVICES")
}

pub fn of_script(job: &Job) -> Variables {
    let mut variables = Variables::default();
    variables.set("ENVIRONMENT", "BATCH");
    variables.set("HOSTNAME", &job.own_node);
    for name in ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS"] {
        variables.set(name, 0);
    }
    variables
}

/// Sets one vendor's variable only: AMD's libraries obey NVIDIA's too, and would apply the choice twice.
pub fn set_visible_gpus(variables: &mut Variables, job: &Job, gpus: &[u32]) {
    if job.launch.gpus == 0 {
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

/// As the node numbers them, where that is known.
pub fn gpu_indexes(job: &Job, gpus: &[u32]) -> String {
    comma_list(gpus.iter().map(|gpu| job.launch.gpu_devices.get(*gpu as usize).map_or(*gpu, |device| device.index)))
}

fn of_part(job: &Job, Part { nodes, memory_mebibytes, asked }: &Part) -> Variables {
    let (launch, mut variables) = (&job.launch, Variables::default());
    let (node_list, tasks) = (hostlist::compress(&job.nodes[nodes.clone()]), &job.tasks[nodes.clone()]);
    variables.set("SLURM_JOB_ID", launch.job_id);
    variables.set("SLURM_JOB_NAME", &launch.job_name);
    variables.set("SLURM_JOB_PARTITION", &launch.partition);
    variables.set("SLURM_JOB_ACCOUNT", &launch.account);
    variables.set_if("SLURM_JOB_QOS", launch.qos.as_ref());
    variables.set("SLURM_JOB_NODELIST", &node_list);
    variables.set("SLURM_NODELIST", &node_list);
    variables.set("SLURM_JOB_NUM_NODES", nodes.len());
    variables.set("SLURM_NNODES", nodes.len());
    variables.set("SLURM_TASKS_PER_NODE", counts::compress(tasks));
    variables.set("SLURM_JOB_CPUS_PER_NODE", counts::compress(&job.cpus[nodes.clone()]));
    if asked.tasks || asked.tasks_per_node.is_some() {
        variables.set("SLURM_NTASKS", tasks.iter().sum::<u32>());
        variables.set("SLURM_NPROCS", tasks.iter().sum::<u32>());
    }
    variables.set_if("SLURM_NTASKS_PER_NODE", asked.tasks_per_node);
    variables.set_if("SLURM_CPUS_PER_TASK", asked.cpus_per_task);
    variables.set_if("SLURM_GPUS_PER_TASK", asked.gpus_per_task);
    match asked.mebibytes_per_cpu {
        Some(mebibytes) => variables.set("SLURM_MEM_PER_CPU", mebibytes),
        None => variables.set("SLURM_MEM_PER_NODE", memory_mebibytes),
    }
    variables
}

fn set_options(variables: &mut Variables, job: &Job) {
    let binding = &job.launch.binding;
    variables.set_if("SLURM_DISTRIBUTION", binding.distribution.as_ref());
    variables.set_if("SLURM_GPU_BIND", binding.gpu_bind.as_ref());
    variables.set_if("SLURM_HINT", binding.hint.as_ref());
    variables.set_if("SLURM_THREADS_PER_CORE", binding.threads_per_core);
    variables.set_if("SLURM_NTASKS_PER_CORE", binding.tasks_per_core);
    variables.set_if("SLURM_NTASKS_PER_SOCKET", binding.tasks_per_socket);
}

fn set_identity(variables: &mut Variables, job: &Job) {
    let launch = &job.launch;
    variables.set("SLURM_CLUSTER_NAME", &launch.cluster);
    variables.set("SLURM_JOBID", launch.job_id);
    variables.set_if("SLURM_JOB_RESERVATION", launch.reservation.as_ref());
    variables.set("SLURM_JOB_USER", &launch.user.name);
    variables.set("SLURM_JOB_UID", launch.user.uid);
    variables.set("SLURM_JOB_GID", launch.user.gid);
    variables.set_if("SLURM_SUBMIT_HOST", launch.submitter.as_ref().and_then(|submitter| submitter.host.as_ref()));
    variables.set("SLURM_NODE_ALIASES", "(null)");
    variables.set("SLURM_TOPOLOGY_ADDR_PATTERN", "node");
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
