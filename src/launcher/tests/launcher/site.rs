//! What administrators set up: groups, the profile and users' directories.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::process::Command;

use hpcq_protocol::launch::*;

use crate::pod::*;

/// Like a module system, it defines a function, and would not survive `set -eu` or arguments.
const PROFILE: &str =
    "false; : $UNSET; [ $# = 0 ] || echo arguments\r\nexport SITE=yes\nmodule() { echo \"module $*\"; }";

#[test]
fn the_users_groups_are_named_in_etc_group() {
    let group = |name: Option<&str>, gid| Group { name: name.map(String::from), gid };
    let groups = vec![group(Some("chem"), 2001), group(None, 2002), group(Some("users"), 100), group(Some("a:b"), 7)];
    let [mut pod] = pods(&Launch { groups, ..launch(1) }, "");
    pod.install();
    assert!(pod.wait().success());
    let expected = "users:x:100:\ngroup7:x:7:user-a\nchem:x:2001:user-a\ngroup2002:x:2002:user-a\nroot:";
    assert!(pod.read("/.hpcq/shared/group").starts_with(expected));
}

#[test]
fn a_shell_script_gets_the_profiles_functions_and_its_own_arguments() {
    let launch = Launch { profile: PROFILE.into(), arguments: vec!["it's".into(), "$HOME *".into()], ..launch(1) };
    for first_line in
        ["", "#!/bin/sh -eu", "#!/bin/sh -", "#!/bin/bash", "#!/usr/bin/env bash", "#!/usr/bin/env -S bash -e"]
    {
        let script = format!("{first_line}\nmodule load \"$@\"; echo $SITE $# ${{0##*/}}; exit 4");
        let (report, log) = run(&launch, &script);
        assert_eq!(
            (report.exit_code, log.as_str()),
            (4, "module load it's $HOME *\nyes 2 slurm_script\n"),
            "{first_line}"
        );
    }
    assert_eq!(run(&launch, "#!/bin/sh -e\nfalse; echo never").1, "");
}

#[test]
fn other_scripts_and_commands_get_the_profiles_variables() {
    let launch = Launch { profile: PROFILE.into(), ..launch(1) };
    assert_eq!(run(&launch, "#!/usr/bin/awk -f\nBEGIN { print ENVIRON[\"SITE\"] }").1, "yes\n");
    assert_eq!(run(&Launch { command: vec!["printenv".into(), "SITE".into()], ..launch.clone() }, "").1, "yes\n");
    assert_eq!(run(&Launch { command: shell("module list"), ..launch }, "").1, "module list\n");
}

#[test]
fn srun_stays_on_the_path_of_a_login_shell() {
    assert!(run(&launch(1), "#!/bin/bash -l\necho $PATH").1.contains("/.hpcq/shared/bin:"));
}

#[test]
fn a_users_directory_is_made_private_on_every_node() {
    let mut pods: [Pod; 2] = pods(&launch(2), "true");
    for pod in &mut pods {
        pod.change(|launch| launch.user_directories = vec![pod.path("/tmp/user-a/7").display().to_string()]);
        pod.control(Control::default());
        pod.start();
    }
    assert_eq!(finish(&mut pods), Report::default());
    assert!(pods.iter().all(|pod| fs::metadata(pod.path("/tmp/user-a/7")).unwrap().mode() & 0o777 == 0o700));
}

#[test]
fn a_directory_that_another_user_owns_is_refused() {
    let [mut pod] = pods(&launch(1), "echo ran");
    let directory = pod.path("/tmp/user-a");
    if rustix::process::geteuid().is_root() {
        fs::create_dir(&directory).and_then(|()| chown(&directory, Some(4321), None)).unwrap();
    } else {
        symlink("/usr", &directory).unwrap();
    }
    pod.change(|launch| launch.user_directories = vec![directory.display().to_string()]);
    pod.start();
    assert_eq!(pod.finish().exit_code, 1);
    assert!(pod.log().contains("but belongs to uid") && !pod.log().contains("ran\n"), "{}", pod.log());
}

#[test]
fn a_home_that_lasts_beats_the_images_directory_and_a_submitters_that_is_missing() {
    let submitter = Submitter { directory: Some("/no/such".into()), ..Submitter::default() };
    let [mut pod] = pods(&Launch { submitter: Some(submitter), ..launch(1) }, "touch here $SLURM_SUBMIT_DIR/there");
    pod.change(|launch| launch.volumes = vec![launch.user.home.clone()]);
    pod.command.current_dir("/usr");
    pod.start();
    pod.finish();
    assert!(pod.path("/home/here").exists() && pod.path("/home/there").exists());
    assert!(pod.log().contains("submitted from /no/such, which its pod lacks"));
}

#[test]
fn a_secret_that_the_kubelet_left_empty_fails_the_job() {
    for (entry, expected) in [("..data", "hpcq: error: the secret a does not exist or is empty\n"), ("key", "ran\n")] {
        let [mut pod] = pods(&launch(1), "echo ran");
        pod.write(&format!("/tmp/{entry}"), "");
        let volume = RequiredVolume { path: pod.path("/tmp").display().to_string(), what: "the secret a".into() };
        pod.change(|launch| launch.required_volumes = vec![volume]);
        pod.start();
        pod.finish();
        assert_eq!(pod.log(), expected);
    }
}

#[test]
fn a_group_that_is_not_the_users_keeps_the_job_from_running() {
    // Root can take a group for the occasion. Anybody else has to make do with those they are in.
    let is_root = rustix::process::geteuid().is_root();
    let held = rustix::process::getgroups().unwrap().iter().map(|gid| gid.as_raw()).collect();
    let held: Vec<_> = if is_root { vec![4321] } else { held };
    for granted in [held.clone(), Vec::new()] {
        let is_allowed = held.iter().all(|gid| *gid == 100 || granted.contains(gid));
        let groups = granted.into_iter().map(|gid| Group { name: None, gid }).collect();
        let [pod] = pods(&Launch { groups, strict_groups: true, ..launch(1) }, "true");
        let mut command = Command::new("setpriv");
        command.args(is_root.then_some("--groups=4321")).arg(pod.command.get_program());
        let output = command.args(["run", "--root"]).arg(pod.path("/")).output().unwrap();
        assert_eq!(output.status.success(), is_allowed);
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("which is not the user's"), !is_allowed);
    }
}
