//! `sacctmgr` and `scontrol`, on the objects of the imported centre.

use std::collections::BTreeMap;

use hpcq_slurm::edit::{Edit, Kind, Objects, Outcome};
use hpcq_slurm::options::Error;
use hpcq_slurm::query::{Given, sacctmgr, scontrol};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::centre::{self, assert_valid, recorded};

#[derive(Clone)]
struct Cluster(Objects);

impl Cluster {
    fn new() -> Self {
        let kinds = [Kind::Qos, Kind::Account, Kind::Partition, Kind::Reservation];
        let with_kind =
            |object: Value| Some((kinds.into_iter().find(|kind| object["kind"] == kind.to_string())?, object));
        let policy = centre::site().manifests.into_iter().filter_map(|manifest| with_kind(manifest.object));
        let node = |name| json!({"metadata": {"name": format!("{name}.example.org"), "labels": {"kubernetes.io/hostname": name}}});
        let user = |letter| json!({"metadata": {"name": format!("user-{letter}"), "annotations": {"hpcq.io/login": format!("user_{letter}")}}});
        let nodes = ["c01", "c02", "c03", "g01", "g02"].map(|name| (Kind::Node, node(name)));
        let users = ['a', 'b', 'c', 'd', 'e'].map(|letter| (Kind::Namespace, user(letter)));
        Self(Objects::live(centre::sources().now, policy.chain(nodes).chain(users)))
    }

    fn try_run(&mut self, line: &str) -> Result<Outcome, Error> {
        let quoted = line.split('"').enumerate().map(|(place, part)| part.replace(' ', ["\n", " "][place % 2]));
        let words: Vec<_> = quoted.collect::<String>().lines().map(String::from).collect();
        let given = |syntax| Given::parse(syntax, &words[1..], &BTreeMap::new(), &mut Vec::new());
        let edit = match words[0].as_str() {
            "sacctmgr" => Edit::of_sacctmgr(&given(&sacctmgr::SYNTAX)?)?,
            _ => Edit::of_scontrol(&given(&scontrol::SYNTAX)?)?,
        };
        let outcome = edit.ok_or_else(|| Error::new("not an edit", ""))?.apply(&self.0, "lab")?;
        for write in &outcome.writes {
            match &write.after {
                Value::Null => self.0.forget(write.kind, &write.name),
                object => self.0.insert(write.kind, object.clone()),
            }
        }
        Ok(outcome)
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> Outcome {
        let outcome = self.try_run(line).unwrap();
        assert!(!outcome.writes.is_empty(), "{line}: {}", outcome.answer);
        outcome.writes.iter().filter(|write| write.after["kind"].is_string()).for_each(|it| assert_valid(&it.after));
        outcome
    }

    fn spec(&self, kind: Kind, name: &str) -> &Value {
        &self.0.get(kind, name)["spec"]
    }
}

/// The commands that hpcq answers in other words, or with another exit code, each with a part of its answer.
const DIFFERENCES: &[(&str, i32, &str)] = &[
    ("add account x Parent=nope", 1, "there is no Account nope"),
    ("add account x Cluster=other", 1, "No cluster 'other' known"),
    ("add account x MaxJobs=abc", 1, "MaxJobs=abc: write a whole number"),
    ("add account x QOS=nope", 1, "You gave a bad qos 'nope'"),
    ("add user user_e Account=nope", 1, "No account nope on cluster lab"),
    ("set Parent=chem", 1, "is science or a child of it"),
    ("GrpTRESMins+=cpu=100", 1, "Invalid operator '+='"),
    ("MaxJobs+=1", 1, "Invalid operator '+='"),
    ("RawUsage=0", 1, "cannot honour RawUsage=0"),
    ("set QOS-=long", 1, "no access to its default QOS"),
    ("set DefaultQOS=dbg", 1, "no access to its default QOS"),
    ("DefaultAccount=vision", 1, "aren't associated with new default account 'vision'"),
    ("AdminLevel=Operator", 1, "cannot honour AdminLevel=Operator"),
    (" coordinator ", 1, "rbac.accountManagers"),
    (" resource ", 1, "settings.licenses"),
    ("Preempt=nope", 1, "there is no QOS nope"),
    ("MaxWall=0", 1, "cannot honour MaxWall=0"),
    ("AvailableFeatures=a,b", 0, ""),
    ("Reason=only", 1, "only a drained node has one"),
    ("update node c01", 0, ""),
    ("create partition PartitionName=p2", 0, ""),
    ("delete partition p2", 0, ""),
    ("p1 QOS=nope", 1, "there is no QOS nope"),
    ("StartTime=2027-06-20T08:00", 0, "Reservation created: user_a_1"),
    ("Duration=60 Nodes=c01", 1, "Either Users or Accounts must be specified."),
    ("r1 Accounts=physics", 1, "a job in either would be admitted"),
    ("delete NodeName=c01", 1, "kubectl delete node"),
];

#[test]
fn each_recorded_command_ends_and_answers_as_in_slurm_or_is_a_known_difference() {
    let (mut cluster, mut wrong) = (Cluster::new(), Vec::new());
    for case in recorded("edits.txt").unwrap().lines().skip(1) {
        let [line, code, answer] = Vec::from_iter(case.split('|').map(str::trim))[..] else { panic!("{case}") };
        let (got_code, got) = match cluster.try_run(line) {
            Ok(outcome) => (i32::from(outcome.writes.is_empty()), outcome.answer),
            Err(error) => (1, error.to_string()),
        };
        let first_line =
            |text: &str| text.lines().next().unwrap_or("").replace("scontrol: ", "").replace("error: ", "");
        let is_right = match DIFFERENCES.iter().find(|(part, ..)| line.contains(part)) {
            Some((_, code, part)) => got_code == *code && got.contains(part),
            None if answer.contains("Watts") => got_code == 1 && got.contains("must be specified"),
            None => got_code.to_string() == code && first_line(&got).trim() == first_line(answer),
        };
        wrong.extend((!is_right).then(|| format!("{case}\n  got {got_code}: {got}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_command_sets_the_fields_that_the_same_keys_do_in_an_import() {
    let mut cluster = Cluster::new();
    let imported = cluster.spec(Kind::Account, "physics").clone();

    cluster.run("sacctmgr add account copy parent=Science maxjobs=50");
    cluster.run("sacctmgr add user user_d account=copy part=batch MaxJobs=2 MaxWall=4:00:00");
    cluster.run("sacctmgr add user user_d account=copy part=gpu MaxJobs=1");

    let copy = cluster.spec(Kind::Account, "copy");
    for field in ["parent", "perUser", "userPartitions"] {
        assert_eq!(copy[field], imported[field]);
    }
    assert_eq!(copy["users"], json!([{"namespace": "user-d", "allowPartitions": ["batch", "gpu"]}]));
    let kept = json!({"namespace": "user-d", "default": true, "allowPartitions": ["batch", "gpu"]});
    assert_eq!(cluster.spec(Kind::Account, "physics")["users"][1], kept);
}

#[test]
fn a_patch_has_only_what_changed_and_minus_one_clears_a_limit() {
    let mut cluster = Cluster::new();

    let outcome =
        cluster.run("sacctmgr modify account set GrpTRES=gres/gpu:a100=-1 GrpTRESMins=gres/gpu+=600 where name=chem");

    let spec = json!({"total": null, "budget": {"gpuHours": 1010.0}});
    assert_eq!(outcome.writes[0].patch(), json!({"metadata": {"resourceVersion": null}, "spec": spec}));
}

#[test]
fn a_qos_is_granted_to_one_association_and_taken_from_another() {
    let mut cluster = Cluster::new();

    cluster.run("sacctmgr add qos hi_pri Priority=10 Flags=OverPartQOS");
    cluster.run("sacctmgr modify account science set QOS+=hi_pri");
    cluster.run("sacctmgr modify user user_b where account=chem set QOS=dbg");

    assert_eq!(cluster.spec(Kind::Qos, "hi-pri")["allowAccounts"], json!([]));
    assert_eq!(cluster.spec(Kind::Account, "science")["qoses"], json!({"hi_pri": true}));
    let qoses = json!({"dbg": true, "hi_pri": false, "normal": false});
    assert_eq!(
        cluster.spec(Kind::Account, "chem")["users"][1],
        json!({"namespace": "user-b", "qoses": qoses, "defaultQos": "dbg"})
    );

    cluster.run("sacctmgr delete qos hi_pri");
    assert_eq!(cluster.spec(Kind::Account, "science")["qoses"], Value::Null);
}

#[test]
fn a_first_grant_does_not_become_the_default() {
    let mut cluster = Cluster::new();
    cluster.0.forget(Kind::Qos, "normal");

    cluster.run("sacctmgr modify account chem set QOS+=long");

    assert_eq!(cluster.spec(Kind::Account, "chem")["defaultQos"], Value::Null);
}

#[test]
fn a_user_has_one_default_account() {
    let mut cluster = Cluster::new();

    cluster.run("sacctmgr modify user user_b set DefaultAccount=chem");

    let entry = |account| {
        cluster.spec(Kind::Account, account)["users"].as_array().unwrap().iter().find(|it| it["namespace"] == "user-b")
    };
    assert_eq!([entry("chem"), entry("physics")], [Some(&json!({"namespace": "user-b", "default": true})), None]);
}

#[test]
fn a_user_who_loses_their_last_partition_leaves_the_account() {
    let mut cluster = Cluster::new();

    cluster.run("sacctmgr delete user user_d partition=gpu");
    assert_eq!(cluster.spec(Kind::Account, "physics")["users"][1]["allowPartitions"], json!(["batch"]));
    cluster.run("sacctmgr delete user user_d partition=batch");

    let physics = cluster.spec(Kind::Account, "physics");
    assert_eq!([&physics["namespaces"], &physics["userPartitions"]], [&json!(["user-a", "user-b"]), &Value::Null]);
}

#[test]
fn a_key_that_cannot_be_honoured_is_named_and_stops_the_whole_command() {
    let mut cluster = Cluster::new();
    for (line, named) in [
        ("sacctmgr modify account chem set MaxJobs=3 GrpWall=60", "GrpWall=60"),
        ("sacctmgr modify qos long set MaxTRESPU=cpu=4,license/matlab=1", "license/matlab=1 in MaxTRESPU"),
        ("sacctmgr add user user_e account=chem Fairshare=parent", "Fairshare=parent"),
        ("scontrol update PartitionName=gpu State=DOWN Hidden=YES", "Hidden=YES"),
        ("scontrol update ReservationName=maint Users=-user_a", "-user_a in Users"),
        ("scontrol update ReservationName=maint Flags=REPLACE_DOWN", "REPLACE_DOWN in Flags"),
        ("scontrol update ReservationName=maint Flags=TIME_FLOAT", "TIME_FLOAT in Flags"),
    ] {
        assert_eq!(cluster.try_run(line).unwrap_err().headline, format!("error: hpcq cannot honour {named}"));
    }
}

#[test]
fn a_partition_gains_and_loses_nodes_and_takes_over_as_the_default() {
    let mut cluster = Cluster::new();

    cluster.run("scontrol create PartitionName=new_one MaxTime=60");
    assert_eq!(
        cluster.spec(Kind::Partition, "new-one")["nodeSelector"],
        json!({"matchLabels": {"partition.hpcq.io/new-one": "true"}})
    );
    cluster.run("scontrol update PartitionName=new_one Nodes+=c[01-03] Nodes-=c02 Default=YES");

    let new = cluster.spec(Kind::Partition, "new-one");
    assert_eq!(new["nodeSelector"]["matchExpressions"][0]["values"], json!(["c01", "c03"]));
    assert_eq!([&new["default"], &cluster.spec(Kind::Partition, "batch")["default"]], [&json!(true), &Value::Null]);
}

#[test]
fn a_node_is_drained_and_labelled_by_its_short_name() {
    let mut cluster = Cluster::new();

    let drained = cluster.run("scontrol update nodename=c01 state=drain reason=\"bad fan\" Weight=5 Features=ib");
    let resumed = cluster.run("scontrol update NodeName=c01 State=RESUME");

    let labels = json!({"feature.hpcq.io/ib": "true", "hpcq.io/weight": "5"});
    let metadata = json!({"annotations": {"hpcq.io/drain": "bad fan"}, "labels": labels, "resourceVersion": null});
    assert_eq!(drained.writes[0].patch()["metadata"], metadata);
    assert_eq!(resumed.writes[0].after["metadata"]["annotations"]["hpcq.io/drain"], Value::Null);
}

#[test]
fn a_reservation_is_made_longer_and_shared_with_another_user() {
    let mut cluster = Cluster::new();

    cluster.run(
        "scontrol create res StartTime=now+1hour Duration=60 Users=user_a NodeCnt=2 PartitionName=batch Flags=DAILY",
    );
    cluster.run("scontrol update ReservationName=user_a_1 Duration+=30 Users+=user_b Flags-=DAILY");

    assert_eq!(
        *cluster.spec(Kind::Reservation, "user-a-1"),
        json!({"slurmName": "user_a_1", "start": "2027-02-10T09:00:00Z", "duration": "01:30:00", "nodeCount": 2,
               "partition": "batch", "users": ["user-a", "user-b"]})
    );
}

#[test]
fn no_damage_to_a_command_makes_it_panic() {
    let (cluster, cases) = (Cluster::new(), recorded("edits.txt").unwrap());
    let lines: Vec<_> = cases.lines().skip(1).map(|case| case.split(" |").next().unwrap().to_owned()).collect();
    let config =
        ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let noise = "([-+=:,.' \\[\\]]|0|-1|[0-9]{9,21}|é){0,3}";

    proptest!(config, |(line in prop::sample::select(lines), place: prop::sample::Index, cut in 0..9_usize, noise in noise)| {
        let start = 9 + place.index(line.len() - 9);
        let damaged = format!("{}{noise}{}", &line[..start], &line[line.len().min(start + cut)..]);
        if let Err(error) = cluster.clone().try_run(&damaged) {
            prop_assert!(!error.headline.is_empty());
        }
    });
}
