//! What a report is made from.

use hpcq_hardware::IdSet;

use crate::kubelet::View;
use crate::plugin::Choice;
use crate::runtime::Runtime;
use crate::survey::Survey;

pub struct Facts<'a> {
    pub survey: &'a Survey,
    pub kubelet: &'a View,
    pub runtime: &'a Runtime,
    pub choice: Choice,
    /// How many shares of each GPU hpcq's plugin offers.
    pub shares: u32,
}

pub fn list(ids: &IdSet) -> Option<String> {
    (!ids.is_empty()).then(|| ids.to_string())
}

pub fn count(number: usize) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}
