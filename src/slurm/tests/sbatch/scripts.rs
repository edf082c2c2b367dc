use serde_json::json;

use crate::{run, saved};

const CLEAN: &str = "#!/bin/bash\n#SBATCH -J fit   # its name\n\n#SBATCH -N 2 --mem=5g --cpus-per-task=4\n\
    #SBATCH --array=1-3\nsrun --ntasks=2 -l ./fit\n";

#[test]
fn a_script_as_people_save_it_gives_the_clean_ones_job_with_a_warning() {
    let clean = saved(CLEAN);
    assert_eq!(clean.warnings, [""; 0]);
    for (script, warning) in [
        (CLEAN.replace('\n', "\r\n"), "job.sh: line 1: DOS or Mac line breaks"),
        (CLEAN.replace('\n', "\r"), "job.sh: line 1: DOS or Mac line breaks"),
        (CLEAN.replace("fit\n", "fit\r\n"), "job.sh: line 6: DOS or Mac line breaks"),
        (format!("\u{feff}{CLEAN}"), "job.sh: line 1: the byte-order mark"),
        (CLEAN.replace(' ', "\u{a0}"), "job.sh: line 2: no-break"),
        (CLEAN.replace("5g", "5g\u{200b}"), "job.sh: line 4: no-break"),
        (CLEAN.replace("--", "\u{2013}"), "job.sh: line 4: typographic dashes"),
        (CLEAN.replace("--", "-\u{2013}"), "job.sh: line 4: typographic dashes"),
        (CLEAN.replace("--", "\u{2014}"), "job.sh: line 4: typographic dashes"),
        (CLEAN.replace('-', "\u{2013}"), "job.sh: line 2: typographic dashes"),
    ] {
        let outcome = saved(&script);
        assert_eq!(outcome.spec, clean.spec, "{script:?}");
        assert!(matches!(&*outcome.warnings, [only] if only.starts_with(warning)), "{:?}", outcome.warnings);
    }
}

#[test]
fn a_pasted_command_line_is_mended_too() {
    let outcome = run(&["-n\u{a0}5\u{a0}\u{2013}mem=5g", "-\u{2013}gres=gpu:1", "job.sh"], &[], "#!/bin/sh\n");
    assert_eq!(outcome.asked(), json!({"tasks": 5, "memory": "5Gi", "gpus": {"perNode": 1}}));
    assert!(!outcome.warnings.is_empty());
}

#[test]
fn the_users_own_text_is_left_as_it_is() {
    for script in [
        "#!/bin/sh\n#SBATCH -J \"a \u{2013}b\" # 1\u{2013}2\n\
         echo 'a\u{a0}b\n\u{2013}c' \"\\\"\u{a0}\" \u{2013} # it's\u{a0}\n",
        "#!/bin/sh\ncat <<-'END' >next.sh\n#SBATCH \u{2013}n\u{a0}2\n\tEND\n",
        "#!/usr/bin/env python3\nprint(1,\u{a0}2)\n",
    ] {
        let outcome = saved(script);
        assert_eq!(outcome.spec.unwrap()["script"], script);
        assert_eq!(outcome.warnings, [""; 0]);
    }
}

#[test]
fn a_directive_that_slurm_passes_over_draws_a_warning() {
    for lines in ["  #SBATCH -N 2", "#sbatch -N 2", "true\n#SBATCH -N 2", "#PBS -l pmem=1gb", "#PBS -l place=scatter"] {
        let outcome = saved(&format!("#!/bin/sh\n{lines}\n"));
        assert_eq!((outcome.asked(), outcome.warnings.len()), (json!({}), 1), "{lines}");
    }
}

#[test]
fn pbs_lines_are_obeyed() {
    let script =
        "#!/bin/sh\n#PBS -N md -q gpu -j oe\n#PBS -l nodes=2:ppn=4:gpus=1,walltime=1:00:00,mem=4gb\n#PBS -m ae\n";
    assert_eq!(
        saved(script).asked(),
        json!({"jobName": "md", "partition": "gpu", "nodes": 2, "tasks": 8, "gpus": {"perNode": 1},
               "time": "01:00:00", "memory": "4Gi", "mailType": "END,FAIL"})
    );
}

#[test]
fn an_error_gives_the_line() {
    for (lines, message) in [
        ("\n#SBATCH -t soon", "job.sh: line 3: \"soon\" is not a time"),
        ("#SBATCH -n $TASKS", "variables are not expanded"),
        ("#SBATCH --nodes = 2", "job.sh: line 2: write --nodes=VALUE"),
        ("#SBATCH -L matlab:x", "job.sh: line 2: \"matlab:x\" is not a licence"),
        ("#SBATCH --wrap=true", "job.sh: line 2: it belongs on the command line"),
        (&"#SBATCH -H\n".repeat(501), "job.sh: line 502: directives may have 500 words"),
        ("true\n\0", "job.sh: line 3: save the script as text"),
        (&"#".repeat(4 << 20), "a script may have 4 MiB"),
    ] {
        let error = saved(&format!("#!/bin/sh\n{lines}\n")).error();
        assert!(error.contains(message), "{error}");
    }
}
