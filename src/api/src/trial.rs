//! `GET /v1/trial/NAMESPACE/SPEC`: what would become of a job if it were submitted now. `SPEC` is JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::HpcJobSpec;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    pub rejected: bool,
    /// Why it would be rejected or wait, as a code and a sentence. Empty if it would start at once.
    pub reason: String,
    pub message: String,
    /// Absent if no start can be foreseen.
    pub start: Option<TrialStart>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialStart {
    pub time: Timestamp,
    pub cpus: u64,
    pub node_list: String,
    pub partition: String,
}

/// The fields that [`path`] leaves out or replaces, of those that a submission rule can read.
pub const LEFT_OUT: &[&str] = &[
    "image",
    "command",
    "arguments",
    "workingDir",
    "comment",
    "wckey",
    "extra",
    "mounts",
    "imagePullSecrets",
    "output",
    "error",
    "input",
    "mailUser",
];

/// The path after `/v1/`. Proxies log it, so it has only what bears on the plan.
pub fn path(namespace: &str, spec: &HpcJobSpec) -> String {
    let public = HpcJobSpec {
        script: Some("true".into()),
        image: spec.image.as_ref().map(|_| "any".into()),
        command: None,
        arguments: None,
        env: None,
        working_dir: None,
        comment: None,
        wckey: None,
        extra: None,
        submitter: None,
        payload: None,
        mounts: None,
        image_pull_secrets: None,
        output: None,
        error: None,
        input: None,
        mail_user: None,
        hold: None,
        held_tasks: None,
        admin: None,
        ..spec.clone()
    };
    // The API server's proxy would take an escaped slash for a real one.
    let json = serde_json::json!(public).to_string().replace('/', "\\u002f");
    let escape = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    format!("trial/{namespace}/{}", json.bytes().map(escape).collect::<String>())
}
