//! A configuration that uses most of what can be carried over. The CLI's tests check that the result is valid.

mod centre;
mod edits;
mod scale;

use std::path::Path;

use hpcq_slurm::import::{Error, Site, Sources, import};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const FILES: [(&str, &str); 6] = [
    ("slurm.conf", include_str!("slurm.conf")),
    (
        "centre-nodes.conf",
        "NodeName=DEFAULT Sockets=2 CoresPerSocket=16 ThreadsPerCore=4 RealMemory=246000\n\
         NodeName=c[01-02] Gres=bandwidth:lustre:no_consume:4G CoreSpecCount=2\n\
         NodeName=g01 NodeHostname=gpu-1 Features=ib,nvlink Gres=gpu:4\n\
         NodeSet=fast Feature=nvlink\n\
         DownNodes=c02 Reason=\"bad fan\"\n",
    ),
    ("gres.conf", "Name=gpu Type=v100 File=/dev/nvidia[0-3]\n"),
    ("topology.conf", "SwitchName=s0 Nodes=c[01-02]\nSwitchName=s1 Nodes=g01\nSwitchName=top Switches=s[0-1]\n"),
    (
        "dump",
        "Cluster - 'centre':Fairshare=1:QOS='normal':MaxJobs=50\n\
         Parent - 'root'\n\
         User - 'root':DefaultAccount='root':AdminLevel='Administrator':Fairshare=1\n\
         Account - 'chem':Description='a:b':Fairshare=40:GrpTRESMins=billing=60000:GrpTRES=gres/gpu:v100=1,mem=62.50G\n\
         Account - 'physics':MaxWallDurationPerJob=120\n\
         Parent - 'physics'\n\
         Account - 'theory':Fairshare=1\n\
         User - 'user_a':DefaultAccount='chem':Fairshare=2:MaxJobs=4\n\
         Parent - 'chem'\n\
         User - 'user_a':DefaultAccount='chem':QOS='+dbg'\n",
    ),
    (
        "qoses",
        "Name|Priority|GraceTime|Flags|UsageFactor|MaxTRES|MaxWall|MaxJobsPU|GrpTRES|GrpTRESMins|GrpTRESRunMins|GrpJobs|\
         GrpSubmit|GrpWall|MaxTRESPerNode|MaxTRESMins|MaxTRESPU|MaxSubmitPU|MaxTRESPA|MaxJobsPA|MaxSubmitPA|MinTRES\n\
         normal|0|00:00:00||1.000000|||||||||||||||||\n\
         dbg|45|00:00:00|PartitionTimeLimit|0.500000|node=2|02:00:00|3||||||||||||||\n",
    ),
];

/// `change` is given each file's name and text.
fn imported(change: impl Fn(&str, &str) -> String) -> Result<Site, Error> {
    let sources = Sources {
        slurm_conf: "slurm.conf".into(),
        gres_conf: Some("gres.conf".into()),
        topology_conf: Some("topology.conf".into()),
        accounting: vec!["dump".into(), "qoses".into()],
        image: Some("example.org/base:1".to_owned()),
        by_label: true,
        ..Sources::default()
    };
    let find = |path: &Path| FILES.iter().find(|(name, _)| path == *name).map(|(name, text)| change(name, text));
    import(&sources, &|path| find(path).ok_or_else(|| "no such file".to_owned()))
}

fn site() -> Site {
    imported(|_, text| text.to_owned()).unwrap()
}

fn objects(site: Site) -> Vec<Value> {
    site.manifests.into_iter().map(|manifest| manifest.object).collect()
}

fn spec(kind: &str, name: &str) -> Value {
    let mut objects = site().manifests.into_iter().map(|manifest| manifest.object);
    objects.find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()["spec"].take()
}

#[test]
fn a_partition_has_the_clusters_terms_under_its_own() {
    assert_eq!(
        spec("Partition", "owners"),
        json!({
            "nodeSelector": {"matchLabels": {"partition.hpcq.io/owners": "true"}},
            "allocationUnit": "Core", "allocateMemory": true, "priorityTier": 10, "allowAccounts": ["chem"],
            "defaults": {"time": "UNLIMITED", "memory": "8Gi", "requeue": false, "image": "example.org/base:1",
                         "qos": "normal"},
            "prolog": {"image": "example.org/base:1", "hostAccess": true, "script":
                "exec chroot /host /bin/sh -ec 'for program in /etc/slurm/prolog; do \"$program\"; done'"},
            "billing": {"mode": "WeightedMax", "weights": {"core": 1.0, "memoryGiB": 0.125, "gpu": 8.0}},
        })
    );
    let main = spec("Partition", "usr-prod");
    let fields = ["slurmName", "preemptMode", "graceTime", "qos", "perJob", "allowAccounts", "genericResources"];
    assert_eq!(
        json!(fields.map(|field| &main[field])),
        json!(["usr_prod", "Requeue", "120s", "dbg", {"nodes": 16}, ["chem"],
               [{"name": "bandwidth", "consumed": false}]])
    );
}

#[test]
fn a_restriction_that_is_lost_closes_the_partition() {
    let site = imported(|_, text| text.replace("AllowGroups=staff", "ReqResv=YES")).unwrap();

    assert_eq!(objects(site)[2]["spec"]["allowUsers"], json!([]));
    assert_eq!(spec("Partition", "staff")["allowGroups"], json!(["staff"]));
}

#[test]
fn the_clusters_limits_go_to_a_root_account_and_a_qos_is_granted_as_it_was() {
    assert_eq!(spec("Account", "root"), json!({"perUser": {"runningJobs": 50}}));
    assert_eq!(
        spec("Account", "chem"),
        json!({"parent": "root", "namespaces": ["user-a"], "shares": 40, "budget": {"coreHours": 1000.0},
               "total": {"memory": "64000Mi", "gpusByType": {"v100": 1}},
               "users": [{"namespace": "user-a", "default": true, "qoses": {"dbg": true}}]})
    );
    assert_eq!(spec("Account", "theory"), json!({"parent": "physics"}));
    assert_eq!(
        spec("Account", "physics")["users"],
        json!([{"namespace": "user-a", "shares": 2, "perUser": {"runningJobs": 4}}])
    );
    assert_eq!(
        spec("QOS", "dbg"),
        json!({"priority": 45, "liftsPartitionTime": true, "usageFactor": 0.5, "perJob": {"nodes": 2},
               "maxTime": "02:00:00", "perUser": {"runningJobs": 3}, "allowAccounts": []})
    );
}

#[test]
fn the_only_qos_of_the_cluster_is_everybodys_default() {
    let all = objects(imported(|_, text| text.replace("QOS='normal'", "QOS='dbg'")).unwrap());

    let spec = |name: &str| &all.iter().find(|object| object["metadata"]["name"] == name).unwrap()["spec"];
    assert_eq!([&spec("root")["defaultQos"], &spec("normal")["allowAccounts"]], [&json!("dbg"), &json!([])]);
}

#[test]
fn nodes_that_differ_in_threads_are_priced_by_the_thread() {
    let mixed = imported(|_, text| text.replace("NodeName=g01", "NodeName=g01 ThreadsPerCore=1")).unwrap();

    assert_eq!(objects(mixed)[0]["spec"]["billing"]["weights"], json!({"cpu": 1.0}));
    assert_eq!(spec("Partition", "usr-prod")["billing"]["weights"], json!({"core": 4.0}));
}

#[test]
fn what_would_make_a_job_cheaper_or_less_limited_is_an_error() {
    for (file, line, subject, key) in [
        ("slurm.conf", "MaxMemPerCPU=4000", "MaxMemPerCPU=4000", "MaxMemPerCPU"),
        ("slurm.conf", "JobSubmitPlugins=lua", "JobSubmitPlugins=lua", "JobSubmitPlugins"),
        ("slurm.conf", "PartitionName=x MaxCPUsPerNode=8", "MaxCPUsPerNode=8", "MaxCPUsPerNode"),
        ("slurm.conf", "PartitionName=x MaxMemPerNode=8000", "MaxMemPerNode=8000", "MaxMemPerNode"),
        ("slurm.conf", "PartitionName=x NewLimit=3", "NewLimit=3", "NewLimit"),
        ("slurm.conf", "PartitionName=x QOS=gone", "QOS=gone", "QOS"),
        ("slurm.conf", "PartitionName=x TRESBillingWeights=Node=8", "Node=8 in", "TRESBillingWeights"),
        ("slurm.conf", "NodeName=x Gres=gpu:k80:1,gpu:a100:1", "Gres=gpu:k80:1,gpu:a100:1", "Gres"),
        ("dump", "add account x GrpWall=60", "GrpWall=60", "GrpWall"),
        ("dump", "add account x MaxWall=0", "MaxWall=0", "MaxWall"),
        ("dump", "add account x GrpTRES=license/matlab=2", "license/matlab=2 in GrpTRES", "GrpTRES"),
        ("dump", "add account x GrpTRESMins=gres/gpu:a100=60", "gres/gpu:a100=60 in GrpTRESMins", "GrpTRESMins"),
        // A CPU costs a quarter in one partition.
        ("dump", "add account x GrpTRESMins=cpu=60", "cpu=60 in GrpTRESMins", "GrpTRESMins"),
        ("dump", "add account x QOS=unknown", "QOS=unknown", "QOS"),
        ("dump", "add qos x GrpTRESMins=cpu=60", "GrpTRESMins=cpu=60", "GrpTRESMins"),
        ("dump", "add qos x Flags=RequiresReservation", "RequiresReservation in Flags", "Flags"),
        ("dump", "add qos x Flags=PartitionMinNodes", "Flags=PartitionMinNodes", "Flags"),
    ] {
        let error = imported(|name, text| format!("{text}{}", if name == file { line } else { "" }));
        let error = error.expect_err(line).to_string();
        let is_named = error.contains(&format!("\n  {file}: line ")) && error.contains(subject);
        assert!(is_named && error.ends_with(&format!("--accept {key}")), "{error}");
    }
}

#[test]
fn a_users_own_limit_on_jobs_does_not_lift_the_one_that_they_inherit() {
    let site = imported(|_, text| text.replace("Fairshare=2:MaxJobs=4", "GrpJobs=80")).unwrap();

    let physics = objects(site).into_iter().find(|object| object["metadata"]["name"] == "physics").unwrap();
    assert_eq!(physics["spec"]["users"][0]["perUser"], json!({"runningJobs": 50}));
}

#[test]
fn nodes_get_labels_and_the_chart_gets_settings() {
    let site = site();
    let [_, drained, gpu] = site.nodes.as_slice() else { panic!("{:?}", site.nodes) };
    assert_eq!(drained.drain.as_deref(), Some("bad fan"));
    assert_eq!(
        [&drained.labels["gres.hpcq.io/bandwidth.lustre"], &drained.labels["hpcq.io/system-cores"]],
        ["4G", "2"]
    );
    assert_eq!(gpu.names, ["gpu-1"]);
    assert_eq!(
        json!(gpu.labels),
        json!({"feature.hpcq.io/ib": "true", "feature.hpcq.io/nvlink": "true", "hpcq.io/gpu-type": "v100",
               "partition.hpcq.io/owners": "true", "partition.hpcq.io/usr-prod": "true",
               "topology.hpcq.io/level-0": "s1", "topology.hpcq.io/level-1": "top"})
    );
    assert_eq!(
        site.settings,
        json!({"clusterName": "centre", "jobs": {"killGrace": "45s"}, "scheduling": {
            "order": "Priority", "halfLife": "1209600s",
            "weights": {"age": 0, "size": 0, "partition": 0, "qos": 0, "fairShare": 10000, "quota": 0},
            "topologyLabels": ["topology.hpcq.io/level-1", "topology.hpcq.io/level-0"]}})
    );
}

#[test]
fn what_is_not_carried_over_is_noted_with_its_line() {
    let site = imported(|_, text| text.replace("KillWait=45", "MailProg=/bin/smail").replace("State=UP", "LLN=YES"));
    let notes: Vec<_> = site.unwrap().notes.iter().map(ToString::to_string).collect();
    for expected in [
        "slurm.conf: line 3: Prolog=/etc/slurm/prolog runs as root from each node's own files",
        "slurm.conf: line 8: MailProg=/bin/smail is not carried over: see the settings under mail",
        "slurm.conf: line 17: LLN=YES is not carried over",
        "whose work Kubernetes does: SlurmctldHost",
        "user user_a is the namespace user-a",
    ] {
        assert!(notes.iter().any(|note| note.contains(expected)), "{expected}: {notes:#?}");
    }
}

#[test]
fn line_ends_letter_case_and_spacing_change_nothing() {
    let result = |site: Site| {
        (site.manifests.into_iter().map(|manifest| manifest.object).collect::<Vec<_>>(), site.settings, site.nodes)
    };
    let changes: [fn(&str) -> String; 6] = [
        |text| format!("\u{feff}{}", text.replace('\n', " \r\n")),
        |text| text.replace('\n', "\r"),
        |text| text.replace(' ', "\u{a0}\t").replace("bad\u{a0}\tfan", "bad fan"),
        |text| text.replace("Name=", "NAME = ").replace("Nodes=", "nodes =").replace("Include", "include"),
        |text| text.replace("ib,nvlink", "ib, nvlink").replace("1-0", "1\u{2013}0"),
        |text| text.replace("YES", "yes").replace("REQUEUE", "requeue").replace("CR_Core_Memory", "cr_core_memory"),
    ];
    for change in changes {
        assert_eq!(result(imported(|_, text| change(text)).unwrap()), result(site()));
    }
}

#[test]
fn a_hash_in_a_description_hides_no_limit() {
    let changed =
        imported(|_, text| text.replace("'a:b'", "'room #4'").replace("Fairshare=1\n", "Fairshare=1 # it's so\n"));

    let chem = objects(changed.unwrap()).into_iter().find(|object| object["metadata"]["name"] == "chem").unwrap();
    assert_eq!(chem["metadata"]["annotations"]["hpcq.io/description"], "room #4");
    assert_eq!(chem["spec"], spec("Account", "chem"));
}

#[test]
fn the_table_of_qoses_may_have_its_columns_in_any_order_and_spacing() {
    let reversed = |line: &str| Vec::from_iter(line.rsplit('|')).join(" | ").replace("MaxWall", "Max Wall") + "\n|||\n";
    let changed =
        imported(|name, text| if name == "qoses" { text.lines().map(reversed).collect() } else { text.into() });

    assert_eq!(objects(changed.unwrap()), objects(site()));
}

#[test]
fn an_export_that_failed_is_not_taken_for_a_site_with_no_limits() {
    for (file, left) in [("dump", ""), ("qoses", "Name|Priority\n")] {
        let error = imported(|name, text| if name == file { left } else { text }.into()).unwrap_err();
        assert_eq!(error.to_string(), format!("{file} has no accounts or QOSes; export it again"));
    }
    let site = imported(|name, text| if name == "topology.conf" { "" } else { text }.into()).unwrap();
    assert!(site.notes.iter().any(|note| note.text.starts_with("topology.conf has no switches")));
}

#[test]
fn limits_that_an_export_left_out_or_that_nodes_would_lose_are_errors() {
    let two_columns: fn(&str) -> String =
        |text| text.lines().map(|line| Vec::from_iter(line.split('|').take(2)).join("|") + "\n").collect();
    type Change = fn(&str) -> String;
    let cases: [(&str, Change, &str); 4] = [
        ("qoses", |text| text.replace("normal|", "other|"), "--accept QOS"),
        ("qoses", two_columns, "--accept Columns"),
        ("centre-nodes.conf", |text| text.replace("CoreSpecCount", "MemSpecLimit"), "--accept MemSpecLimit"),
        ("centre-nodes.conf", |text| text.replace("CoreSpecCount", "CpuSpecList"), "--accept CpuSpecList"),
    ];
    for (file, change, ending) in cases {
        let error = imported(|name, text| if name == file { change(text) } else { text.into() }).unwrap_err();

        assert!(error.to_string().ends_with(ending), "{error}");
    }
}

#[test]
fn a_bad_line_is_named() {
    for (file, line, message) in [
        ("slurm.conf", "Include slurm.conf", "slurm.conf: line 22: slurm.conf includes itself"),
        ("slurm.conf", "Include gone.conf", "line 22: cannot read gone.conf: no such file"),
        ("slurm.conf", "PartitionName=x Nodes=c09", "line 22: Nodes=c09: no NodeName or NodeSet line has c09"),
        ("slurm.conf", "PartitionName=x MaxTime=soon", "line 22: MaxTime=soon: \"soon\" is not a time"),
        ("slurm.conf", "NodeName=n[1-99999999]", "more than 65536 names"),
        ("slurm.conf", "NodeName=c01", "c01 is defined twice"),
        ("slurm.conf", "the end", "\"the end\" is not Key=value"),
        ("topology.conf", "SwitchName=s0 Switches=top", "form a loop"),
        ("dump", "add account x Parent=x", "dump: line 11: the parents of x form a loop"),
        ("dump", "add user u Account=gone", "which no line defines"),
        ("dump", "Account - 'x':Description='cut sho", "line 11: the line lacks a closing quote"),
        ("qoses", "long|5", "line 4: the row has 2 cells, and the header 22"),
    ] {
        let error = imported(|name, text| format!("{text}{}", if name == file { line } else { "" })).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_damage_gives_a_site_or_a_short_error(
        file in 0..FILES.len(),
        place in any::<prop::sample::Index>(),
        cut in 0..12_usize,
        noise in "([-=:,|#'\"\\\\\\[\\] \n]|0|[0-9]{9,21}|é|\\PC){0,3}",
    ) {
        let (damaged, text) = FILES[file];
        let start = place.index(text.len());
        let text = format!("{}{noise}{}", &text[..start], &text[text.len().min(start + cut)..]);
        match imported(|name, whole| if name == damaged { text.clone() } else { whole.to_owned() }) {
            Ok(site) => prop_assert!(site.manifests.iter().all(|manifest| manifest.object["spec"].is_object())),
            Err(error) => prop_assert!(error.to_string().lines().count() == 1 || error.to_string().contains("--accept")),
        }
    }
}
