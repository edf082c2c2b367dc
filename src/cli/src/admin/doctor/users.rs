//! Users: namespaces that have the user label or role, or that an Account lists.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use hpcq_api::provision::{OUTDATED, PROVIDED_LABEL};
use hpcq_api::users::USER_ROLE;
use hpcq_api::{Identity, identity};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, ResourceQuota};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::ResourceExt;

use super::findings::Findings;
use super::rights;
use crate::admin::claims::Site;
use crate::admin::cluster::Cluster;
use crate::admin::user::manifests::USER_LABEL;

const ADD_A_HOME: &str = "add a mount to the chart's value settings.environment.mounts, such as \
    {name: home, mountPath: \"/home/{user}\", provision: {hostPath: \"/gpfs/home/{user}\"}}";

/// What the cluster has for its users. The sets hold namespaces.
struct Users {
    site: Site,
    with_account: BTreeSet<String>,
    with_role: BTreeSet<String>,
    with_network_policy: BTreeSet<String>,
    /// Every claim, by namespace and name.
    claims: BTreeMap<(String, String), PersistentVolumeClaim>,
}

/// Whether what a job leaves in its home outlives it.
pub async fn homes(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let site = Site::read(cluster, cluster.settings().await?.unwrap_or_default().environment).await?;
    let members = site.members();
    let mut users = cluster.list::<Namespace>().await?;
    users.retain(|user| members.contains(&user.name_any()));
    // A wrong identity is another check's finding.
    let is_homeless = |name: &str, annotations: &BTreeMap<String, String>| {
        Identity::read(name, annotations).is_ok_and(|identity| !site.gives_lasting_home(name, &identity))
    };
    let homeless = users.iter().filter(|user| is_homeless(&user.name_any(), user.annotations()));
    let mut names = homeless.map(Namespace::name_any).sorted().join(", ");
    if users.is_empty() && is_homeless("user", &BTreeMap::new()) {
        names = "any user".into();
    }
    if !names.is_empty() {
        let message = format!("no volume holds the home of {names}, so what jobs write there is lost when they end");
        findings.error(message, ADD_A_HOME);
    }
    Ok(())
}

pub async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let site = Site::read(cluster, cluster.settings().await?.unwrap_or_default().environment).await?;
    let mut bindings = cluster.list::<RoleBinding>().await?;
    bindings.retain(|binding| serde_json::json!(binding.role_ref)["name"] == USER_ROLE);
    let keyed = |claim: PersistentVolumeClaim| ((claim.namespace().unwrap_or_default(), claim.name_any()), claim);
    let users = Users {
        with_account: site.members(),
        with_role: bindings.iter().filter_map(RoleBinding::namespace).collect(),
        with_network_policy: cluster.list().await?.iter().filter_map(NetworkPolicy::namespace).collect(),
        claims: cluster.list().await?.into_iter().map(keyed).collect(),
        site,
    };

    let namespaces = cluster.list::<Namespace>().await?;
    for name in users.with_account.difference(&namespaces.iter().map(Namespace::name_any).collect()) {
        let remedy = format!("run `hpcq user add {name}`, or take it off the Account");
        findings.warn(format!("an Account lists the namespace {name}, which does not exist"), remedy);
    }
    let mut logins = BTreeMap::<u32, BTreeSet<String>>::new();
    for namespace in namespaces.iter().filter(|namespace| users.includes(namespace)) {
        let name = namespace.name_any();
        match Identity::read(&name, namespace.annotations()) {
            Ok(identity) => {
                users.check(namespace, &identity, findings);
                logins.entry(identity.uid).or_default().insert(identity.login);
            }
            Err(invalid) => {
                findings.error(format!("{name} cannot run jobs: {invalid}"), format!("kubectl edit namespace {name}"));
            }
        }
    }
    for ((namespace, name), claim) in
        users.claims.iter().filter(|(_, claim)| claim.labels().contains_key(PROVIDED_LABEL))
    {
        if let Some(reason) = claim.annotations().get(OUTDATED) {
            let (cause, remedy) = reason.rsplit_once("; ").unwrap_or((reason, "remove that obstacle"));
            findings.warn(format!("the claim {namespace}/{name} is outdated: {cause}"), remedy);
        }
    }
    for quota in cluster.list::<ResourceQuota>().await? {
        let (namespace, name) = (quota.namespace().unwrap_or_default(), quota.name_any());
        let hard = quota.spec.and_then(|spec| spec.hard).unwrap_or_default();
        let counts_secrets = hard.contains_key("secrets") || hard.contains_key("count/secrets");
        if counts_secrets && users.with_account.contains(&namespace) {
            let message = format!(
                "the quota {namespace}/{name} counts Secrets, and so limits how many different jobs sbatch can submit"
            );
            findings.warn(message, "take secrets out of it; hpcq limits each user's Secrets itself");
        }
    }
    for (uid, logins) in logins.into_iter().filter(|(_, logins)| logins.len() > 1) {
        let message = format!("{} share uid {uid}, and so each other's files", logins.iter().join(", "));
        findings.warn(message, "give each a uid with `hpcq user add NAME --uid UID`");
    }
    rights::check(cluster, findings, &bindings).await
}

impl Users {
    fn includes(&self, namespace: &Namespace) -> bool {
        let name = namespace.name_any();
        let is_listed = self.with_account.contains(&name) || self.with_role.contains(&name);
        namespace.metadata.deletion_timestamp.is_none() && (is_listed || namespace.labels().contains_key(USER_LABEL))
    }

    fn check(&self, namespace: &Namespace, identity: &Identity, findings: &mut Findings) {
        let (name, login) = (namespace.name_any(), &identity.login);
        let option = if *login == name { String::new() } else { format!(" -n {name}") };
        let add = format!("hpcq user add {login}{option}");
        if !self.with_account.contains(&name) {
            findings.warn(format!("no Account lists {name}, so its jobs wait"), format!("{add} --account ACCOUNT"));
        }
        let security = namespace.labels().get("pod-security.kubernetes.io/enforce");
        let parts = [
            (self.with_role.contains(&name), "binding to the role hpcq-user"),
            (namespace.annotations().contains_key(identity::UID), "uid of its own"),
            (security.is_some_and(|level| level == "restricted"), "restricted Pod Security level"),
            (self.with_network_policy.contains(&name), "network policy"),
        ];
        let lacking = parts.into_iter().filter(|(present, _)| !present).map(|(_, part)| part).join(", no ");
        if !lacking.is_empty() {
            findings.warn(format!("{name} has no {lacking}"), &add);
        }

        let needed = match self.site.claims(&name, identity) {
            Ok(needed) => needed,
            Err(error) => return findings.error(format!("{name}: {error:#}"), "correct that environment's mounts"),
        };
        for (claim, need) in needed {
            let subject = format!("the claim {name}/{claim}, which {} mounts,", need.declared_by);
            let found = self.claims.get(&(name.clone(), claim.clone()));
            if found.is_none() && !need.is_made_on_demand {
                let by_hand = format!("create it, or give the mount a provision and run `{add}`");
                findings.error(format!("{subject} is missing"), if need.provision.is_some() { &add } else { &by_hand });
            } else if found.and_then(|found| found.status.as_ref()?.phase.as_deref()) == Some("Lost") {
                findings.error(format!("{subject} has lost its volume"), format!("delete the claim, then run `{add}`"));
            } else if found.is_some_and(|found| !found.labels().contains_key(PROVIDED_LABEL)) {
                let label = format!("kubectl label pvc {claim} -n {name} {PROVIDED_LABEL}=true");
                let remedy = format!("if it is as it should be: {label}");
                findings.warn(format!("{subject} can be replaced by its user"), remedy);
            }
        }
    }
}
