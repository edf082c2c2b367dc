mod age;
mod changes;
mod deferral;
mod departures;
mod endings;
mod endurance;
mod faults;
mod history;
mod hooks;
mod release;
mod rules;
mod world;
mod year;

use std::time::Duration;

use hpcq_api::Settings;

use super::{Setup, State};
use crate::events::Events;
use crate::metrics::Metrics;
use crate::outbox::PendingWrite;
use crate::pod::Installation;

impl Setup {
    pub fn for_tests(settings: Settings) -> Self {
        let installation = Installation { launcher_image: "hpcq".into(), ..Installation::default() };
        Self { settings, installation, events: Events::discarded(), metrics: Metrics::new().unwrap(), mailer: None }
    }
}

impl State {
    pub fn take_any_write(&mut self) -> Option<PendingWrite> {
        self.outbox().take().or_else(|| self.take_deferred_status(Duration::ZERO))
    }
}
