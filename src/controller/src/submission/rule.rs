//! One SubmissionRule, compiled.

use std::collections::BTreeSet;

use hpcq_api::submission_rule::SubmissionRuleSpec;
use hpcq_api::{SubmissionRule, Validate};
use serde_json::Value;

use super::expression::{Expression, Scope};
use super::survey::Findings;
use super::variables;
use crate::text::cut;

const LONGEST_MESSAGE: usize = 1024;

/// Each error names the field of the rule that it is about.
#[derive(Debug)]
pub struct Rule {
    pub object: SubmissionRule,
    /// Apart from the rest, so that a mistake there stops only the jobs that the rule is for.
    when: Result<Option<Expression>, String>,
    body: Result<Body, String>,
}

#[derive(Debug)]
struct Body {
    set: Vec<(String, Expression)>,
    /// Each test, and its `messageExpression` if it has one.
    refuse: Vec<(Expression, Option<Expression>)>,
}

fn compile(field: &str, text: &str) -> Result<Expression, String> {
    let expression = Expression::compile(text, &["spec", "job"]).map_err(|cause| format!("{field}: {cause}"))?;
    let Findings { fields, comparisons } = &expression.findings;
    if let Some(path) = fields.iter().find(|path| !variables::has_field(path)) {
        return Err(format!("{field}: {} is no field that a rule can read", path.join(".")));
    }
    if let Some((path, constant)) = comparisons.iter().find(|(path, constant)| !variables::can_be(path, constant)) {
        let constant = if constant.is_array() { "a list".into() } else { constant.to_string() };
        return Err(format!("{field}: {} is never equal to {constant:.60}; check its type", path.join(".")));
    }
    Ok(expression)
}

impl Body {
    fn of(spec: &SubmissionRuleSpec) -> Result<Self, String> {
        let mut body = Self { set: Vec::new(), refuse: Vec::new() };
        for (field, text) in spec.set.iter().flatten() {
            body.set.push((field.clone(), compile(&format!("set.{field}"), text)?));
        }
        for (index, refusal) in spec.refuse.iter().flatten().enumerate() {
            let test = compile(&format!("refuse[{index}].if"), &refusal.condition)?;
            let message = refusal.message_expression.as_ref();
            let message = message.map(|text| compile(&format!("refuse[{index}].messageExpression"), text));
            body.refuse.push((test, message.transpose()?));
        }
        Ok(body)
    }
}

impl Rule {
    pub fn of(object: SubmissionRule) -> Self {
        let when = object.spec.when.as_ref().map(|text| compile("when", text)).transpose();
        let body = object.validate().map_err(|invalid| invalid.to_string()).and_then(|()| Body::of(&object.spec));
        Self { object, when, body }
    }

    /// Why it cannot be applied to any job.
    pub fn fault(&self) -> Option<&String> {
        self.when.as_ref().err().or(self.body.as_ref().err())
    }

    /// The fields of `spec` that it names.
    pub(super) fn reads(&self) -> BTreeSet<&str> {
        let set = self.body.iter().flat_map(|body| &body.set).map(|(_, value)| value);
        let refuse = self.body.iter().flat_map(|body| &body.refuse).flat_map(|(test, text)| text.iter().chain([test]));
        let fields = self.when.iter().flatten().chain(set).chain(refuse).flat_map(|it| &it.findings.fields);
        fields.filter(|path| path[0] == "spec").map(|path| path[1].as_str()).collect()
    }

    pub(super) fn applies(&self, scope: &Scope) -> Result<bool, String> {
        let when = self.when.as_ref()?.as_ref();
        when.map_or(Ok(true), |when| when.test(scope).map_err(|cause| format!("when {cause}")))
    }

    pub(super) fn values(&self, scope: &Scope) -> Result<Vec<(String, Value)>, String> {
        let value = |(field, expression): &(String, Expression)| {
            Ok((field.clone(), expression.evaluate(scope).map_err(|cause| format!("set.{field} {cause}"))?))
        };
        self.body.as_ref()?.set.iter().map(value).collect()
    }

    /// The site's message, if it refuses the job.
    pub(super) fn refusal(&self, scope: &Scope) -> Result<Option<String>, String> {
        let declared = self.object.spec.refuse.iter().flatten();
        for (index, ((test, worked_out), declared)) in self.body.as_ref()?.refuse.iter().zip(declared).enumerate() {
            if !test.test(scope).map_err(|cause| format!("refuse[{index}].if {cause}"))? {
                continue;
            }
            let Some(expression) = worked_out else { return Ok(Some(declared.message.clone().unwrap_or_default())) };
            let text = |value: Value| Some(cut(value.as_str()?, LONGEST_MESSAGE).replace(char::is_control, " "));
            let message = expression.evaluate(scope).and_then(|value| text(value).ok_or("gives no string".into()));
            return message.map(Some).map_err(|cause| format!("refuse[{index}].messageExpression {cause}"));
        }
        Ok(None)
    }
}
