//! A submitted job, seen with its owner's rights.

use serde_json::Value;

use crate::{Tenant, eventually, span, until};

const UNFINISHED: [&str; 5] = ["Pending", "Starting", "Running", "Suspended", "Completing"];

pub struct Job<'a> {
    pub tenant: &'a Tenant,
    pub name: String,
}

impl Job<'_> {
    pub fn status(&self) -> Value {
        serde_json::from_str::<Value>(&self.tenant.kubectl(&["get", "hpcjob", &self.name, "-o=json"])).unwrap()["status"].clone()
    }

    /// Waits for a status, and fails at once if the job ends without it.
    #[track_caller]
    pub fn shows(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let ended = |status: &Value| status["state"].as_str().is_some_and(|state| !UNFINISHED.contains(&state));
        let status =
            until(&format!("{} to show {what}", self.name), || self.status(), |status| wanted(status) || ended(status));
        assert!(wanted(&status), "{} ended without showing {what}: {status:#}", self.name);
        status
    }

    #[track_caller]
    pub fn reaches(&self, state: &str) -> Value {
        self.shows(state, |status| status["state"] == state)
    }

    /// Returns the sentence that goes with the reason.
    #[track_caller]
    pub fn waits_for(&self, reason: &str) -> String {
        let status = self.shows(reason, |status| status["state"] == "Pending" && status["reason"] == reason);
        status["message"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn id(&self) -> u64 {
        self.shows("an id", |status| status["jobId"].is_u64())["jobId"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn edit(&self, spec: &str) {
        let patch = serde_json::json!({"spec": serde_yaml::from_str::<Value>(spec).unwrap()}).to_string();
        self.tenant.kubectl(&["patch", "hpcjob", &self.name, "--type=merge", "--patch", &patch]);
    }

    fn selector(&self) -> String {
        format!("--selector=hpcq.io/job={}", self.name)
    }

    /// In order of name, and so of task, attempt and rank.
    pub fn pods(&self) -> Vec<Value> {
        let list: Value =
            serde_json::from_str(&self.tenant.kubectl(&["get", "pods", &self.selector(), "-o=json"])).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// When each finished pod started and ended.
    #[track_caller]
    pub fn spans(&self) -> Vec<(i64, i64)> {
        self.pods().iter().map(span).collect()
    }

    /// Of all its pods.
    pub fn log(&self) -> String {
        self.tenant.try_kubectl(&["logs", &self.selector(), "--tail=-1"]).unwrap_or_default()
    }

    /// A kubelet serves the log before it reports the start, so this waits for the controller to know of that too.
    #[track_caller]
    pub fn prints(&self, text: &str) -> String {
        self.shows("its start", |status| status["startTime"].is_string());
        until(&format!("{} to print {text:?}", self.name), || self.log(), |log| log.contains(text))
    }

    /// Lets a job that runs [`Self::GATED`] end.
    #[track_caller]
    pub fn open_gate(&self) {
        self.reaches("Running");
        for pod in self.running_pods() {
            // The job may end, and take the command with it, before kubectl has its answer.
            eventually("the gate to open", || {
                match self.tenant.try_kubectl(&["exec", &pod, "--", "touch", "/tmp/open"]) {
                    Err(error) if self.running_pods().contains(&pod) => Err(error),
                    _ => Ok(()),
                }
            });
        }
    }

    fn running_pods(&self) -> Vec<String> {
        let is_running = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["running"].is_object();
        self.pods().into_iter().filter(is_running).map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    /// A line of a spec, for a job that runs until the test says so.
    pub const GATED: &'static str = "script: 'echo started; until [ -e /tmp/open ]; do sleep 0.2; done'";
}
