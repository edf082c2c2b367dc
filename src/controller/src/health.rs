//! What the kubelet's probes ask.

use std::time::{Duration, Instant};

use tokio::sync::watch;

const SILENCE_ALLOWED: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Health(watch::Sender<Role>);

#[derive(Default, PartialEq)]
enum Role {
    /// It has yet to reach the API server.
    #[default]
    Starting,
    Standby,
    /// With the time of the scheduler's last cycle.
    Leader(Instant),
}

impl Health {
    pub fn stand_by(&self) {
        self.0.send_replace(Role::Standby);
    }

    pub fn beat(&self) {
        self.0.send_replace(Role::Leader(Instant::now()));
    }

    /// A restart mends only a stuck scheduler, so an API server that is down does not count.
    pub fn is_alive(&self) -> bool {
        !matches!(*self.0.borrow(), Role::Leader(last_cycle) if last_cycle.elapsed() >= SILENCE_ALLOWED)
    }

    pub fn is_ready(&self) -> bool {
        *self.0.borrow() != Role::Starting
    }
}
