//! A script and its submitter's variables reach the job whole, and rest only in Secrets.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use hpcq_e2e::{Controller, Job, SYSTEM, Server, get, hpcq, kubectl, try_kubectl, try_run};
use hpcq_protocol::packing::decompress;
use serde_json::{Value, json};

use super::session::User;

/// Whether any string in it has the text: as it is, in Base64, or compressed too.
fn holds(value: &Value, marker: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, marker)),
        Value::Object(fields) => fields.iter().any(|(key, field)| key.contains(marker) || holds(field, marker)),
        Value::String(text) => {
            let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
            let inflated = decompress(&decoded, 8 << 20).unwrap_or_default();
            [text.as_bytes(), &decoded, &inflated].iter().any(|form| String::from_utf8_lossy(form).contains(marker))
        }
        _ => false,
    }
}

fn payload_secrets(user: &User) -> Vec<Value> {
    get(&["secrets", "-n", &user.tenant.name, "--selector=hpcq.io/payload=true"])["items"].as_array().unwrap().clone()
}

/// Hexadecimal digits, which compress to half.
fn noise(length: usize) -> String {
    std::iter::repeat_with(|| fastrand::digit(16)).take(length).collect()
}

#[test]
fn an_exported_marker_reaches_the_job_and_rests_only_in_secrets() {
    let user = User::new("marker");
    let marker = format!("marker{}", noise(16));
    // The history keeps scripts, so a variable has a value that no script does.
    let value = format!("{marker}value");
    // In capitals, so that the job's own output is no finding.
    let shout = r#"echo "$KEY $SET" | tr a-z A-Z"#;
    fs::write(user.path("job.sh"), format!("#!/bin/sh\n# {marker}\nsrun sh -c '{shout}'\nexit 3\n")).unwrap();
    fs::write(user.path("nested.sh"), "#!/bin/sh\nsbatch -J inner --export=ALL,SET=$KEY \"$@\"\n").unwrap();
    fs::write(user.path("file"), format!("KEY={value}\0SET={value}\0")).unwrap();
    let rights = ["create", "rolebinding", "jobs", "--clusterrole=hpcq-user", "-n", &user.tenant.name];
    kubectl(&[&rights[..], &[&format!("--serviceaccount={}:default", user.tenant.name)]].concat());
    let expected = format!("{value} {value}\n").to_uppercase();

    let mut said = String::new();
    for (line, shows_output) in [
        ("sbatch -v -J batch -N2 --export=ALL,SET=$KEY job.sh".to_owned(), false),
        ("sbatch -v -J filed --export-file=file job.sh".into(), false),
        (format!("sbatch -J outer nested.sh --wrap '{shout}'"), false),
        ("sbatch -v --test-only --export=ALL,SET=$KEY job.sh".into(), false),
        ("hpcq convert -J converted --export=ALL,SET=$KEY --wrap true | tee converted.yaml".into(), false),
        (format!("srun -v --export=ALL,SET=$KEY sh -c '{shout}'"), true),
        (format!("SET=$KEY salloc srun sh -c '{shout}'"), true),
    ] {
        let (code, output, errors) = user.run(&format!("export KEY={value}; {line}"));
        assert!(code == 0 && (!shows_output || output == expected), "{line}: {output}{errors}");
        said += &(output + &errors);
    }
    user.tenant.kubectl(&["apply", "--filename", &user.path("converted.yaml").to_string_lossy()]);
    for (name, state) in [("batch", "Failed"), ("filed", "Failed"), ("inner", "Completed")] {
        let job = user.job(name);
        job.reaches(state);
        assert!(job.log().contains(&expected), "{name}: {}", job.log());
    }
    user.job("converted").reaches("Completed");

    let kinds = kubectl(&["api-resources", "--verbs=list", "--output=name"]);
    let kinds: Vec<_> = kinds.lines().filter(|kind| *kind != "secrets").collect();
    let objects = get(&[&kinds.join(","), "--all-namespaces"]);
    let leaks: Vec<_> = objects["items"].as_array().unwrap().iter().filter(|object| holds(object, &marker)).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
    let secrets = payload_secrets(&user);
    assert!(secrets.iter().any(|secret| holds(&secret["data"], &marker)));
    assert!(!secrets.iter().any(|secret| holds(&secret["metadata"], &marker)));
    for namespace in [SYSTEM, &user.tenant.name] {
        for pod in kubectl(&["get", "pods", "-n", namespace, "--output=name"]).lines() {
            said += &try_kubectl(&["logs", "-n", namespace, pod, "--all-containers"]).unwrap_or_else(|error| error);
        }
    }
    said += &Controller::metrics();
    for listing in [&["squeue", "--json", "--states=all"][..], &["sacct", "--json"], &["scontrol", "show", "job"]] {
        said += &user.tenant.hpcq(listing).unwrap();
    }
    said += &user.tenant.hpcq(&["sacct", "-P", "-S", "now-1hour", "--format=ALL"]).unwrap();
    said += &json!(Server::stores(&user.tenant, 7)).to_string();
    assert_eq!(said.lines().find(|line| line.contains(&marker)), None);
    let backup = history_backup(&user);
    assert!(backup.iter().any(|record| holds(record, &marker)), "the backup lacks the script");
    assert_eq!(backup.iter().find(|record| holds(record, &value)), None);
}

fn history_backup(user: &User) -> Vec<Value> {
    let file = user.path("backup");
    hpcq(&["history", "backup", file.to_str().unwrap()]);
    let lines = zstd::decode_all(fs::File::open(file).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

#[test]
fn an_array_with_a_large_script_and_environment_shares_its_secrets_and_keeps_its_pods_small() {
    let user = User::new("large");
    let (one, other) = (noise(100_000), noise(100_000));
    let start = b"#!/bin/sh\n(cat $0; printf '%s' \"$ONE$OTHER$ODD$1\") | md5sum\nexit\n# caf\xe9 ";
    // The second needs several Secrets.
    for (name, length) in [("array", 1_000_000), ("largest", (4 << 20) - start.len())] {
        fs::write(user.path(name), [start, noise(length).as_bytes()].concat()).unwrap();
    }
    fs::write(user.path("variables"), format!("export ONE={one} OTHER={other} ODD=$(printf '\\351')\n")).unwrap();
    let run = |line: &str| {
        let (code, output, errors) = user.run(&format!(". ./variables; {line}"));
        assert_eq!(code, 0, "{line}: {errors}");
        output
    };

    run(r#"sbatch --mem=16 -a 1-4%2 array "$ODD""#);
    let names = || Vec::from_iter(payload_secrets(&user).iter().map(|secret| secret["metadata"]["name"].clone()));
    let first = names();
    run("for again in 1 2 3; do sbatch --hold -J again array; done");
    assert_eq!((first.len(), names()), (2, first));
    run(r#"sbatch --mem=16 largest "$ODD""#);

    for (name, tasks) in [("array", 4), ("largest", 1)] {
        let job = user.job(name);
        job.reaches("Completed");
        let sum = run(&format!(r#"(cat {name}; printf '%s' "$ONE$OTHER$ODD$ODD") | md5sum"#));
        assert_eq!(job.log().matches(&sum).count(), tasks, "{}", job.log());
        for pod in job.pods() {
            let size = pod["metadata"]["labels"].to_string().len() + pod["metadata"]["annotations"].to_string().len();
            assert!(size < 4096, "{pod}");
        }
    }
    let (code, _, errors) = user.run("echo >>largest; sbatch largest");
    assert!(code == 1 && errors.contains("a script may have 4 MiB"), "{errors}");
}

#[test]
fn the_largest_manifest_runs_and_a_secret_that_is_not_what_its_name_says_runs_nothing() {
    let user = User::new("inline");
    let value = format!("$(HOME)$${}", noise(63 << 10));
    let script = format!("printf %s \"$BIG\" | md5sum; exit\n{}", noise(127 << 10));
    let spec = json!({"script": script, "env": {"BIG": value}, "submitter": {"env": {"OLD": value}},
        "partition": "wide", "memory": "16Mi"});
    let whole =
        json!({"apiVersion": "hpcq.io/v1alpha1", "kind": "HpcJob", "metadata": {"name": "inline"}, "spec": spec});
    try_run("kubectl", &["create", "-n", &user.tenant.name, "--filename=-"], &whole.to_string()).unwrap();
    let inline = Job { tenant: &user.tenant, name: "inline".into() };

    let name = format!("hpcq-script-{}", noise(40));
    let secret = hpcq_api::payload::secret(name.clone(), b"echo ran".into(), "salt");
    try_run("kubectl", &["create", "-n", &user.tenant.name, "--filename=-"], &json!(secret).to_string()).unwrap();
    let forged = user.tenant.submit("forged", &format!("{{nodes: 2, payload: {{script: [{name}]}}}}"));

    inline.reaches("Completed");
    assert_eq!(inline.log(), try_run("md5sum", &[], &value).unwrap());
    let message = forged.reaches("Failed")["message"].take();
    assert!(
        message.as_str().unwrap().contains(&format!("{name}, which holds the job's script, is damaged")),
        "{message}"
    );
}
