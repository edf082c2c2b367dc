//! What rules make of a job, and of their own mistakes.

use hpcq_api::SubmissionRule;
use hpcq_api::submission_rule::SETTABLE_FIELDS;
use hpcq_types::Partition;

use super::*;

fn rule(spec: Value) -> Rule {
    Rule::of(SubmissionRule::new("any", serde_json::from_value(spec).unwrap()))
}

fn refusing(test: &str) -> Value {
    json!({"refuse": [{"if": test, "message": "no"}]})
}

/// The rules are named `0`, `1` and so on. `main` is the default partition, and `gpu-big` is also `GPU_big`.
fn judge(specs: &[Value], mut spec: Value) -> Ruling {
    let (mut rules, mut site) = (Rules::default(), Snapshot::default());
    specs.iter().enumerate().for_each(|(name, spec)| rules.set(&name.to_string(), Some(rule(spec.clone()))));
    for (name, slurm_name) in [("main", None), ("gpu-big", Some("GPU_big".into()))] {
        let partition =
            Partition { name: name.into(), default: slurm_name.is_none(), slurm_name, ..Partition::default() };
        site.partitions.insert(name.into(), partition);
    }
    if spec["command"].is_null() {
        spec["script"] = "true".into();
    }
    let job = json!({"metadata": {"name": "md", "namespace": "user-a"}, "spec": spec});
    let identity = Identity::read("user-a", &[("hpcq.io/groups".into(), "chem=2001,2002".into())].into()).unwrap();
    rules.judge(&serde_json::from_value(job).unwrap(), &identity, &site).unwrap()
}

fn refusal(spec: Value, job: Value) -> String {
    judge(&[spec], job).refusal.unwrap_or_default()
}

#[test]
fn each_rule_sees_what_the_earlier_ones_set() {
    let rules = [
        json!({"when": "!has(spec.partition) && job.gpus > 0", "set": {"partition": "'GPU_big'", "memory": "null"}}),
        json!({"partitions": ["gpu-big"], "set": {"time": "job.gpus * 30", "gpus": "{'total': job.gpus}"}}),
        json!({"refuse": [{"if": "job.minutes > 60", "messageExpression": "job.user + ' asks ' + string(job.minutes)"}]}),
    ];

    let small = judge(&rules, json!({"gpus": {"perNode": 2}, "memory": "1Gi"}));
    let large = judge(&rules, json!({"gpus": {"perNode": 2}, "nodes": 2}));

    let set = json!({"partition": "\"GPU_big\"", "memory": "null", "time": "60", "gpus": "{\"total\":2}"});
    assert_eq!((json!(small.set), small.refusal), (set, None));
    assert_eq!(large.refusal.as_deref(), Some("user-a asks 120 (rule 2)"));
    assert!(judge(&rules, json!({})).set.is_empty());
}

#[test]
fn no_other_way_of_writing_a_request_gets_round_a_rule() {
    let in_big = json!({"partitions": ["GPU_big"], "refuse": [{"if": "true", "message": "no"}]});
    let cases = [
        (in_big.clone(), json!({"partition": "gpu-big"})),
        (in_big, json!({"partition": "main,gpu_big"})),
        (refusing("job.partitions == ['main']"), json!({})),
        (refusing("job.minutes > 60"), json!({"time": "unlimited"})),
        (refusing("job.minutes > 60"), json!({"time": "1h1s"})),
        (refusing("has(spec.qos) == false && spec.time == 60 && job.cpus in [1, 2]"), json!({"time": 60})),
        (refusing("spec.gpus.type == 'a100'"), json!({"gpus": {"total": 1, "type": "a100"}})),
        (refusing("job.nodes == 8"), json!({"nodes": "1-8"})),
        (refusing("job.nodes == 3"), json!({"nodeList": "n[1-3]"})),
        (refusing("job.gpus == 6"), json!({"tasks": 3, "gpus": {"perTask": 2}})),
        (refusing("job.gpus == 4"), json!({"components": [{"nodes": 2, "gpus": {"perNode": 2}}]})),
        (refusing("job.memoryMebibytes == 4096"), json!({"cpusPerTask": 4, "memoryPerCpu": "1G"})),
        (refusing("job.groups == ['chem', '2002'] && job.arrayTasks == 5"), json!({"array": "1-5"})),
        (refusing("spec.?comment.orValue('').lowerAscii().matches('^x\\\\d+$')"), json!({"comment": "X12"})),
        (refusing("spec.command.exists(word, word.startsWith('xmr'))"), json!({"command": ["nice", "xmrig"]})),
    ];
    for (rule, job) in cases {
        assert_eq!(refusal(rule.clone(), job.clone()), "no (rule 0)", "{rule} on {job}");
    }
}

#[test]
fn a_mistake_is_found_before_any_job_meets_it() {
    let doubling = format!("['a']{}.size() > 0", ".map(x, x + x)".repeat(12));
    let cases = [
        ("job.gpus >", "refuse[0].if: column"),
        ("spek.time == 1", "spek is no variable"),
        ("has(spec.partiton)", "spec.partiton is no field"),
        ("spec.?env.hasValue()", "spec.env is no field"),
        ("job['gpu'] > 1", "job.gpu is no field"),
        ("job.name.replace('', job.name) == ''", "replace is no function"),
        ("has(spec.gpus.totl)", "spec.gpus.totl is no field"),
        ("job.cpus == '8'", "job.cpus is never equal to \"8\""),
        ("'gpu' != job.partitions", "job.partitions is never equal to"),
        ("job.partitions in ['gpu', 'big']", "job.partitions is never equal to"),
        ("job.account == ['chem']", "job.account is never equal to a list"),
        ("spec.qos == 5", "spec.qos is never equal to 5"),
        ("job.name.matches('(')", "has a bad pattern: unclosed group"),
        (&doubling, "too costly"),
        (&format!("{}1{} > 0", "(".repeat(1000), ")".repeat(1000)), "refuse[0].if: is nested more than"),
        (&format!("1{} > 0", "+1".repeat(1000)), "refuse[0].if: "),
    ];
    for (test, cause) in cases {
        let fault = rule(refusing(test)).fault().cloned();

        assert!(fault.as_ref().is_some_and(|fault| fault.contains(cause)), "{test:.40}: {fault:?}");
    }
}

#[test]
fn a_rule_that_fails_on_a_job_refuses_it_with_the_cause() {
    let nested = "spec.command.all(a, spec.command.all(b, a == b))";
    let cases = [
        (refusing("spec.qos == 'high'"), "refuse[0].if reads qos, which this job does not have"),
        (refusing("job.gpus"), "neither true nor false"),
        (refusing("1 / job.gpus > 0"), "refuse[0].if fails"),
        (refusing("job.name.matches('(' + job.name)"), "refuse[0].if fails"),
        (json!({"set": {"time": "'soon'"}}), "makes the job invalid (spec.time"),
        (json!({"set": {"nice": "'high'"}}), "makes the job invalid (nice"),
        (json!({"set": {"script": "'id'"}}), "is not one of"),
    ];
    for (rule, cause) in cases {
        let refusal = refusal(rule, json!({}));

        assert!(refusal.contains("rule 0 cannot be applied") && refusal.contains(cause), "{cause}: {refusal}");
    }
    // Whether the count of turns or the clock stops it depends on the machine.
    let costly = refusal(refusing(nested), json!({"command": vec!["a"; 4000]}));
    assert!(costly.contains("is too costly") || costly.contains("takes too long"), "{costly}");
}

#[test]
fn a_malformed_rule_stops_only_the_jobs_that_it_is_for() {
    let scopes = [json!({"when": "job.gpus > 0"}), json!({"partitions": ["gpu-big"], "when": "("})];
    for mut rule in scopes {
        rule["refuse"] = refusing("(")["refuse"].take();

        assert_eq!(refusal(rule.clone(), json!({})), "");
        assert!(refusal(rule, json!({"partition": "gpu-big", "gpus": {"total": 1}})).contains("cannot be applied"));
    }
    assert_eq!(refusal(json!({"users": ["user-b"], "when": "(", "set": {}}), json!({})), "");
}

#[test]
fn every_field_that_a_rule_may_set_is_one_of_a_job() {
    assert_eq!(SETTABLE_FIELDS.iter().find(|field| !variables::has_field(&["spec".into(), field.to_string()])), None);
}
