//! What the queue API shows of other users when `privateData` is set.

use hpcq_protocol::history::{self, PrivateData, Viewer};
use hpcq_types::JobId;
use itertools::Itertools;
use serde_json::json;

use super::site::Site;
use crate::view::{View, queue, records, trial};

/// `user-a` has job 1 in `physics`, and `user-b` job 2 in `bio`. `manager` manages `bio`.
fn view_of(namespace: &str) -> View {
    let mut site = Site::import();
    for user in ["user-a", "user-b"] {
        site.submit(user, json!({"script": "true", "hold": true}));
    }
    let view = site.view();
    let private_data = PrivateData { jobs: true, usage: true };
    let managers = [("manager".into(), ["bio".into()].into())].into();
    let viewer = Viewer::user(namespace, false, &history::Site { private_data, managers, ..view.site.clone() });
    view.seen_by(viewer)
}

#[test]
fn a_user_sees_their_own_jobs_and_a_manager_those_of_their_account() {
    for (namespace, own, other) in [("user-a", 1, 2), ("manager", 2, 1)] {
        let view = view_of(namespace);

        assert_eq!(records::history(&view).map(|record| record.job.id).collect_vec(), [own]);
        assert_eq!(queue::jobs(&view).map(|job| job.id).collect_vec(), [own]);
        assert_eq!(records::with_ids(&view, &[JobId(other)]).count(), 0);
        assert!(queue::job(&view, JobId(own)).is_some() && queue::job(&view, JobId(other)).is_none());
    }
}

#[test]
fn balances_and_shares_leave_out_other_users_and_their_accounts() {
    for namespace in ["user-b", "manager"] {
        let view = view_of(namespace);

        assert_eq!(queue::accounts(&view).map(|account| account.name).collect_vec(), ["bio"]);
        let shares = queue::shares(&view).map(|share| (share.account, share.user)).collect_vec();
        assert_eq!(json!(shares), json!([["bio", null], ["bio", "user-b"]]));
    }
}

#[test]
fn a_trial_cannot_probe_another_users_limits() {
    let spec = serde_json::from_value(json!({"script": "true"})).unwrap();

    assert_eq!(trial::of(&view_of("user-b"), "user-a".into(), spec).reason, "AccessDenied");
}
