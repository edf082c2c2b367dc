//! What administrators give every job of the site, a partition or an account: mounts, variables and a profile.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::{require, section};
use crate::job::rules::{GPU_VARIABLE, NO_GPU_VARIABLE};
use crate::validation::{Rule, at_most, memory, text};
use crate::{Identity, Invalid, TaskProlog, size_bytes};

const MOST_MOUNTS: usize = 32;
const MOST_VARIABLES: usize = 256;
/// The most for one level's variables. It is small, because each pod carries the site's, its partition's and its
/// account's.
const MOST_BYTES: usize = 8 << 10;
const ONE_SOURCE: &str = "a temporary mount takes no claim, provision or subPath, such as temporary: {size: 10Gi}";
const ONE_VOLUME: &str = "set at most one of storageClass, hostPath and nfs, such as hostPath: /gpfs/home/{user}";

/// Mounts, variables and a profile for jobs. An account's are laid over the partition's, and those over the site's.
/// In paths and values, `{user}`, `{uid}`, `{namespace}`, `{account}` and `{job}` stand for the job's own.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    /// Variables, such as `SCRATCH: /scratch/{user}`, of at most 8 KiB together. A job's own `env` wins.
    #[schemars(extend("maxProperties" = MOST_VARIABLES))]
    pub env: Option<BTreeMap<String, String>>,
    /// Shell text of at most 8 KiB that is sourced before each job's program, such as `. /apps/lmod/init/sh`.
    #[schemars(length(max = MOST_BYTES))]
    pub profile: Option<String>,
    /// A script that runs in the job, as its user, before its batch script and before each task. It runs after those
    /// of earlier levels.
    pub task_prolog: Option<TaskProlog>,
    /// The most that a job may write to its container, its log and its temporary mounts on one node, such as `100Gi`.
    /// Left out, no limit.
    #[schemars(transform = &memory::AMOUNT)]
    pub container_disk: Option<String>,
    /// Volumes that every job mounts. One replaces an earlier level's with the same name or path.
    #[schemars(length(max = MOST_MOUNTS))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub mounts: Option<Vec<SiteMount>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_source())]
pub struct SiteMount {
    /// Its name, such as `home`.
    #[schemars(transform = &text::MOUNT_NAME)]
    pub name: String,
    /// Where jobs see it, such as `/home/{user}`.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub mount_path: String,
    /// The PersistentVolumeClaim in the user's namespace. Left out, the one named as the mount.
    #[schemars(transform = &text::REFERENCE)]
    pub claim: Option<String>,
    /// In place of a claim, an empty directory on each node that ends with the job.
    pub temporary: Option<Temporary>,
    /// The directory of the volume to mount, such as `projects/{account}`. Left out, all of it.
    #[schemars(transform = &text::SUB_PATH)]
    pub sub_path: Option<String>,
    /// Jobs cannot write to it.
    pub read_only: Option<bool>,
    /// A directory that is made for the user, and closed to others, before the job starts, such as `/scratch/{user}`.
    /// The user must be allowed to make it.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub user_directory: Option<String>,
    /// How hpcq makes the claim. Left out, it makes none. A larger `size` grows the claims that exist, where their
    /// class allows it.
    pub provision: Option<Provision>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Temporary {
    /// A job that writes more is stopped. Left out, only `containerDisk` limits it.
    #[schemars(transform = &memory::AMOUNT)]
    pub size: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_volume())]
pub struct Provision {
    /// The size that the claim asks for, such as `16Gi`. Only the storage behind it can enforce that.
    #[schemars(transform = &memory::AMOUNT)]
    pub size: Option<String>,
    /// The StorageClass that makes the volume. With no `hostPath` and no `nfs` either, the cluster's default.
    #[schemars(transform = &text::REFERENCE)]
    pub storage_class: Option<String>,
    /// A directory that the nodes have: a file system that they all mount, or each node's own disk.
    #[schemars(transform = &text::MOUNT_PATH)]
    pub host_path: Option<String>,
    /// An NFS export.
    pub nfs: Option<Nfs>,
    /// `ReadWriteMany` (the default), `ReadOnlyMany` or `ReadWriteOnce`.
    pub access_mode: Option<AccessMode>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Nfs {
    /// The server's name or address.
    #[schemars(length(min = 1, max = 253))]
    pub server: String,
    /// The exported directory, such as `/export/home/{user}`.
    #[schemars(transform = &text::DIRECTORY)]
    pub path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AccessMode {
    #[default]
    ReadWriteMany,
    ReadOnlyMany,
    ReadWriteOnce,
}

fn one_source() -> Rule {
    Rule::new("!has(self.temporary) || !has(self.claim) && !has(self.provision) && !has(self.subPath)", ONE_SOURCE)
}

fn one_volume() -> Rule {
    Rule::new("[has(self.storageClass), has(self.hostPath), has(self.nfs)].filter(set, set).size() <= 1", ONE_VOLUME)
}

impl Environment {
    pub fn check(&self) -> Result<(), Invalid> {
        let variables = self.env.iter().flatten();
        at_most(MOST_VARIABLES, "env", variables.clone().count())?;
        let bytes: usize = variables.clone().map(|(name, value)| name.len() + value.len()).sum();
        require(bytes <= MOST_BYTES, "env", "must be at most 8 KiB; set the rest from a file that profile sources")?;
        for (name, value) in variables {
            text::VARIABLE.check("env", name)?;
            require(name != GPU_VARIABLE, "env", NO_GPU_VARIABLE)?;
            require(!value.contains('\0'), "env", "must not hold a NUL character")?;
        }
        let profile = self.profile.as_deref().unwrap_or_default();
        require(profile.len() <= MOST_BYTES, "profile", "must be at most 8 KiB; source the rest from a file")?;
        section("taskProlog", &self.task_prolog, TaskProlog::check)?;
        size_bytes("containerDisk", &self.container_disk)?;
        let mounts = self.mounts.as_deref().unwrap_or_default();
        at_most(MOST_MOUNTS, "mounts", mounts.len())?;
        for (index, mount) in mounts.iter().enumerate() {
            let field = format!("mounts[{index}]");
            mount.check().map_err(|error| error.within(&field))?;
            let repeated = mounts[..index].iter().any(|earlier| mount.replaces(earlier));
            require(!repeated, &field, "repeats the name or the mountPath of an earlier mount")?;
        }
        Ok(())
    }

    /// The levels laid over each other, the last on top. Task prologs are left out, since each runs by itself.
    pub fn combined<'a>(levels: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        for level in levels {
            whole.env.get_or_insert_default().extend(level.env.clone().into_iter().flatten());
            if let Some(profile) = level.profile.as_ref().filter(|profile| !profile.trim().is_empty()) {
                *whole.profile.get_or_insert_default() += &format!("{profile}\n");
            }
            whole.container_disk = level.container_disk.clone().or(whole.container_disk);
            for mount in level.mounts.iter().flatten() {
                let mounts = whole.mounts.get_or_insert_default();
                mounts.retain(|earlier| !mount.replaces(earlier));
                mounts.push(mount.clone());
            }
        }
        whole
    }
}

impl SiteMount {
    /// `None` for a temporary mount.
    pub fn claim_name(&self) -> Option<&str> {
        self.temporary.is_none().then(|| self.claim.as_deref().unwrap_or(&self.name))
    }

    fn replaces(&self, earlier: &Self) -> bool {
        self.name == earlier.name || self.mount_path == earlier.mount_path
    }

    fn check(&self) -> Result<(), Invalid> {
        text::MOUNT_NAME.check("name", &self.name)?;
        text::MOUNT_PATH.check("mountPath", &self.mount_path)?;
        text::REFERENCE.name("claim", &self.claim)?;
        text::SUB_PATH.name("subPath", &self.sub_path)?;
        text::MOUNT_PATH.name("userDirectory", &self.user_directory)?;
        let persistent = self.claim.is_some() || self.provision.is_some() || self.sub_path.is_some();
        require(self.temporary.is_none() || !persistent, "temporary", ONE_SOURCE)?;
        section("temporary", &self.temporary, |temporary| size_bytes("size", &temporary.size))?;
        let paths = [Some(&self.mount_path), self.sub_path.as_ref(), self.user_directory.as_ref()];
        for (field, path) in ["mountPath", "subPath", "userDirectory"].into_iter().zip(paths) {
            check_placeholders(field, path, &PLACEHOLDERS)?;
        }
        section("provision", &self.provision, Provision::check)
    }
}

impl Provision {
    fn check(&self) -> Result<(), Invalid> {
        size_bytes("size", &self.size)?;
        text::REFERENCE.name("storageClass", &self.storage_class)?;
        text::MOUNT_PATH.name("hostPath", &self.host_path)?;
        let sources = [self.storage_class.is_some(), self.host_path.is_some(), self.nfs.is_some()];
        require(sources.into_iter().filter(|set| *set).count() <= 1, "hostPath", ONE_VOLUME)?;
        // A claim is made before any job is.
        let known = &PLACEHOLDERS[..4];
        check_placeholders("hostPath", self.host_path.as_ref(), known)?;
        section("nfs", &self.nfs, |nfs| {
            text::DIRECTORY.check("path", &nfs.path)?;
            check_placeholders("path", Some(&nfs.path), known)
        })
    }
}

const PLACEHOLDERS: [&str; 5] = ["{user}", "{uid}", "{namespace}", "{account}", "{job}"];

/// A misspelt `{user}` would give every user the same directory.
fn check_placeholders(field: &str, path: Option<&String>, known: &[&str]) -> Result<(), Invalid> {
    let Some(path) = path else { return Ok(()) };
    let rest = known.iter().fold(path.clone(), |rest, placeholder| rest.replace(placeholder, ""));
    if rest.contains(['{', '}']) {
        return Err(Invalid::value(field, path, format!("may have only {} in braces", known.join(", "))));
    }
    Ok(())
}

/// What the placeholders stand for.
#[derive(Clone, Copy)]
pub struct Placeholders<'a> {
    pub identity: &'a Identity,
    pub namespace: &'a str,
    pub account: &'a str,
    pub job: u64,
}

impl Placeholders<'_> {
    pub fn fill(&self, text: &str) -> String {
        let (uid, job) = (self.identity.uid.to_string(), self.job.to_string());
        let values = [&*self.identity.login, &uid, self.namespace, self.account, &job];
        PLACEHOLDERS.iter().zip(values).fold(text.to_owned(), |text, (key, value)| text.replace(key, value))
    }
}
