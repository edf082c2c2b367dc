//! The user's login for a registry.

use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::reference::canonical;

/// As HTTP's basic scheme sends it. The job's pull secrets come first, then Enroot's file, then Docker's.
pub fn find(registry: &str, pull_secrets: &Path, home: &Path) -> Option<String> {
    let mut secrets = Vec::from_iter(fs::read_dir(pull_secrets).into_iter().flatten().flatten().map(|it| it.path()));
    secrets.sort();
    let directory = |variable, usual| env::var_os(variable).map_or_else(|| home.join(usual), PathBuf::from);
    let of_docker = |path: &PathBuf| in_dockers_form(&fs::read_to_string(path).ok()?, registry);
    let enroots = || fs::read_to_string(directory("ENROOT_CONFIG_PATH", ".config/enroot").join(".credentials")).ok();
    (secrets.iter().find_map(of_docker))
        .or_else(|| in_netrcs_form(&enroots()?, registry))
        .or_else(|| of_docker(&directory("DOCKER_CONFIG", ".docker").join("config.json")))
}

fn in_dockers_form(json: &str, registry: &str) -> Option<String> {
    let file: Value = serde_json::from_str(json).ok()?;
    let host = |key: &str| key.rsplit("://").next()?.split('/').next().map(|host| canonical(host).to_owned());
    let (_, login) = file["auths"].as_object()?.iter().find(|(key, _)| host(key).as_deref() == Some(registry))?;
    let apart = || Some(encode(login["username"].as_str()?, login["password"].as_str()?));
    login["auth"].as_str().filter(|text| !text.is_empty()).map(String::from).or_else(apart)
}

fn in_netrcs_form(text: &str, registry: &str) -> Option<String> {
    let words =
        Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace));
    let is_for_registry = |entry: &&[&str]| {
        entry.first().is_some_and(|host| canonical(host) == registry || Some(*host) == registry.split(':').next())
    };
    let entry = words.split(|word| *word == "machine").find(is_for_registry)?;
    let value = |key| entry.windows(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    // Enroot lets a variable stand for the password.
    let password = value("password")?;
    let expanded = password.strip_prefix('$').and_then(|name| env::var(name.trim_matches(['{', '}'])).ok());
    Some(encode(value("login")?, expanded.as_deref().unwrap_or(password)))
}

fn encode(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_found_only_for_its_own_registry() {
        let docker = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpi"}, "x.org": {"username": "a", "password": "b"}}}"#;
        let netrc = "# machine y.org login c password d\nmachine auth.docker.io login a password b\nmachine x.org\n login a password b";

        for (registry, login) in [("docker.io", Some("YTpi")), ("x.org", Some("YTpi")), ("y.org", None)] {
            assert_eq!(in_dockers_form(docker, registry).as_deref(), login);
            assert_eq!(in_netrcs_form(netrc, registry).as_deref(), login);
        }
    }
}
