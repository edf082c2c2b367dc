//! Which claims the site's mounts need in a user's namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hpcq_api::{Account, Environment, Identity, Partition, Placeholders, Provision, size_bytes};
use itertools::Itertools;
use kube::ResourceExt;

use super::cluster::Cluster;

/// Everything that declares mounts.
#[derive(Default)]
pub struct Site {
    pub environment: Environment,
    pub partitions: Vec<Partition>,
    pub accounts: Vec<Account>,
}

#[derive(Clone, Debug)]
pub struct Claim {
    /// How to make the claim, with placeholders filled. `None` if it is left to the administrator, or waits for an
    /// account.
    pub provision: Option<Provision>,
    pub is_made_on_demand: bool,
    pub mount_path: String,
    /// Where the mount is declared, such as `partition gpu`.
    pub declared_by: String,
    level: Level,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Level {
    Site,
    Partition,
    Account,
}

pub fn is_named(account: &Account, name: &str) -> bool {
    account.spec.slurm_name.as_deref() == Some(name) || account.name_any() == name.replace('_', "-")
}

pub fn is_member(account: &Account, namespace: &str) -> bool {
    account.spec.namespaces.iter().flatten().any(|member| member == namespace)
}

impl Site {
    pub async fn read(cluster: &Cluster, environment: Environment) -> Result<Self> {
        let partitions = cluster.list().await.context("cannot list Partitions")?;
        let accounts = cluster.list().await.context("cannot list Accounts")?;
        Ok(Self { environment, partitions, accounts })
    }

    /// The namespaces that any Account lists.
    pub fn members(&self) -> BTreeSet<String> {
        self.accounts.iter().flat_map(|account| &account.spec.namespaces).flatten().cloned().collect()
    }

    /// The claims that a user needs, by name.
    pub fn claims(&self, namespace: &str, identity: &Identity) -> Result<BTreeMap<String, Claim>> {
        let mut claims = BTreeMap::new();
        for account in self.accounts_of(namespace) {
            let name = account.map(|account| account.spec.slurm_name.clone().unwrap_or_else(|| account.name_any()));
            let values = Placeholders { identity, namespace, account: name.as_deref().unwrap_or("{account}"), job: 0 };
            for (level, declared_by, environment) in self.levels(account, self.open_partitions(namespace, account)) {
                environment.check().with_context(|| format!("the environment of {declared_by} is wrong"))?;
                for mount in environment.mounts.iter().flatten() {
                    let Some(name) = mount.claim_name() else { continue };
                    let provision = mount.provision.as_ref().map(|provision| provision.filled(values));
                    let claim = Claim {
                        provision: provision.filter(|filled| !filled.is_for_each_account()),
                        is_made_on_demand: mount.is_made_on_demand(identity),
                        mount_path: values.fill(&mount.mount_path),
                        declared_by: declared_by.clone(),
                        level,
                    };
                    if claims.get(name).map_or(Ok(true), |earlier| claim.replaces(earlier, name))? {
                        claims.insert(name.to_owned(), claim);
                    }
                }
            }
        }
        Ok(claims)
    }

    /// Whether a volume that outlives the job holds the user's home, with every account and partition open to them.
    pub fn gives_lasting_home(&self, namespace: &str, identity: &Identity) -> bool {
        self.accounts_of(namespace).all(|account| {
            let name = account.map(Account::name_any).unwrap_or_default();
            let values = Placeholders { identity, namespace, account: &name, job: 0 };
            self.open_partitions(namespace, account).map(Some).pad_using(1, |_| None).all(|partition| {
                let levels = self.levels(account, partition).into_iter().map(|(_, _, environment)| environment);
                let mounts = Environment::combined(levels).mounts.unwrap_or_default();
                let paths = mounts.iter().map(|mount| (values.fill(&mount.mount_path), mount));
                let above = paths.filter(|(path, _)| Path::new(&identity.home).starts_with(path));
                above.max_by_key(|(path, _)| path.len()).is_some_and(|(_, mount)| mount.claim_name().is_some())
            })
        })
    }

    /// The user's accounts, or one `None` for a user who has none.
    fn accounts_of(&self, namespace: &str) -> impl Iterator<Item = Option<&Account>> {
        self.accounts.iter().filter(|account| is_member(account, namespace)).map(Some).pad_using(1, |_| None)
    }

    /// The environments of the site, these partitions and this account, each with a name for messages.
    fn levels<'a>(
        &'a self,
        account: Option<&'a Account>,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Vec<(Level, String, &'a Environment)> {
        let partitions = partitions.into_iter().filter_map(|partition| {
            let name = format!("partition {}", partition.name_any());
            Some((Level::Partition, name, partition.spec.environment.as_ref()?))
        });
        let account = account.and_then(|account| {
            Some((Level::Account, format!("account {}", account.name_any()), account.spec.environment.as_ref()?))
        });
        [(Level::Site, "the site".to_owned(), &self.environment)].into_iter().chain(partitions).chain(account).collect()
    }

    fn open_partitions<'a>(&'a self, user: &str, account: Option<&'a Account>) -> impl Iterator<Item = &'a Partition> {
        let parent = |child: &&Account| {
            let name = child.spec.parent.as_ref()?;
            self.accounts.iter().find(|account| is_named(account, name))
        };
        // Parents may form a ring.
        let lineage = std::iter::successors(account, parent).take(self.accounts.len()).collect_vec();
        let is_in_lineage = move |name: &String| lineage.iter().any(|account| is_named(account, name));
        self.partitions.iter().filter(move |Partition { spec, .. }| {
            spec.allow_users.as_ref().is_none_or(|users| users.iter().any(|allowed| allowed == user))
                && spec.allow_accounts.as_ref().is_none_or(|names| names.iter().any(&is_in_lineage))
        })
    }
}

impl Claim {
    /// Of two mounts that name one claim, the one at the narrower level says how it is made, and else the larger one.
    fn replaces(&self, earlier: &Self, name: &str) -> Result<bool> {
        let (Some(old), Some(new)) = (&earlier.provision, &self.provision) else {
            return Ok(earlier.provision.is_none());
        };
        // The controller makes a further claim for another directory, when a job needs it.
        let is_elsewhere = old.directory().zip(new.directory()).is_some_and(|(old, new)| old != new);
        if self.level != earlier.level || is_elsewhere {
            return Ok(self.level > earlier.level);
        }
        ensure!(
            Provision { size: old.size.clone(), ..new.clone() } == *old,
            "{} and {} make the claim {name} from different volumes for this user; give each a claim of its own",
            earlier.declared_by,
            self.declared_by
        );
        Ok(size_bytes("size", &new.size)? > size_bytes("size", &old.size)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(site: &str, partitions: &[&str], accounts: &[&str]) -> anyhow::Result<BTreeMap<String, Claim>> {
        fn object<Kind: serde::de::DeserializeOwned>((index, spec): (usize, &&str)) -> Kind {
            serde_yaml::from_str(&format!("{{metadata: {{name: n{index}}}, spec: {spec}}}")).unwrap()
        }
        let site = Site {
            environment: serde_yaml::from_str(site).unwrap(),
            partitions: partitions.iter().enumerate().map(object).collect(),
            accounts: accounts.iter().enumerate().map(object).collect(),
        };
        site.claims("user-a", &Identity::read("user-a", &BTreeMap::new()).unwrap())
    }

    fn mount(name: &str, provision: &str) -> String {
        format!("{{mounts: [{{name: {name}, mountPath: /{name}, provision: {provision}}}]}}")
    }

    #[test]
    fn a_user_gets_the_claims_of_only_the_partitions_and_accounts_open_to_them() {
        let spec = |fields: &str, name: &str| format!("{{{fields}, environment: {}}}", mount(name, "{size: 1Gi}"));
        let partitions = [
            spec("allowAccounts: [n1]", "by-parent"),
            spec("allowAccounts: [n2]", "closed"),
            spec("allowUsers: [user-b]", "private"),
        ];
        let accounts =
            [spec("namespaces: [user-a], parent: n1", "own"), "{parent: n0}".into(), spec("shares: 1", "other")];

        let found = claims("{}", &partitions.each_ref().map(|text| &**text), &accounts.each_ref().map(|text| &**text));

        assert_eq!(found.unwrap().into_keys().collect::<Vec<_>>(), ["by-parent", "own"]);
    }

    #[test]
    fn an_accounts_size_replaces_the_sites() {
        let confined = format!("{{namespaces: [user-a], environment: {}}}", mount("home", "{size: 16Gi}"));

        let found = claims(&mount("home", "{size: 100Gi}"), &[], &[&confined, "{namespaces: [user-a]}"]).unwrap();

        assert_eq!(found["home"].provision.as_ref().unwrap().size.as_deref(), Some("16Gi"));
    }

    #[test]
    fn a_path_with_the_account_in_it_is_made_for_the_first_account() {
        let (site, member) = (mount("work", "{hostPath: '/work/{account}/{user}'}"), "{namespaces: [user-a]}");
        let path = |accounts: &[&str]| {
            claims(&site, &[], accounts).map(|found| found["work"].provision.clone().and_then(|made| made.host_path))
        };

        assert_eq!(path(&[]).unwrap(), None);
        assert_eq!(path(&[member]).unwrap().as_deref(), Some("/work/n0/user-a"));
        assert_eq!(path(&[member, member]).unwrap().as_deref(), Some("/work/n0/user-a"));
    }
}
