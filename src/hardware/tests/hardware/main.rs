//! Reads generated copies of sysfs and generated GPU matrices.

mod cpus;
mod drawing;
mod gpus;
mod machine;
mod matrix;
