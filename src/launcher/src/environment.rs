//! The variables that the user's processes get on top of the image's own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use hpcq_protocol::payload::{Kind, read_variables};
use hpcq_types::bytes;

use crate::error::Error;
use crate::ids::comma_list;
use crate::job::Job;
use crate::places::Places;
use crate::{commands, directories, job_variables, pmi, submitter};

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

/// What every process of the job gets, with warnings for its log.
///
/// Later values win: the defaults, the site's, the submitter's, the job's, Slurm's.
pub fn of_job(job: &Job, places: &Places, working_directory: &Path) -> Result<(Variables, Vec<String>), Error> {
    let (launch, mut variables) = (&job.launch, Variables::default());
    let stored = |secrets| Kind::Variables.unpack(&places.payload(), secrets).map(|content| read_variables(&content));
    let mut exported = launch.submitter.as_ref().map(|submitter| submitter.variables.clone()).unwrap_or_default();
    exported.extend(stored(&launch.payload.exported)?);
    variables.set("USER", &launch.user.name);
    variables.set("LOGNAME", &launch.user.name);
    variables.set("HOME", &launch.user.home);
    variables.set("TMPDIR", directories::temporary(places)?.display());
    variables.set("PATH", variables.get("PATH").unwrap_or_else(|| USUAL_PATH.into()));
    let (name, remote_shells) = pmi::REMOTE_SHELLS;
    variables.set(name, variables.get(name).unwrap_or_else(|| remote_shells.into()));
    // Many scripts begin with `cd $SLURM_SUBMIT_DIR`, so it must exist here.
    let submitted_from = submitter::directory(launch);
    variables.set("SLURM_SUBMIT_DIR", bytes::os_to_text(submitted_from.as_deref().unwrap_or(working_directory)));
    variables.0.extend(launch.site_variables.clone());
    let warnings = submitter::carry_over(&mut variables, &exported, launch);
    variables.0.extend(stored(&launch.payload.assigned)?);
    variables.0.extend(launch.variables.clone());

    variables.set("PWD", bytes::os_to_text(spelled(working_directory, variables.get("PWD").map(bytes::to_os))));
    let (commands, path) = (places.commands().display().to_string(), variables.get("PATH").unwrap_or_default());
    let others = path.split(':').filter(|entry| *entry != commands);
    variables.set("PATH", Vec::from_iter([commands.as_str()].into_iter().chain(others)).join(":"));
    variables.0.extend(places.variables());
    variables.set_if("HPCQ_NAMESPACE", Some(&launch.controller_namespace).filter(|name| !name.is_empty()));
    variables.0.extend(job_variables::of_job(job).0);
    if let Some(start) = commands::read_start(places) {
        let limit = places.read_control().and_then(|control| control.time_limit_seconds);
        variables.set("SLURM_JOB_START_TIME", start);
        variables.set("SLURM_JOB_END_TIME", start.saturating_add(limit.unwrap_or(launch.time_limit_seconds)));
    }
    Ok((variables, warnings))
}

/// The value for `PWD`: the caller's own if that leads to the same directory, as through a link.
pub fn spelled(directory: &Path, of_caller: Option<OsString>) -> OsString {
    let is_same = |path: &OsString| {
        let real = Path::new(path).is_absolute().then(|| fs::canonicalize(path).ok()).flatten();
        real.is_some() && real == fs::canonicalize(directory).ok()
    };
    of_caller.filter(is_same).unwrap_or_else(|| directory.into())
}

/// Whether a variable names one pod's devices or one task's place among others, which are of no use to another.
pub fn is_of_pod(name: &str) -> bool {
    const NAMES: &str = "PMI_RANK PMI_SIZE PMI_FD PMI_PORT PMI_ID PMI_JOBID FLUX_JOB_ID FLUX_PMI_LIBRARY_PATH FLUX_URI \
        ZE_AFFINITY_MASK GPU_DEVICE_ORDINAL CUDA_MPS_ACTIVE_THREAD_PERCENTAGE NVIDIA_IMEX_CHANNELS PMIX_RANK \
        PMIX_NAMESPACE PMIX_HOSTNAME";
    const PREFIXES: [&str; 4] = ["PCIDEVICE_", "PMIX_SERVER_", "HPCQ_POD_", "HPCQ_LAUNCHER_"];
    NAMES.split(' ').any(|listed| listed == name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_VISIBLE_DEVICES")
        || name.starts_with("NVIDIA_") && name.ends_with("_DEVICES")
}

/// Whether a variable describes one pod or one step, so that `srun` must not carry it to another.
pub fn is_local(name: &str) -> bool {
    const NAMES: &str = "SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_STEP_GPUS SLURM_GPUS_PER_TASK SLURM_CPUS_PER_TASK \
        SLURM_TRES_PER_TASK SLURM_NTASKS_PER_NODE SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU";
    is_of_pod(name) || NAMES.split(' ').any(|listed| listed == name)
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
