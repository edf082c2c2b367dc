//! Cores and GPUs on real kubelets.

mod ac922;
mod draws;
mod model;
mod node;
mod plans;
mod rejections;
mod resources;
