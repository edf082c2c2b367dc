//! A user that `hpcq user add` made, with a token of their own.

use hpcq_e2e::{cluster, eventually, hpcq, kubectl, try_kubectl, try_run};
use serde_json::{Value, json};

/// A file system that every node mounts, with homes and a shared scratch area.
pub struct Storage(String);

impl Storage {
    pub fn new() -> Self {
        let storage = Self(format!("/var/lib/shared/guard-{}", std::process::id()));
        storage.on_a_node("mkdir -p -m 1777 $0/scratch");
        storage
    }

    /// As root, with the file system's path in `$0`.
    #[track_caller]
    pub fn on_a_node(&self, script: &str) {
        cluster(&["on", "node-2", "sh", "-ec", script, &self.0]);
    }

    pub fn environment(&self) -> Value {
        json!({"mounts": [
            {"name": "home", "mountPath": "/home/{user}", "provision": {"hostPath": format!("{}/{{user}}", self.0)}},
            {"name": "scratch", "mountPath": "/scratch", "userDirectory": "/scratch/{user}",
             "provision": {"hostPath": format!("{}/scratch", self.0)}},
        ]})
    }
}

#[derive(Clone)]
pub struct Credential {
    pub namespace: String,
    pub token: String,
}

impl Credential {
    /// Makes sure that the API server takes the token for `subject`, and not for the administrator.
    pub fn new(namespace: &str, token: &str, subject: &str) -> Self {
        let credential = Self { namespace: namespace.into(), token: token.trim().into() };
        assert_eq!(credential.run("auth whoami -o=jsonpath={.status.userInfo.username}").unwrap(), subject);
        credential
    }

    fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        try_run("kubectl", &[&["--token", &self.token, "--namespace", &self.namespace], arguments].concat(), input)
    }

    pub fn hpcq(&self, arguments: &[&str]) -> Result<String, String> {
        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
        config["users"][0]["user"] = json!({"token": self.token});
        config["contexts"][0]["context"]["namespace"] = self.namespace.as_str().into();
        try_run("env", &[&["KUBECONFIG=/dev/stdin", "hpcq"], arguments].concat(), &config.to_string())
    }

    /// `command` is split at spaces.
    pub fn run_with(&self, command: &str, input: &str) -> Result<String, String> {
        self.kubectl(&command.split(' ').collect::<Vec<_>>(), input)
    }

    pub fn run(&self, command: &str) -> Result<String, String> {
        self.run_with(command, "")
    }

    pub fn create(&self, object: &Value) -> Result<String, String> {
        self.run_with("create --filename=-", &object.to_string())
    }

    pub fn shell(&self, pod: &str, command: &str) -> Result<String, String> {
        self.kubectl(&["exec", pod, "--", "sh", "-c", command], "")
    }

    pub fn submit(&self, name: &str, fields: Value) -> Result<String, String> {
        let mut spec = json!({"partition": "wide", "time": "10:00", "memory": "64Mi"});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.create(
            &json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": spec}),
        )
    }
}

pub struct Member {
    pub uid: u32,
    /// The name that the API server knows the token by.
    pub subject: String,
    pub login: Credential,
}

impl Member {
    /// Joins the Account of the same name. A service account of another namespace stands in for an identity provider.
    pub fn add(name: &str, number: u32, storage: &Storage) -> Self {
        let (uid, subject) =
            (std::process::id() * 2 + 10_000 + number, format!("system:serviceaccount:default:{name}"));
        storage.on_a_node(&format!("mkdir $0/{name}; chown {uid} $0/{name}"));
        kubectl(&["create", "serviceaccount", name, "-n", "default"]);
        let token = kubectl(&["create", "token", name, "-n", "default"]);
        let member = Self { uid, login: Credential::new(name, &token, &subject), subject };
        let uid = uid.to_string();
        hpcq(&["user", "add", name, "--uid", &uid, "--account", name, "--subject", &member.subject, "--subject", name]);
        eventually("the user's role", || member.login.run("get hpcjobs"));
        member
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let name = &self.login.namespace;
        if std::thread::panicking() {
            eprintln!("{:?}", try_kubectl(&["get", "hpcjobs,pods,pvc", "-n", name, "-o=wide"]));
        }
        let volumes = ["home", "scratch"].map(|claim| format!("persistentvolume/hpcq-{name}.{claim}"));
        let (namespace, login) = (format!("namespace/{name}"), format!("serviceaccount/{name}"));
        let _ = try_kubectl(&["delete", "--wait=false", "-n", "default", &namespace, &login, &volumes[0], &volumes[1]]);
    }
}
