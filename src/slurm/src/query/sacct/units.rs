//! How sacct and sstat write amounts.

use crate::options::Error;
use crate::query::{Given, invalid};

const LETTERS: [&str; 6] = ["", "K", "M", "G", "T", "P"];
/// The powers of 1024 in which amounts are kept.
pub const BYTES: usize = 0;
pub const MEGABYTES: usize = 2;

#[derive(Clone, Copy, Default)]
pub enum Units {
    /// The largest that gives a whole number or a half.
    #[default]
    Fitting,
    AsKept,
    /// This power of 1024.
    Power(usize),
}

impl Units {
    pub fn new(given: &Given) -> Result<Self, Error> {
        let Some(text) = given.text("units") else {
            return Ok(if given.has("noconvert") { Self::AsKept } else { Self::Fitting });
        };
        let power = text.get(..1).and_then(|first| LETTERS.iter().position(|it| it.eq_ignore_ascii_case(first)));
        power.map(Self::Power).ok_or_else(|| invalid("unit", text, "write K, M, G, T or P"))
    }

    /// `amount` counts units of 1024 to this `power`.
    pub fn write(self, mut amount: f64, mut power: usize) -> String {
        match self {
            _ if amount == 0.0 => return "0".into(),
            Self::AsKept => {}
            Self::Power(wanted) => (amount, power) = (amount * 1024_f64.powi(power as i32 - wanted as i32), wanted),
            Self::Fitting => {
                while amount >= 1024.0 && (amount as u64).is_multiple_of(512) && power + 1 < LETTERS.len() {
                    (amount, power) = (amount / 1024.0, power + 1);
                }
            }
        }
        format!("{amount:.*}{}", if amount.fract() == 0.0 { 0 } else { 2 }, LETTERS[power])
    }
}
