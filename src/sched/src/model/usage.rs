//! What an account has been charged. The controller stores this as JSON, so the field names are a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Charge, Instant, Name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub consumed: Charge,
    /// By UTC month, such as `2027-03`.
    pub months: BTreeMap<String, Charge>,
    pub users: BTreeMap<Name, UserUsage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UserUsage {
    pub consumed: Charge,
    /// What fair share counts, as it stood at `decayed_at`.
    pub decayed: Charge,
    pub decayed_at: Instant,
}
