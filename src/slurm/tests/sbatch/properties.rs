use hpcq_slurm::options::commands::SBATCH;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{run, saved};

const VALUE: &str = "([-:,%@=+*/.\\[\\]'\"\\\\#< \u{a0}\u{2013}é]|[0-9]|[0-9]{6}|[0-9]{18,21}|gpu|now|pm|G|\\PC){0,5}";
const WHOLE: [(&str, char, &str); 6] = [
    ("nodes", 'N', "2-4"),
    ("time", 't', "1-12"),
    ("job-name", 'J', "fit"),
    ("cpus-per-task", 'c', "8"),
    ("gpus", 'G', "v100:4"),
    ("array", 'a', "0-9%2"),
];

fn word() -> impl Strategy<Value = String> {
    let longs: Vec<_> = SBATCH.options().map(|option| option.long).collect();
    let sizes =
        longs.iter().copied().filter(|long| ["gpu", "task", "nodes", "cpus"].iter().any(|word| long.contains(word)));
    prop_oneof![
        3 => (select(sizes.collect::<Vec<_>>()), "[0-4]|999999").prop_map(|(long, count)| format!("--{long}={count}")),
        3 => (select(longs), VALUE).prop_map(|(long, value)| format!("--{long}={value}")),
        1 => ("-[a-zA-Z]{1,2}", VALUE).prop_map(|(letters, value)| letters + &value),
        1 => prop_oneof![VALUE, ":|hetjob|--"],
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_command_line_gives_a_job_or_advice(words in vec(word(), 0..5)) {
        let words: Vec<_> = words.iter().map(String::as_str).chain(["job.sh"]).collect();
        match run(&words, &[], "#!/bin/sh\n").spec {
            Ok(spec) => prop_assert!(spec["script"].is_string()),
            Err(error) => prop_assert!(error.exit_code != 0 && !error.advice.is_empty()),
        }
    }

    #[test]
    fn mending_any_script_again_changes_nothing(lines in vec(("#SBATCH |#PBS -l ?|#PBS |#BSUB |echo |", word()), 0..4)) {
        let script: String = lines.iter().map(|(start, word)| format!("{start}{word}\n")).collect();
        if let Ok(spec) = saved(&format!("#!/bin/sh\n{script}")).spec {
            prop_assert_eq!(saved(spec["script"].as_str().unwrap()).spec, Ok(spec));
        }
    }

    #[test]
    fn every_spelling_of_an_option_gives_the_same_job(spellings in vec((0..6, "[ \t\u{a0}]{1,3}"), WHOLE.len())) {
        let spell = |((long, short, value), (form, gap)): (&(&str, char, &str), &(i32, String))| match form {
            0 => format!("{gap}--{long}={value}"),
            1 => format!("{gap}--{long}{gap}'{value}'"),
            2 => format!("{gap}-{short}{value}"),
            3 => format!("{gap}-{short} # comment\r\n#SBATCH{gap}{value}"),
            4 => format!("\n\n#SBATCH{gap}\u{2013}{long}=\"{value}\""),
            _ => format!("{gap}-{short}1{gap}\u{2013}{short}{gap}{value}"),
        };
        let directives: String = WHOLE.iter().zip(&spellings).map(spell).collect();
        let plain: String = WHOLE.iter().map(|(long, _, value)| format!("#SBATCH --{long}={value}\n")).collect();
        let asked = |directives: &str| saved(&format!("#!/bin/sh\n{directives}\n")).asked();
        prop_assert_eq!(asked(&format!("#SBATCH{directives}")), asked(&plain));
    }
}
