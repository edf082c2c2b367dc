//! The values that fields take. Each kind of value is declared once, and gives both a CEL rule for the API server and
//! the same check in Rust, for files that no API server has seen.

pub mod memory;
pub mod number;
#[cfg(test)]
mod tests;
pub mod text;
pub mod time;

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::OnceLock;

use hpcq_types::Name;
use regex::bytes::{Regex, RegexBuilder};
use schemars::Schema;
use schemars::transform::Transform;
use serde_json::{Value, json};

use crate::{IntOrString, Invalid};

/// A CEL rule for the API server, with what it says when it refuses.
pub struct Rule(Value);

impl Rule {
    pub fn new(rule: impl Display, message: impl Display) -> Self {
        Self(json!({ "rule": rule.to_string(), "message": message.to_string() }))
    }

    /// `message` is an expression too.
    pub fn with_worked_out_message(rule: impl Display, message: impl Display) -> Self {
        Self(json!({ "rule": rule.to_string(), "messageExpression": message.to_string() }))
    }

    /// For fields that cannot change. Later writes then skip the rule, and a stored object that breaks it stays usable.
    pub fn for_new_objects(mut self) -> Self {
        self.0["rule"] = format!("oldSelf.hasValue() || ({})", self.0["rule"].as_str().unwrap_or_default()).into();
        self.0["optionalOldSelf"] = true.into();
        self
    }

    /// Blames one field of the object that the rule is on.
    pub fn at(mut self, field: &str) -> Self {
        self.0["fieldPath"] = format!(".{field}").into();
        self
    }
}

impl Transform for Rule {
    fn transform(&mut self, schema: &mut Schema) {
        if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
            rules.push(self.0.clone());
        }
    }
}

/// A field's value as text.
pub trait Text {
    fn text(&self) -> Cow<'_, str>;
}

impl Text for String {
    fn text(&self) -> Cow<'_, str> {
        self.into()
    }
}

impl Text for IntOrString {
    fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Int(number) => number.to_string().into(),
            Self::String(text) => text.into(),
        }
    }
}

/// The texts that a field takes: a regular expression, a length, and what to say when one does not fit.
///
/// Kubernetes 1.33 prices a rule on a field that takes a number or a string as if the string were 3 MiB long. Such a
/// field's pattern must therefore stay under about 120 characters, and the field cannot be in a list.
pub struct Pattern {
    pattern: &'static str,
    max_length: usize,
    /// Completes "must be".
    expected: &'static str,
    /// The CEL test for a bare number, where the field takes one.
    integer: &'static str,
    /// What a pattern cannot say. It must also evaluate on text that the pattern refuses.
    further: Option<fn() -> Rule>,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub(crate) const fn new(pattern: &'static str, max_length: usize, expected: &'static str) -> Self {
        Self { pattern, max_length, expected, integer: "self >= 0", further: None, regex: OnceLock::new() }
    }

    const fn integer(mut self, test: &'static str) -> Self {
        self.integer = test;
        self
    }

    const fn further(mut self, rule: fn() -> Rule) -> Self {
        self.further = Some(rule);
        self
    }

    /// The CEL test that the string `subject` matches.
    pub fn test(&self, subject: &str) -> String {
        format!("{subject}.matches(r'{}')", self.pattern)
    }

    /// The schema of a string that matches.
    pub fn schema(mut self: &Self) -> Schema {
        let mut schema = schemars::json_schema!({ "type": "string" });
        self.transform(&mut schema);
        schema
    }

    pub fn check(&self, field: &str, text: &str) -> Result<(), Invalid> {
        if text.chars().nth(self.max_length).is_some() {
            return Err(Invalid::value(field, text, format!("is longer than {} characters", self.max_length)));
        }
        if self.matches(text) { Ok(()) } else { Err(Invalid::value(field, text, format!("must be {}", self.expected))) }
    }

    pub fn accepts(&self, text: &str) -> bool {
        self.check("", text).is_ok()
    }

    fn matches(&self, text: &str) -> bool {
        // ASCII classes, as in the API server's regular expressions.
        let compile = || RegexBuilder::new(self.pattern).unicode(false).build().expect("patterns are constants");
        self.regex.get_or_init(compile).is_match(text.as_bytes())
    }

    /// Checks the text, then parses. The parser's error gives its own example.
    pub fn read<Output, Cause: Display>(
        &self,
        field: &str,
        value: &Option<impl Text>,
        parse: impl FnOnce(&str) -> Result<Output, Cause>,
    ) -> Result<Option<Output>, Invalid> {
        let Some(text) = value.as_ref().map(Text::text) else { return Ok(None) };
        self.check(field, &text)?;
        parse(&text).map(Some).map_err(|cause| Invalid::new(field, cause))
    }

    pub fn name(&self, field: &str, value: &Option<impl Text>) -> Result<Option<Name>, Invalid> {
        self.read(field, value, |text| Ok::<_, std::convert::Infallible>(text.into()))
    }
}

impl Transform for &Pattern {
    fn transform(&mut self, schema: &mut Schema) {
        let mut rule = self.test("self");
        if schema.get("x-kubernetes-int-or-string").is_some() {
            rule = format!("type(self) == int ? {} : {rule}", self.integer);
        }
        schema.insert("maxLength".into(), self.max_length.into());
        Rule::new(rule, format!("must be {}", self.expected)).transform(schema);
        if let Some(further) = self.further {
            further().transform(schema);
        }
    }
}

/// A bounded list of texts of one pattern.
pub struct List {
    item: &'static Pattern,
    max_items: usize,
}

impl List {
    pub fn read(&self, field: &str, list: &Option<Vec<String>>) -> Result<Option<Vec<Name>>, Invalid> {
        let Some(list) = list else { return Ok(None) };
        at_most(self.max_items, field, list.len())?;
        let read = |text: &String| self.item.check(field, text).map(|()| text.as_str().into());
        list.iter().map(read).collect::<Result<_, _>>().map(Some)
    }
}

impl Transform for &List {
    fn transform(&mut self, schema: &mut Schema) {
        schema.insert("maxItems".into(), self.max_items.into());
        if let Some(Ok(items)) = schema.get_mut("items").map(<&mut Schema>::try_from) {
            { self.item }.transform(items);
        }
    }
}

pub fn at_most(limit: usize, field: &str, entries: usize) -> Result<(), Invalid> {
    if entries > limit {
        return Err(Invalid::new(field, format!("has {entries} entries, and may have at most {limit}")));
    }
    Ok(())
}

/// Reads each entry of a bounded list.
pub fn list<Entry, Output>(
    limit: usize,
    field: &str,
    entries: &Option<Vec<Entry>>,
    read: impl Fn(&Entry) -> Result<Output, Invalid>,
) -> Result<Vec<Output>, Invalid> {
    at_most(limit, field, entries.iter().flatten().count())?;
    entries.iter().flatten().map(|entry| read(entry).map_err(|error| error.within(field))).collect()
}
