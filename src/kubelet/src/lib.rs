//! Predicts whether a kubelet (1.33 or 1.34) admits a pod, and which CPUs and devices it gives it.
//!
//! The pod is one like hpcq's: a single container asks for whole CPUs and devices, and any other for a fraction of a
//! CPU. The topology manager's two scopes, `container` and `pod`, treat such a pod alike. Totals of memory and pods are
//! the caller's to check, and the memory manager's policy is taken to be `None`.
//!
//! Read `admit` first. It follows the kubelet's own order: the topology manager (`hints`), the device manager
//! (`devices`) and the CPU manager (`cpus`). The crate does no I/O, and uses no other crate of ours.
//!
//! ```
//! use hpcq_kubelet::{BitSet, Config, Kubelet, TopologyPolicy};
//!
//! // Two sockets of four cores, with two threads each.
//! let cores = (0..8).map(|core| hpcq_kubelet::Core { socket: core / 4, numa_node: core / 4, cpus: vec![2 * core, 2 * core + 1] });
//! let config =
//!     Config { reserved: BitSet::from_iter(0..2), topology_policy: TopologyPolicy::SingleNumaNode, ..Config::default() };
//! let kubelet = Kubelet::new(cores, [], config);
//!
//! assert_eq!(kubelet.admit(&BitSet::new(), 8, &[]).unwrap().cpus, BitSet::from_iter(8..16));
//! ```

mod admit;
mod bits;
mod config;
mod cpus;
mod devices;
mod hints;

pub use admit::{Admission, Kubelet, Rejection};
pub use bits::{BitSet, indexes};
pub use config::{Config, CpuPolicy, TopologyPolicy};
pub use cpus::Core;
pub use devices::DeviceRequest;
