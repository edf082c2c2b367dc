//! The prolog and the epilog, which run on the node as they did, and the task prolog, which is copied.

use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use super::cluster::{Cluster, seconds};
use super::conf::Reader;
use crate::keys::notes::{Effect, Error, Notes};
use crate::keys::record::{Pair, Record};
use crate::keys::spec::put;

pub(super) const KEYS: &str = "Prolog|Epilog|TaskProlog|PrologEpilogTimeout|PrologTimeout|EpilogTimeout";
const LONGEST_SCRIPT: usize = 8 << 10;

pub(super) fn read(
    mut record: Record,
    image: Option<&str>,
    slurm_conf: &Path,
    read: Reader,
    cluster: &mut Cluster,
    notes: &mut Notes,
) -> Result<(), Error> {
    record.pairs.retain(|pair| !pair.is_unset());
    let either = record.number("PrologEpilogTimeout")?;
    for (key, field) in [("Prolog", "prolog"), ("Epilog", "epilog")] {
        let limit = record.number(&format!("{key}Timeout"))?.or(either).filter(|limit| *limit > 0);
        let mut programs = record.split_off(key).pairs;
        programs.retain(|pair| can_run(pair, image.is_some(), notes));
        if !programs.is_empty() {
            let paths = programs.iter().map(|pair| &pair.value).join(" ");
            let script = format!("exec chroot /host /bin/sh -ec 'for program in {paths}; do \"$program\"; done'");
            let mut hook = json!({"script": script, "image": image, "hostAccess": true});
            put(&mut hook, "timeLimit", limit.map(seconds));
            cluster.partition[field] = hook;
        }
    }
    let Some(pair) = record.take("TaskProlog") else { return Ok(()) };
    let path = Path::new(&pair.value);
    let beside = slurm_conf.with_file_name(path.file_name().unwrap_or_default());
    match read(path).or_else(|_| read(&beside)) {
        Ok(script) if (1..=LONGEST_SCRIPT).contains(&script.len()) && !script.contains('\0') => {
            cluster.settings["environment"]["taskProlog"]["script"] = script.into();
            pair.note(notes, "is copied, and runs in each job's image");
        }
        Ok(_) => pair.add(notes, Effect::Dropped, "it is not a script of at most 8 KiB"),
        Err(_) => pair.add(notes, Effect::Dropped, "it cannot be read; put a copy beside slurm.conf"),
    }
    Ok(())
}

fn can_run(pair: &Pair, has_image: bool, notes: &mut Notes) -> bool {
    // The path goes into a shell's command, where only its wildcards may have a meaning.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "/._-+@*?".contains(character);
    if !pair.value.starts_with('/') || !pair.value.chars().all(is_plain) {
        pair.add(notes, Effect::Dropped, "give a whole path of letters, digits and the signs / . _ - + @ * ?");
    } else if !has_image {
        pair.add(notes, Effect::Dropped, "a hook needs an image; give one with --image");
    } else {
        pair.note(notes, "runs as root from each node's own files; a node that lacks it will be drained");
        return true;
    }
    false
}
