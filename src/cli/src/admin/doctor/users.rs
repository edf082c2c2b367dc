//! Users: namespaces that have the user label or role, or that an Account lists.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_api::provision::PROVIDED_LABEL;
use hpcq_api::users::USER_ROLE;
use hpcq_api::{Identity, identity};
use hpcq_client::cluster::list;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolumeClaim, ResourceQuota};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::{Api, ResourceExt};

use super::findings::Checks;
use super::rights;
use crate::admin::claims::Site;
use crate::admin::user::person::USER_LABEL;

struct Surroundings {
    site: Site,
    members: BTreeSet<String>,
    bound: BTreeSet<String>,
    isolated: BTreeSet<String>,
    /// Every claim, by namespace and name.
    claims: BTreeMap<(String, String), PersistentVolumeClaim>,
}

pub async fn check(checks: &mut Checks) -> anyhow::Result<()> {
    let client = checks.client.clone();
    let settings = checks.installation.settings(&client).await?.unwrap_or_default();
    let site = Site::read(&client, settings.environment).await?;
    let mut bindings = list(&Api::<RoleBinding>::all(client.clone()), "").await?;
    bindings.retain(|binding| serde_json::json!(binding.role_ref)["name"] == USER_ROLE);
    let policies = list(&Api::<NetworkPolicy>::all(client.clone()), "").await?;
    let claims = list(&Api::<PersistentVolumeClaim>::all(client.clone()), "").await?;
    let keyed = |claim: PersistentVolumeClaim| ((claim.namespace().unwrap_or_default(), claim.name_any()), claim);
    let around = Surroundings {
        members: site.accounts.iter().flat_map(|account| &account.spec.namespaces).flatten().cloned().collect(),
        bound: bindings.iter().filter_map(ResourceExt::namespace).collect(),
        isolated: policies.iter().filter_map(ResourceExt::namespace).collect(),
        claims: claims.into_iter().map(keyed).collect(),
        site,
    };

    let namespaces = list(&Api::<Namespace>::all(client.clone()), "").await?;
    let existing: BTreeSet<_> = namespaces.iter().map(ResourceExt::name_any).collect();
    for name in around.members.difference(&existing) {
        let remedy = format!("run `hpcq user add {name}`, or take it off the Account");
        checks.warn(format!("an Account lists the namespace {name}, which does not exist"), remedy);
    }
    let mut logins = BTreeMap::<u32, BTreeSet<String>>::new();
    for namespace in namespaces.iter().filter(|namespace| namespace.metadata.deletion_timestamp.is_none()) {
        let name = namespace.name_any();
        if !(namespace.labels().contains_key(USER_LABEL)
            || around.members.contains(&name)
            || around.bound.contains(&name))
        {
            continue;
        }
        match Identity::read(&name, namespace.annotations()) {
            Ok(identity) => {
                check_user(checks, namespace, &identity, &around);
                logins.entry(identity.uid).or_default().insert(identity.login);
            }
            Err(invalid) => {
                checks.error(format!("{name} cannot run jobs: {invalid}"), format!("kubectl edit namespace {name}"));
            }
        }
    }
    for quota in list(&Api::<ResourceQuota>::all(client.clone()), "").await? {
        let (namespace, name) = (quota.namespace().unwrap_or_default(), quota.name_any());
        let mut hard = quota.spec.and_then(|spec| spec.hard).unwrap_or_default().into_keys();
        if around.members.contains(&namespace)
            && hard.any(|resource| resource == "secrets" || resource == "count/secrets")
        {
            let message = format!(
                "the quota {namespace}/{name} counts Secrets, and so limits how many different jobs sbatch can submit"
            );
            checks.warn(message, "take secrets out of it; hpcq limits each user's Secrets itself");
        }
    }
    for (uid, logins) in logins.into_iter().filter(|(_, logins)| logins.len() > 1) {
        let message = format!("{} share uid {uid}, and so each other's files", Vec::from_iter(logins).join(", "));
        checks.warn(message, "give each a uid with `hpcq user add NAME --uid UID`");
    }

    let holders = bindings.into_iter().flat_map(|binding| {
        let namespace = binding.namespace().unwrap_or_default();
        binding.subjects.into_iter().flatten().map(move |subject| (namespace.clone(), subject))
    });
    rights::check(checks, &holders.collect::<Vec<_>>()).await
}

fn check_user(checks: &mut Checks, namespace: &Namespace, identity: &Identity, around: &Surroundings) {
    let (name, login) = (namespace.name_any(), &identity.login);
    let add = if *login == name { format!("hpcq user add {name}") } else { format!("hpcq user add {login} -n {name}") };
    if !around.members.contains(&name) {
        checks.warn(format!("no Account lists {name}, so its jobs wait"), format!("{add} --account ACCOUNT"));
    }
    let security = namespace.labels().get("pod-security.kubernetes.io/enforce");
    let parts = [
        (around.bound.contains(&name), "binding to the role hpcq-user"),
        (namespace.annotations().contains_key(identity::UID), "uid of its own"),
        (security.is_some_and(|level| level == "restricted"), "restricted Pod Security level"),
        (around.isolated.contains(&name), "network policy"),
    ];
    let lacking: Vec<_> = parts.into_iter().filter(|(present, _)| !present).map(|(_, part)| part).collect();
    if !lacking.is_empty() {
        checks.warn(format!("{name} has no {}", lacking.join(", no ")), &add);
    }

    let needed = match around.site.claims(&name, identity) {
        Ok(needed) => needed,
        Err(error) => return checks.error(format!("{name}: {error:#}"), "correct that environment's mounts"),
    };
    for (claim, need) in needed {
        let subject = format!("the claim {name}/{claim}, which {} mounts,", need.declared_by);
        let Some(found) = around.claims.get(&(name.clone(), claim.clone())) else {
            if !need.is_made_on_demand {
                let by_hand = format!("create it, or give the mount a provision and run `{add}`");
                checks.error(
                    format!("{subject} is missing"),
                    if need.provision.is_some() { add.clone() } else { by_hand },
                );
            }
            continue;
        };
        if found.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost") {
            checks.error(format!("{subject} has lost its volume"), format!("delete the claim, then run `{add}`"));
        } else if !found.labels().contains_key(PROVIDED_LABEL) {
            let remedy = format!("if it is as it should be: kubectl label pvc {claim} -n {name} {PROVIDED_LABEL}=true");
            checks.warn(format!("{subject} can be replaced by its user"), remedy);
        }
    }
}
