//! The commands that reach the cluster. A script stands in for `hpcq`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use hpcq_protocol::launch::*;

use crate::pod::*;

fn installed_and_run(slurm_commands: bool, script: &str) -> String {
    let launch = Launch { slurm_commands, controller_namespace: "queue".into(), ..launch(1) };
    let ([mut installer], [mut pod]) = (pods(&launch, script), pods(&launch, script));
    installer.write(IMAGE_COMMAND, "#!/bin/sh\necho ${0##*/} $* in $HPCQ_NAMESPACE");
    fs::set_permissions(installer.path(IMAGE_COMMAND), Permissions::from_mode(0o755)).unwrap();
    installer.install();
    assert!(installer.wait().success(), "{}", installer.log());
    fs::remove_dir_all(pod.path(SHARED_DIRECTORY)).unwrap();
    fs::rename(installer.path(SHARED_DIRECTORY), pod.path(SHARED_DIRECTORY)).unwrap();
    pod.start();
    pod.finish();
    pod.log()
}

#[test]
fn a_job_has_the_commands_only_if_it_is_to_be_given_them() {
    let script = "PATH=${PATH%%:*}; sbatch a; scontrol requeue 7";

    assert_eq!(installed_and_run(true, script), "sbatch a in queue\nhpcq scontrol requeue 7 in queue\n");
    let log = installed_and_run(false, script);
    assert!(log.contains("not found") && log.contains("set slurmCommands: true"), "{log}");
}
