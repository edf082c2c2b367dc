//! The limits that QOSes and associations share, under the several names that sacctmgr has for each.

use serde_json::Value;

use super::output::{Error, Notes, put};
use super::record::{Pair, Record};

/// Reads a list such as `cpu=4,mem=8G,gres/gpu=1` into the group of limits at `field`.
pub(super) fn resources(
    record: &mut Record,
    keys: &str,
    spec: &mut Value,
    field: &str,
    notes: &mut Notes,
) -> Result<(), Error> {
    let Some(list) = record.take(keys) else { return Ok(()) };
    for item in list.items() {
        let (name, amount) = item.split_once('=').ok_or_else(|| list.error("write a list such as cpu=4,mem=8G"))?;
        let pair = Pair::new(name, amount, &list.origin);
        let (limit, value): (_, Option<Value>) = match name.to_ascii_lowercase().as_str() {
            "cpu" => ("cpus", pair.number()?.map(Value::from)),
            "node" => ("nodes", pair.number()?.map(Value::from)),
            "gres/gpu" => ("gpus", pair.number()?.map(Value::from)),
            "mem" => ("memory", memory(&pair)?.map(|amount| hpcq_types::memory::quantity(amount).into())),
            _ => {
                list.skip(notes, item);
                continue;
            }
        };
        put(spec, &format!("{field}.{limit}"), value);
    }
    Ok(())
}

/// sacctmgr prints some amounts with a fraction, such as 62.50G.
fn memory(pair: &Pair) -> Result<Option<u64>, Error> {
    let scaled = |(unit, megabytes): (char, f64)| Some(pair.value.strip_suffix(unit)?.parse::<f64>().ok()? * megabytes);
    match [('G', 1024.0), ('T', 1024.0 * 1024.0)].into_iter().find_map(scaled) {
        Some(megabytes) if (0.0..1e12).contains(&megabytes) => Ok(Some(megabytes.round() as u64)),
        _ => pair.memory(),
    }
}

/// Reads each key's number into its field. Where several keys bear on one field, the tightest holds.
pub(super) fn counts(record: &mut Record, spec: &mut Value, fields: &[(&str, &str)]) -> Result<(), Error> {
    for (keys, field) in fields {
        let earlier = spec.pointer(&format!("/{}", field.replace('.', "/"))).and_then(Value::as_u64);
        put(spec, field, record.number(keys)?.map(|count| u64::from(count).min(earlier.unwrap_or(u64::MAX))));
    }
    Ok(())
}

/// `maxTime` and `perJob`.
pub(super) fn per_job(record: &mut Record, spec: &mut Value, notes: &mut Notes) -> Result<(), Error> {
    put(spec, "maxTime", record.time_limit("MaxWall|MaxWallDurationPerJob")?);
    resources(record, "MaxTRES|MaxTRESPerJob|MaxTRESPJ", spec, "perJob", notes)?;
    counts(record, spec, &[("MaxCPUs|MaxCPUsPerJob", "perJob.cpus"), ("MaxNodes|MaxNodesPerJob", "perJob.nodes")])
}

/// The `Grp` limits.
pub(super) fn group(record: &mut Record, spec: &mut Value, field: &str, notes: &mut Notes) -> Result<(), Error> {
    resources(record, "GrpTRES", spec, field, notes)?;
    let limits = [
        ("GrpCPUs", "cpus"),
        ("GrpNodes", "nodes"),
        ("GrpJobs", "runningJobs"),
        ("GrpSubmit|GrpSubmitJobs", "submittedJobs"),
    ];
    limits.iter().try_for_each(|(keys, limit)| counts(record, spec, &[(keys, &format!("{field}.{limit}"))]))
}
