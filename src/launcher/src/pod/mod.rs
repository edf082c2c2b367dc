//! What the job finds in its container: hardware, a memory limit, directories and files.

pub mod directories;
pub mod etc;
pub mod file_names;
pub mod forward;
pub mod machine;
pub mod memory;
