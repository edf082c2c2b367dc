//! Makes and joins namespaces. In a user namespace the process has every capability over what is made there, until it
//! becomes another program.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

/// The user is the only one in it, under their own ids or as root.
pub fn new_users(as_root: bool) -> Result<()> {
    let map = |id: u32| format!("{} {id} 1", if as_root { 0 } else { id });
    let files =
        [("uid_map", map(geteuid().as_raw())), ("setgroups", "deny".into()), ("gid_map", map(getegid().as_raw()))];
    unshare(UnshareFlags::NEWUSER)
        .and_then(|()| files.iter().try_for_each(|(name, text)| fs::write(format!("/proc/self/{name}"), text)))
        .context("this node does not let jobs make a user namespace; an administrator finds why with hpcq doctor")
}

/// Returns it, for coming back.
pub fn new_mounts() -> Result<File> {
    unshare(UnshareFlags::NEWNS)
        .and_then(|()| Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?))
        .and_then(|()| File::open("/proc/self/ns/mnt"))
        .context("this node does not let jobs mount; an administrator should look at its AppArmor or SELinux rules")
}

/// MPI's single-copy transfers work only between the processes of one user namespace.
pub fn join_users(namespace: &File) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User)).context("cannot join the container")
}

/// Its root becomes the process's root and working directory.
pub fn join_mounts(namespace: &File) -> Result<()> {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount)).context("cannot join the container")
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is in splitting the table of open files, which no caller asks for.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}
