//! Cluster-wide policy.

use serde::{Deserialize, Serialize};

use crate::{Licenses, Name, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub order: Order,
    pub weights: Weights,
    /// The wait at which the age factor is full.
    pub max_age: Seconds,
    /// A job that has waited this long goes ahead of weighted priority, in order of arrival.
    pub starvation_age: Seconds,
    /// Under [`Order::ShortFirst`], the oldest job for some nodes goes first once it has waited this long.
    pub seniority_age: Seconds,
    /// How fast usage fades from fair share. Zero is never.
    pub half_life: Seconds,
    /// How many waiting tasks get a booked start that backfill must not delay. 1 is EASY backfill.
    pub reservation_depth: u32,
    /// How many tasks a cycle may try in vain to place.
    pub backfill_depth: u32,
    /// Between TERM and KILL.
    pub kill_grace: Seconds,
    /// How long past its end an attempt is waited for. After that it is stuck, and nothing is planned on its resources.
    pub stuck_after: Seconds,
    /// Node labels that name the parts of the network, widest first.
    pub topology_labels: Vec<Name>,
    /// The longest that a job waits for the locality that it prefers.
    pub locality_wait: Seconds,
    /// Whether jobs that [`Order::ShortFirst`] does not book during its pass still get an estimated start. The
    /// simulator turns it off, since nobody reads them there.
    pub estimates: bool,
    /// How many of each licence the cluster has.
    pub licenses: Licenses,
}

/// The order within a tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Order {
    /// As `Priority`, with a weight that favours short jobs, and with few bookings for backfill to respect.
    #[default]
    ShortFirst,
    /// Monthly quota, then very long waits, then weighted priority.
    Priority,
    Arrival,
}

/// The most that each part adds to a job's priority. The queue API sends this as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Weights {
    pub age: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub fair_share: u32,
    /// For what is left of a linearized budget's monthly quota.
    pub quota: u32,
    /// Only under [`Order::ShortFirst`].
    pub brevity: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            order: Order::default(),
            weights: Weights {
                age: 1000,
                size: 0,
                partition: 1000,
                qos: 10_000,
                fair_share: 1000,
                quota: 1000,
                brevity: 16_000,
            },
            max_age: Seconds(7 * 86_400),
            starvation_age: Seconds(7 * 86_400),
            seniority_age: Seconds(36 * 3600),
            half_life: Seconds(7 * 86_400),
            reservation_depth: 100,
            backfill_depth: 5000,
            kill_grace: Seconds(30),
            stuck_after: Seconds(120),
            topology_labels: Vec::new(),
            locality_wait: Seconds(4 * 3600),
            estimates: true,
            licenses: Licenses::new(),
        }
    }
}

impl Settings {
    /// First come, first served, with backfill behind one reservation.
    pub fn easy(self) -> Self {
        Self { order: Order::Arrival, reservation_depth: 1, backfill_depth: u32::MAX, ..self }
    }
}
