//! What an image says of how programs start in it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Apptainer's images set their variables by the scripts in this directory.
pub const APPTAINER_SCRIPTS: &str = "/.singularity.d/env";

/// The names are those of an OCI image's configuration, and the aliases those of a bundle's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Description {
    /// Each is `NAME=VALUE`.
    #[serde(alias = "env")]
    pub env: Option<Vec<String>>,
    #[serde(alias = "cwd")]
    pub working_dir: Option<String>,
    pub entrypoint: Option<Vec<String>>,
}

impl Description {
    /// `None` unless the directory is an OCI bundle.
    pub fn of_bundle(directory: &Path) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Bundle {
            #[serde(default)]
            process: Description,
        }
        let path = directory.join("config.json");
        let Some(json) = fs::read(&path).ok().filter(|_| directory.join("rootfs").is_dir()) else { return Ok(None) };
        let bundle: Bundle =
            serde_json::from_slice(&json).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(bundle.process))
    }

    /// From the files of the present root, as Apptainer or Enroot wrote them.
    pub fn of_own_root() -> Self {
        if Path::new(APPTAINER_SCRIPTS).is_dir() {
            return Self { entrypoint: Some(vec!["/.singularity.d/runscript".into()]), ..Self::default() };
        }
        let (variables, start) = (fs::read_to_string("/etc/environment"), fs::read_to_string("/etc/rc").ok());
        let assignment = |line: &str| {
            let (name, value) = line.split_once('=').filter(|(name, _)| !name.contains(['#', ' ']))?;
            Some(format!("{name}={}", value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value)))
        };
        let directory = |line: &str| Some(line.strip_prefix("cd \"")?.split_once('"')?.0.to_owned());
        Self {
            env: variables.ok().map(|text| text.lines().filter_map(assignment).collect()),
            working_dir: start.as_ref().and_then(|script| script.lines().find_map(directory)),
            entrypoint: start.map(|_| vec!["/bin/sh".into(), "/etc/rc".into()]),
        }
    }
}
