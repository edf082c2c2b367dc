//! Limits on a tree of accounts, associations and licences, through Slurm's commands.

use hpcq_e2e::{Controller, Job, Tenant, kubectl, until};

use crate::slurm::Login;

#[test]
fn a_parents_limits_bind_two_accounts_and_a_users_defaults_and_groups_choose_their_terms() {
    let one = Tenant::new("subtree");
    let other = one.another("subtree-other");
    let (a, b) = (&one.name, &other.name);
    let [parent, second, shared] = ["parent", "second", "shared"].map(|role| format!("{a}-{role}"));
    one.declare("QOS", a, "{}");
    one.declare("QOS", &shared, "{perJob: {gpusByType: {standin: 0}}}");
    one.declare("Account", &parent, &format!("{{total: {{runningJobs: 1}}, maxTime: 20, defaultQos: {a}}}"));
    one.declare("Account", b, &format!("{{namespaces: [{b}], parent: {parent}}}"));
    let entry = format!("users: [{{namespace: {a}, default: true}}]");
    let there = format!("userPartitions: [{{namespace: {a}, partition: {a}, maxTime: '5'}}]");
    one.declare("Account", &second, &format!("{{namespaces: [{a}], parent: {parent}, {entry}, {there}}}"));
    kubectl(&["annotate", "namespace", a, "hpcq.io/groups=subtree=4242"]);
    let image = "defaults: {image: 'localhost/busybox:1', memory: 64Mi}";
    one.declare("Partition", a, &format!("{{allowGroups: [subtree], qos: {shared}, {image}}}"));
    let (login, outsider) = (Login::new(&one), Login::new(&other));
    let format = "format=account,partition,maxwall,defaultqos";
    let associations = || login.run("sacctmgr", &["-nP", "show", "assoc", &format!("account={second},{b}"), format]).1;
    let expected = [format!("{second}|{a}|00:05:00|{a}\n"), format!("{b}||00:20:00|{a}\n")];
    until("the associations", associations, |shown| expected.iter().all(|line| shown.contains(line)));

    let trial =
        |login: &Login, more: &[&str]| login.sbatch(&[&["--test-only", "-p", a, "--wrap=true"], more].concat()).2;
    until("the group to be let in", || trial(&login, &[]), |said| said.contains("to start at"));
    until("others to be kept out", || trial(&outsider, &[]), |said| said.contains("group not permitted"));
    assert!(trial(&login, &["-t", "6"]).contains("AssocMaxWallDurationPerJobLimit"));
    assert!(trial(&login, &["--gpus=1"]).contains("0 GPUs of type standin"));

    let first = one.submit("first", Job::GATED);
    let status = first.reaches("Running");
    assert_eq!((status["account"].as_str(), status["qos"].as_str()), (Some(&*second), Some(&**a)));
    other.submit("long", "command: ['true']\ntime: 21").reaches("Rejected");
    let next = other.submit("next", "command: ['true']");
    assert!(next.waits_for("AssocGrpJobsLimit").contains(&parent));
    let lift = ["patch", "account", &parent, "--type=merge", r#"--patch={"spec":{"total":null}}"#];
    assert!(other.try_kubectl(&lift).unwrap_err().contains("forbidden"));
    assert!(other.try_kubectl(&["annotate", "namespace", b, "hpcq.io/groups=subtree=4242"]).is_err());
    first.open_gate();
    next.reaches("Completed");
    assert!(first.spans()[0].1 <= next.spans()[0].0);
}

/// The local cluster's settings have two of the licence `standin`, which no other test asks for.
#[test]
fn a_job_waits_for_a_licence_that_another_holds_and_slurms_commands_show_both() {
    let user = Tenant::new("licences");
    let login = Login::new(&user);
    let sbatch = |list: &str, script: &str| {
        login.sbatch(&["--parsable", "-p", "wide", "--mem=64", "-t", "5", "-L", list, "--wrap", script])
    };
    for wrong in ["standin:3", "matlab", "standin|matlab"] {
        let (code, _, error) = sbatch(wrong, "true");
        assert!(code == 1 && error.contains("Invalid license specification"), "{wrong}: {error}");
    }

    let script = "echo holds $SLURM_JOB_LICENSES; until [ -e /tmp/open ]; do sleep 0.2; done";
    let holder = user.submit("holder", &format!("licenses: standin:2\nscript: '{script}'"));
    holder.prints("holds standin:2");
    let id = sbatch("standin", "true").1.trim().to_owned();
    let queue = || login.run("squeue", &["-h", "-L", "standin", "-S", "i", "-o", "%W %T %r"]).1;
    until("the queue", queue, |shown| shown == "standin:2 RUNNING None\nstandin:1 PENDING Licenses\n");
    let shown = login.run("scontrol", &["show", "licenses", "standin"]).1;
    assert_eq!(shown, "LicenseName=standin\n    Total=2 Used=2 Free=0 Reserved=0 Remote=no\n");
    until("the metric", || Controller::metric(r#"hpcq_license_allocated{license="standin"}"#), |held| *held == 2.0);
    let fewer = ["patch", "hpcjob", "holder", "--type=merge", r#"--patch={"spec":{"licenses":"standin:1"}}"#];
    assert!(user.try_kubectl(&fewer).unwrap_err().contains("only while the job is Pending"));

    holder.open_gate();
    let past = || login.run("sacct", &["-nPX", "-j", &id, "-o", "State,Licenses"]).1;
    until("the history", past, |shown| shown == "COMPLETED|standin:1\n");
}
