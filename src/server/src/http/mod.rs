//! The three ports. Each caller has a share of the server, so that none can use up another's.

mod answers;
mod connections;
mod monitoring;
mod readers;
mod reports;
mod shares;

pub use self::connections::serve;
pub use self::monitoring::monitoring;
pub use self::readers::readers;
pub use self::reports::reports;
