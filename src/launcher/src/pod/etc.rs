//! The files that are mounted over `hosts`, `passwd` and `group` in `/etc`, to name the job's nodes and user.

use std::collections::BTreeSet;
use std::net::IpAddr;

use hpcq_protocol::launch::{Group, Neighbour, User};

use crate::error::Result;
use crate::paths::{Paths, write_file};

const LOCAL_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
const NOBODY: u32 = 65_534;

pub fn create(paths: &Paths, user: &User, groups: &[Group]) -> Result<()> {
    write_file(&paths.shared("hosts"), LOCAL_HOSTS, 0o644)?;
    write_file(&paths.shared("passwd"), passwd(user), 0o644)?;
    write_file(&paths.shared("group"), group(user, groups), 0o644)
}

/// Writes in place, because a mount of one file would not follow a rename.
pub fn write_hosts(paths: &Paths, nodes: &[String], addresses: &[IpAddr], neighbours: &[Neighbour]) -> Result<()> {
    let lines: String = nodes.iter().zip(addresses).map(|(node, address)| format!("{address}\t{node}\n")).collect();
    // The job's own names must mean its own pods alone, or its tasks could join another job's.
    let others = neighbours.iter().filter(|pod| !nodes.contains(&pod.host));
    let others: String = others.map(|Neighbour { host, address }| format!("{address}\t{host}\n")).collect();
    write_file(&paths.shared("hosts"), format!("{LOCAL_HOSTS}{lines}{others}"), 0o644)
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
    for gid in BTreeSet::from_iter(groups.iter().map(|group| group.gid).filter(|gid| gid != primary)) {
        text += &format!("{}:x:{gid}:{user}\n", name_of(gid).map_or_else(|| format!("group{gid}"), String::from));
    }
    text + &format!("root:x:0:\nnobody:x:{NOBODY}:\n")
}
