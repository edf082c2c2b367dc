//! What the checks find, and how it is printed.

use kube::Client;
use serde::Serialize;

use crate::admin::installation::Installation;
use crate::admin::text::say;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Jobs cannot run, charges or files may be lost, or a user can get round hpcq.
    Error,
    Warning,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

/// One run of the checks, with what they have found so far.
pub struct Checks {
    pub client: Client,
    pub installation: Installation,
    pub check: &'static str,
    pub findings: Vec<Finding>,
}

impl Checks {
    pub fn error(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.find(Severity::Error, message.into(), remedy.into());
    }

    pub fn warn(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.find(Severity::Warning, message.into(), remedy.into());
    }

    pub fn find(&mut self, severity: Severity, message: String, remedy: String) {
        self.findings.push(Finding { check: self.check, severity, message, remedy });
    }

    /// A check that cannot be made is a finding, and the others go on.
    pub async fn run(
        &mut self,
        name: &'static str,
        quiet: bool,
        check: impl AsyncFnOnce(&mut Self) -> anyhow::Result<()>,
    ) {
        let earlier = self.findings.len();
        self.check = name;
        if let Err(error) = check(self).await {
            let remedy = "mend the findings above, and run this with the role hpcq-administrator";
            self.error(format!("cannot check: {error:#}"), remedy);
        }
        if quiet {
            return;
        }
        if self.findings.len() == earlier {
            say(&format!("ok       {name}"));
        }
        for Finding { severity, message, remedy, .. } in self.findings.iter().skip(earlier) {
            say(&format!("{}  {name}: {message}", if *severity == Severity::Error { "ERROR  " } else { "warning" }));
            say(&format!("         To mend it: {remedy}"));
        }
    }
}
