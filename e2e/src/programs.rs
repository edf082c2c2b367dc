//! The programs that tests run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;

/// Standard output, or standard error if the program fails.
pub fn try_run(program: &str, arguments: &[&str], input: &str) -> Result<String, String> {
    assert!(
        std::env::var_os("HPCQ_CLUSTER").is_some(),
        "these tests change the cluster in KUBECONFIG; run them with make e2e"
    );
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[track_caller]
pub fn run(program: &str, arguments: &[&str], input: &str) -> String {
    try_run(program, arguments, input).unwrap_or_else(|error| panic!("{program} {arguments:?} failed: {error}"))
}

pub fn try_kubectl(arguments: &[&str]) -> Result<String, String> {
    try_run("kubectl", arguments, "")
}

/// As the administrator.
#[track_caller]
pub fn kubectl(arguments: &[&str]) -> String {
    run("kubectl", arguments, "")
}

#[track_caller]
pub fn get(arguments: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["get", "--output=json"], arguments].concat())).unwrap()
}

/// As the administrator.
#[track_caller]
pub fn hpcq(arguments: &[&str]) -> String {
    run("hpcq", arguments, "")
}

/// The local cluster's own script, which injects faults.
#[track_caller]
pub fn cluster(arguments: &[&str]) -> String {
    // apt fails, rather than waits, while another is updating its lists.
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _only_one = (arguments.first() == Some(&"install")).then(|| INSTALLING.lock());
    run(&repository("tools/cluster").to_string_lossy(), arguments, "")
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
