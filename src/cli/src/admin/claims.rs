//! Which claims the site's mounts need in a user's namespace.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail};
use hpcq_api::{Account, Environment, Identity, Partition, Placeholders, Provision, size_bytes};
use hpcq_client::cluster::list;
use kube::{Api, Client, ResourceExt};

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
    pub async fn read(client: &Client, environment: Environment) -> anyhow::Result<Self> {
        let partitions = list(&Api::all(client.clone()), "").await.context("cannot list Partitions")?;
        let accounts = list(&Api::all(client.clone()), "").await.context("cannot list Accounts")?;
        Ok(Self { environment, partitions, accounts })
    }

    /// The claims that a user needs, by name. If the site, a partition and an account name the same one, the narrowest
    /// says how it is made.
    pub fn claims(&self, namespace: &str, identity: &Identity) -> anyhow::Result<BTreeMap<String, Claim>> {
        let own: Vec<_> = self.accounts.iter().filter(|account| is_member(account, namespace)).collect();
        let mut claims = BTreeMap::new();
        for account in own.iter().copied().map(Some).chain(own.is_empty().then_some(None)) {
            let name = account.map(|account| account.spec.slurm_name.clone().unwrap_or_else(|| account.name_any()));
            let values = Placeholders { identity, namespace, account: name.as_deref().unwrap_or("{account}"), job: 0 };
            for (level, declared_by, environment) in self.levels(namespace, account) {
                environment.check().with_context(|| format!("the environment of {declared_by} is wrong"))?;
                for mount in environment.mounts.iter().flatten() {
                    let Some(name) = mount.claim_name() else { continue };
                    let provision = mount.provision.as_ref().and_then(|provision| fill(provision, values));
                    let (mount_path, declared_by) = (values.fill(&mount.mount_path), declared_by.clone());
                    add(
                        &mut claims,
                        name,
                        Claim {
                            provision,
                            is_made_on_demand: mount.is_made_on_demand(identity),
                            mount_path,
                            declared_by,
                            level,
                        },
                    )?;
                }
            }
        }
        Ok(claims)
    }

    /// Whether a volume that outlives the job holds the user's home, with every account and partition open to them.
    pub fn gives_lasting_home(&self, namespace: &str, identity: &Identity) -> bool {
        let accounts: Vec<_> = self.accounts.iter().filter(|account| is_member(account, namespace)).map(Some).collect();
        let lasts = |account: Option<&Account>, partition: Option<&Partition>| {
            let levels = [
                Some(&self.environment),
                partition.and_then(|it| it.spec.environment.as_ref()),
                account.and_then(|it| it.spec.environment.as_ref()),
            ];
            let name = account.map(|account| account.name_any()).unwrap_or_default();
            let values = Placeholders { identity, namespace, account: &name, job: 0 };
            let mounts = Environment::combined(levels.into_iter().flatten()).mounts.unwrap_or_default();
            let above =
                mounts.iter().filter(|mount| Path::new(&identity.home).starts_with(values.fill(&mount.mount_path)));
            above
                .max_by_key(|mount| values.fill(&mount.mount_path).len())
                .is_some_and(|mount| mount.claim_name().is_some())
        };
        accounts.iter().copied().chain(accounts.is_empty().then_some(None)).all(|account| {
            let mut open =
                self.partitions.iter().filter(|partition| self.is_open(partition, namespace, account)).peekable();
            if open.peek().is_none() {
                lasts(account, None)
            } else {
                open.all(|partition| lasts(account, Some(partition)))
            }
        })
    }

    fn levels<'a>(&'a self, namespace: &str, account: Option<&'a Account>) -> Vec<(Level, String, &'a Environment)> {
        let mut levels = vec![(Level::Site, "the site".to_owned(), &self.environment)];
        for partition in self.partitions.iter().filter(|partition| self.is_open(partition, namespace, account)) {
            let name = format!("partition {}", partition.name_any());
            levels.extend(partition.spec.environment.as_ref().map(|own| (Level::Partition, name, own)));
        }
        levels.extend(account.and_then(|account| {
            Some((Level::Account, format!("account {}", account.name_any()), account.spec.environment.as_ref()?))
        }));
        levels
    }

    fn is_open(&self, partition: &Partition, namespace: &str, account: Option<&Account>) -> bool {
        let parent = |child: &&Account| {
            let name = child.spec.parent.as_ref()?;
            self.accounts.iter().find(|account| is_named(account, name))
        };
        // Parents may form a ring.
        let mut line = std::iter::successors(account, parent).take(self.accounts.len());
        let mut has_account = |names: &Vec<String>| line.any(|above| names.iter().any(|name| is_named(above, name)));
        partition.spec.allow_users.as_ref().is_none_or(|users| users.iter().any(|user| user == namespace))
            && partition.spec.allow_accounts.as_ref().is_none_or(&mut has_account)
    }
}

/// `None` if a path needs an account and the user has none.
fn fill(provision: &Provision, values: Placeholders) -> Option<Provision> {
    Some(provision.filled(values)).filter(|filled| !filled.is_for_each_account())
}

fn add(claims: &mut BTreeMap<String, Claim>, name: &str, claim: Claim) -> anyhow::Result<()> {
    let replaces = match claims.get(name).map(|earlier| (earlier, &earlier.provision, &claim.provision)) {
        None | Some((_, None, _)) => true,
        Some((_, _, None)) => false,
        Some((earlier, _, _)) if earlier.level != claim.level => claim.level > earlier.level,
        // The controller makes a further claim for the other directory, when a job needs it.
        Some((_, Some(old), Some(new)))
            if old.directory().zip(new.directory()).is_some_and(|(old, new)| old != new) =>
        {
            false
        }
        Some((earlier, Some(old), Some(new))) => {
            let volume = |provision: &Provision| Provision { size: None, ..provision.clone() };
            if volume(old) != volume(new) {
                bail!(
                    "{} and {} make the claim {name} from different volumes for this user; give each a claim of its own",
                    earlier.declared_by,
                    claim.declared_by
                );
            }
            size_bytes("size", &new.size)? > size_bytes("size", &old.size)?
        }
    };
    if replaces {
        claims.insert(name.to_owned(), claim);
    }
    Ok(())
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
