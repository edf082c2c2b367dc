//! Choosing nodes: label selectors and tolerations, in Kubernetes' forms but bounded.

use std::collections::BTreeMap;

use hpcq_types as types;
use k8s_openapi::api::core::v1::Toleration;
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::{Invalid, require, section};
use crate::validation::{Rule, at_most, list, text};

/// Where a node names its GPUs' model. The first that it has counts.
pub const GPU_TYPE_LABELS: [&str; 2] = ["hpcq.io/gpu-type", "nvidia.com/gpu.product"];
/// An annotation whose value says why the node takes no new job.
pub const DRAIN: &str = "hpcq.io/drain";
/// A label with the node's choice of `cpuBind`.
pub const CPU_BIND: &str = "hpcq.io/cpu-bind";
/// A label with the number of cores that jobs leave to the system, where the agent pins.
pub const SYSTEM_CORES: &str = "hpcq.io/system-cores";
/// A pod's annotation with the CPUs and memory nodes that the agent confines it to: `{"cpus":"0-7","mems":"0"}`.
pub const CONFINE: &str = "hpcq.io/confine";
/// A pod's annotation with the most processes and threads that the agent lets it have.
pub const PROCESSES: &str = "hpcq.io/processes";

/// With a pod's uid after it, an annotation by which the controller tells the node's agent to keep that pod frozen, or
/// to kill it as it is. Its value is one of the next two.
pub const FREEZER_PREFIX: &str = "freezer.hpcq.io/";
pub const FREEZE: &str = "freeze";
pub const KILL: &str = "kill";

const MOST_LABELS: usize = 32;
pub(crate) const MOST_TOLERATIONS: usize = 32;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    /// Labels that a node must have, such as `site: m100`.
    #[schemars(extend("maxProperties" = MOST_LABELS, "additionalProperties" = text::LABEL_VALUE.schema()))]
    #[schemars(transform = Rule::new(format!("self.all(key, {})", text::LABEL_KEY.test("key")), LABEL_KEYS))]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Tests on labels that a node must all pass.
    #[schemars(length(max = MOST_LABELS))]
    pub match_expressions: Option<Vec<LabelRequirement>>,
}

const LABEL_KEYS: &str = "must have labels' keys, such as site or example.org/pool";
const VALUES: &str = "In and NotIn need values, such as values: [a, b]; Exists and DoesNotExist take none";

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = values_match_operator())]
pub struct LabelRequirement {
    /// The label's key.
    #[schemars(transform = &text::LABEL_KEY)]
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: LabelOperator,
    /// The values for `In` and `NotIn`.
    #[schemars(transform = &text::LABEL_VALUES)]
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

fn values_match_operator() -> Rule {
    Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)", VALUES)
}

impl LabelRequirement {
    fn read(&self) -> Result<types::Requirement, Invalid> {
        text::LABEL_KEY.check("key", &self.key)?;
        text::LABEL_VALUES.read("values", &self.values)?;
        let (key, values) = (self.key.clone(), self.values.clone().unwrap_or_default());
        match (self.operator, values.is_empty()) {
            (LabelOperator::In, false) => Ok(types::Requirement::In(key, values)),
            (LabelOperator::NotIn, false) => Ok(types::Requirement::NotIn(key, values)),
            (LabelOperator::Exists, true) => Ok(types::Requirement::Exists(key)),
            (LabelOperator::DoesNotExist, true) => Ok(types::Requirement::DoesNotExist(key)),
            _ => Err(Invalid::new("values", VALUES)),
        }
    }
}

/// Reads the field `nodeSelector`.
pub(crate) fn selector(selector: &Option<NodeSelector>) -> Result<types::Selector, Invalid> {
    section("nodeSelector", selector, |selector| {
        at_most(MOST_LABELS, "matchLabels", selector.match_labels.iter().flatten().count())?;
        let mut requirements = Vec::new();
        for (key, value) in selector.match_labels.iter().flatten() {
            text::LABEL_KEY.check("matchLabels", key)?;
            text::LABEL_VALUE.check("matchLabels", value)?;
            requirements.push(types::Requirement::In(key.clone(), vec![value.clone()]));
        }
        requirements.extend(list(
            MOST_LABELS,
            "matchExpressions",
            &selector.match_expressions,
            LabelRequirement::read,
        )?);
        Ok(types::Selector(requirements))
    })
}

const ANY_VALUE: &str =
    "Exists takes no value, and a toleration with no key needs it, such as {key: hpc, operator: Exists}";
const EVICTION: &str = "tolerationSeconds needs effect: NoExecute";
const OPERATORS: [&str; 2] = ["Equal", "Exists"];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Whatever a pod would be refused for is refused here instead.
pub(crate) fn tolerations_schema(schema: &mut Schema) {
    let described = |mut schema: Schema, description: &str| {
        schema.insert("description".into(), description.into());
        schema
    };
    let one_of = |values: &[&str]| json_schema!({ "type": "string", "enum": values });
    let mut item = json_schema!({
        "type": "object",
        "properties": {
            "key": described(text::LABEL_KEY.schema(), "The taint's key. Left out, with `Exists`, any taint."),
            "operator": described(one_of(&OPERATORS), "`Equal` (the default) compares the value; `Exists` takes any."),
            "value": described(text::LABEL_VALUE.schema(), "The taint's value."),
            "effect": described(one_of(&EFFECTS), "`NoSchedule`, `PreferNoSchedule` or `NoExecute`. Left out, any."),
            "tolerationSeconds": {
                "type": "integer",
                "format": "int64",
                "description": "How long a running job's pod stays on a node that gets a `NoExecute` taint.",
            },
        },
    });
    let any_value = "self.?operator.orValue('') == 'Exists' ? self.?value.orValue('') == '' : has(self.key)";
    Rule::new(any_value, ANY_VALUE).transform(&mut item);
    Rule::new("!has(self.tolerationSeconds) || self.?effect.orValue('') == 'NoExecute'", EVICTION).transform(&mut item);
    schema.insert("items".into(), item.into());
    schema.insert("maxItems".into(), MOST_TOLERATIONS.into());
}

pub(crate) fn toleration(toleration: &Toleration) -> Result<types::Toleration, Invalid> {
    let Toleration { key, operator, value, effect, toleration_seconds } = toleration.clone();
    text::LABEL_KEY.name("key", &key)?;
    text::LABEL_VALUE.name("value", &value)?;
    require(operator.as_deref().is_none_or(|name| OPERATORS.contains(&name)), "operator", "must be Equal or Exists")?;
    let known_effect = effect.as_deref().is_none_or(|name| EFFECTS.contains(&name));
    require(known_effect, "effect", "must be NoSchedule, PreferNoSchedule or NoExecute")?;
    require(toleration_seconds.is_none() || effect.as_deref() == Some("NoExecute"), "effect", EVICTION)?;
    let (any_value, value) = (operator.as_deref() == Some("Exists"), value.unwrap_or_default());
    require(if any_value { value.is_empty() } else { key.is_some() }, "operator", ANY_VALUE)?;
    Ok(types::Toleration { key, value: (!any_value).then_some(value), effect })
}

/// Reads a Slurm host list.
pub fn host_list(field: &str, list: &Option<String>) -> Result<Option<Vec<types::Name>>, Invalid> {
    let names = text::HOST_LIST.read(field, list, hpcq_types::hostlist::expand)?;
    Ok(names.map(|names| names.into_iter().map(Into::into).collect()))
}
