//! The directories that a job works in.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::bail;
use hpcq_protocol::launch::Launch;
use hpcq_types::bytes;
use rustix::fs::Access;
use rustix::process::geteuid;

use crate::error::{self, Result};
use crate::paths::Paths;

/// Makes the user's own directories, and checks who owns them: on a file system that all may write, somebody else could
/// have made one first, or a link in its place.
pub fn make_user_directories(launch: &Launch) -> Result<()> {
    let user = geteuid().as_raw();
    for path in launch.user_directories.iter().map(|path| Path::new(path).components().collect::<PathBuf>()) {
        let owners = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| {
            let link = Some(fs::symlink_metadata(&path)?.uid()).filter(|owner| *owner != 0);
            Ok([link, Some(fs::metadata(&path)?.uid())])
        });
        let owners = owners.map_err(error::file("make the user's directory", &path))?;
        if let Some(owner) = owners.into_iter().flatten().find(|owner| *owner != user) {
            bail!(
                "{} should be this user's own directory, but belongs to uid {owner}; ask an administrator",
                path.display()
            );
        }
    }
    Ok(())
}

/// Fails if a required volume is empty. The kubelet's own entries, which begin with two dots, do not count.
pub fn check_required_volumes(launch: &Launch) -> Result<()> {
    let is_kubelets = |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b"..");
    let is_empty = |path: &str| fs::read_dir(path).is_ok_and(|entries| entries.flatten().all(is_kubelets));
    let empty = launch.required_volumes.iter().find(|volume| is_empty(&volume.path));
    empty.map_or(Ok(()), |volume| bail!("{} does not exist or is empty", volume.what))
}

/// The directory that the job was submitted from, if the pod has it.
pub fn of_submitter(launch: &Launch) -> Option<PathBuf> {
    let directory = bytes::to_path(launch.submitter.as_ref()?.directory.as_ref()?);
    (directory.is_absolute() && check_access(&directory).is_ok()).then_some(directory)
}

/// The job's working directory. One that is relative or not given starts from the first of these that applies: the
/// submitter's directory, a home on a volume, the image's directory, any other home.
pub fn working(launch: &Launch) -> Result<PathBuf> {
    let home = Path::new(&launch.user.home);
    let of_image = env::current_dir().ok().filter(|directory| directory != Path::new("/"));
    let base = of_submitter(launch).or(is_on_volume(launch, home).then(|| home.into())).or(of_image);
    let mut directory = base.unwrap_or(home.into());
    directory.extend(launch.working_directory.iter().map(bytes::to_path));
    check_access(&directory).map_err(error::file("enter the working directory", &directory))?;
    Ok(directory.components().collect())
}

/// Checks that it is a directory and that the user may enter it. Looking up `.` inside it proves both.
pub fn check_access(directory: &Path) -> io::Result<()> {
    fs::metadata(directory.join(".")).map(drop)
}

/// Whether what is written there outlives the pod.
pub fn is_on_volume(launch: &Launch, path: &Path) -> bool {
    launch.volumes.iter().any(|volume| path.starts_with(volume))
}

/// Whether it is on a volume that other machines may have too, even a read-only one.
pub fn is_mounted(launch: &Launch, path: &Path) -> bool {
    launch.mounts.iter().any(|mount| path.starts_with(mount))
}

/// `/tmp`, or a directory in the shared volume if the image's cannot be written.
pub fn temporary(paths: &Paths) -> Result<PathBuf> {
    let usual = paths.path("/tmp");
    if rustix::fs::access(&usual, Access::WRITE_OK | Access::EXEC_OK).is_ok() {
        return Ok(usual);
    }
    let spare = paths.shared("tmp");
    fs::create_dir_all(&spare).map_err(error::file("create", &spare))?;
    Ok(spare)
}
