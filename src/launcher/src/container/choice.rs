//! Which root a script or a step gets, and what a step takes over from its job. Nothing here reads or writes anything.

use std::collections::BTreeMap;
use std::path::Path;

use hpcq_protocol::container::{Container, Root};
use hpcq_slurm::options::Settings;
use serde::{Deserialize, Serialize};

const VARIABLES: [(&str, &str); 2] =
    [("container-id", "SLURM_CONTAINER_ID"), ("container-type", "SLURM_CONTAINER_TYPE")];

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub container: Container,
    pub root: Root,
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Surroundings<'a> {
    pub of_job: Container,
    /// That of its pods.
    pub image_of_job: &'a str,
    pub has_namespaces: bool,
    /// `srun` itself runs in the job's container, so its directory is one of that.
    pub is_inside: bool,
}

impl Choice {
    pub fn of_job(surroundings: &Surroundings) -> Self {
        let container = surroundings.of_job.clone();
        let root = root_of_job(&container, surroundings);
        Self::new(container, root, BTreeMap::new(), surroundings)
    }

    /// `directory` is that of `srun`.
    pub fn of_step(settings: &Settings, directory: &str, surroundings: &Surroundings) -> Self {
        let (own, job) = (settings.container(directory), surroundings.of_job.clone());
        let named_image = settings.text("image").filter(|_| own.image_file.is_none());
        let name = |container: &Container| container.name.as_deref()?.split(':').next().map(str::to_owned);
        let is_earlier = !settings.has("image") && own.name.is_some() && name(&own) != name(&job);
        let is_the_jobs = !settings.has("image") && !is_earlier;
        let of_srun = settings.text("workingDir").map_or(directory.into(), |path| Path::new(directory).join(path));
        let inherited_directory = match is_the_jobs && surroundings.is_inside {
            true => Some(of_srun.display().to_string()).filter(|_| job.needs_own_root() || !job.mounts.is_empty()),
            false => job.working_dir.clone(),
        };
        let is_replaced = |path: &String| own.mounts.iter().any(|bind| bind.mount_path == *path);
        let kept = job.mounts.iter().filter(|bind| !is_replaced(&bind.mount_path));
        let container = Container {
            mounts: kept.chain(&own.mounts).cloned().collect(),
            image_file: own.image_file.or(job.image_file.filter(|_| is_the_jobs)),
            // A flag such as `create` was for the script.
            name: own.name.or(name(&surroundings.of_job).filter(|_| is_the_jobs)),
            working_dir: own.working_dir.or(inherited_directory),
            mount_home: own.mount_home.or(job.mount_home),
            remap_root: own.remap_root.or(job.remap_root),
            read_only: own.read_only.or(job.read_only),
            entrypoint: own.entrypoint.or(job.entrypoint),
            keep_env: [job.keep_env, own.keep_env].concat(),
        };
        let root = match named_image.filter(|image| !is_same_image(image, surroundings.image_of_job)) {
            Some(image) => Root::Registry(image.into()),
            None if is_earlier => Root::Earlier,
            None => root_of_job(&container, surroundings),
        };
        let given = VARIABLES.into_iter().filter_map(|(key, name)| Some((name.into(), settings.text(key)?.into())));
        let image = settings.text("image").map(|image| ("SLURM_CONTAINER".into(), image.into()));
        Self::new(container, root, given.chain(image).collect(), surroundings)
    }

    fn new(mut container: Container, root: Root, variables: BTreeMap<String, String>, around: &Surroundings) -> Self {
        // Without namespaces every step is in the one container that the pod is.
        if !around.has_namespaces && root == Root::Pod {
            container.name = None;
        }
        Self { container, root, variables }
    }

    pub fn changes_nothing(&self) -> bool {
        *self == Self::default()
    }

    /// An option that cannot be honoured in the pod's own namespaces, if there is one.
    pub fn needs_namespaces_for(&self) -> Option<&'static str> {
        let Self { container, root, .. } = self;
        let options = [
            (container.image_file.is_some(), "container-image"),
            (container.remap_root == Some(true), "container-remap-root"),
            (container.entrypoint == Some(true), "container-entrypoint"),
            (matches!(root, Root::Registry(_) | Root::CopyOfPod), "container-image"),
            (!container.mounts.is_empty(), "container-mounts"),
            (container.read_only == Some(true), "container-readonly"),
            (container.name.is_some(), "container-name"),
        ];
        options.into_iter().find(|(is_asked, _)| *is_asked).map(|(_, option)| option)
    }
}

/// The cheapest way to have the pod's image as the container asks.
fn root_of_job(container: &Container, surroundings: &Surroundings) -> Root {
    let is_writable = container.read_only == Some(false) && surroundings.has_namespaces;
    match container {
        Container { image_file: Some(_), .. } => Root::Pod,
        // Only the registry knows the entrypoint.
        Container { entrypoint: Some(true), .. } => Root::Registry(surroundings.image_of_job.into()),
        _ if container.remap_root == Some(true) || is_writable => Root::CopyOfPod,
        _ => Root::Pod,
    }
}

fn is_same_image(one: &str, other: &str) -> bool {
    fn short(name: &str) -> &str {
        name.trim_start_matches("docker.io/").trim_start_matches("library/").trim_end_matches(":latest")
    }
    short(one) == short(other)
}

#[cfg(test)]
mod tests {
    use hpcq_slurm::in_job::CommandLine;
    use serde_json::json;

    use super::*;

    fn choose(options: &str, of_job: serde_json::Value, has_namespaces: bool) -> Choice {
        let words = Vec::from_iter(options.split_whitespace().chain(["true"]).map(String::from));
        let line = CommandLine::parse([&words[..]].into_iter(), &[], &mut Vec::new()).unwrap();
        let of_job = serde_json::from_value(of_job).unwrap();
        let around = Surroundings { of_job, image_of_job: "docker.io/library/debian", has_namespaces, is_inside: true };
        Choice::of_step(&line.settings, "/home/run", &around)
    }

    #[test]
    fn the_jobs_own_image_is_pulled_or_copied_only_if_the_pod_will_not_do() {
        for (options, has_namespaces, root, needs) in [
            ("", true, Root::Pod, None),
            ("--container-image=debian:latest --container-name=a --container-writable", false, Root::Pod, None),
            ("--container-writable", true, Root::CopyOfPod, Some("container-image")),
            ("--container-mounts=/a:/b", false, Root::Pod, Some("container-mounts")),
            (
                "--container-image=me@example.org#md:1",
                false,
                Root::Registry("example.org/md:1".into()),
                Some("container-image"),
            ),
            ("--container-name=a", true, Root::Earlier, Some("container-name")),
        ] {
            let choice = choose(options, json!({}), has_namespaces);
            assert_eq!((choice.needs_namespaces_for(), choice.root), (needs, root), "{options}");
        }
    }

    #[test]
    fn a_step_has_its_jobs_container_and_with_another_image_still_its_mounts() {
        let data = json!({"source": "/share", "mountPath": "/data"});
        let job = json!({"imageFile": "/a.sqsh", "name": "a:create", "mounts": [data], "workingDir": "/data"});

        let plain = choose("", job.clone(), true).container;
        let other =
            choose("--container-image=./b.sif --container-mounts=../in:/in:ro --container-mounts=/x", job, true);

        assert_eq!(
            json!(plain),
            json!({"imageFile": "/a.sqsh", "name": "a", "mounts": [data], "workingDir": "/home/run"})
        );
        let mounts = json!([data, {"source": "/home/in", "mountPath": "/in", "readOnly": true}, {"source": "/x", "mountPath": "/x"}]);
        assert_eq!(
            json!(other.container),
            json!({"imageFile": "/home/run/b.sif", "mounts": mounts, "workingDir": "/data"})
        );
    }
}
