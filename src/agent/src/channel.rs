//! The agent's parts tell each other their latest value through watch channels.

use tokio::sync::watch;

/// Wakes the receivers only for a new value.
pub fn set<Value: PartialEq>(sender: &watch::Sender<Value>, value: Value) -> bool {
    sender.send_if_modified(|held| {
        let differs = *held != value;
        *held = value;
        differs
    })
}
