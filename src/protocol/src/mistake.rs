//! The reasons for a wait that show a mistake in the request, so that `sbatch` refuses the job at once.

/// What a waiting job names or needs that is not there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    Partition,
    Qos,
    Account,
    Image,
    Reservation,
    Nodes,
}

impl Mistake {
    /// From a reason code and its sentence. The sentence costs time to write, so it is asked for only if needed.
    pub fn of<Text: AsRef<str>>(reason: &str, message: impl FnOnce() -> Text) -> Option<Self> {
        match reason {
            "InvalidPartition" => Some(Self::Partition),
            "InvalidQOS" => Some(Self::Qos),
            "InvalidAccount" => Some(Self::Account),
            "NoImage" => Some(Self::Image),
            "Reservation" => message().as_ref().contains("does not exist").then_some(Self::Reservation),
            "PartitionConfig" | "BadConstraints" => Some(Self::Nodes),
            "ReqNodeNotAvail" => message().as_ref().contains("is not in").then_some(Self::Nodes),
            _ => None,
        }
    }
}
