//! A replay's figures as rows of text, and as an HTML page with plots.

mod page;
mod plots;
mod rows;

pub use page::page;
pub use rows::{duration, summary_rows, trace_rows};
