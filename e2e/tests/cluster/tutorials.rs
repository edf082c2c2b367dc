//! Runs every `sh` block of the two tutorials, in order, and checks what it prints.
//!
//! `tools/check e2e tutorials --nocapture` shows the transcripts.

use std::fs;

use hpcq_e2e::{Part, Tenant, Turn, eventually, finally, get, kubectl, repository, try_kubectl, try_run, until};
use serde_json::Value;
use tempfile::TempDir;

/// Each tutorial's first block. It is not run, since the suite has done the same.
const START_THE_CLUSTER: &str = "make up\n. target/cluster/env\n";

/// Runs the block in `$1`, and hands its directory, `PATH` and lower-case variables to the next through the file `$0`.
const SHELL: &str = r#"set -eo pipefail
. "$0"
eval "$1" 2>&1
{ declare -p PATH $(compgen -v | grep '^[a-z]'); printf 'cd %q\n' "$PWD"; } >"$0""#;

/// A tutorial, and the shell of somebody who follows it.
struct Tutorial {
    blocks: std::vec::IntoIter<String>,
    /// Holds the shell's state, its kubeconfig and its `TMPDIR`.
    folder: TempDir,
}

impl Tutorial {
    /// With the rights of `user`, or else the administrator's.
    fn open(page: &str, user: Option<&Tenant>) -> Self {
        let text = fs::read_to_string(repository(page)).unwrap();
        let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
        let mut blocks = blocks.map(String::from).collect::<Vec<_>>().into_iter();
        assert_eq!(blocks.next().as_deref(), Some(START_THE_CLUSTER));

        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
        if let Some(user) = user {
            config["users"][0]["user"]["as"] = user.name.as_str().into();
            config["contexts"][0]["context"]["namespace"] = user.name.as_str().into();
        }
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("kubeconfig"), config.to_string()).unwrap();
        fs::write(folder.path().join("state"), "").unwrap();
        println!("==== {page}");
        Self { blocks, folder }
    }

    /// `command` names the block, so that a page which has changed fails at the step that changed.
    #[track_caller]
    fn next_block(&mut self, command: &str) -> String {
        let block = self.blocks.next().unwrap_or_else(|| panic!("the page ends before {command:?}"));
        assert!(block.contains(command), "expected {command:?}, but the next block is:\n{block}");
        print!("\n{}", block.lines().map(|line| format!("> {line}\n")).collect::<String>());
        block
    }

    /// The block's output and errors together, as `Err` if one of its commands failed.
    fn execute(&self, block: &str) -> Result<String, String> {
        let folder = self.folder.path().display();
        let script = format!(
            "KUBECONFIG='{folder}/kubeconfig' TMPDIR='{folder}' timeout 180 bash -c \"$0\" '{folder}/state' \"$1\" 2>&1
             echo status $?"
        );
        let printed = try_run("sh", &["-c", &script, SHELL, block], "")?;
        printed.strip_suffix("status 0\n").map(String::from).ok_or(printed)
    }

    /// Runs the next block once.
    #[track_caller]
    fn runs(&mut self, command: &str, expected: &[&str]) {
        let block = self.next_block(command);
        let printed = self.execute(&block).and_then(|printed| having(printed, expected));
        print!("{}", printed.unwrap_or_else(|seen| panic!("{command:?} failed:\n{seen}")));
    }

    /// Repeats the next block, which must change nothing, until it shows what a slower reader would see.
    #[track_caller]
    fn shows(&mut self, command: &str, expected: &[&str]) {
        let block = self.next_block(command);
        print!("{}", eventually(command, || self.execute(&block).and_then(|printed| having(printed, expected))));
    }

    #[track_caller]
    fn is_refused(&mut self, command: &str, expected: &[&str]) {
        let block = self.next_block(command);
        let printed = self.execute(&block).expect_err("it should have been refused");
        print!("{}", having(printed, expected).unwrap_or_else(|seen| panic!("{command:?} failed otherwise:\n{seen}")));
    }

    #[track_caller]
    fn ends(&mut self) {
        assert_eq!(self.blocks.next(), None, "the test does not run this block");
    }
}

/// A run of spaces counts as one, so that the widths of columns do not matter.
fn having(printed: String, expected: &[&str]) -> Result<String, String> {
    let words: Vec<_> = printed.split(' ').filter(|word| !word.is_empty()).collect();
    match expected.iter().find(|text| !words.join(" ").contains(**text)) {
        Some(missing) => Err(format!("no {missing:?} in:\n{printed}")),
        None => Ok(printed),
    }
}

/// Removes the home that a user's first job made, and its volume.
fn remove_home(user: &str) {
    let _ = try_kubectl(&["delete", "--wait=false", "persistentvolume", &format!("hpcq-{user}.homes")]);
    let command = ["on", "node-2", "rm", "-rf", &format!("/var/lib/shared/home/{user}")];
    let _ = try_run(&repository("tools/cluster").to_string_lossy(), &command, "");
}

#[test]
fn a_researcher_follows_the_tutorial() {
    let user = Tenant::with(Part::ShapedNodes, "tutorial");
    finally(|| follow_as_a_researcher(&user), || remove_home(&user.name));
}

fn follow_as_a_researcher(user: &Tenant) {
    // An earlier test's cordon may still show.
    until("both nodes of wide", || get(&["partition", "wide"])["status"]["readyNodes"].take(), |ready| *ready == 2);
    until("the Account to be known", || user.balance(), |balance| balance["remainingCoreHours"].is_number());
    let mut page = Tutorial::open("docs/user/tutorial.md", Some(user));

    page.shows("sinfo", &["wide up", "node-[2-3]"]);
    page.runs("sbatch --parsable hello.sh", &["has node-[2-3]\n", "0: node-2\n", "1: node-3\n"]);
    page.runs("-J long", &[]);
    page.shows(
        "hpcq why",
        &[" R ", " PD ", "(Resources)", "frees the last of that at", "On 1 node it would start now"],
    );
    page.runs("scancel", &["started on node-[2-3]\n"]);
    page.runs("--array", &["the squares are 1 4 9\n"]);
    page.runs("--gres=gpu:1", &["gives GPU 0\n"]);
    page.runs("kubectl apply", &["task 0 on node-", "task 1 on node-"]);
    assert!(user.settled_core_seconds() > 0);
    page.shows("sacct", &["hello COMPLETED", "long CANCELLED", "gather COMPLETED", "gpu COMPLETED", &user.name]);
    page.ends();
}

#[test]
fn an_administrator_follows_the_tutorial() {
    // The doctor examines the whole cluster, so no other test may be breaking it.
    let _turn = Turn::with(Part::Everything);
    finally(follow_as_an_administrator, remove_what_the_administrator_made);
}

fn follow_as_an_administrator() {
    let mut page = Tutorial::open("docs/admin/tutorial.md", None);
    let consumed = |balance: &Value| balance["consumedCoreHours"].as_f64().unwrap_or_default();
    let balance = || get(&["account", "ocean"])["status"].take();

    page.shows("hpcq topology", &["wide", "2 sockets", "32 cores, 128 CPUs", "4 GPUs", "NVLink to GPU 1"]);
    page.runs("kubectl apply", &["/gpu created", "/short created", "/ocean created"]);
    page.shows("sacctmgr", &["gpu up", "node-4", "short 00:30:00 gres/gpu=2"]);
    // The ledger outlives the Account, so it may hold an earlier run's charges.
    let before = consumed(&until("the Account to be known", balance, |it| it["remainingCoreHours"].is_number()));
    page.runs(
        "hpcq user add",
        &["account/ocean lists student", "student is uid 2601 and gid 2601, in namespace student."],
    );
    page.runs("kubectl create token", &[]);
    page.shows("saldo", &["ocean - - 500"]);
    page.is_refused("-t 2:00:00", &["QOSMaxWallDurationPerJobLimit", "30:00"]);
    page.runs("--gres=gpu:2", &["uid=2601(student)", "/dev/nvidia", r#""aligned":true"#]);
    page.runs("hpcq node drain", &["node-4 drained: new cables"]);
    page.shows("sinfo -R", &["node-4 drained 0 new cables\n", "\nnew cables "]);
    page.runs("hpcq why", &["ReqNodeNotAvail", "node node-4 is drained (new cables)"]);
    page.runs("hpcq node resume", &["node-4 resumed", "node-4 is back\n"]);
    until("the jobs to be charged", balance, |it| consumed(it) > before && it["committedCoreHours"] == 0);
    page.runs("hpcq ledger backup", &["ocean 500", "saved the job id counter"]);
    page.shows("hpcq doctor", &["ok ledgers", "ok homes"]);
    page.runs("kubectl delete", &[r#"namespace "student" deleted"#, r#""ocean" deleted"#]);
    page.ends();
}

/// The tutorial's last step does most of this, if the test gets that far.
fn remove_what_the_administrator_made() {
    let _ = try_run("hpcq", &["node", "resume", "node-4"], "");
    let _ = try_kubectl(&["delete", "hpcjobs,pods", "--all", "--timeout=120s", "-n", "student"]);
    let objects = ["namespace/student", "partition/gpu", "qos/short", "account/ocean"];
    let _ = try_kubectl(&[&["delete", "--wait=false", "--ignore-not-found"], &objects[..]].concat());
    remove_home("student");
}
