//! PMIx and PMI-2 as their real client libraries speak them, and PMI-1. `e2e/mpi` runs real MPI programs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use hpcq_protocol::launch::*;
use hpcq_protocol::pmix::PROGRAM;

use crate::pod::*;
use crate::steps::{four_tasks, log_of};

const LAUNCHER: &str = env!("CARGO_BIN_EXE_hpcq-launcher");

static PMIX: LazyLock<String> = LazyLock::new(|| {
    let server = Path::new(LAUNCHER).with_file_name(PROGRAM);
    assert!(server.exists(), "{} is missing: test the whole workspace, or build that package first", server.display());
    compile("pmix-client", "-I/usr/lib/$(cc -print-multiarch)/pmix2/include -lpmix", "libpmix-dev")
});
static PMI2: LazyLock<String> = LazyLock::new(|| compile("pmi2-client", "-lpmi2", "libpmi2-0-dev"));

/// Returns the program's path. It appears there whole, since other processes may be testing too.
fn compile(name: &str, flags: &str, package: &str) -> String {
    let source = format!("{}/tests/mpi/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let program = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    let code = format!("cc \"$0\" {flags} -o \"$1.$$\" && mv \"$1.$$\" \"$1\"");
    let status = Command::new("sh").args(["-c", &code, &source, &program]).status().unwrap();
    assert!(status.success(), "cannot compile {source}, which needs {package}");
    program
}

/// What the PMIx client prints when ranks take turns over the two nodes.
fn greetings(step: u32, distance: u32) -> String {
    let line = |rank: u32| {
        let (peers, next) = (["0,2", "1,3"][rank as usize % 2], (rank + distance) % 4);
        format!("{rank} of 4, place {} in {peers}, n{} says rank {next} of step {step}\n", rank / 2, next % 2 + 1)
    };
    [0, 1, 2, 3].map(line).concat()
}

#[test]
fn pmix_tasks_get_each_others_data_from_a_fence_or_by_asking_for_it() {
    let script = format!("for way in collect fetch; do srun -m cyclic {} $way | sort; done; ls $TMPDIR", *PMIX);
    assert_eq!(log_of(&four_tasks(), &script), greetings(0, 1) + &greetings(1, 1));
}

#[test]
fn pmix_tasks_have_fences_among_some_of_them() {
    let log = log_of(&four_tasks(), &format!("srun {} pairs | sort", *PMIX));
    assert!(
        log.starts_with("0 of 4, place 0 in 0,1, n2 says rank 2 of step 0\n1 of 4, place 1 in 0,1, n2 says rank 3"),
        "{log}"
    );
    assert_eq!(log.matches(" says ").count(), 4, "{log}");
}

#[test]
fn a_jobs_command_has_pmix() {
    let mut pods: [Pod; 2] = start(&Launch { command: vec![PMIX.clone(), "fetch".into()], ..four_tasks() }, "");
    assert_eq!(finish(&mut pods), Report::default());
    assert!(pods[1].log().contains("3 of 4, place 1 in 2,3, n1 says rank 0 of step 0\n"), "{}", pods[1].log());
}

#[test]
fn steps_that_run_at_once_each_have_their_own_world() {
    let step = format!("srun --overlap -m cyclic {} collect", *PMIX);
    let log = log_of(&four_tasks(), &format!("({step} & {step} & {step}; wait) | sort -k14,14 -k1,1"));
    assert_eq!(log, [0, 1, 2].map(|step| greetings(step, 1)).concat());
}

#[test]
fn a_task_that_is_another_user_in_its_namespace_has_pmix() {
    let unshare = ["--user", "--map-user=4321", "--map-group=4321"];
    if !Command::new("unshare").args(unshare).arg("true").status().unwrap().success() {
        return eprintln!("skipped: this machine has no user namespaces");
    }
    let script = format!("srun -m cyclic unshare {} {} collect | sort", unshare.join(" "), *PMIX);
    assert_eq!(log_of(&four_tasks(), &script), greetings(0, 1));
}

#[test]
fn a_signal_that_the_tasks_survive_leaves_them_pmix() {
    let task =
        format!("trap '' INT; {0} collect >/dev/null; [ $SLURM_PROCID != 0 ] || kill -INT $SRUN; {0} collect", *PMIX);
    let script =
        format!("cat >task <<'END'\n{task}\nEND\nsh -c 'SRUN=$$ exec srun -m cyclic sh task' 2>/dev/null | sort");
    assert_eq!(log_of(&four_tasks(), &script), greetings(0, 1));
}

#[test]
fn pmi2_tasks_exchange_values_attributes_and_names() {
    let line = |rank: u32| {
        let (first, next, last) = (rank % 2, (rank + 1) % 4, (rank + 3) % 4);
        let ring = format!("between rank {last} and rank {next}");
        format!("{rank} of 4 in 7.0, (vector,(0,2,1)), next rank {next}, first here rank {first}, {ring}, port\n")
    };
    let log = log_of(&four_tasks(), &format!("srun --mpi=pmi2 -m cyclic {} | sort", *PMI2));
    assert_eq!(log, [0, 1, 2, 3].map(line).concat());
}

#[test]
fn pmi1_tasks_exchange_values() {
    let task = r#"ask() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }
        ask init pmi_version=1 pmi_subversion=1; ask put key=k$PMI_RANK value=rank $PMI_RANK; ask barrier_in
        ask get key=k$((PMI_SIZE - 1 - PMI_RANK)); echo $PMI_RANK $answer; ask finalize"#;
    let log = log_of(&four_tasks(), &format!("srun bash -c '{task}' | sort"));
    assert_eq!(log, [0, 1, 2, 3].map(|rank| format!("{rank} cmd=get_result rc=0 value=rank {}\n", 3 - rank)).concat());
}

#[test]
fn a_request_that_is_too_long_closes_the_tasks_socket() {
    let script = "srun -N1 -n1 bash -c 'printf 999999 >&$PMI_FD; cat <&$PMI_FD; echo closed'";
    assert_eq!(log_of(&four_tasks(), script), "closed\n");
}

#[test]
fn every_protocol_is_served_unless_the_option_says_none() {
    let script = "for option in '' --mpi=none --mpi=pmi1 --mpi=pmi2 --mpi=pmix --mpi=pmix_v4; do
        srun -N1 -n1 $option sh -c 'echo ${PMI_FD:+pmi} ${PMIX_SERVER_URI4:+pmix}'; done";
    assert_eq!(log_of(&four_tasks(), script), format!("pmi pmix\n\n{}", "pmi pmix\n".repeat(4)));
}

#[test]
fn a_task_that_aborts_or_dies_ends_those_that_wait_for_it() {
    // PMI-2 has no exit code for an abort.
    for (client, ending, code) in [(&PMIX, "abort", 9), (&PMIX, "exit", 9), (&PMI2, "abort", 1), (&PMI2, "exit", 9)] {
        let log = log_of(&four_tasks(), &format!("srun {} {ending}; echo code $?", **client));
        assert!(log.ends_with(&format!("code {code}\n")), "{log}");

        let command = vec![client.to_string(), ending.into()];
        let report = finish(&mut start::<2>(&Launch { command, ..four_tasks() }, ""));
        assert_eq!((report.exit_code, report.first_failure.unwrap().task), (code, Some(3)));
    }
}

#[test]
fn what_a_task_logs_through_pmix_reaches_the_user() {
    let log = log_of(&four_tasks(), &format!("srun {} abort 2>&1 >/dev/null | grep -x 'giving up'", *PMIX));
    assert_eq!(log, "giving up\n");
}

#[test]
fn a_pmix_task_that_succeeds_without_finalizing_fails_the_step() {
    let log = log_of(&four_tasks(), &format!("srun {} leave; echo code $?", *PMIX));
    assert!(log.contains("task 3: ") && log.ends_with("code 1\n"), "{log}");
}

#[test]
fn a_task_that_the_pmix_server_refuses_cannot_succeed_alone() {
    let task = format!("PMIX_NAMESPACE=another {} collect >/dev/null 2>&1; true", *PMIX);
    let log = log_of(&four_tasks(), &format!("srun sh -c '{task}'; echo code $?"));
    assert!(log.contains("was not admitted by the PMIx server") && log.ends_with("code 1\n"), "{log}");
}

#[test]
fn without_its_server_a_pmix_step_fails_and_other_steps_run() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let alone = directory.path().join("launcher");
    fs::hard_link(LAUNCHER, &alone).unwrap();
    let mut pods: [Pod; 2] = pods(&four_tasks(), &format!("srun true && srun {} collect; echo code $?", *PMIX));
    for pod in &mut pods {
        let mut command = Command::new(&alone);
        let log = fs::File::options().append(true).open(pod.path("/log")).unwrap();
        command.envs(pod.command.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir("/");
        command.stdout(log.try_clone().unwrap()).stderr(log);
        pod.command = command;
        pod.control(Control::default());
        pod.start();
    }
    finish(&mut pods);

    let logs = pods.each_ref().map(Pod::log);
    assert!(logs.concat().contains("cannot serve PMIx: cannot start"), "{logs:?}");
    assert!(logs[0].ends_with("code 1\n") && !logs[0].contains("PMIx_Init"), "{logs:?}");
}

#[test]
fn the_daemons_of_mpirun_get_no_pmi_and_every_gpu() {
    let launch =
        Launch { node: with_gpus(2), asked: Asked { gpus_per_task: Some(1), ..Asked::default() }, ..four_tasks() };
    let script = "printf '#!/bin/sh\\necho $SLURM_NODEID $CUDA_VISIBLE_DEVICES $PMI_FD $PMIX_RANK' > hydra_pmi_proxy
        chmod +x hydra*; srun -N 2 -n 2 --input none ./hydra_pmi_proxy | sort";
    assert_eq!(log_of(&launch, script), "0 0,1\n1 0,1\n");
}
