//! Measures the history's store: `history-bench ATTEMPTS FOLDER` for SQLite, or `history-bench ATTEMPTS URL` for PostgreSQL.
//!
//! It stores a year of attempts by 2,000 users in 200 accounts, as packed batches, and then asks the readers' questions
//! and prints the answers as JSON. HTTP is left out, since a caller's token needs a cluster. In a database that an
//! earlier run has filled, wholly or in part, it stores only what is missing.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{Stream, TryStreamExt};
use hpcq_protocol::history::{
    Dimension, Entry, GpuUse, Item, Measure, Query, Step, Submission, UsageQuery, Used, Viewer, Wait, pack, unpack,
};
use hpcq_protocol::records::{Private, Size, State};
use hpcq_server::{Database, Error, store};
use jiff::Timestamp;
use serde_json::json;

const DAY: u64 = 86_400;
const YEAR: u64 = 365 * DAY;
const USERS: u64 = 2000;
const BATCH: u64 = 500;

/// The same number for the same two, on every run.
fn random(id: u64, purpose: u64) -> u64 {
    let mixed = (id * 16 + purpose + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed ^ (mixed >> 31)
}

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_second(1_767_225_600 + seconds as i64).expect("it is within a few years")
}

/// A job with one step and its request. Low-numbered users submit most: the first has 2% of all jobs.
fn items(id: u64, attempts: u64) -> [Item; 2] {
    let user = (random(id, 0) % 1_000_000).pow(2) * USERS / 1_000_000_000_000;
    let (login, node) = (format!("user{user}"), format!("node{:03}", random(id, 1) % 500));
    let (submitted, wait) = (id * YEAR / attempts, random(id, 2) % (1 << (random(id, 3) % 17)));
    let (seconds, cpus) = (1 + random(id, 4) % (1 << (6 + random(id, 5) % 13)), 1 << (2 * (random(id, 6) % 4)));
    let (start, end) = (at(submitted + wait), Some(at(submitted + wait + seconds)));
    let size = Size { nodes: 1, cpus, gpus: u64::from(user.is_multiple_of(10)), memory_megabytes: Some(2048 * cpus) };
    let (busy, peak_bytes) = (random(id, 7) % (1000 * seconds * cpus), (random(id, 8) % (1 << 20)) << 12);
    let measure = |value| Some(Measure::of_task(value, 0, &node));
    let mut entry = Entry {
        task_id: id,
        attempt: 1,
        eligible: Some(at(submitted)),
        charge: 1000 * seconds * cpus,
        ledger: Some(format!("account{}", user % 200)),
        waits: vec![Wait { reason: "Priority".into(), seconds: wait }],
        used: Some(Used { user_milliseconds: busy, peak_bytes, ..Used::default() }),
        gpu_use: (size.gpus > 0).then_some(GpuUse { busy_percent: 80, peak_bytes }),
        steps: vec![Step {
            name: "batch".into(),
            node_list: node.clone(),
            start,
            end,
            state: State::Completed,
            exit_code: Some(0),
            tasks: 1,
            allocated: size,
            user_milliseconds: busy,
            cpu_milliseconds: measure(busy),
            resident_bytes: measure(peak_bytes),
            virtual_bytes: measure(3 * peak_bytes),
            major_faults: measure(0),
            read_bytes: measure(random(id, 9) >> 34),
            written_bytes: measure(random(id, 10) >> 36),
            ..Step::default()
        }],
        ..Entry::default()
    };
    let (job, part, directory) = (&mut entry.job, &mut entry.part, format!("/home/{login}/runs/{}", id % 97));
    (job.id, job.name, job.object_name, job.submitted) =
        (id, "solve".into(), format!("solve-{:x}", id % 999_983), at(submitted));
    (job.object_uid, job.requested) = (format!("{:016x}-{:016x}", random(id, 11), random(id, 12)), size);
    (job.user.namespace, job.user.login, job.user.uid) = (login.clone(), login.clone(), 1000 + user as u32);
    let submit_line = Some(format!("sbatch -c {cpus} solve.sh {id}"));
    job.private = Some(Private { submit_line, directory: Some(directory.clone()), ..Private::default() });
    (part.state, part.start, part.end, part.allocated) = (State::Completed, Some(start), end, Some(size));
    (part.account, part.partition, part.node_list) = (entry.ledger.clone(), Some("batch".into()), Some(node));
    let spec = json!({"cpusPerTask": cpus, "timeLimit": "3d", "workingDirectory": directory});
    let script_pieces = vec![format!("hpcq-script-{:040x}", random(user, 13))];
    let submission = Submission { job_id: id, job_uid: job.object_uid.clone(), namespace: login, spec, script_pieces };
    [Item::Submission(submission.into()), Item::Entry(entry.into())]
}

async fn find(database: &Database, query: Query) -> anyhow::Result<usize> {
    drain(store::search(database.clone(), Viewer::administrator(), query)).await
}

/// The lowest id that is not stored, by bisection.
async fn first_missing(database: &Database, attempts: u64) -> anyhow::Result<u64> {
    let (mut stored, mut missing) = (0, attempts + 1);
    while missing - stored > 1 {
        let id = stored.midpoint(missing);
        match find(database, Query { ids: vec![id], ..Query::default() }).await? {
            0 => missing = id,
            _ => stored = id,
        }
    }
    Ok(missing)
}

/// Prints the attempts stored a second: over all, and over the last tenth.
async fn fill(database: &Database, attempts: u64) -> anyhow::Result<()> {
    let mut spans = Vec::new();
    for first in (first_missing(database, attempts).await?..=attempts).step_by(BATCH as usize) {
        let (mut lines, ids) = (Vec::new(), first..=attempts.min(first + BATCH - 1));
        for item in ids.clone().flat_map(|id| items(id, attempts)) {
            serde_json::to_writer(&mut lines, &item)?;
        }
        let (batch, began) = (pack(&lines), Instant::now());
        let stored = store::store_items(database, unpack(&batch)?).await?;
        spans.push((stored, began.elapsed()));
        ensure!(stored == ids.count() as u64, "the database holds other jobs");
    }
    let rate = |spans: &[(u64, Duration)]| {
        spans.iter().map(|span| span.0).sum::<u64>() as f64
            / spans.iter().map(|span| span.1).sum::<Duration>().as_secs_f64()
    };
    if !spans.is_empty() {
        println!("rate {:.0}\nlast-rate {:.0}", rate(&spans), rate(&spans[spans.len() * 9 / 10..]));
    }
    Ok(())
}

/// Prints the rows as the server would, and counts them.
async fn drain<Row: serde::Serialize>(pages: impl Stream<Item = Result<Vec<Row>, Error>>) -> anyhow::Result<usize> {
    let (mut pages, mut rows) = (Box::pin(pages), 0);
    while let Some(page) = pages.try_next().await? {
        std::hint::black_box(serde_json::to_vec(&page)?);
        rows += page.len();
    }
    Ok(rows)
}

/// Prints the median and the slowest of the rounds in milliseconds, and the most rows.
async fn time(label: &str, rounds: u64, ask: impl AsyncFn(u64) -> anyhow::Result<usize>) -> anyhow::Result<()> {
    let (mut spans, mut rows) = (Vec::new(), 0);
    for round in 0..rounds {
        let began = Instant::now();
        rows = rows.max(ask(round).await?);
        spans.push(1000.0 * began.elapsed().as_secs_f64());
    }
    spans.sort_by(f64::total_cmp);
    println!(
        "{label} {:.1}\n{label}-slowest {:.1}\n{label}-rows {rows}",
        spans[spans.len() / 2],
        spans[spans.len() - 1]
    );
    Ok(())
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let usage = "usage: history-bench ATTEMPTS FOLDER|URL";
    let [_, attempts, place] = &Vec::from_iter(std::env::args())[..] else { anyhow::bail!(usage) };
    let attempts = attempts.parse::<std::num::NonZeroU64>().context(usage)?.get();
    let database = if place.contains("://") { Database::postgresql(place)? } else { Database::sqlite(place.as_ref())? };
    database.migrate().await?;
    fill(&database, attempts).await?;
    println!("bytes {}", database.size().await?.unsigned_abs() / attempts);

    let find = async |query| find(&database, query).await;
    let month = |round: u64, users| {
        let since = round % 12 * 30 * DAY;
        Query { since: Some(at(since)), until: Some(at(since + 30 * DAY)), users, steps: true, ..Query::default() }
    };
    let one_job = |round| Query { ids: vec![1 + random(round, 14) % attempts], steps: true, ..Query::default() };
    time("job", 200, async |round| find(one_job(round)).await).await?;
    time("month", 50, async |round| {
        find(month(round, vec![format!("user{}", 1 + random(round, 15) % (USERS - 1))])).await
    })
    .await?;
    time("busiest-month", 5, async |round| find(month(round, vec!["user0".into()])).await).await?;
    // From a local midnight, so that both ends are parts of days in UTC.
    let year = UsageQuery {
        since: at(DAY - 3600),
        until: at(YEAR + DAY - 3600),
        by: [Dimension::Account, Dimension::User].into(),
        ..UsageQuery::default()
    };
    time("year", 5, async |_| {
        drain(store::usage(database.clone(), Viewer::administrator(), year.clone()).await?).await
    })
    .await?;
    time("everybody", 1, async |_| find(month(5, Vec::new())).await).await?;

    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    println!("memory {}", peak.context("the kernel gives no VmHWM")? * 1024 / 1_000_000);
    Ok(())
}
