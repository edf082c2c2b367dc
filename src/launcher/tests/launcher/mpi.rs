//! PMI-1, spoken by the launcher's own library. `e2e/mpi` runs real MPI programs.

use std::process::Command;

use hpcq_protocol::launch::*;
use tempfile::TempDir;

use crate::pod::*;
use crate::steps::{four_tasks, log_of};

/// The directory, and in it a program that loads the library as Open MPI does.
fn client() -> (TempDir, String) {
    let directory = TempDir::new().unwrap();
    let program = directory.path().join("client").display().to_string();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mpi/pmi-client.c");
    assert!(Command::new("cc").args([source, "-ldl", "-o", &program]).status().unwrap().success());
    (directory, program)
}

#[test]
fn tasks_exchange_values_across_nodes_in_a_step_and_in_a_command() {
    let (_directory, client) = client();
    let line =
        |rank: u32, mapping| format!("{rank} of 4, 2 here, next says [rank {} ], (vector,{mapping})\n", (rank + 1) % 4);
    let log = log_of(&four_tasks(), &format!("srun -m cyclic {client} | sort"));
    assert_eq!(log, [0, 1, 2, 3].map(|rank| line(rank, "(0,2,1)")).concat());

    let mut pods: [Pod; 2] = start(&Launch { command: vec![client], ..four_tasks() }, "");
    assert_eq!(finish(&mut pods), Report::default());
    assert!(pods[1].log().contains(&line(3, "(0,2,2)")), "{}", pods[1].log());
}

#[test]
fn a_task_that_aborts_or_dies_ends_those_that_wait_for_it() {
    let (_directory, client) = client();
    for ending in ["abort", "exit"] {
        let log = log_of(&four_tasks(), &format!("srun {client} {ending}; echo code $?"));
        assert!(log.ends_with("code 9\n"), "{log}");

        let mut pods: [Pod; 2] = start(&Launch { command: vec![client.clone(), ending.into()], ..four_tasks() }, "");
        let report = finish(&mut pods);
        assert_eq!((report.exit_code, report.first_failure.unwrap().task), (9, Some(3)));
    }
}

#[test]
fn the_daemons_of_mpirun_get_no_pmi_and_every_gpu() {
    let launch =
        Launch { node: with_gpus(2), asked: Asked { gpus_per_task: Some(1), ..Asked::default() }, ..four_tasks() };
    let script =
        "printf '#!/bin/sh\\necho $SLURM_NODEID $CUDA_VISIBLE_DEVICES $PMI_FD' > hydra_pmi_proxy; chmod +x hydra*
        srun -N 2 -n 2 --input none ./hydra_pmi_proxy | sort";
    assert_eq!(log_of(&launch, script), "0 0,1\n1 0,1\n");
}
