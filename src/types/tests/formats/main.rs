//! Each format by example, and then by seeded property.

mod examples;
mod properties;
mod recorded;
