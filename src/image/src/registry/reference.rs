//! The parts of an image's name.

use anyhow::{Result, ensure};

pub const DOCKER_HUB: &str = "docker.io";

#[derive(Debug)]
pub struct Reference {
    /// With its port, if it has one.
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub version: String,
}

impl Reference {
    pub fn parse(image: &str) -> Result<Self> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-:/@[]+".contains(it);
        ensure!(
            image.chars().all(is_plain) && !image.contains(".."),
            "that is no image's name, such as example.org/md:1"
        );
        let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
        let (registry, path) = match name.split_once('/') {
            Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => (canonical(host), path),
            _ => (DOCKER_HUB, name),
        };
        let (path, tag) = path.split_once(':').unwrap_or((path, "latest"));
        let group = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry: registry.into(),
            repository: format!("{group}{path}"),
            version: digest.unwrap_or(tag).into(),
        })
    }

    pub fn host(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    pub fn is_loopback(&self) -> bool {
        let host =
            self.registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(&*self.registry, |it| it.0);
        host == "localhost"
            || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback())
    }
}

/// Docker Hub goes by several names.
pub fn canonical(host: &str) -> &str {
    if ["index.docker.io", "registry-1.docker.io", "auth.docker.io"].contains(&host) { DOCKER_HUB } else { host }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_dockers_defaults() {
        for (image, parts) in [
            ("ubuntu", "registry-1.docker.io library/ubuntu latest"),
            ("pytorch/pytorch:2", "registry-1.docker.io pytorch/pytorch 2"),
            ("example.org:5000/a/md:1@sha256:ab", "example.org:5000 a/md sha256:ab"),
            ("localhost/md", "localhost md latest"),
        ] {
            let found = Reference::parse(image).unwrap();
            assert_eq!([found.host(), &found.repository, &found.version].join(" "), parts);
        }
        assert!(Reference::parse("a b").is_err() && Reference::parse("example.org/../x?y").is_err());
    }
}
