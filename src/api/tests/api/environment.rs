use hpcq_api::{Identity, Invalid, Partition, Settings};

use crate::{assert_refused, read};

fn identity(annotations: &[(&str, &str)]) -> Result<Identity, Invalid> {
    let annotations = annotations.iter().map(|(key, value)| (format!("hpcq.io/{key}"), (*value).to_owned())).collect();
    Identity::read("user-a", &annotations)
}

#[test]
fn a_namespace_without_annotations_is_user_1000() {
    let found = identity(&[]).unwrap();

    assert_eq!((&*found.login, found.uid, found.gid, &*found.home), ("user-a", 1000, 1000, "/home/user-a"));
}

#[test]
fn annotations_give_a_login_ids_and_groups() {
    let found = identity(&[("login", "User_A"), ("uid", " 2001"), ("groups", "chem = 3001, 3002,")]).unwrap();

    assert_eq!((found.uid, found.gid, &*found.home), (2001, 2001, "/home/User_A"));
    let groups: Vec<_> = found.groups.iter().map(|group| (group.name.as_deref(), group.id)).collect();
    assert_eq!(groups, [(Some("chem"), 3001), (None, 3002)]);
}

#[test]
fn no_user_is_root_or_has_a_name_that_is_a_path() {
    assert_refused(identity(&[("uid", "0")]), "hpcq.io/uid", "from 1");
    assert_refused(identity(&[("groups", "root=0")]), "hpcq.io/groups", "from 1");
    assert_refused(identity(&[("login", "../b")]), "hpcq.io/login", "letters");
    assert_refused(identity(&[("home", "/home/../etc")]), "hpcq.io/home", "absolute");
}

#[test]
fn a_mistake_in_a_mount_is_named() {
    let mounts = |list: &str| read::<Partition>(&format!("environment: {{mounts: [{list}]}}"));
    let field = |name: &str| format!("spec.environment.mounts{name}");

    assert!(mounts("{name: home, mountPath: '/home/{user}', provision: {hostPath: '/gpfs/{user}'}}").is_ok());
    assert_refused(mounts("{name: home, mountPath: '/home/{usr}'}"), &field("[0].mountPath"), "{user}");
    assert_refused(mounts("{name: a, mountPath: /.hpcq/input}"), &field("[0].mountPath"), "no dot");
    assert_refused(mounts("{name: a, mountPath: /a, subPath: x/../..}"), &field("[0].subPath"), "no ..");
    assert_refused(mounts("{name: a, mountPath: /a}, {name: b, mountPath: /a}"), &field("[1]"), "repeats");
}

#[test]
fn a_misspelt_key_in_the_sites_environment_is_refused() {
    let settings = Settings::from_yaml("environment: {mounts: [{name: apps, mountPath: /apps, readonly: true}]}");

    assert_refused(settings, "settings.environment.mounts.0.readonly", "no field");
}
