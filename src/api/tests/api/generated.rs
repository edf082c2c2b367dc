use std::collections::BTreeSet;
use std::fs;

use hpcq_api::{crd, generated};

use crate::repository;

#[test]
fn generated_files_are_up_to_date() {
    let files = generated::files().unwrap();
    for (path, text) in &files {
        let current = fs::read_to_string(repository().join(path)).is_ok_and(|stored| stored == *text);
        assert!(current, "{} is stale; run `{}`", path.display(), generated::COMMAND);
    }
}

#[test]
fn crds_links_to_each_of_the_charts_definitions_and_neither_holds_anything_else() {
    let files_in = |directory: &str| -> BTreeSet<_> {
        let entries = fs::read_dir(repository().join(directory)).unwrap();
        entries.map(|entry| entry.unwrap().path().canonicalize().unwrap()).collect()
    };

    assert_eq!(files_in(generated::CRD_DIRECTORY).len(), crd::all().len());
    assert_eq!(files_in("crds"), files_in(generated::CRD_DIRECTORY));
}

#[test]
fn every_field_has_a_description() {
    for definition in crd::all() {
        let fields = generated::fields(&definition);
        assert!(fields.len() > 10);
        for field in fields {
            let described = field.schema["description"].as_str().is_some_and(|text| !text.is_empty());
            assert!(described, "{} of {} has no description", field.path, definition["metadata"]["name"]);
        }
    }
}

#[test]
fn every_column_shows_a_field_that_exists() {
    for definition in crd::all() {
        let fields = generated::fields(&definition);
        for column in definition["spec"]["versions"][0]["additionalPrinterColumns"].as_array().unwrap() {
            let path = column["jsonPath"].as_str().unwrap().trim_start_matches('.').trim_end_matches("[0]");
            assert!(path.starts_with("metadata.") || fields.iter().any(|field| field.path == path), "{path}");
        }
    }
}
