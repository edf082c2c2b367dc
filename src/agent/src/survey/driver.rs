//! The files of NVIDIA's driver on the node.

use std::path::{Path, PathBuf};

use crate::host::Host;

/// Where NVIDIA's GPU operator puts a driver, and where the node's own packages do.
const ROOTS: [&str; 2] = ["/run/nvidia/driver", "/"];
const LIBRARY_DIRECTORIES: [&str; 5] =
    ["usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/powerpc64le-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib"];
const NVML: &str = "libnvidia-ml.so.1";
const CUDA: &str = "libcuda.so.1";
/// What CUDA, OpenCL, video codecs and monitoring load. They must match the kernel's module, so no image has them.
const LIBRARIES: [&str; 15] = [
    "libcuda",
    "libcudadebugger",
    "libnvcuvid",
    "libnvidia-allocator",
    "libnvidia-cfg",
    "libnvidia-compiler",
    "libnvidia-encode",
    "libnvidia-fatbinaryloader",
    "libnvidia-gpucomp",
    "libnvidia-ml",
    "libnvidia-nvvm",
    "libnvidia-nvvm70",
    "libnvidia-opencl",
    "libnvidia-opticalflow",
    "libnvidia-ptxjitcompiler",
];
const PROGRAMS: [&str; 3] = ["nvidia-smi", "nvidia-cuda-mps-control", "nvidia-cuda-mps-server"];

/// A file's name, and where the node has it.
pub type File = (String, PathBuf);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    root: &'static Path,
    directory: PathBuf,
    /// The path of CUDA or NVML. It has the driver's version in its name, so after an upgrade two `Driver`s differ.
    main_library: PathBuf,
}

impl Driver {
    pub fn find(host: &Host) -> Option<Self> {
        let mut places = ROOTS.iter().flat_map(|root| LIBRARY_DIRECTORIES.map(|each| (Path::new(*root), each)));
        places.find_map(|(root, directory)| {
            let directory = Path::new("/").join(directory);
            let main_library = [CUDA, NVML].iter().find_map(|name| resolve(host, root, &directory.join(name)))?;
            Some(Self { root, directory, main_library })
        })
    }

    pub fn nvml(&self, host: &Host) -> Option<PathBuf> {
        resolve(host, self.root, &self.directory.join(NVML))
    }

    pub fn libraries(&self, host: &Host) -> Vec<File> {
        let names = resolve(host, self.root, &self.directory).map(|directory| host.names(directory));
        let wanted = |name: &String| name.split_once(".so").is_some_and(|(stem, _)| LIBRARIES.contains(&stem));
        self.files(host, &self.directory, names.into_iter().flatten().filter(wanted))
    }

    pub fn programs(&self, host: &Host) -> Vec<File> {
        self.files(host, Path::new("/usr/bin"), PROGRAMS.into_iter().map(str::to_owned))
    }

    fn files(&self, host: &Host, directory: &Path, names: impl Iterator<Item = String>) -> Vec<File> {
        names.filter_map(|name| resolve(host, self.root, &directory.join(&name)).map(|path| (name, path))).collect()
    }
}

pub fn device_file(host: &Host, name: &str) -> Option<File> {
    let path = ROOTS.iter().rev().find_map(|root| host.resolve(Path::new(root).join("dev").join(name)))?;
    Some((name.to_owned(), path))
}

/// Follows the symbolic links in a path as if the driver's root were `/`.
fn resolve(host: &Host, root: &Path, path: &Path) -> Option<PathBuf> {
    let resolved = Host { root: host.path(root) }.resolve(path)?;
    Some(root.join(resolved.strip_prefix("/").ok()?))
}
