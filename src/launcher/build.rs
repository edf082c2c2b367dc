//! Builds the PMI library that the launcher carries for Open MPI.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/step/pmi/library.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("libpmi.so");
    // It links to no C library, and so takes the few functions that it needs from whichever the job's image has.
    let status = Command::new(cc::Build::new().get_compiler().path())
        .args(["-std=c11", "-O2", "-Wall", "-s", "-shared", "-fPIC", "-nostdlib"])
        .args(["-fno-stack-protector", "-U_FORTIFY_SOURCE", SOURCE, "-o"])
        .arg(library)
        .status();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "cannot compile {SOURCE}: {status:?}");
}
