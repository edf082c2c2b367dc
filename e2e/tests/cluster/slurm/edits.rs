//! `sacctmgr` and `scontrol` as an administrator's scripts use them.

use std::thread;

use hpcq_e2e::{Tenant, finally, get, hpcq, repository, try_kubectl, try_run, until};
use serde_json::{Value, json};

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[track_caller]
fn run(line: &str) -> String {
    hpcq(&words(line))
}

/// Runs `work`, and then deletes the QOS, Partition and Reservation that have the tenant's name.
fn with_objects(tenant: &Tenant, work: impl FnOnce()) {
    finally(work, || try_kubectl(&["delete", "qoses,partitions,reservations", &tenant.name, "--ignore-not-found"]));
}

#[test]
fn a_job_runs_under_the_qos_and_in_the_partition_that_slurms_commands_made() {
    let tenant = Tenant::new("sacctmgr");
    let name = &tenant.name;
    let node = get(&["nodes", "-l=lab.hpcq.io/pool=shaped"])["items"][0]["metadata"]["name"].clone();
    let node = node.as_str().unwrap();
    with_objects(&tenant, || {
        assert_eq!(run(&format!("sacctmgr -i add qos {name} MaxWall=30")).trim(), format!("Adding QOS(s)\n  {name}"));
        run(&format!("scontrol create PartitionName={name} Nodes={node} AllowAccounts={name} State=DOWN"));
        run(&format!(
            "sacctmgr -i modify user {name} where account={name} set QOS+={name} DefaultQOS={name} MaxJobs=2"
        ));
        let shown = format!("sacctmgr -nP show assoc user={name} format=DefaultQOS,MaxJobs");
        until("the user's terms", || run(&shown), |text| text.trim() == format!("{name}|2"));

        let job =
            tenant.submit("granted", &format!("{{partition: {name}, image: 'localhost/busybox:1', script: 'true'}}"));
        job.waits_for("PartitionDown");
        run(&format!("scontrol update PartitionName={name} State=UP"));
        assert_eq!(job.reaches("Completed")["qos"], json!(name));
        assert_eq!(job.pods()[0]["spec"]["nodeName"], node);

        let made = run(&format!(
            "scontrol create ReservationName={name} StartTime=now+300days Duration=60 Nodes={node} Users={name}"
        ));
        assert_eq!(made.trim(), format!("Reservation created: {name}"));
        run(&format!("scontrol update ReservationName={name} Duration+=30"));
        assert_eq!(get(&["reservation", name])["spec"]["duration"], "01:30:00");

        // The user has none of these powers, even for a change that would leave everything as it is.
        for line in [
            format!("sacctmgr -i modify user {name} set MaxJobs=2"),
            format!("sacctmgr -i modify account {name} set GrpTRESMins=billing=-1"),
            format!("sacctmgr -i add account {name}-own"),
            format!("scontrol update PartitionName={name} MaxTime=1-0"),
            format!("scontrol delete ReservationName={name}"),
            format!("scontrol update NodeName={node} State=UNDRAIN"),
        ] {
            let refusal = tenant.hpcq(&words(&line)).unwrap_err();
            assert!(refusal.contains("Access/permission denied"), "{line}: {refusal}");
        }

        run(&format!("scontrol delete ReservationName={name}"));
        run(&format!("scontrol delete PartitionName={name}"));
        run(&format!("sacctmgr -i modify user {name} set DefaultQOS=-1 MaxJobs=-1"));
        run(&format!("sacctmgr -i delete qos {name}"));
        assert!(["reservation", "partition", "qos"].iter().all(|kind| try_kubectl(&["get", kind, name]).is_err()));
    });
}

#[test]
fn sacctmgr_loses_no_change_to_another_and_makes_none_that_is_refused_in_part() {
    let tenant = Tenant::new("sacctmgr-writes");
    let name = &tenant.name;
    let spec = || get(&["account", name])["spec"].clone();

    thread::scope(|scope| {
        for number in 0..4 {
            scope.spawn(move || run(&format!("sacctmgr -i add user {name}-{number} account={name}")));
            scope.spawn(|| run(&format!("sacctmgr -i modify account {name} set GrpTRESMins=billing+=60")));
        }
    });
    assert_eq!(spec()["namespaces"].as_array().unwrap().len(), 5);
    assert_eq!(spec()["budget"]["coreHours"].as_f64(), Some(104.0));

    // The API server refuses the second name, so the first is not added either.
    let refusal =
        try_run("hpcq", &["sacctmgr", "-i", "add", "account", &format!("{name}-a,{name}/b")], "").unwrap_err();
    assert!(refusal.contains("slurmName"), "{refusal}");
    assert!(try_kubectl(&["get", "account", &format!("{name}-a")]).is_err());

    run(&format!("sacctmgr -i modify account {name} set Description=lab"));
    let shown = || run(&format!("sacctmgr -nP show account {name}"));
    until("its description", shown, |text| text.trim() == format!("{name}|lab|{name}"));

    let asked =
        |answer| try_run("hpcq", &["sacctmgr", "modify", "account", name, "set", "Fairshare=7"], answer).unwrap();
    assert!(asked("n\n").contains("Changes Discarded"));
    assert_eq!(spec()["shares"], Value::Null);
    asked("y\n");
    assert_eq!(spec()["shares"], 7);
}

#[test]
fn the_api_server_accepts_an_imported_centre_with_its_reservations_and_usage() {
    let _turn = hpcq_e2e::Turn::shared();
    let manifests = hpcq(&["import", &repository("src/slurm/tests/import/recorded/slurm.conf").to_string_lossy()]);

    let applied = try_run("kubectl", &["apply", "--dry-run=server", "--filename=-"], &manifests).unwrap();

    assert_eq!(applied.lines().count(), 20, "{applied}");
}
