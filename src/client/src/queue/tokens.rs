//! The token by which the queue and the history know who is calling.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hpcq_api::history::ADMINISTRATOR_ACCOUNT;
use hpcq_api::queue::{TOKEN_AUDIENCE, TOKEN_PATH, TOKEN_SECONDS};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client};

const REUSED_FOR: Duration = Duration::from_secs(TOKEN_SECONDS as u64 / 2);

/// The last token that was not refused, so that a command which asks often need not get one each time.
static ACCEPTED: Mutex<Option<(String, Instant)>> = Mutex::new(None);

/// Asks as an administrator, or else as the user of the client's namespace, or else as one who may only view the
/// queue. If all are refused, the user's refusal is returned.
pub async fn with_token<Answer>(
    client: &Client,
    installed_in: &str,
    ask: impl AsyncFn(String) -> kube::Result<Answer>,
) -> kube::Result<Answer> {
    // A job has one already, which the kubelet keeps fresh.
    if let Ok(token) = std::fs::read_to_string(TOKEN_PATH) {
        return ask(token).await;
    }
    let accepted = || ACCEPTED.lock().unwrap_or_else(PoisonError::into_inner);
    let recent = accepted().clone().filter(|(_, at)| at.elapsed() < REUSED_FOR);
    if let Some((token, _)) = recent {
        return ask(token).await;
    }
    let ask_as = async |namespace: &str, account: &str| {
        let token = request(client, namespace, account).await?;
        let answer = ask(token.clone()).await?;
        *accepted() = Some((token, Instant::now()));
        Ok(answer)
    };
    let as_administrator = ask_as(installed_in, ADMINISTRATOR_ACCOUNT).await;
    if !is_refused(&as_administrator) {
        return as_administrator;
    }
    let as_user = ask_as(client.default_namespace(), "default").await;
    if !is_refused(&as_user) {
        return as_user;
    }
    let as_guest = ask_as(installed_in, "default").await;
    if is_refused(&as_guest) { as_user } else { as_guest }
}

fn is_refused<Answer>(answer: &kube::Result<Answer>) -> bool {
    let Err(kube::Error::Api(status)) = answer else { return false };
    status.code == 403 || status.code == 404 && status.details.is_some()
}

pub async fn request(client: &Client, namespace: &str, account: &str) -> kube::Result<String> {
    let audiences = vec![TOKEN_AUDIENCE.into()];
    let spec = TokenRequestSpec { audiences, expiration_seconds: Some(TOKEN_SECONDS), ..Default::default() };
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    let request = TokenRequest { spec, ..Default::default() };
    let answer = accounts.create_token_request(account, &PostParams::default(), &request).await?;
    Ok(answer.status.map(|status| status.token).unwrap_or_default())
}
