//! An HpcJob's own volumes, and its description of the process that submitted it.

use std::collections::BTreeMap;

use hpcq_types::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::rules;
use crate::Invalid;
use crate::invalid::require;
use crate::validation::{Rule, at_most, text};

pub(super) const MOST_MOUNTS: usize = 32;
const ONE_SOURCE: &str = "set exactly one of claim, secret and configMap, such as {mountPath: /data, claim: my-data}";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_source())]
pub struct JobMount {
    /// Where the job sees it.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub mount_path: String,
    /// A PersistentVolumeClaim in the job's namespace.
    #[schemars(transform = &text::REFERENCE)]
    pub claim: Option<String>,
    /// A Secret in the job's namespace, with a file for each key.
    #[schemars(transform = &text::REFERENCE)]
    pub secret: Option<String>,
    /// A ConfigMap in the job's namespace, with a file for each key.
    #[schemars(transform = &text::REFERENCE)]
    pub config_map: Option<String>,
    /// The directory or file of the volume to mount. Left out, all of it.
    #[schemars(transform = &text::SUB_PATH)]
    pub sub_path: Option<String>,
    /// The job cannot write to it.
    pub read_only: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submitter {
    /// The directory that `sbatch` ran in. The job starts there, if it has that directory and no `workingDir`.
    #[schemars(transform = &text::DIRECTORY)]
    pub directory: Option<String>,
    /// The file that `script` was read from, as an absolute path.
    #[schemars(transform = &text::DIRECTORY)]
    pub script: Option<String>,
    /// The command line that submitted it, without the values of variables.
    #[schemars(length(max = 4096))]
    pub command_line: Option<String>,
    /// The machine that `sbatch` ran on.
    #[schemars(transform = &text::LINE)]
    pub host: Option<String>,
    /// If `sbatch` ran in a job, that pod's address. While it runs, the new job finds it under its host name.
    #[schemars(length(max = 45))]
    pub address: Option<String>,
    /// The TCP ports on which that pod listened. If both jobs run on one node, the new one passes calls for these on.
    #[schemars(length(max = 32))]
    pub ports: Option<Vec<u16>>,
    /// Variables that were exported there, of at most 64 KiB. The job's `env` wins over them. `sbatch` uses
    /// `payload.exported` instead.
    #[schemars(extend("maxProperties" = rules::MOST_VARIABLES), transform = rules::submitters_env)]
    pub env: Option<BTreeMap<String, String>>,
    /// The umask for the job's processes and its output files, such as `'0027'`. Left out, the container's.
    #[schemars(transform = &text::UMASK)]
    pub umask: Option<String>,
    /// Soft limits for the job's processes, in the kernel's units, such as `NOFILE=4096,STACK=unlimited`. Each holds
    /// up to the container's hard limit. Left out, the container's.
    #[schemars(transform = &text::RESOURCE_LIMITS)]
    pub limits: Option<String>,
    /// `limits` were asked for with `--propagate`. The job's log then names those that the node cannot give, and
    /// `MEMLOCK` holds even where the container's is unlimited.
    pub propagate: Option<bool>,
    /// The nice value that `sbatch` ran with, which the job finds in `SLURM_PRIO_PROCESS`.
    #[schemars(range(min = -20, max = 19))]
    pub process_priority: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OpenMode {
    Append,
    Truncate,
}

fn one_source() -> Rule {
    Rule::new("[has(self.claim), has(self.secret), has(self.configMap)].exists_one(set, set)", ONE_SOURCE)
}

impl JobMount {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        text::MOUNT_PATH.check("mountPath", &self.mount_path)?;
        text::SUB_PATH.name("subPath", &self.sub_path)?;
        let sources = [("claim", &self.claim), ("secret", &self.secret), ("configMap", &self.config_map)];
        require(sources.iter().filter(|(_, name)| name.is_some()).count() == 1, "claim", ONE_SOURCE)?;
        sources.into_iter().try_for_each(|(field, name)| text::REFERENCE.name(field, name).map(drop))
    }
}

impl Submitter {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        text::DIRECTORY.name("directory", &self.directory)?;
        text::DIRECTORY.name("script", &self.script)?;
        let is_short = self.command_line.iter().all(|line| line.chars().count() <= 4096);
        require(is_short, "commandLine", "may have at most 4096 characters")?;
        text::LINE.name("host", &self.host)?;
        text::UMASK.read("umask", &self.umask, limits::parse_umask)?;
        text::RESOURCE_LIMITS.read("limits", &self.limits, limits::parse)?;
        let variables = self.env.iter().flatten();
        at_most(rules::MOST_VARIABLES, "env", variables.clone().count())?;
        let bytes: usize = variables.clone().map(|(name, value)| name.len() + value.len()).sum();
        require(bytes <= rules::WORDS_AND_VARIABLES_BYTES, "env", rules::SMALL_SUBMITTERS_ENV)?;
        variables.into_iter().try_for_each(|(name, value)| check_variable(name, value))
    }
}

pub const NO_NUL: &str = "must not hold a NUL character, which no program can be given";

pub(super) fn check_variable(name: &str, value: &str) -> Result<(), Invalid> {
    text::VARIABLE.check("env", name)?;
    require(name != rules::GPU_VARIABLE, "env", rules::NO_GPU_VARIABLE)?;
    require(!value.contains('\0'), "env", NO_NUL)
}
