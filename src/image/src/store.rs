//! What a node keeps for a job: each image once, and what each container has changed of its image.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ring::digest::SHA256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::description::Description;
use crate::unpack::{self, Source};

const UNNAMED: &str = "step-";

pub struct Store(PathBuf);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Image {
    /// The pod's own root.
    Pod,
    Tree {
        root: PathBuf,
        /// It is the store's, and not a directory of the user's that must be left as it is.
        is_unpacked: bool,
        /// Without one, the image's own files describe it.
        description: Option<Description>,
    },
}

/// A container that has been started once.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub image: Image,
    /// The one that made it.
    pub step: String,
}

/// One step's mount namespace in a container.
#[derive(Serialize, Deserialize)]
pub struct View {
    pub container: String,
    pub step: String,
    pub remaps_root: bool,
}

/// A process in a container, with its namespaces, which stay for as long as these are open.
pub struct Member {
    pub view: View,
    pub users: File,
    pub mounts: File,
}

/// A name for a file, whatever the text.
pub fn digest(text: impl AsRef<[u8]>) -> String {
    ring::digest::digest(&SHA256, text.as_ref()).as_ref()[..10].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Image {
    /// A root file system, or an OCI bundle that holds one.
    pub fn of_directory(path: &Path) -> Result<Self> {
        let path = path.canonicalize().with_context(|| format!("cannot open the image {}", path.display()))?;
        let description = Description::of_bundle(&path)?;
        let root = if description.is_some() { path.join("rootfs") } else { path };
        Ok(Self::Tree { root, is_unpacked: false, description })
    }
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let store = Self(path.into());
        let made = ["images", "containers", "root"].iter().try_for_each(|name| fs::create_dir_all(path.join(name)));
        made.and_then(|()| File::options().create(true).append(true).open(store.marker()))
            .with_context(|| format!("cannot write in {}", path.display()))?;
        Ok(store)
    }

    pub fn named(name: &str) -> String {
        format!("named-{}", digest(name))
    }

    pub fn unnamed(step: &str) -> String {
        format!("{UNNAMED}{step}")
    }

    /// Where a new mount namespace puts its root together.
    pub fn mount_point(&self) -> PathBuf {
        self.0.join("root")
    }

    /// Empty in the pod. In a container a [`View`] is mounted over it, by which its processes are found.
    pub fn marker(&self) -> PathBuf {
        self.0.join("view")
    }

    pub fn container(&self, container: &str) -> PathBuf {
        self.0.join("containers").join(container)
    }

    /// Held while a container is made, joined or removed.
    pub fn lock(&self) -> Result<File> {
        lock(&self.0.join("lock"))
    }

    /// The first task that asks for an image unpacks it, and the others wait.
    pub fn unpacked(&self, source: Source) -> Result<Image> {
        let directory = self.0.join("images").join(digest(format!("{source:?}")));
        let _lock = lock(&directory.with_extension("lock"))?;
        let (root, done) = (directory.join("root"), directory.join("description"));
        if !done.exists() {
            let description = unpack::in_a_child(source, &root)?;
            write(&done, &description)?;
        }
        Ok(Image::Tree { root, is_unpacked: true, description: read(&done).flatten() })
    }

    pub fn record(&self, container: &str) -> Option<Record> {
        read(&self.container(container).join("record"))
    }

    /// Returns the file to mount over [the marker](Self::marker).
    pub fn save(&self, view: &View, record: &Record) -> Result<PathBuf> {
        let directory = self.container(&view.container);
        fs::create_dir_all(&directory).with_context(|| format!("cannot make {}", directory.display()))?;
        write(&directory.join("record"), record)?;
        let marker = directory.join(&view.step);
        write(&marker, view).map(|()| marker)
    }

    /// One process of each step that runs in a container.
    pub fn members(&self) -> Vec<Member> {
        let mut processes = Vec::from_iter(fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.path()));
        processes.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit()));
        let marker = self.marker();
        let mut members: Vec<Member> = Vec::new();
        for process in processes {
            let view: Option<View> = read(&process.join("root").join(marker.strip_prefix("/").unwrap_or(&marker)));
            if let Some(view) = view.filter(|view| members.iter().all(|member| member.view.step != view.step))
                && let [Ok(users), Ok(mounts)] = ["ns/user", "ns/mnt"].map(|name| File::open(process.join(name)))
            {
                members.push(Member { view, users, mounts });
            }
        }
        members
    }

    /// Frees the disk of steps that have ended. What cannot be removed goes with the pod.
    pub fn remove_unnamed_but(&self, running: &[Member]) {
        for entry in fs::read_dir(self.0.join("containers")).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(UNNAMED) && running.iter().all(|member| member.view.container != name) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

fn lock(path: &Path) -> Result<File> {
    let file = File::create(path).and_then(|file| file.lock().map(|()| file));
    file.with_context(|| format!("cannot lock {}", path.display()))
}

fn read<Content: DeserializeOwned>(path: &Path) -> Option<Content> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// A reader finds all of it or none.
fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("new");
    let written = fs::write(&draft, serde_json::to_vec(content)?).and_then(|()| fs::rename(&draft, path));
    written.with_context(|| format!("cannot write {}", path.display()))
}
