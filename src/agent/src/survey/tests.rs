use hpcq_hardware::{Link, LinkSource};

use super::*;
use crate::testing::{Machine, with_nvml};

const MATRIX: &str = "\tGPU0\tGPU1\tGPU2\tGPU3\tCPU Affinity\nGPU0\tX\tNV2\tSYS\tSYS\t0-3\nGPU1\tNV2\tX\tSYS\tSYS\t0-3\n\
    GPU2\tSYS\tSYS\tX\tNV2\t4-7\nGPU3\tSYS\tSYS\tNV2\tX\t4-7\n";

fn problems(survey: &Survey) -> Vec<&str> {
    survey.cards.iter().map(|card| card.problem.as_deref().unwrap_or_default()).collect()
}

#[test]
fn nvml_gives_models_device_files_mig_instances_and_links_between_gpus_alone() {
    let survey = with_nvml(&[]).survey();

    let first = &survey.cards[0];
    assert_eq!((first.uuid.as_deref(), first.model.as_deref()), (Some("GPU-a"), Some("Stand-in V100")));
    assert_eq!(first.device_file, Some(("nvidia3".into(), "/dev/nvidia3".into())));
    let mig: Vec<_> = survey.cards.iter().map(|card| card.mig.clone()).collect();
    assert_eq!(mig, [None, None, None, Some(vec!["MIG-a".into(), "MIG-c".into()])]);
    let links = [(0, 1), (2, 3), (1, 2)].map(|(one, other)| survey.topology.link(one, other).unwrap());
    assert_eq!(links, [Link::NvLink(3), Link::NvLink(3), Link::AcrossNumaNodes]);
    assert_eq!((survey.topology.gpu_link_source, survey.topology.warnings.len()), (LinkSource::Nvml, 0));
}

#[test]
fn links_to_a_cpu_that_sysfs_does_not_show_are_not_taken_for_switches() {
    let machine = with_nvml(&[]);
    machine.remove("sys/bus/pci/devices/0006:00:00.0");

    assert_eq!(machine.survey().topology.link(1, 2), Some(Link::AcrossNumaNodes));
}

#[test]
#[cfg(not(target_arch = "powerpc64"))]
fn behind_nvswitches_every_pair_has_all_links() {
    let links = with_nvml(&["-DSWITCHED"]).survey().topology.gpu_links;

    assert_eq!(links.iter().map(|pair| pair.link).collect::<Vec<_>>(), [Link::NvLink(6); 6]);
}

#[test]
fn a_fault_or_a_lost_gpu_is_unhealthy_for_good_but_a_programs_error_is_not() {
    let machine = with_nvml(&[]);
    let surveyor = Surveyor::start(machine.host()).unwrap();
    let wait_for = |serving, wanted: &dyn Fn(&Survey) -> bool| {
        let began = Instant::now();
        loop {
            match surveyor.ask(SurveyOptions { serving, other_plugins_devices: BTreeSet::new() }).unwrap() {
                Some(survey) if wanted(&survey) => return survey,
                other => assert!(began.elapsed() < HUNG, "{other:?}"),
            }
            std::thread::sleep(CHECK / 20);
        }
    };
    let expected = ["", "the driver reported Xid 48", "it has fallen off the bus", ""];
    assert_eq!(problems(&wait_for(true, &|_| true)), expected);

    machine.write("sys/devices/system/cpu/online", "0-5");

    assert_eq!(problems(&wait_for(false, &|survey| survey.topology.cpus().len() == 6)), expected);
}

#[test]
fn when_nvml_does_not_start_the_matrix_stands_in() {
    let machine = with_nvml(&["-DINIT_RESULT=4"]);
    machine.write("etc/hpcq/gpu-matrix", MATRIX);

    let survey = machine.survey();

    assert_eq!((survey.topology.link(0, 1), problems(&survey)), (Some(Link::NvLink(2)), vec![""; 4]));
    assert!(survey.topology.warnings[0].starts_with("NVML does not start"), "{:?}", survey.topology.warnings);
}

#[test]
fn a_driver_whose_halves_differ_makes_every_gpu_unhealthy() {
    assert_eq!(problems(&with_nvml(&["-DINIT_RESULT=18"]).survey()), ["the driver's libraries and module differ"; 4]);
}

#[test]
fn a_broken_matrix_is_named_and_ignored() {
    let machine = Machine::with_gpus();
    machine.write("run/hpcq/gpu-matrix", MATRIX.replace("NV2", "fast"));

    let warnings = machine.survey().topology.warnings;

    assert!(warnings[0].starts_with("/run/hpcq/gpu-matrix is ignored: line 2"), "{warnings:?}");
    assert!(warnings[1].starts_with("without NVML, NVLinks are unknown"), "{warnings:?}");
}

#[test]
fn without_nvml_the_kernels_module_names_the_gpus_that_it_has() {
    let machine = Machine::with_gpus();
    let information = |domain: u32, text: &str| {
        machine.write(&format!("proc/driver/nvidia/gpus/000{domain}:04:00.0/information"), text);
    };
    information(1, "Model: \t\t Tesla V100\nGPU UUID: \t GPU-a\nDevice Minor: \t 2\n");
    information(2, "Model: \t\t Unknown\nGPU UUID: \t GPU-????????-????\nDevice Minor: \t 7\n");

    let survey = machine.survey();

    let found = |card: &Card| (card.model.clone(), card.uuid.clone(), card.minor);
    assert_eq!(found(&survey.cards[0]), (Some("Tesla V100".into()), Some("GPU-a".into()), Some(2)));
    assert_eq!(found(&survey.cards[1]), (None, None, Some(7)));
    assert_eq!(problems(&survey)[..3], ["", "/dev/nvidia7 is missing", "NVIDIA's driver does not have it"]);
}

#[test]
fn a_gpu_that_leaves_the_bus_keeps_its_index() {
    let machine = Machine::with_gpus();
    let before = machine.survey();
    machine.remove("sys/bus/pci/devices/0002:04:00.0");

    let after = Survey::read(&machine.host(), Some(&before)).unwrap().0.checked(&machine.host());

    assert_eq!(problems(&after), ["", "it is not on the PCI bus", "", ""]);
    assert_eq!(after.cards[2].device_file, before.cards[2].device_file);
}
