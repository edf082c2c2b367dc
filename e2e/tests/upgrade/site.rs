//! The site's users, and what the administrator sees of their jobs.

use std::collections::BTreeMap;

use hpcq_e2e::{SYSTEM, get, repository, try_run, until};
use serde_json::Value;

use crate::recount::Order;

/// The release's `hpcq user add` made them.
pub const ADA: User = User { name: "ada", account: "optics" };
pub const BOB: User = User { name: "bob", account: "geology" };
pub const CAROL: User = User { name: "carol", account: "default" };

const UNFINISHED: [&str; 4] = ["Pending", "Starting", "Running", "Completing"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct User {
    pub name: &'static str,
    pub account: &'static str,
}

/// Whose commands a user runs.
#[derive(Clone, Copy)]
pub enum Version {
    Release,
    Current,
}

impl User {
    /// In the user's home on the login host.
    pub fn try_run(self, version: Version, commands: &str, input: &str) -> Result<String, String> {
        let version = match version {
            Version::Release => "release",
            Version::Current => "current",
        };
        try_run(&repository("e2e/upgrade/login").to_string_lossy(), &[self.name, version, commands], input)
    }

    #[track_caller]
    pub fn run(self, version: Version, commands: &str) -> String {
        let outcome = self.try_run(version, commands, "");
        outcome.unwrap_or_else(|error| panic!("as {}, `{commands}` failed: {error}", self.name))
    }
}

#[derive(Default)]
pub struct Site {
    /// Every job pod as it was last seen, by uid, since a finished one may be removed.
    pub pods: BTreeMap<String, Value>,
}

pub fn is_finished(status: &Value) -> bool {
    status["state"].as_str().is_some_and(|state| !UNFINISHED.contains(&state))
}

impl Site {
    pub fn jobs(&mut self) -> Vec<Value> {
        let listed = get(&["hpcjobs,pods", "--all-namespaces"])["items"].as_array().unwrap().clone();
        let (jobs, pods): (Vec<_>, Vec<_>) = listed.into_iter().partition(|object| object["kind"] == "HpcJob");
        for pod in pods.into_iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "HpcJob") {
            self.pods.insert(pod["metadata"]["uid"].as_str().unwrap().into(), pod);
        }
        jobs
    }

    /// Null if no job has that id.
    pub fn status(&mut self, id: u64) -> Value {
        let mut statuses = self.jobs().into_iter().map(|mut job| job["status"].take());
        statuses.find(|status| status["jobId"] == id).unwrap_or_default()
    }

    /// The part of a status that only the job's own progress may change.
    pub fn history(&mut self, id: u64) -> Value {
        let status = self.status(id);
        let fields =
            ["jobId", "state", "attempt", "restartCount", "exitCode", "nodeList", "endTime", "chargedCoreHours"];
        let tasks = ("tasks", status["array"]["states"].clone());
        fields.map(|field| (field, status[field].clone())).into_iter().chain([tasks]).collect()
    }

    /// Fails at once if the job ends in another state.
    #[track_caller]
    pub fn await_state(&mut self, order: &Order, state: &str) {
        let what = format!("job {}, {}, to be {state}", order.id, order.name);
        let status = until(&what, || self.status(order.id), |status| status["state"] == state || is_finished(status));
        assert_eq!(status["state"], state, "waited for {what}: {status:#}");
    }

    pub fn stored(&self, name: &str) -> Value {
        serde_json::from_str(get(&["configmap", "-n", SYSTEM, name])["data"]["data.json"].as_str().unwrap()).unwrap()
    }

    pub fn reserved_ids(&self) -> u64 {
        self.stored("hpcq-job-ids")["reservedThrough"].as_u64().unwrap()
    }
}
