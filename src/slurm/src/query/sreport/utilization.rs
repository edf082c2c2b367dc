//! `cluster Utilization`: how the nodes' time was spent.

use std::collections::BTreeMap;

use hpcq_protocol::history::{Entry, NodeStanding, UsageRow};
use jiff::Timestamp;

use super::layout::{Line, Sheet, Value};
use super::request::Request;
use super::tres::Tres;
use super::usage::{self, capacity};
use crate::query::events::{self, Span};
use crate::query::period::Period;
use crate::query::{HistorySource, Source, past};

pub async fn report<Queue: Source + HistorySource>(queue: &Queue, request: &Request) -> Result<Sheet, Queue::Error> {
    let Request { period, now, .. } = *request;
    let spans = events::spans(queue, period.since, now).await?;
    let mut used = UsageRow::default();
    usage::rows(queue, request, &[]).await?.iter().for_each(|row| usage::add(&mut used, row));

    // Only these need every entry of the period.
    let needs_waits = ["Idle", "Planned", "OverCommitted"].iter().any(|field| request.shows(field));
    let mut hours = Hours { period, free: Changes::default(), wanted: Changes::default() };
    if needs_waits && request.tres.contains(&Tres::Cpu) {
        spans.iter().for_each(|span| hours.add_node(span, now));
        usage::each_entry(queue, request, |entry| hours.add_entry(&entry)).await?;
    }

    let line = |&tres: &Tres| {
        let (reported, allocated) = (capacity(&spans, tres, period, now), tres.seconds(&used));
        let out_of_use = spans.iter().filter(|span| span.event.standing != NodeStanding::Up);
        // A drained node may still run jobs.
        let down = capacity(out_of_use, tres, period, now).min(reported.saturating_sub(allocated));
        let free = reported.saturating_sub(allocated) - down;
        let (planned, wanted) = if tres == Tres::Cpu { hours.planned_and_wanted() } else { (0, 0) };
        let planned = planned.min(free);
        let times = [
            ("Allocated", allocated),
            ("Down", down),
            ("PlannedDown", 0),
            ("Idle", free - planned),
            ("Planned", planned),
            ("OverCommitted", wanted - planned),
            ("Reported", reported),
        ];
        let mut fields = BTreeMap::from(times.map(|(field, seconds)| (field, Value::Time(seconds, reported))));
        let mean = reported / period.overlap(period.since, now).max(1);
        fields.insert("TresCount", Value::Text(mean.to_string()));
        fields.insert("TresName", Value::Text(tres.to_string()));
        Line { fields, ..Line::default() }
    };
    Ok(Sheet { lines: request.tres.iter().map(line).collect(), ..Sheet::default() })
}

/// CPU time in each hour of the period. As in Slurm, what is free in an hour is planned as far as jobs waited in it.
struct Hours {
    period: Period,
    free: Changes,
    wanted: Changes,
}

/// By how many CPU-seconds each hour, from 0, differs from the one before. A long span so costs no more than a short.
#[derive(Default)]
struct Changes(BTreeMap<i64, i128>);

impl Changes {
    fn add(&mut self, period: Period, start: Timestamp, end: Timestamp, cpus: i128) {
        let (start, end) = (start.max(period.since), end.min(period.until));
        for (moment, cpus) in [(start, cpus), (end, -cpus)].into_iter().filter(|_| start < end) {
            let second = moment.as_second() - period.since.as_second();
            let (hour, before) = (second / 3600, i128::from(second % 3600));
            *self.0.entry(hour).or_default() += cpus * (3600 - before);
            *self.0.entry(hour + 1).or_default() += cpus * before;
        }
    }

    fn at(&self, hour: i64) -> i128 {
        self.0.get(&hour).copied().unwrap_or(0)
    }
}

impl Hours {
    fn add_node(&mut self, Span { event, end }: &Span, now: Timestamp) {
        if event.standing == NodeStanding::Up {
            self.free.add(self.period, event.at, end.unwrap_or(now), event.size.cpus.into());
        }
    }

    fn add_entry(&mut self, entry: &Entry) {
        let (part, small) = (&entry.part, |count: u64| i128::from(count.min(u32::MAX.into())));
        if let (Some(start), Some(end), Some(size)) = (part.start, part.end, part.allocated) {
            self.free.add(self.period, start, end, -small(size.cpus));
        }
        // Of a task that ran, but whose start is not known, the wait is not known either.
        let has_not_run = part.never_ran || !part.state.is_finished();
        if let Some((eligible, until)) = entry.eligible.zip(part.start.or(part.end.filter(|_| has_not_run))) {
            let cpus = small(entry.job.requested.cpus) * small(past::tasks_of(entry).len());
            self.wanted.add(self.period, eligible, until, cpus);
        }
    }

    fn planned_and_wanted(&self) -> (u64, u64) {
        let hours = || self.free.0.keys().chain(self.wanted.0.keys()).copied();
        let (mut free, mut wanted, mut planned_in_all, mut wanted_in_all) = (0, 0, 0, 0);
        for hour in hours().min().unwrap_or(0)..=hours().max().unwrap_or(0) {
            (free, wanted) = (free + self.free.at(hour), wanted + self.wanted.at(hour));
            planned_in_all += wanted.min(free.max(0));
            wanted_in_all += wanted;
        }
        let seconds = |sum: i128| u64::try_from(sum).unwrap_or(u64::MAX);
        (seconds(planned_in_all), seconds(wanted_in_all))
    }
}
