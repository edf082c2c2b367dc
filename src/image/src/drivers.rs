//! The GPU driver's files. A device plugin mounts them in the pod, since they must match the node's kernel.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::mounts;

/// Where a container gets them. The second of each is where GKE's plugin mounts the whole driver.
pub const LIBRARIES: [&str; 2] = ["/.driver/lib", "/usr/local/nvidia/lib64"];
pub const PROGRAMS: [&str; 2] = ["/.driver/bin", "/usr/local/nvidia/bin"];
const WHOLE_DRIVER: &str = "/usr/local/nvidia";

/// Each file of the pod, with its path in a container.
pub fn find() -> Vec<(PathBuf, PathBuf)> {
    let mut found = BTreeMap::new();
    for place in mounts::all() {
        if place == Path::new(WHOLE_DRIVER) {
            found.insert(place.clone(), place);
        } else if let Some(directory) = directory_for(&place).filter(|_| place.is_file()) {
            // NVIDIA's runtime mounts libcuda.so.550.54, and links the names that programs ask for to it.
            let beside = place.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
            let links = beside.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            let names = links.filter(|link| link.path().canonicalize().is_ok_and(|target| target == place));
            let names = names.map(|link| link.file_name()).chain(place.file_name().map(Into::into));
            found.extend(names.map(|name| (Path::new(directory).join(name), place.clone())));
        }
    }
    found.into_iter().map(|(path, source)| (source, path)).collect()
}

fn directory_for(file: &Path) -> Option<&'static str> {
    let (name, parent) = (file.file_name()?.to_str()?, file.parent()?);
    let is_32_bit = parent.iter().any(|part| part == "lib32" || part == "i386-linux-gnu");
    let is_nvidias = name.starts_with("libcuda") || name.starts_with("libnv") || name.contains("nvidia");
    match is_nvidias && !is_32_bit {
        true if name.starts_with("lib") && name.contains(".so") => Some(LIBRARIES[0]),
        true if parent.ends_with("bin") => Some(PROGRAMS[0]),
        _ => None,
    }
}
