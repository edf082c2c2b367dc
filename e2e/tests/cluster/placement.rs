//! Cores and GPUs on real kubelets.

mod ac922;
mod draws;
mod model;
pub mod node;
mod plans;
mod rejections;
mod resources;
mod restarts;
