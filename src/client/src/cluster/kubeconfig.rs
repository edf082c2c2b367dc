//! Reads the kubeconfig so that hpcq reaches whatever kubectl does.

use std::net::IpAddr;
use std::process::{Command, Stdio};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::Uri;
use ipnet::IpNet;
use kube::Config;

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"];
/// A token with less time than this left is renewed first.
const TOKEN_MARGIN_SECONDS: i64 = 10;

pub async fn read() -> anyhow::Result<Config> {
    let mut config = read_without_proxy().await?;
    if has_stale_oidc_token(&config) {
        // A provider may replace the refresh token each time, and only kubectl writes the new one to the kubeconfig.
        let mut kubectl = Command::new("kubectl");
        let _ = kubectl.args(["get", "--raw=/version"]).stdin(Stdio::null()).output();
        config = read_without_proxy().await?;
    }
    if config.proxy_url.is_none() {
        config.proxy_url = proxy_for(&config.cluster_url, |name| std::env::var(name).ok())?;
    }
    Ok(config)
}

/// The client library has other rules for these variables than kubectl, and refuses values that are common.
async fn read_without_proxy() -> anyhow::Result<Config> {
    let read = temp_env::async_with_vars(PROXY_VARIABLES.map(|name| (name, None::<&str>)), Config::infer());
    read.await.map_err(|error| anyhow::anyhow!("cannot find a cluster; set KUBECONFIG ({error})"))
}

fn has_stale_oidc_token(config: &Config) -> bool {
    let Some(provider) = config.auth_info.auth_provider.as_ref().filter(|provider| provider.name == "oidc") else {
        return false;
    };
    let expiry = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(provider.config.get("id-token")?.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_i64()
    };
    expiry().is_none_or(|expiry| expiry < jiff::Timestamp::now().as_second() + TOKEN_MARGIN_SECONDS)
}

fn proxy_for(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Uri>> {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_lowercase()].iter().find_map(|name| variable(name).filter(|value| !value.is_empty()))
    };
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) = (server.host().unwrap_or_default().to_lowercase(), server.port_u16().unwrap_or(usual_port));
    let exemptions =
        format!("localhost,127.0.0.0/8,::1,{}", either_case("NO_PROXY").unwrap_or_default().to_lowercase());
    let is_exempt = exemptions.split(',').any(|entry| exempts(entry.trim(), host.trim_matches(['[', ']']), port));
    let Some(proxy) = either_case(name).filter(|_| !is_exempt) else { return Ok(None) };
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // The value may hold a password, so it is not repeated.
    proxy.parse().map(Some).with_context(|| format!("{name} is not an address such as http://proxy.example.org:3128"))
}

/// Whether one entry of NO_PROXY covers a host. It may be `*`, a network, an address, a domain, or `.domain` for
/// subdomains only.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let with_port = entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err());
    let (entry, has_port) = with_port.map_or((entry, true), |(entry, only)| (entry, only == port.to_string()));
    let domain = entry.trim_start_matches('*').trim_matches(['[', ']']);
    let is_named = match address {
        Some(address) => domain.parse() == Ok(address),
        None => host == domain || !domain.is_empty() && host.ends_with(&format!(".{}", domain.trim_start_matches('.'))),
    };
    entry == "*" || has_port && is_named
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, https_proxy: &str, no_proxy: &str) -> Option<String> {
        let variables = [("https_proxy", https_proxy), ("no_proxy", no_proxy)];
        let variable =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        proxy_for(&server.parse().unwrap(), variable).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn a_proxy_needs_no_scheme_and_is_not_for_plain_http_or_loopback() {
        assert_eq!(proxy("https://api.example.org", "proxy:3128", "").as_deref(), Some("http://proxy:3128/"));
        for server in ["http://api.example.org", "https://localhost:6443", "https://127.0.0.1:6443", "https://[::1]"] {
            assert_eq!(proxy(server, "proxy:3128", ""), None, "{server}");
        }
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (host, no_proxy, is_exempt) in [
            ("api.example.org", "other, Example.org,", true),
            ("api.example.org", "*.example.org", true),
            ("example.org", ".example.org", false),
            ("badexample.org", "example.org", false),
            ("api.example.org", "api.example.org:6443", true),
            ("api.example.org", "api.example.org:443", false),
            ("api.example.org", ",<local>,,", false),
            ("api.example.org", "*", true),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("10.1.2.3", "10.1.2.3:6443", true),
            ("10.1.2.3", "1.2.3", false),
            ("[fd00::1]", "fd00::1", true),
            ("[fd00::1]", "[fd00::1]:6443", true),
        ] {
            let found = proxy(&format!("https://{host}:6443"), "socks5://proxy:1080", no_proxy);
            assert_eq!(found.is_none(), is_exempt, "{host} under {no_proxy}");
        }
    }
}
