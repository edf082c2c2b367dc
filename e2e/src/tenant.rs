//! A user with a namespace and an Account of their own, for the length of one test.

use serde_json::{Value, json};

use crate::programs::run;
use crate::{Job, Part, Turn, eventually, get, kubectl, try_kubectl, try_run, until};

const OWNER_LABEL: &str = "lab.hpcq.io/test";

pub struct Tenant {
    /// Of the user, the namespace and the Account.
    pub name: String,
    _turn: Option<Turn>,
}

impl Tenant {
    /// For a test that takes at most two cores of each node and can run beside others.
    pub fn new(topic: &str) -> Self {
        Self::enrol(topic, Some(Turn::shared()))
    }

    /// For a test that disturbs the controller.
    pub fn alone(topic: &str) -> Self {
        Self::with(Part::Everything, topic)
    }

    /// For a test that fills or disturbs nodes.
    pub fn with(part: Part, topic: &str) -> Self {
        Self::enrol(topic, Some(Turn::with(part)))
    }

    /// A further user for the same test, within this one's turn.
    pub fn another(&self, topic: &str) -> Self {
        Self::enrol(topic, None)
    }

    fn enrol(topic: &str, turn: Option<Turn>) -> Self {
        // Ledgers outlive Accounts, so a name is never used twice.
        let tenant = Self { name: format!("{topic}-{}", jiff::Timestamp::now().as_second() % 1_000_000), _turn: turn };
        let name = &tenant.name;
        tenant.create(&json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "Namespace",
             "metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
            {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "user", "namespace": name},
             "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "hpcq-user"}, "subjects": [{"kind": "User", "name": name}]},
        ]}));
        tenant.declare("Account", name, &format!("{{namespaces: [{name}], budget: {{coreHours: 100}}}}"));
        eventually("the namespace's service account", || {
            try_kubectl(&["get", "serviceaccount", "default", "-n", name])
        });
        eventually("the user's role", || tenant.try_kubectl(&["get", "hpcjobs"]));
        tenant
    }

    fn create(&self, object: &Value) {
        run("kubectl", &["apply", "--filename=-"], &object.to_string());
    }

    /// Applies a cluster-wide object, which is removed with the tenant.
    pub fn declare(&self, kind: &str, name: &str, spec: &str) {
        let spec: Value = serde_yaml::from_str(spec).unwrap();
        let metadata = json!({"name": name, "labels": {OWNER_LABEL: self.name}});
        self.create(&json!({"apiVersion": "hpcq.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}));
    }

    /// Applies a folder of cluster-wide objects, which are removed with the tenant.
    pub fn declare_folder(&self, folder: &str) {
        kubectl(&["apply", "--filename", folder]);
        kubectl(&["label", "--overwrite", "--filename", folder, &format!("{OWNER_LABEL}={}", self.name)]);
    }

    /// With the user's own rights.
    pub fn try_kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        try_kubectl(&[&["--as", &self.name, "--namespace", &self.name], arguments].concat())
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).unwrap_or_else(|error| panic!("kubectl {arguments:?} failed: {error}"))
    }

    /// With the user's own rights.
    pub fn hpcq(&self, arguments: &[&str]) -> Result<String, String> {
        self.hpcq_with(&[], arguments)
    }

    /// The same, with these variables exported, each as `NAME=VALUE`.
    pub fn hpcq_with(&self, variables: &[&str], arguments: &[&str]) -> Result<String, String> {
        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
        config["users"][0]["user"]["as"] = self.name.as_str().into();
        config["contexts"][0]["context"]["namespace"] = self.name.as_str().into();
        try_run("env", &[variables, &["KUBECONFIG=/dev/stdin", "hpcq"], arguments].concat(), &config.to_string())
    }

    /// Applies a job as the user. `spec` is YAML, laid over a small job in the partition `wide`.
    #[track_caller]
    pub fn submit(&self, name: &str, spec: &str) -> Job<'_> {
        let mut whole = json!({"partition": "wide", "time": "10:00", "memory": "64Mi"});
        let given: serde_json::Map<String, Value> = serde_yaml::from_str(spec).unwrap();
        whole.as_object_mut().unwrap().extend(given);
        let job =
            json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": whole});
        run("kubectl", &["--as", &self.name, "--namespace", &self.name, "apply", "--filename=-"], &job.to_string());
        Job { tenant: self, name: name.into() }
    }

    /// In thousandths of a core-second.
    pub fn ledger_total(&self) -> i64 {
        let name = format!("hpcq-ledger-{}", self.name);
        let data = r"-o=jsonpath={.data.data\.json}";
        match kubectl(&["get", "configmap", "-n", crate::SYSTEM, &name, "--ignore-not-found", data]).as_str() {
            // The first charge makes the ledger, and a job that starts and ends within one second costs nothing.
            "" => 0,
            ledger => serde_json::from_str::<Value>(ledger).unwrap()["usage"]["consumed"].as_i64().unwrap(),
        }
    }

    pub fn balance(&self) -> Value {
        get(&["account", &self.name])["status"].clone()
    }

    /// Waits until no pod awaits a charge and the Account shows the ledger. Returns the whole core-seconds consumed.
    #[track_caller]
    pub fn settled_core_seconds(&self) -> i64 {
        let finalizers = || kubectl(&["get", "pods", "-n", &self.name, "-o=jsonpath={.items[*].metadata.finalizers}"]);
        until("every pod to be released", finalizers, String::is_empty);
        let stored = self.ledger_total();
        // The ledger counts thousandths of a core-second, and the Account rounds to a millionth of a core-hour.
        let exact = stored as f64 / 3.6e6;
        let mirrors = |balance: &Value| {
            balance["consumedCoreHours"].as_f64().is_some_and(|hours| (hours - exact).abs() < 1e-6)
                && balance["committedCoreHours"] == 0
        };
        until("the Account to mirror its ledger", || self.balance(), mirrors);
        stored / 1000
    }

    fn dump(&self) {
        for listing in [
            &["get", "hpcjobs", "-o=yaml"][..],
            &["get", "pods,events", "-o=wide"],
            &["logs", "--prefix", "-l=hpcq.io/job"],
        ] {
            let output = try_kubectl(&[listing, &["-n", &self.name]].concat());
            eprintln!("--- kubectl {listing:?}\n{}", output.unwrap_or_else(|error| error));
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        let failed = std::thread::panicking();
        if failed {
            self.dump();
        }
        let owned = format!("--selector={OWNER_LABEL}={}", self.name);
        let _ = try_kubectl(&["delete", "hpcjobs", "--all", "-n", &self.name]);
        let _ = try_kubectl(&["delete", "partitions,qoses,accounts,adjustments,reservations,submissionrules", &owned]);
        // The next test may need the nodes, and every test shows that no finalizer sticks.
        let emptied = try_kubectl(&["delete", "pods", "--all", "--timeout=120s", "-n", &self.name]);
        let _ = try_kubectl(&["delete", "namespace", &self.name, "--wait=false"]);
        assert!(failed || emptied.is_ok(), "pods were left behind: {emptied:?}");
    }
}
