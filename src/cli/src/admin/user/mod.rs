//! `hpcq user`

mod apply;
mod arguments;
mod directory;
pub mod manifests;
mod person;
mod present;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use hpcq_api::identity::UID;
use hpcq_api::provision::{FOLLOWS, FOLLOWS_ALL_BUT_SIZE, Manifests, quantity};
use hpcq_api::{Identity, Settings, size_bytes};
use kube::ResourceExt;
use serde_json::{Value, json};

use self::arguments::Add;
use self::present::Present;
use super::claims::{Site, is_member, is_named};
use super::cluster::Cluster;
use super::text::{read_text, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a user's namespace, role binding, network policy, quota and claims; or bring them up to date
    Add(Box<Add>),
}

pub async fn run(Command::Add(add): Command) -> Result<()> {
    let namespace = person::namespace(&add)?;
    if let Some(file) = &add.values {
        let settings = settings_in(file, &read_text(file)?).with_context(|| file.display().to_string())?;
        let site = Site { environment: settings.environment, ..Site::default() };
        return Plan::new(&add, &namespace, &Present::default(), &site)?.print();
    }
    let cluster = Cluster::connect(&add.installation).await?;
    let settings = cluster.settings().await?.with_context(|| cluster.not_installed())?;
    let mut site = Site::read(&cluster, settings.environment).await?;
    let mut joined = Vec::new();
    for name in &add.account {
        let account = site.accounts.iter_mut().find(|account| is_named(account, name));
        let account = account.with_context(|| format!("there is no Account {name}; see `kubectl get accounts`"))?;
        if !is_member(account, &namespace) {
            account.spec.namespaces.get_or_insert_default().push(namespace.clone());
            joined.push(account.name_any());
        }
    }
    let present = Present::read(&cluster, &namespace, add.adopt).await?;
    let plan = Plan::new(&add, &namespace, &present, &site)?;
    if !add.share_uid && plan.changes_uid {
        present::refuse_shared_uid(&cluster, &plan.identity).await?;
    }
    if add.print {
        joined.iter().for_each(|name| eprintln!("hpcq: also add {namespace} to spec.namespaces of the Account {name}"));
        return plan.print();
    }
    plan.apply(&cluster, &add, &present).await?;
    for name in &joined {
        apply::membership(&cluster, name, &namespace).await?;
    }
    let Identity { login, uid, gid, .. } = plan.identity;
    say(&format!("{login} is uid {uid} and gid {gid}, in namespace {namespace}."));
    if !site.members().contains(&namespace) {
        say("No Account lists that namespace, so its jobs will wait; repeat this with --account NAME.");
    }
    Ok(())
}

fn settings_in(file: &Path, text: &str) -> Result<Settings> {
    let mut values: serde_yaml::Value = serde_yaml::from_str(text)?;
    values.apply_merge()?;
    ensure!(values.is_mapping() || values.is_null(), "expected the chart's values, such as settings: {{}}");
    if values.is_mapping() && values["settings"].is_null() {
        eprintln!("hpcq: {} has no key `settings`, so the user gets no claims", file.display());
    }
    Ok(Settings::from_value(values["settings"].clone())?)
}

/// A user's objects, in the order in which they are applied.
struct Plan {
    identity: Identity,
    changes_uid: bool,
    /// The Namespace, its network policy and its quota.
    namespace: [Value; 3],
    /// By the claim's name.
    storage: BTreeMap<String, Manifests>,
    /// It comes last, so that the user cannot take a claim's name that the site is about to use.
    role_binding: Value,
}

impl Plan {
    fn new(add: &Add, namespace: &str, present: &Present, site: &Site) -> Result<Self> {
        let annotations = person::annotations(add, namespace, &present.annotations, site)?;
        let identity = Identity::read(namespace, &annotations)?;

        let mut claims = site.claims(namespace, &identity)?;
        for (name, size) in &add.size {
            let Some(provision) = claims.get_mut(name).and_then(|claim| claim.provision.as_mut()) else {
                bail!("--size names the claim {name}, but no mount with provision gives this user one of that name");
            };
            provision.size = Some(size.clone());
        }
        let mut storage = BTreeMap::new();
        for (name, claim) in claims {
            if let Some(provision) = claim.provision {
                let mut manifests = provision.manifests(namespace, &name)?;
                if add.size.iter().any(|(sized, _)| *sized == name) {
                    manifests.claim["metadata"]["annotations"][FOLLOWS] = FOLLOWS_ALL_BUT_SIZE.into();
                }
                storage.insert(name, manifests);
            } else if !present.claims.contains_key(&name) {
                eprintln!("hpcq: {} mounts the claim {name}, which is left for you to make", claim.declared_by);
            }
        }

        let mut quota = present.quota.clone();
        let most = size_bytes("--storage-quota", &add.storage_quota)?;
        quota.extend(most.map(|bytes| ("requests.storage".into(), quantity(bytes))));

        let user = |name: &String| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": name});
        let subjects = match (&add.subject[..], &present.subjects) {
            ([], Some(subjects)) => subjects.iter().map(|subject| json!(subject)).collect(),
            ([], None) => vec![user(&add.name)],
            (names, _) => names.iter().map(user).collect(),
        };
        Ok(Self {
            identity,
            changes_uid: annotations.get(UID) != present.annotations.get(UID),
            namespace: manifests::namespace(namespace, &annotations, quota),
            storage,
            role_binding: manifests::role_binding(namespace, subjects),
        })
    }

    fn print(&self) -> Result<()> {
        let storage = self.storage.values().flat_map(|storage| storage.volume.iter().chain([&storage.claim]));
        for manifest in self.namespace.iter().chain(storage).chain([&self.role_binding]) {
            write!(std::io::stdout(), "---\n{}", serde_yaml::to_string(manifest)?)?;
        }
        Ok(())
    }

    async fn apply(&self, cluster: &Cluster, add: &Add, present: &Present) -> Result<()> {
        for manifest in &self.namespace {
            apply::object(cluster, manifest).await?;
        }
        for (name, wanted) in &self.storage {
            match present.claims.get(name) {
                Some(claim) => apply::old_claim(cluster, claim, wanted, add).await?,
                None => apply::new_claim(cluster, wanted).await?,
            }
        }
        apply::object(cluster, &self.role_binding).await
    }
}
