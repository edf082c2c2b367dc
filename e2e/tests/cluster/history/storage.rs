//! The history outlives its server's absence, its pod and its disk.

use std::os::unix::fs::PermissionsExt;

use hpcq_e2e::{Job, Server, Tenant, finally, get, hpcq, try_run, until};
use serde_json::json;

use super::{delete_jobs, shows};

#[test]
fn jobs_that_end_while_the_server_is_away_are_stored_once_and_a_backup_brings_back_a_lost_disk() {
    let user = Tenant::alone("away");
    let before = user.submit("before", "script: 'echo kept; sleep 1'");
    let across = user.submit("across", Job::GATED);
    let (first, with_steps) = (before.id(), user.another("steps"));
    before.reaches("Completed");
    across.prints("started");
    Server::stores(&user, 1);
    let is_remembered = || {
        shows(&user, &format!("logs {first}"), "kept\n");
        let names = "before\nacross\nduring\nduring\n";
        shows(&user, "sacct -DXnP -S now-1hour -s CD -E now -o JobName", names);
    };

    let work_without_it = || {
        Server::stop();
        across.open_gate();
        user.submit("during", "{array: 1-2, command: [sleep, '1']}").reaches("Completed");
        across.reaches("Completed");
        with_steps.submit("steps", "script: 'srun -J first true; srun -J second false; true'").reaches("Completed");
        user.settled_core_seconds();
        delete_jobs(&user);
        assert!(Server::is_behind());
        let refusal = user.hpcq(&["sreport", "user", "TopUsage"]).unwrap_err();
        assert!(refusal.contains("no endpoints available"), "{refusal}");
        let findings = try_run("sh", &["-c", "hpcq doctor || true"], "").unwrap();
        assert!(findings.contains("ERROR    history: the history server is scaled to zero"), "{findings}");
    };
    finally(work_without_it, Server::start);

    until("the server to catch up", Server::is_behind, |is_behind| !is_behind);
    let steps = "steps|COMPLETED\nbatch|COMPLETED\nfirst|COMPLETED\nsecond|FAILED\n";
    shows(&with_steps, "sacct -nP -S now-1hour -o JobName,State", steps);
    let entries = Server::entries(&user);
    assert_eq!(entries.len(), 4, "{entries:#?}");
    assert_eq!(entries.iter().map(|entry| entry["charge"].as_i64().unwrap()).sum::<i64>(), user.ledger_total());
    is_remembered();

    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup").display().to_string();
    hpcq(&["history", "backup", &backup]);
    assert_eq!(std::fs::metadata(&backup).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(try_run("hpcq", &["history", "backup", &backup], "").unwrap_err().contains("exists"));
    let refused = user.hpcq(&["history", "backup", &format!("{backup}-of-a-user")]);
    assert!(refused.unwrap_err().contains("administrator"));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "a failed backup left a file");

    lose_the_disk();

    assert_eq!(Server::entries(&user).len(), 0);
    for _ in 0..2 {
        hpcq(&["history", "restore", &backup]);
        assert_eq!(Server::entries(&user), entries);
    }
    is_remembered();
}

/// The server refuses its emptied folder, and is then made to start with an empty database.
fn lose_the_disk() {
    let volume = get(&["persistentvolume", "hpcq-history.hpcq-system"]);
    let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
    assert_eq!(term["matchExpressions"][0]["values"], json!([Server::NODE]));
    let is_refused = || {
        Server::stop();
        Server::on_its_node("rm -r $0");
        Server::scale(1);
        until("the server to refuse", || json!(Server::pods()).to_string(), |pods| pods.contains("has lost its files"));
    };
    finally(is_refused, || {
        Server::stop();
        Server::on_its_node("mkdir -p $0; touch $0/pinned");
        Server::start();
    });
}
