//! How `scontrol show` writes records and values.

use hpcq_protocol::records::Per;
use hpcq_types::time;

use crate::query::columns::or_null;
use crate::query::{Given, printable};

pub fn paragraph(lines: Vec<String>, given: &Given) -> String {
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    if given.has("oneliner") { lines.join(" ") + "\n" } else { lines.join("\n   ") + "\n\n" }
}

pub fn null(value: &Option<String>) -> String {
    or_null(value).text
}

pub fn span(seconds: Option<u64>, absent: &str) -> String {
    seconds.map_or(absent.into(), time::format_padded)
}

pub fn per(unit: Per) -> &'static str {
    match unit {
        Per::Node => "Node",
        Per::Cpu => "CPU",
        Per::Gpu => "GPU",
    }
}
