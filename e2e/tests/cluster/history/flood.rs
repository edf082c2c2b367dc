//! `make flood`: how long a job's reports take while another job floods the server with reports or output.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hpcq_e2e::{Job, Server, Tenant, cluster, finally, until};
use serde_json::{Value, json};

use super::{pods_token, status_at};

const FLOODERS: usize = 8;
const STEPS_IN_A_POST: u32 = 9000;
const ROUNDS: usize = 40;

fn report(steps: u32) -> Value {
    let step = |number| json!({"id": {"number": number}, "name": "step", "submitLine": "srun ./a.out"});
    json!({"steps": Vec::from_iter((0..steps).map(step))})
}

fn posts_stored() -> u64 {
    let metrics = Server::metrics();
    let count = |line: &str| line.strip_prefix(r#"hpcq_history_reports_total{result="stored"} "#)?.parse().ok();
    metrics.lines().find_map(count).unwrap()
}

#[test]
#[ignore = "it measures time"]
fn a_flood_from_one_job_leaves_room_for_the_reports_of_others() {
    cluster(&["install", "curl"]);
    let user = Tenant::alone("flood");
    let neighbour = user.another("quiet");
    let jobs = [user.submit("loud", Job::GATED), user.submit("own", Job::GATED), neighbour.submit("other", Job::GATED)];
    let [loud, own, other] = jobs.each_ref().map(|job| {
        job.prints("started");
        pods_token(job)
    });
    let url = format!("http://{}:8082/v1/report", Server::address());
    let measure = |when: &str| {
        for (whose, token) in [("The same user's other job", &own), ("Another user's job", &other)] {
            let round = |_| {
                let began = Instant::now();
                assert_eq!(status_at(&url, token, Some(&report(1).to_string())), 200, "{whose}, {when}");
                began.elapsed()
            };
            let mut spans: Vec<Duration> = (0..ROUNDS).map(round).collect();
            spans.sort();
            println!("{whose}, {when}: median {:.0?}, slowest {:.0?}", spans[ROUNDS / 2], spans[ROUNDS - 1]);
        }
    };

    measure("before");

    let (is_over, posts, large) = (AtomicBool::new(false), AtomicUsize::new(0), report(STEPS_IN_A_POST).to_string());
    std::thread::scope(|scope| {
        for _ in 0..FLOODERS {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    assert!(matches!(status_at(&url, &loud, Some(&large)), 200 | 429));
                    posts.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        let during = || {
            until("the flood to begin", || posts.load(Ordering::Relaxed), |posts| *posts > 0);
            measure("in a flood of reports");
        };
        finally(during, || is_over.store(true, Ordering::Relaxed));
    });
    println!("The flood had {} posts of {STEPS_IN_A_POST} steps.", posts.into_inner());

    let before = posts_stored();
    let printer = user.submit("printer", "script: 'exec base64 /dev/urandom'");
    until("the output to arrive", posts_stored, |stored| *stored > before + 10);
    measure("in a flood of output");
    assert_eq!(printer.status()["state"], "Running");
}
