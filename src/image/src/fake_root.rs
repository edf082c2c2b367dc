//! Lets package managers work for a user who appears as root.
//!
//! A user namespace of one user has no other ids, so giving a file or a process to another one would fail.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter, sock_fprog};

use crate::mounts;

const CALLS: &[c_long] = &[
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_chown,
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
];
/// As seccomp names it. The calls of 32-bit programs have other numbers.
const ARCHITECTURE: u32 = cfg_select! {
    target_arch = "x86_64" => 0xc000_003e,
    target_arch = "powerpc64" => 0xc000_0015,
    target_arch = "aarch64" => 0xc000_00b7,
};

/// From now on those calls succeed, and do nothing.
#[allow(unsafe_code)]
pub fn ignore_changes_of_owner() -> Result<()> {
    let instruction =
        |code: u32, jt: usize, jf: usize, k| sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    let skip = |value, if_equal, otherwise| instruction(BPF_JMP | BPF_JEQ | BPF_K, if_equal, otherwise, value);
    let mut filter = vec![load(4), skip(ARCHITECTURE, 0, CALLS.len() + 1), load(0)];
    filter.extend(CALLS.iter().enumerate().map(|(index, call)| skip(*call as u32, CALLS.len() - index, 0)));
    filter.extend([libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_ERRNO].map(|it| instruction(BPF_RET | BPF_K, 0, 0, it)));
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which outlives the call.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }.context("cannot pretend to be root")
}

/// apt checks that it has become its own user, so it is told not to try. Other images lack the directory.
pub fn tell_apt(root: &Path) {
    let path = mounts::resolve(root, Path::new("/etc/apt/apt.conf.d/99-one-user"));
    let _ = path.and_then(|path| fs::write(path, "APT::Sandbox::User \"root\";\n"));
}
