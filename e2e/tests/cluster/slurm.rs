//! Slurm's commands.

mod control;
mod differential;
mod edits;
mod endings;
mod interactive;
mod limits;
mod payload;
mod queue;
mod session;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use hpcq_e2e::{Job, Tenant, hpcq, kubectl, repository, try_run};
use serde_json::Value;

/// As a browser gives it from a site's guide, and as Windows saves it.
const PASTED: &str = "\u{feff}#!/bin/sh\r
#SBATCH -J fit\u{a0}\u{a0} # name\r
#SBATCH --mail-type=ALL\u{a0}\u{a0} # every event\r
#SBATCH --mail-user=someone@example.edu\u{a0}\u{a0} # recipient\r
#SBATCH -N 1\u{a0}\u{a0} # nodes\r
#SBATCH -n\u{a0}1\u{a0}\u{a0} # tasks\r
#SBATCH --get-user-env\u{a0}\u{a0} # login environment\r
#SBATCH \u{2013}mem=64\u{a0}\u{a0} # MB a node\r
#SBATCH -t 10:00\u{a0}\u{a0} # limit\r
#SBATCH --partition=wide\u{a0}\u{a0} # queue\r
#SBATCH -\u{2013}gres=gpu:standin:1\u{a0}\u{a0} # one typed GPU\r
echo \"$SLURM_JOB_NAME $SLURM_JOB_ID $SLURM_MEM_PER_NODE $SLURM_GPUS_ON_NODE $ASSIGNED\"\r
exit 3\r
";

/// A directory with the user's credentials and a link named sbatch.
struct Login(PathBuf);

impl Login {
    fn new(tenant: &Tenant) -> Self {
        let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(&tenant.name);
        fs::create_dir_all(&directory).unwrap();
        let mut config: Value =
            serde_json::from_str(&kubectl(&["config", "view", "--minify", "--flatten", "-o=json"])).unwrap();
        config["users"][0]["user"]["as"] = tenant.name.as_str().into();
        config["contexts"][0]["context"]["namespace"] = tenant.name.as_str().into();
        fs::write(directory.join("kubeconfig"), config.to_string()).unwrap();
        symlink(try_run("sh", &["-c", "command -v hpcq"], "").unwrap().trim(), directory.join("sbatch")).unwrap();
        Self(directory)
    }

    /// The exit code, standard output and standard error.
    fn sbatch(&self, arguments: &[&str]) -> (i32, String, String) {
        self.run("sbatch", arguments)
    }

    /// Through a link of that name.
    fn command(&self, name: &str, arguments: &[&str]) -> Command {
        let link = self.0.join(name);
        if !link.exists() {
            symlink(fs::read_link(self.0.join("sbatch")).unwrap(), &link).unwrap();
        }
        let mut command = Command::new(link);
        command.args(arguments).current_dir(&self.0).env_clear().env("KUBECONFIG", "kubeconfig");
        command
    }

    fn run(&self, name: &str, arguments: &[&str]) -> (i32, String, String) {
        let ended = self.command(name, arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (ended.status.code().unwrap(), text(ended.stdout), text(ended.stderr))
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[test]
fn sbatch_runs_a_pasted_script_and_leaves_nothing_of_a_refused_one() {
    let tenant = Tenant::new("sbatch");
    let login = Login::new(&tenant);
    let names = || tenant.kubectl(&["get", "hpcjobs", "-o=jsonpath={.items[*].metadata.name}"]);

    for (options, cause) in [
        (&["-p", "absent"][..], "Invalid partition name specified"),
        (&["-p", "wide", "--hold", "-q", "absent"], "Invalid qos specification"),
        (&["-p", "wide", "-A", "default"], "Invalid account or account/partition combination specified"),
        (&["-p", "wide", "--mem=900T"], "Requested node configuration is not available"),
    ] {
        let (code, output, errors) = login.sbatch(&[options, &["--wrap=true"]].concat());
        assert_eq!((code, output.as_str()), (1, ""), "{options:?}: {errors}");
        assert!(errors.starts_with(&format!("sbatch: error: Batch job submission failed: {cause}\n")), "{errors}");
    }
    assert_eq!(names(), "");

    fs::write(login.0.join("job.sh"), PASTED).unwrap();
    let (code, id, warnings) = login.sbatch(&["--parsable", "--wait", "--export=ALL,ASSIGNED=a b", "job.sh"]);
    assert_eq!(code, 3, "{warnings}");
    assert!(warnings.contains("sbatch: warning: job.sh: line 2: no-break"), "{warnings}");
    let job = Job { tenant: &tenant, name: names() };
    assert_eq!(id, format!("{}\n", job.id()));
    job.prints(&format!("fit {} 64 1 a b\n", job.id()));

    let (code, output, errors) = login.sbatch(&["-Hp", "wide", "-A", &tenant.name, "--wrap", "true"]);
    assert!(code == 0 && output.starts_with("Submitted batch job "), "{errors}");
}

#[test]
fn the_api_server_accepts_an_imported_cluster() {
    let _turn = hpcq_e2e::Turn::shared();
    let manifests = hpcq(&["import", &repository("src/cli/tests/slurm/reference/slurm.conf").to_string_lossy()]);
    let applied = try_run("kubectl", &["apply", "--dry-run=server", "--filename=-"], &manifests).unwrap();
    assert_eq!(applied.lines().count(), 11, "{applied}");
}
