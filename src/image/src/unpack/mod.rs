//! Unpacks an image into a directory.
//!
//! A child process does that, with the directory for its root. So no path or link in an image can lead out of it.

mod copy;
mod layers;
mod sif;
mod squashfs;

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, chroot};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use serde::{Deserialize, Serialize};

use crate::description::Description;
use crate::{namespaces, registry};

pub const SUBCOMMAND: &str = "unpack";

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    /// A SquashFS or SIF file. One that the job has made anew is another image.
    File {
        path: PathBuf,
        changed: (i64, i64),
    },
    Registry {
        image: String,
        pull_secrets: PathBuf,
        home: PathBuf,
    },
    /// The files of the pod's own image.
    Pod,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    source: Source,
    root: PathBuf,
}

impl Source {
    pub fn file(path: &Path) -> Result<Self> {
        let cause = || format!("cannot open the image {}, which must be on one of the job's mounts", path.display());
        let file = fs::metadata(path).with_context(cause)?;
        anyhow::ensure!(file.is_file(), "the image {} is neither a file nor a directory", path.display());
        Ok(Self::File { path: path.into(), changed: (file.mtime(), file.mtime_nsec()) })
    }
}

/// Returns the image's description, unless its own files hold that.
pub fn in_a_child(source: Source, root: &Path) -> Result<Option<Description>> {
    let work = serde_json::to_string(&Work { source, root: root.into() })?;
    let mut child = Command::new("/proc/self/exe");
    let output = child.args([SUBCOMMAND, &work]).stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
    match serde_json::from_slice::<Result<_, String>>(&output.stdout) {
        Ok(outcome) => outcome.map_err(anyhow::Error::msg),
        Err(_) => bail!("unpacking the image ended with {}", output.status),
    }
}

/// The child.
pub fn run(work: &Work) -> Result<()> {
    let outcome = unpack(work).map_err(|error| format!("{error:#}"));
    Ok(io::stdout().write_all(&serde_json::to_vec(&outcome)?)?)
}

fn unpack(Work { source, root }: &Work) -> Result<Option<Description>> {
    // That also lets it write in a directory that the image has made read-only.
    namespaces::new_users(false)?;
    rustix::process::umask(Mode::from_raw_mode(0o022));
    layers::remove(root)
        .and_then(|()| fs::create_dir_all(root))
        .with_context(|| format!("cannot make {}", root.display()))?;
    let confine = || chroot(root).and_then(|()| env::set_current_dir("/"));
    match source {
        Source::Pod => copy::pod(root).context("cannot copy the job's image").map(|()| Some(Description::default())),
        Source::File { path, .. } => {
            let file = File::open(path).with_context(|| format!("cannot open the image {}", path.display()))?;
            confine()?;
            let unpacked = sif::offset_of_root(&file).and_then(|offset| squashfs::unpack(file, offset));
            unpacked.with_context(|| format!("cannot unpack {}", path.display())).map(|()| None)
        }
        Source::Registry { image, pull_secrets, home } => {
            let _ = writeln!(io::stderr(), "hpcq: pulling {image}");
            let pulled = registry::pull(image, pull_secrets, home, root);
            let (description, layers) = pulled.with_context(|| format!("cannot pull {image}"))?;
            confine()?;
            layers.into_iter().try_for_each(layers::apply).with_context(|| format!("cannot unpack {image}"))?;
            Ok(Some(description))
        }
    }
}
