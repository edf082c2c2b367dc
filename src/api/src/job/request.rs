//! Reads what an HpcJob asks for into the planner's `Request`.

use hpcq_types::binding::{CpuBind, GpuBind};
use hpcq_types::distribution::{Distribution, OverNodes};
use hpcq_types::{self as types, NodeRange};

use super::shape::{Component, Gpus, Hint, Locality, MOST_COMPONENTS};
use super::spec::HpcJobSpec;
use super::{node_rules, rules};
use crate::invalid::{require, section};
use crate::validation::number::COUNT;
use crate::validation::{at_most, memory, text, time};
use crate::{IntOrString, Invalid};

impl Component {
    fn read(&self) -> Result<types::Request, Invalid> {
        let nodes = COUNT.read("nodes", self.nodes)?.map(|count| IntOrString::String(count.to_string()));
        let spec = HpcJobSpec {
            nodes,
            tasks: self.tasks,
            tasks_per_node: self.tasks_per_node,
            cpus_per_task: self.cpus_per_task,
            memory: self.memory.clone().map(IntOrString::String),
            memory_per_cpu: self.memory_per_cpu.clone().map(IntOrString::String),
            gpus: self.gpus.clone().map(Gpus::from),
            gres: self.gres.clone(),
            constraint: self.constraint.clone(),
            ..HpcJobSpec::default()
        };
        spec.request()
    }
}

impl HpcJobSpec {
    pub(super) fn request(&self) -> Result<types::Request, Invalid> {
        let partitions = text::PARTITIONS.name("partition", &self.partition)?;
        let hosts = |field, list: &Option<String>| text::HOST_LIST.read(field, list, types::HostList::parse);
        let (rules, specialized) = (node_rules::read(self)?, node_rules::specialized(self)?);
        let listed_tasks = u32::try_from(rules.task_nodes.len()).ok().filter(|tasks| *tasks > 0);
        let request = types::Request {
            partitions: partitions.iter().flat_map(|list| list.split(',')).map(|name| name.trim().into()).collect(),
            qos: text::NAME.name("qos", &self.qos)?,
            account: text::NAME.name("account", &self.account)?,
            reservation: text::NAME.name("reservation", &self.reservation)?,
            time: time::request("time", &self.time)?,
            time_min: time::bound("timeMin", &self.time_min)?,
            nodes: node_rules::bounded(text::NODES.read("nodes", &self.nodes, node_range)?, &rules)?,
            min_cpus: COUNT.read("minCpus", self.min_cpus)?,
            cpus_per_gpu: COUNT.read("cpusPerGpu", self.cpus_per_gpu)?,
            tasks_per_gpu: COUNT.read("tasksPerGpu", self.tasks_per_gpu)?,
            overcommit: self.overcommit.unwrap_or_default(),
            tmp: memory::amount("tmp", &self.tmp)?,
            gpu_types: text::GPU_TYPES.read("gpuTypes", &self.gpu_types, node_rules::gpu_types)?.unwrap_or_default(),
            tasks: COUNT.read("tasks", self.tasks)?.or(listed_tasks),
            tasks_per_node: COUNT.read("tasksPerNode", self.tasks_per_node)?,
            cpus_per_task: COUNT.read("cpusPerTask", self.cpus_per_task)?,
            memory: memory::request(&self.memory, &self.memory_per_cpu, &self.memory_per_gpu)?,
            gpus: section("gpus", &self.gpus, Gpus::read)?,
            constraint: text::CONSTRAINT.read("constraint", &self.constraint, str::parse)?,
            required_nodes: hosts("nodeList", &self.node_list)?.unwrap_or_default(),
            excluded_nodes: hosts("excludeNodes", &self.exclude_nodes)?.unwrap_or_default(),
            rules,
            exclusive: self.exclusive == Some(true) || specialized.is_some(),
            isolation: node_rules::isolation(self)?,
            mcs_label: text::MCS_LABEL.name("mcsLabel", &self.mcs_label)?,
            specialized,
            oversubscribe: self.oversubscribe.unwrap_or_default(),
            interactive: self.interactive.unwrap_or_default(),
            requeue: self.requeue,
            has_image: text::IMAGE.name("image", &self.image)?.is_some(),
            shape: self.node_shape()?,
            spread: self.spread()?,
            gres: self.generic_resources()?,
            licenses: text::LICENSES.read("licenses", &self.licenses, types::licenses::parse)?.unwrap_or_default(),
            architecture: text::ARCHITECTURE.name("architecture", &self.architecture)?,
            locality: section("locality", &self.locality, Locality::read)?,
            node_filters: Vec::new(),
            components: self.read_components()?,
        };
        require(request.time.is_none() || request.time_min <= request.time, "timeMin", rules::SHORTER)?;
        if let (Some(tasks), Some(nodes)) = (request.tasks, request.nodes) {
            require(tasks >= nodes.min, "tasks", rules::ENOUGH_TASKS)?;
            let fits = request.tasks_per_node.is_none_or(|each| tasks <= each.saturating_mul(nodes.max));
            require(fits, "tasks", rules::TASKS_FIT)?;
        }
        node_rules::check(&request)?;
        Ok(request)
    }

    fn node_shape(&self) -> Result<types::NodeShape, Invalid> {
        for (field, tasks) in [("tasksPerNode", self.tasks_per_node), ("tasksPerCore", self.tasks_per_core)] {
            require(tasks.is_none_or(|tasks| tasks <= rules::MOST_TASKS_ON_A_NODE), field, rules::FEW_TASKS)?;
        }
        Ok(types::NodeShape {
            sockets_per_node: COUNT.read("socketsPerNode", self.sockets_per_node)?,
            cores_per_socket: COUNT.read("coresPerSocket", self.cores_per_socket)?,
            threads_per_core: COUNT.read("threadsPerCore", self.threads_per_core)?,
            tasks_per_core: COUNT.read("tasksPerCore", self.tasks_per_core)?,
            tasks_per_socket: COUNT.read("tasksPerSocket", self.tasks_per_socket)?,
            hint: self.hint.map(|hint| match hint {
                Hint::ComputeBound => types::Hint::ComputeBound,
                Hint::MemoryBound => types::Hint::MemoryBound,
                Hint::Multithread => types::Hint::Multithread,
                Hint::Nomultithread => types::Hint::NoMultithread,
            }),
        })
    }

    /// How tasks are spread over nodes. The rest of binding and distribution is only checked here, and left to the
    /// launcher.
    fn spread(&self) -> Result<Option<types::Spread>, Invalid> {
        text::CPU_BIND.read("cpuBind", &self.cpu_bind, str::parse::<CpuBind>)?;
        text::GPU_BIND.read("gpuBind", &self.gpu_bind, str::parse::<GpuBind>)?;
        let distribution = text::DISTRIBUTION.read("distribution", &self.distribution, str::parse::<Distribution>)?;
        Ok(match distribution.and_then(|distribution| distribution.nodes) {
            None | Some(OverNodes::Arbitrary) => None,
            Some(OverNodes::Block) => Some(types::Spread::Block),
            Some(OverNodes::Cyclic) => Some(types::Spread::Cyclic),
            Some(OverNodes::Plane(size)) => Some(types::Spread::Plane(size)),
        })
    }

    fn generic_resources(&self) -> Result<Vec<types::Gres>, Invalid> {
        let read = |list: &str| list.split(',').map(generic_resource).collect::<Result<Vec<_>, _>>();
        let mut all = text::GENERIC_RESOURCES.read("gres", &self.gres, read)?.unwrap_or_default();
        all.retain(|resource| resource.count > 0);
        Ok(all)
    }

    fn read_components(&self) -> Result<Vec<types::Request>, Invalid> {
        let components = self.components.as_deref().unwrap_or_default();
        at_most(MOST_COMPONENTS, "components", components.len())?;
        let read = |(index, part): (usize, &Component)| {
            part.read().map_err(|error| error.within(&format!("components[{index}]")))
        };
        components.iter().enumerate().map(read).collect()
    }
}

/// Reads `NAME[:TYPE][:COUNT]`.
fn generic_resource(text: &str) -> Result<types::Gres, String> {
    let words: Vec<_> = text.split(':').collect();
    let (name, kind, amount) = match words[..] {
        [name] => (name, None, Some(1)),
        [name, last] => count(last).map_or((name, Some(last), Some(1)), |amount| (name, None, Some(amount))),
        [name, kind, last] => (name, Some(kind), count(last)),
        _ => (text, None, None),
    };
    if ["gpu", "gpus"].contains(&name) {
        return Err("GPUs have a field of their own, such as gpus: {perNode: 1}".into());
    }
    let count = amount.ok_or_else(|| format!("{text} must end in a count, such as bandwidth:lustre:4G"))?;
    Ok(types::Gres { name: name.into(), kind: kind.map(Into::into), count })
}

/// K, M, G, T and P are powers of 1024, as in Slurm.
fn count(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "k", "m", "g", "t", "p"].iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

fn node_range(text: &str) -> Result<NodeRange, String> {
    let (min, max) = text.split_once('-').unwrap_or((text, text));
    match (min.parse(), max.parse()) {
        (Ok(min), Ok(max)) if min <= max => Ok(NodeRange { min, max }),
        _ => Err(format!("{text} does not go from least to most; write a range such as 2-4")),
    }
}
