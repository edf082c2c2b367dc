//! Bounded numbers.

use std::fmt::{Debug, Display};

use schemars::Schema;
use schemars::transform::Transform;

use super::Rule;
use crate::Invalid;

/// The numbers that a field takes.
pub struct Range<Number> {
    /// What messages call such a number.
    noun: &'static str,
    min: Number,
    max: Number,
    example: Number,
}

pub const COUNT: Range<u32> = Range { noun: "whole number", min: 1, max: 1_000_000, example: 4 };
pub const GPU_COUNT: Range<u32> = Range { noun: "whole number", min: 0, max: 1_000_000, example: 2 };
pub const LIMIT: Range<u32> = Range { noun: "whole number", min: 0, max: 1_000_000_000, example: 16 };
pub const ATTEMPT: Range<u32> = Range { noun: "whole number", min: 1, max: i32::MAX as u32, example: 1 };
pub const RANK: Range<u32> = Range { noun: "whole number", min: 0, max: i32::MAX as u32, example: 10 };
pub const JOBS_PER_CPU: Range<u32> = Range { noun: "whole number", min: 1, max: 64, example: 4 };
pub const PRIORITY: Range<u32> = Range { noun: "whole number", min: 1, max: i32::MAX as u32, example: 100_000 };
pub const SIGNED_RANK: Range<i32> = Range { noun: "whole number", min: -i32::MAX, max: i32::MAX, example: -100 };
pub const SERIAL: Range<u64> = Range { noun: "whole number", min: 0, max: 1 << 53, example: 1 };
pub const CORE_HOURS: Range<f64> = Range { noun: "number", min: 0.0, max: 1e12, example: 120_000.0 };
pub const SIGNED_HOURS: Range<f64> = Range { noun: "number", min: -1e11, max: 1e11, example: -120.0 };
pub const FACTOR: Range<f64> = Range { noun: "number", min: 0.0, max: 1e6, example: 0.5 };

impl<Number: Copy + PartialOrd + Display> Range<Number> {
    fn message(&self) -> String {
        format!("must be a {} from {} to {}, such as {}", self.noun, self.min, self.max, self.example)
    }

    pub fn read(&self, field: &str, value: Option<Number>) -> Result<Option<Number>, Invalid> {
        match value {
            Some(number) if !(self.min..=self.max).contains(&number) => Err(Invalid::new(field, self.message())),
            _ => Ok(value),
        }
    }
}

impl Range<f64> {
    pub fn thousandths(&self, field: &str, value: Option<f64>) -> Result<Option<u64>, Invalid> {
        Ok(self.read(field, value)?.map(|number| (number * 1000.0).round() as u64))
    }
}

impl<Number: Copy + PartialOrd + Display + Debug> Transform for &Range<Number> {
    fn transform(&mut self, schema: &mut Schema) {
        // The API server does not know Rust's formats, and its own message for a minimum gives no example.
        schema.remove("format");
        schema.remove("minimum");
        // `Debug` gives a float the decimal point that CEL needs.
        Rule::new(format!("self >= {:?} && self <= {:?}", self.min, self.max), self.message()).transform(schema);
    }
}
