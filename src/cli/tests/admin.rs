//! What administrators' commands do before they reach a cluster.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

const VALUES: &str = "\
settings:
  environment:
    mounts:
      - {name: home, mountPath: '/users/{user}', provision: {size: 16G, hostPath: '/gpfs/home/{user}'}}
      - {name: scratch, mountPath: /scratch, provision: {size: 32Gi, storageClass: fast, accessMode: ReadWriteOnce}}
      - {name: apps, mountPath: /apps, provision: {nfs: {server: files, path: /apps}, accessMode: ReadOnlyMany}}
      - {name: tmp, mountPath: /tmp, temporary: {}}
";
/// A directory with one user, in the words of glibc's getent.
const GETENT: &str = r#"#!/bin/sh
case "$2 $3" in
  "passwd User_A" | "passwd 2001") echo 'User_A:x:2001:3000::/users/User_A:/bin/sh' ;;
  "passwd root") echo 'root:x:0:0::/root:/bin/sh' ;;
  "initgroups User_A") echo 'User_A                3001 0 3002 3003' ;;
  "group 3000") printf 'staff:x:3000:\nchem:x:3001:User_A\ndomain users:x:3002:\n'; exit 2 ;;
  *) exit 2 ;;
esac
"#;

/// Runs in a folder where `file` has this content, and where there is no cluster.
fn hpcq(arguments: &str, file: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), file).unwrap();
    // Written by a child, so that no other test's fork holds it open when it runs.
    let write = Command::new("sh").args(["-c", r#"printf %s "$0" >getent"#, GETENT]).current_dir(&folder).status();
    assert!(write.unwrap().success());
    std::fs::set_permissions(folder.path().join("getent"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_hpcq"));
    command.args(arguments.split(' ')).current_dir(&folder).env_clear().env("PATH", folder.path());
    let output = command.env("KUBECONFIG", "absent").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn print(arguments: &str, values: impl AsRef<[u8]>) -> Result<String, String> {
    hpcq(&format!("user add --print --values file {arguments}"), values)
}

fn manifest(printed: &str, kind: &str, name: &str) -> Value {
    let mut all = serde_yaml::Deserializer::from_str(printed).map(|document| Value::deserialize(document).unwrap());
    all.find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap_or_default()
}

#[test]
fn a_user_takes_uid_groups_and_home_from_the_directory() {
    let printed = print("User_A", VALUES).unwrap();

    let annotations = json!({"hpcq.io/login": "User_A", "hpcq.io/uid": "2001", "hpcq.io/gid": "3000",
        "hpcq.io/groups": "staff=3000,chem=3001,3002,3003", "hpcq.io/home": "/users/User_A"});
    assert_eq!(manifest(&printed, "Namespace", "user-a")["metadata"]["annotations"], annotations);
    let subjects = &manifest(&printed, "RoleBinding", "hpcq-user")["subjects"];
    assert_eq!([&subjects[0]["name"], &subjects[1]["name"]], ["User_A", "default"]);
    assert!(!print("User_A", "").unwrap().contains("hpcq.io/home"), "no mount gives jobs that home");
}

#[test]
fn each_provisioned_mount_gets_a_claim_and_a_volume_that_only_it_can_bind() {
    let printed = print("user-b --uid 2002 --size scratch=1T --storage-quota 1500G", VALUES).unwrap();

    let spec = |kind, name| manifest(&printed, kind, name)["spec"].clone();
    let home = spec("PersistentVolume", "hpcq-user-b.home");
    assert_eq!(home["hostPath"]["path"], "/gpfs/home/user-b");
    assert_eq!(home["claimRef"], json!({"namespace": "user-b", "name": "home"}));
    assert_eq!(spec("PersistentVolumeClaim", "home")["resources"]["requests"]["storage"], "16Gi");
    assert_eq!(
        spec("PersistentVolumeClaim", "scratch"),
        json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": "1Ti"}}})
    );
    assert_eq!(spec("PersistentVolume", "hpcq-user-b.apps")["nfs"]["readOnly"], true);
    assert_eq!(spec("PersistentVolumeClaim", "tmp"), Value::Null);
    assert_eq!(spec("ResourceQuota", "hpcq-user")["hard"]["requests.storage"], "1500Gi");
}

#[test]
fn values_that_were_saved_on_windows_give_the_same_user() {
    let text = format!("\u{feff}{}", VALUES.replace('\n', "\r\n"));
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();

    for saved in [text.into_bytes(), wide] {
        assert_eq!(print("User_A", saved).unwrap(), print("User_A", VALUES).unwrap());
    }
}

#[test]
fn a_user_who_would_be_unsafe_or_is_misspelt_is_refused() {
    for (arguments, cause) in [
        ("root", "must be a number from 1"),
        ("user-b --uid 2002 --groups wheel=0", "must be a number from 1"),
        ("user-b", "has no user user-b; give --uid"),
        ("2001", "has no user 2001"),
        ("../etc --uid 2002", "hpcq.io/login"),
        ("kube-system --uid 2002", "belongs to the system"),
        ("user-b --uid 2002 -n hpcq-system", "belongs to the system"),
        ("_b --uid 2002", "cannot name a namespace"),
        ("user-b --uid 2002 --size hom=1Gi", "names the claim hom"),
        ("user-b --uid 2002 --mail user-b", "is not a mail address"),
        ("user-b --uid 2002 --container-disk 100", "an amount with a unit"),
    ] {
        let refusal = print(arguments, VALUES).unwrap_err();
        assert!(refusal.contains(cause), "{arguments}: {refusal}");
    }
}

#[test]
fn only_a_whole_backup_of_a_known_format_is_restored() {
    let first = r#"{"format": 1, "taken": "2027-03-02T14:20:00Z", "jobIds": {"reservedThrough": 100},
        "ledgers": [{"account": "chem", "usage": {"consumed": 7200000}, "charged": []}]}"#;
    for (file, cause) in [
        (first, "cannot find a cluster"),
        (&first[..120], "not a whole file"),
        ("", "not a whole file"),
        (r#"{"format": 2}"#, "a newer hpcq wrote"),
    ] {
        let refusal = hpcq("ledger restore file", file).unwrap_err();
        assert!(refusal.contains(cause), "{file}: {refusal}");
    }
}

#[test]
fn a_backup_of_the_history_replaces_no_file_and_a_foreign_file_is_not_restored() {
    for (arguments, file, cause) in [
        ("history backup file", "", "cannot create file: it exists already"),
        ("history backup absent/file", "", "cannot create absent/file"),
        ("history backup new", "", "cannot find a cluster"),
        ("history restore absent", "", "cannot restore absent"),
        ("history restore file", "", "the backup is cut off"),
        ("history restore file", r#"{"format": 1}"#, "no backup of hpcq's history"),
    ] {
        let refusal = hpcq(arguments, file).unwrap_err();
        assert!(refusal.contains(cause), "{arguments}: {refusal}");
    }
}

#[test]
fn an_import_does_not_take_a_misspelt_time_zone_for_utc() {
    for arguments in [&["import", "slurm.conf"][..], &["history", "import", "--dry-run", "past.txt"]] {
        let output =
            Command::new(env!("CARGO_BIN_EXE_hpcq")).args(arguments).env("TZ", "Europe/Roma").output().unwrap();

        assert!(String::from_utf8_lossy(&output.stderr).contains("TZ names no time zone"), "{output:?}");
    }
}
