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
    for directory in generated::CRD_DIRECTORIES {
        let stored = fs::read_dir(repository().join(directory)).unwrap().count();
        assert_eq!(stored, crd::all().len(), "{directory} holds a file that is not generated");
    }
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
