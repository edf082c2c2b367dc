//! How a job or a step is to run in a container, in the terms of Pyxis's options.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// The program that unpacks and enters images, inside hpcq's image.
pub const IMAGE_PROGRAM: &str = "/hpcq-image";
/// Its copy in the job's container. It is there only if the job may make user namespaces.
pub const INSTALLED_PROGRAM: &str = "/.hpcq/shared/image";
/// Its first argument. An [`Order`] as JSON follows, and then a task's command.
pub const ENTER: &str = "enter";
/// In the job's container, a file for each of the job's pull secrets.
pub const PULL_SECRETS_DIRECTORY: &str = "/.hpcq/pull-secrets";
/// The most mounts that a job or a step may ask for.
pub const MOST_BINDS: usize = 64;

/// It serializes as an HpcJob's `container` does.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    /// A SquashFS or SIF file, or a directory.
    pub image_file: Option<String>,
    /// Steps that give the same name share what they write. It may end in a colon and one of Pyxis's flags.
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Bind>,
    pub working_dir: Option<String>,
    pub mount_home: Option<bool>,
    pub remap_root: Option<bool>,
    pub read_only: Option<bool>,
    pub entrypoint: Option<bool>,
    /// Variables whose values in the job win over the image's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep_env: Vec<String>,
}

/// Shows a path of the job's pod at another place.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bind {
    /// `None` stands for an empty directory in memory.
    pub source: Option<String>,
    pub mount_path: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

impl Container {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it takes a root of the user's own, where the pod's would otherwise do. That one belongs to the node's root,
    /// and the launcher has taken the place of its entrypoint.
    pub fn needs_own_root(&self) -> bool {
        self.image_file.is_some() || self.remap_root == Some(true) || self.entrypoint == Some(true)
    }
}

/// What the launcher tells [the program](INSTALLED_PROGRAM).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    pub container: Container,
    /// Counts unless the container has an `image_file`.
    pub root: Root,
    /// Where this node keeps the job's images and containers.
    pub store: PathBuf,
    pub pull_secrets: PathBuf,
    pub home: String,
    /// Where the job's volumes are mounted.
    pub volumes: Vec<String>,
    /// The directory of `srun` and the other commands, which stays on `PATH`.
    pub commands: PathBuf,
    /// Where the program itself is.
    pub program: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Root {
    /// The pod's own.
    #[default]
    Pod,
    /// A copy of that, which belongs to the user.
    CopyOfPod,
    /// The image of this name, from its registry.
    Registry(String),
    /// That of a named container, which an earlier step must have made.
    Earlier,
}
