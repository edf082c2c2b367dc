//! What an import reads.

use std::path::{Path, PathBuf};

/// The most that one file may hold, and the most that all of a configuration's includes may.
pub const MAX_BYTES: usize = 64 << 20;

/// Gives a file's text, or why not.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Result<String, String>;

/// The files to import, and the choices of the command line.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub slurm_conf: PathBuf,
    pub gres_conf: Option<PathBuf>,
    pub topology_conf: Option<PathBuf>,
    /// sacctmgr's dumps, commands and tables of QOSes.
    pub accounting: Vec<PathBuf>,
    /// The default image of every partition.
    pub image: Option<String>,
    /// Partitions choose their nodes by a label of their own, not by name.
    pub by_label: bool,
}
