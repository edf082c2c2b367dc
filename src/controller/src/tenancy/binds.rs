//! What becomes of a job's `container`. It may show at another place only what its mounts give it anyway.
//!
//! Where the site allows user namespaces the launcher mounts, as the user. Otherwise the kubelet does, as root, so it is
//! never given a path inside a volume that holds other people's files: it would follow the user's links out of the part
//! that was granted, and pass through directories that the user may not enter.

use std::path::Path;

use hpcq_protocol::container::{Bind, Container};

use super::mount::{Blocked, Mount, Source};

/// Scripts for Pyxis ask for parts of these, and every container has them from its pod.
const OF_POD: [&str; 4] = ["/dev", "/proc", "/sys", "/tmp"];
const NAMESPACES: &str = "needs user namespaces, which this site has not turned on (settings.jobs.userNamespaces)";

/// Returns what is left for the launcher. `private` has the paths of the granted mounts whose whole volume is this user's.
pub fn resolve(
    mut container: Container,
    mounts: &mut Vec<Mount>,
    private: &[String],
    has_namespaces: bool,
) -> Result<Container, Blocked> {
    if let Some(file) = container.image_file.as_ref().filter(|file| holder(mounts, file).is_none()) {
        return Err(refuse(format!("the image {file} is on none of the job's mounts, {}", listed(mounts))));
    }
    if container.needs_own_root() && !has_namespaces {
        let what = if container.image_file.is_some() { "an image in a file" } else { "remapRoot or entrypoint" };
        return Err(refuse(format!("{what} {NAMESPACES}; run an image from a registry, as the user")));
    }
    let mut left = Vec::new();
    for bind in std::mem::take(&mut container.mounts) {
        let Some(source) = &bind.source else {
            left.push(bind);
            continue;
        };
        let (holder, is_in_place) = (holder(mounts, source), Path::new(source) == Path::new(&bind.mount_path));
        if holder.is_none() && !mounts.iter().any(|mount| is_within(&mount.path, source)) {
            if is_in_place && OF_POD.iter().any(|own| is_within(source, own)) {
                continue;
            }
            return Err(refuse(format!("{source} is on none of the job's mounts, {}", listed(mounts))));
        }
        let is_as_asked = is_in_place && (!bind.read_only || holder.is_some_and(|mount| mount.read_only));
        if !is_as_asked || container.image_file.is_some() || container.entrypoint == Some(true) {
            left.push(bind);
        }
    }
    if has_namespaces {
        return Ok(Container { mounts: left, ..container });
    }
    let granted = mounts.clone();
    for bind in &left {
        for mount in by_kubelet(bind, &granted, private)? {
            match mounts.iter_mut().find(|other| other.path == mount.path) {
                None => mounts.push(mount),
                Some(same) if (&same.source, &same.sub_path) == (&mount.source, &mount.sub_path) => *same = mount,
                Some(_) => return Err(refuse(format!("{} is mounted already; choose another place", mount.path))),
            }
        }
    }
    Ok(container)
}

/// The part of the mount that holds the source, and each mount below that.
fn by_kubelet(bind: &Bind, mounts: &[Mount], private: &[String]) -> Result<Vec<Mount>, Blocked> {
    let Some(source) = &bind.source else { return Err(refuse(format!("a tmpfs mount {NAMESPACES}"))) };
    let join =
        |start: &str, rest: &Path| Path::new(start).join(rest).display().to_string().trim_end_matches('/').to_owned();
    let mut moved = Vec::new();
    if let Some(mount) = holder(mounts, source).filter(|mount| !is_within(&mount.path, source)) {
        if mount.granted && !private.contains(&mount.path) {
            return Err(refuse(format!("mounting a part of {0} {NAMESPACES}; mount all of {0}", mount.path)));
        }
        let rest = Path::new(source).strip_prefix(&mount.path).unwrap_or(Path::new(""));
        let sub_path = Some(join(mount.sub_path.as_deref().unwrap_or_default(), rest));
        moved.push(Mount { path: join(&bind.mount_path, Path::new("")), sub_path, ..mount.clone() });
    }
    for mount in mounts {
        if let Ok(rest) = Path::new(&mount.path).strip_prefix(source) {
            moved.push(Mount { path: join(&bind.mount_path, rest), ..mount.clone() });
        }
    }
    // A second volume of that kind would be another, empty one.
    if moved.iter().any(|mount| matches!(mount.source, Source::Temporary { .. })) {
        return Err(refuse(format!("{source} is temporary, and mounting it twice {NAMESPACES}")));
    }
    Ok(moved.into_iter().map(|mount| Mount { read_only: mount.read_only || bind.read_only, ..mount }).collect())
}

/// The innermost mount that the path is on.
fn holder<'a>(mounts: &'a [Mount], path: &str) -> Option<&'a Mount> {
    mounts.iter().filter(|mount| is_within(path, &mount.path)).max_by_key(|mount| mount.path.len())
}

fn is_within(path: &str, directory: &str) -> bool {
    Path::new(path).starts_with(directory)
}

fn listed(mounts: &[Mount]) -> String {
    let paths = Vec::from_iter(mounts.iter().map(|mount| mount.path.as_str()));
    format!("which are {}; name a path on one of those", crate::text::cut(&paths.join(", "), 400))
}

fn refuse(message: String) -> Blocked {
    Blocked("InvalidContainer", message)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The pod's further mounts and the launcher's, or why there are none.
    fn resolved(container: Value, has_namespaces: bool) -> Result<(Vec<String>, usize), String> {
        let mount = |path: &str, claim: &str, sub_path: Option<&str>, read_only| Mount {
            path: path.into(),
            source: Source::Claim(claim.into()),
            sub_path: sub_path.map(Into::into),
            read_only,
            granted: true,
            provision: None,
        };
        let granted = [
            mount("/home/a", "homes", Some("a"), false),
            mount("/data/a", "own", None, false),
            mount("/apps", "apps", None, true),
        ];
        let mut mounts = granted.to_vec();
        let left =
            resolve(serde_json::from_value(container).unwrap(), &mut mounts, &["/data/a".into()], has_namespaces);
        let shown = |it: &Mount| {
            let (part, mode) = (it.sub_path.as_deref().unwrap_or("-"), if it.read_only { "ro" } else { "rw" });
            format!("{} {part} {} {mode}", it.claim().unwrap(), it.path)
        };
        Ok((
            mounts.iter().filter(|it| !granted.contains(it)).map(shown).collect(),
            left.map_err(|it| it.1)?.mounts.len(),
        ))
    }

    fn bind(source: &str, path: &str) -> Value {
        json!({"mounts": [{"source": source, "mountPath": path}]})
    }

    #[test]
    fn the_kubelet_mounts_whole_grants_and_parts_of_private_ones_with_no_more_rights() {
        for (source, path, mount) in [
            ("/home/a", "/work", "homes a /work rw"),
            ("/home", "/users", "homes a /users/a rw"),
            ("/apps", "/opt", "apps - /opt ro"),
            ("/data/a/set/1", "/input", "own set/1 /input rw"),
        ] {
            assert_eq!(resolved(bind(source, path), false), Ok((vec![mount.into()], 0)));
        }
    }

    #[test]
    fn a_part_of_a_shared_volume_is_mounted_only_as_the_user() {
        assert!(resolved(bind("/home/a/link", "/work"), false).unwrap_err().contains("needs user namespaces"));
        assert_eq!(resolved(bind("/home/a/link", "/work"), true), Ok((vec![], 1)));
    }

    #[test]
    fn what_is_in_its_place_already_needs_no_mount() {
        for path in ["/home/a/run", "/home", "/dev/infiniband"] {
            assert_eq!(resolved(bind(path, path), false), Ok((vec![], 0)));
        }
    }

    #[test]
    fn a_path_on_no_mount_is_refused_with_those_that_there_are() {
        for container in
            [bind("/home/b", "/b"), bind("/etc", "/etc"), bind("/dev", "/d"), json!({"imageFile": "/x.sif"})]
        {
            let message = resolved(container, true).unwrap_err();
            assert!(message.contains("on none of the job's mounts, which are /home/a, /data/a, /apps"), "{message}");
        }
    }
}
