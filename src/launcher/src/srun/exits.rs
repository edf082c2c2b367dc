//! Slurm's lines for tasks that fail, in which those of one node that end alike at about one time are listed together.

use std::collections::BTreeMap;
use std::ffi::CStr;

use hpcq_types::IndexSet;

#[derive(Default)]
pub struct Exits(BTreeMap<(String, String), Vec<u32>>);

impl Exits {
    pub fn add(&mut self, node: &str, rank: u32, how: String) {
        self.0.entry((node.to_owned(), how)).or_default().push(rank);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|((node, how), ranks)| {
            let noun = if ranks.len() == 1 { "task" } else { "tasks" };
            format!("error: {node}: {noun} {}: {how}", IndexSet::from_iter(ranks).kernel_list())
        })
    }
}

/// Such as `Segmentation fault`.
#[allow(unsafe_code)]
pub fn signal_text(number: i32) -> String {
    // SAFETY: strsignal returns a string for any number, which is copied before the next call.
    unsafe { CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy().into_owned()
}
