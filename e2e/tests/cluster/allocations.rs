//! Budgets' periods, subtrees, caps and GPU-hours; refunds and adjustments.

use hpcq_e2e::{Server, Tenant, eventually, get, hpcq, kubectl, try_kubectl, try_run, until};
use jiff::ToSpan;
use serde_json::{Value, json};

fn day(offset: i64) -> String {
    (jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date() + offset.days()).to_string()
}

fn patch(account: &str, spec: Value) {
    kubectl(&["patch", "account", account, "--type=merge", "--patch", &json!({"spec": spec}).to_string()]);
}

/// Waits until a figure of an Account's status is so many seconds' worth.
#[track_caller]
fn shows(account: &str, field: &str, seconds: i64) -> Value {
    let is_shown =
        |status: &Value| status[field].as_f64().is_some_and(|hours| (hours * 3600.0).round() as i64 == seconds);
    until(&format!("{field} of {account} to be {seconds} s"), || get(&["account", account])["status"].clone(), is_shown)
}

/// Those that commands made, which have no label of the test's.
fn delete_adjustments(account: &str) {
    for made in get(&["adjustments"])["items"].as_array().unwrap().iter().filter(|it| it["spec"]["account"] == account)
    {
        let _ = try_kubectl(&["delete", "adjustment", made["metadata"]["name"].as_str().unwrap()]);
    }
}

#[test]
fn a_parents_budget_a_cap_and_gpu_hours_each_hold_a_job_and_a_refund_gives_its_charge_back_once() {
    let user = Tenant::new("allocation");
    let (name, parent) = (&*user.name, &*format!("{}-faculty", user.name));
    let billing = "{mode: WeightedSum, weights: {core: 1, gpu: 100, gpuTypes: [{type: standin, weight: 5}]}}";
    let nodes = "nodeSelector: {matchLabels: {lab.hpcq.io/pool: shaped}}, defaults: {image: 'localhost/busybox:1'}";
    user.declare("Partition", name, &format!("{{{nodes}, billing: {billing}}}"));
    user.declare(
        "Account",
        parent,
        &format!("{{budget: {{coreHours: 0.5, gpuHours: 0.1, start: '{}', renew: Yearly}}}}", day(-1)),
    );
    let cap = |hours: f64| json!([{"namespace": name, "budget": {"coreHours": hours}}]);
    patch(name, json!({"parent": parent, "users": cap(0.75)}));
    until("the cap", || user.balance(), |status| status["caps"][0]["remainingCoreHours"] == 0.75);

    // For its ten minutes it could cost 1 core-hour, and a sixth of a GPU-hour.
    let job = user.submit("md", &format!("{{partition: {name}, gpus: {{perNode: 1}}, script: 'sleep 2'}}"));
    assert!(job.waits_for("AssocGrpBillingMinutes").contains(&format!("account {parent}, which is above {name},")));
    patch(parent, json!({"budget": {"coreHours": 2}}));
    assert!(job.waits_for("AssocGrpGRESMinutes").contains("0.17 GPU-hours"));
    patch(parent, json!({"budget": {"gpuHours": 1}}));
    job.shows("its cap", |status| status["message"].as_str().is_some_and(|text| text.contains("for a higher cap")));
    patch(name, json!({"users": cap(1.0)}));
    job.reaches("Completed");

    let ran = job.spans()[0].1 - job.spans()[0].0;
    assert_eq!(user.settled_core_seconds(), 6 * ran);
    shows(parent, "consumedGpuHours", ran);
    let limits = hpcq(&["sacctmgr", "-nP", "show", "assoc", &format!("account={parent}"), "format=GrpTRESMins"]);
    assert_eq!(limits.trim(), "billing=120,gres/gpu=60");
    let balance = hpcq(&["saldo", "-gn", "-a", parent]);
    assert_eq!(balance.split_whitespace().nth(3), Some("1"), "{balance}");

    // The parent of that time keeps the charge, and gets the refund.
    patch(name, json!({"parent": null}));
    Server::stores(&user, 1);
    shows(parent, "consumedCoreHours", 6 * ran);
    let refund = ["refund", &job.id().to_string(), "--reason", "the file system was down"];
    assert!(user.hpcq(&refund).unwrap_err().contains("forbidden"));
    let refunds = || {
        assert!(
            hpcq(&refund)
                .contains(&format!("core-hours and {:+.3} GPU-hours for account {name}", -ran as f64 / 3600.0))
        );
        assert!(hpcq(&refund).contains("exists already"));
        for account in [name, parent] {
            let status = shows(account, "adjustedCoreHours", -6 * ran);
            assert_eq!([&status["consumedCoreHours"], &status["consumedGpuHours"]].map(Value::as_f64), [Some(0.0); 2]);
        }
    };
    hpcq_e2e::finally(refunds, || delete_adjustments(name));
    assert_eq!(user.ledger_total(), 6000 * ran, "the ledger's charges still equal the history's");
}

#[test]
fn a_spent_budget_starts_from_zero_on_new_dates_and_an_adjustment_is_applied_once() {
    let user = Tenant::new("period");
    let name = &*user.name;
    let dates = |start, end| patch(name, json!({"budget": {"start": day(start), "end": day(end)}}));
    dates(-400, 1);
    let past = json!({"account": name, "user": name, "coreHours": 100, "fairShareCoreHours": 100,
        "time": format!("{}T12:00:00Z", day(-3)), "reason": "usage under Slurm", "author": "user-b"});
    user.declare("Adjustment", name, &past.to_string());
    let is_applied =
        || until("the status", || get(&["adjustment", name])["status"]["applied"].clone(), |it| *it == true);
    is_applied();
    shows(name, "consumedCoreHours", 360_000);
    assert_eq!(user.submit("refused", "script: 'true'").reaches("Rejected")["reason"], "AssocGrpBillingMinutes");

    let change = try_kubectl(&["patch", "adjustment", name, "--type=merge", "--patch", r#"{"spec":{"coreHours":1}}"#]);
    assert!(change.unwrap_err().contains("cannot be changed"));
    kubectl(&["delete", "adjustment", name]);
    let object =
        json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "Adjustment", "metadata": {"name": name}, "spec": past});
    assert!(
        try_run("kubectl", &["--as", name, "create", "--filename=-"], &object.to_string())
            .unwrap_err()
            .contains("forbidden")
    );
    user.declare("Adjustment", name, &past.to_string());
    is_applied();

    dates(-1, 300);
    let status = shows(name, "consumedCoreHours", 0);
    assert_eq!(status["earlierPeriods"][0]["consumedCoreHours"], 100, "{status}");
    let job = user.submit("fresh", "script: 'sleep 1'");
    job.reaches("Completed");
    let ran = user.settled_core_seconds();
    dates(-400, 300);
    shows(name, "consumedCoreHours", 360_000 + ran);
    hpcq(&["adjust", name, "--core-hours", "-25", "--reason", "goodwill", "--name", &format!("{name}-goodwill")]);
    hpcq_e2e::finally(|| drop(shows(name, "consumedCoreHours", 270_000 + ran)), || delete_adjustments(name));
    let usage = eventually("fair share", || user.hpcq(&["sshare", "-nP", "-U", "-A", name, "-o", "RawUsage"]));
    assert!(usage.trim().parse::<u64>().unwrap() > 100_000, "{usage}");
}
