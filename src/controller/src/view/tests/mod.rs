//! What the commands print of the controller's model. `session` compares them with real Slurm's.

mod commands;
mod privacy;
mod session;
mod site;

use hpcq_types::Instant;
use serde_json::json;

use self::site::Site;

/// Its standard output.
fn run(site: &mut Site, user: &str, line: &str) -> String {
    commands::run(site, &[], user, line).output
}

#[test]
fn an_ending_job_is_completing_and_tasks_that_never_ran_took_no_time() {
    let (mut site, user) = (Site::import(), "user-a");
    site.now = Instant(1_798_231_690);
    run(&mut site, user, "sbatch -N2 -t5 --wrap true");
    run(&mut site, user, "sbatch -H -a0-1 -t5 --wrap true");
    site.run("1", None);
    assert_eq!(run(&mut site, user, "squeue -h -j1 -o %t"), "R\n");

    site.run("job-1-1-1-1", Some(0));
    site.cancel("2");

    assert_eq!(run(&mut site, user, "squeue -h -j1 -o %t"), "CG\n");
    let ended = run(&mut site, user, "sacct -nP -j2 -o state,elapsed,start");
    assert_eq!(ended.lines().next(), Some("CANCELLED|00:00:00|None"));
}

#[test]
fn sacctmgr_shows_a_users_own_limits_even_where_they_are_above_the_accounts() {
    let mut site = Site::import();
    let own = serde_json::json!({"namespace": "user-b", "maxTime": "2:00:00", "perUser": {"runningJobs": 10}});
    let spec = serde_json::json!({"namespaces": ["user-a", "user-b"], "maxTime": "1:00:00",
        "perUser": {"runningJobs": 2, "submittedJobs": 50}, "users": [own]});
    site.declare_account("students", spec);

    let shown =
        run(&mut site, "user-a", "sacctmgr -nP show assoc account=students format=User,MaxJobs,MaxSubmit,MaxWall");

    assert_eq!(shown, "|2|50|01:00:00\nuser-a|2|50|01:00:00\nuser-b|10|50|02:00:00\n");
}

#[test]
fn saldo_reads_a_budget_from_the_queues_answer() {
    let mut site = Site::import();
    site.now = Instant(1_798_231_690);
    let budget = json!({"coreHours": 730, "start": "2026-01-01", "end": "2027-12-31", "linearize": true});
    site.declare_account("grant-1", json!({"slurmName": "Grant_1", "namespaces": ["user-a"], "budget": budget}));
    run(&mut site, "user-a", "sbatch -A Grant_1 -c2 -t60 --wrap true");

    let shown: serde_json::Value = run(&mut site, "user-a", "saldo --json -a grant_1").parse().unwrap();

    let account = &shown["accounts"][0];
    let fields = ["account", "start", "end", "total"].map(|key| &account[key]);
    assert_eq!(json!(fields), json!(["Grant_1", "2026-01-01", "2027-12-31", 730.0]));
    assert!(["committed", "monthTotal"].iter().all(|key| account[key].as_f64() > Some(0.0)), "{account}");
}

#[test]
fn json_and_yaml_hold_the_same_and_hide_another_users_paths() {
    let mut site = Site::import();
    site.now = Instant(1_798_231_690);
    run(&mut site, "user-a", "sbatch -H --comment secret -o secret.txt --mail-user secret@example.org --wrap secret");

    let (own, others) = (run(&mut site, "user-a", "squeue --json"), run(&mut site, "user-b", "squeue --json"));
    let yaml: serde_json::Value = serde_yaml::from_str(&run(&mut site, "user-a", "squeue --yaml")).unwrap();

    assert!(own.contains("/home/user-a/secret.txt") && others.contains("JobHeldUser"), "{own}");
    assert!(!others.contains("secret") && !others.contains("/home"), "{others}");
    assert_eq!(yaml["jobs"], own.parse::<serde_json::Value>().unwrap()["jobs"]);
}
