//! Why a site's files cannot be read.

use std::io;
use std::path::PathBuf;

use hpcq_api::Invalid;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct SiteError {
    pub file: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{object}: {invalid}")]
    Object { object: String, invalid: Invalid },
    #[error("no manifest here has a Partition; a site needs at least one")]
    NoPartition,
}
