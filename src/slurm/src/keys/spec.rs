//! Fields of an object, as JSON.

use serde_json::Value;

/// Sets a field by its dotted path, if there is a value for it.
pub(crate) fn put(object: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    if value.is_some() {
        set(object, path, value);
    }
}

/// Sets a field by its dotted path or, with no value, removes it.
pub(crate) fn set(object: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    set_at(object, &Vec::from_iter(path.split('.')), value.map(Into::into));
}

pub(crate) fn clear(object: &mut Value, path: &str) {
    set(object, path, None::<Value>);
}

/// A removal takes with it the maps that it leaves empty.
pub(crate) fn set_at(object: &mut Value, path: &[&str], value: Option<Value>) {
    let (Some((key, rest)), None) = (path.split_first(), &value) else {
        *path.iter().fold(object, |object, key| &mut object[key]) = value.unwrap_or_default();
        return;
    };
    let Some(map) = object.as_object_mut() else { return };
    if let Some(inner) = map.get_mut(*key).filter(|_| !rest.is_empty()) {
        set_at(inner, rest, None);
        if inner.as_object().is_none_or(|fields| !fields.is_empty()) {
            return;
        }
    }
    map.remove(*key);
}

/// Null if there is no such field.
pub(crate) fn get<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |object, key| &object[key])
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}

pub(crate) fn push(list: &mut Value, item: impl Into<Value>) {
    match list.as_array_mut() {
        Some(items) => items.push(item.into()),
        None => *list = Value::Array(vec![item.into()]),
    }
}

/// Takes items out of the list in a field, and removes the field if none is left.
pub(crate) fn remove_items(object: &mut Value, field: &str, is_unwanted: impl Fn(&Value) -> bool) {
    let Some(list) = object.get_mut(field).and_then(Value::as_array_mut) else { return };
    list.retain(|item| !is_unwanted(item));
    if list.is_empty() {
        clear(object, field);
    }
}
