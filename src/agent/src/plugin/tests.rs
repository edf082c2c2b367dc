use clap::Parser;
use serde_json::{Value, json};

use super::*;
use crate::options::Command;
use crate::testing::{Machine, devices, kubelet};

/// With a driver where NVIDIA's GPU operator puts one.
fn machine() -> Machine {
    let machine = Machine::with_gpus();
    for name in ["usr/lib64/libcuda.so.550", "usr/lib64/libc.so.6", "usr/bin/nvidia-smi", "dev/nvidia-uvm"] {
        machine.write(&format!("run/nvidia/driver/{name}"), "");
    }
    machine.link("run/nvidia/driver/usr/lib64/libcuda.so.1", "/usr/lib64/libcuda.so.550");
    machine
}

fn plugin(machine: &Machine) -> Plugin {
    let words = ["hpcq-agent", "run", "--node-name=node", "--node-address=127.0.0.1", "--device-plugin=Always"];
    let Command::Run(mut options) = Command::parse_from(words) else { panic!("another command") };
    (options.plugin_directory, options.cdi_directory) = (machine.path("plugins"), machine.path("cdi"));
    Plugin::new(&options)
}

#[test]
fn it_serves_on_power_or_where_it_is_asked_to_and_a_label_can_refuse() {
    use PluginMode::{Always, Auto, Never};
    for (mode, label, architecture, wanted) in [
        (Auto, None, "amd64", false),
        (Auto, None, "ppc64le", true),
        (Auto, Some("true"), "amd64", true),
        (Auto, Some("false"), "ppc64le", false),
        (Always, None, "amd64", true),
        (Always, Some("false"), "amd64", false),
        (Never, Some("true"), "ppc64le", false),
    ] {
        assert_eq!(is_wanted(mode, label, architecture), wanted, "{mode:?} {label:?} {architecture}");
    }
}

#[test]
fn it_yields_to_a_vendors_plugin_until_that_has_been_gone_for_a_while() {
    let (mut plugin, labels, mut view) = (plugin(&Machine::empty()), BTreeMap::new(), kubelet("none", "none", &[]));
    view.resources.offered = devices(&[("nvidia.com/hostdev", "0000:3b:00.2")]);
    assert_eq!(plugin.choose(&labels, &view), Choice::Serves);

    view.resources.offered = devices(&[("nvidia.com/a100", "GPU-a")]);
    assert_eq!(plugin.choose(&labels, &view), Choice::Yields);

    view.resources.offered.clear();
    assert!((1..OTHER_PLUGIN_ABSENCE).all(|_| plugin.choose(&labels, &view) == Choice::Yields));
    assert_eq!(plugin.choose(&labels, &view), Choice::Serves);
}

#[test]
fn the_grants_of_two_gpus_agree_wherever_they_overlap() {
    let offers = offer::offers(&machine().survey(), 0, false);

    let [first, third] = ["hpcq.io/gpu-0", "hpcq.io/gpu-2"].map(|name| offers[name].grant.clone().unwrap());
    let files: Vec<_> = third.device_files.iter().map(|file| file.host_path.as_str()).collect();
    assert_eq!(files, ["/dev/nvidia2", "/dev/nvidiactl", "/run/nvidia/driver/dev/nvidia-uvm"]);
    assert_eq!((&first.mounts, &first.device_files[1..]), (&third.mounts, &third.device_files[1..]));
    assert_eq!(json!(third.variables), json!({"HPCQ_GPU_2": "0003:04:00.0", "NVIDIA_VISIBLE_DEVICES": "void"}));
    let mounts: Vec<_> = first.mounts.iter().map(|mount| mount.container_path.as_str()).collect();
    assert_eq!(mounts[..2], ["/usr/lib/libcuda.so.1", "/usr/lib64/libcuda.so.1"]);
    assert_eq!(mounts[4..], ["/usr/bin/nvidia-smi"]);
    assert_eq!(first.mounts[0].host_path, "/run/nvidia/driver/usr/lib64/libcuda.so.550");
}

#[test]
fn shares_are_as_healthy_as_their_gpu_and_mig_mode_is_not_served() {
    let machine = machine();
    machine.remove("dev/nvidia1");
    let mut survey = machine.survey();
    survey.cards[2].mig = Some(Vec::new());

    let offers = offer::offers(&survey, 2, false);

    let listed = |name: &str| -> Vec<_> {
        offers[name].devices.iter().map(|device| format!("{} {}", device.id, device.health)).collect()
    };
    assert_eq!(listed("hpcq.io/gpu-0-share"), ["0001:04:00.0::0 Healthy", "0001:04:00.0::1 Healthy"]);
    assert_eq!(listed("hpcq.io/gpu-1-share"), ["0002:04:00.0::0 Unhealthy", "0002:04:00.0::1 Unhealthy"]);
    assert!(offers["hpcq.io/gpu-2"].grant.as_ref().unwrap_err().contains("MIG mode"));
}

#[tokio::test]
async fn with_cdi_a_grant_names_a_device_of_the_written_specification() {
    let machine = machine();
    let (mut plugin, survey) = (plugin(&machine), machine.survey());
    assert!(plugin.offer(Choice::Serves, &survey, true).unwrap().starts_with("GPUs are delivered without CDI"));
    let file = machine.path("cdi/hpcq.io-gpu.json");

    assert_eq!(plugin.offer(Choice::Serves, &survey, true), None);

    let written: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let node = json!({"path": "/dev/nvidia3", "hostPath": "/dev/nvidia3", "permissions": "rw"});
    assert_eq!(written["devices"][3], json!({"name": "gpu-3", "containerEdits": {"deviceNodes": [node]}}));
    assert_eq!(written["containerEdits"]["mounts"][0]["containerPath"], "/usr/lib/libcuda.so.1");
    let grant = offer::offers(&survey, 0, true)["hpcq.io/gpu-3"].grant.clone().unwrap();
    assert_eq!(grant.cdi_devices[0], format!("{}=gpu-3", written["kind"].as_str().unwrap()));
    assert!(grant.mounts.is_empty() && grant.device_files.is_empty());
}
