//! A job's keys, on the lines and in the order that Slurm has them.

use jiff::Timestamp;

use super::layout::{null, per, span};
use crate::query::row::Row;
use crate::query::{Caller, Given, files, job_fields, megabytes};

pub fn lines(row: &Row, given: &Given, caller: &Caller) -> Vec<String> {
    let (job, part, size) = (&*row.job, &*row.part, row.size());
    let date = |moment: Option<Timestamp>| moment.map_or("Unknown".into(), |moment| caller.date(moment));
    let throttle = job.throttle.map(|most| format!(" ArrayTaskThrottle={most}")).unwrap_or_default();
    let array = row.task_text().map(|tasks| format!(" ArrayJobId={} ArrayTaskId={tasks}{throttle}", job.id));
    let (priority, elapsed) = (job_fields::priority(row), span(row.elapsed(caller), "N/A"));
    let (limit, least) = (span(part.time_limit_seconds, "Partition_Limit"), span(job.time_min_seconds, "N/A"));
    let (user, requeue, batch) = (&job.user, u8::from(job.requeue), u8::from(job.batch));
    let [sockets, cores, threads] = job.shape.map(job_fields::or_any);
    let mut lines = vec![
        format!("JobId={}{} JobName={}", row.id, array.unwrap_or_default(), job.name),
        format!("UserId={}({}) GroupId={}({}) MCS_label=N/A", user.login, user.uid, user.group(), user.gid),
        format!("Priority={priority} Nice={} Account={} QOS={}", job.nice, null(&part.account), null(&part.qos)),
        format!("JobState={} Reason={} Dependency={}", part.state.names()[0], row.reason(), null(&job.dependency)),
        format!(
            "Requeue={requeue} Restarts={} BatchFlag={batch} Reboot=0 ExitCode={}",
            part.restarts,
            row.script_exit_code()
        ),
        format!("RunTime={elapsed} TimeLimit={limit} TimeMin={least}"),
        format!("SubmitTime={} EligibleTime={}", date(Some(job.submitted)), date(row.eligible())),
        format!("StartTime={} EndTime={} Deadline=N/A", date(row.start()), date(row.end())),
        format!("Partition={}", null(&part.partition)),
        format!("ReqNodeList={} ExcNodeList={}", null(&job.required_nodes), null(&job.excluded_nodes)),
        format!("NodeList={}", part.node_list.as_deref().unwrap_or_default()),
    ];
    lines.extend(job_fields::first_host(row).map(|host| format!("BatchHost={host}")));
    lines.push(format!(
        "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={} ReqB:S:C:T=0:0:{cores}:{threads}",
        size.nodes, size.cpus, job.tasks, job.cpus_per_task
    ));
    lines.push(format!("TRES={}", row.resources()));
    lines.push(format!("Socks/Node={sockets} NtasksPerN:B:S:C={}:0:*:* CoreSpec=*", job.tasks_per_node.unwrap_or(0)));
    let own = job.private.clone().unwrap_or_default();
    let placement = own.placement.iter().filter(|_| given.has("details"));
    let placement = placement.filter(|[nodes, ..]| job.array.is_none() || part.node_list.as_ref() == Some(nodes));
    lines.extend(placement.map(|[nodes, cpus, gpus]| {
        let gres = if gpus.is_empty() { String::new() } else { format!("gpu(IDX:{gpus})") };
        format!("  Nodes={nodes} CPU_IDs={cpus} GRES={gres}")
    }));
    let (unit, memory) = job.memory_megabytes.map_or(("Node", "0".into()), |it| (per(it.1), megabytes(it.0)));
    lines.push(format!("MinCPUsNode={} MinMemory{unit}={memory} MinTmpDiskNode=0", job_fields::least_cpus(row)));
    lines.push(format!("Features={} DelayBoot=00:00:00", null(&job.features)));
    let sharing = if job.exclusive { "NO" } else { "OK" };
    lines.push(format!("OverSubscribe={sharing} Contiguous=0 Licenses=(null) Network=(null)"));
    let [input, output, error] = [0, 1, 2].map(|place| Some(files::fill(&files::patterns(row)?[place], row)));
    let gres = |gres: &Option<String>| gres.as_ref().map(|gres| format!("gres:{gres}"));
    let optional = [
        ("Reservation", job.reservation.clone()),
        ("Command", job.private.as_ref().map(|own| null(&own.command))),
        ("WorkDir", own.directory),
        ("Comment", own.comment),
        ("StdErr", error),
        ("StdIn", input),
        ("StdOut", output),
        ("TresPerJob", gres(&job.gres_per_job)),
        ("TresPerNode", gres(&job.gres)),
        ("TresPerTask", gres(&job.gres_per_task)),
    ];
    lines.extend(optional.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?))));
    lines.push(format!("HpcJob={}/{}", user.namespace, job.object_name));
    lines
}
