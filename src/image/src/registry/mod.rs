//! Pulls an image from a registry, by the OCI distribution protocol.

mod credentials;
mod reference;
mod session;
mod tls;

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{self, SHA256};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::reference::Reference;
use self::session::Session;
use crate::description::Description;

/// The most that registries take as a manifest.
const MOST_JSON_BYTES: u64 = 4 << 20;
const MOST_LAYERS: usize = 512;
const DOWNLOADS_AT_ONCE: usize = 4;
const TRIES: usize = 3;

/// One image's, or an index of those for several platforms.
#[derive(Deserialize)]
struct Manifest {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    size: u64,
    platform: Option<Configuration>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    config: Option<Description>,
}

/// Returns its layers, the lowest first, as files with no name on the disk of `directory`.
pub fn pull(image: &str, pull_secrets: &Path, home: &Path, directory: &Path) -> Result<(Description, Vec<File>)> {
    let reference = Reference::parse(image)?;
    let session = Session::open(&reference, credentials::find(&reference.registry, pull_secrets, home))?;
    let mut manifest: Manifest = json(&session, "manifests", &reference.version)?;
    let architecture = architecture();
    if let Some(choices) = manifest.manifests {
        let fits = |it: &Configuration| it.os == "linux" && it.architecture == architecture;
        let choice = choices.iter().find(|choice| choice.platform.as_ref().is_some_and(fits));
        manifest = json(
            &session,
            "manifests",
            &choice.with_context(|| format!("it is not built for {architecture}"))?.digest,
        )?;
    }
    let Some(config) = manifest.config else {
        bail!("its manifest is of a kind that is no longer in use; push it again")
    };
    let config: Configuration = json(&session, "blobs", &config.digest)?;
    ensure!(config.architecture == architecture, "it is built for {:?}, not for {architecture}", config.architecture);
    ensure!(manifest.layers.len() <= MOST_LAYERS, "it has more than {MOST_LAYERS} layers");
    let mut layers = Vec::new();
    for some in manifest.layers.chunks(DOWNLOADS_AT_ONCE) {
        let session = &session;
        let downloaded = thread::scope(|scope| {
            let start =
                |(index, layer)| scope.spawn(move || download(session, layer, &directory.join(format!("{index}"))));
            let threads = Vec::from_iter(some.iter().enumerate().map(start));
            threads
                .into_iter()
                .map(|thread| thread.join().ok().context("a download failed")?)
                .collect::<Result<Vec<_>>>()
        });
        layers.extend(downloaded?);
    }
    Ok((config.config.unwrap_or_default(), layers))
}

fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

/// `name` is a tag or a digest.
fn json<Content: DeserializeOwned>(session: &Session, kind: &str, name: &str) -> Result<Content> {
    let mut bytes = Vec::new();
    copy_checked(session.get(kind, name)?.take(MOST_JSON_BYTES), &mut bytes, name)?;
    serde_json::from_slice(&bytes).context("the registry's answer describes no image")
}

fn download(session: &Session, layer: &Descriptor, path: &Path) -> Result<File> {
    let mut file = File::options().read(true).write(true).create_new(true).open(path)?;
    fs::remove_file(path)?;
    ensure!(layer.digest.contains(':'), "a layer has no digest");
    let mut attempt = || {
        file.set_len(0).and_then(|()| file.rewind())?;
        copy_checked(session.get("blobs", &layer.digest)?.take(layer.size), &mut file, &layer.digest)?;
        anyhow::Ok(file.rewind()?)
    };
    (1..TRIES).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()))?;
    Ok(file)
}

/// Fails if `name` is a digest, and not that of the content.
fn copy_checked(mut from: impl Read, to: &mut impl Write, name: &str) -> Result<()> {
    let (mut sum, mut buffer) = (digest::Context::new(&SHA256), vec![0; 1 << 18]);
    loop {
        let part = match from.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            length => &buffer[..length.context("the download broke off")?],
        };
        sum.update(part);
        to.write_all(part).context("cannot store the download")?;
    }
    let found: String = sum.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(!name.contains(':') || name == format!("sha256:{found}"), "what the registry sent is not {name}");
    Ok(())
}
