//! The installed history server.

use serde_json::{Value, json};

use crate::{SYSTEM, Tenant, cluster, eventually, get, kubectl, try_kubectl, try_run, until};

const REPLICAS: &str = "--selector=app.kubernetes.io/component=server";

pub struct Server;

impl Server {
    /// These two are as tools/values.yaml has them.
    pub const NODE: &str = "node-2";
    pub const FOLDER: &str = "/var/lib/shared/history";

    pub fn pods() -> Vec<Value> {
        get(&["pods", "-n", SYSTEM, REPLICAS])["items"].as_array().unwrap().clone()
    }

    /// Its pod's IP address.
    pub fn address() -> String {
        Self::pods()[0]["status"]["podIP"].as_str().unwrap().into()
    }

    /// Without waiting.
    pub fn scale(replicas: usize) {
        kubectl(&["scale", "deployment", "hpcq-server", "-n", SYSTEM, &format!("--replicas={replicas}")]);
    }

    /// Only for a test that has the cluster to itself.
    pub fn stop() {
        Self::scale(0);
        until("the server to stop", || Self::pods().len(), |count| *count == 0);
    }

    pub fn start() {
        Self::scale(1);
        eventually("the server to answer", || Self::ask(&json!({"ids": [0]})));
    }

    /// As root on its node, with its folder in `$0`.
    #[track_caller]
    pub fn on_its_node(script: &str) -> String {
        cluster(&["on", Self::NODE, "sh", "-ec", script, Self::FOLDER])
    }

    /// Whether any batch waits for it.
    pub fn is_behind() -> bool {
        !kubectl(&["get", "secrets", "-n", SYSTEM, "--selector=hpcq.io/history", "--output=name"]).is_empty()
    }

    /// From its pod, which the Service leaves out while it is not ready.
    pub fn metrics() -> String {
        eventually("the server's metrics", || {
            let pods = Self::pods();
            let name = pods.first().and_then(|pod| pod["metadata"]["name"].as_str()).ok_or("no pod")?;
            try_kubectl(&["get", "--raw", &format!("/api/v1/namespaces/{SYSTEM}/pods/{name}:8080/proxy/metrics")])
        })
    }

    /// All that it has of this user's, with steps.
    pub fn entries(user: &Tenant) -> Vec<Value> {
        eventually("the server's entries", || Self::ask(&json!({"users": [user.name], "steps": true})))
    }

    fn ask(query: &Value) -> Result<Vec<Value>, String> {
        let encoded: String = query.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = try_run("hpcq", &["api", &format!("/history/v1/entries?q={encoded}")], "")?;
        let lines = serde_json::Deserializer::from_str(&answer).into_iter::<Value>().map_while(Result::ok);
        let mut lines: Vec<_> = lines.collect();
        let is_whole = lines.pop() == Some("end".into());
        if is_whole { Ok(lines.iter_mut().map(|line| line["entry"].take()).collect()) } else { Err(answer) }
    }

    /// Waits until it has so many entries of this user's.
    #[track_caller]
    pub fn stores(user: &Tenant, count: usize) -> Vec<Value> {
        until(&format!("{count} entries in the history"), || Self::entries(user), |entries| entries.len() >= count)
    }
}
