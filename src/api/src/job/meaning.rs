//! An HpcJob in the planner's terms.

use std::sync::Arc;

use hpcq_types::signal::Warning;
use hpcq_types::{self as types, GpuCount, IndexSet, Instant, NodeRange};
use kube::ResourceExt;

use super::{Gpus, HpcJob, HpcJobSpec, rules};
use crate::form::number::{COUNT, GPU_COUNT, LIMIT, RANK};
use crate::form::{at_most, memory, text, time};
use crate::invalid::{require, section};
use crate::payload::Payload;
use crate::{Invalid, Meaning};

const NO_NUL: &str = "must not hold a NUL character, which no program can be given";

#[derive(Clone, Debug, PartialEq)]
pub struct JobMeaning {
    /// As it arrives: with no id, not accepted, and every task pending.
    pub job: types::Job,
    pub warning: Option<Warning>,
}

impl Meaning for HpcJob {
    type Output = JobMeaning;

    fn meaning(&self) -> Result<JobMeaning, Invalid> {
        self.read().map_err(|error| error.within("spec"))
    }
}

impl HpcJob {
    fn read(&self) -> Result<JobMeaning, Invalid> {
        let spec = &self.spec;
        spec.check_program()?;
        spec.check_files()?;
        let name: types::Name = self.name_any().into();
        let submitted = Instant(self.metadata.creation_timestamp.as_ref().map_or(0, |created| created.0.as_second()));
        let throttle = LIMIT.read("arrayThrottle", spec.array_throttle)?.map(|most| (most > 0).then_some(most));
        require(throttle.is_none() || spec.array.is_some(), "arrayThrottle", rules::SOME_ARRAY)?;
        let (array, indexes) = match text::ARRAY.read("array", &spec.array, hpcq_types::array::parse)? {
            Some(array) => (Some(types::Array { throttle: throttle.unwrap_or(array.throttle) }), array.indexes),
            None => (None, IndexSet::from_iter([0_u32])),
        };
        let job = types::Job {
            user: self.namespace().unwrap_or_default().into(),
            job_name: text::JOB_NAME.name("jobName", &spec.job_name)?.unwrap_or_else(|| name.clone()),
            name,
            submitted,
            request: Arc::new(spec.request()?),
            held: spec.hold.unwrap_or_default(),
            nice: RANK.read("nice", spec.nice)?.unwrap_or_default(),
            begin: time::begin("begin", &spec.begin, submitted)?,
            array,
            tasks: types::Tasks { all: indexes.clone(), pending: indexes, ..Default::default() },
            dependency: text::DEPENDENCY.read("dependency", &spec.dependency, str::parse)?,
            ..Default::default()
        };
        Ok(JobMeaning { job, warning: text::SIGNAL.read("signal", &spec.signal, str::parse)? })
    }
}

impl HpcJobSpec {
    fn check_program(&self) -> Result<(), Invalid> {
        let is_stored = self.payload.as_ref().is_some_and(|payload| payload.script.is_some());
        let programs = [self.script.is_some(), self.command.is_some(), is_stored];
        require(programs.into_iter().filter(|set| *set).count() == 1, "script", rules::ONE_PROGRAM)?;
        section("payload", &self.payload, Payload::check)?;
        if let Some(script) = &self.script {
            require(script.len() <= rules::SCRIPT_BYTES, "script", rules::SMALL_SCRIPT)?;
            require(!script.trim_ascii().is_empty(), "script", rules::SOME_SCRIPT)?;
        }
        if let Some(command) = &self.command {
            require(command.first().is_some_and(|program| !program.is_empty()), "command", rules::SOME_COMMAND)?;
            at_most(rules::MOST_WORDS, "command", command.len())?;
        }
        require(self.arguments.is_none() || self.has_script(), "arguments", rules::SCRIPT_ARGUMENTS)?;
        at_most(rules::MOST_WORDS, "arguments", self.arguments.iter().flatten().count())?;
        let (words, variables) = (self.command.iter().chain(&self.arguments).flatten(), self.env.iter().flatten());
        at_most(rules::MOST_VARIABLES, "env", variables.clone().count())?;
        let texts = words.clone().chain(variables.clone().flat_map(|(name, value)| [name, value]));
        require(texts.map(String::len).sum::<usize>() <= rules::WORDS_AND_VARIABLES_BYTES, "env", rules::SMALL_ENV)?;
        require(!words.clone().any(|word| word.contains('\0')), "command", NO_NUL)?;
        variables.into_iter().try_for_each(|(name, value)| check_variable(name, value))?;
        text::DIRECTORY.name("workingDir", &self.working_dir).map(drop)
    }

    pub(super) fn request(&self) -> Result<types::Request, Invalid> {
        let partitions = text::PARTITIONS.name("partition", &self.partition)?;
        let request = types::Request {
            partitions: partitions.iter().flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect(),
            qos: text::NAME.name("qos", &self.qos)?,
            account: text::NAME.name("account", &self.account)?,
            reservation: text::NAME.name("reservation", &self.reservation)?,
            time: time::request("time", &self.time)?,
            time_min: time::bound("timeMin", &self.time_min)?,
            nodes: text::NODES.read("nodes", &self.nodes, node_range)?,
            tasks: COUNT.read("tasks", self.tasks)?,
            tasks_per_node: COUNT.read("tasksPerNode", self.tasks_per_node)?,
            cpus_per_task: COUNT.read("cpusPerTask", self.cpus_per_task)?,
            memory: memory::request(&self.memory, &self.memory_per_cpu, &self.memory_per_gpu)?,
            gpus: section("gpus", &self.gpus, Gpus::read)?,
            constraint: text::CONSTRAINT.read("constraint", &self.constraint, str::parse)?,
            required_nodes: text::HOST_LIST
                .read("nodeList", &self.node_list, types::HostList::parse)?
                .unwrap_or_default(),
            excluded_nodes: text::HOST_LIST
                .read("excludeNodes", &self.exclude_nodes, types::HostList::parse)?
                .unwrap_or_default(),
            exclusive: self.exclusive.unwrap_or_default(),
            interactive: self.interactive.unwrap_or_default(),
            requeue: self.requeue,
            has_image: text::IMAGE.name("image", &self.image)?.is_some(),
            shape: self.node_shape()?,
            spread: self.spread()?,
            gres: self.generic_resources()?,
            architecture: text::ARCHITECTURE.name("architecture", &self.architecture)?,
            locality: self.wanted_locality()?,
            node_filters: Vec::new(),
            components: self.further_parts()?,
        };
        require(request.time.is_none() || request.time_min <= request.time, "timeMin", rules::SHORTER)?;
        if let (Some(tasks), Some(nodes)) = (request.tasks, request.nodes) {
            require(tasks >= nodes.min, "tasks", rules::ENOUGH_TASKS)?;
            let fits = request.tasks_per_node.is_none_or(|each| tasks <= each.saturating_mul(nodes.max));
            require(fits, "tasks", rules::TASKS_FIT)?;
        }
        Ok(request)
    }
}

pub(super) fn check_variable(name: &str, value: &str) -> Result<(), Invalid> {
    text::VARIABLE.check("env", name)?;
    require(name != rules::GPU_VARIABLE, "env", rules::NO_GPU_VARIABLE)?;
    require(!value.contains('\0'), "env", NO_NUL)
}

impl Gpus {
    fn read(&self) -> Result<Option<types::GpuRequest>, Invalid> {
        let (field, form, number): (_, fn(u32) -> GpuCount, _) =
            match (self.total, self.per_node, self.per_socket, self.per_task) {
                (Some(number), None, None, None) => ("total", GpuCount::Total, number),
                (None, Some(number), None, None) => ("perNode", GpuCount::PerNode, number),
                (None, None, Some(number), None) => ("perSocket", GpuCount::PerSocket, number),
                (None, None, None, Some(number)) => ("perTask", GpuCount::PerTask, number),
                _ => return Err(Invalid::new("perNode", rules::ONE_GPU_COUNT)),
            };
        GPU_COUNT.read(field, Some(number))?;
        let model = text::GPU_TYPE.name("type", &self.model)?;
        Ok((number > 0).then(|| types::GpuRequest { count: form(number), model }))
    }
}

fn node_range(text: &str) -> Result<NodeRange, String> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    match (min.parse(), max.parse()) {
        (Ok(min), Ok(max)) if min <= max => Ok(NodeRange { min, max }),
        _ => Err(format!("{text} does not go from least to most; write a range such as 2-4")),
    }
}
