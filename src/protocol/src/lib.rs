//! What crosses a process boundary. It holds forms and their encodings, and uses neither Kubernetes nor a runtime.
//!
//! [`launch`] goes between the controller and a pod's launcher, [`packing`] and [`payload`] carry its large parts,
//! [`interactive`] goes between `srun` or `salloc` and the launcher, and [`records`] are the queue API's answers.

pub mod interactive;
pub mod launch;
pub mod mistake;
pub mod packing;
pub mod payload;
pub mod records;
