//! How well a job was sized.

use super::entry::Entry;

pub struct Efficiency {
    /// Of the CPU time that it was given, from 0 to 1.
    pub cpu: f64,
}

impl Efficiency {
    /// `None` if it never ran, or nothing was measured.
    pub fn of(entry: &Entry) -> Option<Self> {
        let (used, given) = (entry.used?, entry.elapsed().saturating_mul(entry.part.allocated?.cpus));
        let seconds = used.user_milliseconds.saturating_add(used.system_milliseconds) as f64 / 1000.0;
        (given > 0).then(|| Self { cpu: seconds / given as f64 })
    }
}

impl std::fmt::Display for Efficiency {
    fn fmt(&self, text: &mut std::fmt::Formatter) -> std::fmt::Result {
        writeln!(text, "CPU Efficiency: {:.2}%", 100.0 * self.cpu)
    }
}
