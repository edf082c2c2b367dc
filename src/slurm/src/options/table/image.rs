//! The options for the image that a job or a step runs in. Most are those of Pyxis, Slurm's plugin for containers.

use hpcq_protocol::container::{Bind, Container, MOST_BINDS};
use hpcq_types::text::excerpt;
use itertools::Itertools;

use super::section::{Scope, Section, section};
use crate::options::definition::{Definition, option, refused};
use crate::options::values::{self, Parsed, one_of, specification, unless_empty};
use crate::options::{BadValue, Origin, Setting, Settings};

/// Flags of a mount that ask for what every one is here.
const USUAL_FLAGS: [&str; 12] = [
    "rw",
    "bind",
    "rbind",
    "private",
    "rprivate",
    "slave",
    "rslave",
    "nosuid",
    "nodev",
    "x-create=auto",
    "x-create=dir",
    "x-create=file",
];

/// Slurm lacks these, so none may be abbreviated.
const fn pyxis(long: &'static str, help: &'static str) -> Definition {
    option(long, help).exact()
}

#[rustfmt::skip]
pub const IMAGE: Section = section("The image", Scope::Job, &[
    pyxis("container-image", "The image to run in: a registry's, a .sqsh or .sif file, or a directory")
        .takes("IMAGE", image).step_variables(&["PYXIS_CONTAINER_IMAGE"]).field("image").in_job(),
    option("container", "The same as --container-image")
        .takes("IMAGE", values::image).variable("CONTAINER").step_variables(&["SRUN_CONTAINER"])
        .field("image").in_job_as(image),
    option("container-id", "A name for the container, which tasks find in SLURM_CONTAINER_ID")
        .takes("ID", values::text).variable("CONTAINER_ID").step_variables(&["SRUN_CONTAINER_ID"])
        .repeated_in("SLURM_CONTAINER_ID").in_job(),
    option("container-type", "A kind of container, which tasks find in SLURM_CONTAINER_TYPE")
        .takes("TYPE", values::text).variable("CONTAINER_TYPE").step_variables(&["SRUN_CONTAINER_TYPE"])
        .repeated_in("SLURM_CONTAINER_TYPE").in_job(),
    pyxis("container-mounts", "Show paths that the job has at other places too")
        .takes("SOURCE[:TARGET[:ro]],...", mounts).step_variables(&["PYXIS_CONTAINER_MOUNTS"]).in_job(),
    pyxis("container-workdir", "The directory to start in, inside the container")
        .takes("DIRECTORY", values::text).step_variables(&["PYXIS_CONTAINER_WORKDIR"]).in_job(),
    pyxis("container-name", "Keep the container until the job ends, for steps that give the same name")
        .takes("NAME", name).step_variables(&["PYXIS_CONTAINER_NAME"]).in_job(),
    pyxis("container-env", "Variables whose values win over the image's")
        .takes("NAME,...", values::text).step_variables(&["PYXIS_CONTAINER_ENV"]).in_job(),
    pyxis("container-mount-home", "Show the home directory in the container, as by default").in_job(),
    pyxis("no-container-mount-home", "Give the container an empty one").key("container-mount-home").negates().in_job(),
    pyxis("container-remap-root", "Appear as root in the container, with no more rights outside it")
        .step_variables(&["PYXIS_CONTAINER_REMAP_ROOT"]).in_job(),
    pyxis("no-container-remap-root", "Appear as the user, as by default").key("container-remap-root").negates().in_job(),
    pyxis("container-readonly", "Let nothing change the container's own files")
        .step_variables(&["PYXIS_CONTAINER_READONLY"]).in_job(),
    pyxis("container-writable", "Let them be changed, as by default").key("container-readonly").negates().in_job(),
    pyxis("container-entrypoint", "Start each task through the image's entrypoint")
        .step_variables(&["PYXIS_CONTAINER_ENTRYPOINT"]).in_job(),
    pyxis("no-container-entrypoint", "Do not, as by default").key("container-entrypoint").negates().in_job(),
    pyxis("container-entrypoint-log", "What an entrypoint prints is always shown").in_job(),
    refused("container-save", NO_SAVING).exact()
        .takes("FILE", |_| Err(BadValue::Unsupported(NO_SAVING.into()))).in_job(),
]);

const NO_SAVING: &str = "a container ends with its job; build the image beforehand, or keep files on a mount";

fn is_file(image: &str) -> bool {
    image.starts_with(['/', '.']) || [".sif", ".sqsh", ".squashfs", ".simg"].iter().any(|end| image.ends_with(end))
}

/// A path stays as it is. Pyxis's `USER@REGISTRY#IMAGE` becomes `REGISTRY/IMAGE`.
fn image(text: &str) -> Parsed {
    unless_empty(text, |text| {
        let name = text.trim_start_matches("docker://");
        match name.split_once('@') {
            _ if text.starts_with('~') => Err(specification("no shell has expanded the ~; write the whole path")),
            _ if name.contains("://") => Err(specification("of addresses only docker:// is known; or name a file")),
            _ if is_file(text) => Ok(text.into()),
            Some((user, rest)) if !user.contains(['/', '#']) && !rest.starts_with("sha256:") => values::image(rest),
            _ => values::image(name),
        }
    })
}

fn name(text: &str) -> Parsed {
    unless_empty(text, |text| {
        let (name, flag) = text.split_once(':').unwrap_or((text, ""));
        if name.is_empty() || name.len() > 200 || name.contains(|it: char| it == '/' || it.is_control()) {
            return Err(specification("write a name of up to 200 bytes, with no slash"));
        }
        Ok(match one_of(if flag.is_empty() { "auto" } else { flag }, &["auto", "create", "exec", "no_exec"])? {
            "auto" => name.into(),
            flag => format!("{name}:{flag}").into(),
        })
    })
}

fn mounts(text: &str) -> Parsed {
    unless_empty(text, |text| binds(text, "/").map(|_| text.into()))
}

/// A relative source starts from `directory`.
fn binds(list: &str, directory: &str) -> Result<Vec<Bind>, BadValue> {
    let bind = |item: &str| {
        let mut parts = item.splitn(3, ':');
        let source = parts.next().unwrap_or_default();
        let (target, flags) = (parts.next().unwrap_or(source), parts.next().unwrap_or_default());
        let is_path = |text: &str| text.starts_with(['/', '.']);
        if !(is_path(source) || source == "tmpfs") || !is_path(target) {
            let form = "write SOURCE:TARGET, where each begins with / or a dot, or SOURCE is tmpfs";
            return Err(specification(format!("{:?} is no mount; {form}", excerpt(item))));
        }
        let flags = flags.split(['+', ':']).filter(|flag| !flag.is_empty());
        if let Some(flag) = flags.clone().find(|flag| *flag != "ro" && !USUAL_FLAGS.contains(flag)) {
            return Err(BadValue::Unsupported(format!(
                "a mount cannot have the flag {:?}; it may be ro",
                excerpt(flag)
            )));
        }
        let mount_path = absolute(if target == source { directory } else { "/" }, target);
        Ok(Bind {
            source: is_path(source).then(|| absolute(directory, source)),
            mount_path,
            read_only: flags.into_iter().contains("ro"),
        })
    };
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    if items.clone().count() > MOST_BINDS {
        return Err(specification(format!("there may be at most {MOST_BINDS} mounts")));
    }
    items.map(bind).collect()
}

/// With no `.` or `..` left in it.
fn absolute(directory: &str, path: &str) -> String {
    let mut steps = Vec::new();
    for step in (if path.starts_with('/') { "" } else { directory }).split('/').chain(path.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    format!("/{}", steps.join("/"))
}

impl Settings {
    /// What the options for containers ask for, besides a registry's image. Paths start from `directory`.
    pub fn container(&self, directory: &str) -> Container {
        let flag = |key| self.get(key).map(Setting::is_on);
        let asked = self.every("container-mounts").flat_map(|list| binds(list, directory).unwrap_or_default());
        let mut mounts = asked.rev().unique_by(|bind| bind.mount_path.clone()).collect_vec();
        mounts.reverse();
        let names = self.every("container-env").flat_map(|list| list.split(',')).map(str::trim);
        Container {
            image_file: self.text("image").filter(|image| is_file(image)).map(|path| absolute(directory, path)),
            name: self.text("container-name").map(Into::into),
            mounts,
            working_dir: self.text("container-workdir").map(|path| absolute(directory, path)),
            mount_home: flag("container-mount-home"),
            remap_root: flag("container-remap-root"),
            read_only: flag("container-readonly"),
            entrypoint: flag("container-entrypoint"),
            keep_env: names.filter(|name| !name.is_empty()).unique().map(Into::into).collect(),
        }
    }

    /// Those in force, with the earlier uses of the options whose uses add up.
    pub(crate) fn with_repeats(&self) -> impl Iterator<Item = &Setting> {
        let adds_up = |setting: &&Setting| ["container-mounts", "container-env"].contains(&setting.option.key);
        self.iter().filter(move |setting| !adds_up(setting)).chain(self.0.iter().filter(adds_up))
    }

    /// The values of an option whose uses add up. A variable counts only if the option was not given.
    fn every(&self, key: &'static str) -> impl DoubleEndedIterator<Item = &str> {
        let is_typed = |setting: &Setting| !matches!(setting.origin, Origin::Variable(_));
        let was_typed = self.get(key).is_some_and(is_typed);
        self.0.iter().filter(move |it| it.option.key == key && is_typed(it) == was_typed).map(Setting::text)
    }
}
