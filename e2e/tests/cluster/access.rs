//! Who gets an answer from hpcq's ports, and who may read policy.

use hpcq_e2e::{Controller, SYSTEM, Tenant, cluster, eventually, get, hpcq, kubectl, try_kubectl, try_run, until};

const QUEUE: &str = "/api/v1/namespaces/hpcq-system/services/hpcq-queue:http/proxy/v1";

/// Straight from the leader's pod, as another pod would ask. Returns the status and the body.
fn ask(port: u16, path: &str, header: &str) -> (String, String) {
    let address = get(&["pod", "-n", SYSTEM, &Controller::leader()])["status"]["podIP"].as_str().unwrap().to_owned();
    let url = format!("http://{address}:{port}{path}");
    let options = ["--silent", "--noproxy", "*", "--write-out", "\n%{http_code}", "--header", header, &url];
    let answer = try_run("curl", &options, "").unwrap();
    let (body, status) = answer.rsplit_once('\n').unwrap();
    (status.into(), body.into())
}

fn token(namespace: &str, account: &str, options: &[&str]) -> String {
    eventually("a token", || try_kubectl(&[&["create", "token", account, "-n", namespace], options].concat()))
        .trim()
        .into()
}

#[test]
fn the_queue_answers_only_a_users_token_and_balances_need_one_among_the_metrics() {
    cluster(&["install", "curl"]);
    let user = Tenant::new("caller");
    let job = user.submit("seen-by-users", "{hold: true, script: 'true'}");
    job.waits_for("JobHeldUser");
    let own = user.kubectl(&["create", "token", "default", "--audience=hpcq"]);
    let own = format!("X-Hpcq-Token: {}", own.trim());
    assert!(ask(8081, "/v1/jobs", &own).1.contains("seen-by-users"));

    let strangers = format!("X-Hpcq-Token: {}", token("kube-public", "default", &["--audience=hpcq"]));
    let for_api_server = format!("X-Hpcq-Token: {}", token(&user.name, "default", &[]));
    let (job_path, records_path) = (format!("/v1/jobs/{}", job.id()), format!("/v1/records/{}", job.id()));
    let trial_path = format!("/v1/trial/{}/%7B%7D", user.name);
    let paths = [
        "/v1/jobs",
        "/v1/records",
        "/v1/history",
        "/v1/cluster",
        "/v1/config",
        "/v1/policy",
        "/v1/accounts",
        "/v1/shares",
    ];
    for path in paths.into_iter().chain([&*job_path, &records_path, &trial_path]) {
        for (header, expected) in
            [("Accept: */*", "401"), ("X-Hpcq-Token: made-up", "401"), (&for_api_server, "401"), (&strangers, "403")]
        {
            let (status, body) = ask(8081, path, header);
            assert_eq!(status, expected, "{path} with {header:.20}: {body}");
            assert!(!body.contains(&user.name), "{body}");
        }
    }

    let balance = format!("hpcq_account_budget_core_seconds{{account=\"{}\"}}", user.name);
    until("the balance among the metrics", || hpcq(&["api", "/metrics"]), |metrics| metrics.contains(&balance));
    let unauthorized = format!("Authorization: Bearer {}", token("kube-public", "default", &[]));
    for header in ["Accept: */*", &strangers, &unauthorized] {
        let (_, metrics) = ask(8080, "/metrics", header);
        assert!(metrics.contains("hpcq_jobs{") && !metrics.contains("account=\""), "{header:.20}: {metrics}");
    }
}

#[test]
fn a_user_can_get_no_token_but_a_short_one_for_hpcq() {
    let user = Tenant::new("tokens");

    for options in [&[][..], &["--audience=hpcq", "--audience=other"], &["--audience=hpcq", "--duration=2h"]] {
        let refusal = user.try_kubectl(&[&["create", "token", "default"], options].concat()).unwrap_err();
        assert!(refusal.contains("only for a token for the audience hpcq"), "{refusal}");
    }
    let in_system = try_kubectl(&["--as", &user.name, "create", "token", "default", "-n", SYSTEM, "--audience=hpcq"]);
    assert!(in_system.unwrap_err().contains("forbidden"));
}

#[test]
fn policy_is_read_by_users_for_as_long_as_they_are_and_never_by_strangers() {
    let user = Tenant::new("viewer");
    let read = |name: &str| try_kubectl(&["--as", name, "get", "partitions,qoses,accounts,reservations"]);

    eventually("the user to read policy", || read(&user.name));
    assert!(read("stranger").unwrap_err().contains("Forbidden"));
    let queue = try_kubectl(&["--as=stranger", "get", "--raw", &format!("{QUEUE}/accounts")]).unwrap_err();
    assert!(queue.contains("has no token"), "{queue}");

    kubectl(&["delete", "rolebinding", "user", "-n", &user.name]);
    eventually("the former user to lose that right", || {
        read(&user.name).err().ok_or_else(|| "they can still read".into())
    });
}
