//! `scontrol show licenses`

use hpcq_protocol::records::License;
use hpcq_types::text::excerpt;

use crate::options::Error;
use crate::query::Given;

/// An empty list of names means all.
pub fn choose(mut licenses: Vec<License>, names: &[String]) -> Result<Vec<License>, Error> {
    if let Some(name) = names.iter().find(|name| licenses.iter().all(|license| license.name != **name)) {
        let headline = format!("error: query {:?} matched zero licenses.", excerpt(name));
        return Err(Error::new(headline, "scontrol show licenses lists them"));
    }
    licenses.retain(|license| names.is_empty() || names.contains(&license.name));
    Ok(licenses)
}

pub fn print(licenses: &[License], given: &Given) -> String {
    if licenses.is_empty() {
        return "No licenses are configured.\n".into();
    }
    let gap = if given.has("oneliner") { " " } else { "\n    " };
    let line = |License { name, total, used }: &License| {
        let free = total.saturating_sub(*used);
        format!("LicenseName={name}{gap}Total={total} Used={used} Free={free} Reserved=0 Remote=no\n")
    };
    licenses.iter().map(line).collect()
}
