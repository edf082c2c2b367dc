//! `scontrol` inside a job.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Result, bail};
use hpcq_types::hostlist;

use super::hpcq::hand_over;

/// Expands and folds host lists. Whatever needs the cluster goes to `hpcq`.
pub fn scontrol(arguments: &[OsString]) -> Result<i32> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let (subject, list) = match words.as_slice() {
        ["show", subject, list @ ..] if subject.starts_with("host") && list.len() <= 1 => (*subject, list.first()),
        _ => bail!(hand_over("scontrol", arguments)),
    };
    let list = list.map_or_else(|| env::var("SLURM_JOB_NODELIST").unwrap_or_default(), |list| (*list).to_owned());
    let mut names = hostlist::expand(&list)?;
    let text = match subject {
        _ if "hostnames".starts_with(subject) => names.iter().map(|name| format!("{name}\n")).collect(),
        "hostlist" => hostlist::compress(&names) + "\n",
        "hostlistsorted" => {
            hostlist::sort(&mut names);
            hostlist::compress(&names) + "\n"
        }
        _ => bail!("cannot show {subject:?}; write hostnames, hostlist or hostlistsorted"),
    };
    // A reader such as `head -1` may stop early.
    let _ = io::stdout().write_all(text.as_bytes());
    Ok(0)
}
