//! Finds the static archives of OpenPMIx and of what it uses, where Debian's packages put them.
//!
//! `HPCQ_OPENPMIX_ROOT` names a folder in which those packages are unpacked, for another architecture.

use std::env;
use std::path::PathBuf;

const ROOT_VARIABLE: &str = "HPCQ_OPENPMIX_ROOT";
/// Each comes before those that it uses.
const LIBRARIES: [&str; 5] = ["pmix", "hwloc", "event_pthreads", "event_core", "z"];
const PACKAGES: &str = "libpmix-dev libhwloc-dev libevent-dev zlib1g-dev";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(openpmix)");
    println!("cargo::rerun-if-env-changed={ROOT_VARIABLE}");
    let root = PathBuf::from(env::var_os(ROOT_VARIABLE).unwrap_or_else(|| "/".into()));
    let target = env::var("TARGET").expect("cargo sets it");
    let usual = root.join("usr/lib").join(target.replace("-unknown", ""));
    let find = |name| {
        let places = [usual.join("pmix2/lib"), usual.clone()].map(|folder| folder.join(format!("lib{name}.a")));
        places.into_iter().find(|path| path.exists())
    };
    let Some(archives) = LIBRARIES.into_iter().map(find).collect::<Option<Vec<_>>>() else {
        println!("cargo::warning=OpenPMIx was not found, so this build cannot serve PMIx. Install: {PACKAGES}");
        // Installed files keep their old dates, so cargo would not notice them. A missing one makes it look every time.
        println!("cargo::rerun-if-changed=missing");
        return;
    };
    println!("cargo::rustc-cfg=openpmix");
    for (name, archive) in LIBRARIES.iter().zip(archives) {
        // Searching the system's own folder would also find its C library, ahead of a cross compiler's.
        let copy = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join(format!("lib{name}.a"));
        std::fs::copy(&archive, copy).expect("the archive can be copied");
        println!("cargo::rerun-if-changed={}", archive.display());
        println!("cargo::rustc-link-lib=static={name}");
    }
    println!("cargo::rustc-link-search=native={}", env::var("OUT_DIR").expect("cargo sets it"));
    // OpenPMIx's `native` check compares the user id that a client says it has with the server's. That proves nothing
    // over TCP, and refuses a task that is root in a user namespace. All of a pod is one user's, so `none` stands in.
    println!("cargo::rustc-link-arg-bins=-Wl,--wrap=pmix_native_module");
    println!("cargo::rustc-link-arg-bins=-Wl,--defsym=__wrap_pmix_native_module=pmix_none_module");
}
