//! What a job is given because of who runs it, where and for which account: an identity, mounts and variables.

mod binds;
mod claims;
mod drift;
#[cfg(test)]
mod drift_tests;
mod mount;
mod provision;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use claims::{Binding, Restrictions, Storage};
pub use drift::{Declared, Drift};
use hpcq_api::{
    Environment, HpcJobSpec, Identity, Invalid, PartitionSpec, Placeholders, Provision, SiteMount, size_bytes,
};
use hpcq_protocol::container::Container;
use hpcq_protocol::launch::TaskProlog;
use hpcq_sched::Snapshot;
use hpcq_types::Name;
pub use mount::{Blocked, Mount, Source};
pub use rules::NamespaceRules;

use crate::submission::Rules;

/// Users, their storage, and the parts of policy that shape a job's pods but not the plan.
#[derive(Default)]
pub struct Tenancy {
    pub users: HashMap<Name, Result<Identity, Invalid>>,
    pub site: Environment,
    /// The site lets jobs make them.
    pub user_namespaces: bool,
    pub partitions: HashMap<Name, PartitionSpec>,
    pub accounts: HashMap<Name, Environment>,
    pub storage: Storage,
    pub rules: NamespaceRules,
    pub submission_rules: Rules,
}

/// The partition and account that a plan chose for a job. Each is `None` if the job names one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub partition: Option<Name>,
    pub account: Option<Name>,
}

/// The site's, the partition's and the account's `environment` together, filled in for one job.
pub struct JobEnvironment {
    pub identity: Identity,
    pub mounts: Vec<Mount>,
    pub variables: BTreeMap<String, String>,
    pub profile: String,
    pub task_prologs: Vec<TaskProlog>,
    pub user_directories: Vec<String>,
    /// What the job asked of its container, and `mounts` does not provide.
    pub container: Container,
    pub container_disk_bytes: Option<u64>,
    /// A volume of one node is a fresh file system of root's, until the kubelet gives it to the user's group.
    /// It does that to all volumes of a pod, so never beside a shared one that would follow.
    pub needs_ownership: bool,
    /// Those of the namespace's service account, one of which may open hpcq's own image.
    pub pull_secrets: Vec<String>,
    pub needs_cpu_limit: bool,
}

impl JobEnvironment {
    pub fn has_read_only_root(&self) -> bool {
        self.container.read_only == Some(true) && !self.container.needs_own_root()
    }
}

impl Tenancy {
    pub fn identity(&self, user: &str) -> Option<&Identity> {
        self.users.get(user)?.as_ref().ok()
    }

    /// The namespaces that an administrator has made users: by an Account, or by the role of a user.
    pub fn user_namespaces(&self, snapshot: &Snapshot) -> HashSet<Name> {
        let rules = &self.rules;
        let bound = rules.namespaces().filter(|namespace| rules.of(namespace).any(|rule| !rule.users.is_empty()));
        snapshot.accounts.values().flat_map(|account| &account.users).chain(bound).cloned().collect()
    }

    /// What a job would get in one partition and account, or why it cannot run there.
    pub fn job_environment(
        &self,
        user: &Name,
        job: u64,
        spec: &HpcJobSpec,
        route: &Route,
    ) -> Result<JobEnvironment, Blocked> {
        let identity = match self.users.get(user) {
            Some(Ok(identity)) => identity,
            Some(Err(invalid)) => {
                let message = format!("an administrator must correct an annotation of namespace {user}: {invalid}");
                return Err(Blocked("InvalidUser", message));
            }
            None => return Err(Blocked("InvalidUser", format!("namespace {user} has not been seen yet; wait"))),
        };
        let partition = route.partition.as_ref().and_then(|name| self.partitions.get(name)?.environment.as_ref());
        let account = route.account.as_ref().and_then(|name| self.accounts.get(name));
        let levels = [Some(&self.site), partition, account].into_iter().flatten();
        let environment = Environment::combined(levels.clone());
        let values = Placeholders { identity, namespace: user, account: route.account.as_deref().unwrap_or("-"), job };

        let granted = environment.mounts.as_deref().unwrap_or_default();
        let mut mounts: Vec<_> = granted.iter().map(|mount| granted_mount(mount, values, &self.storage)).collect();
        for own in spec.mounts.iter().flatten().map(Mount::own) {
            self.admit(user, &own, &mounts)?;
            mounts.push(own);
        }
        if !mounts.iter().any(|mount| std::path::Path::new(&identity.home).starts_with(&mount.path)) {
            let (path, source) = (identity.home.clone(), Source::Temporary { bytes: None });
            mounts.push(Mount { path, source, sub_path: None, read_only: false, granted: true, provision: None });
        }
        let private = granted.iter().zip(&mounts).filter(|(mount, _)| is_private(mount)).map(|(_, it)| it.path.clone());
        let (private, asked) =
            (Vec::from_iter(private), spec.container.clone().map(Container::from).unwrap_or_default());
        let container = binds::resolve(asked, &mut mounts, &private, self.user_namespaces)?;
        let writable = |mount: &&Mount| !mount.read_only;
        let claims = mounts.iter().filter(writable).filter_map(|mount| self.storage.claim(user, mount.claim()?));
        let (private, shared): (Vec<_>, Vec<_>) = claims.partition(|claim| claim.is_for_one_node());
        let directories = granted.iter().flat_map(|mount| &mount.user_directory);
        let variables = environment.env.iter().flatten();
        let site_limit = size_bytes("containerDisk", &environment.container_disk).unwrap_or_default();
        let container_disk_bytes = identity.container_disk_bytes.or(site_limit);
        let scratch_bytes = size_bytes("tmp", &spec.tmp).unwrap_or_default();
        if let Some(limit) = container_disk_bytes.filter(|limit| scratch_bytes > Some(*limit)) {
            let message = format!("this user's jobs may have {} MiB of a node's disk; ask for less tmp", limit >> 20);
            return Err(Blocked("BadConstraints", message));
        }
        Ok(JobEnvironment {
            identity: identity.clone(),
            variables: variables.map(|(name, value)| (name.clone(), values.fill(value))).collect(),
            user_directories: directories.map(|path| values.fill(path)).collect(),
            container,
            container_disk_bytes,
            needs_ownership: !private.is_empty() && shared.iter().all(|claim| self.storage.keeps_owners(claim)),
            pull_secrets: self.rules.of(user).flat_map(|rule| &rule.pull_secrets).cloned().collect(),
            needs_cpu_limit: self.rules.of(user).any(|rule| rule.needs_cpu_limit),
            profile: environment.profile.unwrap_or_default(),
            task_prologs: (levels.flat_map(|level| &level.task_prolog))
                .map(|prolog| TaskProlog { script: prolog.script.clone(), time_limit_seconds: prolog.limit().0 })
                .collect(),
            mounts,
        })
    }

    /// Mounted a second time, a granted claim would lose its `readOnly` or its `subPath`.
    fn admit(&self, user: &Name, own: &Mount, earlier: &[Mount]) -> Result<(), Blocked> {
        if earlier.iter().any(|mount| mount.path == own.path) {
            let message = format!("{} is mounted already; submit the job again with another mountPath", own.path);
            return Err(Blocked("InvalidMount", message));
        }
        let Some(claim) = own.claim() else { return Ok(()) };
        let partitions = self.partitions.values().filter_map(|partition| partition.environment.as_ref());
        let levels = partitions.chain(self.accounts.values()).chain([&self.site]);
        let declared =
            levels.flat_map(|level| level.mounts.iter().flatten()).any(|mount| mount.claim_name() == Some(claim));
        if declared || self.storage.claim(user, claim).is_some_and(|claim| claim.provided) {
            let message = format!("claim {claim} is the site's to mount; submit the job again without it");
            return Err(Blocked("InvalidMount", message));
        }
        Ok(())
    }
}

/// Whether its whole volume is one user's to write.
fn is_private(mount: &SiteMount) -> bool {
    let is_own = |provision: &Provision| {
        let path = provision.host_path.as_ref().or(provision.nfs.as_ref().map(|nfs| &nfs.path));
        path.is_none_or(|path| ["{user}", "{uid}", "{namespace}"].iter().any(|name| path.contains(name)))
    };
    mount.sub_path.is_none() && mount.read_only != Some(true) && mount.provision.as_ref().is_some_and(is_own)
}

fn granted_mount(mount: &SiteMount, values: Placeholders, storage: &Storage) -> Mount {
    let (claim, provision) = storage.claim_for(mount, values).unzip();
    let size = mount.temporary.as_ref().and_then(|temporary| size_bytes("size", &temporary.size).ok()?);
    Mount {
        path: values.fill(mount.mount_path.trim_end_matches('/')),
        source: claim.map_or(Source::Temporary { bytes: size }, Source::Claim),
        sub_path: mount.sub_path.as_deref().map(|path| values.fill(path)),
        read_only: mount.read_only.unwrap_or_default(),
        granted: true,
        provision: provision.flatten().filter(|_| mount.is_made_on_demand(values.identity)),
    }
}
