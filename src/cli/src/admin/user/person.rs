//! Works out who a user is, from flags, what their namespace already says, and the directory.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use hpcq_api::identity::{CONTAINER_DISK, GID, GROUPS, HOME, LOGIN, MAIL, UID};
use hpcq_api::validation::text::NAMESPACE;
use hpcq_api::{Identity, mail};

use super::arguments::Add;
use super::directory::{self, check};
use crate::admin::claims::Site;

type Annotations = BTreeMap<String, String>;

pub fn namespace(add: &Add) -> Result<String> {
    ensure!(!add.name.is_empty() && add.name.trim() == add.name, "{:?} is not a login name", add.name);
    check(LOGIN, &add.name)?;
    let name = add.namespace.clone().unwrap_or_else(|| add.name.to_lowercase().replace(['_', '.', '@'], "-"));
    ensure!(
        NAMESPACE.accepts(&name),
        "{name:?} cannot name a namespace; give --namespace with up to 63 lower-case letters, digits and hyphens"
    );
    let is_reserved = name.starts_with("kube-") || name == add.installation.controller_namespace;
    ensure!(!is_reserved, "the namespace {name} belongs to the system; give another with --namespace");
    Ok(name)
}

/// The annotations of the user's namespace. Flags come first, then those that are `present`, and last the directory.
pub fn annotations(add: &Add, namespace: &str, present: &Annotations, site: &Site) -> Result<Annotations> {
    if let Some(other) = present.get(LOGIN).filter(|login| **login != add.name) {
        bail!("the namespace {namespace} is {other}'s; give another with --namespace");
    }
    let keys = [UID, GID, GROUPS, HOME, MAIL, CONTAINER_DISK];
    let mut annotations = present.clone();
    annotations.retain(|key, _| keys.contains(&key.as_str()));
    annotations.insert(LOGIN.into(), add.name.clone());
    let mut listed_home = None;
    if add.uid.is_none() && (add.refresh || !present.contains_key(UID)) {
        let (ids, home) = directory::look_up(&add.name)?;
        annotations.extend(ids);
        listed_home = Some(home);
    }
    let given = [&add.uid, &add.gid, &add.groups, &add.home, &add.mail, &add.container_disk];
    annotations.extend(keys.iter().zip(given).filter_map(|(key, value)| Some((key.to_string(), value.clone()?))));
    annotations.retain(|_, value| !value.trim().is_empty());
    ensure!(annotations.contains_key(UID), "--uid needs a number, such as 2001");
    if let Some(address) = annotations.get(MAIL).filter(|address| !mail::is_address(address.trim())) {
        bail!("{address:?} is not a mail address; give --mail one such as user-a@example.org");
    }

    // The directory's home is of use only if jobs can see it.
    if let Some(home) = listed_home.filter(|home| !annotations.contains_key(HOME) && check(HOME, home).is_ok()) {
        let claims = site.claims(namespace, &Identity::read(namespace, &annotations)?)?;
        if claims.values().any(|claim| Path::new(&home).starts_with(&claim.mount_path)) {
            annotations.insert(HOME.into(), home);
        }
    }
    Ok(annotations)
}
