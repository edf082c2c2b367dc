//! Steps of drawn options, planned here and laid out by Slurm. `e2e/differential/steps/record.py` made the recording.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use hpcq_protocol::launch::{Asked, Binding, Launch, OnNode};
use hpcq_slurm::in_job::CommandLine;
use hpcq_types::counts;
use itertools::Itertools;

use super::{plan, variables};
use crate::binding::Cpu;
use crate::environment::job_variables;
use crate::job::Job;
use crate::paths::Paths;
use crate::pod::machine::Machine;
use crate::step::resources::{Capacity, Resources};

struct Case {
    job: Job,
    machines: Vec<(Machine, u64)>,
}

/// The job that hpcq would launch, had it been given what Slurm gave.
fn job(options: &str, given: &str) -> Case {
    let value = |name: &str| options.split(' ').find_map(|word| word.strip_prefix(name)?.parse::<u32>().ok());
    let [nodes, _, cpus, gpus, per_node, per_cpu] = given.split(' ').collect_array().unwrap();
    let (gpus, per_node, per_cpu): (u32, u64, u64) =
        (gpus.parse().unwrap(), per_node.parse().unwrap(), per_cpu.parse().unwrap());
    let asked = Asked {
        tasks: value("-n").is_some(),
        tasks_per_node: value("--ntasks-per-node="),
        cpus_per_task: value("-c"),
        gpus_per_task: value("--gpus-per-task="),
        mebibytes_per_cpu: Some(per_cpu).filter(|each| *each > 0),
        ..Asked::default()
    };
    let counts = counts::expand(cpus).unwrap();
    let tasks =
        if asked.has_task_count() { given.split(' ').nth(1).unwrap().into() } else { format!("1(x{})", counts.len()) };
    let launch = Launch {
        node_list: nodes.into(),
        tasks_per_node: tasks,
        cpus_per_node: cpus.into(),
        exclusive: options.contains("--exclusive"),
        binding: Binding { distribution: options.contains("cyclic").then(|| "cyclic".into()), ..Binding::default() },
        node: OnNode { gpus, ..OnNode::default() },
        token: "secret".into(),
        asked,
        ..Launch::default()
    };
    let job = Job::new(launch, Paths::inherited()).unwrap();
    let machine = |(name, cpus): (&String, u32)| {
        let threads = if name.starts_with('g') { 4 } else { 1 };
        let mebibytes = per_node.max(per_cpu * u64::from(cpus));
        let cpus = (0..cpus).map(|id| Cpu { socket: 0, numa_node: 0, core: id / threads, id }).collect();
        (Machine { cpus, owns_cpus: true, gpus: vec![None; gpus as usize] }, mebibytes)
    };
    Case { machines: job.nodes.iter().zip(counts).map(machine).collect(), job }
}

/// Each rank's node and count of GPUs, as the recording has them.
fn layout(Case { job, machines }: &Case, options: &str) -> Option<String> {
    let words = options.split(' ').chain(["true"]).map(String::from).collect_vec();
    let of_job = job_variables::of_job(job).0;
    let asked = variables::asked(job, |name| of_job.get(name).cloned());
    let line = CommandLine::parse([&words[..]].into_iter(), &asked, &mut Vec::new()).ok()?;
    let parts = plan::parts(&line, job, &mut Vec::new()).ok()?;
    let capacities =
        machines.iter().map(|(machine, mebibytes)| Capacity { mebibytes: *mebibytes, ..Capacity::new(job, machine) });
    let grant = Resources::new(job, capacities).take(0, &[parts[0].request.clone()]).ok()??;
    let mut ranks = BTreeMap::new();
    for placed in plan::place(&parts, grant, job, Ipv4Addr::LOCALHOST.into()) {
        for task in placed.layout.tasks(job, &machines[placed.node].0).ok()? {
            let gpus =
                task.variables.0.get("CUDA_VISIBLE_DEVICES").map_or(0, |list| list.split_terminator(',').count());
            let name = &job.nodes[placed.node];
            ranks.insert(task.rank, if gpus > 0 { format!("{name}/{gpus}") } else { name.clone() });
        }
    }
    Some(ranks.values().join(" "))
}

/// Slurm takes the nodes in turn for steps that need only some, so unless the options say which, they go by their order.
fn comparable(layout: &str, options: &str) -> String {
    if options.split(' ').any(|word| ["-w", "-x", "-r"].iter().any(|start| word.starts_with(start)))
        && layout.split(' ').map(|task| &task[..3]).all_equal()
    {
        return layout.to_owned();
    }
    let nodes = layout.split(' ').map(|task| &task[..3]).unique().collect_vec();
    layout
        .split(' ')
        .map(|task| format!("{}{}", nodes.iter().position(|node| task.starts_with(node)).unwrap(), &task[3..]))
        .join(" ")
}

#[test]
fn steps_are_accepted_and_laid_out_as_by_slurm() {
    let (mut case, mut of_job, mut count, mut differences) = (None, "", 0, String::new());
    for (options, answer) in include_str!("recorded-steps.txt").lines().filter_map(|line| line.split_once(" | ")) {
        if let Some(options) = options.strip_prefix("job ") {
            (case, of_job) = (Some(job(options, answer)), options);
            continue;
        }
        count += 1;
        let (ours, theirs) =
            (layout(case.as_ref().unwrap(), options), Some(answer).filter(|it| !it.starts_with("refused")));
        if ours.as_deref().map(|it| comparable(it, options)) != theirs.map(|it| comparable(it, options)) {
            differences += &format!("{of_job} | {options} | {} | {answer}\n", ours.as_deref().unwrap_or("refused"));
        }
    }
    if let Some(path) = std::env::var_os("HPCQ_DIFFERENCES") {
        std::fs::write(path, &differences).unwrap();
    }
    let listed =
        include_str!("recorded-differences.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    assert_eq!(differences.lines().sorted().collect_vec(), listed.sorted().collect_vec());
    assert!(count >= 2000 && differences.lines().count() * 100 <= count * 3);
}
