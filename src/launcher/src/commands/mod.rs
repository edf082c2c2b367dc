//! The launcher's short commands, which need no connection.

mod hpcq;
mod install;
mod scontrol;
mod shell;

pub use self::hpcq::{find_other, hand_over};
pub use self::install::install;
pub use self::scontrol::scontrol;
pub use self::shell::shell;
