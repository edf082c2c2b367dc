//! Where the chart puts the database.

use hpcq_e2e::{SYSTEM, Tenant, finally, kubectl, repository, run, try_run};
use serde_json::{Value, json};

/// The objects, as if installed in that namespace of this cluster.
fn render(chart: &str, namespace: &str, values: &str) -> Result<Vec<Value>, String> {
    let command = ["template", "hpcq", chart, "-n", namespace, "--dry-run=server", "--take-ownership", "--values=-"];
    let text = try_run("helm", &command, values)?;
    Ok(text.split("\n---\n").map(|object| serde_yaml::from_str(object).unwrap()).collect())
}

/// The class and the volume of the chart's claim, and the claim that the server mounts.
fn storage(objects: &[Value]) -> Value {
    let spec = |kind: &str, name: &str| {
        let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.map_or(Value::Null, |object| object["spec"].clone())
    };
    let (claim, server) = (spec("PersistentVolumeClaim", "hpcq-history"), spec("Deployment", "hpcq-server"));
    let mounted = &server["template"]["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"];
    json!([claim["storageClassName"], claim["volumeName"], mounted])
}

#[test]
fn the_chart_takes_the_default_class_or_a_nodes_folder_and_an_upgrade_keeps_the_choice() {
    // A default class would reach other tests' claims.
    let user = Tenant::alone("claims");
    let (name, chart) = (&user.name, repository("charts/hpcq").display().to_string());
    let chosen = |namespace: &str, values: &str| render(&chart, namespace, values).map(|objects| storage(&objects));
    let on_a_node = |namespace: &str| Ok(json!(["", format!("hpcq-history.{namespace}"), "hpcq-history"]));

    assert_eq!(chosen(name, "{}"), on_a_node(name));
    assert_eq!(chosen(name, "server: {persistence: {existingClaim: own}}"), Ok(json!([null, null, "own"])));
    assert_eq!(chosen(name, "server: {replicas: 2, database: {existingSecret: url}}"), Ok(json!([null, null, null])));
    assert!(chosen(name, "server: {replicas: 2}").unwrap_err().contains("must be 1 with SQLite"));
    let moved = chosen(SYSTEM, "server: {persistence: {storageClassName: other}}");
    assert!(moved.unwrap_err().contains("differs from the class of the claim"));

    // With --reuse-values, the release's values stand in for the chart's own.
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("hpcq");
    run("cp", &["-r", &chart, copy.to_str().unwrap()], "");
    std::fs::copy(repository("e2e/upgrade/stored/all-values.json"), copy.join("values.yaml")).unwrap();
    assert_eq!(render(copy.to_str().unwrap(), name, "{}").map(|objects| storage(&objects)), on_a_node(name));

    let metadata = json!({"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class =
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "none"});
    run("kubectl", &["create", "--filename=-"], &class.to_string());
    let with_a_default_class = || {
        assert_eq!(chosen(name, "{}"), Ok(json!([name, null, "hpcq-history"])));
        assert_eq!(chosen(SYSTEM, "{}"), on_a_node(SYSTEM));
    };
    finally(with_a_default_class, || kubectl(&["delete", "storageclass", name]));
}
