//! One object's change.

use serde_json::{Map, Value};

use crate::keys::objects::Kind;

#[derive(Clone, Debug)]
pub struct Write {
    pub kind: Kind,
    pub name: String,
    /// Null for a new object.
    pub before: Value,
    /// Null for one that is deleted. It may equal `before`.
    pub after: Value,
}

impl Write {
    /// A JSON merge patch, which fails if the object has changed since it was read.
    pub fn patch(&self) -> Value {
        let mut patch = difference(&self.before, &self.after);
        patch["metadata"]["resourceVersion"] = self.before["metadata"]["resourceVersion"].clone();
        patch
    }
}

fn difference(before: &Value, after: &Value) -> Value {
    let (Some(before), Some(after)) = (before.as_object(), after.as_object()) else { return after.clone() };
    let removed = before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter(|(key, value)| before.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), difference(before.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}
