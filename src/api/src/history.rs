//! How the history server is reached, and how what it has yet to store waits in the API server.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use crate::payload::{BYTES_ANNOTATION, KEY};

/// The Service, and its port, that answers readers.
pub const SERVICE: &str = "hpcq-history:http";
/// The same Service's port for launchers and agents.
pub const REPORTS_PORT: u16 = 8082;
/// The label of each Secret, in hpcq's namespace, that waits for the server. The server deletes what it has stored.
pub const LABEL: &str = "hpcq.io/history";
/// That label's value on a packed batch of items.
pub const BATCH: &str = "batch";
/// Its value on a copy of one piece of a script.
pub const SCRIPT: &str = "script";
/// On such a copy, the piece's own namespace and name, as `NAMESPACE/NAME`.
pub const PIECE_ANNOTATION: &str = "hpcq.io/piece";
/// On an HpcJob, `TIME USERNAME` of the last change that one of hpcq's commands made. Admission checks the name.
pub const CHANGED_BY: &str = "hpcq.io/changed-by";
/// In hpcq's namespace. Its token sees every job, script and output, and only administrators may ask for one.
pub const ADMINISTRATOR_ACCOUNT: &str = "hpcq-administrator";
/// In hpcq's namespace. Its token may report the use of GPUs.
pub const AGENT_ACCOUNT: &str = "hpcq-agent";

/// `kind` is [`BATCH`] or [`SCRIPT`].
pub fn secret(name: String, kind: &str, data: Vec<u8>) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some([(LABEL.into(), kind.into())].into()),
            annotations: Some([(BYTES_ANNOTATION.into(), data.len().to_string())].into()),
            ..ObjectMeta::default()
        },
        immutable: Some(true),
        data: Some([(KEY.into(), ByteString(data))].into()),
        ..Secret::default()
    }
}
