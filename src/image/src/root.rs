//! Puts a container's root together, in a mount namespace of its own, and makes it the process's.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result};
use hpcq_protocol::container::{Bind, Order};
use hpcq_types::bytes;
use rustix::fs::CWD;
use rustix::mount::{MountFlags, MoveMountFlags, UnmountFlags, mount, mount_bind_recursive, move_mount, unmount};
use rustix::process::pivot_root;

use crate::store::Image;
use crate::{drivers, fake_root, mounts};

/// What every container shares with its pod, as far as the pod has it. MPI libraries meet in `/tmp` and `/dev/shm`.
const OF_POD: [&str; 8] =
    ["/dev", "/proc", "/sys", "/tmp", "/.hpcq", "/etc/hosts", "/etc/resolv.conf", "/var/run/secrets/kubernetes.io"];

/// What is laid over the image, to take the container's changes.
pub enum Layers {
    New {
        changes: PathBuf,
    },
    /// The overlay of a step that runs in the same container.
    Running(OwnedFd),
    None,
}

/// `marker` is a file, and the path to show it at.
pub fn build(order: &Order, image: &Image, layers: Layers, root: &Path, marker: (&Path, &Path)) -> Result<()> {
    // Before the table of mounts has the new root in it.
    let drivers = drivers::find();
    mount_image(image, layers, root).context("cannot mount the image")?;
    let show = |source: &Path, path: &Path| {
        mounts::bind(source, root, path).with_context(|| format!("cannot mount {} in the container", source.display()))
    };
    let keep_unchanged = || match order.container.read_only {
        Some(true) => mounts::set_read_only(root, true).context("cannot make the container read-only"),
        _ => Ok(()),
    };
    if let Image::Tree { .. } = image {
        for file in ["/etc/passwd", "/etc/group"].map(Path::new) {
            if add_own_entries(root, file).is_err() && file.exists() {
                show(file, file)?;
            }
        }
        if order.container.remap_root == Some(true) {
            fake_root::tell_apt(root);
        }
        let of_pod = OF_POD
            .into_iter()
            .map(PathBuf::from)
            .chain(order.store.parent().filter(|shared| !shared.starts_with("/.hpcq")).map(Path::to_owned));
        for path in of_pod.chain(volumes(order, root)).filter(|path| path.exists()) {
            show(&path, &path)?;
        }
        for (source, path) in drivers {
            show(&source, &path)?;
        }
        // If it is not mounted, it is empty.
        mounts::make_place(root, &bytes::to_path(&order.home), true).context("cannot make the home directory")?;
    } else {
        if Path::new("/tmp").exists() {
            show(Path::new("/tmp"), Path::new("/tmp"))?;
        }
        // Now as well, so that it holds for what is mounted again to make room for a mount.
        keep_unchanged()?;
    }
    for bind in &order.container.mounts {
        let source = bind.source.as_deref().unwrap_or("tmpfs");
        add(bind, root).with_context(|| format!("--container-mounts: cannot mount {source} at {}", bind.mount_path))?;
    }
    show(marker.0, marker.1)?;
    if let Some(directory) = &order.container.working_dir {
        // As in Docker, it is made if it is missing. If that fails, so does entering it.
        let _ = mounts::resolve(root, &bytes::to_path(directory)).and_then(fs::create_dir_all);
    }
    keep_unchanged()?;
    switch_to(root).context("cannot change to the container's root")
}

fn mount_image(image: &Image, layers: Layers, root: &Path) -> io::Result<()> {
    let Image::Tree { root: tree, is_unpacked, .. } = image else { return Ok(mount_bind_recursive("/", root)?) };
    match layers {
        Layers::Running(overlay) => {
            move_mount(overlay, "", CWD, root, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
            mounts::set_read_only(root, false)
        }
        Layers::New { changes } if overlay(tree, &changes, root).is_ok() => Ok(()),
        // Linux before 5.11 lets no user mount an overlay. Then changes go to the unpacked image itself.
        Layers::New { .. } | Layers::None => {
            mount_bind_recursive(tree, root)?;
            if *is_unpacked { Ok(()) } else { mounts::set_read_only(root, true) }
        }
    }
}

fn overlay(tree: &Path, changes: &Path, root: &Path) -> io::Result<()> {
    let open = |name| fs::create_dir_all(changes.join(name)).and_then(|()| File::open(changes.join(name)));
    let directories = [File::open(tree)?, open("upper")?, open("work")?];
    let [lower, upper, work] = directories.each_ref().map(|directory| mounts::path_of(directory).display().to_string());
    let options = CString::new(format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr"))?;
    Ok(mount("overlay", root, "overlay", MountFlags::empty(), options.as_c_str())?)
}

/// Puts the pod's entries, which name the user and their groups, before the image's, which its packages may need.
fn add_own_entries(root: &Path, file: &Path) -> io::Result<()> {
    let (path, of_pod) = (mounts::resolve(root, file)?, fs::read_to_string(file)?);
    let of_image = fs::read_to_string(&path)?;
    let name = |line: &str| line.split(':').next().map(str::to_owned);
    let new = of_pod.lines().filter(|own| of_image.lines().all(|line| name(line) != name(own)));
    fs::write(path, new.chain(of_image.lines()).flat_map(|line| [line, "\n"]).collect::<String>())
}

/// The home, and each of the job's volumes that would hide none of the image's files.
fn volumes(order: &Order, root: &Path) -> Vec<PathBuf> {
    let (home, mounts_home) = (bytes::to_path(&order.home), order.container.mount_home != Some(false));
    let is_taken = |path: &Path| {
        mounts::resolve(root, path).and_then(fs::read_dir).is_ok_and(|entries| {
            // An earlier step of a named container has left the places of its own mounts.
            entries.flatten().any(|entry| fs::read_dir(entry.path()).map_or(true, |mut it| it.next().is_some()))
        })
    };
    let is_shown = |path: &PathBuf| if home.starts_with(path) { mounts_home } else { !is_taken(path) };
    let mut volumes = Vec::from_iter(order.volumes.iter().map(bytes::to_path).chain([home.clone()]).filter(is_shown));
    volumes.sort();
    // Each brings along those below it.
    volumes.dedup_by(|later, earlier| later.starts_with(earlier));
    volumes
}

fn add(bind: &Bind, root: &Path) -> io::Result<()> {
    let path = bytes::to_path(&bind.mount_path);
    let target = match &bind.source {
        Some(source) => mounts::bind(&bytes::to_path(source), root, &path)?,
        None => mounts::make_place(root, &path, true).and_then(|it| mounts::in_memory(&it, c"").map(|()| it))?,
    };
    if bind.read_only { mounts::set_all_read_only(&target) } else { Ok(()) }
}

/// With `chroot` the task could make no further user namespace, as Apptainer does.
fn switch_to(root: &Path) -> io::Result<()> {
    env::set_current_dir(root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    env::set_current_dir("/")
}
