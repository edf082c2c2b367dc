//! Who is calling. A caller shows a token, and the API server says whose it is.
//!
//! The controller and the history server both use it. It asks the API server, and changes nothing there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hpcq_api::history::{ADMINISTRATOR_ACCOUNT, AGENT_ACCOUNT};
use hpcq_api::queue::{TOKEN_AUDIENCE, TOKEN_HEADER};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::Semaphore;

/// A token that is revoked, as by the end of its pod, works for at most this much longer.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const MOST_REMEMBERED: usize = 10_000;
const LONGEST_TOKEN: usize = 8192;
/// Callers with made-up tokens must not crowd out the scheduler's own requests.
const REVIEWS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Callers {
    client: Client,
    /// Each token that passed, and when it did.
    known: Arc<Mutex<HashMap<String, (Caller, Instant)>>>,
    reviews: Arc<Semaphore>,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub namespace: String,
    pub role: Role,
    /// The name and uid of the pod to which the kubelet gave the token. Admission lets no user ask for such a token.
    pub pod: Option<(String, String)>,
    /// That pod's node.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The service account `default` of any namespace but hpcq's, which need not be a user's.
    User,
    /// That of hpcq's own namespace, for those whom administrators let view the queue.
    Guest,
    Administrator,
    Agent,
}

/// An answer in the form of the API server's own, so that clients show its message.
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.0.as_u16(), "message": self.1});
        (self.0, Json(status)).into_response()
    }
}

fn token<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().filter(|token| (1..=LONGEST_TOKEN).contains(&token.len()))
}

impl Callers {
    pub fn new(client: Client) -> Self {
        Self { client, known: Arc::default(), reviews: Arc::new(Semaphore::new(REVIEWS_AT_ONCE)) }
    }

    pub async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let unknown = |cause: &str| {
            let command = format!("kubectl create token default --audience {TOKEN_AUDIENCE}");
            let remedy = format!("use `hpcq api`, or send the output of `{command}` in the header {TOKEN_HEADER}");
            Refusal(StatusCode::UNAUTHORIZED, format!("{cause}; {remedy}"))
        };
        let token = token(headers, TOKEN_HEADER).ok_or_else(|| unknown("the request has no token"))?;
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((caller, _)) = known().get(token).filter(|(_, at)| at.elapsed() < REMEMBERED_FOR) {
            return Ok(caller.clone());
        }
        let unchecked = |error| Refusal(StatusCode::SERVICE_UNAVAILABLE, format!("cannot check the token: {error}"));
        let user = self.review(token, Some(TOKEN_AUDIENCE)).await.map_err(unchecked)?;
        let caller = user.and_then(|user| self.caller(&user));
        let caller = caller.ok_or_else(|| unknown("the token has expired, or is not for hpcq"))?;
        let mut known = known();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(token.into(), (caller.clone(), Instant::now()));
        Ok(caller)
    }

    fn caller(&self, user: &UserInfo) -> Option<Caller> {
        let (namespace, account) = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        let role = match (namespace == self.client.default_namespace(), account) {
            (false, "default") => Role::User,
            (true, "default") => Role::Guest,
            (true, ADMINISTRATOR_ACCOUNT) => Role::Administrator,
            (true, AGENT_ACCOUNT) => Role::Agent,
            _ => return None,
        };
        let claim = |name| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{name}"))?.first().cloned();
        let (pod, node) = (claim("pod-name").zip(claim("pod-uid")), claim("node-name"));
        Some(Caller { namespace: namespace.into(), role, pod, node })
    }

    /// An administrator, or a scraper whose ordinary token may list Accounts.
    pub async fn may_read_accounts(&self, headers: &HeaderMap) -> bool {
        let authorization = token(headers, header::AUTHORIZATION.as_str());
        let Some(bearer) = authorization.and_then(|value| value.strip_prefix("Bearer ")) else {
            return self.identify(headers).await.is_ok_and(|it| matches!(it.role, Role::Administrator | Role::Guest));
        };
        let Ok(Some(UserInfo { username: user, groups, uid, extra })) = self.review(bearer, None).await else {
            return false;
        };
        let (group, resource, verb) = (Some("hpcq.io".into()), Some("accounts".into()), Some("list".into()));
        let resource_attributes = Some(ResourceAttributes { group, resource, verb, ..Default::default() });
        let spec = SubjectAccessReviewSpec { user, groups, uid, extra, resource_attributes, ..Default::default() };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        answer.is_ok_and(|answer| answer.status.is_some_and(|status| status.allowed))
    }

    async fn review(&self, token: &str, audience: Option<&str>) -> kube::Result<Option<UserInfo>> {
        let _turn = self.reviews.acquire().await;
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: audience.map(|ours| vec![ours.into()]) };
        let review = TokenReview { spec, ..Default::default() };
        let review = Api::all(self.client.clone()).create(&PostParams::default(), &review).await?;
        let status = review.status.unwrap_or_default();
        // An authenticator that knows nothing of audiences passes a token without naming any.
        let is_meant = audience.is_none_or(|ours| status.audiences.iter().flatten().any(|it| it == ours));
        Ok(status.user.filter(|_| is_meant && status.authenticated == Some(true)))
    }
}
