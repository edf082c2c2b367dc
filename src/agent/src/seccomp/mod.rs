//! The seccomp profile for jobs: what a runtime's default allows, and the calls that HPC codes need besides.
//!
//! A profile cannot extend another, so `allowed.txt` lists every call.

use std::path::Path;
use std::{fs, io};

use hpcq_api::node_report::SECCOMP_PROFILE;
use serde_json::{Value, json};

const ENOSYS: u32 = 38;
const AF_VSOCK: u32 = 40;
/// Every `CLONE_NEW...` flag of `clone`.
const NEW_NAMESPACES: u32 = 0x7e02_0000;
/// The arguments of `personality` that are allowed: Linux and its 32-bit form, with and without an old version number,
/// and the query.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

/// Writes the profile in the kubelet's directory. A container that starts meanwhile reads the old file or the new.
pub fn install(directory: &Path) -> io::Result<()> {
    let path = directory.join(SECCOMP_PROFILE);
    let draft = path.with_extension("new");
    fs::create_dir_all(path.parent().unwrap_or(directory))?;
    fs::write(&draft, format!("{:#}\n", profile()))?;
    fs::rename(draft, path)
}

fn profile() -> Value {
    let lines = include_str!("allowed.txt").lines().filter(|line| !line.starts_with('#'));
    let names = Vec::from_iter(lines.flat_map(str::split_whitespace));
    let allow_if = |name: &str, test: &str, value: u32| json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "op": test, "value": value}]});
    let mut rules = vec![
        json!({"names": names, "action": "SCMP_ACT_ALLOW"}),
        // A vsock reaches a virtual machine's host, and no network policy applies to it.
        allow_if("socket", "SCMP_CMP_NE", AF_VSOCK),
        allow_if("clone", "SCMP_CMP_MASKED_EQ", NEW_NAMESPACES),
        // A filter cannot read its flags. Told that there is no such call, glibc uses `clone`.
        json!({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS}),
    ];
    rules.extend(PERSONALITIES.map(|personality| allow_if("personality", "SCMP_CMP_EQ", personality)));
    let architectures: &[&str] = match std::env::consts::ARCH {
        "x86_64" => &["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"],
        "aarch64" => &["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"],
        // The machine's own is always included.
        _ => &[],
    };
    json!({"defaultAction": "SCMP_ACT_ERRNO", "architectures": architectures, "syscalls": rules})
}
