//! The syntax of sbatch, srun and salloc, each a selection from the [table](super::table).

use std::sync::LazyLock;

use itertools::Itertools;

use super::table::{self, Scope};
use super::{Definition, InJob, Syntax, values};

const FOR_A_NEW_JOB: &str = "it is for a new job, and this is a step";

pub static SBATCH: LazyLock<Syntax> =
    LazyLock::new(|| syntax("sbatch", "SBATCH_", table::options(&[Scope::Job, Scope::Sbatch]).copied()));

/// srun outside a job.
pub static SRUN: LazyLock<Syntax> =
    LazyLock::new(|| syntax("srun", "SLURM_", with_job_options(&[Scope::Step, Scope::ExistingJob, Scope::Srun])));

pub static SALLOC: LazyLock<Syntax> = LazyLock::new(|| syntax("salloc", "SALLOC_", with_job_options(&[Scope::Salloc])));

/// srun inside a job. Its options are in alphabetical order, and any may be abbreviated.
pub static SRUN_IN_JOB: LazyLock<Syntax> = LazyLock::new(|| {
    let all = table::TABLE.iter().flat_map(|section| section.options.iter().map(move |option| (section, option)));
    let options = all.filter_map(|(section, option)| match option.in_job {
        InJob::Unknown if section.scope != Scope::Job => None,
        InJob::Unknown => Some(Definition { exact: false, in_job: InJob::Ignored(FOR_A_NEW_JOB), ..*option }),
        InJob::Applied(parse) => Some(Definition { exact: false, parse, ..*option }),
        InJob::Ignored(_) => Some(Definition { exact: false, ..*option }),
    });
    syntax("srun", "SLURM_", options.sorted_by_key(|option| option.long))
});

/// A command's own options, then those of any job that it has no row of its own for.
///
/// The latter keep their values as they were typed, since a step takes some that a job does not, such as
/// `--distribution=arbitrary`. They are parsed once it is known that they are for a new job.
fn with_job_options(own: &[Scope]) -> impl Iterator<Item = Definition> {
    let is_shared = move |option: &&Definition| table::options(own).all(|other| other.long != option.long);
    let shared = table::options(&[Scope::Job]).filter(is_shared);
    table::options(own).copied().chain(shared.map(|option| Definition { parse: values::anything, ..*option }))
}

/// Runs once for each static, whose options live as long as the program.
fn syntax(command: &'static str, prefix: &'static str, options: impl Iterator<Item = Definition>) -> Syntax {
    Syntax { command, prefix, tables: vec![&*options.collect_vec().leak()].leak() }
}
