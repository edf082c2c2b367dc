//! The frame of `--json` and `--yaml`, as Slurm's data parser writes it.

use hpcq_protocol::records::Config;
use hpcq_types::text::excerpt;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Caller, Given, SLURM_VERSION, Source};
use crate::options::definition::option;
use crate::options::values::Parsed;
use crate::options::{Definition, Error};

pub const PARSER: &str = "v0.0.45";

/// Tools take this plugin to mean that sacct works.
pub const ACCOUNTING: &str = "accounting_storage/slurmdbd";

pub const OPTIONS: &[Definition] = &[
    option("json", "Print JSON, in Slurm's schema").may_take("PARSER", parser).exact(),
    option("yaml", "Print YAML, in Slurm's schema").may_take("PARSER", parser),
];

fn parser(text: &str) -> Parsed {
    // `+fast` only makes Slurm skip its own checks.
    if ["", "latest", "list", PARSER].contains(&text.trim_end_matches("+fast")) {
        return Ok(text.into());
    }
    let headline = format!("error: load_plugins: unable to find plugin: data_parser/{}", excerpt(text));
    Err(Error::new(headline, format!("the only schema is {PARSER}")).into())
}

pub struct Document {
    pub is_yaml: bool,
    is_compact: bool,
    command_line: Vec<String>,
}

impl Document {
    /// `None` if the command is to print text.
    pub fn asked(given: &Given, caller: &Caller) -> Option<Self> {
        given.wants_document().then(|| Self {
            is_yaml: !given.has("json"),
            is_compact: caller.variable("SLURM_JSON") == Some("compact"),
            command_line: given.command_line.clone(),
        })
    }

    /// Adds `meta`, `errors` and `warnings` to an object that lacks them, and writes it.
    pub async fn print<Api: Source>(&self, queue: &Api, caller: &Caller, body: Value) -> Result<String, Api::Error> {
        let Config { cluster, .. } = queue.get("config").await?;
        Ok(self.write(&cluster, caller, body))
    }

    pub fn write(&self, cluster: &str, caller: &Caller, mut body: Value) -> String {
        for (key, value) in [("meta", self.meta(cluster, caller)), ("errors", json!([])), ("warnings", json!([]))] {
            if body[key].is_null() {
                body[key] = value;
            }
        }
        if self.is_yaml { format!("---{}", yaml(&body, 0)) } else { self.json(&body) + "\n" }
    }

    pub fn meta(&self, cluster: &str, caller: &Caller) -> Value {
        let [major, minor, micro] = SLURM_VERSION.split('.').collect_array().unwrap_or_default();
        json!({
            "plugin": {"type": "", "name": "", "data_parser": format!("data_parser/{PARSER}"), "accounting_storage": ACCOUNTING},
            "client": {"source": "", "user": caller.namespace, "group": caller.namespace},
            "command": self.command_line,
            "slurm": {"version": {"major": major, "minor": minor, "micro": micro}, "release": SLURM_VERSION, "cluster": cluster},
        })
    }

    pub fn json(&self, value: &Value) -> String {
        if self.is_compact { value.to_string() } else { format!("{value:#}") }
    }
}

/// Slurm warns of a list that is empty.
pub fn warn_if_empty(mut body: Value, key: &str, description: &str) -> Value {
    if body[key].as_array().is_some_and(Vec::is_empty) {
        body["warnings"] = json!([{"description": description, "source": ""}]);
    }
    body
}

/// What follows a key's colon or an item's hyphen. YAML reads JSON's scalars as they are.
pub fn yaml(value: &Value, depth: usize) -> String {
    let line = |start: &str, value| format!("{}{start}{}", "  ".repeat(depth), yaml(value, depth + 1));
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            format!("\n{}", fields.iter().map(|(key, value)| line(&format!("{key}:"), value)).join(""))
        }
        Value::Array(items) if !items.is_empty() => format!("\n{}", items.iter().map(|item| line("-", item)).join("")),
        scalar => format!(" {scalar}\n"),
    }
}
