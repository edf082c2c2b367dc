//! One HTML page that needs no script and no other file.

use std::collections::BTreeMap;

use anyhow::Result;
use hpcq_types::{Name, Seconds};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::plots::{self, Timeline};
use super::rows::{Row, duration};
use crate::replay::{Record, Replay, Run, Summary, Waits};

const USERS_SHOWN: usize = 15;

/// The longest run of each class, and its name.
const LENGTHS: [(u64, &str); 6] = [
    (60, "to 1 min"),
    (600, "to 10 min"),
    (3600, "to 1 h"),
    (4 * 3600, "to 4 h"),
    (12 * 3600, "to 12 h"),
    (u64::MAX, "longer"),
];

const STYLE: &str = "
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 900px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin: 1.8em 0 .2em }
p { color: #52606d; margin: 0 }
svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2em 1em .2em 0; border-bottom: 1px solid #e2e5e9; vertical-align: top }
th { font-weight: 600; white-space: nowrap }
th[scope=row] { width: 14em }
.numbers :is(th, td) + * { text-align: right }
";

pub fn page(rows: &[Row], replay: &Replay, summary: &Summary, cores: u64) -> Result<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "hpcq simulation" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "hpcq simulation" }
                table { @for (label, value) in rows { tr { th scope="row" { (label) } td { (value) } } } }
                @if summary.waits.is_some() {
                    (over_time(replay, summary, cores)?)
                    (by_class(replay)?)
                    (by_user(replay))
                }
            }
        }
    };
    Ok(page.into_string())
}

fn over_time(replay: &Replay, summary: &Summary, cores: u64) -> Result<Markup> {
    let first = replay.jobs.values().map(|record| record.submitted).min().unwrap_or_default();
    let timeline = Timeline::new(first, summary.span);
    let runs = replay.jobs.values().flat_map(|record| &record.runs);
    let held = runs.map(|run| (run.start, run.end, 100.0 * run.cores as f64 / cores as f64));
    let queued = replay.final_runs().map(|(record, run)| (record.submitted, run.start, 1.0));
    Ok(html! {
        h2 { "Utilisation" }
        (PreEscaped(timeline.plot("% of cores held", 100.0, held)?))
        h2 { "Queue" }
        p { "Jobs that never ran are left out." }
        (PreEscaped(timeline.plot("Jobs waiting", 1.0, queued)?))
    })
}

fn grouped<Key: Ord>(replay: &Replay, key: impl Fn(&Record, &Run) -> Key) -> BTreeMap<Key, Vec<(&Record, &Run)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (record, run) in replay.final_runs() {
        groups.entry(key(record, run)).or_default().push((record, run));
    }
    groups
}

fn by_class(replay: &Replay) -> Result<Markup> {
    let size = |_: &Record, run: &Run| {
        let most = run.cores.next_power_of_two();
        (most, if most <= 2 { most.to_string() } else { format!("to {most}") })
    };
    let length = |_: &Record, run: &Run| {
        let (most, name) = LENGTHS.into_iter().find(|(most, _)| run.length().0 <= *most).unwrap_or_default();
        (most, name.to_string())
    };
    let key =
        |RGBColor(red, green, blue)| html! { span style={ "color: rgb(" (red) "," (green) "," (blue) ")" } { "■" } };
    let section = |title: &str, axis: &str, groups: BTreeMap<(u64, String), Vec<_>>| -> Result<Markup> {
        let bars = |((_, name), runs)| Waits::of(runs).map(|waits| (name, [waits.mean, waits.percentile_95]));
        let classes: Vec<(String, [Seconds; 2])> = groups.into_iter().filter_map(bars).collect();
        Ok(html! {
            h2 { (title) }
            p { (key(plots::MAIN)) " mean " (key(plots::SECOND)) " 95th percentile" }
            (PreEscaped(plots::waits(axis, &classes)?))
        })
    };
    Ok(html! {
        (section("Waits by size", "Cores", grouped(replay, size))?)
        (section("Waits by run time", "Run time", grouped(replay, length))?)
    })
}

fn by_user(replay: &Replay) -> Markup {
    let row = |(user, runs): (Name, Vec<(&Record, &Run)>)| {
        let core_hours: f64 = runs.iter().map(|(_, run)| run.cores as f64 * run.length().0 as f64 / 3600.0).sum();
        Some((user, core_hours, Waits::of(runs)?))
    };
    let mut users: Vec<_> = grouped(replay, |record, _| record.user.clone()).into_iter().filter_map(row).collect();
    users.sort_by(|left, right| right.1.total_cmp(&left.1));
    html! {
        h2 { "Largest users" }
        table.numbers {
            tr { @for title in ["User", "Jobs", "Core-hours", "Mean wait", "Longest wait", "Slowdown"] { th { (title) } } }
            @for (user, core_hours, waits) in users.iter().take(USERS_SHOWN) {
                tr {
                    td { (user) }
                    td { (waits.tasks) }
                    td { (format!("{core_hours:.1}")) }
                    td { (duration(waits.mean)) }
                    td { (duration(waits.longest)) }
                    td { (format!("{:.1}", waits.mean_bounded_slowdown)) }
                }
            }
        }
    }
}
