//! Lists of trackable resources, such as `cpu=4,mem=8G,gres/gpu:a100=1`: as limits, as budgets and as prices.

use std::collections::BTreeMap;

use hpcq_types::memory;
use serde_json::{Value, json};

use super::form::{Done, Field, thousandths};
use super::notes::{Effect, Error};
use super::objects::Kind;
use super::record::Pair;
use super::spec::{self, get, items};

/// Each item as a pair of its own, whose key is in lower case and may end in `+` or `-`.
fn split<'a>(list: &'a Pair, advice: &'a str) -> impl Iterator<Item = Result<(Pair, &'a str), Error>> {
    list.items().map(move |item| {
        let (name, amount) = item.split_once('=').ok_or_else(|| list.error(advice))?;
        Ok((Pair::new(&name.trim().to_ascii_lowercase(), amount.trim(), &list.origin), item))
    })
}

/// The new amount after `=`, `+=` or `-=`.
fn changed(item: &Pair, old: Option<u64>, amount: Option<u64>) -> Result<Option<u64>, Error> {
    match (item.sign(), old, amount) {
        (None, ..) => Ok(amount),
        (Some('+'), Some(old), Some(amount)) => Ok(Some(old.saturating_add(amount))),
        (Some(_), Some(old), Some(amount)) => Ok(Some(old.saturating_sub(amount))),
        _ => Err(item.error("there is no limit to add to or take from; set one with =")),
    }
}

/// An item that is not named keeps its limit, as in Slurm.
pub(super) fn limits(field: &mut Field) -> Done {
    let (list, group) = (field.pair, field.path);
    for item in split(list, "write a list such as cpu=4,mem=8G, and cpu=-1 to clear one") {
        let (item, written) = item?;
        let path = match (item.name(), item.name().strip_prefix("gres/gpu:")) {
            ("cpu", _) => vec![group, "cpus"],
            ("core", _) => vec![group, "cores"],
            ("task", _) => vec![group, "tasks"],
            ("node", _) => vec![group, "nodes"],
            ("gres/gpu", _) => vec![group, "gpus"],
            ("mem", _) => vec![group, "memory"],
            (_, Some(model)) if group != "minPerJob" => vec![group, "gpusByType", model],
            _ if item.is_unset() => continue,
            _ => {
                list.add_about(field.notes, Effect::Loosens, written, "hpcq limits CPUs, nodes, memory and GPUs");
                continue;
            }
        };
        let old = path.iter().fold(&*field.spec, |object, key| &object[key]);
        let value = if item.name() == "mem" {
            let old = old.as_str().and_then(|amount| memory::parse(amount.trim_end_matches('i')).ok());
            changed(&item, old, megabytes(&item)?)?.map(|amount| memory::quantity(amount).into())
        } else {
            changed(&item, old.as_u64(), item.number()?.map(u64::from))?.map(Value::from)
        };
        spec::set_at(field.spec, &path, value);
    }
    Ok(())
}

/// sacctmgr prints some amounts with a fraction, such as 62.50G.
fn megabytes(pair: &Pair) -> Result<Option<u64>, Error> {
    let scaled = |(unit, megabytes): (char, f64)| Some(pair.value.strip_suffix(unit)?.parse::<f64>().ok()? * megabytes);
    match [('G', 1024.0), ('T', 1024.0 * 1024.0)].into_iter().find_map(scaled) {
        Some(megabytes) if (0.0..1e12).contains(&megabytes) => Ok(Some(megabytes.round() as u64)),
        _ => pair.memory(),
    }
}

/// `GrpTRESMins`. One of Slurm's billing-hours is one core-hour, and a budget has no amount for CPUs beside that.
pub(super) fn budget(field: &mut Field) -> Done {
    let list = field.pair;
    let mut amounts = BTreeMap::new();
    for item in split(list, "write whole minutes, such as billing=60000, and billing=-1 to clear") {
        let (item, written) = item?;
        let name = match item.name() {
            "billing" | "cpu" => "coreHours",
            "gres/gpu" => "gpuHours",
            _ if item.is_unset() => continue,
            _ => {
                list.add_about(field.notes, Effect::Loosens, written, "a budget counts billing or CPUs, and all GPUs");
                continue;
            }
        };
        let old = field.spec[field.path][name].as_f64().map(|hours| (hours * 60.0).round() as u64);
        let given = (!item.is_unset()).then(|| item.value.parse::<u64>()).transpose();
        let minutes = changed(&item, old, given.map_err(|_| list.error("write whole minutes, such as cpu=60000"))?)?;
        let least: &mut Option<u64> = amounts.entry(name).or_default();
        if least.is_some() && minutes.is_some() {
            list.note(field.notes, "becomes one budget, of the smaller of its amounts of billing and CPUs");
        }
        *least = [*least, minutes].into_iter().flatten().min();
        if item.name() == "cpu" && minutes.is_some() {
            compare_with_prices(field, written);
        }
    }
    for (name, minutes) in amounts {
        let hours = minutes.map(|minutes| ((minutes as f64 / 60.0 * 1000.0).round() / 1000.0).into());
        spec::set_at(field.spec, &[field.path, name], hours);
    }
    Ok(())
}

/// A budget of CPU-minutes is spent at the partitions' prices, which is the same only if each CPU costs 1.
fn compare_with_prices(field: &mut Field, item: &str) {
    const CPU: [&str; 2] = ["cpu", "core"];
    let objects = field.objects;
    let weights = || objects.of_kind(Kind::Partition).map(|(name, it)| (name, get(it, "spec.billing.weights")));
    let is_cheap = |weights: &Value| CPU.iter().all(|unit| weights[unit].as_f64() < Some(1.0));
    let is_plain = |weights: &Value| {
        weights.as_object().into_iter().flatten().all(|(unit, it)| CPU.contains(&&**unit) && *it == 1.0)
    };
    if let Some((name, _)) = weights().find(|(_, weights)| !objects.are_live && is_cheap(weights)) {
        let advice = format!("a CPU costs less than 1 in {name}, so it would buy more of them; give billing minutes");
        field.pair.add_about(field.notes, Effect::Loosens, item, &advice);
    } else if let Some((name, _)) = weights().find(|(_, weights)| !is_plain(weights)) {
        let text = format!("is spent at each partition's prices, and in {name} those are not 1 for a CPU alone");
        field.pair.add_about(field.notes, Effect::Differs, item, &text);
    }
}

/// The keys that give one resource's minutes, such as `GrpCPUMins`.
pub(super) fn cpu_budget(field: &mut Field) -> Done {
    let pair = Pair { value: format!("cpu={}", field.pair.value), ..field.pair.clone() };
    budget(&mut Field { pair: &pair, path: field.path, spec: field.spec, objects: field.objects, notes: field.notes })
}

/// `TRESBillingWeights`. Without any, Slurm bills each CPU as 1.
pub(super) fn prices(field: &mut Field) -> Done {
    const ADVICE: &str = "write weights such as CPU=1.0,Mem=0.25G,GRES/gpu=2.0";
    let list = field.pair;
    let is_largest = field.spec["billing"]["mode"] == "WeightedMax";
    let mut weights = if list.items().next().is_none() { json!({"cpu": 1.0}) } else { json!({}) };
    for item in split(list, ADVICE) {
        let (item, written) = item?;
        let text = item.value.to_ascii_lowercase();
        let digits = text.trim_end_matches(['k', 'm', 'g', 't']);
        let weight = digits.parse::<f64>().ok().filter(|weight| (0.0..1e9).contains(weight));
        let weight = weight.ok_or_else(|| list.error(ADVICE))?;
        let (name, scale) = match (item.key.as_str(), &text[digits.len()..]) {
            ("cpu", "") => ("cpu", 1.0),
            ("gres/gpu", "") => ("gpu", 1.0),
            ("mem", "k") => ("memoryGiB", 1024.0 * 1024.0),
            ("mem", "" | "m") => ("memoryGiB", 1024.0),
            ("mem", "g") => ("memoryGiB", 1.0),
            ("mem", "t") => ("memoryGiB", 1.0 / 1024.0),
            (name, "") if name.starts_with("gres/gpu:") => {
                let model = name.trim_start_matches("gres/gpu:");
                spec::push(&mut weights["gpuTypes"], json!({"type": model, "weight": weight}));
                continue;
            }
            _ if weight == 0.0 => continue,
            _ => {
                list.add_about(field.notes, Effect::Loosens, written, "hpcq prices CPUs, memory and GPUs");
                continue;
            }
        };
        weights[name] = thousandths(weight * scale).into();
    }
    // Slurm counts such a GPU under both names, and hpcq under its type alone.
    let any = weights["gpu"].as_f64().unwrap_or(0.0);
    for index in 0..items(&weights["gpuTypes"]).len() {
        let weight = &mut weights["gpuTypes"][index]["weight"];
        let own = weight.as_f64().unwrap_or(0.0);
        *weight = thousandths(if is_largest { own.max(any) } else { own + any }).into();
    }
    field.set(Some(json!({"mode": if is_largest { "WeightedMax" } else { "WeightedSum" }, "weights": weights})))
}
