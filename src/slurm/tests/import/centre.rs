//! A centre with allocations, reservations and past usage, from the files that Slurm 26.05 printed of it.

use std::path::Path;

use hpcq_api::{Account, Adjustment, Partition, Qos, Reservation, Settings, Validate};
use hpcq_slurm::import::{Error, Site, Sources, import};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn sources() -> Sources {
    Sources {
        slurm_conf: "slurm.conf".into(),
        accounting: vec!["sacctmgr.dump".into(), "qoses.txt".into()],
        reservations: Some("reservations.txt".into()),
        licenses: Some("licenses.txt".into()),
        usage: Some("sshare.txt".into()),
        now: "2027-02-10T08:00:00Z[UTC]".parse().unwrap(),
        ..Sources::default()
    }
}

pub fn recorded(name: impl AsRef<Path>) -> Result<String, String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import/recorded").join(name);
    std::fs::read_to_string(path).map_err(|error| error.to_string())
}

fn changed(sources: &Sources, change: impl Fn(String) -> String) -> Result<Site, Error> {
    import(sources, &|path| recorded(path).map(&change))
}

pub fn site() -> Site {
    changed(&sources(), |text| text).unwrap()
}

fn specs(site: &Site, kind: &str) -> Value {
    let objects = site.manifests.iter().map(|manifest| &manifest.object).filter(|object| object["kind"] == kind);
    objects.map(|object| (object["metadata"]["name"].as_str().unwrap(), object["spec"].clone())).collect()
}

/// The controller takes the object, and its kind has each of its fields.
#[track_caller]
pub fn assert_valid(object: &Value) {
    fn read<Kind: DeserializeOwned + Serialize + Validate>(object: &Value) -> Value {
        let typed: Kind = serde_json::from_value(object.clone()).unwrap();
        assert!(typed.validate().is_ok(), "{:?} in {object}", typed.validate().err());
        json!(typed)
    }
    let known = match object["kind"].as_str().unwrap() {
        "Account" => read::<Account>(object),
        "Adjustment" => read::<Adjustment>(object),
        "Partition" => read::<Partition>(object),
        "QOS" => read::<Qos>(object),
        _ => read::<Reservation>(object),
    };
    assert_eq!(known["spec"], object["spec"]);
}

#[test]
fn every_field_that_is_written_is_one_that_hpcq_has() {
    for site in [site(), crate::site()] {
        site.manifests.iter().for_each(|manifest| assert_valid(&manifest.object));
        Settings::from_yaml(&site.settings.to_string()).unwrap();
    }
}

#[test]
fn partitions_keep_their_prices_access_and_ways_to_share() {
    let site = site();

    let partitions = specs(&site, "Partition");
    let types = json!([{"type": "v100", "weight": 16.0}, {"type": "a100", "weight": 40.0}]);
    assert_eq!(partitions["gpu"]["billing"]["weights"], json!({"core": 1.0, "memoryGiB": 0.25, "gpuTypes": types}));
    assert_eq!(partitions["gpu"]["qos"], "part_gpu");
    assert_eq!(specs(&site, "QOS")["part-gpu"]["perUser"], json!({"gpus": 6, "gpusByType": {"a100": 2}}));
    assert_eq!(partitions["urgent"]["allowGroups"], json!(["user_a"]));
    assert_eq!(
        [&partitions["batch"]["preemptMode"], &partitions["gpu"]["preemptMode"]],
        [&json!("Suspend"), &json!(null)]
    );
    assert_eq!(partitions["shared"]["oversubscribe"], 2);
    assert_eq!(Vec::from_iter(site.nodes.iter().map(|group| &group.labels["hpcq.io/weight"])), ["1", "20", "30"]);
    assert_eq!(site.settings["licenses"], json!({"ansys": 4, "comsol@flex": 10, "matlab": 10}));
}

#[test]
fn a_gpu_of_a_type_also_pays_the_price_of_any_gpu() {
    let site = changed(&sources(), |text| text.replace("GRES/gpu:v100=16", "GRES/gpu=2")).unwrap();

    let weights = &specs(&site, "Partition")["gpu"]["billing"]["weights"];
    assert_eq!([&weights["gpu"], &weights["gpuTypes"][0]["weight"]], [2.0, 42.0]);
}

#[test]
fn accounts_keep_their_budgets_defaults_and_terms_for_one_partition() {
    let site = site();

    let budget = |mut amounts: Value| {
        (amounts["start"], amounts["renew"]) = ("2027-01-01".into(), "Quarterly".into());
        amounts
    };
    let grants = json!({"dbg": true, "long": true});
    assert_eq!(
        specs(&site, "Account"),
        json!({
            "science": {"shares": 60, "total": {"cpus": 150}, "budget": budget(json!({"coreHours": 100_000.0}))},
            "chem": {
                "parent": "science", "namespaces": ["user-a", "user-b"], "total": {"gpusByType": {"a100": 3}},
                "budget": budget(json!({"coreHours": 20_000.0, "gpuHours": 1000.0})),
                "users": [{"namespace": "user-a", "default": true, "defaultQos": "dbg", "qoses": grants}],
            },
            "physics": {
                "parent": "science", "namespaces": ["user-a", "user-b", "user-d"], "perUser": {"runningJobs": 50},
                "budget": budget(json!({"coreHours": 10_000.0})),
                "users": [
                    {"namespace": "user-a", "defaultQos": "dbg", "qoses": grants},
                    {"namespace": "user-d", "allowPartitions": ["batch", "gpu"]},
                    {"namespace": "user-b", "default": true},
                ],
                "userPartitions": [
                    {"namespace": "user-d", "partition": "batch", "maxTime": "04:00:00", "perUser": {"runningJobs": 2}},
                    {"namespace": "user-d", "partition": "gpu", "perUser": {"runningJobs": 1}},
                ],
            },
            "vision": {
                "shares": 40, "namespaces": ["user-c"], "defaultQos": "long", "qoses": {"long": true},
                "budget": budget(json!({"gpuHours": 2000.0})),
                "users": [{"namespace": "user-c", "budget": {"gpuHours": 500.0}}],
            },
        })
    );
    assert_eq!(json!(site.managers), json!({"chem": ["user-a"]}));
}

#[test]
fn reservations_keep_what_was_asked_for_and_not_the_nodes_that_slurm_chose() {
    let expected = json!({
        "course-1": {"slurmName": "course_1", "start": "2027-03-01T09:00:00Z", "end": "2027-03-01T12:00:00Z",
                     "nodeList": "c[01-02]", "accounts": ["physics"], "repeat": "Weekly", "magnetic": true},
        "maint": {"start": "2027-04-06T06:00:00Z", "end": "2027-04-06T18:00:00Z"},
        "nightly": {"start": "2027-05-01T20:00:00Z", "end": "2027-05-01T22:00:00Z", "nodeCount": 1, "partition": "gpu",
                    "users": ["user-c"], "repeat": "Daily"},
        "cores": {"start": "2027-02-01T08:00:00Z", "end": "2027-02-02T08:00:00Z", "coreCount": 16, "partition": "batch",
                  "users": ["user-a", "user-b"]},
    });
    for file in ["reservations.txt", "reservations-oneliner.txt"] {
        let site = changed(&Sources { reservations: Some(file.into()), ..sources() }, |text| text).unwrap();
        assert_eq!(specs(&site, "Reservation"), expected);
    }
}

/// Each Adjustment's name, with its core-seconds and GPU-minutes.
fn usage(site: &Site) -> Value {
    let whole = |hours: &Value, parts: f64| (hours.as_f64().unwrap_or(0.0) * parts).round() as u64;
    let used = |(name, spec): (&String, &Value)| {
        assert_eq!(spec["fairShareCoreHours"], *if spec["user"].is_null() { &Value::Null } else { &spec["coreHours"] });
        (name.replace("slurm-usage.", ""), json!([whole(&spec["coreHours"], 3600.0), whole(&spec["gpuHours"], 60.0)]))
    };
    specs(site, "Adjustment").as_object().unwrap().iter().map(used).collect()
}

#[test]
fn past_usage_is_counted_once_and_a_former_users_stays_with_the_account() {
    let former = changed(&sources(), |text| text.replace("physics|user_b|", "physics|gone|")).unwrap();

    assert_eq!(specs(&former, "Adjustment")["slurm-usage.physics"]["above"], json!(["science"]));
    let (a, c, d) = (json!([5511, 1]), json!([1700, 1]), json!([1440, 0]));
    assert_eq!(
        usage(&site()),
        json!({"chem.user-a": a, "physics.user-b": [2944, 0], "physics.user-d": d, "vision.user-c": c})
    );
    assert_eq!(
        usage(&former),
        json!({"chem.user-a": a, "physics": [2944, 0], "physics.user-d": d, "vision.user-c": c})
    );
}

#[test]
fn a_table_without_gpu_minutes_would_refill_a_budget_so_it_must_be_accepted() {
    let sources = Sources { usage: Some("sshare-columns.txt".into()), ..sources() };

    let error = changed(&sources, |text| text).unwrap_err().to_string();
    let site = changed(&Sources { accepted: vec!["grptresraw".into()], ..sources }, |text| text).unwrap();

    assert!(error.contains("what vision has spent in GrpTRESRaw is not carried over"), "{error}");
    assert_eq!(usage(&site)["physics.user-d"], json!([1440, 0]));
    assert!(site.notes.iter().any(|note| note.text.contains("what vision has spent")));
}

#[test]
fn a_file_that_is_cut_short_or_damaged_is_an_error() {
    for (from, to, message) in [
        ("|5511|", "|5,511|", "sshare.txt: line 5: \"5,511\" is not a whole number"),
        ("  vision|user_c||", "  vision|", "sshare.txt: line 14: the row has 3 cells"),
        ("  chem|||", "  gone|||", "sshare.txt: line 5: no file defines the account \"gone\""),
        ("RawUsage|", "Usage|", "sshare.txt lacks a header"),
        ("Users=user_c Groups=(null)", "", "reservations.txt: line 15: ReservationName=nightly: it has no Users"),
        ("Users=(null) Groups", "Users=user_a Groups", "a job in either would be admitted"),
        ("Flags=DAILY", "Flags=HOURLY", "HOURLY in Flags is not carried over"),
        ("Total=4", "Total=four", "licenses.txt: line 2: Total=four: write a whole number"),
    ] {
        let error = changed(&sources(), |text| text.replace(from, to)).expect_err(message).to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_reservation_does_not_repeat_in_a_zone_that_has_no_name() {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();

    let error = changed(&Sources { now: sources().now.with_time_zone(zone), ..sources() }, |text| text).unwrap_err();

    assert!(error.to_string().ends_with("as in TZ=Europe/Rome"), "{error}");
}
