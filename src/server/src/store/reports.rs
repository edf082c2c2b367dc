//! Stores what launchers and agents measure. A job controls its own reports, so every part of one is bounded.

use std::collections::{BTreeMap, HashMap};

use hpcq_protocol::history::{Entry, GpuReport, GpuUse, MOST_STEPS, Point, Series, Step, StepId};
use itertools::Itertools;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;

use super::codec;
use super::keys::{AttemptKey, JobPod, OF_ATTEMPT, OF_POD, POD_COLUMNS, PodKey, cut, now};
use crate::database::Database;
use crate::database::sql::{Value, insert, sql, sum};
use crate::error::{Error, Result};

pub const PODS: &str = "pods (job, task_index, attempt, rank, namespace, updated, gpus, series)";
pub const STEPS: &str = "steps (job, task_index, attempt, rank, step, body)";
/// The rank of what came with an entry, and so is merged already.
const WHOLE_ATTEMPT: i64 = -1;
/// Later steps get less room for their texts.
const STEPS_WITH_LONG_TEXTS: i64 = 1000;
/// The stored bytes of the steps of all an attempt's pods.
const MOST_STEP_BYTES: i64 = 32 << 20;
/// New steps stop here, which leaves room for the last reports of those that run.
const MOST_STEP_BYTES_FOR_NEW: i64 = MOST_STEP_BYTES / 8 * 7;
/// What a step's row takes, beyond its body.
const ROW_BYTES: i64 = 64;
const LONGEST_HOST_NAME: usize = 63;
const LONGEST_GPU_REPORT: u32 = 3600;

/// All that agents have said of one pod.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gpus {
    pub series: Series,
    /// The time of the latest report, in microseconds.
    until: i64,
    seconds: u64,
    percent_seconds: u64,
    peak_bytes: u64,
}

impl Gpus {
    fn add(&mut self, report: &GpuReport) {
        let (seconds, percent) =
            (report.seconds.min(LONGEST_GPU_REPORT), u64::from(report.gpu_use.busy_percent.min(100)));
        let ago = |seconds: u32| report.at.checked_sub(SignedDuration::from_secs(seconds.into())).unwrap_or(report.at);
        if self.series.points.is_empty() {
            self.series = Series::new(ago(seconds));
        }
        for second in 1..=seconds {
            self.series
                .add(ago(second), Point { busy_milliseconds: 10 * percent, peak_bytes: report.gpu_use.peak_bytes });
        }
        let (seconds, peak_bytes) = (u64::from(seconds), report.gpu_use.peak_bytes);
        self.join(&Self { seconds, percent_seconds: seconds * percent, peak_bytes, ..Self::default() });
        self.until = report.at.as_microsecond();
    }

    /// Adds the other's totals, but not its series.
    pub fn join(&mut self, other: &Self) {
        self.seconds = self.seconds.saturating_add(other.seconds);
        self.percent_seconds = self.percent_seconds.saturating_add(other.percent_seconds);
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
    }

    pub fn total(&self) -> Option<GpuUse> {
        let percent = self.percent_seconds.saturating_add(self.seconds / 2).checked_div(self.seconds)?;
        Some(GpuUse { busy_percent: percent.try_into().unwrap_or(u32::MAX), peak_bytes: self.peak_bytes })
    }
}

fn number(id: StepId) -> i64 {
    match id {
        StepId::Batch => -3,
        StepId::Extern => -2,
        StepId::Interactive => -1,
        StepId::Number(number) => number.into(),
    }
}

pub fn step_row(pod: PodKey, step: &Step) -> Vec<Value> {
    pod.row([number(step.id).into(), codec::encode(step).into()])
}

fn bounded(mut step: Step) -> Step {
    let (name, text) = if number(step.id) < STEPS_WITH_LONG_TEXTS { (256, 4096) } else { (64, 256) };
    step.name = cut(&step.name, name).into();
    step.submit_line = step.submit_line.map(|line| cut(&line, text).into());
    // A part of a host list would name other nodes.
    if step.node_list.len() > text {
        step.node_list.clear();
    }
    let Step { cpu_milliseconds, resident_bytes, virtual_bytes, major_faults, read_bytes, written_bytes, .. } =
        &mut step;
    for measure in [cpu_milliseconds, resident_bytes, virtual_bytes, major_faults, read_bytes, written_bytes] {
        for extreme in measure.iter_mut().flat_map(|measure| [&mut measure.least, &mut measure.most]) {
            extreme.node = cut(&extreme.node, LONGEST_HOST_NAME).into();
        }
    }
    step
}

/// Makes the pod's row, or sets one of its blobs unless `blob` is empty. False if the row is another namespace's.
async fn put(connection: &mut AnyConnection, pod: &JobPod, column: &str, blob: Vec<u8>) -> Result<bool> {
    let set = if blob.is_empty() { String::new() } else { format!(", {column} = excluded.{column}") };
    let upsert = format!(
        "INSERT INTO {PODS} VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT ({POD_COLUMNS})
        DO UPDATE SET updated = excluded.updated {set} WHERE pods.namespace = excluded.namespace"
    );
    let (gpus, series) = if column == "gpus" { (blob, Vec::new()) } else { (Vec::new(), blob) };
    let row = pod.key.row([pod.namespace.as_str().into(), now().into(), gpus.into(), series.into()]);
    Ok(sql(upsert).bind_all(row).run(connection).await? > 0)
}

/// Each step, and the series, replaces its earlier report. Steps past [`MOST_STEPS`] or the attempt's bytes are not kept.
pub async fn store_steps(database: &Database, pod: &JobPod, steps: Vec<Step>, series: Option<Series>) -> Result<()> {
    if series.as_ref().is_some_and(|series| series.points.len() > Series::MOST_POINTS) {
        return Err(Error::Invalid(format!("a series may have at most {} points", Series::MOST_POINTS)));
    }
    let steps = steps.into_iter().filter(|step| number(step.id) < MOST_STEPS.into());
    let steps = BTreeMap::from_iter(steps.map(|step| (step.id, step)));
    let bodies = Vec::from_iter(steps.into_values().map(|step| (number(step.id), codec::encode(&bounded(step)))));
    let series = series.as_ref().map(codec::encode).unwrap_or_default();
    let mut transaction = database.write_report().await?;
    if !put(&mut transaction, pod, "series", series).await? {
        return transaction.commit().await.and(Err(Error::NotOwner));
    }
    put_steps(&mut transaction, pod.key, bodies).await?;
    transaction.commit().await
}

/// Stores those of these numbers and bodies for which the attempt has room. The script and step 0 always have it.
async fn put_steps(connection: &mut AnyConnection, pod: PodKey, steps: Vec<(i64, Vec<u8>)>) -> Result<()> {
    if steps.is_empty() {
        return Ok(());
    }
    let select = sql(format!("SELECT {} FROM pods WHERE {OF_ATTEMPT}", sum("step_bytes")));
    let (before,): (i64,) = select.bind_all(pod.attempt.values()).one(connection).await?;
    let numbers = steps.iter().map(|(number, _)| number).join(", ");
    let select = sql(format!("SELECT step, LENGTH(body) FROM steps WHERE {OF_POD} AND step IN ({numbers})"));
    let stored: HashMap<i64, i64> = select.bind_all(pod.values()).all(connection).await?.into_iter().collect();
    let (mut rows, mut added) = (Vec::new(), 0);
    for (number, body) in steps {
        let (more, most) = match stored.get(&number) {
            Some(length) => (body.len() as i64 - length, MOST_STEP_BYTES),
            None => (body.len() as i64 + ROW_BYTES, MOST_STEP_BYTES_FOR_NEW),
        };
        if number <= 0 || more <= 0 || before + added + more <= most {
            added += more;
            rows.push(pod.row([number.into(), body.into()]));
        }
    }
    let conflict = format!("ON CONFLICT ({POD_COLUMNS}, step) DO UPDATE SET body = excluded.body");
    insert(connection, STEPS, rows, &conflict).await?;
    let update = sql(format!("UPDATE pods SET step_bytes = step_bytes + ? WHERE {OF_POD}"));
    update.bind(added).bind_all(pod.values()).run(connection).await.map(drop)
}

/// A report that is no later than its pod's latest is a repeat, and changes nothing.
pub async fn store_gpus(database: &Database, reports: &[(JobPod, GpuReport)]) -> Result<()> {
    let mut transaction = database.write_report().await?;
    for (pod, report) in reports {
        let select = sql(format!("SELECT gpus FROM pods WHERE {OF_POD}")).bind_all(pod.key.values());
        let (stored,): (Vec<u8>,) = select.optional(&mut transaction).await?.unwrap_or_default();
        let mut gpus: Gpus = codec::decode_optional(&stored)?.unwrap_or_default();
        if report.at.as_microsecond() > gpus.until {
            gpus.add(report);
            put(&mut transaction, pod, "gpus", codec::encode(&gpus)).await?;
        }
    }
    transaction.commit().await
}

/// Moves the steps and the GPU use of imported entries to where those of other entries are.
pub async fn take_from_entries(connection: &mut AnyConnection, entries: Vec<&mut Entry>) -> Result<()> {
    let (mut pods, mut steps) = (Vec::new(), Vec::new());
    for entry in entries {
        if entry.steps.is_empty() && entry.gpu_use.is_none() {
            continue;
        }
        let key = AttemptKey::from(&entry.key()).pod(WHOLE_ATTEMPT);
        steps.extend(std::mem::take(&mut entry.steps).iter().map(|step| step_row(key, step)));
        let gpus = entry.gpu_use.take().map(|GpuUse { busy_percent, peak_bytes }| {
            codec::encode(&Gpus { seconds: 1, percent_seconds: busy_percent.into(), peak_bytes, ..Gpus::default() })
        });
        let (namespace, end) = (entry.job.user.namespace.as_str(), entry.part.end.unwrap_or(entry.job.submitted));
        let blobs = [gpus.unwrap_or_default(), Vec::new()].map(Value::from);
        pods.push(key.row([namespace.into(), end.as_microsecond().into()].into_iter().chain(blobs)));
    }
    insert(connection, PODS, pods, "ON CONFLICT DO NOTHING").await?;
    insert(connection, STEPS, steps, "ON CONFLICT DO NOTHING").await
}
