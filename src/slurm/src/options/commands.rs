//! The syntax of sbatch, srun and salloc, each a selection from the [table](super::table).

use std::sync::LazyLock;

use super::table::{self, Scope};
use super::{Definition, InJob, Syntax, values};

pub static SBATCH: LazyLock<Syntax> =
    LazyLock::new(|| syntax("sbatch", "SBATCH_", table::options(&[Scope::Job, Scope::Sbatch]).copied().collect()));

/// srun outside a job.
pub static SRUN: LazyLock<Syntax> =
    LazyLock::new(|| syntax("srun", "SLURM_", with_job_options(&[Scope::Step, Scope::ExistingJob, Scope::Srun])));

pub static SALLOC: LazyLock<Syntax> = LazyLock::new(|| syntax("salloc", "SALLOC_", with_job_options(&[Scope::Salloc])));

/// srun inside a job. Its options are in alphabetical order, and any may be abbreviated.
pub static SRUN_IN_JOB: LazyLock<Syntax> = LazyLock::new(|| {
    let known = table::TABLE.iter().flat_map(|section| section.options).filter(|it| it.in_job != InJob::Unknown);
    let mut options: Vec<_> = known.map(|option| Definition { exact: false, ..*option }).collect();
    options.sort_by_key(|option| option.long);
    syntax("srun", "SLURM_", options)
});

/// A command's own options, then those of any job that it has no row of its own for.
///
/// The latter keep their values as they were typed, since a step takes some that a job does not, such as
/// `--distribution=arbitrary`. They are parsed once it is known that they are for a new job.
fn with_job_options(own: &[Scope]) -> Vec<Definition> {
    let is_shared = |option: &&Definition| table::options(own).all(|other| other.long != option.long);
    let shared = table::options(&[Scope::Job]).filter(is_shared);
    table::options(own).copied().chain(shared.map(|option| Definition { parse: values::anything, ..*option })).collect()
}

/// Runs once for each static, whose options live as long as the program.
fn syntax(command: &'static str, prefix: &'static str, options: Vec<Definition>) -> Syntax {
    Syntax { command, prefix, tables: vec![&*options.leak()].leak() }
}
