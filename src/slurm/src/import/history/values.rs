//! The values of sacct's fields.

use hpcq_protocol::records::{Size, State};
use hpcq_types::text::number;
use hpcq_types::time;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use strum::IntoEnumIterator;

use super::header::Fields;

pub type Fallible<Value> = Result<Value, String>;

/// Such as `12`, `80890K` or `0.03M`. A letter is a power of 1024.
pub fn amount(text: &str) -> Option<u64> {
    let power = "KMGTP".find(text.chars().last()?).map_or(0, |place| place as i32 + 1);
    let digits = if power > 0 { &text[..text.len() - 1] } else { text };
    let is_decimal = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let scaled = digits.parse::<f64>().ok().filter(|_| is_decimal)? * 1024_f64.powi(power);
    number(text).or(Some(scaled.round() as u64))
}

/// Of memory that was asked for or given, which is in megabytes if it has no letter.
pub fn megabytes(text: &str) -> Option<u64> {
    number(text).or_else(|| Some(amount(text)?.saturating_add(1 << 19) >> 20))
}

/// Such as `1-02:00:00` or `01:02.345`.
pub fn milliseconds(text: &str) -> Option<u64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "000"));
    // A large job's CPU time has more days than any time limit.
    let (days, clock) = whole.split_once('-').unwrap_or(("0", whole));
    let seconds = time::parse_span(clock).ok().filter(|_| clock.contains(':'))?;
    let seconds = number(days)?.checked_mul(86_400)?.checked_add(seconds)?;
    seconds.checked_mul(1000)?.checked_add(number(fraction).filter(|_| fraction.len() == 3)?)
}

/// The value of one item of a list such as `cpu=4,mem=8G`.
pub fn item<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    list.split(',').find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
}

impl Fields<'_> {
    pub fn count(&self, column: &str) -> Fallible<Option<u64>> {
        self.read(column, "12", amount)
    }

    pub fn small(&self, column: &str) -> Fallible<Option<u32>> {
        self.read(column, "12", |text| text.parse().ok())
    }

    /// `None` also for what is no length of time, such as `UNLIMITED`.
    pub fn span(&self, column: &str) -> Fallible<Option<u64>> {
        let is_none = |text: &str| ["UNLIMITED", "INVALID", "Partition_Limit"].contains(&text);
        let read = |text| if is_none(text) { Some(None) } else { milliseconds(text).map(Some) };
        Ok(self.read(column, "1-02:30:00", read)?.flatten())
    }

    pub fn seconds(&self, column: &str) -> Fallible<Option<u64>> {
        Ok(self.span(column)?.map(|milliseconds| milliseconds / 1000))
    }

    pub fn time_limit(&self) -> Fallible<Option<u64>> {
        let minutes = self.text("TimelimitRaw").and_then(number);
        Ok(self.seconds("Timelimit")?.or(minutes.map(|minutes| minutes.saturating_mul(60))))
    }

    /// In user mode and in the kernel. sacct rounds all three of its figures down, and the total is kept exact.
    pub fn cpu_milliseconds(&self) -> Fallible<Option<(u64, u64)>> {
        let (total, user, system) = (self.span("TotalCPU")?, self.span("UserCPU")?, self.span("SystemCPU")?);
        let user = user.or(total.map(|total| total.saturating_sub(system.unwrap_or(0))));
        Ok(user.map(|user| (user, total.map_or(system.unwrap_or(0), |total| total.saturating_sub(user)))))
    }

    pub fn ending(&self, column: &str) -> Fallible<Option<(i32, i32)>> {
        let byte = |text: &str| text.parse::<u8>().ok().map(i32::from);
        self.read(column, "0:15", |text| text.split_once(':').and_then(|(code, signal)| byte(code).zip(byte(signal))))
    }

    /// The nearest of hpcq's states, and Slurm's name if that is another.
    pub fn state(&self) -> Fallible<(State, Option<&'static str>)> {
        const OTHERS: [(&str, State); 6] = [
            ("BOOT_FAIL", State::NodeFail),
            ("DEADLINE", State::Timeout),
            ("REQUEUED", State::Cancelled),
            ("RESIZING", State::Cancelled),
            ("REVOKED", State::Cancelled),
            ("SUSPENDED", State::Running),
        ];
        let read = |text: &str| {
            let word = text.split(' ').next()?;
            let own = State::iter().find(|state| state.names()[0] == word).map(|state| (state, None));
            own.or_else(|| OTHERS.into_iter().find(|other| other.0 == word).map(|(name, state)| (state, Some(name))))
        };
        Ok(self.read("State", "COMPLETED", read)?.unwrap_or_default())
    }

    /// What a list of resources has, and its billing.
    pub fn resources(&self, column: &str) -> Fallible<Option<(Size, Option<u64>)>> {
        self.read(column, "cpu=4,mem=8G,node=1", |list| {
            let read =
                |name, parse: fn(&str) -> Option<u64>| item(list, name).map_or(Some(None), |it| parse(it).map(Some));
            let by_model = list.split(',').filter_map(|it| amount(it.strip_prefix("gres/gpu:")?.split_once('=')?.1));
            let size = Size {
                nodes: read("node", amount)?.unwrap_or(1),
                cpus: read("cpu", amount)?.unwrap_or(0),
                gpus: read("gres/gpu", amount)?.unwrap_or_else(|| by_model.fold(0, u64::saturating_add)),
                memory_megabytes: read("mem", megabytes)?,
            };
            Some((size, read("billing", amount)?))
        })
    }

    pub fn allocated(&self) -> Fallible<(Size, Option<u64>)> {
        let cpus = self.count("AllocCPUS")?.or(self.count("NCPUS")?).unwrap_or(0);
        let nodes = self.count("AllocNodes")?.or(self.count("NNodes")?).unwrap_or(1);
        Ok(self.resources("AllocTRES")?.unwrap_or((Size { nodes, cpus, ..Size::default() }, None)))
    }

    /// The earlier and the later moment that a time can mean. They differ in the hour that repeats when clocks go back.
    fn readings(&self, column: &str, zone: &TimeZone) -> Fallible<Option<[Timestamp; 2]>> {
        let read = |text: &str| {
            if ["Unknown", "None"].contains(&text) {
                return Some(None);
            }
            // Eight digits would be a date.
            let seconds =
                number(text).filter(|_| text.len() > 8).and_then(|it| Timestamp::from_second(it.try_into().ok()?).ok());
            if let Some(exact) = seconds.or_else(|| text.parse().ok()) {
                return Some(Some([exact; 2]));
            }
            let local = zone.to_ambiguous_timestamp(text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?);
            Some(Some([local.earlier().ok()?, local.later().ok()?]))
        };
        Ok(self.read(column, "2027-03-02T14:00:00, unless SLURM_TIME_FORMAT is set", read)?.flatten())
    }

    pub fn moment(&self, column: &str, zone: &TimeZone) -> Fallible<Option<Timestamp>> {
        Ok(self.readings(column, zone)?.map(|[earlier, _]| earlier))
    }

    pub fn elapsed(&self) -> Fallible<Option<u64>> {
        Ok(self.count("ElapsedRaw")?.or(self.seconds("Elapsed")?))
    }

    /// The start and the end. Where a time has two readings, the elapsed time tells which is meant.
    pub fn run(&self, zone: &TimeZone) -> Fallible<(Option<Timestamp>, Option<Timestamp>)> {
        let (starts, ends) = (self.readings("Start", zone)?, self.readings("End", zone)?);
        let Some((starts, ends)) = starts.zip(ends) else { return Ok((starts.map(|it| it[0]), ends.map(|it| it[0]))) };
        let length = self.elapsed()?.unwrap_or(0).saturating_add(self.seconds("Suspended")?.unwrap_or(0));
        let misfit = |(start, end): &(Timestamp, Timestamp)| {
            (end < start, (end.as_second() - start.as_second()).unsigned_abs().abs_diff(length))
        };
        Ok(starts
            .into_iter()
            .cartesian_product(ends)
            .min_by_key(misfit)
            .map(|(start, end)| (start.min(end), end))
            .unzip())
    }

    /// Without the values that `--export` gives to variables, which hpcq never keeps.
    pub fn submit_line(&self) -> Option<String> {
        let line = self.text("SubmitLine")?;
        let names = |list: &str| list.split(',').map(|item| item.split('=').next().unwrap_or_default()).join(",");
        let before = std::iter::once("").chain(line.split(' '));
        let word = |(before, word): (&str, &str)| match word.strip_prefix("--export=") {
            Some(list) => format!("--export={}", names(list)),
            None if before == "--export" => names(word),
            None => word.into(),
        };
        Some(before.zip(line.split(' ')).map(word).join(" "))
    }
}
