use crate::machine::{Machine, ac922_matrix, matrix};

#[test]
fn notes_are_drawn_under_their_gpu_and_stay_inside_the_box() {
    let holder = format!("held by chem/{}", "long-name-".repeat(9));

    let drawing = hpcq_hardware::draw(&Machine::ac922().read(), &[vec![], vec!["Tesla V100".into(), holder]]);

    let mut below = drawing.lines().skip_while(|line| !line.contains("GPU1  0005")).skip(1);
    assert!(
        below.next().unwrap().contains("Tesla V100") && below.next().unwrap().contains("held by chem/"),
        "{drawing}"
    );
    assert!(drawing.lines().all(|line| line.chars().count() <= 80), "{drawing}");
}

#[test]
fn an_ac922_is_drawn_as_the_manual_shows() {
    let mut node = Machine::ac922().read();
    node.add_gpu_matrix(&ac922_matrix().parse().unwrap()).unwrap();

    let drawing = hpcq_hardware::draw(&node, &[]);

    assert!(include_str!("../../../../docs/admin/topology.md").contains(&drawing), "\n{drawing}");
}

#[test]
fn large_nodes_fit_80_columns_with_every_core_and_link() {
    for gpus in [8, 16] {
        let mut node = Machine::x86(64).read();
        let text = matrix(gpus, |_, _| "NV18", |gpu| ["N/A\t0\tN/A", "N/A\t1\tN/A", "N/A\t0-1\tN/A"][gpu % 3]);
        node.add_gpu_matrix(&text.parse().unwrap()).unwrap();

        let drawing = hpcq_hardware::draw(&node, &[]);

        assert!(drawing.lines().all(|line| line.chars().count() <= 80), "\n{drawing}");
        assert!((0..128).all(|core| drawing.contains(&format!("{core},{}]", core + 128))), "\n{drawing}");
        assert_eq!(drawing.matches("NV18").count(), gpus * (gpus - 1));
        assert_eq!(drawing.matches("NVIDIA").count(), gpus);
    }
}

#[test]
fn links_from_sysfs_alone_do_not_pass_for_the_whole_truth() {
    let node = Machine::ac922().read();

    assert!(hpcq_hardware::draw(&node, &[]).contains("Sysfs shows only PCIe"));
    let links = &serde_json::to_value(hpcq_hardware::report(&node)).unwrap()["gpuLinks"];
    assert_eq!(links[0], serde_json::json!({"gpus": [0, 1], "link": "NODE", "nvlinks": null}));
}
