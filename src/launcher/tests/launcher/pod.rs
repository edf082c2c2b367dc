//! A pod's files, and the launcher that runs among them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use hpcq_protocol::launch::*;
use hpcq_protocol::packing::to_variables;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// Shell code that says `up` and then idles, running traps at once. It ends when the test's directory is removed.
pub const IDLE: &str = "echo up; while [ -d \"$HOME\" ] && [ ! -e \"$HOME/go\" ]; do sleep 0.05 & wait $!; done";

/// One task on each node. No limit is near enough for a slow machine to reach.
pub fn launch(nodes: u32) -> Launch {
    Launch {
        cluster: "lab".into(),
        job_id: 7,
        job_name: "demo".into(),
        partition: "batch".into(),
        account: "chem".into(),
        user: User { name: "user-a".into(), uid: 1234, gid: 100, home: String::new() },
        node_list: format!("n[1-{nodes}]"),
        tasks_per_node: format!("1(x{nodes})"),
        cpus_per_node: format!("4(x{nodes})"),
        node: node(),
        time_limit_seconds: 3600,
        kill_grace_seconds: 3600,
        token: "secret".into(),
        ..Launch::default()
    }
}

pub fn node() -> OnNode {
    OnNode { memory_mebibytes: 1024, ..OnNode::default() }
}

pub fn with_gpus(gpus: u32) -> OnNode {
    OnNode { gpus, ..node() }
}

pub fn shell(code: &str) -> Vec<String> {
    ["sh", "-c", code].map(String::from).into()
}

pub fn eventually<T>(what: impl Fn() -> String, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {}", what());
        sleep(Duration::from_millis(20));
    }
}

pub struct Pod {
    root: TempDir,
    pub head: SocketAddr,
    pub command: Command,
    launcher: Option<Child>,
}

/// For the first three ranks.
pub fn address_of(rank: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x7f40_0000 + rank * 0x40_0000 + process::id())
}

/// The pods of one job, not yet started.
pub fn pods<const N: usize>(launch: &Launch, script: &str) -> [Pod; N] {
    // The addresses are this process's alone and the port this job's, so tests that run together never meet.
    static NEXT_PORT: AtomicU16 = AtomicU16::new(21_000);
    let head = SocketAddr::from((address_of(0), NEXT_PORT.fetch_add(1, Ordering::Relaxed)));
    let node = |rank| OnNode { rank: rank as u32, ..launch.node.clone() };
    std::array::from_fn(|rank| Pod::new(Launch { node: node(rank), ..launch.clone() }, script, head))
}

/// Starts a job's pods, and tells them where their head is.
pub fn start<const N: usize>(launch: &Launch, script: &str) -> [Pod; N] {
    let mut pods = pods(launch, script);
    for pod in &mut pods {
        pod.control(Control::default());
        pod.start();
    }
    pods
}

/// Runs a job of one node. Returns its report and log.
pub fn run(launch: &Launch, script: &str) -> (Report, String) {
    let [mut pod] = start(launch, script);
    (pod.finish(), pod.log())
}

/// Up to two CPUs that this machine really has.
pub fn real_cpus() -> Vec<String> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    (0..rustix::thread::CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).take(2).map(|cpu| cpu.to_string()).collect()
}

/// The report that every pod left.
pub fn finish(pods: &mut [Pod]) -> Report {
    let reports: Vec<_> = pods.iter_mut().map(Pod::finish).collect();
    assert!(reports.iter().all(|report| *report == reports[0]), "{reports:#?}");
    reports[0].clone()
}

impl Pod {
    pub fn new(mut launch: Launch, script: &str, head: SocketAddr) -> Self {
        let command = Command::new(env!("CARGO_BIN_EXE_hpcq-launcher"));
        let mut pod = Self { root: TempDir::new().unwrap(), head, command, launcher: None };
        for directory in [INPUT_DIRECTORY, SHARED_DIRECTORY, "/dev", "/home", "/tmp", "/sys/fs/cgroup/memory"] {
            fs::create_dir_all(pod.path(directory)).unwrap();
        }
        launch.user.home = pod.path("/home").display().to_string();
        pod.write(&format!("{SHARED_DIRECTORY}/{LAUNCH_FILE}"), &serde_json::to_string(&launch).unwrap());
        pod.write(&format!("{SHARED_DIRECTORY}/{SCRIPT_FILE}"), if launch.node.rank == 0 { script } else { "" });
        pod.write(&format!("{INPUT_DIRECTORY}/{CONTROL_FILE}"), "");
        let address = address_of(launch.node.rank).to_string();
        let log = File::options().create(true).append(true).open(pod.path("/log")).unwrap();
        pod.command.env_clear().env("PATH", "/usr/bin:/bin").env(POD_ADDRESS_VARIABLE, address).current_dir("/");
        pod.command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        pod
    }

    pub fn path(&self, in_pod: &str) -> PathBuf {
        self.root.path().join(in_pod.trim_start_matches('/'))
    }

    /// All at once, as the kubelet does.
    pub fn write(&self, in_pod: &str, text: &str) {
        fs::write(self.path("/new"), text).unwrap();
        fs::rename(self.path("/new"), self.path(in_pod)).unwrap();
    }

    /// Changes the launch before the pod starts, for what depends on its paths.
    pub fn change(&self, change: impl FnOnce(&mut Launch)) {
        let file = format!("{SHARED_DIRECTORY}/{LAUNCH_FILE}");
        let mut launch = serde_json::from_str(&self.read(&file)).unwrap();
        change(&mut launch);
        self.write(&file, &serde_json::to_string(&launch).unwrap());
    }

    /// Sets what the launcher takes for its container's CPUs and memory nodes.
    pub fn confine(&self, cpus: &str, mems: &str) {
        fs::create_dir_all(self.path("/proc/self")).unwrap();
        self.write("/proc/self/status", &format!("Cpus_allowed_list:\t{cpus}\nMems_allowed_list:\t{mems}\n"));
    }

    pub fn read(&self, in_pod: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(in_pod)).unwrap()).into_owned()
    }

    pub fn control(&self, control: Control) {
        let control = Control { head_address: Some(self.head.ip().to_string()), ..control };
        self.write(&format!("{INPUT_DIRECTORY}/{CONTROL_FILE}"), &serde_json::to_string(&control).unwrap());
    }

    pub fn start(&mut self) {
        self.spawn("run");
    }

    /// Runs the init container, which gets in its variables what other tests put straight in the files.
    pub fn install(&mut self) {
        for (prefix, file) in [(LAUNCH_VARIABLE, LAUNCH_FILE), (SCRIPT_VARIABLE, SCRIPT_FILE)] {
            let path = self.path(SHARED_DIRECTORY).join(file);
            self.command.envs(to_variables(prefix, &fs::read(&path).unwrap()));
            fs::remove_file(path).unwrap();
        }
        self.command.envs(to_variables(NODE_VARIABLE, b"{}"));
        self.spawn("install");
    }

    fn spawn(&mut self, subcommand: &str) {
        self.command.args([subcommand, "--port", &self.head.port().to_string(), "--root"]).arg(self.root.path());
        self.launcher = Some(self.command.spawn().unwrap());
    }

    /// Ends [`IDLE`].
    pub fn release(&self) {
        self.write("/home/go", "");
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.launcher.as_ref().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn log(&self) -> String {
        self.read("/log")
    }

    pub fn await_log(&self, text: &str) {
        eventually(|| format!("{text:?} in {:?}", self.log()), || self.log().contains(text).then_some(()));
    }

    pub fn wait(&mut self) -> ExitStatus {
        let log = self.path("/log");
        let launcher = self.launcher.as_mut().unwrap();
        eventually(|| format!("an exit after {:?}", fs::read_to_string(&log)), || launcher.try_wait().unwrap())
    }

    /// Without what it used, which differs from node to node and from run to run.
    pub fn finish(&mut self) -> Report {
        Report { used: None, ..self.finish_measured() }
    }

    pub fn finish_measured(&mut self) -> Report {
        let status = self.wait();
        let report: Report = serde_json::from_str(&self.read(REPORT_PATH)).unwrap();
        assert_eq!(status.code(), Some(report.exit_code), "{}", self.log());
        report
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        if let Some(launcher) = &mut self.launcher {
            let _ = launcher.kill();
            let _ = launcher.wait();
        }
    }
}
