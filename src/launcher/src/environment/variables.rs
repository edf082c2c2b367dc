//! A set of variables, and which names must stay in their own pod.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use hpcq_types::bytes;
use itertools::Itertools;

#[derive(Clone, Debug, Default)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    /// For a value that Slurm gives under several names.
    pub fn set_each(&mut self, names: &[&str], value: impl ToString) {
        names.iter().for_each(|name| self.set(name, value.to_string()));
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

/// Whether a variable names one pod's devices or one task's rank, which are of no use to another.
pub fn is_of_pod(name: &str) -> bool {
    const NAMES: &str = "PMI_RANK PMI_SIZE PMI_FD PMI_PORT PMI_ID PMI_JOBID \
        ZE_AFFINITY_MASK GPU_DEVICE_ORDINAL CUDA_MPS_ACTIVE_THREAD_PERCENTAGE NVIDIA_IMEX_CHANNELS PMIX_RANK \
        PMIX_NAMESPACE PMIX_HOSTNAME PMIX_SECURITY_MODE PMIX_GDS_MODULE PMIX_BFROP_BUFFER_TYPE MPICH_PMI_VERSION";
    const PREFIXES: [&str; 4] = ["PCIDEVICE_", "PMIX_SERVER_", "HPCQ_POD_", "HPCQ_LAUNCHER_"];
    is_listed(NAMES, name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_VISIBLE_DEVICES")
        || name.starts_with("NVIDIA_") && name.ends_with("_DEVICES")
}

/// Whether a variable describes one pod or one step, so that `srun` must not carry it to another.
pub fn is_local(name: &str) -> bool {
    const NAMES: &str = "SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_STEP_GPUS SLURM_GPUS_PER_TASK SLURM_CPUS_PER_TASK \
        SLURM_TRES_PER_TASK SLURM_NTASKS_PER_NODE SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU SLURM_MEM_PER_GPU";
    is_of_pod(name) || is_listed(NAMES, name)
}

/// `list` has spaces between its names.
pub fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).join(",")
}
