//! Slurm's names, in the forms that Kubernetes allows.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

/// The longest name that leaves room, in Kubernetes' 63 characters, for a number after it.
const LONGEST: usize = 56;

/// A name for an object: lower-case letters, digits and hyphens.
pub fn object_name(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    let mut name = words.filter(|word| !word.is_empty()).join("-").to_ascii_lowercase();
    name.truncate(LONGEST);
    if name.is_empty() { "unnamed".to_owned() } else { name.trim_end_matches('-').to_owned() }
}

/// Maps Slurm's names to object names, no two the same. A name that Kubernetes allows stays as it is.
pub(crate) fn distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> BTreeMap<String, String> {
    let names: BTreeSet<_> = names.into_iter().collect();
    let mut taken: BTreeSet<_> = names.iter().copied().filter(|name| object_name(name) == **name).cloned().collect();
    let mut counts = BTreeMap::<String, u32>::new();
    let mut choose = |name: &String| {
        let plain = object_name(name);
        let mut chosen = plain.clone();
        while plain != *name && !taken.insert(chosen.clone()) {
            let count = counts.entry(plain.clone()).or_insert(1);
            *count += 1;
            chosen = format!("{plain}-{count}");
        }
        chosen
    };
    names.into_iter().map(|name| (name.clone(), choose(name))).collect()
}

/// Whether it may be a label's value, or the part of its key after the slash.
pub(crate) fn is_label(text: &str) -> bool {
    let plain = |character: char| character.is_ascii_alphanumeric();
    let inner = text.chars().all(|character| plain(character) || "_.-".contains(character));
    inner && text.len() <= 63 && text.starts_with(plain) && text.ends_with(plain)
}

/// Slurm's names of accounts and the like have no case, and a Kubernetes name has a hyphen for an underscore.
pub fn same(left: &str, right: &str) -> bool {
    let plain = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    left.bytes().map(plain).eq(right.bytes().map(plain))
}
