use std::collections::BTreeMap;

use hpcq_slurm::options::{Context, Error};
use hpcq_slurm::scrontab;
use serde_json::{Value, json};

/// Each entry's spec, with its script and its lines.
fn jobs(saved: &str) -> Result<Vec<Value>, Error> {
    let variables = BTreeMap::from([("SBATCH_QOS".into(), "long".into()), ("SLURM_HINT".into(), "multithread".into())]);
    let now = "2027-03-02T10:30:00+01:00[+01:00]".parse().unwrap();
    let context = Context { directory: "/home/user-a", variables: &variables, now, read: &|_| Err("absent".into()) };
    let job = |entry: &scrontab::Entry| {
        let submission = entry.submission(&context, &mut Vec::new())?;
        assert_eq!(submission.variables, Default::default());
        let mut spec = json!(submission.job);
        (spec["script"], spec["lines"]) = (submission.script.into(), json!([entry.lines.start(), entry.lines.end()]));
        spec.as_object_mut().unwrap().remove("submitter");
        Ok(spec)
    };
    scrontab::read("tab", &scrontab::mend(saved), &mut Vec::new())?.iter().map(job).collect()
}

const CRONTAB: &str = "DIR = \"/home/user a\"\n# nightly\n#SCRON -p high\n#SCRON -t 1:00\n\
    @HOURLY \"$DIR\"/tick $DIRS ${DIR} 50%\n\n  1-5,30 8-17/2  * *\twed true\n";

#[test]
fn each_entry_is_a_job_with_the_options_and_variables_before_it_and_none_of_the_callers() {
    let env = json!({"SLURM_GET_USER_ENV": "1"});
    assert_eq!(
        jobs(CRONTAB).unwrap(),
        [
            json!({"cron": "0 * * * *", "partition": "high", "time": "00:01:00", "jobName": "\"/home/user", "env": env,
                   "script": "#!/bin/sh\n\"/home/user a\"/tick $DIRS /home/user a 50%\n", "lines": [3, 5]}),
            json!({"cron": "1-5,30 8-17/2 * * wed", "jobName": "true", "env": env, "script": "#!/bin/sh\ntrue\n",
                   "lines": [7, 7]}),
        ]
    );
}

#[test]
fn a_crontab_as_people_save_it_gives_the_same_jobs() {
    let pasted = CRONTAB.replace("-p ", "\u{2013}p\u{a0}").replace("1-5,30 ", "1\u{2013}5,30\u{a0}");
    for saved in [CRONTAB.replace('\n', "\r\n"), format!("\u{feff}{}", CRONTAB.trim_end()), pasted] {
        assert_eq!(jobs(&saved), jobs(CRONTAB), "{saved:?}");
    }
}

#[test]
fn a_mistake_in_a_crontab_gives_its_line() {
    for (saved, message) in [
        ("\n* * * * *", "tab: line 2: write five fields and a command"),
        ("@reboot true", "tab: line 1: @reboot is not one of @yearly"),
        ("#SCRON -a 1-3\n@daily true", "#SCRON line: --array\ntab: line 1: "),
        ("#SCRON --tme=1\n@daily true", "tab: line 1: did you mean --time?"),
        (&"@daily true\n".repeat(201), "line 201: a crontab may have 200 entries"),
        (&format!("A={}\n@daily {}", "x".repeat(9999), "$A".repeat(9999)), "line 2: with its variables"),
    ] {
        let error = jobs(saved).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
