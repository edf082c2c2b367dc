//! Leader election.
//!
//! Every change to the Lease is conditional on its version, and a holder trusts it for a shorter time than others
//! wait. So a leader that was frozen or cut off knows from its own clock that it must not write.

use std::time::Duration;

use hpcq_api::heartbeat::Heartbeat;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use crate::clock;

const NAME: &str = "hpcq-controller";
const DURATION_SECONDS: u16 = 15;
const TRUSTED_FOR: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);

/// The time until which this replica may write. Each renewal of the Lease moves it on.
#[derive(Clone)]
pub struct LeaseDeadline(watch::Sender<Instant>);

impl LeaseDeadline {
    pub fn holds(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }
}

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    /// The Lease's version and when we first saw it. Expiry is timed from here, so clocks need not agree.
    seen: Option<(Option<String>, Instant)>,
}

impl Election {
    pub fn new(client: Client, identity: String) -> Self {
        Self { leases: Api::default_namespaced(client), identity, seen: None }
    }

    /// Waits until this replica leads, calling `reached` whenever the API server has answered.
    pub async fn win(&mut self, reached: impl Fn()) -> LeaseDeadline {
        loop {
            let asked = Instant::now();
            if let Some(is_held) = self.try_to_hold().await {
                reached();
                if is_held {
                    return LeaseDeadline(watch::Sender::new(asked + TRUSTED_FOR));
                }
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Renews the Lease again and again, and returns when it is lost.
    pub async fn keep(&mut self, deadline: &LeaseDeadline) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            let (asked, end) = (Instant::now(), *deadline.0.borrow());
            match tokio::time::timeout_at(end, self.try_to_hold()).await {
                // A write may have been skipped since the deadline passed, so a late renewal does not count.
                _ if !deadline.holds() => return,
                Ok(Some(true)) => {
                    deadline.0.send_replace(asked + TRUSTED_FOR);
                    pause = RENEW_EVERY;
                }
                Ok(None) => pause = RETRY_EVERY,
                Ok(Some(false)) | Err(_) => return,
            }
        }
    }

    /// Lets a standby take over at once.
    pub async fn resign(&self) {
        let release = async {
            match self.release().await {
                // Our last renewal may still have been on its way.
                Err(kube::Error::Api(status)) if status.code == 409 => self.release().await,
                outcome => outcome,
            }
        };
        if !matches!(timeout(REQUEST_TIMEOUT, release).await, Ok(Ok(()))) {
            warn!("could not release the lease; it will expire");
        }
    }

    async fn release(&self) -> kube::Result<()> {
        let mut lease = self.leases.get(NAME).await?;
        if let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_holder(spec)) {
            spec.holder_identity = None;
            self.leases.replace(NAME, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }

    fn is_holder(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    /// Whether we hold the Lease; `None` if that is unknown.
    async fn try_to_hold(&mut self) -> Option<bool> {
        match timeout(REQUEST_TIMEOUT, self.take_or_renew()).await {
            Ok(Ok(held)) => return Some(held),
            Ok(Err(error)) => warn!(%error, "could not update the lease"),
            Err(_) => warn!("the API server did not answer a lease request in time"),
        }
        None
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let mut lease = self.leases.get_opt(NAME).await?.unwrap_or_default();
        lease.metadata.name = Some(NAME.into());
        let version = lease.metadata.resource_version.clone();
        let since = self.seen.take().filter(|(seen, _)| *seen == version).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((version, since));

        let now = MicroTime(jiff::Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        if !self.is_holder(spec) {
            let taken = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            if taken && since.elapsed() < Duration::from_secs(DURATION_SECONDS.into()) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        spec.renew_time = Some(now);
        let (parameters, sent) = (PostParams::default(), clock::now());
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(NAME, &parameters, &lease).await?,
            None => self.leases.create(&parameters, &lease).await?,
        };
        if let Some(heartbeat) = Heartbeat::of(&written) {
            clock::compare(heartbeat.at, sent, clock::now());
        }
        Ok(true)
    }
}
