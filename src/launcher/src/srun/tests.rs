use hpcq_protocol::launch::Binding;
use hpcq_slurm::in_job::CommandLine;
use hpcq_slurm::options::InJob;
use hpcq_slurm::options::commands::SRUN_IN_JOB;

/// Settings are looked up by name, so the compiler cannot tell that one has been forgotten.
#[test]
fn every_option_that_the_table_offers_is_applied() {
    let files = [
        include_str!("mod.rs"),
        include_str!("assign.rs"),
        include_str!("detach.rs"),
        include_str!("nodes.rs"),
        include_str!("plan.rs"),
        include_str!("programs.rs"),
        include_str!("session.rs"),
        include_str!("size.rs"),
        include_str!("streams.rs"),
        include_str!("../common/srun_hooks.rs"),
    ];
    let code: Vec<_> =
        files.iter().flat_map(|file| file.lines()).filter(|line| !line.trim().starts_with("//")).collect();
    // An interrupt always goes straight to the tasks, and `hpcq_slurm` answers or respells the others.
    let not_read_here = "disable-status help usage version jobid tres-per-task tres-bind";
    let binds = |word: String| {
        let words = [word, "true".into()];
        let line = CommandLine::parse([&words[..]].into_iter(), &[], &mut Vec::new());
        line.is_ok_and(|line| line.settings.laid_over(&Binding::default()).unwrap() != Binding::default())
    };
    for option in SRUN_IN_JOB.options().filter(|option| matches!(option.in_job, InJob::Applied(_))) {
        assert!(
            not_read_here.split(' ').any(|long| long == option.long)
                // Those go into one value, which `container` has its own tests of.
                || option.long.contains("container")
                || code.iter().any(|line| line.contains(&format!("{:?}", option.key)))
                || ["1", "none", "multithread"].iter().any(|value| binds(format!("--{}={value}", option.long))),
            "--{}",
            option.long
        );
    }
}
