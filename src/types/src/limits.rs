//! A process's soft resource limits, by the names that `--propagate` takes, and its umask.

use crate::text::excerpt;

pub const NAMES: [&str; 10] = ["AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"];

/// By name, in the kernel's units. None is unlimited.
pub type Limits = Vec<(String, Option<u64>)>;

/// The names that a value of `--propagate` chooses.
pub fn chosen(list: &str) -> Result<Vec<&'static str>, String> {
    let mut chosen = Vec::new();
    for word in list.split(',').map(str::to_ascii_uppercase) {
        match word.trim_start_matches("RLIMIT_") {
            "" | "ALL" => chosen.extend(NAMES),
            "NONE" => {}
            word => chosen.push(name(word)?),
        }
    }
    Ok(NAMES.into_iter().filter(|name| chosen.contains(name)).collect())
}

fn name(word: &str) -> Result<&'static str, String> {
    let unknown = || format!("{:?} is not ALL, NONE or one of {}", excerpt(word), NAMES.join(", "));
    NAMES.into_iter().find(|name| *name == word).ok_or_else(unknown)
}

/// Such as `NOFILE=1024,STACK=unlimited`.
pub fn format(limits: &Limits) -> String {
    let item = |(name, limit): &(String, Option<u64>)| match limit {
        Some(limit) => format!("{name}={limit}"),
        None => format!("{name}=unlimited"),
    };
    limits.iter().map(item).collect::<Vec<_>>().join(",")
}

pub fn parse(text: &str) -> Result<Limits, String> {
    let item = |item: &str| {
        let (word, limit) = item.split_once('=').unwrap_or((item, ""));
        let limit = (limit != "unlimited").then(|| limit.parse()).transpose();
        let limit = limit.map_err(|_| format!("{:?} is not a limit such as NOFILE=1024", excerpt(item)))?;
        Ok((name(word)?.to_owned(), limit))
    };
    text.split(',').map(item).collect()
}

pub fn parse_umask(text: &str) -> Result<u32, String> {
    let mask = u32::from_str_radix(text.trim(), 8).ok().filter(|mask| *mask <= 0o777);
    mask.ok_or_else(|| "a umask is up to four octal digits, such as 0027".into())
}
