//! The Reservation kind.

use hpcq_types as types;
use kube::{CustomResource, ResourceExt};
use schemars::transform::Transform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::invalid::require;
use crate::status::PolicyStatus;
use crate::validation::{Rule, text, time};
use crate::{IntOrString, Invalid, NodeSelector, Validate, nodes};

const NEEDS_START: &str = "is required, such as start: 2027-03-02T08:00:00Z";
const ONE_END: &str = "set exactly one of end and duration, such as duration: 8h";
const AFTER_START: &str = "must be after start, such as start: 2027-03-02T08:00:00Z with end: 2027-03-02T16:00:00Z";
const SOME_TIME: &str = "must be longer than zero, such as 8h";

/// Which nodes are set aside, when, and for whom.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "hpcq.io", version = "v1alpha1", kind = "Reservation", shortname = "resv", category = "hpcq")]
#[kube(status = "PolicyStatus", derive = "PartialEq", derive = "Default")]
#[kube(doc = "Nodes set aside for a time: for named accounts and users or, with neither, for maintenance.")]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules)]
pub struct ReservationSpec {
    /// A second name, for one that Kubernetes does not allow, such as `course_1`. References accept either.
    #[schemars(transform = &text::NAME)]
    pub slurm_name: Option<String>,
    /// When it begins, such as `2027-03-02T08:00:00Z`. Required.
    #[schemars(transform = &time::INSTANT)]
    pub start: Option<String>,
    /// When it ends. Set this or `duration`.
    #[schemars(transform = &time::INSTANT)]
    pub end: Option<String>,
    /// How long it lasts, such as `8h`. Set this or `end`.
    #[schemars(transform = &time::SPAN)]
    pub duration: Option<IntOrString>,
    /// Its nodes, by their labels. With no `nodeList` either, every node.
    pub node_selector: Option<NodeSelector>,
    /// Its nodes, as a Slurm host list such as `node[01-04]`. With `nodeSelector`, a node must match both.
    #[schemars(transform = &text::HOST_LIST)]
    pub node_list: Option<String>,
    /// The Accounts whose jobs may use it, by naming it in their `reservation`.
    #[schemars(transform = &text::NAMES)]
    pub accounts: Option<Vec<String>>,
    /// The namespaces whose jobs may use it, whatever their account.
    #[schemars(transform = &text::NAMESPACES)]
    pub users: Option<Vec<String>>,
}

fn rules(schema: &mut Schema) {
    let unreadable = |field: &str| {
        format!("!has({field}) || !{} || format.datetime().validate({field}).hasValue()", time::INSTANT.test(field))
    };
    let in_order = format!(
        "{} || {} || timestamp(self.start) < timestamp(self.end)",
        unreadable("self.start"),
        unreadable("self.end")
    );
    let some_time = "!has(self.duration) || \
        (type(self.duration) == int ? self.duration != 0 : !self.duration.matches('^[0:dhms-]+$'))";
    Rule::new("has(self.start)", NEEDS_START).at("start").transform(schema);
    Rule::new("has(self.end) != has(self.duration)", ONE_END).at("end").transform(schema);
    Rule::new(in_order, AFTER_START).at("end").transform(schema);
    Rule::new(some_time, SOME_TIME).at("duration").transform(schema);
}

impl Validate for Reservation {
    type Output = types::Reservation;

    fn read_spec(&self) -> Result<types::Reservation, Invalid> {
        let spec = &self.spec;
        let start = time::instant("start", &spec.start)?.ok_or_else(|| Invalid::new("start", NEEDS_START))?;
        let end = match (time::instant("end", &spec.end)?, time::span("duration", &spec.duration)?) {
            (Some(end), None) => require(start < end, "end", AFTER_START).map(|()| end)?,
            (None, Some(span)) => require(span.0 > 0, "duration", SOME_TIME).map(|()| start + span)?,
            _ => return Err(Invalid::new("end", ONE_END)),
        };
        Ok(types::Reservation {
            name: self.name_any().into(),
            slurm_name: text::NAME.name("slurmName", &spec.slurm_name)?,
            start,
            end,
            selector: nodes::selector(&spec.node_selector)?,
            nodes: nodes::host_list("nodeList", &spec.node_list)?,
            accounts: text::NAMES.read("accounts", &spec.accounts)?.unwrap_or_default(),
            users: text::NAMESPACES.read("users", &spec.users)?.unwrap_or_default(),
        })
    }
}
