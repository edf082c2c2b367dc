//! The SubmissionRule kind. Only the controller can read its CEL.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use schemars::transform::Transform;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::require;
use crate::validation::{Rule, at_most, text};
use crate::{Invalid, Validate};

const MOST_ENTRIES: usize = 32;
const LONGEST_EXPRESSION: usize = 2048;
const SOME_EFFECT: &str = "needs set or refuse, such as refuse: [{if: job.gpus > 4, message: ask for at most 4 GPUs}]";
const ONE_MESSAGE: &str = "set exactly one of message and messageExpression, such as message: name an account";

/// The fields of a job that a rule may set. The others say what runs, or are acted on before the controller sees them.
pub const SETTABLE_FIELDS: &[&str] = &[
    "account",
    "architecture",
    "begin",
    "comment",
    "constraint",
    "cpuBind",
    "cpusPerTask",
    "excludeNodes",
    "exclusive",
    "gpuBind",
    "gpus",
    "gres",
    "hint",
    "image",
    "jobName",
    "licenses",
    "locality",
    "mailType",
    "mailUser",
    "memory",
    "memoryPerCpu",
    "memoryPerGpu",
    "nice",
    "nodeList",
    "partition",
    "qos",
    "requeue",
    "reservation",
    "time",
    "timeMin",
];

/// Which jobs the rule is for, what it sets in them, and which it refuses. Expressions are CEL, and read the job as
/// `spec` and `job`.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "SubmissionRule", shortname = "srule", category = "hpcq")]
#[kube(status = "SubmissionRuleStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "Fills in or refuses jobs when they are submitted or changed. Rules apply in the order of their names.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Rule::new("has(self.set) || has(self.refuse)", SOME_EFFECT))]
pub struct SubmissionRuleSpec {
    /// Only for jobs of these namespaces. Left out, all.
    #[schemars(transform = &text::NAMESPACES)]
    pub users: Option<Vec<String>>,
    /// Only for jobs that go to one of these Partitions. Left out, all.
    #[schemars(transform = &text::NAMES)]
    pub partitions: Option<Vec<String>>,
    /// Only for jobs of which this is true, such as `job.gpus > 0`. Left out, all.
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub when: Option<String>,
    /// An expression for the new value of each of these fields of the job's spec, such as `partition: "'gpu'"`.
    /// The value `null` removes the field.
    #[schemars(extend("maxProperties" = MOST_ENTRIES), transform = settable)]
    pub set: Option<BTreeMap<String, String>>,
    /// Tests of the job, after `set`. The first that is true refuses it.
    #[schemars(length(max = MOST_ENTRIES))]
    pub refuse: Option<Vec<RuleRefusal>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Rule::new("has(self.message) != has(self.messageExpression)", ONE_MESSAGE))]
pub struct RuleRefusal {
    /// The test, such as `!has(spec.time)`.
    #[serde(rename = "if")]
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub condition: String,
    /// What the user is told.
    #[schemars(transform = &text::LINE)]
    pub message: Option<String>,
    /// An expression for that, in place of `message`.
    #[schemars(length(min = 1, max = LONGEST_EXPRESSION))]
    pub message_expression: Option<String>,
}

/// What the controller makes of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubmissionRuleStatus {
    /// The metadata.generation that is in force.
    pub observed_generation: i64,
    /// Why it cannot be applied, and so refuses the jobs that it is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What the rules made of a job. It is kept, so that a later change of the rules leaves the job as it is.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ruling {
    /// A digest of the spec that they judged.
    pub digest: String,
    /// The fields that they set, each as JSON. These count in place of the spec's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// Why they refuse it.
    pub refusal: Option<String>,
}

fn settable(schema: &mut schemars::Schema) {
    let message = format!("may set only {}", SETTABLE_FIELDS.join(", "));
    Rule::new(format!("self.all(field, field in {SETTABLE_FIELDS:?})"), message).transform(schema);
    let expression = serde_json::json!({"type": "string", "minLength": 1, "maxLength": LONGEST_EXPRESSION});
    schema.insert("additionalProperties".into(), expression);
}

impl Validate for SubmissionRule {
    type Output = ();

    fn read_spec(&self) -> Result<(), Invalid> {
        let spec = &self.spec;
        let expression = |field: &str, text: &String| {
            require(text.chars().count() <= LONGEST_EXPRESSION, field, "must be at most 2048 characters")
        };
        text::NAMESPACES.read("users", &spec.users)?;
        text::NAMES.read("partitions", &spec.partitions)?;
        require(spec.set.is_some() || spec.refuse.is_some(), "refuse", SOME_EFFECT)?;
        spec.when.iter().try_for_each(|text| expression("when", text))?;
        for (field, text) in spec.set.iter().flatten() {
            if !SETTABLE_FIELDS.contains(&field.as_str()) {
                return Err(Invalid::value("set", field, format!("is not one of {}", SETTABLE_FIELDS.join(", "))));
            }
            expression("set", text)?;
        }
        at_most(MOST_ENTRIES, "refuse", spec.refuse.iter().flatten().count())?;
        for refusal in spec.refuse.iter().flatten() {
            require(refusal.message.is_some() != refusal.message_expression.is_some(), "refuse", ONE_MESSAGE)?;
            text::LINE.name("refuse.message", &refusal.message)?;
            let mut texts = refusal.message_expression.iter().chain([&refusal.condition]);
            texts.try_for_each(|text| expression("refuse", text))?;
        }
        Ok(())
    }
}
