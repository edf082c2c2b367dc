//! Why a job waits or is refused.

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Held,
}

impl Reason {
    /// Slurm's name for it, where Slurm has one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Held => "JobHeldUser",
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Held => write!(formatter, "held; set spec.hold to false to release it"),
        }
    }
}
