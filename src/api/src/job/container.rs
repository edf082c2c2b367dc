//! How an HpcJob's script or command runs in its container.

use hpcq_protocol::container::{Bind, Container, MOST_BINDS};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::validation::{at_most, text};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobContainer {
    /// A SquashFS or SIF file, or a directory, on one of the job's mounts. The job runs in that, inside the pod's `image`.
    /// The site must allow user namespaces.
    #[schemars(transform = &text::DIRECTORY)]
    pub image_file: Option<String>,
    /// Steps with no image of their own then share what the script writes in the container.
    #[schemars(transform = &text::LINE)]
    pub name: Option<String>,
    /// Paths on the job's mounts, to show at other places too.
    #[schemars(length(max = MOST_BINDS))]
    pub mounts: Option<Vec<ContainerMount>>,
    /// Where the script or command starts. Output files still go by the job's `workingDir`.
    #[schemars(transform = &text::DIRECTORY)]
    pub working_dir: Option<String>,
    /// If false, the home directory is an empty one.
    pub mount_home: Option<bool>,
    /// The user appears as root, in a copy of the image. The site must allow user namespaces.
    pub remap_root: Option<bool>,
    /// If true, the image's files cannot be changed. If false, and the site allows user namespaces, all of them can.
    pub read_only: Option<bool>,
    /// Starts the script or command through the image's entrypoint. The site must allow user namespaces.
    pub entrypoint: Option<bool>,
    /// Variables whose values in the job win over those in `imageFile`.
    #[schemars(transform = &text::VARIABLES)]
    pub keep_env: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContainerMount {
    /// A path on one of the job's mounts. Left out, an empty directory in memory.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub source: Option<String>,
    /// Where the job sees it too.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub mount_path: String,
    /// The job cannot write to it there.
    pub read_only: Option<bool>,
}

impl JobContainer {
    pub(super) fn check(&self) -> Result<(), Invalid> {
        text::DIRECTORY.name("imageFile", &self.image_file)?;
        text::DIRECTORY.name("workingDir", &self.working_dir)?;
        text::LINE.name("name", &self.name)?;
        text::VARIABLES.read("keepEnv", &self.keep_env)?;
        at_most(MOST_BINDS, "mounts", self.mounts.iter().flatten().count())?;
        self.mounts.iter().flatten().enumerate().try_for_each(|(index, mount)| {
            text::MOUNT_PATH.name(&format!("mounts[{index}].source"), &mount.source)?;
            text::MOUNT_PATH.check(&format!("mounts[{index}].mountPath"), &mount.mount_path)
        })
    }
}

impl From<JobContainer> for Container {
    fn from(asked: JobContainer) -> Self {
        let bind = |ContainerMount { source, mount_path, read_only }| Bind {
            source,
            mount_path,
            read_only: read_only.unwrap_or_default(),
        };
        Self {
            image_file: asked.image_file,
            name: asked.name,
            mounts: asked.mounts.into_iter().flatten().map(bind).collect(),
            working_dir: asked.working_dir,
            mount_home: asked.mount_home,
            remap_root: asked.remap_root,
            read_only: asked.read_only,
            entrypoint: asked.entrypoint,
            keep_env: asked.keep_env.unwrap_or_default(),
        }
    }
}
