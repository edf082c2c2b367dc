//! What the launchers of an attempt are told.

use std::collections::BTreeMap;

use hpcq_api::nodes::CPU_BIND;
use hpcq_api::{HpcJobSpec, OpenMode};
use hpcq_protocol::container::Container;
use hpcq_protocol::launch::{
    ArrayTask, Asked, Binding, Component, Confinement, GpuDevice, Group, Launch, OnNode, Payload, RequiredVolume,
    Streams, Submitter, User,
};
use hpcq_sched::{Node, Pinning, Start};
use hpcq_types::binding::CpuBind;
use hpcq_types::{GpuCount, IndexSet, Memory, Name, Partition, Request, Share, array, counts, hostlist, limits};

use super::volumes::SCRATCH_PARENT;
use super::{StartContext, cpus};
use crate::job::JobRecord;
use crate::observe::ReportView;
use crate::tenancy::{JobEnvironment, Source};
use crate::text::random_token;

const SCRATCH_VARIABLE: &str = "SLURM_TMPDIR";
/// Apptainer gives each rank a user namespace of its own, and so none may open another's files in `/proc` or copy from its
/// memory. UCX and MPICH would try, and fail. Programs outside a container do not get these.
const INSIDE_APPTAINER: [(&str, &str); 3] =
    [("UCX_POSIX_USE_PROC_LINK", "n"), ("UCX_MODULES", "^cma"), ("MPICH_CH4_CMA_ENABLE", "0")];

/// All but what differs from node to node.
pub fn common(
    job: &JobRecord,
    start: &Start,
    hosts: &[String],
    environment: &JobEnvironment,
    context: &StartContext,
) -> Launch {
    let (parsed, spec, terms, index) = (job.parsed(), &job.spec, &start.terms, start.task.index);
    let (snapshot, tasks, identity) = (context.snapshot, &parsed.tasks.all, &environment.identity);
    let each_node = |count: fn(&Share) -> u32| counts::compress(&start.shares.iter().map(count).collect::<Vec<_>>());
    let shared = environment.mounts.iter().filter(|mount| mount.claim().is_some());
    let lasting = shared.clone().filter(|mount| !mount.read_only);
    let required = environment.mounts.iter().filter_map(|mount| {
        let what = match &mount.source {
            Source::Secret(name) => format!("secret {name}"),
            Source::ConfigMap(name) => format!("config map {name}"),
            _ => return None,
        };
        let what = mount.sub_path.as_ref().map_or(what.clone(), |key| format!("key {key} of {what}"));
        Some(RequiredVolume { path: mount.path.clone(), what })
    });
    // A site's own choice stands, unless the job has asked for a size.
    let is_sites =
        environment.variables.contains_key(SCRATCH_VARIABLE) && start.shares.iter().all(|it| it.tmp_bytes == 0);
    let scratch = (!is_sites).then(|| format!("{SCRATCH_PARENT}/{}", job.task_id(index)));
    let mut option_variables = option_variables(spec, &parsed.request);
    option_variables.extend(scratch.clone().map(|path| (SCRATCH_VARIABLE.into(), path)));
    let for_apptainer = INSIDE_APPTAINER.iter().filter(|_| context.settings.user_namespaces);
    let for_apptainer = for_apptainer.map(|(name, value)| (format!("APPTAINERENV_{name}"), value.to_string()));
    Launch {
        cluster: context.settings.cluster_name.clone(),
        job_id: job.task_id(index),
        job_name: parsed.job_name.to_string(),
        partition: slurm_name(&snapshot.partitions, &terms.partition, |found| &found.slurm_name),
        account: slurm_name(&snapshot.accounts, &terms.account, |found| &found.slurm_name),
        qos: terms.qos.as_ref().map(|name| slurm_name(&snapshot.qoses, name, |found| &found.slurm_name)),
        licenses: (!terms.licenses.is_empty()).then(|| hpcq_types::licenses::format(&terms.licenses)),
        reservation: (terms.reservation.as_ref())
            .map(|name| slurm_name(&snapshot.reservations, name, |found| &found.slurm_name)),
        restart_count: job.progress.history(index).restarts,
        array: parsed.array.map(|_| ArrayTask {
            job_id: parsed.id.0,
            index,
            count: u32::try_from(tasks.len()).unwrap_or(u32::MAX),
            min: tasks.first().unwrap_or(index),
            max: tasks.last().unwrap_or(index),
            step: array::step(tasks),
        }),
        user: User { name: identity.login.clone(), uid: identity.uid, gid: identity.gid, home: identity.home.clone() },
        groups: identity.groups.iter().map(|group| Group { name: group.name.clone(), gid: group.id }).collect(),
        // Other groups matter only where other people's files are.
        strict_groups: environment.mounts.iter().any(|mount| mount.granted && mount.claim().is_some()),
        node_list: hostlist::compress(hosts),
        tasks_per_node: each_node(|share| share.tasks),
        cpus_per_node: each_node(cpus),
        usable_cpus_per_node: each_node(|share| match share.threads_per_core {
            Some(threads) if share.cpus_given() > 0 => share.cpus_given().min(share.cores.saturating_mul(threads)),
            _ => cpus(share),
        }),
        exclusive: terms.exclusive,
        option_variables,
        asked: asked(&parsed.request, context.partition),
        components: components(&parsed.request, start, context.partition),
        binding: Binding {
            cpu_bind: spec.cpu_bind.clone(),
            default_cpu_bind: default_cpu_bind(start, context),
            gpu_bind: spec.gpu_bind.clone(),
            distribution: spec.distribution.clone(),
            threads_per_core: None,
            tasks_per_core: spec.tasks_per_core,
            tasks_per_socket: spec.tasks_per_socket,
            hint: spec.hint.map(|hint| hint.name().into()),
        },
        gpu_resource: context.partition.gpu_resource.to_string(),
        command: spec.command.clone().unwrap_or_default(),
        arguments: spec.arguments.clone().unwrap_or_default(),
        variables: spec.env.clone().unwrap_or_default(),
        site_variables: for_apptainer.chain(environment.variables.clone()).collect(),
        profile: environment.profile.clone(),
        task_prologs: environment.task_prologs.clone(),
        user_directories: environment.user_directories.iter().cloned().chain(scratch).collect(),
        volumes: lasting.map(|mount| mount.path.clone()).collect(),
        mounts: shared.map(|mount| mount.path.clone()).collect(),
        required_volumes: required.collect(),
        working_directory: spec.working_dir.clone(),
        streams: Streams {
            output: spec.output.clone(),
            error: spec.error.clone(),
            input: spec.input.clone(),
            append: spec.open_mode == Some(OpenMode::Append),
        },
        submitter: spec.submitter.clone().map(|submitter| Submitter {
            directory: submitter.directory,
            host: submitter.host,
            variables: submitter.env.unwrap_or_default(),
            umask: submitter.umask.and_then(|text| limits::parse_umask(&text).ok()),
            limits: submitter.limits.and_then(|text| limits::parse(&text).ok()).unwrap_or_default(),
            propagate: submitter.propagate.unwrap_or_default(),
            nice: submitter.process_priority.unwrap_or_default(),
            address: submitter.address,
            ports: submitter.ports.unwrap_or_default(),
        }),
        neighbours: context.neighbours.to_vec(),
        payload: spec.payload.clone().map_or_else(Payload::default, |payload| Payload {
            script: payload.script.unwrap_or_default(),
            exported: payload.exported.unwrap_or_default(),
            assigned: payload.assigned.unwrap_or_default(),
        }),
        time_limit_seconds: terms.time_limit.0,
        kill_grace_seconds: snapshot.settings.kill_grace.0,
        warning: job.warning.clone(),
        token: random_token(),
        slurm_commands: spec.has_slurm_commands(),
        controller_namespace: context.installation.namespace.clone(),
        report_address: context.installation.report_address.map(|address| address.to_string()),
        kept_output_bytes: context.settings.history.output.bytes_per_job,
        image: spec.image.as_deref().or(context.partition.defaults.image.as_deref()).unwrap_or_default().into(),
        image_pull_secrets: spec.image_pull_secrets.clone().unwrap_or_default(),
        // Where the pod's root is the job's, the kubelet makes it read-only. Mounts may need a new top directory.
        container: Container {
            read_only: environment
                .container
                .read_only
                .filter(|_| !environment.has_read_only_root() || !environment.container.mounts.is_empty()),
            ..environment.container.clone()
        },
        ..Launch::default()
    }
}

/// What one pod's node adds.
pub fn on_node(rank: u32, node: Option<&Node>, report: Option<&ReportView>, share: &Share) -> OnNode {
    let uses_gpus = share.gpus > 0 || share.gpu_shares > 0;
    let plain = OnNode {
        rank,
        memory_mebibytes: share.memory_bytes >> 20,
        gpus: share.gpus,
        threads_per_core: share.threads_per_core,
        agent_limits_jobs: report.is_some_and(|report| report.limits_jobs),
        gpu_groups: report.filter(|_| uses_gpus).map(|report| report.gpu_groups.clone()).unwrap_or_default(),
        ..OnNode::default()
    };
    let Some((report, layout)) = node.and_then(|node| node.report.as_ref()).zip(share.layout.as_ref()) else {
        return plain;
    };
    let confinement = (report.pinning == Pinning::Agent && !layout.cpus.is_empty()).then(|| {
        // On an AC922 the GPUs' own memory is NUMA nodes without CPUs, and CUDA fails without them.
        let gpu_memory = report.cpuless_numa_nodes.iter().copied().filter(|_| !layout.gpus.is_empty());
        let mems: IndexSet = layout.numa_nodes.iter().chain(gpu_memory).collect();
        let mems = if layout.numa_nodes.is_empty() { String::new() } else { mems.kernel_list() };
        Confinement { cpus: layout.cpus.kernel_list(), mems, timeout_seconds: None }
    });
    let gpu = |index: u32| report.gpus.get(index as usize);
    let device = |index| GpuDevice { index, numa_node: gpu(index).and_then(|found| found.gpu.numa_node) };
    let shared = layout.gpus.first().and_then(gpu).filter(|_| share.gpu_shares > 0);
    OnNode {
        confinement,
        gpus: share.gpus.max(shared.is_some().into()),
        gpu_devices: layout.gpus.iter().map(device).collect(),
        gpu_share_percent: shared.map(|gpu| share.gpu_shares.saturating_mul(100).div_ceil(gpu.shares.max(1))),
        ..plain
    }
}

fn option_variables(spec: &HpcJobSpec, request: &Request) -> BTreeMap<String, String> {
    // sbatch has put these in `env`, since only it knows which options were typed.
    let gpus = request.gpus.as_ref().filter(|_| spec.submitter.is_none()).and_then(|gpus| {
        let (name, count) = match gpus.count {
            GpuCount::Total(count) => ("SLURM_GPUS", count),
            GpuCount::PerNode(count) => ("SLURM_GPUS_PER_NODE", count),
            GpuCount::PerSocket(count) => ("SLURM_GPUS_PER_SOCKET", count),
            GpuCount::PerTask(_) => return None,
        };
        Some((name, count.to_string()))
    });
    let shards = request.gres.iter().find(|resource| &*resource.name == "shard");
    let variables = [
        gpus,
        shards.map(|shards| ("SLURM_SHARDS_ON_NODE", shards.count.to_string())),
        spec.dependency.clone().map(|text| ("SLURM_JOB_DEPENDENCY", text)),
        (spec.container.as_ref().and_then(|it| it.image_file.clone()).or(spec.image.clone()))
            .map(|image| ("SLURM_CONTAINER", image)),
        (spec.node_list.clone().filter(|_| !request.rules.task_nodes.is_empty()))
            .map(|list| ("SLURM_ARBITRARY_NODELIST", list)),
        (spec.overcommit == Some(true)).then(|| ("SLURM_OVERCOMMIT", "1".into())),
        spec.open_mode.map(|mode| ("SLURM_OPEN_MODE", if mode == OpenMode::Append { "a" } else { "t" }.into())),
    ];
    variables.into_iter().flatten().map(|(name, value)| (name.into(), value)).collect()
}

fn asked(request: &Request, partition: &Partition) -> Asked {
    Asked {
        tasks: request.tasks.or(request.tasks_per_node).is_some(),
        tasks_per_node: request.tasks_per_node,
        cpus_per_task: request.cpus_per_task,
        mebibytes_per_cpu: match request.memory.or(partition.defaults.memory) {
            Some(Memory::PerCpu(bytes)) => Some(bytes >> 20),
            _ => None,
        },
        mebibytes_per_gpu: match request.memory {
            Some(Memory::PerGpu(bytes)) => Some(bytes >> 20),
            _ => None,
        },
        gpus_per_task: match request.gpus.as_ref().map(|gpus| gpus.count) {
            Some(GpuCount::PerTask(count)) => Some(count),
            _ => None,
        },
    }
}

fn components(request: &Request, start: &Start, partition: &Partition) -> Vec<Component> {
    let first = Some(request).filter(|_| !request.components.is_empty());
    let component = |(number, part): (u32, &Request)| {
        let mut shares = start.shares.iter().filter(|share| share.component == number).peekable();
        let memory_mebibytes = shares.peek().map_or(0, |share| share.memory_bytes >> 20);
        Component { nodes: shares.count() as u32, memory_mebibytes, asked: asked(part, partition) }
    };
    (0..).zip(first.into_iter().chain(&request.components)).map(component).collect()
}

/// The nodes' choice if they all agree, then the partition's, then the cluster's.
fn default_cpu_bind(start: &Start, context: &StartContext) -> Option<String> {
    let mut choices = start.shares.iter().map(|share| context.snapshot.nodes.get(&share.node)?.labels.get(CPU_BIND));
    let first = choices.next().flatten().filter(|choice| choice.parse::<CpuBind>().is_ok());
    let agreed = first.filter(|_| choices.all(|choice| choice == first));
    agreed.or(context.extras.cpu_bind.as_ref()).or(context.settings.cpu_bind.as_ref()).cloned()
}

/// Scripts know policy objects by their Slurm names.
fn slurm_name<T>(all: &BTreeMap<Name, T>, name: &Name, field: fn(&T) -> &Option<Name>) -> String {
    all.get(name).and_then(|found| field(found).as_ref()).unwrap_or(name).to_string()
}
