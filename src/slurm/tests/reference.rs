//! docs/reference/options.md is made from the table of options. HPCQ_WRITE=1 makes this test rewrite it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hpcq_slurm::options::commands::{SALLOC, SBATCH, SRUN, SRUN_IN_JOB};
use hpcq_slurm::options::table::{Scope, Section, TABLE};
use hpcq_slurm::options::{Argument, Definition, Effect, InJob};
use hpcq_slurm::variables::{OF_NEW_JOB, OF_SIZE, OF_STEP};
use serde_json::Value;

const PAGE: &str = "docs/reference/options.md";
const INTRODUCTION: &str = "\
# Options of sbatch, srun and salloc

Generated from [the table of options](../../src/slurm/src/options/table/mod.rs) by
`HPCQ_WRITE=1 cargo test -p hpcq-slurm --test reference`. Every command also lists its options under `--help`.

| Column | Means |
|---|---|
| Field | The [HpcJob's field](fields.md) that takes the value as it is. Other options are combined, or steer the command. |
| Variable | It stands for the option, after `SBATCH_`, `SALLOC_` or, for an `srun` that makes a job, `SLURM_`. |
| In a job | Whether `srun` inside a job applies the option to its step, or ignores it. It refuses the others. |
";

fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn commands(scope: Scope) -> &'static str {
    match scope {
        Scope::Job => "`sbatch`, `srun` and `salloc`",
        Scope::Sbatch => "`sbatch`",
        Scope::Salloc => "`salloc`",
        Scope::Step | Scope::ExistingJob | Scope::Srun => "`srun`",
    }
}

fn code(text: Option<&str>) -> String {
    text.map(|text| format!("`{text}`")).unwrap_or_default()
}

/// Leaves out a column that is empty, and a table that has no rows.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let columns = Vec::from_iter((0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())));
    let line = |row: &[String; N]| {
        columns.iter().map(|column| format!("| {} ", row[*column].replace('|', "\\|"))).collect::<String>() + "|\n"
    };
    if rows.is_empty() {
        return String::new();
    }
    let (rule, body) = ("|---".repeat(columns.len()), String::from_iter(rows.iter().map(line)));
    format!("\n{}{rule}|\n{body}", line(&header.map(String::from)))
}

fn row(option: &Definition) -> [String; 5] {
    let letter = option.short.map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let value = match option.argument {
        Argument::None | Argument::Optional("") => String::new(),
        Argument::Required(name) => format!("={name}"),
        Argument::Optional(name) => format!("[={name}]"),
    };
    let in_job = match option.in_job {
        InJob::Unknown => "",
        InJob::Applied(_) => "applied",
        InJob::Ignored(_) => "ignored",
    };
    let field = code((option.effect == Effect::Field).then_some(option.key));
    [format!("{letter}`--{}{value}`", option.long), option.help.into(), field, code(option.variable), in_job.into()]
}

fn section(section: &Section) -> String {
    let mut text = format!("\n## {}\n\nFor {}.\n", section.title, commands(section.scope));
    for (option, help, effects) in [
        ("Option", "Meaning", &[Effect::Field, Effect::Indirect][..]),
        ("Ignored, with a warning", "Why", &[Effect::Ignored]),
        ("Refused", "Why, or what to do", &[Effect::Refused]),
    ] {
        let rows = section.options.iter().filter(|option| effects.contains(&option.effect)).map(row);
        text += &table([option, help, "Field", "Variable", "In a job"], rows);
    }
    text
}

fn ignored_in_job() -> String {
    let rows = SRUN_IN_JOB.options().filter_map(|option| match option.in_job {
        InJob::Ignored(why) => Some([format!("`--{}`", option.long), why.into()]),
        InJob::Unknown | InJob::Applied(_) => None,
    });
    format!("\n## Why srun ignores an option inside a job\n{}", table(["Option", "Why"], rows))
}

fn variables_of_srun() -> String {
    let mut text = String::from("\n## Other variables of srun\n\nOf two in a row, the later wins.\n");
    for (title, list) in [
        ("For a new job", OF_NEW_JOB),
        ("For any step", &OF_STEP[..]),
        ("Inside a job, if changed from the job's own", OF_SIZE),
    ] {
        let mut by_option = BTreeMap::<_, Vec<_>>::new();
        list.iter().for_each(|(name, option)| by_option.entry(option).or_default().push(code(Some(name))));
        let rows = by_option.into_iter().map(|(option, names)| [format!("`--{option}`"), names.join(", ")]);
        text += &table(["Option", title], rows);
    }
    text
}

#[test]
fn the_reference_describes_every_option() {
    let mut sections = Vec::from_iter(TABLE);
    sections.sort_by_key(|section| section.scope);
    let sections: String = sections.into_iter().map(section).collect();
    let page = format!("{INTRODUCTION}{sections}{}{}", ignored_in_job(), variables_of_srun());
    if std::env::var_os("HPCQ_WRITE").is_some() {
        std::fs::write(repository(PAGE), &page).unwrap();
    }
    let stored = std::fs::read_to_string(repository(PAGE)).unwrap();
    assert!(stored == page, "{PAGE} is stale; run this test with HPCQ_WRITE=1");
}

/// The table names fields by text, and an HpcJob would drop a misspelt one in silence.
#[test]
fn every_field_in_the_table_is_one_of_an_hpcjob() {
    let crd: Value = serde_yaml::from_slice(&std::fs::read(repository("crds/hpcjobs.yaml")).unwrap()).unwrap();
    let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    for option in TABLE.iter().flat_map(|section| section.options).filter(|option| option.effect == Effect::Field) {
        assert!(fields.get(option.key).is_some(), "--{} sets {}, which the CRD lacks", option.long, option.key);
    }
}

#[test]
fn no_command_uses_a_name_or_a_letter_twice() {
    for syntax in [&SBATCH, &SRUN, &SALLOC, &SRUN_IN_JOB] {
        let letters = syntax.options().filter_map(|option| option.short).map(String::from);
        let names: Vec<_> = syntax.options().map(|option| option.long.to_owned()).chain(letters).collect();
        assert_eq!(BTreeSet::from_iter(&names).len(), names.len(), "{}", syntax.command);
    }
}

#[test]
fn every_variable_of_srun_stands_for_one_of_its_options() {
    for (variable, option) in [OF_NEW_JOB, &OF_STEP[..], OF_SIZE].concat() {
        assert!(SRUN.named(option).is_some(), "{variable}");
    }
}
