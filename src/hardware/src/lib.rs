//! A node's hardware: sockets, NUMA nodes, cores, memory, GPUs and the links between them.
//!
//! [`Topology::read`] reads sysfs. Sysfs knows nothing of NVLink, which [`Topology::add_gpu_matrix`] takes from the
//! output of `nvidia-smi topo -m`. [`draw`] and [`report`] show the result as text and as JSON. It only reads files.
//!
//! Each error is one line for a person to read, which names the file or the line that is wrong.

mod draw;
mod ids;
mod link;
mod matrix;
mod merge;
mod report;
mod sysfs;
mod topology;

pub use draw::draw;
pub use ids::IdSet;
pub use link::{GpuLink, Link, LinkSource};
pub use matrix::{GpuMatrix, MatrixGpu};
pub use report::report;
pub use topology::{Core, Gpu, NumaNode, Topology, Vendor};

/// The most GPUs in a node. The number of links grows with its square.
const MOST_GPUS: usize = 256;
/// The most that is read of any one file.
const MOST_BYTES: u64 = 1 << 20;

/// Outside text for a message: short, and with nothing that a terminal would act on.
fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
