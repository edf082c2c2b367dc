//! Assigns ids inside one reported node: which CPUs, memory and GPUs a share gets.
//!
//! The planner picks what hpcq can enforce: CPUs where the agent pins, and GPUs under hpcq's device plugin. For the
//! rest it asks `hpcq_kubelet` what the kubelet will pick. Read `types` first, and then `best`.

mod alignment;
mod best;
mod cpus;
mod gpus;
mod machine;
mod types;

pub use alignment::is_aligned;
pub use machine::{Machine, Machines};
pub use types::{AssignResult, Assignment, CpuUnit, FreeIds, GpuSet, NumaMemory, Want, cpu_set, gpu_set};
