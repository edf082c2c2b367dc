//! A job's keys and a step's, on the lines and in the order that Slurm has them.

use hpcq_protocol::history::StepId;
use hpcq_protocol::records::{Flag, Per, Placement};
use hpcq_types::hostlist;
use hpcq_types::time::format_padded;
use itertools::Itertools;
use jiff::Timestamp;

use crate::query::columns::or_null;
use crate::query::job_fields::or_any;
use crate::query::json::values::flags;
use crate::query::row::Row;
use crate::query::steps::Running;
use crate::query::{Caller, files, job_values, megabytes};

/// A line for a key that Slurm leaves out if it has no value.
fn optional(key: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
    value.map(|value| format!("{key}={value}"))
}

pub fn lines(row: &Row, details: bool, caller: &Caller) -> Vec<String> {
    let all = [standing(row, details, caller), times(row, caller), size(row, details), rest(row)];
    all.into_iter().flatten().flatten().collect()
}

fn standing(row: &Row, details: bool, caller: &Caller) -> Vec<Option<String>> {
    let (job, part, user) = (&*row.job, &*row.part, &row.job.user);
    let throttle = job.throttle.map(|most| format!(" ArrayTaskThrottle={most}")).unwrap_or_default();
    let tasks = job_values::task_text(row, caller);
    let array = tasks.map(|tasks| format!(" ArrayJobId={} ArrayTaskId={tasks}{throttle}", job.id)).unwrap_or_default();
    let (requeue, batch, code) = (u8::from(job.requeue), u8::from(job.batch), row.script_exit_code());
    let (account, qos, dependency) = (or_null(&part.account), or_null(&part.qos), or_null(&job.dependency));
    let wckey = job.wckey.as_ref().map(|key| format!(" WCKey={key}")).unwrap_or_default();
    let (label, reason) = (job.mcs_label.as_deref().unwrap_or("N/A"), job_values::reason(row).replace(' ', "_"));
    vec![
        Some(format!("JobId={}{array} JobName={}", row.id, job.name)),
        details.then(|| format!("HpcJob={}/{}", user.namespace, job.object_name)),
        Some(format!("UserId={}({}) GroupId={}({}) MCS_label={label}", user.login, user.uid, user.group(), user.gid)),
        Some(format!("Priority={} Nice={} Account={account} QOS={qos}{wckey}", job_values::priority(row), job.nice)),
        Some(format!("JobState={} Reason={reason} Dependency={dependency}", part.state.names()[0])),
        Some(format!("Requeue={requeue} Restarts={} BatchFlag={batch} Reboot=0 ExitCode={code}", part.restarts)),
        details.then(|| format!("DerivedExitCode={}:{}", row.derived_ending.0, row.derived_ending.1)),
    ]
}

fn times(row: &Row, caller: &Caller) -> Vec<Option<String>> {
    let (job, part) = (&*row.job, &*row.part);
    let span = |seconds: Option<u64>, absent: &str| seconds.map_or(absent.into(), format_padded);
    let date_or = |moment: Option<Timestamp>, absent: &str| moment.map_or(absent.into(), |moment| caller.date(moment));
    let date = |moment| date_or(moment, "Unknown");
    let (limit, least) = (span(part.time_limit_seconds, "Partition_Limit"), span(job.time_min_seconds, "N/A"));
    let (suspended, before) =
        (date_or(part.suspended_since, "None"), job_values::seconds_before_suspension(row, caller));
    let (deadline, planned) = (date_or(job.deadline, "N/A"), date(job_values::last_planned(row, caller)));
    vec![
        Some(format!("RunTime={} TimeLimit={limit} TimeMin={least}", span(row.elapsed(caller), "N/A"))),
        Some(format!("SubmitTime={} EligibleTime={}", date(Some(job.submitted)), date(row.eligible()))),
        Some(format!("AccrueTime={}", date(job_values::accrues_since(row, caller)))),
        Some(format!("StartTime={} EndTime={} Deadline={deadline}", date(row.start()), date(row.end()))),
        job.cron.as_ref().map(|cron| format!("CronJob=Yes CrontabSpec=\"{cron}\"")),
        optional("PreemptTime", job_values::preempted(row).map(|moment| caller.date(moment))),
        Some(format!("SuspendTime={suspended} SecsPreSuspend={before} LastSchedEval={planned} Scheduler=Main")),
    ]
}

fn size(row: &Row, details: bool) -> Vec<Option<String>> {
    let (job, part, size) = (&*row.job, &*row.part, row.size());
    let booked = part.scheduled_nodes.as_ref().map(|nodes| format!(" SchedNodeList={nodes}")).unwrap_or_default();
    let batch_features = job.batch_features.as_ref().map(|it| format!(" BatchFeatures={it}")).unwrap_or_default();
    let most = job_values::max_nodes(row).map(|most| format!("-{most}")).unwrap_or_default();
    let counts = format!("NumNodes={}{most} NumCPUs={} NumTasks={}", size.nodes, size.cpus, job.tasks);
    let [sockets, cores, threads] = job.shape.map(or_any);
    let [per_socket, per_core] = [job.tasks_per_socket, job.tasks_per_core].map(or_any);
    let tasks = format!("NtasksPerN:B:S:C={}:0:{per_socket}:{per_core}", job.tasks_per_node.unwrap_or(0));
    let spared = optional("ThreadSpec", job.thread_spec).unwrap_or(format!("CoreSpec={}", or_any(job.core_spec)));
    let memory = match job.memory_megabytes {
        Some((amount, Per::Gpu)) => format!("TRES={}", megabytes(amount)),
        Some((amount, per)) => format!("{per}={}", megabytes(amount)),
        None => "Node=0".into(),
    };
    let disk = job.tmp_megabytes.map_or("0".into(), megabytes);
    let mut lines = vec![
        Some(format!(
            "Partition={} AllocNode:Sid={}:0",
            or_null(&part.partition),
            or_null(&row.private(|own| &own.host))
        )),
        Some(format!("ReqNodeList={} ExcNodeList={}", or_null(&job.required_nodes), or_null(&job.excluded_nodes))),
        Some(format!("NodeList={}{booked}", part.node_list.as_deref().unwrap_or_default())),
        row.first_host().map(|host| format!("BatchHost={host}{batch_features}")),
        Some(format!("{counts} CPUs/Task={} ReqB:S:C:T=0:0:{cores}:{threads}", job.cpus_per_task)),
        Some(format!("ReqTRES={}", row.requested_resources())),
        Some(format!("AllocTRES={}", or_null(&row.allocated_resources()))),
        Some(format!("Socks/Node={sockets} {tasks} {spared}")),
    ];
    if details && !part.placement.is_empty() {
        lines.push(Some(format!("JOB_GRES={}", or_null(&all_gres(&part.placement)))));
        lines.extend(part.placement.iter().map(
            |Placement { nodes, cpu_ids, memory_megabytes: memory, gres, .. }| {
                let (cpus, gres) = (cpu_ids.as_deref().unwrap_or_default(), gres.as_deref().unwrap_or_default());
                Some(format!("  Nodes={nodes} CPU_IDs={cpus} Mem={memory} GRES={gres}"))
            },
        ));
    }
    lines.push(Some(format!("MinCPUsNode={} MinMemory{memory} MinTmpDiskNode={disk}", job_values::least_cpus(row))));
    lines
}

/// The GPUs of all nodes together, such as `gpu:v100:4`.
fn all_gres(placement: &[Placement]) -> Option<String> {
    let mut counts = std::collections::BTreeMap::<&str, usize>::new();
    for Placement { nodes, gres, .. } in placement {
        let Some(gres) = gres else { continue };
        let nodes = hostlist::expand(nodes).map_or(1, |nodes| nodes.len());
        for item in gres.split(')').filter_map(|item| item.trim_start_matches(',').split_once('(')) {
            let (name, count) = item.0.rsplit_once(':')?;
            *counts.entry(name).or_default() += count.parse::<usize>().ok()?.saturating_mul(nodes);
        }
    }
    (!counts.is_empty()).then(|| counts.iter().map(|(name, count)| format!("{name}:{count}")).join(","))
}

fn rest(row: &Row) -> Vec<Option<String>> {
    let (job, own) = (&*row.job, row.job.private.as_ref());
    let sharing = format!("OverSubscribe={} Exclusive={}", job_values::oversubscribe(job), job_values::exclusive(job));
    let licenses =
        format!("Licenses={} LicensesAlloc={}", or_null(&job.licenses), or_null(&job_values::licenses_held(row)));
    let [input, output, error] = files::paths(row);
    let switches = flags([
        (job.has(Flag::KillOnInvalidDependency), "KillOnInvalidDependent=Yes"),
        (job.has(Flag::KeepOnInvalidDependency), "KillOnInvalidDependent=No"),
        (job.has(Flag::SpreadJob), "SpreadJob=Yes"),
    ]);
    let [per_job, per_node, per_socket, per_task] = job_values::tres_per(job);
    let mail =
        own.map(|own| (own.mail_user.as_ref().unwrap_or(&job.user.login), job_values::mail_types(own).join(",")));
    vec![
        Some(format!("Features={} DelayBoot=00:00:00", or_null(&job.features))),
        optional("Prefer", job.prefer.as_ref()),
        optional("Reservation", job.reservation.as_ref()),
        Some(format!("{sharing} Contiguous={} {licenses} Network=(null)", u8::from(job.has(Flag::Contiguous)))),
        optional("Command", own.map(|own| or_null(&own.command))),
        optional("SubmitLine", row.private(|own| &own.submit_line)),
        optional("WorkDir", row.private(|own| &own.directory)),
        optional("Comment", row.private(|own| &own.comment)),
        optional("Extra", row.private(|own| &own.extra)),
        optional("StdErr", own.map(|_| error.unwrap_or_default())),
        optional("StdIn", input),
        optional("StdOut", output),
        optional("SegmentSize", job.segment_size),
        (!switches.is_empty()).then(|| switches.join(" ")),
        optional("MemPerTres", job_values::memory_per_gpu(job)),
        optional("TresBind", job_values::tres_bind(row)),
        optional("TresPerJob", per_job),
        optional("TresPerNode", per_node),
        optional("TresPerSocket", per_socket),
        optional("TresPerTask", per_task),
        mail.filter(|(_, types)| !types.is_empty()).map(|(user, types)| format!("MailUser={user} MailType={types}")),
    ]
}

pub fn step(running: &Running, caller: &Caller) -> Vec<String> {
    let Running { task, step, .. } = running;
    let (start, limit) = (caller.date(step.start), step.time_limit_seconds.map_or("UNLIMITED".into(), format_padded));
    let (nodes, cpus) = (running.hosts().len(), running.cpus());
    vec![
        format!("StepId={} UserId={} StartTime={start} TimeLimit={limit}", running.name(), task.job.user.uid),
        format!("State={} Partition={} NodeList={}", running.state(), or_null(&task.part.partition), step.node_list),
        format!("Nodes={nodes} CPUs={cpus} Tasks={} Name={} Network=(null)", step.tasks, step.name),
        format!("TRES={}", or_null(&running.resources())),
        "ResvPorts=(null)".into(),
        format!("CPUFreqReq=Default{}", if step.id == StepId::Batch { "" } else { " Dist=Unknown" }),
        "SrunHost:Pid=(null):0".into(),
    ]
}
