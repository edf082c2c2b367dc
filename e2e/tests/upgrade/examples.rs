//! The examples in the release's manifests, README and docs, on the upgraded cluster.

use std::path::{Path, PathBuf};

use hpcq_e2e::{repository, try_run, until};

use crate::site::{CAROL, Site, Version, is_finished};

pub fn check(site: &mut Site) {
    println!("Trying the release's examples");
    let release = PathBuf::from(std::env::var_os("HPCQ_RELEASE_SOURCE").expect("run this with make upgrade"));
    all_are_accepted(&release);

    for file in files(&release.join("manifests/jobs")) {
        let applied = CAROL.try_run(Version::Current, "kubectl apply --filename -", &read(&file));
        applied.unwrap_or_else(|error| panic!("{} was refused: {error}", file.display()));
    }
    all_complete(site, 6);
    CAROL.run(Version::Current, "kubectl delete hpcjobs --all --cascade=foreground");

    follow_the_readme(site, &read(&release.join("README.md")));
}

fn read(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Most describe other clusters than this one, so they are only checked.
fn all_are_accepted(release: &Path) {
    let chart = repository("charts/hpcq").display().to_string();
    let (mut manifests, mut values, mut refusals) = (0, 0, Vec::new());
    for file in [files(&release.join("manifests")), files(&release.join("docs"))].concat() {
        let text = read(&file);
        let examples = match file.extension().and_then(|extension| extension.to_str()) {
            Some("md") => code_blocks(&text, "yaml").collect(),
            Some("yaml" | "values") => vec![text.as_str()],
            _ => continue,
        };
        for example in examples {
            let has_line = |start: &str| example.lines().any(|line| line.starts_with(start));
            let outcome = if has_line("apiVersion: hpcq.io/") {
                manifests += 1;
                try_run("kubectl", &["apply", "--dry-run=server", "--filename=-"], example)
            } else if has_line("settings:") {
                values += 1;
                try_run("helm", &["template", "hpcq", &chart, "--kube-version=1.33.0", "--values=-"], example)
            } else {
                continue;
            };
            refusals.extend(outcome.err().map(|error| format!("{}: {error}", file.display())));
        }
    }
    assert_eq!(refusals, [""; 0]);
    assert!(manifests > 0 && values > 0, "no examples were found in {}", release.display());
    println!("{manifests} manifests and {values} sets of values are accepted");
}

#[track_caller]
fn all_complete(site: &mut Site, count: usize) {
    let statuses = || {
        let own = site.jobs().into_iter().filter(|job| job["metadata"]["namespace"] == CAROL.name);
        own.map(|job| (job["metadata"]["name"].clone(), job["status"].clone())).collect::<Vec<_>>()
    };
    let statuses = until("the examples to end", statuses, |all| all.iter().all(|(_, status)| is_finished(status)));
    assert_eq!(statuses.len(), count, "the number of examples");
    for (name, status) in statuses {
        assert_eq!(status["state"], "Completed", "the example {name}: {status:#}");
    }
}

fn follow_the_readme(site: &mut Site, page: &str) {
    CAROL.try_run(Version::Current, "cat >hello.yaml", code_blocks(page, "yaml").next().unwrap()).unwrap();
    let commands = code_blocks(page, "sh").find(|block| block.contains("hello.yaml")).unwrap();
    let (mut jobs, mut printed) = (0, String::new());
    // The first line only puts the commands on PATH.
    for command in commands.lines().skip(1) {
        printed += &CAROL.run(Version::Current, command);
        jobs += usize::from(command.contains(" apply ") || command.contains(" sbatch "));
        all_complete(site, jobs);
    }
    printed += &CAROL.run(Version::Current, "sort slurm-*.out");
    for words in ["task 0 on node-", "task 1 on node-", "Submitted batch job", "node-2\nnode-3\n"] {
        assert!(printed.contains(words), "the README's commands did not print {words:?}:\n{printed}");
    }
}
