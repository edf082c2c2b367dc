//! The rows that the terminal and the report both show.

use hpcq_types::Seconds;

use crate::replay::Summary;
use crate::swf::Trace;

pub type Row = (&'static str, String);

pub fn trace_rows(trace: &Trace) -> Vec<Row> {
    let mut rows = vec![("Jobs replayed", trace.jobs.len().to_string())];
    rows.extend(trace.dropped.iter().map(|(cause, count)| ("Dropped", format!("{count} with {cause}"))));
    if trace.cut > 0 {
        rows.push(("Cut to their time limit", trace.cut.to_string()));
    }
    rows
}

pub fn summary_rows(summary: &Summary) -> Vec<Row> {
    let mut rows = Vec::new();
    for (label, reasons) in [("Rejected", &summary.rejected), ("Never started", &summary.never_started)] {
        let row = |(code, (count, first)): (_, &(_, _))| (label, format!("{count} for {code} (the first: {first})"));
        rows.extend(reasons.iter().map(row));
    }
    rows.push(("Jobs run", summary.waits.map_or(0, |waits| waits.tasks).to_string()));
    if summary.preemptions > 0 {
        rows.push(("Preemptions", summary.preemptions.to_string()));
    }
    if let Some(waits) = summary.waits {
        rows.extend([
            ("Time simulated", duration(summary.span)),
            ("Utilisation", format!("{:.1}%", summary.utilisation * 100.0)),
            ("Mean wait", duration(waits.mean)),
            ("Median wait", duration(waits.median)),
            ("95th percentile wait", duration(waits.percentile_95)),
            ("Longest wait", duration(waits.longest)),
            ("Mean bounded slowdown", format!("{:.2}", waits.mean_bounded_slowdown)),
        ]);
    }
    rows
}

pub fn duration(span: Seconds) -> String {
    let seconds = span.0 as f64;
    match span.0 {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{:.1} min", seconds / 60.0),
        7200..864_000 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.1} days", seconds / 86_400.0),
    }
}
