//! The grammar of `--gres`, of the options that count GPUs, and of their newer spellings `--tres-*`.

use hpcq_types::text::{excerpt, number};

use super::values::{MAX_COUNT, Parsed};
use super::{BadValue, Error, Value};

pub const INVALID: &str = "error: Invalid generic resource (gres) specification";

/// One resource: `name[:type][:count]`.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub model: Option<&'a str>,
    pub count: u64,
}

impl Entry<'_> {
    /// At least one site's guide spells it in the plural.
    pub fn is_gpu(&self) -> bool {
        ["gpu", "gpus"].iter().any(|name| name.eq_ignore_ascii_case(self.name))
    }
}

fn amount(text: &str) -> Option<u64> {
    let units = ['k', 'm', 'g', 't', 'p'].into_iter().zip(1..);
    let lower = text.to_ascii_lowercase();
    let mut scaled =
        units.filter_map(|(unit, power)| number(lower.strip_suffix(unit)?)?.checked_mul(1 << (10 * power)));
    number(text).or_else(|| scaled.next())
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character))
}

fn is_fraction(text: &str) -> bool {
    text.contains('.') && text.chars().all(|character| character.is_ascii_digit() || character == '.')
}

fn entry<'a>(text: &'a str, name: &'a str, rest: &[&'a str]) -> Option<Entry<'a>> {
    let (model, count) = match *rest {
        [] => (None, 1),
        [last] if last.starts_with('-') || is_fraction(last) => return None,
        // No count of GPUs has a unit, but a model may look like one: 16g.
        [last] if name.eq_ignore_ascii_case("gpu") && number(last).is_none() => (Some(last), 1),
        [last] => amount(last).map_or((Some(last), 1), |count| (None, count)),
        [model, count] => (Some(model), amount(count)?),
        _ => return None,
    };
    let entry = Entry { text, name, model, count };
    (is_word(name) && model.is_none_or(is_word) && (count <= MAX_COUNT || !entry.is_gpu())).then_some(entry)
}

pub fn parse_gres(text: &str) -> Result<Vec<Entry<'_>>, BadValue> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none"));
    let entries = items.map(|item| {
        let item = item.trim_start_matches("gres:").trim_start_matches("gres/");
        let parts: Vec<_> = item.split(':').collect();
        let entry = parts.split_first().and_then(|(name, rest)| entry(item, name, rest));
        entry.ok_or_else(|| malformed(item, "NAME[:TYPE][:COUNT]; write one such as gpu:2 or gpu:v100:2"))
    });
    entries.collect()
}

pub fn parse_gpus(text: &str) -> Result<Vec<Entry<'_>>, BadValue> {
    let entries = text.split(',').map(|item| {
        let parts: Vec<_> = item.trim().trim_start_matches("gpu:").split(':').collect();
        entry(item, "gpu", &parts).ok_or_else(|| malformed(item, "[TYPE:]COUNT; write one such as 2 or v100:2"))
    });
    entries.collect()
}

fn malformed(text: &str, form: &str) -> BadValue {
    Error::new(INVALID, format!("{:?} is not {form}", excerpt(text))).into()
}

/// The value of `--gres`. It stays as it was typed, since it is read together with the other counts of GPUs.
pub fn list(text: &str) -> Parsed {
    parse_gres(text).map(|entries| if entries.is_empty() { Value::Unset } else { text.into() })
}

/// The value of `--gpus` and its kin, likewise.
pub fn gpus(text: &str) -> Parsed {
    parse_gpus(text).map(|_| text.into())
}

/// The options that one stands for, each with its value. Any but `--tres-per-task` and `--tres-bind` stands for itself,
/// and so does the part of `--tres-per-task` that no other option has.
pub fn expand_tres(long: &'static str, text: &str) -> Result<Vec<(&'static str, String)>, BadValue> {
    match (long, text.strip_prefix("gres/gpu:")) {
        ("tres-per-task", _) => per_task(text),
        ("tres-bind", Some(binding)) if !binding.contains('+') => Ok(vec![("gpu-bind", binding.to_owned())]),
        ("tres-bind", _) => {
            let advice = format!("{:?} does not bind GPUs alone; write one such as gres/gpu:closest", excerpt(text));
            Err(Error::submission("Invalid Trackable RESource (TRES) specification", advice).into())
        }
        _ => Ok(vec![(long, text.to_owned())]),
    }
}

fn per_task(text: &str) -> Result<Vec<(&'static str, String)>, BadValue> {
    let mut lists = ["cpus-per-task", "gpus-per-task", "tres-per-task"].map(|long| (long, Vec::new()));
    for item in text.split(',').filter(|item| !item.is_empty()).map(|item| item.replace('=', ":")) {
        let is_other = item.split_once('/').is_some_and(|(kind, resource)| {
            ["gres", "license"].contains(&kind) && parse_gres(resource).is_ok_and(|entries| entries.len() == 1)
        });
        match (item.strip_prefix("cpu:"), item.strip_prefix("gres/gpu:")) {
            (Some(cpus), _) => lists[0].1 = vec![cpus.to_owned()],
            (_, Some(gpus)) => lists[1].1.push(gpus.to_owned()),
            _ if item == "gres/gpu" => lists[1].1.push("1".to_owned()),
            _ if is_other => lists[2].1.push(item),
            _ => {
                let name = excerpt(item.split(':').next().unwrap_or_default());
                let advice = "write counts such as cpu=4,gres/gpu=1,license/ansys=1";
                return Err(Error::new(format!("fatal: Invalid TRES for --tres-per-task: {name}"), advice).into());
            }
        }
    }
    Ok(lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(long, items)| (long, items.join(","))).collect())
}
