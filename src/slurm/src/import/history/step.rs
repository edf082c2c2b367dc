//! A step's line.

use hpcq_protocol::history::{Extreme, Measure, Step, StepId};
use hpcq_types::text::excerpt;
use jiff::tz::TimeZone;

use super::header::Fields;
use super::values::{Fallible, amount, item, milliseconds};

/// `name` is what follows the dot in its id. `None` if it never started.
pub fn read(fields: &Fields, name: &str, zone: &TimeZone) -> Fallible<Option<Step>> {
    let id = match name.split('+').next().unwrap_or_default() {
        "batch" => StepId::Batch,
        "extern" => StepId::Extern,
        "interactive" => StepId::Interactive,
        digits => StepId::Number(digits.parse().map_err(|_| format!("{:?} is not a step's id", excerpt(name)))?),
    };
    let (Some(start), end) = fields.run(zone)? else { return Ok(None) };
    let tasks = fields.count("NTasks")?.unwrap_or(1);
    let (user_milliseconds, system_milliseconds) = fields.cpu_milliseconds()?.unwrap_or_default();
    let measure = |list, resource, column| measure(fields, list, resource, column, tasks);
    Ok(Some(Step {
        id,
        name: fields.owned("JobName").unwrap_or_else(|| name.into()),
        node_list: fields.owned("NodeList").unwrap_or_default(),
        submit_line: fields.submit_line(),
        time_limit_seconds: fields.time_limit()?,
        start,
        end,
        state: fields.state()?.0,
        exit_code: fields.ending("ExitCode")?.map(|(code, signal)| if signal > 0 { 128 + signal } else { code }),
        tasks,
        allocated: fields.allocated()?.0,
        user_milliseconds,
        system_milliseconds,
        cpu_milliseconds: measure("TRESUsageIn", "cpu", "CPU")?,
        resident_bytes: measure("TRESUsageIn", "mem", "RSS")?,
        virtual_bytes: measure("TRESUsageIn", "vmem", "VMSize")?,
        major_faults: measure("TRESUsageIn", "pages", "Pages")?,
        read_bytes: measure("TRESUsageIn", "fs/disk", "DiskRead")?,
        written_bytes: measure("TRESUsageOut", "fs/disk", "DiskWrite")?,
    }))
}

/// From a list such as `TRESUsageInMax`, which is exact, or else from a column such as `MaxRSS`.
fn measure(fields: &Fields, list: &str, resource: &str, column: &str, tasks: u64) -> Fallible<Option<Measure>> {
    let text = |figure: &str, detail: &str| {
        let listed = fields.text(&format!("{list}{figure}{detail}")).and_then(|list| item(list, resource));
        listed.or_else(|| fields.text(&format!("{figure}{column}{detail}")))
    };
    let value = |figure: &str| {
        let read = |text| if resource == "cpu" { milliseconds(text) } else { amount(text) };
        let fault = |text| format!("{figure}{column} cannot be {:?}", excerpt(text));
        // Slurm writes INVALID for a CPU time that has overflowed.
        text(figure, "").filter(|text| *text != "INVALID").map(|it| read(it).ok_or_else(|| fault(it))).transpose()
    };
    let (most, least, average, total) = (value("Max")?, value("Min")?, value("Ave")?, value("Tot")?);
    let Some(typical) = average.or(total.map(|total| total / tasks.max(1))).or(most).or(least) else { return Ok(None) };
    let extreme = |figure, value: Option<u64>| Extreme {
        value: value.unwrap_or(typical),
        task: text(figure, "Task").and_then(|task| task.parse().ok()).unwrap_or(0),
        node: text(figure, "Node").unwrap_or_default().into(),
    };
    let total = total.unwrap_or(typical.saturating_mul(tasks));
    Ok(Some(Measure { total, least: extreme("Min", least), most: extreme("Max", most) }))
}
