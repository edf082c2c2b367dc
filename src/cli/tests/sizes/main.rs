//! Replays jobs that were drawn at random and recorded on Slurm 26.05 by `record.py`. Each goes through the options of
//! `sbatch`, an HpcJob's validation, the planner and its checker, on the same cluster, imported from its `slurm.conf`.
//!
//! The two agree if both refuse a job, or both give it the same number of nodes, with the same tasks and GPUs on each.

mod differences;
mod mended;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use hpcq_api::{HpcJob, Validate};
use hpcq_sched::{Snapshot, check, plan};
use hpcq_slurm::options::Context;
use hpcq_slurm::sbatch::CommandLine;
use hpcq_types::{Instant, Job, JobId};
use itertools::Itertools;

static SITE: LazyLock<Snapshot> = LazyLock::new(|| {
    let scratch = tempfile::tempdir().unwrap();
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm/reference/slurm.conf");
    let mut import = Command::new(env!("CARGO_BIN_EXE_hpcq"));
    import.args(["import", reference, "--image=example.org/base:1", "--out=site"]).current_dir(&scratch);
    assert!(import.output().unwrap().status.success());
    Snapshot { now: Instant(0), ..hpcq_controller::site::load(&scratch.path().join("site")).unwrap() }
});

/// What a job has on one node.
#[derive(Clone, Debug)]
struct Node {
    name: String,
    tasks: u32,
    cpus: u32,
    gpus: u32,
}

/// A job's nodes, or why it has none.
type Answer = Result<Vec<Node>, String>;

fn ask(options: &str) -> Answer {
    let words = options.split(' ').chain(["--wrap=true"]).map(str::to_owned).collect_vec();
    let (variables, now) = (BTreeMap::new(), jiff::Zoned::default());
    let context = Context { directory: "/", variables: &variables, now, read: &|_| Err(String::new()) };
    let line = CommandLine::parse(&words, &mut Vec::new());
    let submission = line.and_then(|line| line.submission(&context, &mut Vec::new())).map_err(|it| it.to_string())?;
    let mut spec = serde_json::to_value(submission.job).unwrap();
    spec["script"] = "true".into();
    let mut object = HpcJob::new("job", serde_json::from_value(spec).unwrap());
    object.metadata.namespace = Some("user-a".to_owned());
    let job = object.validate().map_err(|invalid| invalid.to_string())?.job;

    let (id, mut snapshot) = (JobId(1), SITE.clone());
    snapshot.jobs.insert(id, Arc::new(Job { id, ..job }));
    let plan = plan(&snapshot);
    assert_eq!(check(&snapshot, &plan), [], "{options}");
    let reason = || plan.waiting.first().map_or_else(|| &plan.rejected[&id], |waiting| &waiting.reason).to_string();
    let shares = plan.starts.first().ok_or_else(reason)?.shares.iter();
    Ok(shares.map(|it| Node { name: it.node.to_string(), tasks: it.tasks, cpus: it.cpus, gpus: it.gpus }).collect())
}

fn recorded(answer: &str) -> Answer {
    let node = |text: &str| {
        let (name, tasks, cpus, _, gpus) = text.split(':').collect_tuple().unwrap();
        let [tasks, cpus, gpus] = [tasks, cpus, gpus].map(|count| count.parse().unwrap());
        Node { name: name.into(), tasks, cpus, gpus }
    };
    answer
        .strip_prefix('!')
        .map_or_else(|| Ok(answer.split(' ').map(node).collect()), |complaint| Err(complaint.into()))
}

/// What must agree: each node's tasks and GPUs, whichever nodes they are.
fn layout(answer: &Answer) -> Option<Vec<(u32, u32)>> {
    Some(answer.as_ref().ok()?.iter().map(|node| (node.tasks, node.gpus)).sorted().collect())
}

fn shown(answer: &Answer) -> String {
    let node = |Node { name, tasks, cpus, gpus }: &Node| format!("{name}:{tasks}:{cpus}:{gpus}");
    answer.as_ref().map_or_else(|why| format!("!{:.150}", why.replace('\n', " ")), |all| all.iter().map(node).join(" "))
}

/// Fails unless at least `agreeing` cases agree, and all but `unexplained` of the others differ in a known way.
fn replay(recording: &str, agreeing: usize, unexplained: usize) {
    let (mut kinds, mut unknown) = (BTreeMap::<_, usize>::new(), Vec::new());
    for (options, answer) in recording.lines().map(|line| line.split_once('\t').unwrap()) {
        let (slurms, ours) = (recorded(answer), ask(options));
        let kind =
            if layout(&slurms) == layout(&ours) { Some("agree") } else { differences::kind(options, &slurms, &ours) };
        *kinds.entry(kind.unwrap_or("unexplained")).or_default() += 1;
        unknown
            .extend(kind.is_none().then(|| format!("{options}\n  Slurm {}\n  hpcq  {}", shown(&slurms), shown(&ours))));
    }
    println!("{}\n{kinds:#?}", unknown.join("\n"));
    assert!(kinds["agree"] >= agreeing && unknown.len() <= unexplained);
}

#[test]
fn jobs_with_every_pair_of_options_are_laid_out_as_slurm_does() {
    replay(include_str!("seed-1.txt"), 1805, 8);
}

#[test]
fn jobs_with_several_counts_of_gpus_are_laid_out_as_slurm_does() {
    replay(include_str!("seed-100.txt"), 1095, 2);
}

/// No rule was fitted to these two.
#[test]
fn jobs_of_other_seeds_are_laid_out_as_slurm_does() {
    replay(include_str!("seed-2.txt"), 890, 8);
    replay(include_str!("seed-101.txt"), 449, 3);
}
