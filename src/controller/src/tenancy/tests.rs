//! Mounts, and where they let a job run.

use hpcq_sched::Node;
use hpcq_types::{Request, Requirement, Selector};

use super::*;
use crate::observe::storage::{ClaimView, ClassView, HOSTNAME_LABEL, VolumeView};

fn tenancy(site: serde_json::Value) -> Tenancy {
    let annotations = [("hpcq.io/login".into(), "user_a".into()), ("hpcq.io/uid".into(), "2001".into())].into();
    let users = [("user-a".into(), Identity::read("user-a", &annotations))].into();
    Tenancy { users, site: serde_json::from_value(site).unwrap(), ..Tenancy::default() }
}

fn environment(tenancy: &Tenancy, mounts: serde_json::Value) -> Result<JobEnvironment, Blocked> {
    let spec = HpcJobSpec { mounts: serde_json::from_value(mounts).unwrap(), ..HpcJobSpec::default() };
    tenancy.job_environment(
        &"user-a".into(),
        7,
        &spec,
        &Route { partition: Some("gpu".into()), account: Some("chem".into()) },
    )
}

fn claim(mode: &str) -> ClaimView {
    let (class, modes) = (Some("late".into()), vec![mode.into()]);
    ClaimView { namespace: "user-a".into(), name: "data".into(), class, modes, bytes: 10, ..ClaimView::default() }
}

fn on(node: &str) -> Vec<Selector> {
    vec![Selector(vec![Requirement::In(HOSTNAME_LABEL.into(), vec![node.into()])])]
}

fn node(name: &str) -> Node {
    Node { name: name.into(), labels: [(HOSTNAME_LABEL.into(), name.into())].into(), ..Node::default() }
}

/// Free volumes by name, node and size, in a class that binds late.
fn storage(claim: ClaimView, provisions: bool, volumes: &[(&str, &str, u64)]) -> Storage {
    let mut storage = Storage::default();
    storage.classes.insert("late".into(), ClassView { binds_late: true, provisions, ..ClassView::default() });
    for (name, node, bytes) in volumes.iter().copied() {
        let (class, modes) = (claim.class.clone(), claim.modes.clone());
        let free = VolumeView {
            name: name.into(),
            nodes: on(node),
            available: true,
            class,
            modes,
            bytes,
            ..VolumeView::default()
        };
        storage.volumes.insert(name.into(), free);
    }
    storage.see_claim(claim);
    storage
}

fn restrictions(storage: &Storage, request: &Request, holder: Option<&Node>) -> Result<Restrictions, &'static str> {
    let source = Source::Claim("data".into());
    let mount =
        Mount { path: "/data".into(), source, sub_path: None, read_only: false, granted: false, provision: None };
    let mut restrictions = Restrictions::default();
    storage.restrict(&mut restrictions, ("user-a", request), &mount, |_| holder).map_err(|blocked| blocked.0)?;
    Ok(restrictions)
}

#[test]
fn an_account_is_laid_over_its_partition_and_that_over_the_site() {
    let mut tenancy = tenancy(serde_json::json!({
        "env": {"SCRATCH": "/scratch/{user}/{job}", "LEVEL": "site"}, "profile": "one", "containerDisk": "1Gi",
        "mounts": [{"name": "home", "mountPath": "/home"}, {"name": "work", "mountPath": "/work"}],
    }));
    let partition = serde_json::json!({"environment": {"env": {"LEVEL": "partition"}, "profile": "two"}});
    tenancy.partitions.insert("gpu".into(), serde_json::from_value(partition).unwrap());
    let work = serde_json::json!({"name": "work", "mountPath": "/work/{account}", "subPath": "{uid}"});
    let account = serde_json::json!({"containerDisk": "2Gi", "mounts": [work]});
    tenancy.accounts.insert("chem".into(), serde_json::from_value(account).unwrap());

    let found = environment(&tenancy, serde_json::json!([])).unwrap();

    assert_eq!((&*found.variables["SCRATCH"], &*found.variables["LEVEL"]), ("/scratch/user_a/7", "partition"));
    assert_eq!((&*found.profile, found.container_disk_bytes), ("one\ntwo\n", Some(2 << 30)));
    let paths: Vec<_> = found.mounts.iter().map(|mount| (&*mount.path, mount.sub_path.as_deref())).collect();
    assert_eq!(paths, [("/home", None), ("/work/chem", Some("2001"))]);
}

#[test]
fn a_home_that_no_mount_covers_is_temporary() {
    let found = environment(&tenancy(serde_json::json!({})), serde_json::json!([])).unwrap();

    assert_eq!((&*found.mounts[0].path, &found.mounts[0].source), ("/home/user_a", &Source::Temporary { bytes: None }));
}

#[test]
fn a_job_can_neither_remount_a_granted_claim_nor_cover_its_path() {
    let mut tenancy =
        tenancy(serde_json::json!({"mounts": [{"name": "apps", "mountPath": "/apps", "readOnly": true}]}));
    tenancy.storage.see_claim(ClaimView { provided: true, ..claim("ReadWriteMany") });

    for (path, claim) in [("/mine", "apps"), ("/mine", "data"), ("/apps/", "other")] {
        let blocked = environment(&tenancy, serde_json::json!([{"mountPath": path, "claim": claim}])).err();

        assert_eq!(blocked.map(|blocked| blocked.0), Some("InvalidMount"), "{claim} at {path}");
    }
}

#[test]
fn a_late_claim_keeps_its_job_to_nodes_with_a_volume_and_gets_the_smallest_there() {
    let volumes = [("small", "n1", 5), ("large", "n2", 99), ("enough", "n2", 10), ("other", "n3", 10)];
    let storage = storage(claim("ReadWriteOnce"), false, &volumes);

    let found = restrictions(&storage, &Request::default(), None).unwrap();

    let allowed = |name: &&str| found.node_filters[0].iter().any(|nodes| nodes.matches(&node(name).labels));
    assert_eq!(["n1", "n2", "n3"].into_iter().filter(allowed).collect::<Vec<_>>(), ["n2", "n3"]);
    assert!(found.one_node);
    assert_eq!(
        storage.binding(&claim("ReadWriteOnce"), &node("n2")),
        Some(Binding::Volume(&storage.volumes["enough"]))
    );
}

#[test]
fn a_late_claim_with_no_volume_waits_unless_its_class_makes_one() {
    let (manual, automatic) = (storage(claim("ReadWriteMany"), false, &[]), storage(claim("ReadWriteMany"), true, &[]));

    assert_eq!(restrictions(&manual, &Request::default(), None), Err("ClaimNotBound"));
    assert_eq!(restrictions(&automatic, &Request::default(), None), Ok(Restrictions::default()));
    assert_eq!(automatic.binding(&claim("ReadWriteMany"), &node("n1")), Some(Binding::Provision));
    assert_eq!(restrictions(&Storage::default(), &Request::default(), None), Err("ClaimNotFound"));
}

#[test]
fn a_claim_of_one_node_follows_the_job_that_has_it() {
    let (once, alone) = (storage(claim("ReadWriteOnce"), true, &[]), storage(claim("ReadWriteOncePod"), true, &[]));
    let wide = Request { tasks: Some(4), tasks_per_node: Some(2), ..Request::default() };

    assert_eq!(restrictions(&once, &Request::default(), Some(&node("n3"))).unwrap().node_filters, [on("n3")]);
    assert_eq!(restrictions(&alone, &Request::default(), Some(&node("n3"))), Err("ClaimInUse"));
    assert_eq!(restrictions(&once, &wide, None), Err("InvalidMount"));
}

#[test]
fn a_private_volume_is_given_to_the_users_group_unless_a_shared_one_would_follow() {
    for keeps_owners in [true, false] {
        let mut tenancy = tenancy(serde_json::json!({"mounts": [{"name": "work", "mountPath": "/work"}]}));
        let volume =
            VolumeView { claim: Some(("user-a".into(), "work".into())), keeps_owners, ..VolumeView::default() };
        tenancy.storage.volumes.insert("shared".into(), volume);
        let work = ClaimView { name: "work".into(), volume: Some("shared".into()), ..claim("ReadWriteMany") };
        [work, claim("ReadWriteOnce")].into_iter().for_each(|claim| tenancy.storage.see_claim(claim));

        let found = environment(&tenancy, serde_json::json!([{"mountPath": "/data", "claim": "data"}])).unwrap();

        assert_eq!(found.needs_ownership, keeps_owners);
    }
}
