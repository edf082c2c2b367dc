//! A user with a token of their own, and the commands that they leave running.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use hpcq_e2e::{Job, Tenant, eventually, kubectl, until};
use hpcq_launcher::terminal;
use hpcq_protocol::interactive::Window;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::slurm::Login;

pub struct User {
    login: Login,
    pub tenant: Tenant,
}

impl User {
    /// A service account stands in for an identity provider.
    pub fn new(topic: &str) -> Self {
        let tenant = Tenant::new(topic);
        let (login, name) = (Login::new(&tenant), tenant.name.as_str());
        kubectl(&["create", "serviceaccount", "login", "-n", name]);
        let subject = format!("--serviceaccount={name}:login");
        kubectl(&["create", "rolebinding", "login", "--clusterrole=hpcq-user", &subject, "-n", name]);
        let path = login.0.join("kubeconfig");
        let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": kubectl(&["create", "token", "login", "-n", name]).trim()});
        fs::write(&path, config.to_string()).unwrap();
        for link in ["srun", "salloc", "hpcq"] {
            login.command(link, &[]);
        }
        let flag = format!("--kubeconfig={}", path.display());
        eventually("the user's role", || hpcq_e2e::try_kubectl(&[&flag, "get", "hpcjobs"]));
        Self { login, tenant }
    }

    /// In the directory that its commands run in.
    pub fn path(&self, name: &str) -> PathBuf {
        self.login.0.join(name)
    }

    /// With the user's links on PATH, and a small job's options in variables.
    fn shell(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.login.0).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.login.0.display()));
        command.env("KUBECONFIG", self.login.0.join("kubeconfig"));
        for prefix in ["SLURM", "SALLOC", "SBATCH"] {
            command.env(format!("{prefix}_PARTITION"), "wide").env(format!("{prefix}_MEM_PER_NODE"), "128");
        }
        command
    }

    /// The exit code, standard output and standard error.
    pub fn run(&self, line: &str) -> (i32, String, String) {
        let ended = self.shell(&["/bin/sh", "-c", line]).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (ended.status.code().unwrap(), text(ended.stdout), text(ended.stderr))
    }

    /// In a terminal of 30 rows and 90 columns.
    pub fn start(&self, line: &str) -> Session {
        let (ours, theirs) = terminal::open().unwrap();
        hpcq_launcher::terminal::set_window(&ours, Window { rows: 30, columns: 90 });
        let mut command = self.shell(&["/usr/bin/setsid", "--ctty", "sh", "-c", &format!("exec {line}")]);
        let copy = || Stdio::from(theirs.try_clone().unwrap());
        let process = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        let (terminal, screen) = (File::from(ours), Arc::<Mutex<String>>::default());
        let (mut reader, shown) = (terminal.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                *shown.lock().unwrap() += &String::from_utf8_lossy(&buffer[..count]);
            }
        });
        Session { process, terminal, screen }
    }

    /// By its job name.
    pub fn job(&self, wanted: &str) -> Job<'_> {
        let path = format!("-o=jsonpath={{.items[?(@.spec.jobName=='{wanted}')].metadata.name}}");
        let name = until(wanted, || self.tenant.kubectl(&["get", "hpcjobs", &path]), |name| !name.is_empty());
        Job { tenant: &self.tenant, name }
    }
}

pub struct Session {
    process: Child,
    pub terminal: File,
    screen: Arc<Mutex<String>>,
}

impl Session {
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        until(text, || self.screen.lock().unwrap().clone(), |screen| screen.contains(text));
        self
    }

    pub fn types(&self, keys: &str) -> &Self {
        (&self.terminal).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let screen = self.screen.clone();
        eventually("the command's end", || self.process.try_wait().unwrap().ok_or(screen.lock().unwrap().clone()))
            .code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
