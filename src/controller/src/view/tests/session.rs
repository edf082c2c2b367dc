//! Replays session.txt, which record.py made on real Slurm, and compares what each command prints.
//!
//! In that file `@` sets the time, and `*` tells what a task or a step did. After a command come the lines of its output
//! with `|`, the first of its errors with `!`, and an exit code other than 0 with `=`.
//!
//! differences.txt has the lines that differ. HPCQ_WRITE=1 makes this test rewrite them, and keep their reasons.

use std::collections::HashMap;

use hpcq_protocol::history::{Step, StepId};
use hpcq_protocol::records::{Size, State};
use hpcq_types::{Instant, hostlist};
use itertools::Itertools;
use serde_json::Value;

use super::commands::{self, Outcome};
use super::site::Site;
use crate::clock;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/view/tests");

/// A line for each value. Of one whose path has a key in `own`, it has only the type.
fn flatten(path: &str, value: &Value, own: &[&str], lines: &mut Vec<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, own, lines));
        }
        Value::Array(items) => {
            let is_own = |item: &Value| {
                item.as_str()
                    .or(item["description"].as_str())
                    .is_some_and(|text| own.contains(&text.split(' ').next().unwrap()))
            };
            lines.push(format!("{path}[]"));
            for (place, item) in items.iter().filter(|item| !is_own(item)).enumerate() {
                flatten(&format!("{path}[{place}]"), item, own, lines);
            }
        }
        _ if own.iter().any(|key| format!("{path}.").contains(&format!(".{key}."))) => {
            lines.push(format!("{path}: {:?}", std::mem::discriminant(value)));
        }
        _ => lines.push(format!("{path} = {value}")),
    }
}

/// With JSON flattened, and without the keys in `own`.
fn comparable(lines: &[String], own: &[&str]) -> Vec<String> {
    let mut result = Vec::new();
    for line in lines {
        if let Some(value) = line.strip_prefix('|').filter(|it| it.starts_with('{')) {
            flatten("", &value.parse().unwrap(), own, &mut result);
            continue;
        }
        let is_own = |word: &&str| word.split_once('=').is_some_and(|(key, _)| own.contains(&key));
        if !line.split_whitespace().nth(1).is_some_and(|word| word.starts_with("OS=")) {
            result.push(line.split(' ').filter(|word| !is_own(word)).join(" "));
        }
    }
    result.retain(|line| line != "|  ");
    result
}

fn as_recorded(Outcome { mut output, error, exit_code }: Outcome) -> Vec<String> {
    if output.starts_with('{') {
        output = output.parse::<Value>().unwrap().to_string();
    }
    let rest = error.map(|line| format!("!{line}")).into_iter().chain((exit_code > 0).then(|| format!("={exit_code}")));
    output.lines().map(|line| format!("|{line}")).chain(rest).collect()
}

/// Slurm's own lines with `<`, and hpcq's with `>`. If only their order differs, all of hpcq's.
fn difference(slurm: &[String], hpcq: &[String]) -> String {
    let only = |sign: char, lines: &[String], others: &[String]| {
        let mut left = others.iter().counts();
        let mut is_shared =
            |line| left.get_mut(line).is_some_and(|count| std::mem::replace(count, count.saturating_sub(1)) > 0);
        String::from_iter(lines.iter().filter(|line| !is_shared(*line)).map(|line| format!("{sign}{line}\n")))
    };
    let text = only('<', slurm, hpcq) + &only('>', hpcq, slurm);
    if text.is_empty() && slurm != hpcq { only('>', hpcq, &[]) } else { text }
}

/// From `* 6.0 starts NAME NODES TASKS CPUS srun ...`. Each of these steps has `--mem=1G`.
fn step(name: &str, facts: &[&str], now: Instant) -> (u64, Step) {
    let ((job, number), words) = (name.split_once('.').unwrap(), &facts[4..]);
    let nodes = hostlist::expand(facts[1]).unwrap().len() as u64;
    let minutes = words.iter().position(|word| *word == "-t").map(|place| words[place + 1].parse::<u64>().unwrap());
    let step = Step {
        id: StepId::Number(number.parse().unwrap()),
        name: facts[0].into(),
        node_list: facts[1].into(),
        tasks: facts[2].parse().unwrap(),
        allocated: Size { nodes, cpus: facts[3].parse().unwrap(), gpus: 0, memory_megabytes: Some(1024 * nodes) },
        submit_line: Some(words.join(" ")),
        time_limit_seconds: minutes.map(|minutes| minutes * 60),
        start: clock::timestamp(now),
        state: State::Running,
        ..Step::default()
    };
    (job.parse().unwrap(), step)
}

#[test]
fn commands_print_what_slurm_did_but_for_the_listed_differences() {
    let [session, listed] =
        ["session", "differences"].map(|name| std::fs::read_to_string(format!("{FOLDER}/{name}.txt")).unwrap());
    let (preamble, entries) = listed.split_once("\n----\n").unwrap();
    let own =
        preamble.lines().filter_map(|line| line.strip_prefix("~ ")).flat_map(|keys| keys.split(' ')).collect_vec();
    let reasons: HashMap<_, _> = entries
        .lines()
        .tuple_windows()
        .filter(|(it, _)| it.starts_with("# "))
        .map(|(reason, command)| (command, reason))
        .collect();

    let (mut site, mut steps, mut lines) = (Site::import(), Vec::new(), session.lines().peekable());
    let (mut found, mut total, mut differing) = (String::new(), 0, 0);
    while let Some(line) = lines.next() {
        match line.split(' ').collect_vec()[..] {
            ["#", ..] => {}
            ["@", seconds] => {
                let now = Instant(seconds.parse().unwrap());
                if std::mem::replace(&mut site.now, now) != now {
                    site.settle();
                }
            }
            ["*", task, "starts"] => site.run(task, None),
            ["*", name, "starts", ref facts @ ..] => steps.push(step(name, facts, site.now)),
            ["*", task, "exits", code] => site.run(task, Some(code.parse().unwrap())),
            _ => {
                let (user, command) = line.split_once("$ ").unwrap();
                let recorded =
                    lines.peeking_take_while(|it| it.starts_with(['|', '!', '='])).map(String::from).collect_vec();
                let printed = as_recorded(commands::run(&mut site, &steps, user, command));
                let difference = difference(&comparable(&recorded, &own), &comparable(&printed, &own));
                total += usize::from(!command.starts_with("sbatch"));
                if !difference.is_empty() {
                    found += &format!("\n{}\n{line}\n{difference}", reasons.get(line).unwrap_or(&"# WHY?"));
                    differing += 1;
                }
            }
        }
    }

    let found = format!("{differing} of {total} commands differ.\n{found}");
    if std::env::var_os("HPCQ_WRITE").is_some() {
        std::fs::write(format!("{FOLDER}/differences.txt"), format!("{preamble}\n----\n{found}")).unwrap();
    }
    let [listed, found] = [entries, &found].map(|text| text.lines().map(String::from).collect_vec());
    assert!(listed == found, "differences.txt has <, and the replay >:\n{}", difference(&listed, &found));
    assert!(!entries.contains("# WHY?"), "give each difference its reason");
}
