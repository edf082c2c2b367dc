//! Mounts, and the places for them in a root that is being put together.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, StatVfsMountFlags, statfs, statvfs};
use rustix::io::Errno;
use rustix::mount::{MountFlags, OpenTreeFlags, mount, mount_bind_recursive, mount_remount, open_tree};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// Where everything in this namespace is mounted.
pub fn all() -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let places = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    places.map(unescape).collect()
}

/// The table has a backslash and three octal digits for a space and a few other bytes.
fn unescape(text: &[u8]) -> PathBuf {
    let mut parts = text.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// Where a path of the new root is for now. A link in an image, such as `/var/run`, leads within that image.
pub fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let backwards = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut resolved, mut rest, mut links) = (root.to_owned(), backwards(path), 0);
    while let Some(part) = rest.pop() {
        match part.to_str() {
            Some("/") => resolved = root.to_owned(),
            Some("..") if resolved != root => drop(resolved.pop()),
            Some("." | "..") => {}
            _ => match fs::read_link(resolved.join(&part)) {
                Ok(_) if links == MOST_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => {
                    links += 1;
                    rest.extend(backwards(&target));
                }
                Err(_) => resolved.push(part),
            },
        }
    }
    Ok(resolved)
}

/// Shows `source`, with what is mounted below it, at `path` in the new root. Returns where that is for now.
pub fn bind(source: &Path, root: &Path, path: &Path) -> io::Result<PathBuf> {
    let target = make_place(root, path, fs::metadata(source)?.is_dir())?;
    mount_bind_recursive(source, &target)?;
    Ok(target)
}

pub fn make_place(root: &Path, path: &Path, is_directory: bool) -> io::Result<PathBuf> {
    let target = resolve(root, path)?;
    let make = || match is_directory {
        true => fs::create_dir_all(&target),
        false => target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&target).map(drop)),
    };
    if !target.exists() && make().is_err() {
        make_writable(target.ancestors().find(|parent| parent.exists()).unwrap_or(root))?;
        make()?;
    }
    Ok(target)
}

/// Covers a directory that cannot be written with one in memory that shows the same entries.
fn make_writable(directory: &Path) -> io::Result<()> {
    let (covered, entries) = (File::open(directory)?, fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?);
    in_memory(directory, c"mode=755")?;
    for entry in entries {
        let (source, target) = (path_of(&covered).join(entry.file_name()), entry.path());
        let kind = fs::symlink_metadata(&source)?;
        if kind.is_symlink() {
            symlink(fs::read_link(source)?, target)?;
        } else {
            if kind.is_dir() { fs::create_dir(&target) } else { File::create(&target).map(drop) }?;
            mount_bind_recursive(source, target)?;
        }
    }
    Ok(())
}

pub fn in_memory(target: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    Ok(mount("tmpfs", target, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options)?)
}

/// A name with nothing in it that a mount's options would have to escape.
pub fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub fn set_read_only(target: &Path, is_read_only: bool) -> io::Result<()> {
    // The kernel refuses a change that would drop one of these.
    let kept = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let present = statvfs(target)?.f_flag;
    let mut flags = MountFlags::from_iter(kept.into_iter().filter(|(flag, _)| present.contains(*flag)).map(|it| it.1));
    flags.set(MountFlags::RDONLY, is_read_only);
    Ok(mount_remount(target, flags | MountFlags::BIND, "")?)
}

/// The same for it and every mount below it that can be reached.
pub fn set_all_read_only(target: &Path) -> io::Result<()> {
    set_read_only(target, true)?;
    let below = all().into_iter().filter(|place| place.starts_with(target) && place.exists());
    // What a later mount has covered is still in the table, though it is no longer at that path.
    below.map(|place| set_read_only(&place, true)).try_for_each(|outcome| match outcome {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    })
}

/// A copy of the mount, without those below it, that can be attached in another namespace.
pub fn copy_if_overlay(path: &Path) -> Option<OwnedFd> {
    statfs(path).ok().filter(|found| found.f_type == libc::OVERLAYFS_SUPER_MAGIC)?;
    open_tree(CWD, path, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC).ok()
}
