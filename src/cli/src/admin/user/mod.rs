//! `hpcq user`

mod apply;
mod arguments;
mod directory;
mod manifests;
pub mod person;
mod present;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use hpcq_api::identity::UID;
use hpcq_api::{Settings, size_bytes};
use hpcq_client::cluster;
use k8s_openapi::api::rbac::v1::Subject;
use kube::{Client, ResourceExt};
use serde_json::Value;

use self::arguments::Add;
use self::manifests::Storage;
use self::person::Person;
use self::present::Present;
use super::claims::{Site, is_member, is_named};
use super::text::{read_text, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a user's namespace, role binding, network policy, quota and claims; or bring them up to date
    Add(Box<Add>),
}

pub async fn run(Command::Add(add): Command) -> anyhow::Result<()> {
    let namespace = person::namespace(&add)?;
    if let Some(file) = &add.values {
        let site = Site { environment: settings_in(file)?.environment, ..Site::default() };
        return Plan::new(&add, namespace, &Present::default(), &site)?.print();
    }
    let client = cluster::connect().await?;
    let settings = add.installation.settings(&client).await?.with_context(|| add.installation.absent())?;
    let mut site = Site::read(&client, settings.environment).await?;
    let mut joined = Vec::new();
    for name in &add.account {
        let account = site.accounts.iter_mut().find(|account| is_named(account, name));
        let account = account.with_context(|| format!("there is no Account {name}; see `kubectl get accounts`"))?;
        if !is_member(account, &namespace) {
            account.spec.namespaces.get_or_insert_default().push(namespace.clone());
            joined.push(account.name_any());
        }
    }
    let present = Present::read(&client, &namespace, add.adopt).await?;
    let plan = Plan::new(&add, namespace.clone(), &present, &site)?;
    if !add.share_uid && plan.person.annotations.get(UID) != present.annotations.get(UID) {
        present::refuse_shared_uid(&client, &plan.person).await?;
    }
    if add.print {
        joined.iter().for_each(|name| eprintln!("hpcq: also add {namespace} to spec.namespaces of the Account {name}"));
        return plan.print();
    }
    plan.apply(&client, &add, &present).await?;
    for name in &joined {
        apply::membership(&client, name, &namespace).await?;
    }
    let identity = &plan.person.identity;
    say(&format!("{} is uid {} and gid {}, in namespace {namespace}.", identity.login, identity.uid, identity.gid));
    if !site.accounts.iter().any(|account| is_member(account, &namespace)) {
        say("No Account lists that namespace, so its jobs will wait; repeat this with --account NAME.");
    }
    Ok(())
}

fn settings_in(file: &Path) -> anyhow::Result<Settings> {
    let read = |text: &str| {
        let mut values: serde_yaml::Value = serde_yaml::from_str(text)?;
        values.apply_merge()?;
        anyhow::ensure!(values.is_mapping() || values.is_null(), "expected the chart's values, such as settings: {{}}");
        if values.is_mapping() && values["settings"].is_null() {
            eprintln!("hpcq: {} has no key `settings`, so the user gets no claims", file.display());
        }
        anyhow::Ok(Settings::from_yaml(&serde_yaml::to_string(&values["settings"])?)?)
    };
    read(&read_text(file)?).with_context(|| file.display().to_string())
}

struct Plan {
    person: Person,
    groundwork: [Value; 3],
    storage: Vec<Storage>,
    /// The user's rights. They are applied last, so that the user cannot take a claim's name that the site is about to
    /// use.
    role_binding: Value,
}

impl Plan {
    fn new(add: &Add, namespace: String, present: &Present, site: &Site) -> anyhow::Result<Self> {
        let person = Person::new(add, namespace, &present.annotations, site)?;
        let namespace = &person.namespace;

        let mut claims = site.claims(namespace, &person.identity)?;
        for (name, size) in &add.size {
            let Some(provision) = claims.get_mut(name).and_then(|claim| claim.provision.as_mut()) else {
                bail!("--size names the claim {name}, but no mount with provision gives this user one of that name");
            };
            provision.size = Some(size.clone());
        }
        let mut storage = Vec::new();
        for (name, claim) in &claims {
            match &claim.provision {
                Some(provision) => storage.push(manifests::storage(namespace, name, provision)?),
                None if present.claims.iter().any(|claim| claim.name_any() == *name) => {}
                None => eprintln!("hpcq: {} mounts the claim {name}, which is left for you to make", claim.declared_by),
            }
        }

        let mut quota = present.quota.clone();
        let most = size_bytes("--storage-quota", &add.storage_quota)?;
        quota.extend(most.map(|bytes| ("requests.storage".into(), hpcq_api::provision::quantity(bytes))));

        let user = |name: &String| Subject {
            api_group: Some("rbac.authorization.k8s.io".into()),
            kind: "User".into(),
            name: name.clone(),
            namespace: None,
        };
        let subjects = match &add.subject[..] {
            [] => present.subjects.clone().unwrap_or_else(|| vec![user(&add.name)]),
            names => names.iter().map(user).collect(),
        };
        let groundwork =
            [manifests::namespace(&person), manifests::network_policy(namespace), manifests::quota(namespace, quota)];
        Ok(Self { groundwork, storage, role_binding: manifests::role_binding(namespace, &subjects), person })
    }

    fn print(&self) -> anyhow::Result<()> {
        let storage = self.storage.iter().flat_map(|storage| storage.volume.iter().chain([&storage.claim]));
        for manifest in self.groundwork.iter().chain(storage).chain([&self.role_binding]) {
            write!(std::io::stdout(), "---\n{}", serde_yaml::to_string(manifest)?)?;
        }
        Ok(())
    }

    async fn apply(&self, client: &Client, add: &Add, present: &Present) -> anyhow::Result<()> {
        for manifest in &self.groundwork {
            apply::object(client, manifest).await?;
        }
        for storage in &self.storage {
            let Some(claim) = present.claims.iter().find(|claim| claim.name_any() == storage.name) else {
                apply::new_storage(client, storage).await?;
                continue;
            };
            let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].clone();
            let resize = add.size.iter().any(|(name, _)| *name == storage.name)
                && size(&storage.claim) != size(&serde_json::json!(claim));
            apply::existing_storage(client, storage, claim, resize, add.adopt).await?;
        }
        apply::object(client, &self.role_binding).await
    }
}
