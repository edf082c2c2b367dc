//! The reasons for a wait that show a mistake in the request, so that `sbatch` refuses the job at once.

pub const INVALID_PARTITION: &str = "Invalid partition name specified";
pub const INVALID_QOS: &str = "Invalid qos specification";
pub const INVALID_ACCOUNT: &str = "Invalid account or account/partition combination specified";
pub const INVALID_RESERVATION: &str = "Requested reservation is invalid";
pub const INVALID_LICENSE: &str = "Invalid license specification";
pub const NO_SUCH_NODES: &str = "Requested node configuration is not available";
pub const NO_IMAGE: &str = "No container image specified";

/// Slurm's words for what a waiting job names or needs that is not there, from a reason code and its sentence.
///
/// The sentence costs time to write, so it is asked for only if needed.
pub fn cause<Text: AsRef<str>>(reason: &str, message: impl FnOnce() -> Text) -> Option<&'static str> {
    match reason {
        "InvalidPartition" => Some(INVALID_PARTITION),
        "InvalidQOS" => Some(INVALID_QOS),
        "InvalidAccount" => Some(INVALID_ACCOUNT),
        "InvalidLicense" => Some(INVALID_LICENSE),
        "InvalidContainer" => Some("Invalid container specification"),
        "NoImage" => Some(NO_IMAGE),
        "Reservation" => message().as_ref().contains("does not exist").then_some(INVALID_RESERVATION),
        "PartitionConfig" | "BadConstraints" => Some(NO_SUCH_NODES),
        "ReqNodeNotAvail" => message().as_ref().contains("is not in").then_some(NO_SUCH_NODES),
        _ => None,
    }
}
