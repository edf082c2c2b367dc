//! The grammar of options for a job's rank, its mail, and what is measured and tuned on its nodes.
//!
//! Slurm passes over some mistakes in these, so scripts have them. Such a value is taken, with a caveat.

use hpcq_types::text::{excerpt, number};
use hpcq_types::{signal, time};
use itertools::Itertools;

use super::values::{self, Parsed, one_of, specification, submission};
use super::{BadValue, Error, Value};

const MOST_NICE: i64 = 2_147_483_645;
/// The highest that an HpcJob takes.
const TOP_PRIORITY: u64 = i32::MAX as u64;
const MAIL_TYPES: [&str; 13] = [
    "NONE",
    "ARRAY_TASKS",
    "INVALID_DEPEND",
    "BEGIN",
    "END",
    "FAIL",
    "REQUEUE",
    "STAGE_OUT",
    "TIME_LIMIT_50",
    "TIME_LIMIT_80",
    "TIME_LIMIT_90",
    "TIME_LIMIT",
    "ALL",
];
const LEVELS: [&str; 4] = ["Low", "Medium", "High", "HighM1"];
const GOVERNORS: [&str; 6] = ["Conservative", "OnDemand", "Performance", "PowerSave", "SchedUtil", "UserSpace"];
const PROFILES: [&str; 4] = ["Energy", "Lustre", "Network", "Task"];
pub(super) const NO_REBOOT: &str = "nodes are never rebooted for a job; leave it out";

fn usage(headline: String, advice: &str) -> BadValue {
    Error::new(headline, advice).usage().into()
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The whole number that the text begins with, which is all that Slurm reads.
fn leading_number(text: &str) -> Option<i64> {
    let text = text.trim();
    let sign = usize::from(text.starts_with(['+', '-']));
    let digits = text[sign..].bytes().take_while(u8::is_ascii_digit).count();
    (digits > 0).then(|| text[..sign + digits].parse().unwrap_or(i64::MAX))
}

pub(super) fn not_a_number(text: &str) -> Option<String> {
    let is_plain = text.is_empty() || text.trim().parse::<i64>().is_ok() || text.eq_ignore_ascii_case("top");
    let read = leading_number(text).unwrap_or(0);
    (!is_plain).then(|| format!("is read as {read}, since {:?} is not a whole number", excerpt(text)))
}

pub(super) fn nice(text: &str) -> Parsed {
    match leading_number(text).unwrap_or(if text.is_empty() { 100 } else { 0 }) {
        nice @ 0..=MOST_NICE => Ok(nice.unsigned_abs().into()),
        nice if (-MOST_NICE..0).contains(&nice) => Ok(Value::Negative(nice)),
        _ => Err(usage(
            format!("error: Invalid --nice value, out of range (+/- {MOST_NICE})"),
            "write a number such as 100, which is taken off the job's priority",
        )),
    }
}

/// As in Slurm, 0 asks for nothing.
pub(super) fn priority(text: &str) -> Parsed {
    match leading_number(text).unwrap_or(0) {
        _ if text.eq_ignore_ascii_case("top") => Ok(TOP_PRIORITY.into()),
        0 => Ok(Value::Unset),
        ..0 => Err(usage("error: Priority must be >= 0".into(), "write a number such as 1000, or TOP")),
        priority => Ok(priority.unsigned_abs().min(TOP_PRIORITY).into()),
    }
}

pub(super) fn mail_types(text: &str) -> Parsed {
    let (types, mistakes): (Vec<_>, Vec<_>) = items(text).map(|word| one_of(word, &MAIL_TYPES)).partition_result();
    match mistakes.into_iter().next() {
        Some(mistake) if types.is_empty() => Err(mistake),
        _ if types.contains(&"NONE") => Ok(Value::Unset),
        _ => values::text(&types.iter().unique().join(",")),
    }
}

pub(super) fn unknown_mail_type(text: &str) -> Option<String> {
    let BadValue::Specification(cause) = items(text).find_map(|word| one_of(word, &MAIL_TYPES).err())? else {
        return None;
    };
    Some(format!("is read without one event: {cause}"))
}

/// The events in Slurm's order, with `ALL` written out.
pub(super) fn list_mail_types(text: &str) -> String {
    let all = if items(text).contains(&"ALL") { &MAIL_TYPES[2..8] } else { &[] };
    MAIL_TYPES.iter().filter(|it| **it != "ALL" && (all.contains(it) || items(text).contains(*it))).join(",")
}

/// `[R|B:]signal[@seconds]`. `R` lets a job run into a reservation that may start late, which none here does.
pub(super) fn warning_signal(text: &str) -> Parsed {
    let text = text.trim().to_ascii_uppercase();
    let text = match text.split_once(':') {
        Some(("R", rest)) => rest.to_owned(),
        Some(("RB" | "BR", rest)) => format!("B:{rest}"),
        _ => text,
    };
    text.parse::<signal::Warning>().map_err(specification)?;
    Ok(text.into())
}

/// The words other than `expedite` are for `SBATCH_REQUEUE`, which once stood for an option with no value.
pub(super) fn requeue(text: &str) -> Parsed {
    if text.eq_ignore_ascii_case("expedite") {
        let advice = "a requeued job takes its turn by policy, as in Slurm by default; write --requeue alone";
        return Err(submission("Requested operation not supported on this system", advice));
    }
    values::bare_switch(text).map_err(|_| specification("write --requeue alone"))
}

pub(super) fn reboot(_: &str) -> Parsed {
    Err(submission("Access/permission denied", NO_REBOOT))
}

/// `[type=]seconds,...`
pub(super) fn sampling_intervals(text: &str) -> Parsed {
    for item in items(text) {
        let (kind, seconds) = item.split_once('=').unwrap_or(("task", item));
        match (one_of(kind, &["task", "energy", "network", "filesystem"]), number(seconds)) {
            (Ok("task"), Some(0)) if item.contains('=') => {
                let advice = "tasks are always sampled; leave out task=0";
                return Err(submission("Invalid accounting frequency requested", advice));
            }
            (Ok(_), Some(_)) => {}
            _ => {
                let headline = format!("error: Invalid --acctg-freq specification: {}", excerpt(text));
                return Err(usage(headline, "write intervals in seconds, such as task=30"));
            }
        }
    }
    values::text(text)
}

pub(super) fn unsampled(text: &str) -> Option<String> {
    let is_lacking = |item: &&str| match item.split_once('=') {
        Some((kind, seconds)) => !kind.eq_ignore_ascii_case("task") && seconds != "0",
        None => *item == "0",
    };
    let item = items(text).find(is_lacking)?;
    Some(format!("{} is ignored: tasks are always sampled, and nothing else is", excerpt(item)))
}

pub(super) fn profile(text: &str) -> Parsed {
    let has = |word: &str| items(text).any(|item| item.eq_ignore_ascii_case(word));
    match PROFILES.iter().filter(|kind| has("all") || has(kind)).join(",") {
        _ if has("none") => Ok("None".into()),
        kinds if kinds.is_empty() => {
            Err(usage(format!("error: invalid --profile={} option", excerpt(text)), "write task, all or none"))
        }
        kinds => Ok(kinds.into()),
    }
}

pub(super) fn unprofiled(text: &str) -> Option<String> {
    let is_met = items(text).all(|item| one_of(item, &["none", "task"]).is_ok());
    (!is_met).then(|| "is ignored but for tasks, whose CPU time and memory are always kept over time".into())
}

/// A cluster has no features, so it is among those that `!list` allows.
pub(super) fn cluster_features(text: &str) -> Option<String> {
    (!text.starts_with('!')).then(|| "is ignored: this cluster is in no federation, and has no features".into())
}

/// For a list of which Slurm takes whichever starts the job first.
pub(super) fn only_the_first(text: &str) -> Option<String> {
    let (first, _) = items(text).next_tuple()?;
    Some(format!("is read as {}: a job has only one, so the others are not tried", excerpt(first)))
}

/// `p1[-p2][:governor]`
pub(super) fn cpu_frequency(text: &str) -> Parsed {
    let word = |word: &str| match number(word) {
        Some(kilohertz) => Some(kilohertz.to_string()),
        None => one_of(word, &LEVELS).or(one_of(word, &GOVERNORS)).ok().map(String::from),
    };
    let part = |part: &str| Some(part.splitn(2, '-').map(word).collect::<Option<Vec<_>>>()?.join("-"));
    let parts: Option<Vec<_>> = text.splitn(2, ':').map(part).collect();
    let headline =
        format!("error: unrecognized --cpu-freq argument {:?}\nerror: Invalid --cpu-freq argument", excerpt(text));
    Ok(parts.ok_or_else(|| usage(headline, "write kilohertz, or a word such as high"))?.join(":").into())
}

/// `[memory=]level,...[,verbose]`
pub(super) fn gpu_frequency(text: &str) -> Parsed {
    let level = |item: &str| number(item).is_some() || one_of(item, &LEVELS).is_ok();
    if items(text).all(|item| item == "verbose" || level(item.split_once('=').map_or(item, |(_, value)| value))) {
        return values::text(text);
    }
    let headline = format!("error: Invalid --gpu-freq argument: gpu:{}", excerpt(text));
    Err(usage(headline, "write megahertz, or a word such as high"))
}

/// `margin@delay`
pub(super) fn memory_update(text: &str) -> Parsed {
    const FORM: &str = "write a percentage and a time, such as 20@5";
    let lacking = || usage("error: --mem-update requires MARGIN@DELAY format".into(), FORM);
    let (margin, delay) = text.split_once('@').ok_or_else(lacking)?;
    number(margin).and(time::parse(delay).ok()).map(|_| text.into()).ok_or_else(|| specification(FORM))
}
