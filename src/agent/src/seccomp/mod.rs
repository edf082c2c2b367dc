//! The seccomp profiles for jobs: what a runtime's default allows, and the calls that HPC codes need besides. A second
//! one, which a site may ask for, also allows user namespaces.
//!
//! A profile cannot extend another, so `allowed.txt` lists every call.

use std::path::Path;
use std::{fs, io};

use hpcq_api::node_report::{NAMESPACES_SECCOMP_PROFILE, SECCOMP_PROFILE};
use serde_json::{Value, json};

const ENOSYS: u32 = 38;
const AF_VSOCK: u32 = 40;
/// Every `CLONE_NEW...` flag of `clone`.
const NEW_NAMESPACES: u32 = 0x7e02_0000;
/// A network namespace would open the kernel's firewall and traffic control to a job, and a cgroup namespace would let it
/// mount its own cgroup for writing. Containers need neither.
const NETWORK_AND_CGROUP_NAMESPACES: u32 = 0x4200_0000;
/// What it takes to build a container. The kernel allows these only within namespaces that the job has made.
const CONTAINER_CALLS: &str = "mount umount umount2 pivot_root chroot setns sethostname setdomainname \
    fsopen fsconfig fsmount fspick open_tree move_mount mount_setattr";
/// The arguments of `personality` that are allowed: Linux and its 32-bit form, with and without an old version number,
/// and the query.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

/// Writes the profiles in the kubelet's directory. Any pod may name one, so the wider is there only while it is wanted.
pub fn install(directory: &Path, user_namespaces: bool) -> io::Result<()> {
    write(&directory.join(SECCOMP_PROFILE), &profile(false))?;
    let wider = directory.join(NAMESPACES_SECCOMP_PROFILE);
    match user_namespaces {
        true => write(&wider, &profile(true)),
        false if wider.exists() => fs::remove_file(wider),
        false => Ok(()),
    }
}

/// A container that starts meanwhile reads the old file or the new.
fn write(path: &Path, profile: &Value) -> io::Result<()> {
    let draft = path.with_extension("new");
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(&draft, format!("{profile:#}\n"))?;
    fs::rename(draft, path)
}

fn profile(user_namespaces: bool) -> Value {
    let lines = include_str!("allowed.txt").lines().filter(|line| !line.starts_with('#'));
    let names = Vec::from_iter(lines.flat_map(str::split_whitespace));
    let allow_if = |name: &str, test: &str, value: u32| json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "op": test, "value": value}]});
    let refused_flags = if user_namespaces { NETWORK_AND_CGROUP_NAMESPACES } else { NEW_NAMESPACES };
    let mut rules = vec![
        json!({"names": names, "action": "SCMP_ACT_ALLOW"}),
        // A vsock reaches a virtual machine's host, and no network policy applies to it.
        allow_if("socket", "SCMP_CMP_NE", AF_VSOCK),
        allow_if("clone", "SCMP_CMP_MASKED_EQ", refused_flags),
        // A filter cannot read its flags. Told that there is no such call, glibc uses `clone`.
        json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
    ];
    rules.extend(PERSONALITIES.map(|personality| allow_if("personality", "SCMP_CMP_EQ", personality)));
    if user_namespaces {
        rules.push(json!({"names": Vec::from_iter(CONTAINER_CALLS.split_whitespace()), "action": "SCMP_ACT_ALLOW"}));
        rules.push(allow_if("unshare", "SCMP_CMP_MASKED_EQ", refused_flags));
    }
    let architectures: &[&str] = match std::env::consts::ARCH {
        "x86_64" => &["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"],
        "aarch64" => &["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"],
        // The machine's own is always included.
        _ => &[],
    };
    json!({"defaultAction": "SCMP_ACT_ERRNO", "architectures": architectures, "syscalls": rules})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_second_profile_allows_namespaces_and_it_goes_when_it_is_no_longer_wanted() {
        let directory = tempfile::tempdir().unwrap();
        let allows_unshare =
            |name| fs::read_to_string(directory.path().join(name)).ok().map(|text| text.contains("unshare"));

        install(directory.path(), true).unwrap();
        assert_eq!([SECCOMP_PROFILE, NAMESPACES_SECCOMP_PROFILE].map(allows_unshare), [Some(false), Some(true)]);

        install(directory.path(), false).unwrap();
        assert_eq!([SECCOMP_PROFILE, NAMESPACES_SECCOMP_PROFILE].map(allows_unshare), [Some(false), None]);
    }
}
