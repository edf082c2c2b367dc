//! What srun inside a job makes of its options and variables.

use hpcq_slurm::in_job::CommandLine;
use hpcq_slurm::variables::{self, OF_STEP};

/// The line and its warnings. Words are split at spaces.
fn read(words: &str, variable: (&str, &str)) -> Result<(CommandLine, Vec<String>), String> {
    let words = Vec::from_iter(words.split(' ').map(String::from));
    let asked = variables::options(&OF_STEP, |name| (name == variable.0).then(|| variable.1.to_owned()));
    let mut warnings = Vec::new();
    CommandLine::parse(words.split(|word| word == ":"), &asked, &mut warnings).map(|line| (line, warnings))
}

#[test]
fn a_step_takes_values_that_a_job_does_not() {
    let (line, _) = read("-t 0:05 -G0 -m arbitrary -K0 -I md", ("", "")).unwrap();
    let numbers = ["time", "gpus", "immediate"].map(|key| line.settings.number(key));
    assert_eq!(numbers, [Some(5), Some(0), Some(0)]);
    assert_eq!(line.settings.text("distribution"), Some("arbitrary"));
    assert!(!line.settings.get("kill-on-bad-exit").unwrap().is_on());
}

#[test]
fn a_variable_holds_for_each_component_that_does_not_replace_it() {
    let (line, _) = read("-c1 : -l md", ("SRUN_CPUS_PER_TASK", "4")).unwrap();
    let cpus = Vec::from_iter(line.components.iter().map(|(settings, _)| settings.count("cpusPerTask")));
    assert_eq!(cpus, [Some(1), Some(4)]);
    assert!(line.settings.has("label") && line.components.iter().all(|(_, command)| command == &["md"]));
}

#[test]
fn gres_counts_gpus_and_warns_of_the_rest() {
    let (line, warnings) = read("-G4 --gres=gpu:v100:2,mic --qos=long md", ("", "")).unwrap();
    let last = line.settings.last_of(&["gpus", "gpus-per-node"]).unwrap();
    assert_eq!((last.option.key, last.value.as_u64()), ("gpus-per-node", Some(2)));
    let expected = [
        "--gres=mic is ignored: steps share all but GPUs",
        "--qos is ignored: it is for a new job, and this is a step",
    ];
    assert_eq!(warnings, expected);
}

#[test]
fn an_error_begins_with_the_option_or_the_variable() {
    for (words, variable, error) in [
        ("--tres-per-task=cpu=0 md", ("", ""), "--tres-per-task: \"0\" is not a count of 1 or more"),
        ("-N3-2 md", ("", ""), "--nodes: \"3-2\" is not a rising range"),
        ("md", ("SLURM_WAIT", "soon"), "SLURM_WAIT: \"soon\" is not a whole number"),
        ("md", ("SLURM_PROLOG", "setup"), "SLURM_PROLOG: it is not supported inside a job"),
    ] {
        assert_eq!(read(words, variable).unwrap_err(), error);
    }
}
