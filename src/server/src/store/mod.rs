//! What is kept, and how it is asked for. The same code serves both databases, and nothing here knows of Kubernetes.
//!
//! - Writing: `items` hands a batch to `entries`, `requests`, `nodes` and `site`. `reports` takes measurements.
//! - Reading: `search` finds entries, `usage` sums them with `rollups`, and `measured` merges steps.
//! - `output` keeps the pods' logs, and `unchecked` lists the attempts whose logs may lack their ends.
//! - `retention`, `backup` and `restore` cover all of these.

mod associations;
mod backup;
mod backup_format;
mod codec;
mod entries;
mod items;
mod keys;
mod measured;
mod nodes;
pub mod output;
mod reports;
mod requests;
mod restore;
mod retention;
mod rollups;
mod run;
mod search;
mod site;
mod tasks;
pub mod unchecked;
mod usage;

pub use self::backup::backup;
pub use self::backup_format::split_backup;
pub use self::items::store_items;
pub use self::keys::{AttemptKey, JobPod, PodKey};
pub use self::measured::measured;
pub use self::nodes::node_events;
pub use self::reports::{store_gpus, store_steps};
pub use self::requests::{request, script, store_piece};
pub use self::restore::restore;
pub use self::retention::remove_old;
pub use self::search::search;
pub use self::site::SiteCache;
pub use self::usage::usage;
