//! The cluster-wide settings file, reloaded when it changes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use hpcq_api::Settings;
use tokio::sync::watch;
use tracing::{error, info};

use crate::Error;

/// The kubelet swaps a ConfigMap's files through symbolic links, which polling follows more simply than inotify.
const POLL_EVERY: Duration = Duration::from_secs(2);

pub fn read(path: &Path) -> Result<Settings, Error> {
    let problem = |cause: String| Error::Settings { path: path.into(), cause };
    let text = std::fs::read_to_string(path).map_err(|error| problem(error.to_string()))?;
    Settings::from_yaml(&text).map_err(|invalid| problem(invalid.to_string()))
}

pub async fn follow(path: PathBuf, settings: watch::Sender<Settings>) {
    let mut last_problem = None;
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        let read = read(&path).map_err(|problem| problem.to_string());
        match &read {
            Ok(new) if *new != *settings.borrow() => {
                info!("the settings have changed");
                settings.send_replace(new.clone());
            }
            Err(problem) if last_problem.as_ref() != Some(problem) => {
                error!("{problem}; keeping the settings in force")
            }
            _ => {}
        }
        last_problem = read.err();
    }
}
