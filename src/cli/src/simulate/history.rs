//! Reads a period of the cluster's history as jobs for the simulator.

use std::collections::HashMap;
use std::ops::ControlFlow;

use hpcq_client::queue::client::Queue;
use hpcq_protocol::history::{Entry, Query};
use hpcq_protocol::records::{Job, Per, Size};
use hpcq_sim::{History, PastJob};
use hpcq_slurm::query::{HistorySource, Period, past};
use hpcq_types::{GpuCount, GpuRequest, Instant, Memory, NodeRange, Request, Seconds};
use jiff::Zoned;

/// The jobs that were submitted in the period, and have ended.
pub async fn read(text: &str) -> anyhow::Result<History> {
    let Period { since, until } = Period::parse(text, &Zoned::now())?;
    let description = format!("{} to {}", since.strftime("%F %T"), until.strftime("%F %T UTC"));
    let mut history = History { description, start: Instant(since.as_second()), jobs: Vec::new(), without_a_run: 0 };
    let mut arrivals = HashMap::new();
    let add = |entry: Entry| {
        // A replay has preemptions of its own. So a task arrives as for its first attempt, and runs as in its last.
        let task = (entry.job.object_uid.clone(), entry.key().index);
        let (submitted, eligible) = arrivals.remove(&task).unwrap_or((entry.job.submitted, entry.eligible));
        if entry.requeued {
            arrivals.insert(task, (submitted, eligible));
        } else if (since..until).contains(&submitted) {
            match past_job(&Entry { eligible, job: Job { submitted, ..entry.job.clone() }, ..entry.clone() }) {
                Some(job) => history.jobs.push(job),
                None => history.without_a_run += past::tasks_of(&entry).len() as usize,
            }
        }
        ControlFlow::Continue(())
    };
    let query = Query { since: Some(since), until: Some(until), ..Query::default() };
    Queue::connect().await?.history_entries(&query, add).await?;
    Ok(history)
}

fn past_job(entry: &Entry) -> Option<PastJob> {
    let (Entry { job, part, .. }, size, start) = (entry, entry.part.allocated?, entry.part.start?);
    // This stands for its holds and dependencies.
    let free = entry.eligible.unwrap_or(job.submitted).max(job.submitted).min(start);
    let request = Request {
        partitions: part.partition.as_deref().map(Into::into).into_iter().collect(),
        qos: part.qos.as_deref().map(Into::into),
        account: part.account.as_deref().map(Into::into),
        time: part.time_limit_seconds.map(Seconds),
        exclusive: job.exclusive,
        licenses: job.licenses.as_deref().and_then(|list| hpcq_types::licenses::parse(list).ok()).unwrap_or_default(),
        requeue: Some(job.requeue),
        ..if entry.imported { as_given(size) } else { as_asked(job, size) }
    };
    Some(PastJob {
        id: entry.task_id,
        user: job.user.namespace.as_str().into(),
        submitted: Instant(free.as_second()),
        waited: Seconds((start.as_second() - free.as_second()).unsigned_abs()),
        run_time: Seconds(entry.run_seconds()),
        cpus: small(size.cpus),
        request,
    })
}

fn small(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

fn as_asked(job: &Job, size: Size) -> Request {
    let least = small(job.requested.nodes.max(1));
    let most = job.max_nodes.or((least > 1).then(|| small(size.nodes)));
    let gpus = |text: &Option<String>, each: fn(u32) -> GpuCount| {
        let text = text.as_deref()?.strip_prefix("gpu:")?;
        let (model, count) = text.rsplit_once(':').map_or((None, text), |(model, count)| (Some(model.into()), count));
        Some(GpuRequest { count: each(count.parse().ok()?), model })
    };
    let asked = gpus(&job.gres, GpuCount::PerNode).or(gpus(&job.gres_per_job, GpuCount::Total));
    let memory = job.memory_megabytes.map(|(megabytes, per)| match (megabytes.saturating_mul(1 << 20), per) {
        (0, _) => Memory::WholeNode,
        (bytes, Per::Node) => Memory::PerNode(bytes),
        (bytes, Per::Cpu) => Memory::PerCpu(bytes),
        (bytes, Per::Gpu) => Memory::PerGpu(bytes),
    });
    let given = as_given(size);
    Request {
        nodes: most.map(|most| NodeRange { min: least, max: most.max(least) }),
        tasks: Some(small(job.tasks.max(1))),
        tasks_per_node: job.tasks_per_node,
        cpus_per_task: Some(job.cpus_per_task.max(1)),
        memory: memory.or(given.memory),
        gpus: asked.or(gpus(&job.gres_per_task, GpuCount::PerTask)).or(given.gpus),
        ..Request::default()
    }
}

/// Another scheduler's records have no tasks, so each node gets one with its share of the whole.
fn as_given(size: Size) -> Request {
    let nodes = size.nodes.max(1);
    let memory = size.memory_megabytes.filter(|megabytes| *megabytes >= nodes);
    Request {
        nodes: Some(NodeRange { min: small(nodes), max: small(nodes) }),
        tasks: Some(small(nodes)),
        cpus_per_task: Some(small(size.cpus.div_ceil(nodes).max(1))),
        memory: memory.map(|megabytes| Memory::PerNode((megabytes / nodes).saturating_mul(1 << 20))),
        gpus: (size.gpus > 0).then(|| GpuRequest { count: GpuCount::Total(small(size.gpus)), model: None }),
        ..Request::default()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use hpcq_sim::{Files, JobOptions, Machine, replay_history};
    use serde_json::{Value, json};

    use super::*;

    /// It became free to start at second 100, and ran for 10 minutes on two whole nodes of Marconi100.
    fn ran(id: u64, partition: &str, qos: &str, imported: bool) -> Value {
        json!({"taskId": id, "attempt": 1, "imported": imported, "eligible": "1970-01-01T00:01:40Z",
            "job": {"user": {"namespace": "ann"}, "tasks": 2, "cpusPerTask": 128, "requested": {"nodes": 2}, "gres": "gpu:4"},
            "part": {"partition": partition, "qos": qos, "account": "new_grant", "timeLimitSeconds": 3600,
                "allocated": {"nodes": 2, "cpus": 256, "gpus": 8, "memoryMegabytes": 2000},
                "start": "1970-01-01T01:00:00Z", "end": "1970-01-01T01:10:00Z"}})
    }

    fn schedule(machine: Machine, entries: &[Value]) -> String {
        let jobs =
            entries.iter().filter_map(|entry| past_job(&serde_json::from_value(entry.clone()).unwrap())).collect();
        let history = History { description: "a day".into(), start: Instant(0), jobs, without_a_run: 0 };
        let file = tempfile::NamedTempFile::new().unwrap();
        replay_history(machine, history, &Files { settings: None, schedule: Some(file.path().into()), report: None })
            .unwrap();
        std::fs::read_to_string(file).unwrap()
    }

    #[test]
    fn on_a_site_each_job_meets_the_limits_of_its_own_partition_and_qos() {
        let directory = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../manifests/sites/marconi100"));
        let site = hpcq_controller::site::load(directory).unwrap();
        let options = JobOptions { partition: None, qos: None, account: None };
        // The QOS for debugging allows a user two nodes at a time.
        let debugging = |id, imported| ran(id, "m100_usr_prod", "m100_qos_dbg", imported);
        let entries = [debugging(7, false), debugging(8, true), ran(9, "m100_usr_prod", "normal", false)];

        let starts = schedule(Machine::of_whole_site(site, directory, &options).unwrap(), &entries);

        assert_eq!(starts, "job,start\n7,100\n8,700\n9,100\n");
    }

    #[test]
    fn on_equal_processors_a_job_takes_as_many_as_it_had_cpus() {
        let entries = [ran(7, "any", "any", false), ran(8, "any", "any", false)];
        assert_eq!(schedule(Machine::of_processors(300), &entries), "job,start\n7,100\n8,700\n");
    }
}
