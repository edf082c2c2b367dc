//! `hpcq convert`

use std::process::ExitCode;

use super::prepare::prepare;
use super::{Words, print, say, yaml};

pub fn run(words: Words) -> ExitCode {
    let prepared = match prepare("convert", words) {
        Ok(prepared) => prepared,
        Err(code) => return code,
    };
    match yaml(&prepared.job).and_then(|text| Ok(print(&text)?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            say("hpcq", error);
            ExitCode::FAILURE
        }
    }
}
