//! The agent's parts tell each other their latest value through watch channels.

use tokio::sync::watch;

/// Wakes the receivers only for a new value.
pub fn set<Value: PartialEq>(sender: &watch::Sender<Value>, value: Value) {
    if *sender.borrow() != value {
        sender.send_replace(value);
    }
}
