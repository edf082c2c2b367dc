//! What the kubelet's probes ask.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

const SILENCE_ALLOWED: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Signs>>);

#[derive(Default)]
struct Signs {
    reached_api_server: bool,
    /// The scheduler's last cycle; `None` on a standby.
    beat: Option<Instant>,
}

impl Health {
    fn with<T>(&self, action: impl FnOnce(&mut Signs) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn stand_by(&self) {
        self.with(|signs| *signs = Signs { reached_api_server: true, beat: None });
    }

    pub fn beat(&self) {
        self.with(|signs| signs.beat = Some(Instant::now()));
    }

    /// A restart mends only a stuck scheduler, so an API server that is down does not count.
    pub fn is_alive(&self) -> bool {
        self.with(|signs| signs.beat.is_none_or(|beat| beat.elapsed() < SILENCE_ALLOWED))
    }

    pub fn is_ready(&self) -> bool {
        self.with(|signs| signs.reached_api_server)
    }
}
