//! Bounded numbers.

use schemars::Schema;
use schemars::transform::Transform;

use super::Rule;
use crate::Invalid;

#[derive(Clone, Copy)]
pub struct Whole {
    min: u32,
    max: u32,
    example: u32,
}

pub const COUNT: Whole = Whole { min: 1, max: 1_000_000, example: 4 };
pub const GPU_COUNT: Whole = Whole { min: 0, max: 1_000_000, example: 2 };
pub const LIMIT: Whole = Whole { min: 0, max: 1_000_000_000, example: 16 };
pub const ATTEMPT: Whole = Whole { min: 1, max: i32::MAX as u32, example: 1 };
pub const RANK: Whole = Whole { min: 0, max: i32::MAX as u32, example: 10 };

impl Whole {
    fn message(self) -> String {
        format!("must be a whole number from {} to {}, such as {}", self.min, self.max, self.example)
    }

    pub fn read(self, field: &str, value: Option<u32>) -> Result<Option<u32>, Invalid> {
        match value {
            Some(number) if !(self.min..=self.max).contains(&number) => Err(Invalid::new(field, self.message())),
            _ => Ok(value),
        }
    }
}

impl Transform for &Whole {
    fn transform(&mut self, schema: &mut Schema) {
        // The API server does not know Rust's formats, and its own message for a minimum gives no example.
        schema.remove("format");
        schema.remove("minimum");
        Rule::new(format!("self >= {} && self <= {}", self.min, self.max), self.message()).transform(schema);
    }
}

#[derive(Clone, Copy)]
pub struct Decimal {
    max: f64,
    example: f64,
}

pub const CORE_HOURS: Decimal = Decimal { max: 1e12, example: 120_000.0 };
pub const FACTOR: Decimal = Decimal { max: 1e6, example: 0.5 };

impl Decimal {
    fn message(self) -> String {
        format!("must be a number from 0 to {}, such as {}", self.max, self.example)
    }

    pub fn read(self, field: &str, value: Option<f64>) -> Result<Option<f64>, Invalid> {
        match value {
            Some(number) if !(0.0..=self.max).contains(&number) => Err(Invalid::new(field, self.message())),
            _ => Ok(value),
        }
    }

    pub fn thousandths(self, field: &str, value: Option<f64>) -> Result<Option<u64>, Invalid> {
        Ok(self.read(field, value)?.map(|number| (number * 1000.0).round() as u64))
    }
}

impl Transform for &Decimal {
    fn transform(&mut self, schema: &mut Schema) {
        schema.remove("format");
        Rule::new(format!("self >= 0.0 && self <= {:.1}", self.max), self.message()).transform(schema);
    }
}
