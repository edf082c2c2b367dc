//! What crosses a process boundary. It holds forms and their encodings, and uses neither Kubernetes nor a runtime.
//! Its only I/O is reading a payload's files.
//!
//! - [`launch`] goes between the controller and a pod's launcher. [`packing`] and [`payload`] carry its large parts.
//! - [`interactive`] goes between the launcher and an `srun` or `salloc` outside the job.
//! - [`container`] goes from a user's options, through the launcher, to the program that enters an image.
//! - [`records`] are the queue API's answers. [`mistake`] picks out the reason codes for which `sbatch` refuses a job.
//! - [`history`] goes to and from the history server.
//! - [`pmix`] goes between the launcher and its PMIx server.
//!
//! Pods and clients outlive an upgrade of the controller, so no name in JSON, variable or path here may change.

pub mod container;
pub mod history;
pub mod interactive;
pub mod launch;
pub mod mistake;
pub mod packing;
pub mod payload;
pub mod pmix;
pub mod records;
