//! Submits the cases of `e2e/differential` to hpcq, and compares all that their jobs see with what they saw in Slurm.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::symlink;

use hpcq_e2e::{Part, Tenant, hpcq, repository, try_run, until};
use serde_json::json;

use super::Login;

/// For the user, where the test itself runs as root.
const SPARE_UID: u32 = 2012;
const ABSENT: &str = "-";

type Values = BTreeMap<String, String>;

/// By section, from what `run` prints.
fn sections(text: &str) -> BTreeMap<String, Values> {
    let (mut sections, mut first_probe) = (BTreeMap::new(), None::<Values>);
    for section in format!("\n{text}").split("\n[").skip(1) {
        let (name, lines) = section.split_once(']').unwrap();
        let mut values = first_probe.clone().filter(|_| name.contains('/')).unwrap_or_default();
        for line in lines.lines().skip(1) {
            match line.split_once('=') {
                Some((key, value)) => values.insert(key.into(), value.into()),
                None => values.remove(line.strip_prefix('-').unwrap()),
            };
        }
        first_probe = first_probe.or(name.contains('/').then(|| values.clone()));
        sections.insert(name.to_owned(), values);
    }
    sections
}

/// `pattern` has choices between bars, in which a star is any text.
fn matches(pattern: &str, text: &str) -> bool {
    fn fits(choice: &str, text: &str) -> bool {
        let Some((start, rest)) = choice.split_once('*') else { return choice == text };
        let tails = |text: &str| (0..=text.len()).any(|skipped| text.get(skipped..).is_some_and(|it| fits(rest, it)));
        text.strip_prefix(start).is_some_and(tails)
    }
    pattern == text || pattern.split('|').any(|choice| fits(choice, text))
}

/// Returns what is wrong, and how many values were compared and how many of them differ.
fn compare(of_slurm: &str, of_hpcq: &str, listed: &str) -> (Vec<String>, usize, usize) {
    let entries = listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let entries: Vec<[&str; 3]> = entries.map(|line| Vec::from_iter(line.splitn(3, ' ')).try_into().unwrap()).collect();
    let (of_slurm, of_hpcq, nothing) = (sections(of_slurm), sections(of_hpcq), Values::new());
    let (mut wrong, mut unused, mut compared, mut differing) = (Vec::new(), BTreeSet::from_iter(&entries), 0, 0);
    for name in BTreeSet::from_iter(of_slurm.keys().chain(of_hpcq.keys())) {
        let sides = [&of_slurm, &of_hpcq].map(|side| side.get(name).unwrap_or(&nothing));
        for key in BTreeSet::from_iter(sides.iter().flat_map(|values| values.keys())) {
            let [slurms, ours] = sides.map(|values| values.get(key).map_or(ABSENT, String::as_str));
            compared += 1;
            if slurms == ours {
                continue;
            }
            differing += 1;
            let fits = |entry: &&[&str; 3]| entry.iter().zip([name, key, ours]).all(|(it, text)| matches(it, text));
            match entries.iter().find(fits) {
                Some(entry) => drop(unused.remove(entry)),
                None => wrong.push(format!("{name} {key} {ours}    where Slurm has {slurms}")),
            }
        }
    }
    wrong.extend(unused.iter().map(|entry| format!("no longer differs: {}", entry.join(" "))));
    (wrong, compared, differing)
}

fn read(name: &str) -> String {
    fs::read_to_string(repository("e2e/differential").join(name)).unwrap()
}

/// Runs the cases as a user whose jobs have the same uid, so that each can read the other's private files.
fn run_cases(tenant: &Tenant) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().canonicalize().unwrap();
    let (path, own_uid) = (folder.to_str().unwrap(), rustix::process::geteuid());
    let uid = if own_uid.is_root() { SPARE_UID } else { own_uid.as_raw() };
    let gid = if own_uid.is_root() { SPARE_UID } else { rustix::process::getegid().as_raw() };
    for directory in ["bin", "home", "seen", "apps", "site"] {
        fs::create_dir(folder.join(directory)).unwrap();
    }
    for file in ["run", "cases.sh", "probe"] {
        fs::copy(repository("e2e/differential").join(file), folder.join(file)).unwrap();
    }
    let login = Login::new(tenant);
    fs::copy(login.0.join("kubeconfig"), folder.join("kubeconfig")).unwrap();
    fs::copy(login.0.join("sbatch"), folder.join("bin/hpcq")).unwrap();
    for command in ["sbatch", "srun", "salloc", "scancel", "scontrol", "squeue"] {
        symlink("hpcq", folder.join("bin").join(command)).unwrap();
    }
    try_run("chown", &["--recursive", &format!("{uid}:{gid}"), path], "").unwrap();

    // The machine's own programs stand in for those of Slurm's nodes.
    let system = ["/usr", "/lib", "/lib64"].map(|path| (path.to_owned(), true));
    let own = [("home", false), ("seen", false), ("apps", true), ("site", true)];
    let own = own.map(|(name, read_only)| (format!("{path}/{name}"), read_only));
    let mount = |(path, read_only): (String, bool)| {
        let name = format!("host-{}", path.rsplit('/').next().unwrap());
        json!({"name": name, "mountPath": path, "readOnly": read_only, "provision": {"hostPath": path}})
    };
    let mounts = Vec::from_iter(system.into_iter().chain(own).map(mount));
    // This Account has no budget, which shows when the controller has taken it in.
    let has_budget = || tenant.balance()["remainingCoreHours"].is_number();
    until("the first Account to be known", has_budget, |has| *has);
    let account = json!({"namespaces": [tenant.name], "environment": {"mounts": mounts}});
    tenant.declare("Account", &tenant.name, &account.to_string());
    until("the Account's mounts to be known", has_budget, |has| !has);
    let ids = [format!("--uid={uid}"), format!("--gid={gid}")];
    hpcq(&["user", "add", &tenant.name, "--adopt", "--share-uid", &ids[0], &ids[1]]);

    let become_user = [format!("--reuid={uid}"), format!("--regid={gid}"), "--clear-groups".into()];
    let mut words = Vec::from_iter(become_user.iter().filter(|_| own_uid.is_root()).cloned());
    words.extend(["env".into(), format!("KUBECONFIG={path}/kubeconfig"), format!("{path}/run"), tenant.name.clone()]);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    try_run("setpriv", &words, "").unwrap_or_else(|errors| panic!("{errors}"))
}

#[test]
fn a_job_sees_what_it_would_in_slurm_but_for_the_listed_differences() {
    let tenant = Tenant::with(Part::ShapedNodes, "differential");

    let seen = run_cases(&tenant);

    let saved = format!("{}/differential.txt", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&saved, &seen).unwrap();
    let (wrong, compared, differing) = compare(&read("recorded.txt"), &seen, &read("differences.txt"));
    eprintln!("{compared} values were compared, and {differing} differ; hpcq's side is in {saved}");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_comparison_faults_an_unlisted_difference_and_a_listed_one_that_is_gone() {
    let (of_slurm, of_hpcq) = ("[a/x]\nA=1\nB=2\nC=3\n[a/y]\nC=4\n", "[a/x]\nA=1\nB=5\nC=3\n[a/y]\n-C\n");

    let (wrong, ..) = compare(of_slurm, of_hpcq, "# why\na/* B 5\n* A *\n");

    assert_eq!(wrong, ["a/y C -    where Slurm has 4", "no longer differs: * A *"]);
}
