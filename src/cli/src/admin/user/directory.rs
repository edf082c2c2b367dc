//! The system's directory of users. A static program cannot load NSS modules, so `getent` asks for it.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use hpcq_api::identity::{GID, GROUPS, UID};
use hpcq_api::{Identity, Invalid};
use itertools::Itertools;

/// A user's uid, gid and groups as the namespace's annotations, and their home.
pub fn look_up(login: &str) -> Result<([(String, String); 3], String)> {
    let found = getent("passwd", &[login])?;
    let fields: Vec<_> = found.lines().next().unwrap_or_default().split(':').collect();
    let (uid, gid, home) = match fields[..] {
        // getent takes a number for a uid, and would return somebody else.
        [name, _, uid, gid, _, home, ..] if name.eq_ignore_ascii_case(login) => (uid, gid, home),
        _ => bail!("this machine's directory has no user {login}; give --uid, and --gid and --groups if need be"),
    };
    let memberships = getent("initgroups", &[login])?;
    let mut ids = vec![gid];
    for id in memberships.split_whitespace().skip(1) {
        if id == "0" {
            eprintln!("hpcq: leaving out group 0, because no job runs in root's group");
        } else if !ids.contains(&id) {
            ids.push(id);
        }
    }
    let groups = getent("group", &ids)?;
    let groups = ids.iter().map(|id| group(id, &groups)).join(",");
    Ok(([(UID.into(), uid.into()), (GID.into(), gid.into()), (GROUPS.into(), groups)], home.into()))
}

/// A group whose name the annotation cannot hold, such as `domain users`, goes by its number.
fn group(id: &str, database: &str) -> String {
    let name = database.lines().find(|line| line.split(':').nth(2) == Some(id)).and_then(|line| line.split(':').next());
    match name.map(|name| format!("{name}={id}")) {
        Some(named) if !named.contains(',') && check(GROUPS, &named).is_ok() => named,
        _ => id.to_owned(),
    }
}

fn getent(database: &str, keys: &[&str]) -> Result<String> {
    let missing = "cannot run getent to look the user up; give --uid, and --gid and --groups if need be";
    let output = Command::new("getent").args(["--", database]).args(keys).output().context(missing)?;
    // 2 says that a key was not found.
    let has_answered = matches!(output.status.code(), Some(0 | 2));
    ensure!(has_answered, "getent {database} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Whether one annotation has a good value.
pub fn check(key: &str, value: &str) -> Result<(), Invalid> {
    Identity::read("any", &BTreeMap::from([(key.into(), value.into())])).map(drop)
}
