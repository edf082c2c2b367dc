//! The plain forms that a key's value takes. Each function reads one into its field, or clears the field for -1.

use hpcq_types::time::{self, Limit};
use serde_json::Value;

use super::names::{is_label, same};
use super::notes::{Effect, Error, Notes};
use super::objects::{Kind, Objects, ROOT};
use super::record::Pair;
use super::spec::{self, texts};

/// The longest time limit that hpcq has, which it also gives to a job with none.
const YEAR: u64 = 365 * 86_400;

pub(crate) type Done = Result<(), Error>;

/// One key with its value, and where that goes.
pub(crate) struct Field<'a> {
    pub pair: &'a Pair,
    /// The field's dotted path in `spec`, or what else the table says of the key.
    pub path: &'a str,
    pub spec: &'a mut Value,
    pub objects: &'a Objects,
    pub notes: &'a mut Notes,
}

impl Field<'_> {
    pub fn set(&mut self, value: Option<impl Into<Value>>) -> Done {
        spec::set(self.spec, self.path, value);
        Ok(())
    }

    pub fn reference(&self, kind: Kind, name: &str) -> Result<String, Error> {
        self.objects.reference(kind, name).map_err(|problem| self.pair.error(problem))
    }

    /// The list `old` after `=`, `+=` or `-=` with these names.
    pub fn changed_list(&self, old: Vec<String>, names: Vec<String>) -> Vec<String> {
        let (mut list, added) = match self.pair.sign() {
            None => (Vec::new(), names),
            Some('+') => (old, names),
            Some(_) => (old.into_iter().filter(|own| !names.iter().any(|name| same(name, own))).collect(), Vec::new()),
        };
        let mut seen = std::collections::BTreeSet::new();
        list.extend(added);
        list.retain(|name| seen.insert(name.clone()));
        list
    }

    /// The list in the field after this key, whose items name objects of a kind, or else groups.
    fn names(&mut self, kind: Option<Kind>) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for item in self.pair.items().filter(|_| !self.pair.is_unset()) {
            match kind.map(|kind| self.reference(kind, item)) {
                _ if item.starts_with(['+', '-']) => {
                    let advice = "list those that are allowed, or put the sign before the =";
                    self.pair.add_about(self.notes, Effect::Dropped, item, advice);
                }
                // No job runs as root.
                _ if kind == Some(Kind::Namespace) && item == ROOT => {}
                Some(Ok(name)) => names.push(name),
                Some(Err(error)) if self.pair.sign() != Some('-') => return Err(error),
                _ => names.push(item.to_owned()),
            }
        }
        let same_object = |own: &str| kind.and_then(|kind| self.objects.reference(kind, own).ok());
        let old = texts(spec::get(self.spec, self.path)).map(|own| same_object(own).unwrap_or_else(|| own.to_owned()));
        Ok(self.changed_list(old.collect(), names))
    }

    /// For a list that is empty when it is left out.
    pub fn list(&mut self, kind: Kind) -> Done {
        let names = self.names(Some(kind))?;
        self.set((!names.is_empty()).then_some(names))
    }

    /// For a list that allows all when it is left out.
    pub fn allowed(&mut self, kind: Option<Kind>) -> Done {
        let has_root = kind == Some(Kind::Account) && self.pair.items().any(|item| item.eq_ignore_ascii_case(ROOT));
        match self.pair.sign() {
            Some('-') if spec::get(self.spec, self.path).is_null() => {
                Err(self.pair.error("all are allowed now; list those that stay allowed"))
            }
            None if self.pair.is(&["", "all"]) || has_root => self.set(None::<Value>),
            _ => self.names(kind).and_then(|names| self.set(Some(names))),
        }
    }

    pub fn name(&mut self, kind: Kind) -> Done {
        let name = (!self.pair.is_unset()).then(|| self.reference(kind, &self.pair.value)).transpose()?;
        self.set(name)
    }

    /// Each word with the value that it stands for. An empty value clears the field.
    pub fn choice(&mut self, words: &[(&str, &str)], advice: &str) -> Done {
        let (_, value) = words.iter().find(|(word, _)| self.pair.is(&[word])).ok_or_else(|| self.pair.error(advice))?;
        self.set((!value.is_empty()).then_some(*value))
    }

    /// Sets a node's label, whose key has dots.
    fn label(&mut self, value: Option<String>) -> Done {
        spec::set_at(self.spec, &["labels", self.path], value.map(Value::from));
        Ok(())
    }
}

pub(super) fn count(field: &mut Field) -> Done {
    field.set(field.pair.number()?)
}

pub(super) fn above_zero(field: &mut Field) -> Done {
    field.set(field.pair.number()?.filter(|number| *number > 0))
}

pub(super) fn above_one(field: &mut Field) -> Done {
    field.set(field.pair.number()?.filter(|number| *number > 1))
}

pub(super) fn yes(field: &mut Field) -> Done {
    field.set(field.pair.is_yes()?.then_some(true))
}

pub(super) fn shares(field: &mut Field) -> Done {
    // A dump writes `parent` as the largest number.
    if field.pair.is(&["parent", "2147483647"]) {
        field.pair.add(field.notes, Effect::Dropped, "it has one share of its own");
        return Ok(());
    }
    field.set(field.pair.number()?.filter(|shares| *shares != 1))
}

pub(super) fn time_limit(field: &mut Field) -> Done {
    let pair = field.pair;
    if pair.is_unset() {
        return field.set(None::<Value>);
    } else if time::parse_span(&pair.value) == Ok(0) {
        pair.add(field.notes, Effect::Loosens, "hpcq has no time limit of zero; to stop all jobs, allow none to run");
        return Ok(());
    }
    field.set(Some(match time::parse(&pair.value).map_err(|error| pair.error(error))? {
        Limit::Seconds(seconds) if seconds <= YEAR => time::format_padded(seconds.next_multiple_of(60)),
        _ => "UNLIMITED".to_owned(),
    }))
}

/// sacctmgr takes seconds for a grace time, and prints a clock.
pub(super) fn seconds(field: &mut Field) -> Done {
    let seconds = if field.pair.value.contains(':') { field.pair.span()? } else { field.pair.number()?.map(u64::from) };
    field.set(seconds.filter(|seconds| *seconds > 0).map(|seconds| format!("{seconds}s")))
}

pub(super) fn span(field: &mut Field) -> Done {
    field.set(field.pair.span()?.map(|seconds| format!("{seconds}s")))
}

pub(super) fn factor(field: &mut Field) -> Done {
    let factor = field.pair.value.parse::<f64>().ok().filter(|factor| factor.is_finite());
    let factor = factor.ok_or_else(|| field.pair.error("write a number, such as 0.5"))?;
    // Rounded up, so that a small factor does not make jobs free.
    field.set((factor >= 0.0 && factor != 1.0).then(|| thousandths(factor)))
}

/// Rounds up to the three decimal places that prices have.
pub(crate) fn thousandths(price: f64) -> f64 {
    if price > 0.0 { (price * 1000.0 - 1e-6).ceil().max(1.0) / 1000.0 } else { 0.0 }
}

pub(super) fn preempt_mode(field: &mut Field) -> Done {
    let pair = field.pair;
    let mut mode = None;
    for item in pair.lowercase_items() {
        match item.as_str() {
            "cluster" => {}
            "off" => mode = Some("Never"),
            "requeue" => mode = Some("Requeue"),
            "cancel" => mode = Some("Cancel"),
            "suspend" => mode = Some("Suspend"),
            // Slurm needs it to resume a suspended job.
            "gang" if pair.value.to_ascii_lowercase().contains("suspend") => {}
            "gang" | "within" | "priority" => pair.skip(field.notes, &item),
            _ => return Err(pair.error("write OFF, REQUEUE, CANCEL or SUSPEND")),
        }
    }
    if mode == Some("Suspend") {
        pair.note(field.notes, "suspends jobs only on nodes where the agent pins");
    }
    field.set(mode)
}

pub(super) fn qos_flags(field: &mut Field) -> Done {
    const FLAGS: [(&str, &str); 4] = [
        ("partitiontimelimit", "liftsPartitionTime"),
        ("partitionmaxnodes", "liftsPartitionSize"),
        ("partitionminnodes", "liftsPartitionSize"),
        ("overpartqos", "overridesPartitionQos"),
    ];
    let (pair, is_on) = (field.pair, field.pair.sign() != Some('-'));
    if pair.sign().is_none() {
        FLAGS.iter().for_each(|(_, name)| spec::clear(field.spec, name));
    }
    let flags = if pair.is_unset() { Vec::new() } else { pair.lowercase_items() };
    for (flag, written) in flags.iter().zip(pair.items()) {
        match (FLAGS.iter().find(|(known, _)| known == flag), flag.as_str()) {
            (Some((_, name)), _) => spec::set(field.spec, name, is_on.then_some(true)),
            (None, "denyonlimit") if !is_on => pair.add(field.notes, Effect::Dropped, "every QOS has that flag"),
            // Every QOS has these, and has none of the others.
            (None, "denyonlimit" | "nodecay" | "usagefactorsafe") => {}
            _ if !is_on => {}
            (None, "noreserve" | "enforceusagethreshold") => pair.skip(field.notes, written),
            _ => pair.add_about(field.notes, Effect::Loosens, written, ""),
        }
    }
    // hpcq has one field for both flags.
    for (flag, other, bound) in
        [("partitionmaxnodes", "partitionminnodes", "minPerJob"), ("partitionminnodes", "partitionmaxnodes", "perJob")]
    {
        let has = |wanted| flags.iter().any(|flag| flag == wanted);
        let mut bounded = field.objects.of_kind(Kind::Partition).filter(|(_, it)| !it["spec"][bound].is_null());
        if let Some((name, _)) = bounded.next().filter(|_| is_on && has(flag) && !has(other)) {
            pair.add(field.notes, Effect::Loosens, &format!("it would lift the {bound} of the partition {name} too"));
        }
    }
    Ok(())
}

pub(super) fn parent(field: &mut Field) -> Done {
    // The root is an Account only where it has terms or users of its own.
    if field.pair.is(&[ROOT]) && field.objects.find(Kind::Account, ROOT).is_none() {
        return field.set(None::<Value>);
    }
    field.name(Kind::Account)
}

/// A key that hpcq has no field for, and whose loss frees no job. The table gives the advice.
pub(super) fn dropped(field: &mut Field) -> Done {
    if !field.pair.is_neutral() && !field.pair.is(&["0"]) {
        field.pair.add(field.notes, Effect::Dropped, field.path);
    }
    Ok(())
}

/// A limit or a price that hpcq has no field for. The table gives the advice.
pub(super) fn lacking(field: &mut Field) -> Done {
    let is_cleared = field.pair.items().all(|item| item.ends_with("=-1"));
    if !field.pair.is_neutral() && !is_cleared {
        field.pair.add(field.notes, Effect::Loosens, field.path);
    }
    Ok(())
}

/// The same, for a key whose 0 means no limit.
pub(super) fn lacking_unless_zero(field: &mut Field) -> Done {
    if field.pair.value.parse() == Ok(0.0) { Ok(()) } else { lacking(field) }
}

pub(super) fn number_label(field: &mut Field) -> Done {
    field.label(field.pair.number()?.map(|number| number.to_string()))
}

pub(super) fn cpu_bind_label(field: &mut Field) -> Done {
    field.label(field.pair.cpu_bind()?)
}

/// The table gives the prefix of the labels.
pub(super) fn features(field: &mut Field) -> Done {
    let (pair, prefix) = (field.pair, field.path);
    if let (None, Some(labels)) = (pair.sign(), field.spec.get_mut("labels").and_then(Value::as_object_mut)) {
        labels.retain(|key, _| !key.starts_with(prefix));
    }
    for feature in pair.items().filter(|_| !pair.is(&["(null)"])) {
        if is_label(feature) {
            let value = (pair.sign() != Some('-')).then(|| "true".into());
            spec::set_at(field.spec, &["labels", &format!("{prefix}{feature}")], value);
        } else {
            pair.add_about(field.notes, Effect::Dropped, feature, "a label cannot have that name");
        }
    }
    Ok(())
}
