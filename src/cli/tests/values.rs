//! docs/reference/values.md is made from the comments in the chart's values.yaml. HPCQ_WRITE=1 makes this test rewrite it.

use std::path::PathBuf;

use serde_json::Value;

const INTRODUCTION: &str = "\
# Chart values

Generated from [`values.yaml`](../../charts/hpcq/values.yaml) by `HPCQ_WRITE=1 cargo test -p hpcq --test values`. Helm
refuses an unknown name or a malformed value. [storage.md](../admin/storage.md) describes `settings.environment`, and
[mail.md](../admin/mail.md) `settings.mail`.
";
const HEADER: &str = "\n| Value | Default | Meaning |\n|---|---|---|\n";

fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// The path and comment of each key that has one, in order.
fn described(text: &str) -> Vec<(Vec<&str>, String)> {
    let (mut found, mut path, mut comment) = (Vec::new(), Vec::new(), Vec::new());
    for line in text.lines() {
        let content = line.trim_start();
        if let Some(words) = content.strip_prefix("# ") {
            comment.push(words);
        } else if let Some((key, _)) = content.split_once(':') {
            path.truncate((line.len() - content.len()) / 2);
            path.push(key);
            if !comment.is_empty() {
                found.push((path.clone(), std::mem::take(&mut comment).join(" ")));
            }
        }
    }
    found
}

fn leaves<'a>(path: Vec<&'a str>, value: &'a Value) -> Vec<Vec<&'a str>> {
    match value.as_object().filter(|map| !map.is_empty()) {
        Some(map) => map.iter().flat_map(|(key, value)| leaves([&path[..], &[key]].concat(), value)).collect(),
        None => vec![path],
    }
}

#[test]
fn the_reference_describes_every_value_of_the_chart() {
    let text = read("charts/hpcq/values.yaml");
    let (values, described): (Value, _) = (serde_yaml::from_str(&text).unwrap(), described(&text));
    let is_section =
        |path: &[&str]| described.iter().any(|(other, _)| other.len() > path.len() && other.starts_with(path));
    let (sections, mut rows): (Vec<_>, Vec<_>) = described.iter().partition(|(path, _)| is_section(path));
    for leaf in leaves(Vec::new(), &values) {
        assert!(rows.iter().any(|(path, _)| leaf.starts_with(path)), "{} has no comment", leaf.join("."));
    }

    rows.sort_by_key(|(path, _)| path.len() > 1);
    let (mut page, mut current) = (format!("{INTRODUCTION}{HEADER}"), "");
    for (path, comment) in rows {
        if path.len() > 1 && std::mem::replace(&mut current, path[0]) != path[0] {
            page += &format!("\n## `{current}`\n");
            page.extend(
                sections.iter().filter(|(section, _)| section[0] == current).map(|(_, text)| format!("\n{text}\n")),
            );
            page += HEADER;
        }
        page +=
            &format!("| `{}` | `{}` | {comment} |\n", path.join("."), path.iter().fold(&values, |map, key| &map[key]));
    }

    if std::env::var_os("HPCQ_WRITE").is_some() {
        std::fs::write(repository("docs/reference/values.md"), &page).unwrap();
    }
    assert!(
        read("docs/reference/values.md") == page,
        "docs/reference/values.md is stale; run this test with HPCQ_WRITE=1"
    );
}

#[test]
fn the_schema_allows_no_value_that_has_no_default() {
    fn compare(path: &str, schema: &Value, values: &Value) {
        for (key, schema) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{key}");
            // Helm adds the first, and the second has the fields of a Partition's.
            if ![".global", ".settings.environment"].contains(&path.as_str()) {
                assert!(values.get(key).is_some(), "values.yaml lacks {path}");
                compare(&path, schema, &values[key]);
            }
        }
    }
    let schema = serde_json::from_str(&read("charts/hpcq/values.schema.json")).unwrap();
    compare("", &schema, &serde_yaml::from_str(&read("charts/hpcq/values.yaml")).unwrap());
}
