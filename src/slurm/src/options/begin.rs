//! Slurm's ways to name a moment, such as `16:00`, `tomorrow`, `now+2hours` or `2027-03-02T14:00`.

use hpcq_types::text::number;
use itertools::Itertools;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, Zoned};

pub(crate) const FORMS: &str = "write now+2hours, 16:00, 4:00PM, noon, tomorrow, 03/02/27 or 2027-03-02T14:00";
const NAMED_HOURS: [(&str, i8); 5] = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];

/// Gives the value of an HpcJob's `begin`. A time of day is in the zone of `now`, and means its next occurrence.
pub(crate) fn parse(text: &str, now: &Zoned) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(offset) = text.strip_prefix("now") {
        return from_now(offset.trim_start());
    }
    Some(by_calendar(&text, now, true)?.to_string())
}

/// As sacct reads it: a time of day is today's, a date is this year's, and `now-2hours` is in the past.
pub(crate) fn moment(text: &str, now: &Zoned) -> Option<Timestamp> {
    let text = text.trim().to_ascii_lowercase();
    let Some(offset) = text.strip_prefix("now").map(str::trim_start) else { return by_calendar(&text, now, false) };
    let ahead = from_now(&offset.replacen('-', "+", 1))?;
    let seconds = ahead.strip_prefix("now+").map_or(Ok(0), hpcq_types::time::parse_span).ok()?;
    let seconds = i64::try_from(seconds).ok()? * if offset.starts_with('-') { -1 } else { 1 };
    Timestamp::from_second(now.timestamp().as_second() + seconds).ok()
}

fn by_calendar(text: &str, now: &Zoned, upcoming: bool) -> Option<Timestamp> {
    if let Some(seconds) = text.strip_prefix("uts") {
        return Timestamp::from_second(number(seconds)?.try_into().ok()?).ok();
    }
    // Of two dates or two times, the later counts.
    let (mut date, mut time) = (None, None);
    for word in separate(text).split_whitespace() {
        match read_time(word) {
            Some(read) => time = Some(read),
            None => date = Some(read_date(word, now.date(), upcoming)?),
        }
    }
    let date = match (date, time) {
        (Some(date), _) => date,
        (None, Some(time)) if time > now.time() || !upcoming => now.date(),
        (None, Some(_)) => now.date().tomorrow().ok()?,
        (None, None) => return None,
    };
    let moment = date.to_datetime(time.unwrap_or(Time::midnight())).to_zoned(now.time_zone().clone()).ok()?;
    Some(moment.timestamp())
}

/// Makes each date and each time of day one word. A `t`, a hyphen or nothing at all may stand between them.
fn separate(text: &str) -> String {
    let names = || NAMED_HOURS.iter().map(|(name, _)| *name).chain(["today", "tomorrow"]);
    let text = text.replace(" am", "am").replace(" pm", "pm");
    let text = names().fold(text, |text, name| text.replace(name, &format!(" {name} ")));
    let split = |word: &str| match word.replace('t', " ") {
        _ if names().any(|name| name == word) => word.to_owned(),
        word => match word.rsplit_once('-') {
            Some((date, time)) if read_time(time.trim()).is_some() => format!("{date} {time}"),
            _ => word,
        },
    };
    text.split_whitespace().map(split).join(" ")
}

fn from_now(offset: &str) -> Option<String> {
    if offset.is_empty() {
        return Some("now".to_owned());
    }
    let amount = offset.strip_prefix(['+', '-'])?.trim_start();
    let (digits, unit) = amount.split_at(amount.find(|next: char| !next.is_ascii_digit()).unwrap_or(amount.len()));
    let (count, letter) = match (number(digits)?, unit.trim().trim_end_matches('s')) {
        (count, "" | "second") => (count, 's'),
        (count, "minute") => (count, 'm'),
        (count, "hour") => (count, 'h'),
        (count, "day") => (count, 'd'),
        (count, "week") => (count.checked_mul(7)?, 'd'),
        _ => return None,
    };
    Some(if offset.starts_with('-') { "now".to_owned() } else { format!("now+{count}{letter}") })
}

fn read_time(word: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.iter().find(|(name, _)| *name == word) {
        return Time::new(*hour, 0, 0, 0).ok();
    }
    let clock = word.trim_end_matches("am").trim_end_matches("pm");
    let (hour, minute, second) = match *fields(clock.split(':'))? {
        [hour] if clock != word => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match &word[clock.len()..] {
        "" => hour,
        "am" if hour <= 12 => hour % 12,
        "pm" if hour <= 12 => hour % 12 + 12,
        _ => return None,
    };
    Time::new(hour.try_into().ok()?, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()
}

fn read_date(word: &str, today: Date, upcoming: bool) -> Option<Date> {
    let date = |year, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    let parts = match word {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        _ if number(word).is_some() && matches!(word.len(), 4 | 6) => {
            fields((0..word.len()).step_by(2).map(|start| &word[start..start + 2]))?
        }
        _ => fields(word.split(['-', '/', '.']))?,
    };
    match (word.contains('-'), parts.as_slice()) {
        (true, &[year @ 1970..=9999, month, day]) | (false, &[month, day, year @ 1970..=9999]) => {
            date(year, month, day)
        }
        (false, &[month, day, year @ 0..100]) => date(2000 + year, month, day),
        (false, &[month, day]) if !upcoming => date(today.year(), month, day),
        (false, &[month, day]) => {
            date(today.year(), month, day).filter(|date| *date >= today).or_else(|| date(today.year() + 1, month, day))
        }
        _ => None,
    }
}

fn fields<'a>(parts: impl Iterator<Item = &'a str>) -> Option<Vec<i16>> {
    parts.map(|part| number(part)?.try_into().ok()).collect()
}
