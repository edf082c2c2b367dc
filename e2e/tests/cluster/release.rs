//! What the release stored, as `e2e/upgrade/record` found it, must suit today's definitions, chart and commands.

use hpcq_e2e::{Tenant, eventually, finally, get, hpcq, kubectl, repository, try_kubectl, try_run};
use serde_json::{Value, json};

/// Of the copies of hpcq's definitions. No controller watches it.
const GROUP: &str = "stored.lab.hpcq.io";

fn path(file: &str) -> String {
    repository(&format!("e2e/upgrade/stored/{file}.json")).display().to_string()
}

fn stored(file: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(path(file)).unwrap()).unwrap()
}

fn create(object: &Value) -> Result<Value, String> {
    let created = try_run("kubectl", &["create", "--filename=-", "--output=json"], &object.to_string())?;
    Ok(serde_json::from_str(&created).unwrap())
}

/// With the same schema and rules, but no status subresource, so that one request stores and checks a whole object.
fn copy_of(definition: &Value) -> Value {
    let mut spec = definition["spec"].clone();
    let [plural, kind] = ["plural", "kind"].map(|name| spec["names"][name].as_str().unwrap().to_owned());
    spec["group"] = GROUP.into();
    spec["names"] = json!({"plural": format!("stored{plural}"), "kind": format!("Stored{kind}")});
    spec["versions"].as_array_mut().unwrap().iter_mut().for_each(|version| version["subresources"] = Value::Null);
    let metadata = json!({"name": format!("stored{plural}.{GROUP}"), "labels": {GROUP: ""}});
    json!({"apiVersion": definition["apiVersion"], "kind": definition["kind"], "metadata": metadata, "spec": spec})
}

/// The paths of the values that `kept` lacks or has changed. It may have more, such as a new default.
fn lost(path: &str, given: &Value, kept: &Value) -> Vec<String> {
    match given {
        Value::Object(fields) if kept.is_object() => {
            fields.iter().flat_map(|(key, value)| lost(&format!("{path}.{key}"), value, &kept[key])).collect()
        }
        Value::Array(items) if kept.as_array().is_some_and(|kept| kept.len() == items.len()) => {
            items.iter().enumerate().flat_map(|(at, item)| lost(&format!("{path}[{at}]"), item, &kept[at])).collect()
        }
        _ if given == kept => Vec::new(),
        _ => vec![format!("{path} was {given}, and is {kept}")],
    }
}

fn faults_of(object: &Value, namespace: &str) -> Vec<String> {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
    let mut copy = object.clone();
    copy["apiVersion"] = object["apiVersion"].as_str().unwrap().replace("hpcq.io", GROUP).into();
    copy["kind"] = format!("Stored{kind}").into();
    copy["metadata"] = json!({"name": name, "namespace": object["metadata"].get("namespace").map(|_| namespace)});
    match create(&copy) {
        Ok(kept) => ["spec", "status"].map(|part| lost(&format!("{name}.{part}"), &object[part], &kept[part])).concat(),
        Err(refusal) => vec![refusal],
    }
}

#[test]
fn the_definitions_accept_every_object_of_the_release_and_prune_nothing() {
    let user = Tenant::alone("stored");
    let objects = ["jobs", "policy", "nodes"].map(|file| stored(file).as_array().unwrap().clone()).concat();
    let objects: Vec<_> = objects.into_iter().filter(|object| object["kind"] != "Node").collect();
    let definitions = get(&["crd"])["items"].as_array().unwrap().clone();
    let copies = format!("--selector={GROUP}");

    let check = || {
        for definition in definitions.iter().filter(|definition| definition["spec"]["group"] == "hpcq.io") {
            let copy = create(&copy_of(definition)).unwrap();
            let name = copy["metadata"]["name"].as_str().unwrap();
            eventually("the copy to be served", || try_kubectl(&["get", name]));
        }

        let faults: Vec<_> = objects.iter().flat_map(|object| faults_of(object, &user.name)).collect();

        assert_eq!(faults, [""; 0]);
        let mut misspelt = objects[0].clone();
        (misspelt["metadata"]["name"], misspelt["status"]["jobNumber"]) = ("misspelt".into(), 1.into());
        assert!(faults_of(&misspelt, &user.name)[0].contains("jobNumber"), "an unknown field went unnoticed");
    };
    finally(check, || kubectl(&["delete", "crd", &copies]));
}

/// A site may keep only the values that it changed, or a whole copy of the release's.
#[test]
fn the_chart_takes_the_values_of_the_release_and_its_settings_can_be_read() {
    let user = Tenant::new("values");
    let chart = repository("charts/hpcq").display().to_string();
    for values in ["values", "all-values"] {
        let command = ["template", "hpcq", &chart, "--kube-version=1.33.0", "--values", &path(values)];
        let shown = ["--namespace", &user.name, "--show-only=templates/settings.yaml"];

        let settings = try_run("helm", &[&command[..], &shown].concat(), "").unwrap();

        assert!(settings.contains("clusterName: example"), "{settings}");
        try_run("kubectl", &["apply", "--filename=-"], &settings).unwrap();
        // It reads the settings of that namespace as the controller does, and fails if it cannot.
        hpcq(&["ledger", "restore", &path("backup"), "--dry-run", "--controller-namespace", &user.name]);
    }
}

#[test]
fn a_backup_of_the_release_restores_the_ledgers_that_it_was_taken_from() {
    let user = Tenant::new("restore");
    let content =
        |object: &Value| serde_json::from_str::<Value>(object["data"]["data.json"].as_str().unwrap()).unwrap();

    hpcq(&["ledger", "restore", &path("backup"), "--controller-namespace", &user.name]);

    let originals = stored("ledgers");
    assert_eq!(originals.as_array().unwrap().len(), 3, "two ledgers and the counter");
    for original in originals.as_array().unwrap() {
        let name = original["metadata"]["name"].as_str().unwrap();
        let restored = get(&["configmap", name, "--namespace", &user.name]);
        assert_eq!(lost(name, &content(original), &content(&restored)), [""; 0]);
    }
}
