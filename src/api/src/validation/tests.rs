//! What a pattern lets through at `apply`, the parser behind it must read.

use std::fmt::Debug;

use hpcq_types::constraint::{self, Constraint};
use hpcq_types::dependency::{self, Dependency};
use hpcq_types::signal::Warning;
use hpcq_types::{array, hostlist};

use super::{Pattern, memory, text, time};

/// Tries every text of up to `length` of the pieces, which are separated by `~`.
#[track_caller]
fn agree<Cause: Debug>(form: &Pattern, pieces: &str, length: usize, parse: impl Fn(&str) -> Result<(), Cause>) {
    let (mut texts, mut accepted) = (vec![String::new()], 0);
    assert!(form.check("field", "").is_err());
    for _ in 0..length {
        texts = texts.iter().flat_map(|start| pieces.split('~').map(move |piece| format!("{start}{piece}"))).collect();
        for text in texts.iter().filter(|text| form.matches(text)) {
            parse(text).unwrap_or_else(|cause| panic!("{text:?} passes the pattern, but: {cause:?}"));
            accepted += 1;
        }
    }
    assert!(accepted >= 10, "only {accepted} texts passed the pattern");
}

#[test]
fn times_that_pass_their_pattern_parse() {
    let pieces = "1~0~1-~:1~:~d~h~1m~1s~UNLIMITED";
    agree(&time::LIMIT, pieces, 4, |text| hpcq_types::time::parse(text).map(drop));
    agree(&time::SPAN, pieces, 4, |text| hpcq_types::time::parse_span(text).map(drop));
    agree(&time::SPAN_WITH_UNIT, pieces, 4, |text| hpcq_types::time::parse_span(text).map(drop));
}

#[test]
fn instants_that_pass_their_pattern_parse() {
    let pieces = "now~+~1h~0:1~2-~30m~2027-03-02T14:00:00~.5~Z~-11:30";
    agree(&time::BEGIN, pieces, 4, |text| time::begin("begin", &Some(text.to_owned()), Default::default()).map(drop));
}

#[test]
fn amounts_of_memory_that_pass_their_pattern_parse() {
    agree(&memory::AMOUNT, "17~.5~.~m~G~T~i~B~e", 4, |text| memory::amount("memory", &Some(text.to_owned())).map(drop));
}

#[test]
fn arrays_that_pass_their_pattern_parse_unless_a_range_runs_backwards() {
    agree(&text::ARRAY, "1~0~-~:~,~%", 6, |text| match array::parse(text) {
        Ok(_) | Err(array::Error::Backwards(_)) => Ok(()),
        Err(error) => Err(error),
    });
}

#[test]
fn host_lists_that_pass_their_pattern_parse() {
    agree(&text::HOST_LIST, "n~[1~-2~]~,~,2~ ", 5, |text| hostlist::expand(text).map(drop));
}

#[test]
fn dependencies_that_pass_their_pattern_parse_unless_they_mix_separators() {
    let pieces = "after:~afterok:~singleton~1~a~_~+~:~,~?~.";
    agree(&text::DEPENDENCY, pieces, 5, |text| match text.parse::<Dependency>() {
        Ok(_) | Err(dependency::Error::MixedSeparators) => Ok(()),
        Err(error) => Err(error),
    });
}

#[test]
fn constraints_that_pass_their_pattern_parse_unless_their_brackets_do_not_pair() {
    agree(&text::CONSTRAINT, "a~(~)~&~|~,~ ", 5, |text| match text.parse::<Constraint>() {
        Ok(_) | Err(constraint::Error::Unclosed) => Ok(()),
        Err(constraint::Error::Unexpected(rest)) if rest.starts_with(')') => Ok(()),
        Err(error) => Err(error),
    });
}

#[test]
fn signals_that_pass_their_pattern_parse() {
    agree(&text::SIGNAL, "b:~SIG~usr1~XCPU~3~1~5~6~0~@~6553", 4, |text| text.parse::<Warning>().map(drop));
}
