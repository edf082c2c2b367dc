//! The API server's rules across an HpcJob's fields.
//!
//! The API server runs them on every write, of status too, and each use of a field costs it a copy of its parent's
//! schema. So rules sit on the field where they can, and ask first for what is most often absent or unchanged.

use schemars::Schema;
use schemars::transform::Transform;

use crate::validation::text::{self, Bound, node_count};
use crate::validation::{Rule, memory, time};

pub(super) const SCRIPT_BYTES: usize = 128 << 10;
pub(super) const WORDS_AND_VARIABLES_BYTES: usize = 64 << 10;
pub(super) const MOST_WORDS: usize = 4096;
pub(super) const MOST_TASKS_ON_A_NODE: u32 = hpcq_types::counts::MAX_TASKS_ON_A_NODE;
pub(super) const MOST_VARIABLES: usize = 1024;
/// NVIDIA's runtime hands out whatever GPUs this names, past the planner and the bill.
pub(crate) const GPU_VARIABLE: &str = "NVIDIA_VISIBLE_DEVICES";

pub(super) const ONE_PROGRAM: &str = "set exactly one of script and command, such as command: [hostname]";
pub(super) const SOME_SCRIPT: &str = "must not be empty; write what to run, such as script: hostname";
pub(super) const SMALL_SCRIPT: &str = "must be at most 128 KiB; submit a larger one with sbatch";
const SOME_GPUS: &str = "needs GPUs to count, such as gpus: {perNode: 1}; otherwise use memory";
pub(super) const SOME_COMMAND: &str = "must begin with a program, such as command: [hostname]";
pub(super) const SCRIPT_ARGUMENTS: &str = "go with script; a command takes its own, such as command: [echo, hello]";
pub(super) const SMALL_ENV: &str = "env, command and arguments must be at most 64 KiB together; put the rest in a file";
pub(super) const SMALL_SUBMITTERS_ENV: &str = "must be at most 64 KiB; submit the job with sbatch, which takes 1 MiB";
const SHORT_NAMES: &str = "must have names of at most 63 characters, such as save-1";
const GPU_ON_EACH_NODE: &str =
    "total counts over all nodes, and must be at least their number; for one on each, write gpus: {perNode: 1}";
pub(super) const FEW_TASKS: &str = "must be at most 4096, which is the most tasks that one node runs";
pub(crate) const NO_GPU_VARIABLE: &str =
    "must not set NVIDIA_VISIBLE_DEVICES; ask for GPUs instead, such as gpus: {perNode: 1}";
pub(super) const ONE_GPU_COUNT: &str =
    "set exactly one of total, perNode, perSocket and perTask, such as gpus: {perNode: 1}";
pub(super) const SOME_ARRAY: &str = "goes with array, such as array: 0-99 with arrayThrottle: 10";
pub(super) const SHORTER: &str = "must not be longer than time, such as time: 2h with timeMin: 30m";
pub(super) const ENOUGH_TASKS: &str = "must be at least the number of nodes, such as nodes: 2 with tasks: 8";
pub(super) const TASKS_FIT: &str =
    "must be at most nodes times tasksPerNode, such as nodes: 2 and tasksPerNode: 4 with tasks: 8";

pub(super) fn one_gpu_count() -> Rule {
    let counts = "[has(self.total), has(self.perNode), has(self.perSocket), has(self.perTask)]";
    Rule::new(format!("{counts}.exists_one(set, set)"), ONE_GPU_COUNT)
}

pub(super) fn spec(schema: &mut Schema) {
    for mut rule in program().into_iter().map(Rule::for_new_objects).chain(size()).chain(on_every_write()) {
        rule.transform(schema);
    }
}

pub(super) fn script(schema: &mut Schema) {
    Rule::new(r"self.matches(r'\S')", SOME_SCRIPT).transform(schema);
    Rule::new(format!("size(bytes(self)) <= {SCRIPT_BYTES}"), SMALL_SCRIPT).transform(schema);
}

pub(super) fn command(schema: &mut Schema) {
    Rule::new("size(self) > 0 && size(self[0]) > 0", SOME_COMMAND).transform(schema);
    arguments(schema);
}

pub(super) fn env(schema: &mut Schema) {
    let names = format!("self.all(name, {})", text::VARIABLE.test("name"));
    Rule::new(names, "must have names with no space and no =, such as OMP_NUM_THREADS").transform(schema);
    Rule::new(format!("!('{GPU_VARIABLE}' in self)"), NO_GPU_VARIABLE).transform(schema);
}

pub(super) fn arguments(schema: &mut Schema) {
    Rule::new(format!("self.map(word, size(word)).sum() <= {WORDS_AND_VARIABLES_BYTES}"), SMALL_ENV).transform(schema);
}

pub(super) fn submitters_env(schema: &mut Schema) {
    let rule = format!("self.map(name, size(name) + size(self[name])).sum() <= {WORDS_AND_VARIABLES_BYTES}");
    Rule::new(rule, SMALL_SUBMITTERS_ENV).transform(schema);
}

pub(super) fn actions(schema: &mut Schema) {
    Rule::new("self.all(name, size(name) <= 63)", SHORT_NAMES).transform(schema);
}

/// `least_nodes` is CEL. As in Slurm, no node of a job that asks for GPUs goes without.
fn gpu_on_each_node(least_nodes: &str) -> String {
    format!(
        "!has(self.gpus) || !has(self.gpus.total) || !has(self.nodes) || self.gpus.total == 0 || self.gpus.total >= {least_nodes}"
    )
}

pub(super) fn component(schema: &mut Schema) {
    Rule::new(gpu_on_each_node("self.nodes"), GPU_ON_EACH_NODE).at("gpus").transform(schema);
}

fn program() -> [Rule; 3] {
    // Characters stand in for bytes here, since converting each value costs more than the API server allows.
    let variables = "self.env.map(name, size(name) + size(self.env[name])).sum()";
    let words = "(has(self.command) ? self.command.map(word, size(word)).sum() : 0)";
    let one_program = "has(self.payload) && has(self.payload.script) ? !has(self.script) && !has(self.command) \
        : has(self.script) != has(self.command)";
    [
        Rule::new(one_program, ONE_PROGRAM).at("script"),
        Rule::new("!has(self.arguments) || !has(self.command)", SCRIPT_ARGUMENTS).at("arguments"),
        Rule::new(format!("!has(self.env) || {variables} + {words} <= {WORDS_AND_VARIABLES_BYTES}"), SMALL_ENV)
            .at("env"),
    ]
}

fn size() -> [Rule; 4] {
    let (least, most) = (node_count("self.nodes", Bound::Least), node_count("self.nodes", Bound::Most));
    let fit = format!("!has(self.tasksPerNode) || double(self.tasks) <= double({most}) * double(self.tasksPerNode)");
    let tasks = Rule::with_worked_out_message(
        format!("!has(self.nodes) || !has(self.tasks) || self.tasks >= {least} && ({fit})"),
        format!("self.tasks < {least} ? '{ENOUGH_TASKS}' : '{TASKS_FIT}'"),
    );
    [
        memory::one_form().at("memory"),
        Rule::new("!has(self.memoryPerGpu) || has(self.gpus) || self.?exclusive.orValue(false)", SOME_GPUS)
            .at("memoryPerGpu"),
        tasks.at("tasks"),
        Rule::new(gpu_on_each_node(&least), GPU_ON_EACH_NODE).at("gpus"),
    ]
}

/// The rules on fields that can change.
fn on_every_write() -> [Rule; 3] {
    let (limit, shortest) = (time::seconds("self.time"), time::seconds("self.timeMin"));
    let shorter =
        format!("!has(self.timeMin) || !has(self.time) || [{limit}].all(limit, limit == 0.0 || {shortest} <= limit)");
    let no_uncancel = "!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)";
    [
        Rule::new(shorter, SHORTER).at("timeMin"),
        Rule::new("!has(self.arrayThrottle) || has(self.array)", SOME_ARRAY).at("arrayThrottle"),
        Rule::new(no_uncancel, "cannot be undone; submit the job again under a new name").at("cancel"),
    ]
}
