//! One mount of a job's pods, whether the site grants it or the job asks for it.

use hpcq_api::{JobMount, Provision};

/// Why a job cannot start anywhere: a reason code, and a sentence that says what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocked(pub &'static str, pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub path: String,
    pub source: Source,
    pub sub_path: Option<String>,
    pub read_only: bool,
    /// An administrator declared it.
    pub granted: bool,
    /// How the controller makes its claim, if that is missing.
    pub provision: Option<Provision>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Claim(String),
    Secret(String),
    ConfigMap(String),
    Temporary { bytes: Option<u64> },
}

impl Mount {
    pub(super) fn own(mount: &JobMount) -> Self {
        let source = (mount.claim.clone().map(Source::Claim))
            .or(mount.secret.clone().map(Source::Secret))
            .unwrap_or_else(|| Source::ConfigMap(mount.config_map.clone().unwrap_or_default()));
        let (path, read_only) = (mount.mount_path.trim_end_matches('/').into(), mount.read_only.unwrap_or_default());
        Self { path, source, sub_path: mount.sub_path.clone(), read_only, granted: false, provision: None }
    }

    pub fn claim(&self) -> Option<&str> {
        if let Source::Claim(name) = &self.source { Some(name) } else { None }
    }
}
