//! The words that follow `sacctmgr show ENTITY`.

use hpcq_protocol::records::Association;
use hpcq_types::text::excerpt;

use crate::options::Error;
use crate::query::admits;
use crate::query::given::abbreviates;

/// These change nothing: hpcq keeps no deleted lines and no coordinators, and a line has only its own terms.
const WITHOUT_EFFECT: [(&str, usize); 5] =
    [("withdeleted", 5), ("withcoordinators", 5), ("withrawqoslevel", 5), ("wopinfo", 4), ("woplimits", 4)];

#[derive(Clone, Copy, PartialEq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Qos,
    Tres,
    User,
}

/// An empty list admits all.
#[derive(Default)]
pub struct Conditions {
    pub with_associations: bool,
    pub is_tree: bool,
    pub format: Vec<String>,
    pub clusters: Vec<String>,
    pub qoses: Vec<String>,
    only_defaults: bool,
    users: Vec<String>,
    accounts: Vec<String>,
    partitions: Vec<String>,
    parents: Vec<String>,
    default_accounts: Vec<String>,
    default_qoses: Vec<String>,
    admin_levels: Vec<String>,
}

impl Conditions {
    pub fn read<'a>(words: impl Iterator<Item = &'a str>, entity: Entity) -> Result<Self, Error> {
        let mut all = Self::default();
        let has_users = matches!(entity, Entity::Account | Entity::Association | Entity::User);
        let is_idle = |word: &str| {
            word.eq_ignore_ascii_case("where")
                || WITHOUT_EFFECT.iter().any(|(full, least)| abbreviates(word, full, *least))
        };
        for word in words.filter(|word| !is_idle(word)) {
            let switch = match word {
                _ if abbreviates(word, "withassociations", 5) => Some(&mut all.with_associations),
                _ if abbreviates(word, "onlydefaults", 5) => Some(&mut all.only_defaults),
                _ if abbreviates(word, "tree", 4) => Some(&mut all.is_tree),
                _ => None,
            };
            if let Some(switch) = switch {
                *switch = true;
                continue;
            }
            let (key, value) = word.split_once('=').unwrap_or(("name", word));
            let is = |full, least| abbreviates(key, full, least);
            let list = match entity {
                _ if is("format", 1) => &mut all.format,
                _ if is("clusters", 1) => &mut all.clusters,
                Entity::Cluster if is("names", 1) => &mut all.clusters,
                Entity::Qos if is("names", 1) => &mut all.qoses,
                Entity::User if is("names", 1) => &mut all.users,
                Entity::Account if is("names", 1) => &mut all.accounts,
                Entity::User if is("adminlevel", 2) => &mut all.admin_levels,
                _ if has_users && is("users", 1) => &mut all.users,
                _ if has_users && is("accounts", 1) => &mut all.accounts,
                _ if has_users && is("partitions", 4) => &mut all.partitions,
                _ if has_users && is("parents", 4) => &mut all.parents,
                _ if has_users && is("qoslevel", 1) => &mut all.qoses,
                _ if has_users && is("defaultaccount", 8) => &mut all.default_accounts,
                _ if has_users && is("defaultqos", 8) => &mut all.default_qoses,
                _ => {
                    return Err(Error::new(
                        format!("Unknown condition: {}", excerpt(word)),
                        "sacctmgr --help lists them",
                    ));
                }
            };
            list.extend(value.split(',').filter(|item| !item.is_empty()).map(String::from));
        }
        Ok(all)
    }

    pub fn admits(&self, assoc: &Association) -> bool {
        let has = |wanted: &[String], name: &Option<String>| admits(wanted, name.as_deref().unwrap_or_default());
        let parent = assoc.parent.clone().or(assoc.user.is_none().then(|| "root".into()));
        assoc.user.as_ref().map_or(self.users.is_empty(), |user| user.is_among(&self.users))
            && admits(&self.accounts, &assoc.account)
            && admits(&self.admin_levels, "None")
            && has(&self.partitions, &assoc.partition)
            && has(&self.parents, &parent)
            && has(&self.default_accounts, &assoc.default_account)
            && has(&self.default_qoses, &assoc.default_qos)
            && (self.qoses.is_empty() || assoc.qoses.iter().any(|name| admits(&self.qoses, name)))
            && (!self.only_defaults || assoc.default_account.as_ref() == Some(&assoc.account))
    }
}
