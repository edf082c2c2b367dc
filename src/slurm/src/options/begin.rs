//! Slurm's ways to name a moment, such as `16:00`, `tomorrow`, `now+2hours` or `2027-03-02T14:00`.

use hpcq_types::text::number;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, Zoned};

pub(crate) const FORMS: &str = "write now+2hours, 16:00, 4:00PM, noon, tomorrow, 03/02/27 or 2027-03-02T14:00";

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
    let (mut date, mut time) = (None, None);
    let spaced = separate(text);
    for word in spaced.split_whitespace() {
        let repeated = match read_time(word) {
            Some(read) => time.replace(read).is_some(),
            None => date.replace(read_date(word, now.date(), upcoming)?).is_some(),
        };
        if repeated {
            return None;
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

/// Makes the date and the time of day one word each.
fn separate(text: &str) -> String {
    let text = text.replace(" am", "am").replace(" pm", "pm");
    let starts_with_a_digit = text.starts_with(|first: char| first.is_ascii_digit());
    match (text.split_once('t'), text.rsplit_once('-')) {
        (Some((date, time)), _) if starts_with_a_digit && !date.contains(' ') => format!("{date} {time}"),
        (_, Some((date, time))) if date.contains(['/', '.']) => format!("{date} {time}"),
        _ => text,
    }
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
    let named = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
    if let Some((_, hour)) = named.iter().find(|(name, _)| *name == word) {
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
