//! Copies the pod's own image, whose files belong to the node's root, so that the user has one to change.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::mounts;

/// It leaves out what is mounted, and what the user may not read.
pub fn pod(root: &Path) -> io::Result<()> {
    let mut left_out = mounts::all();
    // The mounts over these hide the image's own.
    left_out.retain(|place| !["/", "/etc/passwd", "/etc/group"].iter().any(|kept| place == Path::new(kept)));
    left_out.push("/tmp".into());
    let entries = WalkDir::new("/").min_depth(1).into_iter();
    let mut linked: HashMap<_, PathBuf> = HashMap::new();
    for entry in entries.filter_entry(|entry| left_out.iter().all(|place| place != entry.path())).flatten() {
        let (source, kind) = (entry.path(), entry.file_type());
        let target = root.join(source.strip_prefix("/").unwrap_or(source));
        if kind.is_dir() {
            fs::create_dir(target)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(source)?, target)?;
        } else if kind.is_file()
            && let Ok(mut file) = File::open(source)
        {
            let found = file.metadata()?;
            if let Some(first) = linked.get(&(found.dev(), found.ino())) {
                fs::hard_link(first, target)?;
                continue;
            }
            let mut copy = File::create_new(&target)?;
            io::copy(&mut file, &mut copy)?;
            copy.set_permissions(found.permissions())?;
            copy.set_modified(found.modified()?)?;
            linked.extend((found.nlink() > 1).then_some(((found.dev(), found.ino()), target)));
        }
    }
    Ok(())
}
