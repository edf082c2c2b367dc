//! What a partition hands out beyond cores, memory and GPUs.

use std::collections::BTreeMap;

use hpcq_types as types;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Invalid;
use crate::invalid::require;
use crate::validation::number::COUNT;
use crate::validation::{Rule, at_most, text};

pub(crate) const MOST_RESOURCES: usize = 32;
/// The partition's part of the 4 KiB that a pod's labels and annotations may come to.
const ANNOTATION_BYTES: usize = 1 << 10;
const SMALL_ANNOTATIONS: &str = "must be at most 1 KiB together, keys included";
const ONE_KIND: &str =
    "resource, sharesGpu: true and consumed: false exclude each other, such as {name: mps, sharesGpu: true}";
const RESOURCE_NAMES: &str = "must have device plugins' resources, such as rdma/hca: 1";
const FOREIGN_ANNOTATIONS: &str = "must not begin with hpcq.io/; an example is k8s.v1.cni.cncf.io/networks: ib";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = one_kind())]
pub struct GenericResource {
    /// The name that jobs use in `gres`, such as `mic`.
    #[schemars(transform = &text::GENERIC_NAME)]
    pub name: String,
    /// The device plugin's resource that it is. Left out, it is a count with no device, which each node gives in the
    /// label `gres.hpcq.io/NAME` or `gres.hpcq.io/NAME.TYPE`, such as `4G`.
    #[schemars(transform = &text::RESOURCE)]
    pub resource: Option<String>,
    /// False for a count that a node only has to have, and that jobs do not use up. Left out, true.
    pub consumed: Option<bool>,
    /// It counts shares of one GPU, as Slurm's `mps` does. hpcq's own device plugin must offer them.
    pub shares_gpu: Option<bool>,
}

/// What the partition's pods get, such as a fast network.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodExtras {
    /// Device plugins' resources that each pod requests, such as `rdma/hca: 1`. Only nodes that have them are used.
    #[schemars(extend("maxProperties" = MOST_RESOURCES))]
    #[schemars(transform = Rule::new(format!("self.all(name, {})", text::RESOURCE.test("name")), RESOURCE_NAMES))]
    pub resources: Option<BTreeMap<String, u32>>,
    /// Annotations for each pod, such as `k8s.v1.cni.cncf.io/networks: ib`, of at most 1 KiB together.
    #[schemars(extend("maxProperties" = MOST_RESOURCES))]
    #[schemars(transform = Rule::new("self.all(key, !key.startsWith('hpcq.io/'))", FOREIGN_ANNOTATIONS))]
    #[schemars(transform = small_annotations())]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The RuntimeClass of each pod.
    #[schemars(transform = &text::REFERENCE)]
    pub runtime_class_name: Option<String>,
}

fn small_annotations() -> Rule {
    Rule::new(format!("self.map(key, size(key) + size(self[key])).sum() <= {ANNOTATION_BYTES}"), SMALL_ANNOTATIONS)
}

fn one_kind() -> Rule {
    let kinds = "[has(self.resource), self.?sharesGpu.orValue(false), !self.?consumed.orValue(true)]";
    Rule::new(format!("{kinds}.filter(set, set).size() <= 1"), ONE_KIND)
}

impl GenericResource {
    pub(crate) fn read(&self) -> Result<types::GenericResource, Invalid> {
        text::GENERIC_NAME.check("name", &self.name)?;
        let resource = text::RESOURCE.name("resource", &self.resource)?;
        let (consumed, shares_gpu) = (self.consumed.unwrap_or(true), self.shares_gpu.unwrap_or_default());
        let kinds = [resource.is_some(), shares_gpu, !consumed];
        require(kinds.into_iter().filter(|set| *set).count() <= 1, "resource", ONE_KIND)?;
        Ok(types::GenericResource { name: self.name.as_str().into(), resource, consumed, shares_gpu })
    }
}

impl PodExtras {
    pub(crate) fn read(&self) -> Result<BTreeMap<types::Name, u32>, Invalid> {
        text::REFERENCE.name("runtimeClassName", &self.runtime_class_name)?;
        let annotations = self.annotations.iter().flatten();
        let bytes: usize = annotations.clone().map(|(key, value)| key.len() + value.len()).sum();
        require(bytes <= ANNOTATION_BYTES, "annotations", SMALL_ANNOTATIONS)?;
        for (key, _) in annotations {
            text::LABEL_KEY.check("annotations", key)?;
            require(!key.starts_with("hpcq.io/"), "annotations", FOREIGN_ANNOTATIONS)?;
        }
        at_most(MOST_RESOURCES, "resources", self.resources.iter().flatten().count())?;
        let read = |(name, count): (&String, &u32)| {
            text::RESOURCE.check("resources", name)?;
            COUNT.read("resources", Some(*count))?;
            Ok((name.as_str().into(), *count))
        };
        self.resources.iter().flatten().map(read).collect()
    }
}
