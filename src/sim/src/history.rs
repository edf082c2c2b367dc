//! Jobs that really ran, as a trace. Each keeps its user, account, partition and shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::Snapshot;
use hpcq_types::{Account, Instant, Job, JobId, Name, Request, Seconds};

use crate::machine::{Machine, find};
use crate::replay::{Submission, one_task};
use crate::swf::{Trace, TraceJob};

/// A period of a cluster's history.
pub struct History {
    /// The period in words.
    pub description: String,
    pub start: Instant,
    pub jobs: Vec<PastJob>,
    /// How many of its tasks have no run that could be replayed.
    pub without_a_run: usize,
}

/// A job, or a task of an array.
pub struct PastJob {
    pub id: u64,
    /// Its namespace.
    pub user: Name,
    /// When it became free to start.
    pub submitted: Instant,
    pub waited: Seconds,
    pub run_time: Seconds,
    pub cpus: u32,
    /// Its partition, QOS and account have their Slurm names.
    pub request: Request,
}

impl History {
    /// The trace, and what each of its jobs asked for. Jobs with more than `most_cpus` are dropped.
    pub(crate) fn into_trace(mut self, most_cpus: u64) -> (Trace, Vec<PastJob>) {
        let (mut trace, count) = (Trace::default(), self.jobs.len());
        self.jobs.retain(|job| u64::from(job.cpus) <= most_cpus);
        self.jobs.sort_by_key(|job| (job.submitted, job.id));
        let dropped =
            [("no run time", self.without_a_run), ("more processors than the machine", count - self.jobs.len())];
        trace.dropped.extend(dropped.into_iter().filter(|(_, count)| *count > 0));
        for job in &self.jobs {
            let limit = job.request.time.unwrap_or(Seconds::LONGEST).clamp(Seconds(1), Seconds::LONGEST);
            trace.cut += usize::from(job.run_time > limit);
            trace.jobs.push(TraceJob {
                number: job.id.cast_signed(),
                submitted: (job.submitted.0 - self.start.0).max(0),
                // The history counts in whole seconds.
                run_time: job.run_time.clamp(Seconds(1), limit),
                limit,
                processors: job.cpus.max(1),
                user: job.user.to_string(),
            });
        }
        (trace, self.jobs)
    }
}

/// Numbers the jobs in the trace's order, and lets their users charge their accounts. Also counts the jobs whose
/// partition or QOS the site lacks, which get the default.
pub(crate) fn admit(machine: &mut Machine, trace: &Trace, jobs: &[PastJob]) -> (BTreeMap<JobId, Submission>, usize) {
    let mut requests = std::collections::HashMap::new();
    let (mut workload, mut moved) = (BTreeMap::new(), 0);
    for (id, (job, past)) in (1..).zip(trace.jobs.iter().zip(jobs)) {
        let (request, is_moved) = requests.entry((&past.request, job.limit)).or_insert_with(|| {
            let (request, is_moved) = on_site(&machine.site, &machine.request, &past.request);
            (Arc::new(Request { time: Some(job.limit), has_image: true, ..request }), is_moved)
        });
        moved += usize::from(*is_moved);
        if let Some(name) = &request.account {
            let new = || Account { name: name.clone(), shares: 1, ..Account::default() };
            machine.site.accounts.entry(name.clone()).or_insert_with(new).users.insert(past.user.clone());
        }
        let submitted = machine.origin + Seconds(job.submitted.unsigned_abs());
        let arrival = Job { submitted, ..one_task(past.user.clone(), request.clone()) };
        workload.insert(JobId(id), Submission { job: arrival, run_time: job.run_time, fails: false });
    }
    (workload, moved)
}

/// `asked`, with the site's names. What the flags have `chosen` for every job wins.
fn on_site(site: &Snapshot, chosen: &Request, asked: &Request) -> (Request, bool) {
    let text = |name: Option<&Name>| name.map(Name::to_string);
    let partition = find("partition", &site.partitions, &text(asked.partitions.first()), |it| &it.slurm_name);
    let qos = find("QOS", &site.qoses, &text(asked.qos.as_ref()), |it| &it.slurm_name);
    let account = find("account", &site.accounts, &text(asked.account.as_ref()), |it| &it.slurm_name);
    let is_moved = partition.is_err() && chosen.partitions.is_empty() || qos.is_err() && chosen.qos.is_none();
    let own_account = account.ok().flatten().map(|it| it.name.clone()).or(asked.account.clone());
    let mut request = Request {
        partitions: chosen
            .partitions
            .first()
            .or(partition.ok().flatten().map(|it| &it.name))
            .cloned()
            .into_iter()
            .collect(),
        qos: chosen.qos.clone().or(qos.ok().flatten().map(|it| it.name.clone())),
        account: chosen.account.clone().or(own_account).or(Some(crate::swf::TRACE_ACCOUNT.into())),
        ..asked.clone()
    };
    request.licenses.retain(|name, _| site.settings.licenses.contains_key(name));
    (request, is_moved)
}
