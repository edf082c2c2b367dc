//! Requests to one repository of a registry, with the login that it asks for.

use std::io::Read;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, ffi};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use ureq::http::{Response, StatusCode};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, TcpConnector};
use ureq::{Agent, Body};

use super::reference::Reference;
use super::tls::Tls;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*";
const TIMEOUT: Duration = Duration::from_secs(30);
const ADVICE: &str = "check the name; a private image needs a pull secret, or a login in ~/.config/enroot/.credentials";

pub struct Session {
    agent: Agent,
    /// Up to the repository's name.
    address: String,
    repository: String,
    login: Option<String>,
    /// The header that the registry last accepted. A token expires, so it may change.
    authorization: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

impl Session {
    /// It uses plain HTTP only if HTTPS fails, and then only on loopback or where Enroot's variable allows it.
    pub fn open(reference: &Reference, login: Option<String>) -> Result<Self> {
        resolve_without_plugins();
        let allows_http = reference.is_loopback() || env::var_os("ENROOT_ALLOW_HTTP").is_some_and(|it| !it.is_empty());
        let config = Agent::config_builder().http_status_as_error(false).https_only(!allows_http);
        let config = config.timeout_connect(Some(TIMEOUT)).user_agent("hpcq").build();
        let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(Tls::new()?);
        let agent = Agent::with_parts(config, connector, DefaultResolver::default());
        let is_plain = allows_http && agent.get(format!("https://{}/v2/", reference.host())).call().is_err();
        Ok(Self {
            address: format!("{}://{}/v2", if is_plain { "http" } else { "https" }, reference.host()),
            repository: reference.repository.clone(),
            authorization: Mutex::default(),
            agent,
            login,
        })
    }

    /// `kind` is `manifests` or `blobs`.
    pub fn get(&self, kind: &str, name: &str) -> Result<impl Read + use<>> {
        let address = format!("{}/{}/{kind}/{name}", self.address, self.repository);
        let authorization = || self.authorization.lock().unwrap_or_else(PoisonError::into_inner);
        let known = authorization().clone();
        let mut answer = self.ask(&address, known, &[])?;
        if answer.status() == StatusCode::UNAUTHORIZED {
            let challenge = answer.headers().get("www-authenticate").and_then(|header| header.to_str().ok());
            let new = self.log_in(challenge.unwrap_or_default())?;
            authorization().clone_from(&new);
            answer = self.ask(&address, new, &[])?;
        }
        Ok(accepted(answer)?.into_reader())
    }

    /// The header is not passed on when a registry redirects to its storage.
    fn ask(&self, address: &str, authorization: Option<String>, query: &[(&str, &str)]) -> Result<Response<Body>> {
        let mut request = self.agent.get(address).header("accept", MANIFEST_TYPES).query_pairs(query.iter().copied());
        if let Some(authorization) = authorization {
            request = request.header("authorization", authorization);
        }
        request.call().with_context(|| format!("cannot reach {}", address.split('/').nth(2).unwrap_or(address)))
    }

    fn log_in(&self, challenge: &str) -> Result<Option<String>> {
        let basic = self.login.as_ref().map(|login| format!("Basic {login}"));
        let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let Some(realm) = parameter("realm").filter(|_| challenge.to_ascii_lowercase().starts_with("bearer")) else {
            return Ok(basic);
        };
        let scope = format!("repository:{}:pull", self.repository);
        let query =
            Vec::from_iter(parameter("service").map(|it| ("service", it)).into_iter().chain([("scope", &*scope)]));
        let answer = accepted(self.ask(realm, basic, &query)?)?.read_to_vec()?;
        let token = serde_json::from_slice(&answer).ok().and_then(|it: Token| it.token.or(it.access_token));
        Ok(Some(format!("Bearer {}", token.context("the registry gave no token")?)))
    }
}

fn accepted(answer: Response<Body>) -> Result<Body> {
    match answer.status() {
        StatusCode::OK => Ok(answer.into_body()),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            bail!("the registry answered {status}; {ADVICE}")
        }
        status => bail!("the registry answered {status}"),
    }
}

/// The image's `nsswitch.conf` may name plugins, which a static program cannot safely load.
#[allow(unsafe_code)]
fn resolve_without_plugins() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const ffi::c_char, services: *const ffi::c_char) -> ffi::c_int;
    }
    // SAFETY: both are C strings, and no other thread looks up a name yet.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
