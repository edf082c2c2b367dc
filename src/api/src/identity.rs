//! Who a namespace is, by the annotations that only administrators may write.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_types::Name;

use crate::validation::{at_most, text};
use crate::{Invalid, size_bytes};

pub const LOGIN: &str = "hpcq.io/login";
pub const UID: &str = "hpcq.io/uid";
pub const GID: &str = "hpcq.io/gid";
/// Such as `chem=2001,2002`. It may name the primary group too.
pub const GROUPS: &str = "hpcq.io/groups";
pub const HOME: &str = "hpcq.io/home";
pub const MAIL: &str = "hpcq.io/mail";
/// Replaces `containerDisk` for this user.
pub const CONTAINER_DISK: &str = "hpcq.io/container-disk";

const DEFAULT_ID: u32 = 1000;
const MOST_GROUPS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub login: String,
    pub uid: u32,
    /// False if the namespace names no uid, and so shares the default one with others.
    pub has_own_uid: bool,
    pub gid: u32,
    pub groups: Vec<Group>,
    pub home: String,
    pub mail: Option<String>,
    pub container_disk_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: Option<String>,
    pub id: u32,
}

impl Identity {
    pub fn read(namespace: &str, annotations: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let value = |key| annotations.get(key).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let login = text::LOGIN.name(LOGIN, &value(LOGIN))?.as_deref().unwrap_or(namespace).to_owned();
        let uid = value(UID).map_or(Ok(DEFAULT_ID), |text| number(UID, &text))?;
        let groups = value(GROUPS).unwrap_or_default();
        let groups = groups.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        at_most(MOST_GROUPS, GROUPS, groups.clone().count())?;
        let home = text::MOUNT_PATH.name(HOME, &value(HOME))?;
        Ok(Self {
            uid,
            has_own_uid: value(UID).is_some(),
            gid: value(GID).map_or(Ok(uid), |text| number(GID, &text))?,
            groups: groups.map(Group::read).collect::<Result<_, _>>()?,
            home: home.map_or_else(|| format!("/home/{login}"), |home| home.trim_end_matches('/').to_owned()),
            mail: value(MAIL),
            container_disk_bytes: size_bytes(CONTAINER_DISK, &value(CONTAINER_DISK))?,
            login,
        })
    }

    /// The numbers of all its groups, and the names of those that have one.
    pub fn group_references(&self) -> Arc<[Name]> {
        let numbers = self.groups.iter().map(|group| group.id).chain([self.gid]).map(|id| id.to_string());
        numbers.chain(self.groups.iter().filter_map(|group| group.name.clone())).map(Name::from).collect()
    }
}

impl Group {
    fn read(entry: &str) -> Result<Self, Invalid> {
        let (name, id) = entry.split_once('=').map_or((None, entry), |(name, id)| (Some(name.trim().to_owned()), id));
        text::LOGIN.name(GROUPS, &name)?;
        Ok(Self { name, id: number(GROUPS, id.trim())? })
    }
}

/// Kubernetes takes no id past 2^31, and no job runs as root or in root's group.
fn number(key: &str, text: &str) -> Result<u32, Invalid> {
    let id = text.parse::<i32>().ok().and_then(|id| u32::try_from(id).ok()).filter(|id| *id > 0);
    id.ok_or_else(|| Invalid::value(key, text, "must be a number from 1 to 2147483647, such as 2001"))
}
