//! `scontrol show licenses`

use hpcq_protocol::records::License;
use hpcq_types::text::excerpt;

use crate::options::Error;
use crate::query::{Given, json};

/// An empty list of names means all.
pub fn print(mut licenses: Vec<License>, names: &[String], given: &Given) -> Result<String, Error> {
    if let Some(name) = names.iter().find(|name| licenses.iter().all(|license| license.name != **name)) {
        let headline = format!("error: query {:?} matched zero licenses.", excerpt(name));
        return Err(Error::new(headline, "scontrol show licenses lists them"));
    }
    licenses.retain(|license| names.is_empty() || names.contains(&license.name));
    if given.has("json") {
        return Ok(json("licenses", licenses));
    } else if licenses.is_empty() {
        return Ok("No licenses are configured.\n".into());
    }
    let gap = if given.has("oneliner") { " " } else { "\n    " };
    let line = |License { name, total, used }: &License| {
        let free = total.saturating_sub(*used);
        format!("LicenseName={name}{gap}Total={total} Used={used} Free={free} Reserved=0 Remote=no\n")
    };
    Ok(licenses.iter().map(line).collect())
}
