//! sbatch's options and scripts. What Slurm itself made of 588 submissions is replayed in the CLI's tests.

mod options;
mod properties;
mod scripts;
mod scrontab;

use std::collections::BTreeMap;

use hpcq_slurm::options::{Context, Error};
use hpcq_slurm::sbatch::{CommandLine, Submission};
use serde_json::{Value, json};

#[derive(Debug)]
struct Outcome {
    /// With the script, and the inherited and the assigned variables.
    spec: Result<Value, Error>,
    warnings: Vec<String>,
}

impl Outcome {
    /// The fields that options set.
    #[track_caller]
    fn asked(&self) -> Value {
        let mut spec = self.spec.clone().unwrap();
        spec.as_object_mut().unwrap().retain(|field, value| {
            !["script", "variables", "env", "submitter"].contains(&&**field) && value != "job.sh"
        });
        spec
    }

    #[track_caller]
    fn error(&self) -> String {
        self.spec.clone().unwrap_err().to_string()
    }
}

/// Runs in /home/user-a at 10:30 on 2 March 2027, an hour east of UTC, with `script` saved as job.sh.
fn run(arguments: &[&str], variables: &[(&str, &str)], script: &str) -> Outcome {
    let arguments: Vec<_> = arguments.iter().map(|word| word.to_string()).collect();
    let variables: BTreeMap<_, _> =
        variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    let read = |path: &str| match path {
        "job.sh" | "-" => Ok(script.to_owned()),
        "./hosts" => Ok("c01\r\nc02 # spare\r\nc01\r\n".to_owned()),
        "variables" => Ok("A=1\0B=two\nlines\0".to_owned()),
        "stray" => Ok("A=1\0hunter2\0".to_owned()),
        "lines" => Ok("A=1\nB=hunter2\n".to_owned()),
        "large" => Ok(format!("LARGE={}", "x".repeat(128 << 10))),
        _ => Err("no such file".to_owned()),
    };
    let now = "2027-03-02T10:30:00+01:00[+01:00]".parse().unwrap();
    let context = Context { directory: "/home/user-a", variables: &variables, now, read: &read };
    let mut warnings = Vec::new();
    let submission =
        CommandLine::parse(&arguments, &mut warnings).and_then(|line| line.submission(&context, &mut warnings));
    let spec = submission.map(|Submission { job, script, variables, .. }| {
        let mut spec = json!(job);
        (spec["script"], spec["variables"]) = (script.into(), json!([variables.inherited, variables.assigned]));
        spec
    });
    Outcome { spec, warnings: warnings.iter().map(ToString::to_string).collect() }
}

fn typed(options: &str) -> Outcome {
    run(&options.split(' ').chain(["job.sh"]).collect::<Vec<_>>(), &[], "#!/bin/sh\ntrue\n")
}

fn saved(script: &str) -> Outcome {
    run(&["job.sh"], &[], script)
}
