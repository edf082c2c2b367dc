//! Takes one task into its container: that of its step's other tasks if one is there already, else a new one.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use hpcq_protocol::container::{Order, Root};
use hpcq_types::bytes;

use crate::root::{self, Layers};
use crate::store::{Image, Member, Record, Store, View, digest};
use crate::unpack::Source;
use crate::{command, fake_root, mounts, namespaces};

pub fn enter(order: &Order, words: &[OsString]) -> Result<ExitCode> {
    let (store, outside) = (Store::open(&order.store)?, env::current_dir().ok());
    // The parts of a heterogeneous step have one id, and may differ in all else.
    let step = digest(format!("{:?} {order:?}", env::var_os("SLURM_STEP_ID")));
    let named = order.container.name.as_deref().map(|name| name.split_once(':').unwrap_or((name, "")));
    let view = View {
        container: named.map_or_else(|| Store::unnamed(&step), |(name, _)| Store::named(name)),
        step,
        remaps_root: order.container.remap_root == Some(true),
    };
    let (name, flag) = named.unwrap_or_default();

    // Unpacking takes long, so it is done before the lock that all containers share.
    let image = match store.record(&view.container) {
        Some(record) => record.image,
        None if flag == "exec" => bail!("--container-name: no container {name} is running on this node"),
        None => image(order, &store, name)?,
    };
    let lock = store.lock()?;
    let record = store.record(&view.container).unwrap_or(Record { image, step: view.step.clone() });
    ensure!(flag != "create" || record.step == view.step, "--container-name: the container {name} exists already");
    let members = store.members();
    let of_container = || members.iter().filter(|member| member.view.container == view.container);
    match (of_container().find(|member| member.view.step == view.step), of_container().next()) {
        (Some(fellow), _) => {
            namespaces::join_users(&fellow.users)?;
            namespaces::join_mounts(&fellow.mounts)?;
        }
        (None, None) if flag == "exec" => bail!("--container-name: no container {name} is running on this node"),
        (None, running) => {
            let layers = layers(&store, &view, running, name)?;
            store.remove_unnamed_but(&members);
            let marker = store.save(&view, &record)?;
            root::build(order, &record.image, layers, &store.mount_point(), (&marker, &store.marker()))?;
        }
    }
    drop(lock);
    if view.remaps_root {
        fake_root::ignore_changes_of_owner()?;
    }
    command::start(order, &record.image, outside, words)
}

fn image(order: &Order, store: &Store, name: &str) -> Result<Image> {
    let source = match (order.container.image_file.as_deref().map(bytes::to_path), &order.root) {
        (Some(path), _) if path.is_dir() => return Image::of_directory(&path),
        (Some(path), _) => Source::file(&path)?,
        (None, Root::Pod) => return Ok(Image::Pod),
        (None, Root::CopyOfPod) => Source::Pod,
        (None, Root::Registry(image)) => Source::Registry {
            image: image.clone(),
            pull_secrets: order.pull_secrets.clone(),
            home: bytes::to_path(&order.home),
        },
        (None, Root::Earlier) => bail!("--container-name: this node has no container {name}; add --container-image"),
    };
    store.unpacked(source)
}

/// Enters a user namespace and a new mount namespace, and says what the root is to be made of.
fn layers(store: &Store, view: &View, running: Option<&Member>, name: &str) -> Result<Layers> {
    let Some(running) = running else {
        namespaces::new_users(view.remaps_root)?;
        namespaces::new_mounts()?;
        return Ok(Layers::New { changes: store.container(&view.container) });
    };
    ensure!(
        running.view.remaps_root == view.remaps_root,
        "--container-name: {name} is running {} --container-remap-root; give this step the same",
        if running.view.remaps_root { "with" } else { "without" }
    );
    namespaces::join_users(&running.users)?;
    let own = namespaces::new_mounts()?;
    // Two overlays must not share a directory of changes, so this step takes the other's.
    namespaces::join_mounts(&running.mounts)?;
    let overlay = mounts::copy_if_overlay(Path::new("/"));
    namespaces::join_mounts(&own)?;
    Ok(overlay.map_or(Layers::None, Layers::Running))
}
