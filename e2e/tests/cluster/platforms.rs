//! What hpcq does about platforms that the local cluster is not.

use hpcq_e2e::{Tenant, finally, kubectl, repository, run, try_kubectl, try_run};
use serde_json::{Value, json};

#[test]
fn doctor_names_the_labels_that_cilium_must_ignore() {
    let _turn = Tenant::alone("cilium");
    let remedies = || {
        let findings = run("sh", &["-c", "hpcq doctor --json || true"], "");
        let findings: Vec<Value> = serde_json::from_str(&findings).unwrap();
        Vec::from_iter(findings.into_iter().filter(|it| it["check"] == "network").map(|mut it| it["remedy"].take()))
    };
    let check = || {
        kubectl(&["create", "configmap", "cilium-config", "-n", "kube-system"]);
        let pattern = remedies()[0].as_str().unwrap().split('`').nth(1).unwrap().to_owned();
        let patch = json!({"data": {"labels": pattern}}).to_string();
        kubectl(&["patch", "configmap", "cilium-config", "-n", "kube-system", "--patch", &patch]);
        assert_eq!(remedies(), [Value::Null; 0]);
    };
    finally(check, || try_kubectl(&["delete", "configmap", "cilium-config", "-n", "kube-system"]));
}

#[test]
fn the_chart_has_security_context_constraints_only_for_openshift() {
    let _turn = Tenant::new("openshift");
    let grants = |api: &str| {
        let chart = repository("charts/hpcq");
        let arguments = ["template", chart.to_str().unwrap(), "--kube-version=1.33.0", "--api-versions", api];
        let text = try_run("helm", &arguments, "").unwrap();
        let objects = text.split("\n---\n").map(|object| serde_yaml::from_str::<Value>(object).unwrap());
        let named = |object: Value| match object["kind"].as_str()? {
            "SecurityContextConstraints" => Some(object["runAsUser"]["type"].clone()),
            _ if object["rules"][0]["verbs"][0] == "use" => Some(object["rules"][0]["resourceNames"][0].clone()),
            _ => None,
        };
        json!(Vec::from_iter(objects.filter_map(named)))
    };

    assert_eq!(grants("security.openshift.io/v1"), json!(["privileged", "hpcq", "privileged", "MustRunAsNonRoot"]));
    assert_eq!(grants("example.org/v1"), json!([]));
}
