//! What locality gains and costs on a site: one workload of GPU jobs, placed in several ways.

mod comparison;
mod first_fit;
mod table;
mod workload;

pub use comparison::{Comparison, Figures, Placer, Ratio};
pub use table::print_comparison;
pub use workload::{Study, Unsuitable};
