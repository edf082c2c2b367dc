//! Clients that are lost with no word, and jobs that end under theirs. A minute must pass, so `make clients` runs these.

use std::time::Instant;

use hpcq_protocol::interactive::{CLIENT_TIMEOUT_SECONDS, REACH_KEEPALIVE};
use rustix::process::Signal;

use crate::slurm::session::User;

#[test]
#[ignore = "takes over a minute"]
fn a_lost_client_ends_its_waiting_job_and_a_patient_one_keeps_it() {
    let user = User::new("lost-waiting");
    let (mut patient, killed) = (user.start("srun -H -J patient echo at last"), user.start("srun -H -J killed true"));
    patient.shows("queued and waiting");
    killed.shows("queued and waiting").signal(Signal::KILL);
    let since = Instant::now();
    let status = user.job("killed").reaches("Cancelled");
    assert!(since.elapsed().as_secs() < CLIENT_TIMEOUT_SECONDS + 30);
    assert!(status["message"].as_str().unwrap().contains("not heard from"), "{status}");

    user.job("patient").edit("hold: false");
    patient.shows("has been allocated resources").shows("at last");
    assert_eq!(patient.exit_code(), Some(0));
    user.job("patient").reaches("Completed");
}

#[test]
#[ignore = "takes over a minute"]
fn a_lost_client_ends_its_running_job_unless_it_calls_again_or_has_let_go() {
    let user = User::new("lost-running");
    let (code, _, errors) = user.run("salloc --no-shell");
    assert_eq!(code, 0, "{errors}");
    let mut returning = user.start("salloc -J returning -K sleep 600");
    returning.shows("Granted");
    let cut = format!("kill -9 $(ps | awk \"/launcher {REACH_KEEPALIVE}$/ {{ print \\$1 }}\")");
    assert_eq!(user.run(&format!("hpcq shell {} -- sh -c '{cut}'", user.job("returning").id())).0, 0);

    // A process that is stopped leaves its connection open and silent, as a cut cable does.
    let mut silent = user.start("srun -J silent sh -c 'echo ready; sleep 600'");
    let killed = user.start("salloc -J killed cat");
    silent.shows("ready").signal(Signal::STOP);
    killed.shows("Granted").signal(Signal::KILL);
    let since = Instant::now();
    for name in ["silent", "killed"] {
        assert_eq!(user.job(name).reaches("Failed")["exitCode"], 129);
    }
    assert!(since.elapsed().as_secs() < CLIENT_TIMEOUT_SECONDS + 30);
    silent.signal(Signal::CONT);
    assert_eq!(silent.exit_code(), Some(1));

    for name in ["no-shell", "returning"] {
        let (code, output, errors) =
            user.run(&format!("srun --jobid={} sh -c 'echo $SLURM_JOB_NAME'", user.job(name).id()));
        assert_eq!((code, output.trim()), (0, name), "{errors}");
    }
    user.job("returning").edit("cancel: true");
    returning.shows("has been revoked.");
    assert_eq!(returning.exit_code(), Some(1));
}

#[test]
#[ignore = "takes over a minute"]
fn a_lost_client_is_not_blamed_for_a_time_limit_or_an_eviction() {
    let user = User::new("lost-neither");
    let mut late = user.start("srun -t1 -J late sh -c 'trap \"echo last words; exit 4\" TERM; sleep 600 & wait'");
    let mut evicted = user.start("srun -J evicted sh -c 'echo ready; sleep 600'");
    evicted.shows("ready");
    let job = user.job("evicted");
    hpcq_e2e::kubectl(&["delete", "pods", "-n", &user.tenant.name, &format!("--selector=hpcq.io/job={}", job.name)]);
    assert_ne!(evicted.exit_code(), Some(0));
    assert_eq!(job.reaches("NodeFail")["attempt"], 1);

    late.shows("last words").shows("is Timeout");
    assert_eq!(late.exit_code(), Some(4));
}

#[test]
#[ignore = "takes over a minute"]
fn a_lost_client_is_not_what_a_suspended_job_has() {
    let user = User::new("lost-suspended");
    let mut srun = user.start("srun -J step -t5 sh -c 'echo ready; read word; echo got $word'");
    let mut salloc = user.start("salloc -J held -t5 sh -c 'read word; srun echo got $word'");
    srun.shows("ready");
    salloc.shows("Granted");
    let ids = ["step", "held"].map(|name| user.job(name).id().to_string());
    hpcq_e2e::hpcq(&["scontrol", "suspend", &ids[0], &ids[1]]);
    let since = Instant::now();
    hpcq_e2e::until("the timeout to pass", || since.elapsed().as_secs(), |it| *it > CLIENT_TIMEOUT_SECONDS + 15);

    hpcq_e2e::hpcq(&["scontrol", "resume", &ids[0], &ids[1]]);

    for client in [&mut srun, &mut salloc] {
        client.types("through\n").shows("got through");
        assert_eq!(client.exit_code(), Some(0));
    }
}
