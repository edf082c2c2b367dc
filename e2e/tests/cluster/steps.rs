//! Steps inside a job.

use hpcq_e2e::Tenant;

#[test]
fn srun_starts_tasks_in_both_pods_of_a_job() {
    let tenant = Tenant::new("steps");
    let job = tenant.submit(
        "steps",
        r#"
nodes: 2
tasksPerNode: 1
arguments: [one argument]
script: |
  #!/bin/sh -e
  echo "given: $1"
  echo "hosts: $(scontrol show hostnames | xargs)"
  echo "tasks: $(srun -l hostname | sort | xargs)"
  echo "input: $(echo hello | srun -r1 -n1 sh -c 'echo $(cat) from $(hostname)')"
  srun -n1 sh -c 'hostname; until [ -e /tmp/go ]; do sleep 0.1; done' > first &
  until [ -s first ]; do sleep 0.1; done
  echo "beside: $(cat first) $(srun -N1 -c "$SLURM_CPUS_ON_NODE" -n1 hostname)"
  touch /tmp/go; wait
  echo "nested: $(srun -r1 -n1 srun --overlap -w "$(hostname)" -n1 hostname)"
  echo "terminal: $(srun --pty -r1 -n1 stty size)"
  srun -K sh -c '[ $SLURM_PROCID = 0 ] && sleep 300; exit 4'
"#,
    );

    let status = job.reaches("Failed");
    let log = job.log();
    for line in [
        "given: one argument",
        "hosts: node-2 node-3",
        "tasks: 0: node-2 1: node-3",
        "input: hello from node-3",
        "beside: node-2 node-3",
        "nested: node-2",
        "terminal: 24 80",
        "srun: error: node-3: task 1: Exited with exit code 4",
    ] {
        assert!(log.contains(line), "{line:?} is not in {log}");
    }
    assert_eq!(status["exitCode"], 4);
}

#[test]
fn a_script_reaches_each_node_by_ssh_and_sbcast_and_a_step_keeps_to_its_memory() {
    let tenant = Tenant::new("nodes");
    let job = tenant.submit(
        "nodes",
        r#"
nodes: 2
memory: 400Mi
script: |
  #!/bin/sh -e
  seq 100000 > /tmp/numbers; sbcast /tmp/numbers "$SLURM_TMPDIR/copy"
  for node in $(scontrol show hostnames); do echo "ssh: $(ssh $node 'echo $(hostname) $(wc -l < $SLURM_TMPDIR/copy)')"; done
  ssh node-3 'sleep 300 > /dev/null 2>&1 &'
  cp /bin/busybox /tmp/own; echo "sent: $(srun --bcast=/tmp/hostname /tmp/own | sort | xargs)"
  srun -r1 -n1 --mem=50M dd if=/dev/zero of=/dev/null bs=200M count=10000 || echo "step: $?"
"#,
    );

    job.reaches("Completed");
    let log = job.log();
    for line in ["ssh: node-2 100000", "ssh: node-3 100000", "sent: node-2 node-3", "task 0: Out Of Memory", "step: 1"]
    {
        assert!(log.contains(line), "{line:?} is not in {log}");
    }
}

#[test]
fn a_job_reaches_the_host_name_that_another_printed_on_its_own_node_and_on_another() {
    let tenant = Tenant::new("names");
    let own_account = format!("--serviceaccount={}:default", tenant.name);
    hpcq_e2e::kubectl(&["create", "rolebinding", "jobs", "--clusterrole=hpcq-user", &own_account, "-n", &tenant.name]);
    let server = tenant.submit(
        "server",
        r#"
nodeList: node-2
memory: 300Mi
script: |
  #!/bin/sh -e
  echo "served by $SLURM_JOB_ID" > /tmp/page; httpd -p 8786 -h /tmp
  sbatch -p wide -t5 -J beside -w node-2 --mem=64M --wrap "wget -qO- http://$(hostname):8786/page"
  echo listening; sleep 300
"#,
    );
    server.prints("listening");
    let apart = tenant.submit("apart", "{nodeList: node-3, command: [wget, -qO-, 'http://node-2:8786/page']}");

    let page = format!("served by {}", server.id());
    apart.prints(&page);
    let logs = || tenant.try_kubectl(&["logs", "--selector=hpcq.io/job", "--tail=5"]).unwrap_or_default();
    hpcq_e2e::eventually("both callers' pages", || (logs().matches(&page).count() == 2).then_some(()).ok_or_else(logs));
    server.edit("cancel: true");
}
