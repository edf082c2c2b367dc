//! The init container's work: the launcher itself, its order, the `hpcq` command, and the files to mount in `/etc`.

use std::env;
use std::fs::{self, Permissions};
use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hpcq_protocol::launch::{
    Group, IMAGE_COMMAND, INSTALLED_BINARY, INSTALLED_COMMAND, LAUNCH_FILE, LAUNCH_VARIABLE, Launch, NODE_VARIABLE,
    OnNode, SCRIPT_FILE, SCRIPT_VARIABLE, User,
};
use hpcq_protocol::packing;

use crate::error::Error;
use crate::ids;
use crate::job::Job;
use crate::places::Places;

const LOCAL_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
const NOBODY: u32 = 65_534;

pub fn install(places: &Places) -> Result<(), Error> {
    unpack_order(places)?;
    let Launch { user, groups, slurm_commands, .. } = Job::read(places)?.launch;
    if user.name.is_empty() || [&user.name, &user.home].iter().any(|field| field.contains([':', '\n', '\0'])) {
        let User { name, home, .. } = user;
        return Err(Error::Launch(format!("the user {name:?} with the home {home:?} cannot be put in /etc/passwd")));
    }
    let binary = places.path(INSTALLED_BINARY);
    fs::copy("/proc/self/exe", &binary).map_err(Error::file("write", &binary))?;
    let command = places.path(IMAGE_COMMAND);
    // An administrator may name an image that holds only the launcher.
    if slurm_commands && command.exists() {
        fs::copy(&command, places.path(INSTALLED_COMMAND)).map_err(Error::file("copy", &command))?;
    }
    write(&places.shared("hosts"), LOCAL_HOSTS, 0o644)?;
    write(&places.shared("passwd"), passwd(&user), 0o644)?;
    write(&places.shared("group"), group(&user, &groups), 0o644)
}

fn unpack_order(places: &Places) -> Result<(), Error> {
    let unpack = |prefix: &str| {
        let unpacked = packing::from_variables(prefix, |name| env::var(name).ok());
        unpacked.map_err(|error| Error::Launch(format!("{prefix}: {error}")))
    };
    let invalid = |error: serde_json::Error| Error::Launch(error.to_string());
    let on_node: OnNode = serde_json::from_slice(&unpack(NODE_VARIABLE)?).map_err(invalid)?;
    let launch = on_node.laid_over(serde_json::from_slice(&unpack(LAUNCH_VARIABLE)?).map_err(invalid)?);
    write(&places.shared(LAUNCH_FILE), serde_json::to_vec(&launch).map_err(invalid)?, 0o600)?;
    write(&places.shared(SCRIPT_FILE), unpack(SCRIPT_VARIABLE)?, 0o600)
}

/// Writes in place, because a mount of one file would not follow a rename.
pub fn write_hosts(places: &Places, nodes: &[String], addresses: &[IpAddr]) -> Result<(), Error> {
    let lines: String = nodes.iter().zip(addresses).map(|(node, address)| format!("{address}\t{node}\n")).collect();
    let path = places.shared("hosts");
    fs::write(&path, format!("{LOCAL_HOSTS}{lines}")).map_err(Error::file("write", &path))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<(), Error> {
    fs::write(path, content)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .map_err(Error::file("write", path))
}

/// The job's user comes first in both files, and so wins if it shares a name or a number with a standard entry.
fn passwd(User { name, uid, gid, home }: &User) -> String {
    format!(
        "{name}:x:{uid}:{gid}::{home}:/bin/sh\n\
         root:x:0:0::/root:/bin/sh\n\
         nobody:x:{NOBODY}:{NOBODY}::/nonexistent:/sbin/nologin\n"
    )
}

fn group_name(groups: &[Group], gid: u32) -> Option<&str> {
    let is_usable = |name: &&str| !name.is_empty() && !name.contains([':', ',', '\n', '\0']);
    groups.iter().filter(|group| group.gid == gid).find_map(|group| group.name.as_deref().filter(is_usable))
}

pub fn primary_group<'a>(user: &'a User, groups: &'a [Group]) -> &'a str {
    group_name(groups, user.gid).unwrap_or(&user.name)
}

/// A group with no usable name gets one, because `id` and `groups` complain of a bare number.
fn group(owner @ User { name: user, gid: primary, .. }: &User, groups: &[Group]) -> String {
    let name_of = |gid| group_name(groups, gid);
    let mut text = format!("{}:x:{primary}:\n", primary_group(owner, groups));
    for gid in ids::sorted(groups.iter().map(|group| group.gid).filter(|gid| gid != primary)) {
        text += &format!("{}:x:{gid}:{user}\n", name_of(gid).map_or_else(|| format!("group{gid}"), String::from));
    }
    text + &format!("root:x:0:\nnobody:x:{NOBODY}:\n")
}
