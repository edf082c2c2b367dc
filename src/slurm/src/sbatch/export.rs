//! Which of the submitter's variables a job gets.

use std::collections::BTreeMap;

use crate::options::{Context, Error, Setting, Settings};
use crate::text::{excerpt, number};

/// What an HpcJob can hold.
const MAX_BYTES: usize = 64 << 10;
const MAX_VARIABLES: usize = 1024;

#[derive(Default)]
pub(super) struct Exported {
    /// Copied from the submitter's environment.
    pub inherited: BTreeMap<String, String>,
    /// Given a value for this job.
    pub assigned: BTreeMap<String, String>,
}

pub(super) fn select(settings: &Settings, context: &Context) -> Result<Exported, Error> {
    let mut exported = Exported::default();
    let file = settings.get("export-file");
    if let Some(setting) = file {
        exported.assigned = read_file(setting, context)?;
    }
    let list = settings.get("export").map_or(if file.is_some() { "NONE" } else { "ALL" }, Setting::text);
    for item in items(list) {
        match item.split_once('=') {
            Some((name, value)) => drop(exported.assigned.insert(name.trim().to_owned(), value.to_owned())),
            None if ["NONE", "NIL"].iter().any(|word| word.eq_ignore_ascii_case(&item)) => {}
            None => {
                let wanted =
                    |name: &str| name == item.trim() || item.eq_ignore_ascii_case("ALL") && travels(name, context);
                let variables = context.variables.iter().filter(|(name, _)| wanted(name));
                exported.inherited.extend(variables.map(|(name, value)| (name.clone(), value.clone())));
            }
        }
    }
    exported.inherited.retain(|name, _| !exported.assigned.contains_key(name));
    check_size(&exported.inherited)?;
    Ok(exported)
}

/// Some variables describe the job or the pod that sbatch itself runs in, and would mislead the new one.
fn travels(name: &str, context: &Context) -> bool {
    let of_a_job = name.starts_with("SLURM") || name == "CUDA_VISIBLE_DEVICES";
    let is_a_name = !name.is_empty() && !name.contains(|character: char| character <= ' ');
    is_a_name && name != "NVIDIA_VISIBLE_DEVICES" && !(of_a_job && context.variables.contains_key("SLURM_JOB_ID"))
}

/// Splits at commas, but not within the quotes that a value may begin with.
fn items(list: &str) -> Vec<String> {
    let (mut items, mut item, mut quote) = (Vec::new(), String::new(), None);
    for character in list.chars() {
        match character {
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() && (item.is_empty() || item.ends_with('=')) => quote = Some(character),
            ',' if quote.is_none() => items.push(std::mem::take(&mut item)),
            _ => item.push(character),
        }
    }
    items.push(item);
    items
}

fn read_file(setting: &Setting, context: &Context) -> Result<BTreeMap<String, String>, Error> {
    let invalid = |advice| setting.error("error: Invalid --export-file specification", advice);
    let path = number(setting.text()).map_or_else(|| setting.text().to_owned(), |number| format!("/dev/fd/{number}"));
    let text = (context.read)(&path).map_err(|cause| invalid(format!("cannot read {path}: {cause}")))?;
    let pair = |entry: &str| match entry.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err(invalid(format!("{:?} is not NAME=VALUE; write the file with env -0", excerpt(entry)))),
    };
    text.split('\0').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

fn check_size(variables: &BTreeMap<String, String>) -> Result<(), Error> {
    let mut sizes: Vec<_> = variables.iter().map(|(name, value)| (name.len() + value.len(), name.as_str())).collect();
    let bytes: usize = sizes.iter().map(|(bytes, _)| bytes).sum();
    if bytes <= MAX_BYTES && sizes.len() <= MAX_VARIABLES {
        return Ok(());
    }
    sizes.sort_unstable();
    let largest: Vec<_> = sizes.iter().rev().take(3).map(|(_, name)| excerpt(name)).collect();
    let advice = format!(
        "{} variables take {bytes} bytes, and a job may have {MAX_VARIABLES} in {MAX_BYTES}; \
         unset the largest ({}), or name those that it needs with --export",
        sizes.len(),
        largest.join(", "),
    );
    Err(Error::submission("The environment is too large", advice))
}
