//! What the checks find, and how it is printed.

use serde::Serialize;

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
    check: &'static str,
    pub severity: Severity,
    message: String,
    remedy: String,
}

/// What one check has found so far.
pub struct Findings {
    pub check: &'static str,
    pub list: Vec<Finding>,
}

impl Findings {
    pub fn error(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Error, message.into(), remedy.into());
    }

    pub fn warn(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Warning, message.into(), remedy.into());
    }

    fn add(&mut self, severity: Severity, message: String, remedy: String) {
        self.list.push(Finding { check: self.check, severity, message, remedy });
    }

    pub fn print(&self) {
        if self.list.is_empty() {
            say(&format!("ok       {}", self.check));
        }
        for Finding { check, severity, message, remedy } in &self.list {
            say(&format!("{}  {check}: {message}", if *severity == Severity::Error { "ERROR  " } else { "warning" }));
            say(&format!("         To mend it: {remedy}"));
        }
    }
}
