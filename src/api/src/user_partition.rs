//! One user's terms in one partition, as an Account lists them.

use std::collections::BTreeMap;

use hpcq_types as types;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::grants;
use crate::invalid::Invalid;
use crate::limits::{self, GroupLimits, JobSize};
use crate::validation::{text, time};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserPartition {
    /// The user: one of the account's `namespaces`.
    #[schemars(transform = &text::NAMESPACE)]
    pub namespace: String,
    /// The Partition.
    #[schemars(transform = &text::NAME)]
    pub partition: String,
    /// The QOS of this user's jobs there that name none.
    #[schemars(transform = &text::NAME)]
    pub default_qos: Option<String>,
    /// Grants QOSes to this user there or withholds them, in place of the `qoses` of their entry in `users`.
    #[schemars(extend("maxProperties" = grants::MOST_GRANTS))]
    pub qoses: Option<BTreeMap<String, bool>>,
    /// The longest time limit that a job of this user may have there, as a string such as `48:00:00`.
    #[schemars(transform = &time::LIMIT)]
    pub max_time: Option<String>,
    /// This user's largest job there.
    pub per_job: Option<JobSize>,
    /// Limits on this user's jobs there, which are counted apart from their other jobs in the account.
    pub per_user: Option<GroupLimits>,
}

impl UserPartition {
    pub(crate) fn read(&self) -> Result<types::PartitionTerms, Invalid> {
        text::NAME.check("partition", &self.partition)?;
        Ok(types::PartitionTerms {
            partition: self.partition.as_str().into(),
            default_qos: text::NAME.name("defaultQos", &self.default_qos)?,
            qoses: grants::read(&self.qoses)?,
            job_limits: types::JobLimits {
                // "Unlimited" has to replace the account's maximum, so it cannot be left unset.
                max_time: time::request("maxTime", &self.max_time)?,
                ..limits::job_limits(&self.max_time, &None, &self.per_job)?
            },
            per_user: limits::group_limits("perUser", &self.per_user)?,
        })
    }
}
