//! Jobs that leave the queue by themselves, and those that come back to it.

use std::fs;

use hpcq_e2e::{Job, Tenant, until};

use super::Login;

fn named<'a>(tenant: &'a Tenant, job_name: &str) -> Job<'a> {
    let path = format!("-o=jsonpath={{.items[?(@.spec.jobName==\"{job_name}\")].metadata.name}}");
    Job { tenant, name: tenant.kubectl(&["get", "hpcjobs", &path]) }
}

#[test]
fn a_missed_deadline_ends_a_job_and_that_cancels_a_dependent_which_asked_for_it() {
    let tenant = Tenant::new("deadline");
    let login = Login::new(&tenant);
    let sbatch = |options: &[&str]| login.sbatch(&[options, &["-p", "wide", "--parsable", "--wrap=true"]].concat());

    // The first has the partition's limit, which only the controller knows.
    for options in [&["--deadline=now+20"][..], &["--deadline=2020-01-01", "-t1"]] {
        let (code, _, errors) = sbatch(options);
        assert!(code == 1 && errors.contains("failed: Requested time limit is invalid"), "{options:?}: {errors}");
    }
    let (code, _, errors) = sbatch(&["--nice=-1"]);
    assert!(code == 1 && errors.contains("failed: Invalid --nice value"), "{errors}");

    let (_, late, errors) = sbatch(&["-Jlate", "--hold", "-t1", "--deadline=now+70", "--priority=TOP"]);
    assert!(errors.contains("--priority is ignored"), "{errors}");
    let dependency = format!("-dafterok:{}", late.trim());
    assert_eq!(sbatch(&["-Jnext", &dependency, "--kill-on-invalid-dep=yes"]).0, 0);

    assert_eq!(named(&tenant, "late").reaches("Deadline")["reason"], "DeadLine");
    assert_eq!(named(&tenant, "next").reaches("Cancelled")["reason"], "DependencyNeverSatisfied");
    assert_eq!(login.run("squeue", &["-h", "-tall", "-j", late.trim(), "-o%T"]).1, "DEADLINE\n");
}

#[test]
fn a_crontabs_entry_runs_and_is_queued_again_until_it_is_cancelled() {
    const TICK: &str = "WORD=tock\n#SCRON -p wide -J tick -t 1 --mem=64\n* * * * * echo tick $WORD\n";
    const YEARLY: &str = "#SCRON -p wide -J yearly\n@yearly true\n";
    let tenant = Tenant::new("scrontab");
    let login = Login::new(&tenant);
    let install = |text: &str| {
        fs::write(login.0.join("tab"), text).unwrap();
        login.run("scrontab", &["tab"])
    };
    assert_eq!(login.run("scrontab", &["-l"]).0, 1);
    assert_eq!(install(TICK), (0, String::new(), String::new()));
    let tick = named(&tenant, "tick");

    let (code, _, errors) = install(&format!("{YEARLY}#SCRON -p absent\n@daily true\n"));
    assert!(code == 1 && errors.contains("on lines 3-4") && errors.contains("Invalid partition name"), "{errors}");
    assert_eq!((login.run("scrontab", &["-l"]).1, named(&tenant, "yearly").name), (TICK.into(), String::new()));
    assert_eq!(install(&format!("{YEARLY}{TICK}")).0, 0);
    assert_eq!(named(&tenant, "tick").name, tick.name);

    until("the next run", || tick.status(), |status| status["restartCount"] == 1 && status["reason"] == "BeginTime");
    tick.prints("tick tock\n");

    let id = tick.id().to_string();
    assert!(login.run("scancel", &[&id]).2.contains("without --cron"));
    assert_eq!(login.run("scancel", &["--cron", &id]).0, 0);
    assert!(login.run("scrontab", &["-l"]).1.ends_with("\n#DISABLED: * * * * * echo tick $WORD\n"));
    assert_eq!(login.run("scrontab", &["-r"]).0, 0);
    named(&tenant, "yearly").reaches("Cancelled");
}
