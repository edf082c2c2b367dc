//! The program alone. The launcher's tests run it with real clients, and find it because this test has cargo build it.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use hpcq_protocol::pmix::FromServer;

const PROGRAM: &str = env!("CARGO_BIN_EXE_hpcq-pmix");

#[test]
fn openpmix_is_linked_in() {
    let version = String::from_utf8(Command::new(PROGRAM).arg("--version").output().unwrap().stdout).unwrap();
    assert!(version.contains("with OpenPMIx"), "{version}: install the packages that build.rs names");
}

#[test]
fn a_description_that_cannot_be_read_is_answered_with_the_cause() {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(b"{}\n").unwrap();
    let status = Command::new(PROGRAM).arg("serve").stdin(OwnedFd::from(theirs)).status().unwrap();

    let answer = serde_json::from_str(&BufReader::new(ours).lines().next().unwrap().unwrap()).unwrap();
    assert!(matches!(&answer, FromServer::Failed(cause) if cause.contains("missing field")), "{answer:?}");
    assert_eq!(status.code(), Some(1));
}
