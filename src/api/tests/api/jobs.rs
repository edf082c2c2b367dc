use std::fs;

use hpcq_api::{HpcJob, Invalid, ValidJob, Validate};
use hpcq_types::{
    GpuCount, GpuRequest, Hint, IndexSet, Instant, Locality, Memory, NodeRange, NodeShape, Request, Seconds, Spread,
    Strictness,
};
use serde::Deserialize;

use crate::{assert_refused, read, repository};

fn job(fields: &str) -> Result<ValidJob, Invalid> {
    read::<HpcJob>(&format!("command: [hostname], {fields}"))
}

fn request(fields: &str) -> Request {
    Request::clone(&job(fields).unwrap().job.request)
}

#[test]
fn a_bare_job_asks_for_nothing_and_has_one_pending_task() {
    let ValidJob { job, warning, .. } = job("").unwrap();
    assert_eq!((&*job.user, &*job.name, &*job.job_name), ("user-a", "example", "example"));
    assert_eq!((job.submitted, job.accepted, job.array, warning), (Instant(1000), false, None, None));
    assert_eq!(*job.request, Request::default());
    assert_eq!((&job.tasks.all, &job.tasks.pending), (&IndexSet::from_iter([0]), &IndexSet::from_iter([0])));
}

#[test]
fn every_part_of_a_request_reaches_the_planner() {
    let asked = request(
        "partition: 'a_b, c', qos: q, account: chem, reservation: r, time: '1:30:00', timeMin: 20, nodes: 2-4, tasks: 8,
         tasksPerNode: 4, cpusPerTask: 3, memoryPerGpu: 2Gi, gpus: {perSocket: 1, type: 3090}, constraint: ib,
         nodeList: 'n[1-2]', excludeNodes: n9, exclusive: true, interactive: true, requeue: false, image: a/b:1,
         socketsPerNode: 2, coresPerSocket: 5, threadsPerCore: 6, tasksPerCore: 7, tasksPerSocket: 9, hint: memory_bound,
         licenses: 'matlab:2,ansys', distribution: 'cyclic:block', architecture: ppc64le, locality: {node: Required, network: Preferred, level: rack, domains: 3}",
    );
    let expected = Request {
        partitions: vec!["a_b".into(), "c".into()],
        qos: Some("q".into()),
        account: Some("chem".into()),
        reservation: Some("r".into()),
        time: Some(Seconds(5400)),
        time_min: Some(Seconds(1200)),
        nodes: Some(NodeRange { min: 2, max: 4 }),
        tasks: Some(8),
        tasks_per_node: Some(4),
        cpus_per_task: Some(3),
        memory: Some(Memory::PerGpu(2 << 30)),
        gpus: Some(GpuRequest { count: GpuCount::PerSocket(1), model: Some("3090".into()) }),
        constraint: Some("ib".parse().unwrap()),
        required_nodes: hpcq_types::HostList::parse("n[1-2]").unwrap(),
        excluded_nodes: hpcq_types::HostList::parse("n9").unwrap(),
        exclusive: true,
        interactive: true,
        requeue: Some(false),
        has_image: true,
        licenses: [("ansys".into(), 1), ("matlab".into(), 2)].into(),
        shape: NodeShape {
            sockets_per_node: Some(2),
            cores_per_socket: Some(5),
            threads_per_core: Some(6),
            tasks_per_core: Some(7),
            tasks_per_socket: Some(9),
            hint: Some(Hint::MemoryBound),
        },
        spread: Some(Spread::Cyclic),
        architecture: Some("ppc64le".into()),
        locality: Locality {
            node: Some(Strictness::Required),
            network: Some(Strictness::Preferred),
            level: Some("rack".into()),
            domains: Some(3),
            wait: None,
        },
        ..Request::default()
    };
    assert_eq!(asked, expected);
}

#[test]
fn the_rest_of_a_job_reaches_the_planner() {
    let fields = "jobName: md run 3, hold: true, nice: 7, array: 0-8:4%2, dependency: afterok:41, signal: B:USR1@90";
    let ValidJob { job, warning, .. } = job(fields).unwrap();
    assert_eq!((&*job.job_name, job.held, job.nice), ("md run 3", true, 7));
    assert_eq!((job.array.unwrap().throttle, job.tasks.pending), (Some(2), IndexSet::from_iter([0, 4, 8])));
    assert_eq!((job.dependency, warning), ("afterok:41".parse().ok(), "B:USR1@90".parse().ok()));
}

#[test]
fn a_bare_number_is_minutes_for_time_and_one_index_for_an_array() {
    assert_eq!(request("time: 90").time, Some(Seconds(5400)));
    assert_eq!(job("array: 5").unwrap().job.tasks.all, IndexSet::from_iter([5]));
}

#[test]
fn no_limit_asks_for_the_longest() {
    for time in ["0", "unlimited", "365d"] {
        assert_eq!(request(&format!("time: {time}")).time, Some(Seconds::LONGEST));
    }
}

#[test]
fn slurms_memory_units_are_binary() {
    let cases = [("4G", 4 << 30), ("4Gi", 4 << 30), ("4gb", 4 << 30), ("500m", 500 << 20), ("1.5T", 3 << 39)];
    for (text, bytes) in cases {
        assert_eq!(request(&format!("memory: {text}")).memory, Some(Memory::PerNode(bytes)), "{text}");
    }
    for text in ["0", "'0'", "all"] {
        assert_eq!(request(&format!("memory: {text}")).memory, Some(Memory::WholeNode));
    }
}

#[test]
fn zero_gpus_are_none() {
    assert_eq!(request("gpus: {perNode: 0}").gpus, None);
}

#[test]
fn begin_counts_from_the_jobs_creation_or_is_a_time() {
    for (text, second) in [("now", 1000), ("now+2m", 1120), ("1970-01-01T02:00:00+01:00", 3600)] {
        assert_eq!(job(&format!("begin: '{text}'")).unwrap().job.begin, Some(Instant(second)));
    }
}

#[test]
fn a_wrong_value_is_named_with_an_example() {
    let cases = [
        ("time: soon", "time", "1:30:00"),
        ("time: 366d", "time", "365 days"),
        ("time: 10, timeMin: 11", "timeMin", "timeMin: 30m"),
        ("begin: now+60", "begin", "now+90m"),
        ("begin: now+400d", "begin", "365 days"),
        ("begin: 2027-02-30T00:00:00Z", "begin", "calendar"),
        ("memory: 4096", "memory", "4G"),
        ("memory: 15M", "memory", "16Mi"),
        ("memory: 99999999999999999999T", "memory", "1024Pi"),
        ("memory: 1G, memoryPerCpu: 1G", "memory", "only one"),
        ("nodes: 4-2", "nodes", "2-4"),
        ("nodes: 4, tasks: 3", "tasks", "at least"),
        ("nodes: 1, tasksPerNode: 2, tasks: 3", "tasks", "at most"),
        ("tasksPerNode: 4097", "tasksPerNode", "at most 4096"),
        ("submitter: {umask: '0999'}", "submitter.umask", "'0027'"),
        ("submitter: {limits: 'STACK=99999999999999999999'}", "submitter.limits", "NOFILE=1024"),
        ("payload: {exported: [other]}", "payload.exported", "sbatch"),
        ("cpusPerTask: 0", "cpusPerTask", "from 1"),
        ("gpus: {total: 1, perTask: 1}", "gpus.perNode", "exactly one"),
        ("array: '1,2-100001'", "array", "100000"),
        ("array: '1,4000001'", "array", "4000000"),
        ("nodeList: 'n[1-999999999]'", "nodeList", "more than"),
        ("env: {NVIDIA_VISIBLE_DEVICES: all}", "env", "gpus: {perNode: 1}"),
        (r#"env: {A: "\0"}"#, "env", "NUL"),
        ("script: hostname", "script", "exactly one"),
    ];
    for (fields, field, hint) in cases {
        assert_refused(job(fields), &format!("spec.{field}"), hint);
    }
}

#[test]
fn limits_on_text_count_bytes() {
    let script = |letters| read::<HpcJob>(&format!("script: {}", "é".repeat(letters)));
    assert!(script(64 << 10).is_ok());
    assert_refused(script((64 << 10) + 1), "spec.script", "128 KiB");
    assert_refused(job(&format!("env: {{A: {}}}", "é".repeat(32 << 10))), "spec.env", "64 KiB");
    let word = "x".repeat(65 << 10);
    assert_refused(read::<HpcJob>(&format!("command: [echo, {word}]")), "spec.command", "64 KiB");
    assert_refused(read::<HpcJob>(&format!("script: a, arguments: [{word}]")), "spec.arguments", "64 KiB");
    assert_refused(job(&format!("jobName: {}", "x".repeat(100_000))), "spec.jobName", "longer than 1024");
}

#[test]
fn a_job_is_written_with_only_what_it_has() {
    let text = "command:\n- hostname\ntime: 5\ngpus:\n  perNode: 1\n";
    assert_eq!(serde_yaml::to_string(&serde_yaml::from_str::<hpcq_api::HpcJobSpec>(text).unwrap()).unwrap(), text);
}

#[test]
fn the_example_jobs_are_valid_and_take_the_partitions_image() {
    let mut jobs = 0;
    for file in fs::read_dir(repository().join("manifests/jobs")).unwrap() {
        for document in serde_yaml::Deserializer::from_str(&fs::read_to_string(file.unwrap().path()).unwrap()) {
            assert!(!HpcJob::deserialize(document).unwrap().validate().unwrap().job.request.has_image);
            jobs += 1;
        }
    }
    assert!(jobs >= 5);
}

#[test]
fn generic_resources_take_slurms_forms() {
    let found = request("gres: 'mic,mps:50,bandwidth:lustre:4G,fpga:a10,none:0'").gres;

    let found: Vec<_> = found.iter().map(|each| (&*each.name, each.kind.as_deref(), each.count)).collect();
    assert_eq!(
        found,
        [("mic", None, 1), ("mps", None, 50), ("bandwidth", Some("lustre"), 4 << 30), ("fpga", Some("a10"), 1)]
    );
    assert_refused(job("gres: 'gpu:2'"), "spec.gres", "gpus: {perNode");
    assert_refused(job("gres: 'a:b:99999999999P'"), "spec.gres", "count");
}

#[test]
fn each_part_of_a_heterogeneous_job_has_a_size_of_its_own() {
    let found = request("tasks: 128, cpusPerTask: 4, components: [{memory: 16G, gpus: {perNode: 1, type: v100}}]");

    let [part] = &found.components[..] else { panic!("{found:?}") };
    assert_eq!((part.tasks, part.memory), (None, Some(Memory::PerNode(16 << 30))));
    assert_eq!(part.gpus, Some(GpuRequest { count: GpuCount::PerNode(1), model: Some("v100".into()) }));
    assert_refused(job("components: [{nodes: 2, tasks: 1}]"), "spec.components[0].tasks", "at least");
}

#[test]
fn binding_and_distribution_are_checked() {
    assert!(job("cpuBind: 'verbose,mask_cpu:0xf,0xF0*2', gpuBind: 'map_gpu:0,1', distribution: 'plane=2'").is_ok());
    assert_refused(job("cpuBind: coress"), "spec.cpuBind", "map_cpu");
    assert_refused(job("gpuBind: nearest"), "spec.gpuBind", "closest");
    assert_refused(job("distribution: arbitrary"), "spec.distribution", "nodeList");
}

#[test]
fn rules_for_a_jobs_nodes_reach_the_planner_or_are_refused() {
    let asked = request("nodeCounts: '2,4,8', nodes: 1-5, threadSpec: 2, exclusiveMcs: true, mcsLabel: x, tmp: 1G");
    assert_eq!((asked.nodes, asked.tmp), (Some(NodeRange { min: 2, max: 4 }), Some(1 << 30)));
    assert_eq!((asked.exclusive, asked.isolation), (true, Some(hpcq_types::Isolation::Label)));
    assert_eq!(request("distribution: arbitrary, nodeList: 'a,b,a'").tasks, Some(3));
    for (fields, field, advice) in [
        ("nodes: 3, nodeCounts: '2,4'", "spec.nodeCounts", "leave out nodes"),
        ("nodes: 3, segment: 2", "spec.segment", "must divide"),
        ("distribution: arbitrary", "spec.distribution", "each task's node"),
        ("coreSpec: 1, threadSpec: 1", "spec.threadSpec", "only one"),
        ("exclusive: true, oversubscribe: true", "spec.oversubscribe", "only one"),
        ("gpus: {perNode: 2}, gpuTypes: 'a:1,b:2'", "spec.gpuTypes", "must add up"),
        ("gpus: {total: 2}, tasks: 3, tasksPerGpu: 2", "spec.tasksPerGpu", "must be tasks"),
        ("batchConstraint: 'a*2'", "spec.batchConstraint", "no brackets or counts"),
    ] {
        assert_refused(job(fields), field, advice);
    }
}
