//! The token by which the controller knows its caller.

use hpcq_api::queue::{TOKEN_AUDIENCE, TOKEN_DIRECTORY, TOKEN_FILE, TOKEN_SECONDS};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client};

/// A token of the namespace's service account `default`. A job has one already, which the kubelet keeps fresh.
pub async fn of(client: &Client, namespace: &str) -> kube::Result<String> {
    if namespace == client.default_namespace()
        && let Ok(token) = std::fs::read_to_string(format!("{TOKEN_DIRECTORY}/{TOKEN_FILE}"))
    {
        return Ok(token);
    }
    let spec = TokenRequestSpec {
        audiences: vec![TOKEN_AUDIENCE.into()],
        expiration_seconds: Some(TOKEN_SECONDS),
        ..Default::default()
    };
    let (accounts, request) =
        (Api::<ServiceAccount>::namespaced(client.clone(), namespace), TokenRequest { spec, ..Default::default() });
    let answer = accounts.create_token_request("default", &PostParams::default(), &request).await?;
    Ok(answer.status.map(|status| status.token).unwrap_or_default())
}
