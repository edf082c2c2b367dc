//! Which of the submitter's variables a job gets.

use std::collections::{BTreeMap, BTreeSet};

use hpcq_protocol::payload::MAX_VARIABLE_BYTES;
use hpcq_types::bytes;
use hpcq_types::text::{excerpt, number};

use crate::options::{Context, Error, Setting, Settings};
use crate::variables;

/// A program starts with 2 MiB of variables at most, of which each takes 8 bytes more for its pointer.
const MAX_VARIABLES: usize = 32_768;
/// The kernel starts no program with a longer one.
const MAX_BYTES_OF_ONE: usize = 128 << 10;
/// NVIDIA's runtime hands out whatever GPUs this names.
const GPU_VARIABLE: &str = "NVIDIA_VISIBLE_DEVICES";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exported {
    /// Copied from the submitter's environment.
    pub inherited: BTreeMap<String, String>,
    /// Given a value for this job.
    pub assigned: BTreeMap<String, String>,
}

/// Applies `--export` and `--export-file`. With `is_for_steps_too`, the job's steps take the same `--export` for their
/// default, as a batch job's do. No error quotes a value, which may be a secret.
pub(crate) fn select(settings: &Settings, context: &Context, is_for_steps_too: bool) -> Result<Exported, Error> {
    let mut exported = Exported::default();
    let file = settings.get("export-file");
    if let Some(setting) = file {
        exported.assigned = read_file(setting, context)?;
    }
    let list = settings.text("export").unwrap_or(if file.is_some() { "NONE" } else { "ALL" });
    let (mut named, mut is_all) = (BTreeSet::new(), false);
    for item in items(list) {
        match item.split_once('=') {
            Some((name, value)) => drop(exported.assigned.insert(name.trim().to_owned(), value.to_owned())),
            None if item.eq_ignore_ascii_case("ALL") => is_all = true,
            None if ["NONE", "NIL"].iter().any(|word| word.eq_ignore_ascii_case(&item)) => {}
            None => drop(named.insert(item.trim().to_owned())),
        }
    }
    // Slurm's own always go along.
    let wanted =
        |name: &str| named.contains(name) || (is_all || name.starts_with("SLURM_")) && may_be_copied(name, context);
    let chosen = context.variables.iter().filter(|(name, _)| wanted(name) && !exported.assigned.contains_key(*name));
    exported.inherited = chosen.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(setting) = settings.get("export").or(file) {
        if exported.assigned.contains_key("") {
            return Err(setting.invalid("a value has no name; write NAME=VALUE"));
        }
        if exported.assigned.contains_key(GPU_VARIABLE) {
            return Err(setting.invalid("NVIDIA_VISIBLE_DEVICES is hpcq's to set; ask for GPUs instead"));
        }
    }
    if let Some(setting) = settings.get("export").filter(|_| is_for_steps_too) {
        exported.assigned.entry("SLURM_EXPORT_ENV".into()).or_insert(setting.text().into());
    }
    check_size(&exported)?;
    Ok(exported)
}

/// Whether a variable may be copied to the job. Some describe the job or the pod that sbatch itself runs in, and would
/// mislead the new one.
fn may_be_copied(name: &str, context: &Context) -> bool {
    let is_stale = match context.variables.contains_key("SLURM_JOB_ID") {
        true => variables::may_describe_a_job(name) || name == "CUDA_VISIBLE_DEVICES",
        false => variables::describes_a_job(name),
    };
    // The umask has become the job's own, and would undo a script's `umask` for its steps.
    !is_stale && ![GPU_VARIABLE, "SLURM_UMASK"].contains(&name)
}

/// Whether the job also gets the variables of a login shell. As in Slurm, it does unless it has all of the submitter's
/// and no more, or was told to have none.
pub(crate) fn needs_login_shell(settings: &Settings) -> bool {
    let is_plain = |list: &str| ["ALL", "NIL"].iter().any(|word| word.eq_ignore_ascii_case(list));
    settings.has("get-user-env") || !settings.text("export").is_none_or(is_plain)
}

/// The list with its names alone, since a value may be a secret.
pub(crate) fn without_values(list: &str) -> String {
    let hide = |item: &String| item.split_once('=').map_or(item.clone(), |(name, _)| format!("{name}=..."));
    Vec::from_iter(items(list).iter().map(hide)).join(",")
}

/// Splits at commas, but not within the quotes that a value may begin with.
pub fn items(list: &str) -> Vec<String> {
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
    let descriptor = number(setting.text()).filter(|number| *number > 2);
    let path = descriptor.map_or_else(|| setting.text().to_owned(), |number| format!("/dev/fd/{number}"));
    let headline = format!("error: Could not open user environment file {}", excerpt(setting.text()));
    let text = (context.read)(&path).map_err(|cause| setting.error(headline, cause))?;
    if !text.contains('\0') && text.trim_end().contains('\n') {
        return Err(setting.invalid("NUL separates its entries, and not a line break; write the file with env -0"));
    }
    let pair = |(index, entry): (usize, &str)| match entry.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => Err(setting.invalid(format!("entry {} is not NAME=VALUE; write the file with env -0", index + 1))),
    };
    text.split('\0').enumerate().filter(|(_, entry)| !entry.trim().is_empty()).map(pair).collect()
}

fn check_size(Exported { inherited, assigned }: &Exported) -> Result<(), Error> {
    let size = |name, value| bytes::length(name) + bytes::length(value) + "=\0".len();
    let mut sizes: Vec<_> = inherited.iter().chain(assigned).map(|(name, value)| (size(name, value), name)).collect();
    sizes.sort_unstable_by(|one, other| other.cmp(one));
    let (count, total) = (sizes.len(), sizes.iter().map(|(bytes, _)| bytes).sum::<usize>());
    let advice = match sizes.first() {
        _ if count > MAX_VARIABLES => {
            format!(
                "there are {count} variables, and a job may have {MAX_VARIABLES}; name those that it needs with --export"
            )
        }
        _ if total > MAX_VARIABLE_BYTES => format!(
            "{count} variables take {total} bytes, and a job's must fit in 1 MiB; \
             unset the largest ({}), or name those that it needs with --export",
            Vec::from_iter(sizes.iter().take(3).map(|(_, name)| excerpt(name))).join(", "),
        ),
        Some((bytes, name)) if *bytes > MAX_BYTES_OF_ONE => {
            format!("{} takes {bytes} bytes, and no program starts with a variable of over 128 KiB", excerpt(name))
        }
        _ => return Ok(()),
    };
    Err(Error::submission("The environment is too large", advice))
}
