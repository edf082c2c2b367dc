//! What srun inside a job makes of its options and variables.

use hpcq_slurm::in_job::{CommandLine, gpus_of_gres};
use hpcq_slurm::options::commands::{SRUN, SRUN_IN_JOB};
use hpcq_slurm::variables::{self, OF_STEP};

/// The line and its warnings. Words are split at spaces.
fn read(words: &str, variable: (&str, &str)) -> Result<(CommandLine, Vec<String>), String> {
    let words = Vec::from_iter(words.split(' ').map(String::from));
    let asked = variables::options(&OF_STEP, |name| (name == variable.0).then(|| variable.1.to_owned()));
    let mut warnings = Vec::new();
    let line = CommandLine::parse(words.split(|word| word == ":"), &asked, &mut warnings);
    Ok((line.map_err(|error| error.to_string())?, warnings.iter().map(ToString::to_string).collect()))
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
    assert_eq!(line.settings.text("gres").and_then(gpus_of_gres), Some(2));
    assert_eq!(
        ["gpu", "gpu:a100", "gpu:a:1,gpu:b:2", "none", "mic"].map(gpus_of_gres),
        [Some(1), Some(1), Some(3), Some(0), None]
    );
    let expected = [
        "--gres=mic is ignored: steps share all but GPUs",
        "--qos is ignored: it is for a new job, and this is a step",
    ];
    assert_eq!(warnings, expected);
}

#[test]
fn an_error_has_slurms_words_and_then_names_its_cause() {
    for (words, variable, error) in [
        ("--tres-per-task=cpu=0 md", ("", ""), "error: Invalid numeric value \"0\" for --cpus-per-task."),
        ("-N3-2 md", ("", ""), "error: Invalid --nodes specification\n\"3-2\" is not a rising range"),
        ("md", ("SLURM_WAIT", "soon"), "error: Invalid --wait specification\nSLURM_WAIT: \"soon\" is not"),
        (
            "--mem=1 --mem-per-cpu=1 md",
            ("", ""),
            "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.\nkeep",
        ),
        ("--ignore-signals=KILL md", ("", ""), "error: Signal KILL cannot be ignored"),
    ] {
        assert!(read(words, variable).unwrap_err().starts_with(error), "{words}");
    }
}

/// A script must not die of an option hours after it was accepted.
#[test]
fn srun_knows_the_same_options_inside_a_job_as_outside() {
    let unknown = SRUN.options().map(|option| option.long).filter(|long| SRUN_IN_JOB.named(long).is_none());
    assert_eq!(Vec::from_iter(unknown), ["no-allocate"]);
}
