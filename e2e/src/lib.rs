//! Drives the local cluster as its users and administrators do: with kubectl, helm and hpcq.

mod controller;
mod job;
mod programs;
mod server;
mod tenant;
mod turn;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

pub use controller::{Controller, SYSTEM};
pub use job::Job;
pub use programs::{cluster, get, hpcq, kubectl, repository, run, try_kubectl, try_run};
use serde_json::Value;
pub use server::Server;
pub use tenant::Tenant;
pub use turn::{Part, Turn};

/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(180);

/// Waits until `probe` succeeds. Its error says what it saw instead.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match probe() {
            Ok(found) => return found,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting for {what}; last saw: {seen}"),
        }
        std::thread::sleep(Duration::from_millis(400));
    }
}

/// Waits until what `read` returns satisfies `wanted`.
#[track_caller]
pub fn until<T: std::fmt::Debug>(what: &str, mut read: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let seen = read();
        if wanted(&seen) { Ok(seen) } else { Err(format!("{seen:?}")) }
    })
}

/// Mends the cluster for later tests, even if `work` fails.
pub fn finally<Ignored>(work: impl FnOnce(), mend: impl FnOnce() -> Ignored) {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    mend();
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

/// Runs `work` while node-3 is the only ready node of the partition `wide`.
pub fn without_node_2(work: impl FnOnce()) {
    let ready = |count: u32| {
        let shown = || get(&["partition", "wide"])["status"]["readyNodes"].take();
        until("the controller to count the ready nodes", shown, |shown| *shown == count);
    };
    // An earlier test's cordon may still show.
    ready(2);
    kubectl(&["cordon", "node-2"]);
    let cordoned = || {
        ready(1);
        work();
    };
    finally(cordoned, || kubectl(&["uncordon", "node-2"]));
}

/// Seconds since the epoch of a Kubernetes time.
#[track_caller]
pub fn seconds(time: &Value) -> i64 {
    time.as_str().unwrap_or_else(|| panic!("{time} is no time")).parse::<jiff::Timestamp>().unwrap().as_second()
}

/// How long a finished pod's launcher can have run. The runtime notes a start only once the launcher's clock has begun,
/// so this counts from the end of the container before it.
#[track_caller]
pub fn launcher_seconds(pod: &Value) -> i64 {
    span(pod).1 - seconds(&pod["status"]["initContainerStatuses"][0]["state"]["terminated"]["finishedAt"])
}

/// When the kubelet says that a finished pod's job container started and ended.
#[track_caller]
pub fn span(pod: &Value) -> (i64, i64) {
    let ending = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
    (seconds(&ending["startedAt"]), seconds(&ending["finishedAt"]))
}
