//! A job's keys, on the lines and in the order that Slurm has them.

use hpcq_protocol::records::{Job, Per};
use hpcq_types::time::format_padded;
use jiff::Timestamp;

use crate::query::columns::or_null;
use crate::query::row::Row;
use crate::query::{Caller, Given, files, job_fields, megabytes};

pub fn lines(row: &Row, _given: &Given, caller: &Caller) -> Vec<String> {
    let (job, part, size) = (&*row.job, &*row.part, row.size());
    let Job { user, tasks, cpus_per_task, .. } = job;
    let span = |seconds: Option<u64>, absent: &str| seconds.map_or(absent.into(), format_padded);
    let date = |moment: Option<Timestamp>| moment.map_or("Unknown".into(), |moment| caller.date(moment));
    let throttle = job.throttle.map(|most| format!(" ArrayTaskThrottle={most}")).unwrap_or_default();
    let array = row.task_text().map(|tasks| format!(" ArrayJobId={} ArrayTaskId={tasks}{throttle}", job.id));
    let (priority, elapsed) = (job_fields::priority(row), span(row.elapsed(caller), "N/A"));
    let (limit, least) = (span(part.time_limit_seconds, "Partition_Limit"), span(job.time_min_seconds, "N/A"));
    let (requeue, batch, code) = (u8::from(job.requeue), u8::from(job.batch), row.script_exit_code());
    let [sockets, cores, threads] = job.shape.map(job_fields::or_any);
    let (account, qos, dependency) = (or_null(&part.account), or_null(&part.qos), or_null(&job.dependency));
    let mut lines = vec![
        format!("JobId={}{} JobName={}", row.id, array.unwrap_or_default(), job.name),
        format!("UserId={}({}) GroupId={}({}) MCS_label=N/A", user.login, user.uid, user.group(), user.gid),
        format!("Priority={priority} Nice={} Account={account} QOS={qos}", job.nice),
        format!("JobState={} Reason={} Dependency={dependency}", part.state.names()[0], row.reason()),
        format!("Requeue={requeue} Restarts={} BatchFlag={batch} Reboot=0 ExitCode={code}", part.restarts),
        format!("RunTime={elapsed} TimeLimit={limit} TimeMin={least}"),
        format!("SubmitTime={} EligibleTime={}", date(Some(job.submitted)), date(row.eligible())),
        format!("StartTime={} EndTime={} Deadline=N/A", date(row.start()), date(row.end())),
        format!("Partition={}", or_null(&part.partition)),
        format!("ReqNodeList={} ExcNodeList={}", or_null(&job.required_nodes), or_null(&job.excluded_nodes)),
        format!("NodeList={}", part.node_list.as_deref().unwrap_or_default()),
    ];
    lines.extend(row.first_host().map(|host| format!("BatchHost={host}")));
    let counts = format!("NumNodes={} NumCPUs={} NumTasks={tasks}", size.nodes, size.cpus);
    lines.push(format!("{counts} CPUs/Task={cpus_per_task} ReqB:S:C:T=0:0:{cores}:{threads}"));
    lines.push(format!("TRES={}", row.resources()));
    lines.push(format!("Socks/Node={sockets} NtasksPerN:B:S:C={}:0:*:* CoreSpec=*", job.tasks_per_node.unwrap_or(0)));
    let own = job.private.clone().unwrap_or_default();
    let (memory, unit) = job.memory_megabytes.map_or(("0".into(), Per::Node), |(amount, per)| (megabytes(amount), per));
    lines.push(format!("MinCPUsNode={} MinMemory{unit}={memory} MinTmpDiskNode=0", job_fields::least_cpus(row)));
    lines.push(format!("Features={} DelayBoot=00:00:00", or_null(&job.features)));
    let sharing = if job.exclusive { "NO" } else { "OK" };
    lines.push(format!("OverSubscribe={sharing} Contiguous=0 Licenses={} Network=(null)", or_null(&job.licenses)));
    let [input, output, error] = [0, 1, 2].map(|place| Some(files::fill(&files::patterns(row)?[place], row)));
    let gres = |gres: &Option<String>| gres.as_ref().map(|gres| format!("gres:{gres}"));
    let optional = [
        ("Reservation", job.reservation.clone()),
        ("Command", job.private.as_ref().map(|own| or_null(&own.command).text)),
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
