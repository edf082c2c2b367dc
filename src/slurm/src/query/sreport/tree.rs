//! Accounts under their parents, as they are now.

use std::collections::BTreeMap;

use hpcq_protocol::records::Policy;

/// Slurm's name for the account above all others.
const ROOT: &str = "root";

/// Each account's name and parent, by its plain name.
pub struct Tree(BTreeMap<String, (String, Option<String>)>);

fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace('_', "-")
}

impl Tree {
    pub fn new(policy: &Policy) -> Self {
        let accounts = policy.associations.iter().filter(|it| it.user.is_none());
        Self(accounts.map(|it| (plain(&it.account), (it.account.clone(), it.parent.clone()))).collect())
    }

    /// From the root down to the account. One that has been deleted is just under the root.
    pub fn path(&self, account: Option<&str>) -> Vec<String> {
        let (mut path, mut next) = (Vec::new(), account);
        while let Some(name) = next.filter(|name| *name != ROOT && !name.is_empty()) {
            let (name, parent) = self.0.get(&plain(name)).map_or((name, None), |it| (it.0.as_str(), it.1.as_deref()));
            if path.iter().any(|seen| seen == name) {
                break;
            }
            path.push(name.to_owned());
            next = parent;
        }
        path.push(ROOT.into());
        path.reverse();
        path
    }
}
