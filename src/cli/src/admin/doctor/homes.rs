//! Whether what a job leaves in its home outlives it.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::Identity;
use hpcq_client::cluster::list;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::findings::Checks;
use crate::admin::claims::{Site, is_member};

const REMEDY: &str = "add a mount to the chart's value settings.environment.mounts, such as \
    {name: home, mountPath: \"/home/{user}\", provision: {hostPath: \"/gpfs/home/{user}\"}}";

pub async fn check(checks: &mut Checks) -> anyhow::Result<()> {
    let settings = checks.installation.settings(&checks.client).await?.unwrap_or_default();
    let site = Site::read(&checks.client, settings.environment).await?;
    let mut users = list(&Api::<Namespace>::all(checks.client.clone()), "").await?;
    users.retain(|namespace| site.accounts.iter().any(|account| is_member(account, &namespace.name_any())));
    let mut homeless = BTreeSet::new();
    for (name, annotations) in users.iter().map(|user| (user.name_any(), user.annotations())) {
        // A wrong identity is another check's finding.
        if Identity::read(&name, annotations).is_ok_and(|identity| !site.gives_lasting_home(&name, &identity)) {
            homeless.insert(name);
        }
    }
    if users.is_empty() && !site.gives_lasting_home("user", &Identity::read("user", &BTreeMap::new())?) {
        homeless.insert("any user".into());
    }
    if !homeless.is_empty() {
        let names = Vec::from_iter(homeless).join(", ");
        checks.error(
            format!("no volume holds the home of {names}, so what jobs write there is lost when they end"),
            REMEDY,
        );
    }
    Ok(())
}
