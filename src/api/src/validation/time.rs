//! Time limits, spans, dates and instants.

use hpcq_types::time::{self, Limit};
use hpcq_types::{Instant, Seconds};
use jiff::Timestamp;

use super::{Pattern, Rule, Text};
use crate::Invalid;

pub const DAY: Seconds = Seconds(86_400);

pub static LIMIT: Pattern = Pattern::new(
    r"^\b((\d+-)?\d+(:\d+){0,2}|(\d+d)?(\d+h)?(\d+m)?(\d+s)?|(?i:unlimited|infinite))$",
    32,
    "a time such as 90 (minutes), 1:30:00, 2-12:00:00 (days first), 90m or unlimited",
)
.further(within_a_year);
pub static SPAN: Pattern = Pattern::new(
    r"^\b((\d+-)?\d+(:\d+){0,2}|(\d+d)?(\d+h)?(\d+m)?(\d+s)?)$",
    32,
    "a span such as 45s, 10m, 1:30:00 or 2-12:00:00 (days first); a bare number is minutes",
)
.further(within_a_year);
/// For a span that Slurm counts in seconds, where a bare number would mislead either way.
pub static SPAN_WITH_UNIT: Pattern = Pattern::new(
    r"^\b(0|(\d+-)?\d+(:\d+){1,2}|(\d+d)?(\d+h)?(\d+m)?(\d+s)?)$",
    32,
    "a span with a unit, such as 120s or 2m",
)
.integer("self == 0")
.further(within_a_year);

/// Tools that rewrite YAML turn an unquoted date into its midnight.
pub static DATE: Pattern =
    Pattern::new(r"^\d{4}-\d\d-\d\d(T00:00:00Z)?$", 32, "a date such as 2027-12-31").further(|| {
        let rule = r"!self.matches(r'^\d{4}-\d\d-\d\d') || !format.date().validate(self.substring(0, 10)).hasValue()";
        Rule::new(rule, "must be a day of the calendar, year first and day last, such as 2027-12-31")
    });
pub static INSTANT: Pattern = Pattern::new(
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d)$",
    40,
    "a time with its zone, such as 2027-03-02T14:00:00Z or 2027-03-02T15:00:00+01:00",
)
.further(on_the_calendar);
pub static BEGIN: Pattern = Pattern::new(
    concat!(
        r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-][01]\d:[0-5]\d)",
        r"|now(\+\b((\d+-)?\d+(:\d+){1,2}|(\d+d)?(\d+h)?(\d+m)?(\d+s)?))?)$",
    ),
    40,
    "a time with its zone, such as 2027-03-02T14:00:00Z, or now plus a span with a unit, such as now+90m",
)
.further(on_the_calendar);

fn within_a_year() -> Rule {
    // The API server's budget for rules is small, so the sum is skipped if all numbers are under 100.
    let is_short = r"type(self) != int && !self.matches(r'\d{3}')";
    Rule::new(
        format!("{is_short} || {} <= {}.0", seconds("self"), Seconds::LONGEST.0),
        "must be at most 365 days, such as 7-00:00:00",
    )
}

fn on_the_calendar() -> Rule {
    let rule = format!("!{} || !format.datetime().validate(self).hasValue()", INSTANT.test("self"));
    Rule::new(rule, "must be a time of the calendar, such as 2027-03-02T14:00:00Z")
}

/// CEL for the seconds in a limit or a span, as a double. "Unlimited" comes to zero.
pub fn seconds(subject: &str) -> String {
    let by_position = format!(
        "({subject}.contains('-') ? [86400.0, 3600.0, 60.0, 1.0] : \
         size(n) == 3 ? [3600.0, 60.0, 1.0, 0.0] : [60.0, 1.0, 0.0, 0.0])"
    );
    let by_unit = "{'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}";
    let sum = format!("[0, 1, 2, 3].map(i, double(n[?i].orValue('0')) * (i < size(u) ? {by_unit}[u[i]] : w[i])).sum()");
    let text = format!(
        "[{subject}.findAll(r'\\d+')].map(n, \
         [{subject}.findAll('[dhms]')].map(u, [{by_position}].map(w, {sum})[0])[0])[0]"
    );
    format!("(type({subject}) == int ? double({subject}) * 60.0 : {text})")
}

fn bounded(text: &str, seconds: u64) -> Result<Seconds, String> {
    if seconds > Seconds::LONGEST.0 {
        return Err(format!("{text} is longer than 365 days; write a time such as 7-00:00:00"));
    }
    Ok(Seconds(seconds))
}

fn limit(field: &str, value: &Option<impl Text>) -> Result<Option<Option<Seconds>>, Invalid> {
    LIMIT.read(field, value, |text| match time::parse(text).map_err(|error| error.to_string())? {
        Limit::Seconds(seconds) => bounded(text, seconds).map(Some),
        Limit::Unlimited => Ok(None),
    })
}

/// A time that is asked for. "Unlimited" is the longest.
pub fn request(field: &str, value: &Option<impl Text>) -> Result<Option<Seconds>, Invalid> {
    Ok(limit(field, value)?.map(|limit| limit.unwrap_or(Seconds::LONGEST)))
}

/// A bound on time. "Unlimited" is no bound.
pub fn bound(field: &str, value: &Option<impl Text>) -> Result<Option<Seconds>, Invalid> {
    Ok(limit(field, value)?.flatten())
}

fn parse_span(text: &str) -> Result<Seconds, String> {
    bounded(text, time::parse_span(text).map_err(|error| error.to_string())?)
}

pub fn span(field: &str, value: &Option<impl Text>) -> Result<Option<Seconds>, Invalid> {
    SPAN.read(field, value, parse_span)
}

pub fn span_with_unit(field: &str, value: &Option<impl Text>) -> Result<Option<Seconds>, Invalid> {
    SPAN_WITH_UNIT.read(field, value, parse_span)
}

fn parse_instant(text: &str) -> Result<Instant, String> {
    let instant = text.parse::<Timestamp>().map(|timestamp| Instant(timestamp.as_second()));
    instant.map_err(|_| format!("{text} is not on the calendar; write a time such as 2027-03-02T14:00:00Z"))
}

pub fn instant(field: &str, value: &Option<String>) -> Result<Option<Instant>, Invalid> {
    INSTANT.read(field, value, parse_instant)
}

/// The midnight, in UTC, at which a date begins.
pub fn midnight(field: &str, value: &Option<String>) -> Result<Option<Instant>, Invalid> {
    DATE.read(field, value, |text| {
        let date: Result<jiff::civil::Date, _> = text.trim_end_matches("T00:00:00Z").parse();
        let since_epoch = date.map(|date| date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs());
        since_epoch.map(Instant).map_err(|_| format!("{text} is not on the calendar; write a date such as 2027-12-31"))
    })
}

pub fn begin(field: &str, value: &Option<String>, created: Instant) -> Result<Option<Instant>, Invalid> {
    BEGIN.read(field, value, |text| match text.strip_prefix("now+") {
        Some(span) => parse_span(span).map(|span| created + span),
        None if text == "now" => Ok(created),
        None => parse_instant(text),
    })
}
