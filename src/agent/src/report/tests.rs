use serde_json::json;

use super::*;
use crate::kubelet::View;
use crate::plugin::Choice;
use crate::runtime::{Confinement, Runtime};
use crate::survey::Survey;
use crate::testing::{Machine, devices, kubelet};

/// With UUIDs `GPU-a` to `GPU-d`, and nothing to warn of.
fn survey(machine: &Machine) -> Survey {
    let mut survey = machine.survey();
    survey.topology.warnings.clear();
    survey.cards.iter_mut().zip('a'..).for_each(|(card, letter)| card.uuid = Some(format!("GPU-{letter}")));
    survey
}

fn report(survey: &Survey, kubelet: &View, choice: Choice) -> NodeReportSpec {
    describe(&Facts { survey, kubelet, runtime: &Runtime::default(), choice, shares: 2 })
}

fn hold(kubelet: &mut View, pod: &str, held: &[(&str, &str)]) {
    kubelet
        .resources
        .pods
        .insert(("chem".into(), pod.into()), Holding { devices: devices(held), ..Holding::default() });
}

#[test]
fn a_vendors_whole_gpus_replicas_and_mig_instances_are_traced_to_their_gpus() {
    let (mut survey, mut kubelet) = (survey(&Machine::with_gpus()), kubelet("static", "best-effort", &[]));
    survey.cards[3].mig = Some(vec!["MIG-a".into(), "MIG-b".into()]);
    kubelet.resources.offered = devices(&[
        ("nvidia.com/gpu", "GPU-a"),
        ("nvidia.com/gpu.shared", "GPU-c::0 GPU-c::1"),
        ("nvidia.com/mig-1g.5gb", "MIG-a MIG-b"),
        ("rdma/hca", "0 1"),
    ]);
    hold(&mut kubelet, "sick", &[("nvidia.com/gpu", "GPU-b"), ("rdma/hca", "0")]);
    hold(&mut kubelet, "small", &[("nvidia.com/gpu.shared", "GPU-c::1"), ("nvidia.com/mig-1g.5gb", "MIG-b")]);

    let report = report(&survey, &kubelet, Choice::Unwanted);

    let gpus: Vec<_> = report.gpus.iter().map(|gpu| json!([gpu.healthy, gpu.device_id, gpu.parts])).collect();
    let expected = json!([
        [true, "GPU-a", {}],
        [false, "GPU-b", {}],
        [true, null, {"nvidia.com/gpu.shared": ["GPU-c::0", "GPU-c::1"]}],
        [true, null, {"nvidia.com/mig-1g.5gb": ["MIG-a", "MIG-b"]}],
    ]);
    assert_eq!(json!(gpus), expected);
    assert_eq!(report.pods.iter().map(|pod| pod.gpus.as_deref().unwrap()).collect::<Vec<_>>(), ["1", "2-3"]);
    assert_eq!((report.counts.healthy_gpus, report.warnings), (3, vec![]));
}

#[test]
fn other_plugins_names_for_a_gpu_are_understood() {
    let machine = Machine::with_gpus();
    machine.device("0005:04:00.0", "0x120000", "0x1002", 0);
    machine.device("0006:04:00.0", "0x038000", "0x8086", 0);
    machine.write("sys/bus/pci/devices/0006:04:00.0/drm/card1/dev", "");
    let survey = machine.survey();

    for (resource, id, index) in [
        ("nvidia.com/gpu", "2", Some(2)),
        ("nvidia.com/mig-1g.5gb", "1:0", Some(1)),
        ("nvidia.com/gpu", "nvidia3/gi1", Some(3)),
        ("amd.com/gpu", "0005:04:00.0", Some(4)),
        ("gpu.intel.com/i915", "card1-0", Some(5)),
        ("amd.com/gpu", "0000:09:00.0", None),
        ("nvidia.com/gpu", "4", None),
        ("example.org/licence", "0", None),
    ] {
        assert_eq!(gpus::owner(&survey, resource, id), index, "{resource} {id}");
    }
}

#[test]
fn under_its_own_plugin_a_gpu_is_healthy_once_the_kubelet_has_it() {
    let (survey, mut kubelet) = (survey(&Machine::with_gpus()), kubelet("none", "none", &[]));
    kubelet.resources.offered = devices(&[("hpcq.io/gpu-1", "0002:04:00.0")]);
    hold(&mut kubelet, "sharer", &[("hpcq.io/gpu-1-share", "0002:04:00.0::1")]);

    let served = report(&survey, &kubelet, Choice::Serves);

    assert_eq!(served.gpus.iter().map(|gpu| gpu.healthy).collect::<Vec<_>>(), [false, true, false, false]);
    let gpu = &served.gpus[1];
    let resources = json!([gpu.resource, gpu.exact_resource, gpu.share_resource, gpu.shares]);
    assert_eq!(resources, json!(["nvidia.com/gpu", "hpcq.io/gpu-1", "hpcq.io/gpu-1-share", 2]));
    assert_eq!(served.pods[0].gpus.as_deref(), Some("1"));

    kubelet.resources.offered = devices(&[("nvidia.com/gpu", "GPU-a GPU-b")]);
    let yielded = report(&survey, &kubelet, Choice::Yields);

    assert!(yielded.gpus[0].healthy && yielded.gpus[0].exact_resource.is_none());
    assert_eq!(yielded.gpus[1].problem.as_deref(), Some("a pod still has it from hpcq's device plugin"));
    assert!(yielded.warnings[0].starts_with("a vendor's device plugin has the GPUs"), "{:?}", yielded.warnings);
}

#[test]
fn the_agent_pins_only_under_no_cpu_manager_and_with_a_runtime_that_answers() {
    let survey = survey(&Machine::with_gpus());
    let confinement = Confinement { cpus: "4-5".parse().unwrap(), memory_nodes: "8".parse().unwrap() };
    let confined = [(("chem".into(), "md".into()), confinement)].into();
    let runtime = Runtime { confines: true, confined, ..Runtime::default() };
    let with_runtime =
        |kubelet| describe(&Facts { survey: &survey, kubelet, runtime: &runtime, choice: Choice::Unwanted, shares: 0 });
    let (none, fixed, unknown) = (kubelet("none", "none", &[]), kubelet("static", "none", &[]), View::default());

    assert_eq!(
        [&none, &fixed, &unknown].map(|each| with_runtime(each).pinning),
        [Pinning::Agent, Pinning::Kubelet, Pinning::None]
    );
    assert_eq!(report(&survey, &none, Choice::Unwanted).pinning, Pinning::None);
    assert_eq!(
        json!(with_runtime(&none).pods),
        json!([{"namespace": "chem", "name": "md", "cpus": "4-5", "memoryNodes": "8"}])
    );
}

#[test]
fn each_harmful_setting_has_one_warning_that_says_what_to_change() {
    let (x86, power) = (Machine::with_gpus(), Machine::with_gpus());
    power.write("sys/devices/system/node/online", "0,8,255");
    power.write("sys/devices/system/node/node255/cpulist", "");
    let mut split = kubelet("static", "restricted", &[]);
    split.resources.allocatable_cpus = "1-7".parse().unwrap();
    let mut stray = kubelet("none", "none", &[]);
    stray.resources.offered = devices(&[("nvidia.com/mig-1g.5gb", "MIG-x")]);

    for (machine, kubelet, expected) in [
        (&power, kubelet("static", "best-effort", &[]), "will crash on the NUMA ids 255"),
        (&power, kubelet("static", "none", &[]), "without regard to GPUs; set cpuManagerPolicy and"),
        (&x86, kubelet("static", "none", &[]), "without regard to GPUs; set topologyManagerPolicy: best-effort"),
        (
            &x86,
            kubelet("static", "best-effort", &["full-pcpus-only"]),
            "may kill running jobs; take full-pcpus-only out",
        ),
        (&x86, kubelet("static", "best-effort", &["align-by-socket"]), "under align-by-socket"),
        (&x86, kubelet("none", "single-numa-node", &[]), "may reject pods"),
        (&x86, split, "reserved CPUs 0 are not whole cores; set reservedSystemCPUs: \"0-1\""),
        (&x86, stray, "some devices of nvidia.com/mig-1g.5gb match no GPU"),
    ] {
        let warnings = report(&survey(machine), &kubelet, Choice::Unwanted).warnings;
        assert!(matches!(warnings.as_slice(), [only] if only.contains(expected)), "{expected}: {warnings:?}");
    }
    assert_eq!(report(&survey(&power), &kubelet("none", "none", &[]), Choice::Unwanted).warnings, [""; 0]);
}

#[test]
fn the_group_of_amds_device_files_is_reported_unless_anybody_may_open_them() {
    use std::os::unix::fs::{PermissionsExt, chown};

    let machine = Machine::with_gpus();
    machine.device("0005:04:00.0", "0x120000", "0x1002", 0);
    // Only root can give a file away, and root's own group is never reported.
    let gid = Some(rustix::process::getgid().as_raw()).filter(|gid| *gid != 0).unwrap_or(109);
    let groups = |mode| {
        for name in ["dev/kfd", "dev/dri/renderD128"] {
            machine.write(name, "");
            chown(machine.path(name), None, Some(gid)).unwrap();
            std::fs::set_permissions(machine.path(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        report(&machine.survey(), &kubelet("none", "none", &[]), Choice::Unwanted).gpu_groups
    };

    assert_eq!([groups(0o660), groups(0o666)], [vec![gid], vec![]]);
}
