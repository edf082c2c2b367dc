//! The limits of QOSes and associations, under the several names that sacctmgr has for each.

use hpcq_types::policy_limits::{LIMITS, Scope};
use serde_json::Value;

use super::output::{Error, Notes, put};
use super::record::{Pair, Record};

pub(super) fn of_qos(record: &mut Record, spec: &mut Value, notes: &mut Notes) -> Result<(), Error> {
    per_job(record, Scope::QosJob, spec, notes)?;
    resources(record, "GrpTRES", spec, "total", notes)?;
    counts(record, Scope::QosTotal, spec, "total")?;
    resources(record, "MinTRES|MinTRESPerJob", spec, "minPerJob", notes)?;
    resources(record, "MaxTRESPU|MaxTRESPerUser", spec, "perUser", notes)?;
    resources(record, "MaxTRESPA|MaxTRESPerAccount", spec, "perAccount", notes)?;
    counts(record, Scope::QosUser, spec, "perUser")?;
    counts(record, Scope::QosAccount, spec, "perAccount")
}

/// The `Max` limits of an association, which those below it inherit.
pub(super) fn inherited(record: &mut Record, spec: &mut Value, notes: &mut Notes) -> Result<(), Error> {
    per_job(record, Scope::AccountJob, spec, notes)?;
    counts(record, Scope::AccountUser, spec, "perUser")
}

/// The `Grp` limits of an association.
pub(super) fn group(record: &mut Record, spec: &mut Value, field: &str, notes: &mut Notes) -> Result<(), Error> {
    resources(record, "GrpTRES", spec, field, notes)?;
    counts(record, Scope::AccountTotal, spec, field)
}

fn per_job(record: &mut Record, scope: Scope, spec: &mut Value, notes: &mut Notes) -> Result<(), Error> {
    put(spec, "maxTime", record.time_limit("MaxWall|MaxWallDurationPerJob")?);
    resources(record, "MaxTRES|MaxTRESPerJob|MaxTRESPJ", spec, "perJob", notes)?;
    counts(record, scope, spec, "perJob")
}

/// Reads the limits of a scope that are plain numbers into the group at `field`. Where it has one already, the tighter
/// holds.
fn counts(record: &mut Record, scope: Scope, spec: &mut Value, field: &str) -> Result<(), Error> {
    for (measure, _, _, keys) in LIMITS.iter().filter(|(_, own, ..)| *own == scope) {
        let (Some(keys), name) = (keys, <&str>::from(measure)) else { continue };
        let earlier = spec[field][name].as_u64().unwrap_or(u64::MAX);
        put(spec, &format!("{field}.{name}"), record.number(keys)?.map(|count| earlier.min(count.into())));
    }
    Ok(())
}

/// Reads a list such as `cpu=4,mem=8G,gres/gpu=1` into the group of limits at `field`.
fn resources(record: &mut Record, keys: &str, spec: &mut Value, field: &str, notes: &mut Notes) -> Result<(), Error> {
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
