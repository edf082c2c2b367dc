//! Names the author of a change to a job, for the history.

use hpcq_api::history::CHANGED_BY;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// As the API server knows the caller. A change is still made if it will not say.
pub async fn username(client: &Client) -> Option<&'static String> {
    static USERNAME: OnceCell<Option<String>> = OnceCell::const_new();
    let ask = async || {
        let reviews = Api::<SelfSubjectReview>::all(client.clone());
        let review = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await.ok()?;
        review.status?.user_info?.username
    };
    USERNAME.get_or_init(ask).await.as_ref()
}

/// For a merge patch of the job with this uid.
pub async fn metadata(client: &Client, uid: &str) -> Value {
    let mut metadata = json!({"uid": uid, "annotations": {}});
    if let Some(username) = username(client).await {
        metadata["annotations"][CHANGED_BY] = format!("{} {username}", jiff::Timestamp::now()).into();
    }
    metadata
}
