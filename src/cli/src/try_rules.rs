//! `hpcq try-rules`: what SubmissionRules would make of some jobs.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use hpcq_client::console::print;
use hpcq_controller::site::RuleTrial;
use itertools::Itertools;

#[derive(clap::Args)]
pub struct Arguments {
    /// Manifests of SubmissionRules and HpcJobs, and of any Partitions and Namespaces that the rules ask about
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(Arguments { files }: Arguments) -> Result<()> {
    let trial = hpcq_controller::site::load_rule_trial(&files).map_err(|error| anyhow!("{error}"))?;
    ensure!(trial.has_rules(), "these files have no SubmissionRule");
    let rulings = trial.rulings()?;
    if rulings.is_empty() {
        print("The rules can be read. Add a file of HpcJobs to try them on.\n")?;
    }
    let has_fault = rulings.iter().any(|(_, ruling)| RuleTrial::is_fault(ruling));
    for (job, ruling) in rulings {
        let set = ruling.set.iter().map(|(field, value)| format!("{field}: {value}")).join(", ");
        let outcome = match ruling.refusal {
            Some(refusal) => format!("refused: {refusal}"),
            None if set.is_empty() => "accepted".into(),
            None => format!("accepted with {set}"),
        };
        print(&format!("{job}: {outcome}\n"))?;
    }
    ensure!(!has_fault, "a rule cannot be applied to some of these jobs");
    Ok(())
}
