//! What is written for users, when writes fail or are answered late.

use serde_json::json;

use super::*;
use crate::attempt::Slot;
use crate::outbox::Target;
use crate::owners::testing::*;
use crate::owners::{Attempts, Context, Nodes};

fn users() -> Users {
    let mut users = Users::new(Environment::default(), false);
    let user = UserView::of(object(json!({"metadata": {"name": "user-a"}})));
    users.change_user(seen(user), &mut Jobs::default());
    users
}

/// It mounts the claim `data` on `n1`.
fn starting() -> Attempt {
    let mut slot = Slot::default();
    slot.share.node = "n1".into();
    let (record, pods) = (attempt_record(7), [(0, slot.into())].into());
    Attempt { record, pods, user: "user-a".into(), claims: vec!["data".into()], ..Attempt::default() }
}

fn claim() -> ClaimView {
    let (namespace, class) = ("user-a".into(), Some("late".into()));
    ClaimView { uid: "claim".into(), name: "data".into(), namespace, class, ..ClaimView::default() }
}

fn free_volume() -> VolumeView {
    VolumeView { name: "disk".into(), class: Some("late".into()), available: true, ..VolumeView::default() }
}

/// An attempt is starting whose claim waits for its first consumer.
fn with_late_claim() -> (Users, Attempts, Context) {
    let (mut users, mut attempts, mut context) = (users(), Attempts::default(), context());
    Nodes::default().see(ready_node("n1"), &mut context);
    users.change_class(seen(ClassView {
        name: "late".into(),
        binds_late: true,
        provisions: true,
        ..ClassView::default()
    }));
    users.change_claim(seen(claim()));
    attempts.add(starting(), &mut context.planner);
    (users, attempts, context)
}

#[test]
fn a_binding_is_taken_as_done_until_it_fails() {
    for (volume, target) in
        [(None, Target::Claim("claim".into())), (Some(free_volume()), Target::Volume("disk".into()))]
    {
        let (mut users, attempts, mut context) = with_late_claim();
        volume.into_iter().for_each(|volume| users.change_volume(seen(volume)));

        for _try in 0..2 {
            users.post_bindings(&attempts, &mut context);
            assert_eq!(only_write(&mut context).target, target);
            users.post_bindings(&attempts, &mut context);
            assert_no_write(&mut context);

            users.write_failed(&target);
        }
    }
}

#[test]
fn a_late_conflict_does_not_free_a_volume_that_another_claim_has_won() {
    let (mut users, attempts, mut context) = with_late_claim();
    users.change_volume(seen(free_volume()));
    users.post_bindings(&attempts, &mut context);
    let lost = only_write(&mut context).target;

    users.change_volume(seen(VolumeView { claim: Some(("user-b".into(), "other".into())), ..free_volume() }));
    users.write_failed(&lost);
    users.post_bindings(&attempts, &mut context);

    assert_eq!(only_write(&mut context).target, Target::Claim("claim".into()));
}

#[test]
fn a_disruption_budget_is_written_once_and_again_only_after_a_failure() {
    let (mut users, mut context) = (users(), context());
    users.note_start(&starting());
    users.post_provisions(&mut context.outbox);
    let target = only_write(&mut context).target;

    users.note_start(&starting());
    users.post_provisions(&mut context.outbox);
    assert_no_write(&mut context);
    users.write_failed(&target);
    users.post_provisions(&mut context.outbox);

    assert_eq!(only_write(&mut context).target, Target::DisruptionBudget("user-a".into()));
}

#[test]
fn a_late_failure_is_not_retried_for_a_namespace_that_has_gone() {
    let (mut users, mut context) = (users(), context());
    users.note_start(&starting());
    users.post_provisions(&mut context.outbox);
    let target = only_write(&mut context).target;

    users.change_user(Change::Gone("user-a".into()), &mut Jobs::default());
    users.write_failed(&target);
    users.post_provisions(&mut context.outbox);

    assert_no_write(&mut context);
}

#[test]
fn a_claim_that_may_not_grow_is_told_why_and_asked_again_only_after_its_quota_changes() {
    let (mut users, mut context) = (users(), context());
    let mount = json!({"name": "data", "mountPath": "/data", "provision": {"size": "2Gi"}});
    users.set_site(object(json!({"mounts": [mount]})));
    users.change_class(seen(ClassView { name: "late".into(), expands: true, ..ClassView::default() }));
    let (follows, modes) = (Some("provision".into()), vec!["ReadWriteMany".into()]);
    let claim = ClaimView { provided: true, bound: true, bytes: 1 << 30, follows, modes, ..claim() };
    users.change_claim(seen(claim.clone()));
    let patch = |users: &mut Users, context: &mut Context| {
        users.post_claim_changes(context);
        let crate::writes::Write::Patch(_, _, patch) = only_write(context).write else { panic!("not a patch") };
        patch
    };

    assert_eq!(patch(&mut users, &mut context)["spec"]["resources"]["requests"]["storage"], "2Gi");
    users.provided.written(
        &claim.namespace,
        &claim.uid,
        Some(crate::writes::Failure::Refused("exceeded quota".into())),
    );
    let mark = patch(&mut users, &mut context);
    let outdated = mark["metadata"]["annotations"]["hpcq.io/outdated"].as_str().map(String::from);
    assert!(mark["spec"].is_null() && outdated.as_ref().unwrap().ends_with("exceeded quota"), "{mark}");
    users.change_claim(seen(ClaimView { outdated, ..claim.clone() }));
    users.post_claim_changes(&mut context);
    assert_no_write(&mut context);

    users.change_rule(seen(NamespaceRule { namespace: claim.namespace, ..NamespaceRule::default() }));
    assert_eq!(patch(&mut users, &mut context)["spec"]["resources"]["requests"]["storage"], "2Gi");
}
