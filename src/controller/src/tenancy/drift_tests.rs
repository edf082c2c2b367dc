//! What a change of `provision` does to claims that exist.

use hpcq_api::Provision;
use serde_json::{Value, json};

use super::*;
use crate::observe::storage::{ClaimView, ClassView, VolumeView};

fn mounting(provision: Value) -> Environment {
    serde_json::from_value(json!({"mounts": [{"name": "work", "mountPath": "/work", "provision": provision}]})).unwrap()
}

/// `user-a` has the claim that `made` gave, and the site now says `now`. Of the classes, only `fast` expands.
fn changed(made: Value, now: Value) -> Tenancy {
    let users = [("user-a".into(), Identity::read("user-a", &BTreeMap::new()))].into();
    let mut tenancy = Tenancy { users, site: mounting(now), ..Tenancy::default() };
    let manifests = serde_json::from_value::<Provision>(made).unwrap().manifests("user-a", "work").unwrap();
    let claim = ClaimView::of(serde_json::from_value(manifests.claim).unwrap());
    tenancy.storage.see_claim(ClaimView { bound: true, ..claim });
    let volume = manifests.volume.map(|volume| VolumeView::of(serde_json::from_value(volume).unwrap()));
    tenancy.storage.volumes.extend(volume.map(|volume| (volume.name.clone(), volume)));
    tenancy.storage.classes.insert("fast".into(), ClassView { expands: true, ..ClassView::default() });
    tenancy
}

fn drift_in(tenancy: &Tenancy, snapshot: &Snapshot) -> Drift {
    Declared::new(tenancy, snapshot).drifts(&"user-a".into()).pop().unwrap().1
}

fn drift(tenancy: &Tenancy) -> Drift {
    drift_in(tenancy, &Snapshot::default())
}

fn fast(size: &str) -> Value {
    json!({"storageClass": "fast", "size": size})
}

#[test]
fn a_claim_grows_where_its_class_allows_and_is_left_alone_if_nothing_changed() {
    assert_eq!(drift(&changed(fast("1Gi"), fast("2Gi"))), Drift { grow_to: Some(2 << 30), ..Drift::default() });
    for same in [fast("1500000K"), json!({}), json!({"hostPath": "/old", "accessMode": "ReadOnlyMany"})] {
        assert_eq!(drift(&changed(same.clone(), same)), Drift::default());
    }
}

#[test]
fn any_other_change_leaves_the_claim_and_says_why() {
    let (old, slow) = (json!({"hostPath": "/old"}), |size| json!({"storageClass": "slow", "size": size}));
    let cases = [
        (fast("2Gi"), fast("1Gi"), "it has 2Gi and its mount asks for 1Gi, but Kubernetes cannot shrink"),
        (slow("1Gi"), slow("2Gi"), "does not allow expansion"),
        (slow("1Gi"), fast("2Gi"), "the storage class fast"),
        (fast("1Gi"), old.clone(), "the directory /old"),
        (old.clone(), json!({}), "the default storage class"),
        (old.clone(), json!({"hostPath": "/new/{user}"}), "now names /new/user-a"),
        (old.clone(), json!({"hostPath": "/old", "size": "5Gi"}), "file system's own quota"),
        (old, json!({"hostPath": "/old", "accessMode": "ReadOnlyMany"}), "the access mode ReadOnlyMany"),
    ];
    for (made, now, cause) in cases {
        let Drift { grow_to, reason, .. } = drift(&changed(made, now));

        assert!(grow_to.is_none() && reason.as_ref().is_some_and(|it| it.contains(cause)), "{cause}: {reason:?}");
    }
}

#[test]
fn a_size_that_was_or_may_have_been_chosen_for_the_user_is_kept() {
    let following = |follows: Option<&str>, size| {
        let mut tenancy = changed(fast("1Gi"), fast(size));
        tenancy.storage.claim_by_uid("").unwrap().follows = follows.map(String::from);
        drift(&tenancy)
    };

    assert_eq!(following(Some("all-but-size"), "2Gi"), Drift::default());
    assert_eq!(following(Some("nothing"), "2Gi"), Drift::default());
    assert!(following(None, "2Gi").reason.unwrap().contains("may have been chosen"));
    assert_eq!(following(None, "1Gi"), Drift { starts_to_follow: true, ..Drift::default() });
}

#[test]
fn the_provision_of_the_users_own_account_wins_over_the_sites() {
    let (mut tenancy, mut snapshot) = (changed(fast("1Gi"), fast("9Gi")), Snapshot::default());
    for (name, user, size) in [("chem", "user-a", "3Gi"), ("bio", "user-b", "5Gi")] {
        let account = hpcq_types::Account { name: name.into(), users: [user.into()].into(), ..Default::default() };
        snapshot.accounts.insert(name.into(), account);
        tenancy.accounts.insert(name.into(), mounting(fast(size)));
    }

    assert_eq!(drift_in(&tenancy, &snapshot).grow_to, Some(3 << 30));
}
