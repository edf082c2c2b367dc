//! What the commands say of jobs is what happened. The values are those of Slurm 26.05.

use hpcq_e2e::{Part, Tenant, until};

fn run(user: &Tenant, command: &str) -> Result<String, String> {
    user.hpcq(&command.split(' ').collect::<Vec<_>>())
}

#[test]
fn finished_jobs_show_what_they_were_given_and_each_task_its_own_exit_code() {
    let user = Tenant::with(Part::ShapedNodes, "records");
    let range = user.submit("range", "{nodes: 1-4, gpus: {perNode: 2}, command: ['true']}");
    range.reaches("Completed");
    let array =
        user.submit("array", "{array: 1-30, script: 'sleep 1; exit $SLURM_ARRAY_TASK_ID', slurmCommands: false}");

    let status = array.reaches("Failed");

    let given = run(&user, &format!("sacct -XnP -j {} -o NNodes,AllocTRES", range.id())).unwrap();
    assert!(given.starts_with("2|") && given.ends_with("cpu=2,gres/gpu=4,mem=128M,node=2\n"), "{given}");
    // An administrator does not read the user's pods, which hold the exit codes too.
    let codes = hpcq_e2e::hpcq(&["sacct", "-aXnP", "-j", &array.id().to_string(), "-o", "ExitCode"]);
    assert_eq!(codes, (1..=30).map(|code| format!("{code}:0\n")).collect::<String>());
    let reasons = run(&user, &format!("squeue -h -r -t all -j {} -o%r", array.id())).unwrap();
    assert_eq!(reasons, "NonZeroExitCode\n".repeat(30));
    let charged = [&status, &range.status()].map(|status| status["chargedMilliCoreSeconds"].as_i64().unwrap_or(0));
    assert_eq!(charged.iter().sum::<i64>() / 1000, user.settled_core_seconds());

    let plain = run(&user, "sbatch --parsable -H -p wide --wrap true").unwrap();
    let shown = run(&user, &format!("scontrol show job {}", plain.trim())).unwrap();
    assert!(shown.contains("TimeLimit=01:00:00") && shown.contains("MinMemoryNode=1G"), "{shown}");
    let partition = run(&user, "scontrol show partition wide").unwrap();
    assert!(partition.contains("DefaultTime=01:00:00") && partition.contains("DefMemPerNode=1024"), "{partition}");
}

#[test]
fn a_dependency_on_an_unknown_result_is_refused_and_one_that_is_set_again_is_judged_afresh() {
    let user = Tenant::new("afresh");
    let refusal = run(&user, "sbatch -p wide -d afterok:999999999 --wrap true").unwrap_err();
    assert!(refusal.contains("Batch job submission failed: Job dependency problem"), "{refusal}");
    let first = user.submit("first", "script: '[ -n \"$SLURM_RESTART_COUNT\" ]'");
    let dependency = format!("afterok:{}", first.id());
    let second = user.submit("second", &format!("{{dependency: '{dependency}', command: ['true']}}"));
    second.waits_for("DependencyNeverSatisfied");
    let update =
        |dependency: &str| run(&user, &format!("scontrol update jobid={} dependency={dependency}", second.id()));
    assert!(update("afterok:999999999").unwrap_err().contains("Job dependency problem for job"));
    run(&user, &format!("scontrol requeuehold {}", first.id())).unwrap();
    until("the first job to wait again", || first.status(), |status| status["reason"] == "JobHeldUser");

    update(&dependency).unwrap();

    second.waits_for("Dependency");
    first.edit("hold: false");
    second.reaches("Completed");
}

#[test]
fn sbatch_takes_a_qos_that_was_made_just_before_it() {
    let user = Tenant::new("fresh");
    for number in 0..5 {
        let name = format!("{}-{number}", user.name);
        user.declare("QOS", &name, "{priority: 1}");
        run(&user, &format!("sbatch -H -p wide -q {name} --wrap true")).unwrap();
    }
}
