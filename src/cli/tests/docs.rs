//! The docs lead somewhere: every link in a page, every path that a page names, and every page that the code names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// A path of the repository in a page's code, and the next character, which tells whether it begins a pattern.
const PATH_IN_A_PAGE: &str = r"(?:^|[ \n=(])((?:charts|crds|docs|e2e|manifests|src|tools)/[A-Za-z0-9_./-]*)(.?)";
/// A page in any other file.
const PAGE_IN_A_FILE: &str = r"docs/[A-Za-z0-9_/-]+\.md(?:#[A-Za-z0-9_-]+)?";

#[derive(Default)]
struct Page {
    anchors: BTreeSet<String>,
    links: Vec<String>,
    /// The text of its code spans and code blocks.
    code: Vec<String>,
}

impl Page {
    fn parse(text: &str) -> Self {
        let (mut page, mut heading, mut is_in_code) = (Self::default(), String::new(), false);
        for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&heading),
                Event::Start(Tag::CodeBlock(_)) => is_in_code = true,
                Event::End(TagEnd::CodeBlock) => is_in_code = false,
                Event::Text(text) if !is_in_code => heading += &text,
                Event::Text(code) | Event::Code(code) => {
                    heading += &code;
                    page.code.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }

    /// As GitHub does: lower case, hyphens for spaces, no punctuation, and a number after a repeated one.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        let (mut anchor, mut repeats) = (plain.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
    }
}

/// Every text file below `folder`, apart from build outputs and this test, whose examples are broken on purpose.
fn read_files(folder: &Path, files: &mut BTreeMap<PathBuf, String>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() && !path.ends_with("target") && !path.ends_with(".git") {
            read_files(&path, files);
        } else if kind.is_file() && !path.ends_with(file!()) {
            files.extend(fs::read_to_string(&path).map(|text| (path, text)));
        }
    }
}

/// Whether `link`, a path with an optional `#anchor`, exists. An empty path is `file` itself.
fn resolves(link: &str, folder: &Path, file: &Path) -> bool {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, anchor)| (path, Some(anchor)));
    let target = if path.is_empty() { file.to_owned() } else { folder.join(path) };
    match anchor {
        Some(anchor) => fs::read_to_string(target).is_ok_and(|text| Page::parse(&text).anchors.contains(anchor)),
        None => target.exists(),
    }
}

/// Each reference under `root` that leads nowhere, as `FILE: REFERENCE`.
fn broken_references(root: &Path) -> Vec<String> {
    let (path_in_a_page, page_in_a_file) = (Regex::new(PATH_IN_A_PAGE).unwrap(), Regex::new(PAGE_IN_A_FILE).unwrap());
    let (mut files, mut broken) = (BTreeMap::new(), Vec::new());
    read_files(root, &mut files);
    for (file, text) in &files {
        let mut check = |link: &str, folder: &Path| {
            if !resolves(link, folder, file) {
                broken.push(format!("{}: {link}", file.strip_prefix(root).unwrap().display()));
            }
        };
        if file.extension().is_none_or(|extension| extension != "md") {
            page_in_a_file.find_iter(text).for_each(|found| check(found.as_str(), root));
            continue;
        }
        let page = Page::parse(text);
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            check(link, file.parent().unwrap());
        }
        for found in page.code.iter().flat_map(|code| path_in_a_page.captures_iter(code)) {
            if !found[1].contains("NAME") && !["*", "{", "<", "$"].contains(&&found[2]) {
                check(found[1].trim_end_matches('.'), root);
            }
        }
    }
    broken
}

#[test]
fn every_link_and_named_path_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    assert!(root.join("docs/README.md").exists());

    let broken = broken_references(root);

    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_anchor_is_found_in_a_page_and_in_a_script() {
    let root = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| fs::write(root.path().join(path), text).unwrap();
    fs::create_dir(root.path().join("docs")).unwrap();
    write("docs/a.md", "# A job's `id`\n## Twice\n## Twice\n```sh\n# Comment\n```\n[up](../README.md) [in](#gone)\n");
    write(
        "README.md",
        "[good](docs/a.md#a-jobs-id) [good](docs/a.md#twice-1) [web](https://example.org/b.md) `docs/a.md` `e2e/NAME`\n\n\
         | [bad](docs/b.md) | [bad](docs/a.md#comment) | `tools/gone up` |\n|---|---|---|\n",
    );
    write("script", "# See docs/a.md#twice, docs/a.md#thrice and docs/c.md.\n");

    let expected = [
        "README.md: docs/b.md",
        "README.md: docs/a.md#comment",
        "README.md: tools/gone",
        "docs/a.md: #gone",
        "script: docs/a.md#thrice",
        "script: docs/c.md",
    ];
    assert_eq!(broken_references(root.path()), expected);
}
