//! Writes a backup back. Every write is conditional, as the controller's are, so neither can undo the other's.

use anyhow::{Context, Result, bail};
use hpcq_api::Account;
use hpcq_client::cluster::plain;
use hpcq_controller::store::{self, COUNTER_NAME, Counter, Ledger, Unreadable};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backup::Backup;
use super::merge::{Outcome, merge};
use crate::admin::cluster::{CONTROLLER, Cluster, if_found};
use crate::admin::text::say;

const TRIES: usize = 20;

struct Store {
    objects: Api<ConfigMap>,
    dry_run: bool,
    changed: bool,
}

pub async fn run(cluster: &Cluster, backup: &Backup, dry_run: bool) -> Result<()> {
    let mut store = Store { objects: cluster.own(), dry_run, changed: false };
    let outcome = restore(cluster, backup, &mut store).await;
    if dry_run {
        say("That was a dry run, and nothing has changed.");
    } else if store.changed {
        let advice = "the ledgers are restored, but you must restart the controller yourself";
        restart_leader(cluster).await.context(advice)?;
    }
    outcome
}

async fn restore(cluster: &Cluster, backup: &Backup, store: &mut Store) -> Result<()> {
    let half_life = cluster.settings().await?.unwrap_or_default().planner.half_life;
    let gap = backup.taken.strftime("from %F %T UTC until the loss").to_string();
    for ledger in &backup.ledgers {
        let account = cluster.all::<Account>().get_opt(&ledger.account).await.map_err(plain)?;
        let status = account.and_then(|account| account.status);
        let change = |live: Option<&Ledger>| merge(ledger, live, status.as_ref(), half_life);
        let (stored, outcome) = store.update(&store::ledger_name(&ledger.account), change).await?;
        let remark = match outcome {
            Outcome::Kept => "its ledger holds all that the backup does",
            Outcome::Restored => &format!("restored; any charges {gap} are missing"),
            Outcome::RestoredWithStatus => "restored, with the later charges that the Account's status showed",
            Outcome::Added => &format!("added to the charges since the loss; any {gap} are missing"),
            Outcome::Raised => {
                "its ledger was behind the backup, and each figure is now the higher one; charges since it fell \
                 behind may be missing"
            }
        };
        say(&format!("{}: {:.3} core-hours: {remark}", ledger.account, stored.usage.consumed.core_hours()));
    }
    let highest = |live: Option<&Counter>| {
        let reserved_through = backup.job_ids.reserved_through.max(live.map_or(0, |live| live.reserved_through));
        (Counter { reserved_through }, ())
    };
    let (counter, ()) = store.update(COUNTER_NAME, highest).await?;
    say(&format!("Job ids up to {} are taken.", counter.reserved_through));
    Ok(())
}

impl Store {
    /// `change` gets `None` for an object that is absent or damaged.
    async fn update<Content: Serialize + DeserializeOwned + PartialEq, Remark>(
        &mut self,
        name: &str,
        change: impl Fn(Option<&Content>) -> (Content, Remark),
    ) -> Result<(Content, Remark)> {
        for _ in 0..TRIES {
            let object = self.objects.get_opt(name).await.map_err(plain)?;
            let live = match object.as_ref().map(store::read::<Content>).transpose() {
                Err(newer @ Unreadable::Newer(_)) => bail!("cannot restore ConfigMap {name}: {newer}"),
                read => read.ok().flatten(),
            };
            let (content, remark) = change(live.as_ref());
            // The controller finds its objects by their label.
            let is_labelled = object.as_ref().is_some_and(|object| object.labels().contains_key(store::LABEL));
            if self.dry_run || (live.as_ref() == Some(&content) && is_labelled) {
                return Ok((content, remark));
            }
            if let Some(damaged) = object.as_ref().filter(|_| live.is_none()) {
                self.set_aside(damaged).await?;
            }
            let new = store::object(name, object.as_ref().and_then(ResourceExt::resource_version), &content);
            let written = match object {
                Some(_) => self.objects.replace(name, &PostParams::default(), &new).await,
                None => self.objects.create(&PostParams::default(), &new).await,
            };
            if !matches!(&written, Err(kube::Error::Api(status)) if status.code == 409) {
                written.map_err(plain).with_context(|| format!("cannot write ConfigMap {name}"))?;
                self.changed = true;
                return Ok((content, remark));
            }
        }
        bail!("ConfigMap {name} keeps changing; try again")
    }

    /// Keeps a copy of a damaged object, from which an administrator may still read figures.
    async fn set_aside(&self, damaged: &ConfigMap) -> Result<()> {
        let mut copy = ConfigMap { data: damaged.data.clone(), ..ConfigMap::default() };
        copy.metadata.generate_name = Some("hpcq-damaged-".into());
        let copy = self.objects.create(&PostParams::default(), &copy).await.map_err(plain)?;
        say(&format!("ConfigMap {} was damaged, and is kept as {}.", damaged.name_any(), copy.name_any()));
        Ok(())
    }
}

/// A leader reads the ledgers when it takes over. Jobs run on meanwhile.
async fn restart_leader(cluster: &Cluster) -> Result<()> {
    // The Lease names the leader sooner than its pod's label, which it gets only after it has read the ledgers.
    let lease = cluster.own::<Lease>().get_opt(CONTROLLER).await.map_err(plain)?;
    let holder = lease.and_then(|lease| lease.spec?.holder_identity);
    let Some(name) = holder.filter(|name| !name.is_empty()) else { return Ok(()) };
    match if_found(cluster.own::<Pod>().delete(&name, &DeleteParams::default()).await)? {
        Some(_) => say(&format!("Restarted the leading controller, {name}, so that it reads them.")),
        None => say("If a controller runs outside the chart, restart it so that it reads them."),
    }
    Ok(())
}
